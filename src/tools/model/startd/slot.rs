//! A static or partitionable slot as its startd keeps it: what is free, and who has claimed the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use classad::{Ad, At};
use engine::cycle::startd::{self, DynamicSlot, Settings, resources};
use engine::pool::{Device, PoolSlot, Resources, Slot, State};

use super::devices::{self, DeviceCounts};
use super::{ads, clock};
use crate::tools::model::collector::Collector;
use crate::tools::model::schedd::JobId;

/// Bounds the memory that a slot with absurd amounts can take.
const MOST_DYNAMIC_SLOTS: usize = 10_000;

pub struct ModelSlot {
    /// A static slot as it is when unclaimed; a partitionable one with what is free.
    ad: Ad,
    pub name: String,
    pub is_partitionable: bool,
    pub(super) free: Resources,
    /// It gives the order in which devices are handed out.
    when_empty: Resources,
    /// Free or not.
    pub cores: f64,
    /// Free or not.
    pub devices: DeviceCounts,
    /// By the number of their [`ClaimedSlot`].
    pub claims: BTreeMap<u32, Claim>,
    pub has_run_a_job: bool,
    /// Kept while the ad stays the same, since the negotiator reuses its work on such a slot.
    served: Option<PoolSlot>,
}

/// What a claim holds: a dynamic slot, or all of a static one.
pub struct ClaimedSlot {
    /// Tells it from the other claims on its [`ModelSlot`]. A dynamic slot has it in its name.
    pub number: u32,
    pub ad: Ad,
    pub(super) resources: Resources,
    pub cores: f64,
    pub devices: DeviceCounts,
    /// The match forbids the schedd to reuse the claim.
    pub is_for_one_job: bool,
}

/// A schedd's claim, and the job that runs under it.
pub struct Claim {
    pub slot: ClaimedSlot,
    pub since: i64,
    /// A preemption is pending, so no further job may start.
    pub is_preempting: bool,
    pub activation: Activation,
    served: Option<PoolSlot>,
}

/// One job's run under a claim.
#[derive(Debug, Clone, Copy)]
pub struct Activation {
    pub job: JobId,
    pub start: i64,
    pub end: i64,
    /// It cannot be evicted before this.
    pub retires: i64,
}

impl ClaimedSlot {
    /// Whether the schedd may run this job next under the same claim.
    pub fn suits(&self, job: &Ad, settings: &Settings, now: i64) -> bool {
        startd::suits(job, &self.ad, &self.resources, settings, now)
    }

    /// The ids of a dynamic slot's devices.
    pub fn device_ids(&self) -> Vec<String> {
        self.resources.iter().flat_map(|resource| resource.devices.iter().flatten()).filter_map(Device::id).collect()
    }

    /// Whether it is a dynamic slot with a device that the job does not accept.
    pub fn has_wrong_device(&self, job: &Ad, now: i64) -> bool {
        startd::are_unsuited(&self.resources, job, now)
    }
}

impl ModelSlot {
    /// Without any claim, whatever the ad says.
    pub fn new(slot: &Slot, settings: &Settings, now: i64) -> Self {
        let mut ad = with_running_clocks(slot, now);
        let mut free = Resources::default();
        let mut when_empty = Resources::default();
        if slot.is_partitionable() {
            free = resources::free_in(&ad, now);
            when_empty = Resources::when_empty(&ad, &At(now));
        } else if slot.is_claimed() || slot.state() == State::Matched {
            startd::vacate(&mut ad, settings, now);
        }
        Self {
            name: slot.name().to_owned(),
            cores: resources::cores(&ad, now),
            devices: devices::counts(&ad, now),
            ad,
            is_partitionable: slot.is_partitionable(),
            free,
            when_empty,
            claims: BTreeMap::new(),
            has_run_a_job: false,
            served: None,
        }
    }

    pub fn ad(&self) -> &Ad {
        &self.ad
    }

    pub fn ad_mut(&mut self) -> &mut Ad {
        self.served = None;
        &mut self.ad
    }

    /// All of a static slot, with this ad.
    pub(super) fn whole(&self, ad: Ad) -> ClaimedSlot {
        ClaimedSlot {
            number: 0,
            ad,
            resources: Resources::default(),
            cores: self.cores,
            devices: self.devices.clone(),
            is_for_one_job: false,
        }
    }

