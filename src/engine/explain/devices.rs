//! A job's `RequireGPUs`, or the like, against each device, as a startd tests it.

use classad::{Ad, Attribute, Context, Expr, Name};

use super::clauses::ClauseCounter;
use super::{DeviceShortage, Population};
use crate::matching::has_consumption_policy;
use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{Device, Resources};

/// A resource whose devices the job chooses among.
pub(super) struct DeviceRequest<'a> {
    pub resource: Name,
    asked: f64,
    job: &'a Ad,
    requirement: &'a Expr,
}

impl<'a> DeviceRequest<'a> {
    /// One for each `Require<resource>` of a resource that the job asks for.
    pub fn all_of(job: &'a Ad, cx: &dyn Context) -> Vec<Self> {
        let request = |attribute: &'a Attribute| {
            let (prefix, resource) = attribute.name().as_str().split_at_checked("Require".len())?;
            if !prefix.eq_ignore_ascii_case("Require") || attribute.name() == job_ad::REQUIREMENTS.name() {
                return None;
            }
            let asked = job.evaluate(format!("Request{resource}"), None, cx).as_number().filter(|it| *it > 0.0)?;
            Some(Self { resource: Name::new(resource), asked, job, requirement: attribute.expr() })
        };
        job.iter().filter_map(request).collect()
    }

    /// How many of the slot's devices suit the job. `None` if the slot does not tell them apart.
    pub fn suitable(&self, slot: &Ad, cx: &dyn Context) -> Option<usize> {
        let suits = |device: &&Device| {
            classad::evaluate(self.requirement, &device.properties, Some(self.job), cx).as_bool() == Some(true)
        };
        Some(self.devices(slot, cx)?.iter().filter(suits).count())
    }

    fn devices(&self, slot: &Ad, cx: &dyn Context) -> Option<Vec<Device>> {
        Resources::of_slot(slot, cx).iter().find(|resource| resource.name == self.resource)?.devices.clone()
    }

    /// `None` if one of the slots has enough.
    pub fn shortage(&self, slots: &[Ad], cx: &dyn Context) -> Option<DeviceShortage> {
        let most_suitable = slots.iter().filter_map(|slot| self.suitable(slot, cx)).max().unwrap_or(0);
        if most_suitable as f64 >= self.asked {
            return None;
        }
        let mut counter = ClauseCounter::default();
        let mut devices = 0;
        for slot in slots {
            for device in self.devices(slot, cx).unwrap_or_default() {
                // The counter takes the device for a slot. A name that both have is the device's.
                let mut job = self.job.clone();
                for property in device.properties.iter() {
                    job.remove(property.name());
                }
                job_ad::REQUIREMENTS.set(&mut job, self.requirement);
                let mut ad = Ad::clone(&device.properties);
                ad.extend(slot_ad::NAME.get(slot).cloned());
                slot_ad::REQUIREMENTS.set(&mut ad, true);
                counter.add(&job, &ad, cx, |_| false);
                devices += 1;
            }
        }
        Some(DeviceShortage {
            resource: self.resource.to_string(),
            asked: self.asked,
            devices,
            most_suitable,
            requirements: counter.finish(Population::Devices),
        })
    }
}

/// Whether a partitionable slot's startd would find too few devices for the job even with all of them free.
///
/// In a match, `RequireGPUs` can also read the slot's attributes. The startd gives it one device and nothing else.
/// Under a consumption policy it does not test the devices at all.
pub fn startd_refuses(slot: &Ad, job: &Ad, cx: &dyn Context) -> bool {
    let lacks = |request: &DeviceRequest<'_>| {
        let emptied = Resources::when_empty(slot, cx).in_ad_of(slot);
        request.suitable(&emptied, cx).is_some_and(|suitable| (suitable as f64) < request.asked)
    };
    slot_ad::PARTITIONABLE_SLOT.is_true(slot, cx)
        && DeviceRequest::all_of(job, cx).iter().any(lacks)
        && !has_consumption_policy(slot)
}
