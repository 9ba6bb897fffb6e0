//! The model's schedds in one cycle: they offer their idle jobs, and keep the matches to claim afterwards.

use std::collections::VecDeque;

use super::jobs::{JobId, Jobs};
use crate::tools::simulate::queue;
use engine::cycle::{Delivery, Queue, ScheddFailed, Schedds};
use engine::pool::{Match, Rejection, Request};

/// A match, and the job that its schedd has set aside for it.
pub(super) struct Grant {
    pub job: JobId,
    pub made: Match,
}

pub(super) struct ModelSchedds<'a> {
    jobs: &'a mut Jobs,
    queue: usize,
    /// The turn's runs of jobs of one autocluster: the first batch, its first `ProcId`, and how many jobs.
    runs: VecDeque<(usize, i64, i64)>,
    grants: Vec<Grant>,
    /// [`Jobs::started`] when the spin began, which is when the schedds make their lists.
    started_before_spin: Vec<i64>,
}

impl<'a> ModelSchedds<'a> {
    pub fn new(jobs: &'a mut Jobs) -> Self {
        Self { started_before_spin: jobs.started.clone(), jobs, queue: 0, runs: VecDeque::new(), grants: Vec::new() }
    }

    pub fn finish(self) -> Vec<Grant> {
        self.grants
    }
}

impl Schedds for ModelSchedds<'_> {
    fn begin_cycle(&mut self, significant_attributes: &str) {
        self.jobs.signify(queue::significant_names(significant_attributes));
    }

    fn prefetch(&mut self, _: &[Queue<'_>]) {
        self.started_before_spin.clone_from(&self.jobs.started);
    }

    fn begin_turn(&mut self, turn: &Queue<'_>) -> Result<(), ScheddFailed> {
        let submitter = turn.submitter;
        self.queue =
            self.jobs.queue_of(&submitter.advertised_name, submitter.schedd_name.as_deref()).ok_or(ScheddFailed)?;
        let Jobs { batches, queues, .. } = &mut *self.jobs;
        queues[self.queue].charged.clone_from(&submitter.name);
        self.runs.clear();
        for &position in &queues[self.queue].waiting {
            let batch = &batches[position];
            let in_range =
                turn.job_priorities.as_ref().is_none_or(|range| range.contains(&(batch.job.priority() as i32)));
            match self.runs.back_mut() {
                _ if batch.job.is_hidden || !in_range => {}
                Some((first, _, count)) if batches[*first].autocluster == batch.autocluster => *count += batch.idle(),
                _ => self.runs.push_back((position, batch.next_proc(), batch.idle())),
            }
        }
        let mut offered = queues[self.queue].limits.for_turn(self.started_before_spin[queues[self.queue].schedd]);
        self.runs.retain_mut(|(first, _, count)| offered(&batches[*first].job, *count).map(|n| *count = n).is_some());
        Ok(())
    }

    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed> {
        Ok(self.runs.pop_front().map(|(position, proc, count)| {
            let batch = &self.jobs.batches[position];
            queue::request(&batch.job, proc, (&batch.significant, batch.autocluster), count)
        }))
    }

    fn send_match(&mut self, request: &Request, made: &Match) -> Result<Delivery, ScheddFailed> {
        let autocluster = request.autocluster.filter(|_| made.claim.is_some());
        let job = autocluster.and_then(|autocluster| self.jobs.take(self.queue, autocluster));
        self.grants.extend(job.map(|job| Grant { job, made: made.clone() }));
        Ok(Delivery::Sent)
    }

    fn send_rejection(&mut self, _: &Request, _: &Rejection) -> Result<(), ScheddFailed> {
        Ok(())
    }

    fn end_turn(&mut self) {}
}
