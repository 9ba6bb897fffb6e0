//! What one cycle decided, in the terms of jobs and slots.

use classad::At;
use engine::cycle::Record;
use engine::explain::{self, SubpoolShares};
use engine::pool::{Resources, SlotRestriction};
use foldhash::HashMap;
use serde::Serialize;

use crate::tools::model::collector::preempted_slot;
use crate::tools::model::negotiator::SingleCycle;
use crate::tools::model::schedd::{ReceivedMatch, Schedds};
use crate::tools::model::startd::{self, ModelSlot};

/// What a cycle decided.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Simulation {
    /// The slots that took part, claimed or not.
    pub slots: usize,
    /// The jobs that were idle at the start.
    pub idle_jobs: i64,
    /// In the order in which they were made.
    pub matches: Vec<Matched>,
    /// The jobs that were turned down, and that no later spin matched.
    pub rejections: Vec<Unmatched>,
    /// The other jobs that stay idle: the cycle did not reach them, or matched them only to offline slots.
    pub waiting: Vec<Unmatched>,
    /// What opt-in policies hold back at the end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<SlotRestriction>,
    /// How each subpool is shared at the end, if the pool has subpools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subpools: Vec<SubpoolShares>,
}

/// A job and its slot.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Matched {
    /// Who is charged.
    pub submitter: String,
    /// `cluster.proc`.
    pub job: String,
    /// The slot's name.
    pub slot: String,
    /// The slot's subpool, if the pool has subpools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subpool: Option<String>,
    /// The machine would have to be woken first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub offline: bool,
    /// Who would be displaced from a claimed slot, or the dynamic slots that would make way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preempts: Vec<String>,
    /// The ids of the GPUs and the like that a partitionable slot would give the job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<String>,
    /// The job's `RequireGPUs`, or the like, rejects one of those.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wrong_devices: bool,
    /// The slot has devices, and its startd would refuse the claim.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
}

/// A run of alike jobs that stay idle.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Unmatched {
    /// Whose they are.
    pub submitter: String,
    /// The first of them, as `cluster.proc`.
    pub job: String,
    /// How many they are.
    pub count: i64,
    /// What the schedd would be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Simulation {
    pub(super) fn of(single: &SingleCycle) -> Self {
        let SingleCycle { cycle, schedds, .. } = single;
        let mut simulation = Self {
            slots: cycle.slots,
            idle_jobs: single.idle_jobs,
            matches: cycle
                .answers
                .matches
                .iter()
                .map(|received| Matched::of(received, schedds, &cycle.record))
                .collect(),
            holds: cycle.report.restrictions.clone(),
            subpools: if cycle.record.has_subpools() { explain::shares(&cycle.record) } else { Vec::new() },
            ..Self::default()
        };
        for jobs in schedds.idle_by_submitter() {
            let unmatched = Unmatched {
                submitter: schedds.queue_of(jobs.first).name.submitter.clone(),
                job: schedds.job_name(jobs.first),
                count: jobs.count,
                reason: cycle.answers.rejection(&jobs, schedds).map(str::to_owned),
            };
            match unmatched.reason {
                Some(_) => simulation.rejections.push(unmatched),
                None => simulation.waiting.push(unmatched),
            }
        }
        simulation
    }

    /// Has the startds of partitionable slots with devices answer the matches, which were made at `now`.
    pub(super) fn assign_devices(&mut self, single: &SingleCycle, settings: &startd::Settings, now: i64) {
        let mut slots: HashMap<String, ModelSlot> = HashMap::default();
        for (matched, ReceivedMatch { job, made, .. }) in self.matches.iter_mut().zip(&single.cycle.answers.matches) {
            let is_split = made.slot.is_partitionable() && made.claim.is_some() && made.preempted.is_empty();
            if !is_split || Resources::of_slot(made.slot.ad(), &At(now)).iter().all(|each| each.devices.is_none()) {
                continue;
            }
            let slot = slots.entry(made.slot.key()).or_insert_with(|| ModelSlot::new(&made.slot, settings, now));
            let job = single.schedds.ad(*job);
            match slot.request_claim(&job, settings, now) {
                Some(claimed) => {
                    matched.devices = claimed.device_ids();
                    matched.wrong_devices = claimed.has_wrong_device(&job, now);
                }
                None => matched.refused = true,
            }
        }
    }
}

impl Matched {
    pub(super) fn starts(&self) -> bool {
        !self.offline && !self.refused
    }

    fn of(received: &ReceivedMatch, schedds: &Schedds, record: &Record) -> Self {
        let slot = &received.made.slot;
        let mut preempts: Vec<String> = received.made.preempted.iter().map(preempted_slot).collect();
        if !slot.is_partitionable() {
            preempts.extend(slot.occupant());
        }
        Self {
            submitter: schedds.queue_of(received.job).charged_as.clone(),
            job: schedds.job_name(received.job),
            slot: slot.name().to_owned(),
            subpool: record.subpool_name_of(slot.id()),
            offline: slot.is_offline(),
            preempts,
            devices: Vec::new(),
            wrong_devices: false,
            refused: false,
        }
    }
}
