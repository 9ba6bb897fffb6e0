//! The kinds of machine that could be added, and which jobs each has room for.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use classad::{Ad, At, Attribute, Expr, Name, Scope};
use engine::cycle::{self, startd};
use engine::pool::{Resources, Slot, passes};
use foldhash::HashMap;

use super::jobs::WaitingJobs;
use crate::tools::image::PoolImage;
use crate::tools::model::schedd::autocluster::{Signature, project};
use crate::tools::model::startd::{DeviceCounts, Machine, by_startd, device_counts};

/// Machines that differ in one of these are of different kinds, whatever jobs wait.
const OF_A_KIND: [&str; 6] = ["Arch", "Cpus", "OpSys", "OpSysAndVer", "PartitionableSlot", "Start"];

/// Machines that are bought alike differ a little in these, so only so many steps to each doubling count.
const STEPS_OF_MEMORY: f64 = 8.0;
const STEPS_OF_DISK: f64 = 1.0;

pub(super) struct Kind {
    /// A slot of such a machine, or its file.
    pub like: String,
    pub machine: Machine,
    /// Its GPUs and the like.
    pub devices: DeviceCounts,
    /// For each class of jobs, how many of them one machine holds. It guides the search, and the cycle has the last word.
    pub room: Vec<i64>,
}

impl Kind {
    pub fn new(like: String, machine: Machine, jobs: &WaitingJobs, settings: &startd::Settings, now: i64) -> Self {
        let mut devices = DeviceCounts::new();
        for (kind, count) in machine.slots().iter().flat_map(|slot| device_counts(slot.ad(), now)) {
            *devices.entry(kind).or_default() += count;
        }
        let mut room = vec![0_i64; jobs.classes.len()];
        for slot in machine.copy(1) {
            let slot = EmptySlot::new(&slot, now);
            for (room, job) in room.iter_mut().zip(&jobs.classes) {
                *room = room.saturating_add(slot.room_for(job, settings, now));
            }
        }
        Self { like, machine, devices, room }
    }

    /// How many machines so many jobs of each class take up, as far as they fit one.
    pub fn machines_for(&self, jobs: &[i64]) -> f64 {
        let fitting = jobs.iter().zip(&self.room).filter(|(_, room)| **room > 0);
        fitting.map(|(jobs, room)| *jobs as f64 / *room as f64).sum()
    }
}

struct EmptySlot {
    ad: Ad,
    /// `None` for a static slot.
    free: Option<Resources>,
}

impl EmptySlot {
    fn new(slot: &Slot, now: i64) -> Self {
        let mut ad = slot.ad().clone();
        if let Some(replacement) = slot.ad().get("NegotiatorRequirements") {
            ad.set("Requirements", replacement.expr().clone());
        }
        if slot.external_references().any(is_added_in_cycle) {
            ad.set("Requirements", true);
        }
        Self { free: slot.is_partitionable().then(|| startd::resources::free_in(&ad, now)), ad }
    }

    fn room_for(&self, job: &Ad, settings: &startd::Settings, now: i64) -> i64 {
        let cx = &At(now);
        let mut read = job.get("Requirements").into_iter().flat_map(Attribute::references);
        if !startd::is_mutual_match(&self.ad, job, cx) && !read.any(|each| is_added_in_cycle(&each.name)) {
            return 0;
        }
        let Some(free) = &self.free else { return 1 };
        startd::part_for(job, &self.ad, free, settings, now).map_or(0, |part| free.room_for(&part, job, cx).max(1))
    }
}

/// Such as `SubmitterGroup`, which only a cycle gives a job.
fn is_added_in_cycle(name: &Name) -> bool {
    name.as_str().to_ascii_lowercase().starts_with("submitter")
}