    /// Takes a dynamic slot of the image for one of its own.
    pub(super) fn adopt(&mut self, dynamic_slot: &Slot, now: i64) -> ClaimedSlot {
        let ad = with_running_clocks(dynamic_slot, now);
        let local_name = dynamic_slot.name().split('@').next().unwrap_or_default();
        let number = local_name.rsplit_once('_').and_then(|(_, number)| number.parse().ok());
        let cores = resources::cores(&ad, now);
        self.cores += cores;
        let devices = devices::counts(&ad, now);
        for (kind, count) in &devices {
            *self.devices.entry(kind.clone()).or_default() += count;
        }
        ClaimedSlot {
            number: number.unwrap_or_default(),
            resources: resources::held_by(&ad, &self.free, now),
            ad,
            cores,
            devices,
            is_for_one_job: false,
        }
    }

    /// Whether the schedd may run this job on what is left of the slot.
    pub fn leftovers_suit(&self, job: &Ad, settings: &Settings, now: i64) -> bool {
        startd::suits(job, &self.ad, &self.free, settings, now)
    }

    /// A new dynamic slot for a job, or all of a static slot. `None` if the startd would refuse the claim.
    pub fn request_claim(&mut self, job: &Ad, settings: &Settings, now: i64) -> Option<ClaimedSlot> {
        if !self.is_partitionable {
            return self.claims.is_empty().then(|| self.whole(self.ad.clone()));
        }
        if self.claims.len() >= MOST_DYNAMIC_SLOTS {
            return None;
        }
        let number = (1..).find(|number| !self.claims.contains_key(number))?;
        let DynamicSlot { ad, resources } =
            startd::split_off(&mut self.ad, &mut self.free, number, job, settings, now)?;
        self.served = None;
        Some(ClaimedSlot {
            number,
            cores: resources::cores(&ad, now),
            devices: devices::counts(&ad, now),
            ad,
            is_for_one_job: false,
            resources,
        })
    }

    /// Whether it is partitionable and not yet full.
    pub fn has_cores_left(&self) -> bool {
        self.is_partitionable && self.free.cores().is_some_and(|cores| cores > 0.0)
    }

    /// Runs a job under a claim that began at `since`.
    pub fn activate(&mut self, mut slot: ClaimedSlot, activation: Activation, since: i64) {
        ads::set_clocks(&mut slot.ad, &activation, since);
        self.has_run_a_job = true;
        self.served = None;
        self.claims.insert(slot.number, Claim { slot, since, is_preempting: false, activation, served: None });
    }

    /// Takes back what a claim held.
    pub fn release(&mut self, slot: &ClaimedSlot, settings: &Settings, now: i64) {
        if self.is_partitionable {
            self.free = resources::plus(&self.free, &slot.resources, &self.when_empty);
            self.served = None;
            self.free.write_to(&mut self.ad);
        } else {
            startd::vacate(self.ad_mut(), settings, now);
        }
    }

    /// The number of the claim on the static or dynamic slot with this name.
    pub fn claim_named(&self, name: &str) -> Option<u32> {
        let mut slots = self.claims.values().map(|claim| &claim.slot);
        slots.find(|slot| slot.ad.string("Name").as_deref() == Some(name)).map(|slot| slot.number)
    }

    /// Adds the slot and its dynamic slots, as the collector would serve them.
    pub(super) fn advertise(&mut self, settings: &Settings, collector: &Collector, now: i64, list: &mut Vec<PoolSlot>) {
        let serve = |mut ad: Ad| {
            ad.set("LastHeardFrom", now);
            Slot::new(ad).ok().map(|slot| collector.serve(Arc::new(slot), now))
        };
        if self.is_partitionable || self.claims.is_empty() {
            if self.served.is_none() {
                let ad = if self.is_partitionable { ads::partitionable(self, settings, now) } else { self.ad.clone() };
                self.served = serve(ad);
            }
            list.extend(self.served.clone().filter(|served| collector.passes_constraint(served.slot.ad(), now)));
        }
        for claim in self.claims.values_mut().filter(|claim| collector.passes_constraint(&claim.slot.ad, now)) {
            if claim.served.is_none() {
                claim.served = serve(claim.slot.ad.clone());
            }
            list.extend(claim.served.clone());
        }
    }
}

pub(super) fn with_running_clocks(slot: &Slot, now: i64) -> Ad {
    let mut ad = slot.ad().clone();
    clock::start(&mut ad, now);
    ad
}
