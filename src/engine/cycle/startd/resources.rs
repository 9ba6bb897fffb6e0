//! What a startd gives a job of a partitionable slot's resources.
//!
//! The model counts whole amounts. The resources of a partitionable slot and of its dynamic slots have the same names,
//! in the same order. A static slot divides none.

use classad::{Ad, At, Name, Value};

use super::Settings;
use crate::pool::{Device, Resource, Resources};

/// Amounts are held within this, so that they stay whole numbers.
const MOST: f64 = 1e14;

/// What a partitionable slot has free.
pub fn free_in(slot: &Ad, now: i64) -> Resources {
    let divided = Resources::names(slot, &At(now)).into_iter().filter(|name| *name != Name::new("Swap"));
    let amounts = divided.filter_map(|name| Some(Resource::new(name.clone(), amount_in(slot, &name, now)?))).collect();
    with_devices_of(slot, &amounts, now)
}

/// What a dynamic slot has of its parent's resources.
pub fn held_by(dynamic_slot: &Ad, parents: &Resources, now: i64) -> Resources {
    let amounts = with_amounts(parents, |resource| amount_in(dynamic_slot, &resource.name, now).unwrap_or(0.0));
    with_devices_of(dynamic_slot, &amounts, now)
}

fn with_devices_of(slot: &Ad, amounts: &Resources, now: i64) -> Resources {
    let listed = Resources::of_slot(slot, &At(now));
    let with_devices = |amount: &Resource| {
        let mut resource = amount.clone();
        resource.devices = devices_in(&listed, &resource.name).map(<[Device]>::to_vec);
        resource
    };
    amounts.iter().map(with_devices).collect()
}

fn devices_in<'a>(resources: &'a Resources, name: &Name) -> Option<&'a [Device]> {
    resources.iter().find(|resource| resource.name == *name)?.devices.as_deref()
}

/// Whether the slot says what a job takes of each of these resources.
pub(super) fn has_consumption_policy(slot: &Ad, resources: &Resources) -> bool {
    resources.iter().all(|resource| slot.contains(format!("Consumption{}", resource.name)))
}

/// The amounts that a job would take of the `available` resources of `slot`. `None` if that is more than there is.
pub(super) fn taken_by(job: &Ad, slot: &Ad, available: &Resources, settings: &Settings, now: i64) -> Option<Resources> {
    let context = At(now);
    if has_consumption_policy(slot, available) {
        return part_of(available, |name| whole(&slot.evaluate(format!("Consumption{name}"), Some(job), &context)));
    }
    let with_a_core = |name: &Name, amount: &Value| {
        if name.as_str().eq_ignore_ascii_case("Cpus") { whole(amount).max(1.0) } else { whole(amount) }
    };
    let requested = |name: &Name| job.evaluate(format!("Request{name}"), Some(slot), &context);
    let rounded = |name: &Name| {
        let rounded = settings.roundings.get(name).map(|rule| classad::evaluate(rule, job, Some(slot), &context));
        rounded.filter(|rounded| rounded.as_number().is_some()).unwrap_or_else(|| requested(name))
    };
    match part_of(available, |name| with_a_core(name, &rounded(name))) {
        None if !settings.must_round => part_of(available, |name| with_a_core(name, &requested(name))),
        taken => taken,
    }
}

fn part_of(available: &Resources, wanted: impl Fn(&Name) -> f64) -> Option<Resources> {
    let part = with_amounts(available, |resource| wanted(&resource.name));
    let fits = part.iter().zip(available.iter()).all(|(wanted, available)| wanted.amount <= available.amount);
    fits.then_some(part)
}

/// What a partitionable slot has free once it has `more` back. Its devices keep their order in `when_empty`.
pub fn plus(free: &Resources, more: &Resources, when_empty: &Resources) -> Resources {
    let sum = |resource: &Resource| {
        let mut sum = resource.clone();
        sum.amount += more.amount(&resource.name).unwrap_or(0.0);
        if let Some(returned) = devices_in(more, &resource.name) {
            let order = devices_in(when_empty, &resource.name).unwrap_or_default();
            let devices = sum.devices.get_or_insert_default();
            devices.extend_from_slice(returned);
            devices.sort_by_cached_key(|device| order.iter().position(|each| each == device));
        }
        sum
    };
    free.iter().map(sum).collect()
}

pub(super) fn minus(free: &Resources, less: &Resources) -> Resources {
    let rest = |resource: &Resource| {
        let mut rest = resource.clone();
        rest.amount -= less.amount(&resource.name).unwrap_or(0.0);
        if let Some(devices) = &mut rest.devices {
            for taken in devices_in(less, &resource.name).unwrap_or_default() {
                if let Some(position) = devices.iter().position(|device| device == taken) {
                    devices.remove(position);
                }
            }
        }
        rest
    };
    free.iter().map(rest).collect()
}

fn with_amounts(resources: &Resources, amount: impl Fn(&Resource) -> f64) -> Resources {
    resources.iter().map(|resource| Resource::new(resource.name.clone(), amount(resource))).collect()
}

/// A slot's `Cpus`.
pub fn cores(slot: &Ad, now: i64) -> f64 {
    let cores = slot.evaluate("Cpus", None, &At(now)).as_number().filter(|cores| cores.is_finite());
    cores.unwrap_or(1.0).clamp(0.0, MOST)
}

fn amount_in(slot: &Ad, resource: &Name, now: i64) -> Option<f64> {
    let amount = slot.evaluate(resource, None, &At(now)).as_number()?;
    Some(if amount > 0.0 { amount.min(MOST).floor() } else { 0.0 })
}

fn whole(amount: &Value) -> f64 {
    amount.as_number().filter(|amount| *amount > 0.0).map_or(0.0, f64::ceil)
}
