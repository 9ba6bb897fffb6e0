//! The jobs that one ad stands for, as they are submitted, taken for a slot, and evicted.

use std::collections::BTreeMap;
use std::ops::Range;

use classad::Ad;

use super::QueueId;
use super::autocluster::{Autocluster, AutoclusterId};
use super::job::Job;

/// Batches are numbered in the order in which a schedd offers them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchId(pub(super) usize);

impl BatchId {
    pub fn position(self) -> usize {
        self.0
    }
}

/// One job of a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct JobId {
    pub batch: BatchId,
    /// From 0.
    pub index: i64,
    pub has_run: bool,
}

pub struct Batch {
    pub job: Job,
    pub queue: QueueId,
    /// How many, from the first on, have been submitted.
    pub submitted: i64,
    /// How many, from the first on, have ever been taken.
    taken: i64,
    /// Those that are idle again, by their index.
    returned: BTreeMap<i64, JobId>,
    /// Worked out when a job of the batch first is idle.
    pub(super) autocluster: Option<Autocluster>,
}

impl Batch {
    /// No job is submitted yet, unless the ad is of running ones.
    pub(super) fn new(job: Job, queue: QueueId) -> Self {
        let running = if job.is_running { job.count } else { 0 };
        Self { job, queue, submitted: running, taken: running, returned: BTreeMap::new(), autocluster: None }
    }

    pub fn idle(&self) -> i64 {
        self.submitted - self.taken + self.returned.len() as i64
    }

    /// How many, from the first on, have ever been taken for a slot.
    pub fn taken(&self) -> i64 {
        self.taken
    }

    /// Submits the jobs that are due, and says when the next one is.
    pub(super) fn submit_due(&mut self, now: i64) -> Option<i64> {
        let arrivals = self.job.arrivals;
        if now >= arrivals.first {
            self.submitted = match arrivals.interval {
                0 => self.job.count,
                interval => self.job.count.min((now - arrivals.first) / interval + 1),
            };
        }
        (self.submitted < self.job.count).then(|| arrivals.of_job(self.submitted))
    }

    /// The idle job that is next in line. `id` is the batch's own.
    pub(super) fn first_idle(&self, id: BatchId) -> JobId {
        self.returned.values().next().copied().unwrap_or(JobId { batch: id, index: self.taken, has_run: false })
    }

    pub(super) fn take_first_idle(&mut self) {
        if self.returned.pop_first().is_none() {
            self.taken += 1;
        }
    }

    pub(super) fn give_back(&mut self, job: JobId) {
        self.returned.insert(job.index, job);
    }

    /// The indices of the idle jobs that have never run.
    pub fn never_started(&self) -> impl Iterator<Item = Range<i64>> {
        let refused = self.returned.values().filter(|job| !job.has_run).map(|job| job.index..job.index + 1);
        refused.chain(std::iter::once(self.taken..self.submitted)).filter(|indices| !indices.is_empty())
    }

    /// `None` if the negotiator is not offered these jobs.
    pub(super) fn offered_autocluster(&self) -> Option<AutoclusterId> {
        if self.job.is_hidden { None } else { self.autocluster.as_ref().map(|autocluster| autocluster.id) }
    }

    /// One job's own ad.
    pub(super) fn ad(&self, index: i64) -> Ad {
        let mut ad = self.job.ad.clone();
        ad.set("ProcId", self.job.proc + index);
        if self.job.arrivals.interval > 0 {
            ad.set("QDate", self.job.arrivals.of_job(index));
        }
        ad
    }
}
