//! The waiting jobs, in classes that no machine tells apart.

use std::collections::BTreeSet;
use std::sync::Arc;

use classad::{Ad, Name};
use engine::pool::Slot;
use foldhash::{HashMap, HashSet};

use crate::tools::model::schedd::Schedds;
use crate::tools::model::schedd::autocluster::{Signature, project};

/// What decides whether and how often a job fits, even if no slot's ad refers to it.
const ALWAYS_READ: [&str; 6] =
    ["Requirements", "RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs", "RequireGPUs"];

pub(super) struct WaitingJobs {
    /// One job of each class.
    pub classes: Vec<Ad>,
    /// For each of the model's batches, its place in `classes` if the negotiator is offered its jobs.
    class_of_batch: Vec<Option<usize>>,
}

impl WaitingJobs {
    /// `slots` are all that the jobs may be tried on.
    pub fn new<'a>(schedds: &Schedds, slots: impl Iterator<Item = &'a Arc<Slot>>) -> Self {
        let mut names: BTreeSet<Name> = ALWAYS_READ.map(Name::new).into();
        let mut seen = HashSet::default();
        for slot in slots.filter(|slot| seen.insert(slot.reference_signature())) {
            names.extend(slot.external_references().cloned());
        }
        let names: Vec<Name> = names.into_iter().collect();
        let mut jobs = Self { classes: Vec::new(), class_of_batch: Vec::new() };
        let mut places = HashMap::default();
        for batch in schedds.batches() {
            let is_offered = batch.submitted > 0 && !batch.job.is_running && !batch.job.is_hidden;
            let class = is_offered.then(|| {
                *places.entry(Signature::of(&project(&batch.job.ad, &names))).or_insert_with(|| {
                    jobs.classes.push(batch.job.ad.clone());
                    jobs.classes.len() - 1
                })
            });
            jobs.class_of_batch.push(class);
        }
        jobs
    }

    /// How many of each class are idle. Machines that were added to the pool do not change its batches.
    pub fn idle_in(&self, schedds: &Schedds) -> Vec<i64> {
        let mut idle = vec![0; self.classes.len()];
        for (batch, class) in schedds.batches().iter().zip(&self.class_of_batch) {
            if let Some(class) = class {
                idle[*class] += batch.idle();
            }
        }
        idle
    }
}
