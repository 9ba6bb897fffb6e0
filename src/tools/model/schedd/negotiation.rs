//! The schedds' part in one cycle: they offer their idle jobs, and write down the answers.

use std::collections::VecDeque;

use classad::{At, Expr};
use engine::cycle::{self, ClaimOutcome, Delivery, ScheddFailed};
use engine::pool::{Match, Rejection, Request, Submitter, passes};
use foldhash::HashMap;

use super::autocluster::AutoclusterId;
use super::{AlikeJobs, Batch, JobId, JobKind, QueueId, QueueName, Schedds};

/// What the negotiator told the schedds.
#[derive(Default)]
pub struct Answers {
    /// In the order in which they were made.
    pub matches: Vec<ReceivedMatch>,
    /// The reason for each autocluster whose last answer was a rejection.
    rejections: HashMap<(QueueId, AutoclusterId), String>,
}

/// A match, and the job that its schedd uses it for. Without a claim id the job stays idle.
pub struct ReceivedMatch {
    pub job: JobId,
    pub made: Match,
    /// What to tell the negotiator once the startd has answered.
    pub outcome: ClaimOutcome,
}

impl Answers {
    /// Why jobs that are still idle were rejected, if they were.
    pub fn rejection(&self, jobs: &AlikeJobs, schedds: &Schedds) -> Option<&str> {
        let queue = schedds.batch(jobs.first.batch).queue;
        self.rejections.get(&(queue, jobs.autocluster?)).map(String::as_str)
    }
}

pub struct Negotiation<'a> {
    schedds: &'a mut Schedds,
    turn: Option<Turn>,
    /// [`Schedds::started`] when the spin began, which is when the schedds make their lists.
    started_before_spin: Vec<i64>,
    /// What the negotiator asks for, if not all jobs.
    only_jobs: Option<Expr>,
    now: i64,
    answers: Answers,
}

struct Turn {
    queue: QueueId,
    submitter: Submitter,
    /// Each will be one request.
    offered: VecDeque<AlikeJobs>,
    /// The jobs that have been requested, and have no match.
    unmatched: i64,
}

impl<'a> Negotiation<'a> {
    pub fn new(schedds: &'a mut Schedds, now: i64) -> Self {
        Self {
            started_before_spin: schedds.started.clone(),
            schedds,
            turn: None,
            only_jobs: None,
            now,
            answers: Answers::default(),
        }
    }

    pub fn finish(self) -> Answers {
        self.answers
    }

    /// A schedd makes its list before it hears any answer, so jobs that will be rejected use up its limits too.
    fn offer(&self, queue: QueueId, turn: &cycle::Queue<'_>) -> VecDeque<AlikeJobs> {
        let queue = &self.schedds.queues[queue.0];
        let is_wanted = |batch: &Batch| {
            let in_range =
                turn.job_priorities.as_ref().is_none_or(|range| range.contains(&(batch.job.priority() as i32)));
            let is_included = turn.includes(batch.autocluster.as_ref().map(|autocluster| autocluster.id.0));
            in_range
                && is_included
                && !batch.job.is_hidden
                && passes(&batch.job.ad, self.only_jobs.as_ref(), &At(self.now))
        };
        let limits = if self.schedds.offers_ahead { queue.limits.without_per_turn() } else { queue.limits };
        let mut left = limits.for_turn(self.started_before_spin[queue.schedd.0]);
        let mut offered = VecDeque::new();
        for mut jobs in self.schedds.alike_jobs(queue, is_wanted) {
            if let Some(left) = &mut left {
                if !self.schedds.batch(jobs.first.batch).job.is_request() {
                    jobs.count = jobs.count.min(*left);
                }
                *left = (*left - jobs.count).max(0);
            }
            if jobs.count > 0 {
                offered.push_back(jobs);
            }
        }
        offered
    }

