//! Changing what a job requires of its GPUs, or of other devices.

use classad::{Ad, Context, Expr, Name, Value};

use super::clauses::{Rewritten, all_of, gap, loss, unquoted};
use super::job::ChangedJob;
use crate::explain::Edit;
use crate::matching::has_consumption_policy;
use crate::pool::{Device, Resource, Resources};

/// A command from which `condor_submit` makes a clause of `RequireGPUs`.
struct Bound {
    command: &'static str,
    /// Where it puts the command's value.
    attribute: &'static str,
    /// The device's attribute that is compared with it.
    property: &'static str,
}

const BOUNDS: [Bound; 4] = [
    Bound { command: "gpus_minimum_capability", attribute: "GPUsMinCapability", property: "Capability" },
    Bound { command: "gpus_maximum_capability", attribute: "GPUsMaxCapability", property: "Capability" },
    Bound { command: "gpus_minimum_memory", attribute: "GPUsMinMemory", property: "GlobalMemoryMb" },
    Bound { command: "gpus_minimum_runtime", attribute: "GPUsMinRuntime", property: "MaxSupportedVersion" },
];

/// A slot may have many alike devices.
const MOST_DEVICES: usize = 16;

/// The job with the least change after which it accepts as many of these devices as it asks for.
pub(super) fn to_suit(changed: ChangedJob, resource: &Resource, slot: &Ad, cx: &dyn Context) -> Option<ChangedJob> {
    let asked = Resource::asked(&resource.name, &changed.job, slot, cx).amount;
    let Some(devices) = &resource.devices else { return Some(changed) };
    // Under a consumption policy the startd gives the first devices that are free, whatever the job requires.
    let needed = if has_consumption_policy(slot) { resource.amount } else { asked };
    if asked <= 0.0 || accepted(resource, &changed.job, cx) >= needed {
        return Some(changed);
    }
    let mut choices = vec![changed.clone()];
    choices.extend(devices.iter().take(MOST_DEVICES).map(|device| for_device(changed.clone(), resource, device, cx)));
    let with_enough = choices.into_iter().filter_map(|mut choice| {
        let accepted = accepted(resource, &choice.job, cx);
        if accepted < asked {
            choice.lower(&Resource::new(resource.name.clone(), accepted), asked);
        }
        (accepted > 0.0 && (accepted >= needed || !has_consumption_policy(slot))).then_some(choice)
    });
    with_enough.min_by(|one, other| one.loss.total_cmp(&other.loss))
}

/// How many of the devices the job would take.
fn accepted(resource: &Resource, job: &Ad, cx: &dyn Context) -> f64 {
    let one = Resources::from_iter([Resource::new(resource.name.clone(), 1.0)]);
    Resources::from_iter([resource.clone()]).room_for(&one, job, cx) as f64
}

fn for_device(mut changed: ChangedJob, resource: &Resource, device: &Device, cx: &dyn Context) -> ChangedJob {
    let attribute = format!("Require{}", resource.name);
    let Some(requirement) = changed.job.get(attribute.as_str()).map(|it| it.expr().clone()) else { return changed };
    let mut alone = resource.clone();
    alone.devices = Some(vec![device.clone()]);
    let holds = |clause: &Expr, job: &Ad| {
        let mut job = job.clone();
        job.set(attribute.as_str(), clause.clone());
        accepted(&alone, &job, cx) > 0.0
    };
    let mut kept = Vec::new();
    for clause in requirement.conjuncts() {
        let reads = |bound: &&Bound| clause.references().iter().any(|it| it.name == Name::new(bound.attribute));
        if holds(clause, &changed.job) {
            kept.push(clause.clone());
        } else if let Some(bound) = BOUNDS.iter().find(reads) {
            let holds = |job: &Ad| holds(clause, job);
            kept.extend(move_bound(&mut changed, bound, device, holds, cx).then(|| clause.clone()));
        } else {
            let is_nowhere = |name: &Name| !device.properties.contains(name) && !changed.job.contains(name);
            let rewritten = Rewritten::to_suit(clause, &device.properties, &|it| holds(it, &changed.job), &is_nowhere);
            let command = format!("require_{}", resource.name.as_str().to_ascii_lowercase());
            changed.note(rewritten.edit(&command, clause), rewritten.loss);
            kept.extend(rewritten.with);
        }
    }
    if !kept.iter().eq(requirement.conjuncts()) {
        changed.set(&attribute, all_of(kept));
    }
    changed
}

/// Returns whether the command stays. It is removed if the device does not state the property.
fn move_bound(
    changed: &mut ChangedJob,
    bound: &Bound,
    device: &Device,
    holds: impl Fn(&Ad) -> bool,
    cx: &dyn Context,
) -> bool {
    let command = bound.command.to_owned();
    let offered = device.properties.evaluate(bound.property, None, cx);
    let Some(number) = offered.as_number() else {
        changed.set(bound.attribute, Value::Undefined.into());
        changed.note(Edit::Remove { command }, loss::DROPPED_CLAUSE);
        return false;
    };
    let asked = changed.job.evaluate(bound.attribute, None, cx);
    let corrected = unquoted(&asked).filter(|number| {
        let mut job = changed.job.clone();
        job.set(bound.attribute, number.clone());
        holds(&job)
    });
    let loss = if corrected.is_some() { loss::CORRECTION } else { gap(&asked, number) };
    let value = corrected.unwrap_or(offered);
    let written = match (bound.attribute, &value) {
        ("GPUsMinRuntime", Value::Integer(version)) => format!("{}.{}", version / 1000, version % 1000 / 10),
        ("GPUsMinMemory", Value::Integer(megabytes)) => format!("{megabytes}MB"),
        _ => value.to_string(),
    };
    changed.set(bound.attribute, value.into());
    changed.note(Edit::Set { command, value: written }, loss);
    true
}
