//! GPUs and other resources that a site has added to a slot: how they are counted.

use std::collections::BTreeMap;

use classad::{Ad, At, Name};
use engine::pool::Resources;

const BUILT_IN: [&str; 4] = ["Cpus", "Memory", "Disk", "Swap"];

/// Devices that are reported together.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceKind {
    /// Such as `GPUs`.
    pub resource: Name,
    /// Their `DeviceName`, if the slot tells it.
    pub model: Option<String>,
}

pub type DeviceCounts = BTreeMap<DeviceKind, f64>;

/// What the slot's ad shows it to have now.
pub fn counts(slot: &Ad, now: i64) -> DeviceCounts {
    let mut counts = DeviceCounts::new();
    for resource in Resources::of_slot(slot, &At(now)).iter() {
        let is_built_in = BUILT_IN.iter().any(|name| name.eq_ignore_ascii_case(resource.name.as_str()));
        if is_built_in || !resource.amount.is_normal() || resource.amount < 0.0 {
            continue;
        }
        let mut add = |model, count| {
            *counts.entry(DeviceKind { resource: resource.name.clone(), model }).or_default() += count;
        };
        match &resource.devices {
            Some(devices) => {
                for device in devices {
                    add(device.properties.string("DeviceName"), 1.0);
                }
            }
            None => add(None, resource.amount),
        }
    }
    counts
}
