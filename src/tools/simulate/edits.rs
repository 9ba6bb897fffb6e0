//! Machines and jobs that are added to a pool for a trial, and slots that are drained.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use classad::{Ad, At, Expr};
use engine::pool::{Slot, SlotKind, Submitter, passes};
use foldhash::{HashMap, HashSet};
use serde::Serialize;
use tracing::warn;

use crate::config::{Config, ConfigError};
use crate::tools::image::{PoolImage, Scenario};
use crate::tools::machines::{self, MOST_ADDED_SLOTS};
use crate::tools::model::schedd::JobCounts;
use crate::tools::model::schedd::job::{self, HELD, IDLE, Job};
use crate::tools::model::startd::add_copies;
use crate::tools::submit_file;

/// Why a pool cannot be edited.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--add-machines: {0}")]
    Machine(#[from] machines::Error),
    #[error("--add-machines would add {0} slots, and at most {MOST_ADDED_SLOTS} can be simulated")]
    TooManySlots(usize),
    #[error("--add-jobs: {0}")]
    Jobs(#[from] submit_file::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
}

/// What is to be different.
pub struct Edits<'a> {
    pub machines: &'a [Copies],
    /// The slots for which one of these is true are drained.
    pub drain: &'a [Expr],
    /// Submit files, or files of job ads.
    pub jobs: &'a [PathBuf],
}

/// So many empty copies of a machine.
#[derive(Debug, Clone)]
pub struct Copies {
    /// One of its slots, or a file of their ads.
    pub like: String,
    pub count: usize,
}

/// What the edits came to.
#[derive(Debug, Default, Serialize)]
pub struct Edited {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added_machines: Vec<AddedMachines>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drained: Vec<Drained>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added_jobs: Vec<AddedJobs>,
}

#[derive(Debug, Serialize)]
pub struct AddedMachines {
    pub like: String,
    pub machines: usize,
    /// Of all those together.
    pub slots: usize,
    /// Likewise.
    pub cores: f64,
}

#[derive(Debug, Serialize)]
pub struct Drained {
    pub expression: String,
    /// Static and partitionable ones.
    pub slots: usize,
}

#[derive(Debug, Serialize)]
pub struct AddedJobs {
    pub file: String,
    /// Those that wait for a slot.
    pub jobs: i64,
}

impl Edits<'_> {
    pub fn is_empty(&self) -> bool {
        self.machines.is_empty() && self.drain.is_empty() && self.jobs.is_empty()
    }

    /// Whether they read more of claimed slots than a cycle does.
    pub fn read_whole_slots(&self) -> bool {
        !self.machines.is_empty() || !self.drain.is_empty()
    }

    /// A machine is copied as it was before any drain, and no copy is drained. `host` says where `condor_submit` is.
    pub fn apply(&self, scenario: &mut Scenario, host: Option<&Config>) -> Result<Edited, Error> {
        let mut edited = Edited::default();
        let mut copied = Vec::new();
        for Copies { like, count } in self.machines {
            let machine = machines::named_or_in_file(like, scenario)?;
            edited.added_machines.push(AddedMachines {
                like: like.clone(),
                machines: *count,
                slots: machine.slots().len().saturating_mul(*count),
                cores: machine.amount("Cpus", scenario.image.time) * *count as f64,
            });
            copied.push((machine, *count));
        }
        let slots = edited.added_machines.iter().fold(0, |sum: usize, added| sum.saturating_add(added.slots));
        if slots > MOST_ADDED_SLOTS {
            return Err(Error::TooManySlots(slots));
        }
        edited.drained = self.drain.iter().map(|selector| drain(selector, &mut scenario.image)).collect();
        add_copies(&mut scenario.image.slots, copied.iter().map(|(machine, count)| (machine, *count)));
        for file in self.jobs {
            edited.added_jobs.push(add_jobs(file, scenario, host)?);
        }
        Ok(edited)
    }
}

/// As under `condor_drain`, the slots take no further job. A dynamic slot goes with its parent.
fn drain(selector: &Expr, image: &mut PoolImage) -> Drained {
    let is_selected =
        |slot: &&Arc<Slot>| slot.kind() != SlotKind::Dynamic && passes(slot.ad(), Some(selector), &At(image.time));
    let selected: HashSet<String> = image.slots.iter().filter(is_selected).map(|slot| slot.name().to_owned()).collect();
    if selected.is_empty() {
        warn!("--drain {selector} changes nothing: it is true for no static or partitionable slot");
    }
    for slot in &mut image.slots {
        let parent = slot.parent_name();
        if !selected.contains(parent.as_deref().unwrap_or(slot.name())) {
            continue;
        }
        let mut ad = slot.ad().clone();
        ad.set("Draining", true);
        ad.set("Requirements", false);
        ad.remove("NegotiatorRequirements");
        if let Ok(draining) = Slot::new(ad) {
            *slot = Arc::new(draining);
        }
    }
    Drained { expression: selector.to_string(), slots: selected.len() }
}

fn add_jobs(file: &Path, scenario: &mut Scenario, host: Option<&Config>) -> Result<AddedJobs, Error> {
    let Scenario { config, image, .. } = scenario;
    let mut ads = submit_file::read(file, host)?;
    as_newly_submitted(&mut ads, &image.jobs);
    let jobs = job::in_queue_order(ads.clone(), config, &At(image.time))?;
    advertise(&jobs, &mut image.submitters);
    image.jobs.extend(ads);
    Ok(AddedJobs { file: file.display().to_string(), jobs: jobs.iter().map(|job| job.count).sum() })
}

/// Gives the jobs clusters after those that are `queued`. The ad of a job that runs, or has ended, stands for a new one.
fn as_newly_submitted(ads: &mut [Ad], queued: &[Ad]) {
    let last_cluster = queued.iter().filter_map(|job| job.integer("ClusterId")).max().unwrap_or(0);
    let mut clusters = HashMap::default();
    for ad in ads {
        let schedd = job::schedd(ad);
        let next = last_cluster + 1 + clusters.len() as i64;
        ad.set("ClusterId", *clusters.entry((schedd.clone(), ad.integer("ClusterId"))).or_insert(next));
        if let Some(schedd) = schedd {
            ad.set("ScheddName", schedd);
        }
        ad.remove("GlobalJobId");
        if ad.integer("JobStatus") != Some(HELD) {
            ad.set("JobStatus", IDLE);
        }
    }
}

/// Counts the jobs in their submitters' ads. A submitter that has none gets one from the model.
fn advertise(jobs: &[Job], submitters: &mut [Submitter]) {
    let queues: BTreeSet<_> = jobs.iter().map(|job| (&job.submitter, &job.schedd)).collect();
    for (name, schedd) in queues {
        let is_theirs = |each: &&mut Submitter| each.name == *name && (schedd.is_none() || each.schedd_name == *schedd);
        if let Some(submitter) = submitters.iter_mut().find(is_theirs) {
            let mut counts = JobCounts::advertised(submitter);
            for job in jobs.iter().filter(|job| job.submitter == *name && job.schedd == *schedd) {
                counts.add_idle(job, job.count);
            }
            counts.update(submitter);
        }
    }
}

#[cfg(test)]
#[path = "../../../tests/unit/tools/simulate/edits.rs"]
mod tests;