    fn request(&self, jobs: &AlikeJobs) -> Option<Request> {
        let Batch { job, autocluster, .. } = self.schedds.batch(jobs.first.batch);
        let autocluster = autocluster.as_ref()?;
        let proc = job.proc + jobs.first.index;
        let mut ad = autocluster.significant.clone();
        ad.extend(["Owner", "GlobalJobId"].into_iter().filter_map(|name| job.ad.get(name).cloned()));
        ad.set("ClusterId", job.cluster);
        ad.set("ProcId", proc);
        ad.set("AutoClusterId", autocluster.id.0);
        ad.set("_condor_RESOURCE_COUNT", jobs.count);
        ad.set("WantPslotPreemption", true);
        Some(Request { ad, cluster: job.cluster, proc, autocluster: Some(autocluster.id.0), count: jobs.count })
    }

    /// The queue and autocluster that an answer is for.
    fn answered(&self, request: &Request) -> Result<(QueueId, AutoclusterId), ScheddFailed> {
        let turn = self.turn.as_ref().ok_or(ScheddFailed)?;
        Ok((turn.queue, AutoclusterId(request.autocluster.ok_or(ScheddFailed)?)))
    }
}

impl cycle::Schedds for Negotiation<'_> {
    fn begin_cycle(&mut self, significant_attributes: &str) {
        self.schedds.add_significant(significant_attributes);
    }

    fn ask_only_for(&mut self, jobs: Option<&Expr>) {
        self.only_jobs = jobs.cloned();
    }

    fn prefetch(&mut self, _: &[cycle::Queue<'_>]) {
        self.started_before_spin.clone_from(&self.schedds.started);
    }

    fn begin_turn(&mut self, turn: &cycle::Queue<'_>) -> Result<(), ScheddFailed> {
        let queue = *self.schedds.queue_ids.get(&QueueName::of(turn.submitter)).ok_or(ScheddFailed)?;
        self.schedds.queues[queue.0].charged_as.clone_from(&turn.submitter.name);
        self.turn =
            Some(Turn { queue, submitter: turn.submitter.clone(), offered: self.offer(queue, turn), unmatched: 0 });
        Ok(())
    }

    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed> {
        let turn = self.turn.as_mut().ok_or(ScheddFailed)?;
        let per_turn = self.schedds.queues[turn.queue.0].limits.per_turn.filter(|_| self.schedds.offers_ahead);
        if per_turn.is_some_and(|most| turn.unmatched >= most) {
            turn.offered.retain(|jobs| self.schedds.batch(jobs.first.batch).job.is_request());
        }
        let jobs = turn.offered.pop_front();
        turn.unmatched += jobs.as_ref().map_or(0, |jobs| jobs.count);
        Ok(jobs.and_then(|jobs| self.request(&jobs)))
    }

    /// The match goes to the first idle job of the request's autocluster.
    fn send_match(&mut self, request: &Request, made: &Match) -> Result<Delivery, ScheddFailed> {
        let (queue, autocluster) = self.answered(request)?;
        self.answers.rejections.remove(&(queue, autocluster));
        let alike = self.schedds.queues[queue.0].idle_by_kind.get(&JobKind { autocluster, is_hidden: false });
        if let Some(&batch) = alike.and_then(|batches| batches.first()) {
            let job = match made.claim {
                Some(_) => self.schedds.take(batch),
                None => self.schedds.batch(batch).first_idle(batch),
            };
            let queued = &self.schedds.batch(batch).job;
            let is_first = queued.cluster == request.cluster && queued.proc + job.index == request.proc;
            let turn = self.turn.as_mut().ok_or(ScheddFailed)?;
            turn.unmatched -= 1;
            let outcome = ClaimOutcome::claimed(request, &turn.submitter, &made.slot, is_first);
            self.answers.matches.push(ReceivedMatch { job, made: made.clone(), outcome });
        }
        Ok(Delivery::Sent)
    }

    fn send_rejection(&mut self, request: &Request, rejection: &Rejection) -> Result<(), ScheddFailed> {
        self.answers.rejections.insert(self.answered(request)?, rejection.to_string());
        Ok(())
    }

    fn end_turn(&mut self) {
        self.turn = None;
    }
}
