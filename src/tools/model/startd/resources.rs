//! What a startd gives a job of a partitionable slot's resources.
//!
//! The model counts whole amounts, and does not tell which job has which device. The resources of a partitionable slot
//! and of its dynamic slots have the same names. A static slot divides none.

use classad::{Ad, At, Name, Value};
use engine::pool::{Resource, Resources};

use super::Settings;

/// Amounts are held within this, so that they stay whole numbers.
const MOST: f64 = 1e14;

/// What a partitionable slot has free.
pub fn free_in(slot: &Ad, now: i64) -> Resources {
    let divided = Resources::names(slot, &At(now)).into_iter().filter(|name| *name != Name::new("Swap"));
    divided.filter_map(|name| Some(Resource::new(name.clone(), amount_in(slot, &name, now)?))).collect()
}

/// What a dynamic slot has of its parent's resources.
pub fn held_by(dynamic_slot: &Ad, parents: &Resources, now: i64) -> Resources {
    with_amounts(parents, |resource| amount_in(dynamic_slot, &resource.name, now).unwrap_or(0.0))
}

/// What a job would take of the `available` resources of `slot`. `None` if that is more than there is.
pub fn taken_by(job: &Ad, slot: &Ad, available: &Resources, settings: &Settings, now: i64) -> Option<Resources> {
    let context = At(now);
    if available.iter().all(|resource| slot.contains(format!("Consumption{}", resource.name))) {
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

pub fn plus(resources: &Resources, more: &Resources) -> Resources {
    with_amounts(resources, |resource| resource.amount + more.amount(&resource.name).unwrap_or(0.0))
}

pub fn minus(resources: &Resources, less: &Resources) -> Resources {
    with_amounts(resources, |resource| resource.amount - less.amount(&resource.name).unwrap_or(0.0))
}

fn with_amounts(resources: &Resources, amount: impl Fn(&Resource) -> f64) -> Resources {
    resources.iter().map(|resource| Resource::new(resource.name.clone(), amount(resource))).collect()
}

/// Gives a partitionable slot back the devices that a dynamic slot lists, such as in `AvailableGPUs`.
pub fn return_devices(resources: &Resources, dynamic_slot: &Ad, parent: &mut Ad) {
    for name in resources.iter().map(|resource| format!("Available{}", resource.name)) {
        if let Some(held) = list_items(dynamic_slot, &name) {
            let all: Vec<String> = list_items(parent, &name).into_iter().chain([held]).collect();
            super::ads::set_formula(parent, &name, &format!("{{{}}}", all.join(",")));
        }
    }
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

/// The text between a list's braces, unless there is none.
fn list_items(ad: &Ad, name: &str) -> Option<String> {
    let list = ad.get(name).filter(|list| list.is_list())?.expr().to_string();
    let items = list.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    (!items.is_empty()).then(|| items.to_owned())
}
