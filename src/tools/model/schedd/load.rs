//! From an image's jobs and submitters to the schedds at the start.

use std::collections::{BTreeMap, BTreeSet};

use classad::At;
use engine::pool::{Submitter, passes};
use foldhash::HashMap;
use tracing::warn;

use super::batch::Batch;
use super::job::Job;
use super::limits::Knobs;
use super::submitters::JobCounts;
use super::{Queue, QueueId, QueueName, ScheddId, Schedds};
use crate::config::{Config, ConfigError};
use crate::tools::image::{DEFAULT_SCHEDD, ScheddAddresses};

impl Schedds {
    /// `jobs` are in the order in which they are offered. None of the idle ones is submitted yet.
    pub fn new(jobs: Vec<Job>, listed: Vec<Submitter>, config: &Config, now: i64) -> Result<Self, ConfigError> {
        let knobs = Knobs::read(config)?;
        let constraint = config.expression("NEGOTIATOR_SUBMITTER_CONSTRAINT")?;

        let queue_names = queue_names(&jobs, &listed);
        let mut jobs_by_queue: BTreeMap<&QueueName, Vec<&Job>> = BTreeMap::new();
        for (job, name) in jobs.iter().zip(&queue_names) {
            jobs_by_queue.entry(name).or_default().push(job);
        }
        let submitters = with_made_up_ads(listed, &jobs_by_queue);
        let mut submitters_by_schedd: HashMap<String, Vec<&Submitter>> = HashMap::default();
        for submitter in &submitters {
            submitters_by_schedd.entry(QueueName::of(submitter).schedd).or_default().push(submitter);
        }
        let limits_of = |name: &QueueName| {
            let first_idle = jobs_by_queue.get(name).and_then(|jobs| jobs.iter().find(|job| !job.is_running));
            let submitters = submitters_by_schedd.get(&name.schedd).map_or(&[][..], Vec::as_slice);
            knobs.limits(submitters, first_idle.map(|job| &job.ad))
        };

        let mut schedds = Self::default();
        let mut schedd_ids: HashMap<String, ScheddId> = HashMap::default();
        let mut add_queue = |schedds: &mut Self, name: QueueName, submitter: Option<Submitter>| {
            let next = ScheddId(schedd_ids.len());
            let schedd = *schedd_ids.entry(name.schedd.clone()).or_insert(next);
            schedds.started.resize(schedd_ids.len(), 0);
            schedds.queue_ids.entry(name.clone()).or_insert(QueueId(schedds.queues.len()));
            let limits = limits_of(&name);
            schedds.queues.push(Queue::new(name, submitter, schedd, limits));
        };
        for submitter in submitters.iter().filter(|each| passes(&each.ad, constraint.as_ref(), &At(now))) {
            add_queue(&mut schedds, QueueName::of(submitter), Some(submitter.clone()));
        }
        for name in &queue_names {
            if !schedds.queue_ids.contains_key(name) {
                add_queue(&mut schedds, name.clone(), None);
            }
        }
        for (job, name) in jobs.into_iter().zip(&queue_names) {
            schedds.batches.push(Batch::new(job, schedds.queue_ids[name]));
        }
        Ok(schedds)
    }
}

/// The queue of each job. A job that names no schedd is on that of its submitter's first ad.
fn queue_names(jobs: &[Job], listed: &[Submitter]) -> Vec<QueueName> {
    let mut first_ads: HashMap<&str, &Submitter> = HashMap::default();
    for submitter in listed {
        first_ads.entry(&submitter.name).or_insert(submitter);
    }
    let queue_name = |job: &Job| {
        let schedd = job.schedd.clone().or_else(|| first_ads.get(job.submitter.as_str())?.schedd_name.clone());
        QueueName { submitter: job.submitter.clone(), schedd: schedd.unwrap_or_else(|| DEFAULT_SCHEDD.to_owned()) }
    };
    jobs.iter().map(queue_name).collect()
}

/// The listed submitters, and then for any other queue the ad that its schedd would send.
fn with_made_up_ads(listed: Vec<Submitter>, jobs_by_queue: &BTreeMap<&QueueName, Vec<&Job>>) -> Vec<Submitter> {
    let mut addresses = ScheddAddresses::default();
    let mut submitters: Vec<Submitter> = listed.into_iter().flat_map(|each| addresses.complete(each.ad)).collect();
    let advertised: BTreeSet<QueueName> = submitters.iter().map(QueueName::of).collect();
    for (name, jobs) in jobs_by_queue.iter().filter(|(name, _)| !advertised.contains(**name)) {
        let ad = JobCounts::of(jobs.iter().copied()).new_ad(&name.submitter, &name.schedd);
        match addresses.complete(ad) {
            Ok(submitter) => submitters.push(submitter),
            Err(cause) => warn!("the jobs of the submitter {:?} are not considered: {cause}", name.submitter),
        }
    }
    submitters
}
