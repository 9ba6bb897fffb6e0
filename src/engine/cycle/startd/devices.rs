//! Which GPUs, or other devices, a job gets.

use classad::{Ad, At, Name};

use crate::pool::{Device, Resource, Resources};

/// Which devices a startd looks for when it splits off a dynamic slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Binding {
    /// Those that the job's `RequireGPUs`, or the like, accepts.
    Accepted,
    /// Any. Under a consumption policy a startd does not read `RequireGPUs`.
    Any,
}

/// The `amounts` with the first `free` devices that will do. `None` if too few will, and the startd refuses the claim.
pub(super) fn bind(amounts: &Resources, free: &Resources, job: &Ad, binding: Binding, now: i64) -> Option<Resources> {
    let bound = |(taken, free): (&Resource, &Resource)| {
        let mut taken = taken.clone();
        if let Some(all) = &free.devices {
            let accepted = if binding == Binding::Accepted { free.devices_for(job, &At(now)) } else { None };
            taken.devices = Some(accepted.as_ref().unwrap_or(all).get(..taken.amount as usize)?.to_vec());
        }
        Some(taken)
    };
    amounts.iter().zip(free.iter()).map(bound).collect()
}

/// Whether the job's `RequireGPUs`, or the like, rejects one of these devices.
pub fn are_unsuited(held: &Resources, job: &Ad, now: i64) -> bool {
    held.iter().any(|each| each.devices_for(job, &At(now)).is_some_and(|accepted| each.devices != Some(accepted)))
}

/// Writes in a dynamic slot's ad what a startd says of its devices, besides `AvailableGPUs`.
pub(super) fn describe(resource: &Resource, dynamic_slot: &mut Ad) {
    let name = &resource.name;
    let Some(devices) = &resource.devices else { return };
    let Some(first) = devices.first() else {
        dynamic_slot.remove(format!("Assigned{name}"));
        return;
    };
    let ids: Vec<String> = devices.iter().filter_map(Device::id).collect();
    dynamic_slot.set(format!("Assigned{name}").as_str(), ids.join(","));
    for property in first.properties.iter().filter(|property| *property.name() != Name::new("Id")) {
        if devices.iter().all(|device| device.properties.get(property.name()) == Some(property)) {
            dynamic_slot.set(format!("{name}_{}", property.name()).as_str(), property.expr().clone());
        }
    }
}
