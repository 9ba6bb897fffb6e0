//! The amounts that a partitionable slot has, and that a job asks of it.

use classad::{Ad, Attribute, Context, Value};

use super::consumption::resource_names;

/// The names of what a slot hands out.
pub fn resources(slot: &Ad) -> Vec<String> {
    let listed = slot.string("MachineResources").unwrap_or_else(|| "Cpus Memory Disk GPUs".into());
    resource_names(&listed).map(str::to_owned).collect()
}

/// An integer if the amount is one, as startds write it.
pub fn whole_if_possible(amount: f64) -> Value {
    let is_integer = amount.fract() == 0.0 && amount.abs() < i64::MAX as f64;
    if is_integer { Value::Integer(amount as i64) } else { Value::Real(amount) }
}

/// How much of a resource the job asks of this slot.
pub fn asked(job: &Ad, resource: &str, slot: &Ad, cx: &dyn Context) -> f64 {
    let amount = job.evaluate(format!("Request{resource}"), Some(slot), cx).as_number();
    let least = if resource.eq_ignore_ascii_case("Cpus") { 1.0 } else { 0.0 };
    amount.filter(|amount| *amount > 0.0).unwrap_or(least)
}

/// Takes as many as `most` such jobs out of the slot's amounts, and tells how many there was room for.
pub fn fill(slot: &mut Ad, job: &Ad, most: i64, cx: &dyn Context) -> i64 {
    let amounts = |name: String| Some((slot.number(&name)?, asked(job, &name, slot, cx), name));
    let wanted: Vec<_> = resources(slot).into_iter().filter_map(amounts).filter(|(_, asked, _)| *asked > 0.0).collect();
    let room = wanted.iter().map(|(left, asked, _)| (left / asked) as i64).min().unwrap_or(0);
    let jobs = room.min(most).max(0);
    for (left, asked, name) in wanted.into_iter().filter(|_| jobs > 0) {
        slot.set(name, whole_if_possible(left - asked * jobs as f64));
    }
    jobs
}

/// A partitionable slot's ad as it would be with nothing running: it gets its `TotalSlot...` amounts back.
pub fn emptied(mut slot: Ad, cx: &dyn Context) -> Ad {
    for resource in resources(&slot) {
        if let Some(total) = slot.number(format!("TotalSlot{resource}")) {
            slot.set(resource.as_str(), whole_if_possible(total));
        }
        // Each device, such as a GPU, has a record, and the list names those that are not in use.
        let (list, prefix) = (format!("Available{resource}"), format!("{resource}_"));
        if slot.contains(&list) {
            let is_device = |each: &&Attribute| each.name().as_str().starts_with(&prefix);
            let values = slot.iter().filter(is_device).map(|each| slot.evaluate(each.name(), None, cx));
            let devices: Vec<Value> = values.filter(|value| matches!(value, Value::Record(_))).collect();
            if !devices.is_empty() {
                slot.set(list, Value::from(devices));
            }
        }
    }
    slot
}

#[test]
fn an_emptied_slot_gets_back_amounts_of_any_size() {
    let slot = crate::random_pools::ad(["TotalSlotCpus = 8.0", "TotalSlotMemory = 0.5", "TotalSlotDisk = 1e30"]);
    let slot = emptied(slot, &classad::At(0));
    let amounts = ["Cpus", "Memory", "Disk"].map(|name| slot.evaluate(name, None, &classad::At(0)));
    assert_eq!(amounts, [Value::Integer(8), Value::Real(0.5), Value::Real(1e30)]);
}