/// One for each set of the pool's machines that have the same size and room for the same jobs. The commonest come first.
pub(super) fn in_pool(
    image: &PoolImage,
    jobs: &WaitingJobs,
    settings: &cycle::Settings,
    startds: &startd::Settings,
) -> Vec<Kind> {
    let now = image.time;
    let own: Vec<Name> = OF_A_KIND.map(Name::new).into();
    let mut read: BTreeSet<Name> = own.iter().cloned().chain([Name::new("Requirements")]).collect();
    for job in &jobs.classes {
        let references = job.iter().flat_map(Attribute::references);
        read.extend(references.filter(|each| each.scope != Scope::My).map(|each| each.name.clone()));
    }
    let read: Vec<Name> = read.into_iter().collect();

    // Trying every class of jobs on every machine would cost too much, so those that look alike to all are tried once.
    let machines = by_startd(&image.slots).into_values().filter_map(|slots| Machine::emptied(&slots, startds, now));
    let is_negotiated = |slot: &Slot| passes(slot.ad(), settings.slot_constraint.as_ref(), &At(now));
    let machines = machines.filter(|machine| machine.slots().iter().any(|slot| is_negotiated(slot)));
    let alike = tally(machines.map(|machine| (looks(&machine, &read, settings, now), machine, 1)));
    let kinds = alike.into_iter().map(|(machine, count)| {
        let kind = Kind::new(machine.slots()[0].name().to_owned(), machine, jobs, startds, now);
        let devices: Vec<_> = kind.devices.iter().map(|(kind, count)| (kind.clone(), *count as i64)).collect();
        ((sizes(&kind.machine, &own, settings, now), devices, kind.room.clone()), kind, count)
    });
    let mut kinds = tally(kinds);
    kinds.sort_by_key(|(_, count)| Reverse(*count));
    kinds.into_iter().map(|(kind, _)| kind).collect()
}

/// The first item with each key, and the sum of the counts with that key.
fn tally<K: Eq + std::hash::Hash, T>(items: impl Iterator<Item = (K, T, usize)>) -> Vec<(T, usize)> {
    let mut places = HashMap::default();
    let mut firsts: Vec<(T, usize)> = Vec::new();
    for (key, item, count) in items {
        let place = *places.entry(key).or_insert_with(|| {
            firsts.push((item, 0));
            firsts.len() - 1
        });
        firsts[place].1 += count;
    }
    firsts
}

/// For each slot, the attributes with these `names` and all that they refer to.
fn looks(machine: &Machine, names: &[Name], settings: &cycle::Settings, now: i64) -> Vec<Signature> {
    let looks = |slot: &Slot| {
        let mut ad = project(slot.ad(), names);
        let host = slot.machine();
        for attribute in ad.clone().iter() {
            // No job can ask for a new machine by its number, but one may by a pattern.
            if let Some(text) =
                ad.string(attribute.name()).filter(|text| attribute.is_constant() && text.ends_with(&host))
            {
                ad.set(attribute.name(), text.replace(|each: char| each.is_ascii_digit(), ""));
            }
        }
        for (kind, count) in device_counts(slot.ad(), now) {
            ad.set(format!("{}_{}", kind.resource, kind.model.unwrap_or_default()).as_str(), count);
        }
        ad.set("Disk", in_steps(slot, "Disk", STEPS_OF_DISK));
        completed(ad, slot, settings, now)
    };
    machine.slots().iter().map(|slot| looks(slot)).collect()
}

/// For each slot, only the attributes with these `names`.
fn sizes(machine: &Machine, names: &[Name], settings: &cycle::Settings, now: i64) -> Vec<Signature> {
    let own = |slot: &Slot| names.iter().filter_map(|name| slot.ad().get(name).cloned()).collect();
    machine.slots().iter().map(|slot| completed(own(slot), slot, settings, now)).collect()
}

/// Adds the slot's subpool, and roughly its memory.
fn completed(mut ad: Ad, slot: &Slot, settings: &cycle::Settings, now: i64) -> Signature {
    if let Some(subpools) = &settings.subpools {
        ad.set("Subpool", classad::evaluate(&subpools.expression, slot.ad(), None, &At(now)));
    }
    ad.set("Memory", in_steps(slot, "Memory", STEPS_OF_MEMORY));
    Signature::of(&ad)
}

fn in_steps(slot: &Slot, resource: &str, steps: f64) -> Expr {
    (slot.ad().number(resource).unwrap_or(0.0).max(1.0).log2() * steps).round().into()
}
