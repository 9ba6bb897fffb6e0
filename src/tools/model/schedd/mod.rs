//! The pool's schedds: jobs are submitted, offered to the negotiator, taken for a slot, and come back when evicted.

pub mod autocluster;
mod batch;
pub mod job;
mod limits;
mod load;
mod negotiation;
mod submitters;

use std::collections::{BTreeMap, BTreeSet};

use classad::Ad;
use engine::pool::Submitter;
use foldhash::HashMap;

use self::autocluster::{AutoclusterId, Autoclusters};
pub use self::batch::{Batch, BatchId, JobId};
use self::limits::Limits;
pub use self::negotiation::{Answers, Negotiation, ReceivedMatch};
pub use self::submitters::JobCounts;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct QueueId(usize);

impl QueueId {
    /// Among [`Schedds::queues`].
    pub fn position(self) -> usize {
        self.0
    }
}

#[derive(Debug, Clone, Copy)]
struct ScheddId(usize);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueName {
    /// As the schedd advertises it.
    pub submitter: String,
    pub schedd: String,
}

impl QueueName {
    fn of(submitter: &Submitter) -> Self {
        Self { submitter: submitter.advertised_name.clone(), schedd: submitter.schedd_name.clone().unwrap_or_default() }
    }
}

/// One submitter's jobs on one schedd.
pub struct Queue {
    pub name: QueueName,
    /// The name under which the negotiator charges it.
    pub charged_as: String,
    /// Its ad at the start; `None` if the negotiator does not see it.
    submitter: Option<Submitter>,
    schedd: ScheddId,
    limits: Limits,
    /// The batches with idle jobs.
    idle: BTreeSet<BatchId>,
    idle_by_kind: BTreeMap<JobKind, BTreeSet<BatchId>>,
    running_jobs: i64,
    running_cores: f64,
}

impl Queue {
    fn new(name: QueueName, submitter: Option<Submitter>, schedd: ScheddId, limits: Limits) -> Self {
        Self {
            charged_as: name.submitter.clone(),
            name,
            submitter,
            schedd,
            limits,
            idle: BTreeSet::new(),
            idle_by_kind: BTreeMap::new(),
            running_jobs: 0,
            running_cores: 0.0,
        }
    }
}

/// Jobs that can stand in for each other. A match must not go to a hidden job in place of a like one that was offered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct JobKind {
    autocluster: AutoclusterId,
    is_hidden: bool,
}

/// Idle jobs that follow each other in a queue, and are of one autocluster or are all hidden.
pub struct AlikeJobs {
    pub first: JobId,
    pub count: i64,
    /// `None` if they are hidden.
    autocluster: Option<AutoclusterId>,
}

#[derive(Default)]
pub struct Schedds {
    batches: Vec<Batch>,
    queues: Vec<Queue>,
    queue_ids: HashMap<QueueName, QueueId>,
    /// For each schedd, how many more jobs it has on slots, or matched, than at the start.
    started: Vec<i64>,
    autoclusters: Autoclusters,
    offers_ahead: bool,
}

impl Schedds {
    pub fn batch(&self, id: BatchId) -> &Batch {
        &self.batches[id.0]
    }

    pub fn batches(&self) -> &[Batch] {
        &self.batches
    }

    pub fn batch_ids(&self) -> impl Iterator<Item = BatchId> + use<> {
        (0..self.batches.len()).map(BatchId)
    }

    pub fn queues(&self) -> &[Queue] {
        &self.queues
    }

    pub fn queue_of(&self, job: JobId) -> &Queue {
        &self.queues[self.batch(job.batch).queue.0]
    }

    /// The job's own ad.
    pub fn ad(&self, job: JobId) -> Ad {
        self.batch(job.batch).ad(job.index)
    }

    /// `cluster.proc`.
    pub fn job_name(&self, job: JobId) -> String {
        self.batch(job.batch).job.id(job.index)
    }

    /// How many idle jobs of its queue come before the job with this index in a batch.
    pub fn jobs_ahead(&self, id: BatchId, index: i64) -> i64 {
        let batch = self.batch(id);
        let earlier = self.queues[batch.queue.0].idle.range(..id);
        earlier.map(|each| self.batch(*each).idle()).sum::<i64>() + (index - batch.taken()).max(0)
    }

    pub fn idle_jobs(&self) -> i64 {
        self.batches.iter().map(Batch::idle).sum()
    }

    /// All idle jobs, by submitter and schedd, and then in the order of their queue.
    pub fn idle_by_submitter(&self) -> Vec<AlikeJobs> {
        let mut queues: Vec<&Queue> = self.queues.iter().collect();
        queues.sort_by_key(|queue| &queue.name);
        queues.into_iter().flat_map(|queue| self.alike_jobs(queue, |_| true)).collect()
    }

    fn alike_jobs(&self, queue: &Queue, is_wanted: impl Fn(&Batch) -> bool) -> Vec<AlikeJobs> {
        let mut found: Vec<AlikeJobs> = Vec::new();
        for &id in queue.idle.iter().filter(|id| is_wanted(self.batch(**id))) {
            let batch = self.batch(id);
            let autocluster = batch.offered_autocluster();
            match found.last_mut() {
                Some(last) if last.autocluster == autocluster => last.count += batch.idle(),
                _ => found.push(AlikeJobs { first: batch.first_idle(id), count: batch.idle(), autocluster }),
            }
        }
        found
    }

    /// The submitter ads that the image has, and those that were made up for its other jobs.
    pub fn submitters_at_start(&self) -> Vec<Submitter> {
        self.queues.iter().filter_map(|queue| queue.submitter.clone()).collect()
    }

    /// The submitter ads that the schedds send now.
    pub fn submitters(&self) -> Vec<Submitter> {
        self.queues.iter().filter_map(|queue| self.advertise(queue)).collect()
    }

    fn advertise(&self, queue: &Queue) -> Option<Submitter> {
        let mut submitter = queue.submitter.clone()?;
        let mut counts = JobCounts::default();
        counts.running_jobs = queue.running_jobs;
        counts.running_cores = queue.running_cores;
        for batch in queue.idle.iter().map(|id| self.batch(*id)) {
            counts.add_idle(&batch.job, batch.idle());
        }
        counts.update(&mut submitter);
        Some(submitter)
    }

    /// Submits those of a batch's jobs that are due, and says when the next one is.
    pub fn submit_due(&mut self, batch: BatchId, now: i64) -> Option<i64> {
        let next = self.batches[batch.0].submit_due(now);
        self.update_queue(batch);
        next
    }

    /// From now on the limit for a turn counts only the jobs that get no match. One turn then starts the jobs that many
    /// turns would, and those behind jobs that get none still wait.
    pub fn offer_ahead(&mut self) {
        self.offers_ahead = true;
    }

    /// Submits every job, whether it is due or not.
    pub fn submit_all(&mut self) {
        for id in self.batch_ids() {
            let batch = &mut self.batches[id.0];
            batch.submitted = batch.job.count;
            self.update_queue(id);
        }
    }

    /// For a claim that the schedd holds already: takes the queue's first idle job that suits it. Only one job of each
    /// autocluster is tried.
    pub fn take_first(&mut self, queue: QueueId, suits: impl Fn(&Ad) -> bool) -> Option<JobId> {
        let queue = &self.queues[queue.0];
        if !queue.limits.may_start_another(self.started[queue.schedd.0]) {
            return None;
        }
        let firsts: BTreeSet<BatchId> = queue.idle_by_kind.values().filter_map(BTreeSet::first).copied().collect();
        let found = firsts.into_iter().find(|id| suits(&self.batch(*id).job.ad))?;
        Some(self.take(found))
    }

    /// Takes the first idle job of a batch that has one.
    fn take(&mut self, batch: BatchId) -> JobId {
        let job = self.batch(batch).first_idle(batch);
        self.batches[batch.0].take_first_idle();
        let schedd = self.queue_of(job).schedd;
        self.started[schedd.0] += 1;
        self.update_queue(batch);
        job
    }

    /// Notes that a job that was taken runs on this many cores.
    pub fn job_started(&mut self, job: JobId, cores: f64) {
        let queue = &mut self.queues[self.batches[job.batch.0].queue.0];
        queue.running_jobs += 1;
        queue.running_cores += cores;
    }

    /// Notes that it no longer does. [`Self::remove`] or [`Self::give_back`] follows.
    pub fn job_stopped(&mut self, job: JobId, cores: f64) {
        let queue = &mut self.queues[self.batches[job.batch.0].queue.0];
        queue.running_jobs -= 1;
        queue.running_cores -= cores;
    }

    /// A job that was taken leaves the queue.
    pub fn remove(&mut self, job: JobId) {
        let schedd = self.queue_of(job).schedd;
        self.started[schedd.0] -= 1;
    }

    /// A job that was taken is idle again.
    pub fn give_back(&mut self, job: JobId) {
        self.remove(job);
        self.batches[job.batch.0].give_back(job);
        self.update_queue(job.batch);
    }

    /// Takes the negotiator's list, and forms the autoclusters anew if it has a new name.
    fn add_significant(&mut self, list: &str) {
        if !self.autoclusters.add_significant(list) {
            return;
        }
        for queue in &mut self.queues {
            queue.idle_by_kind.clear();
        }
        for id in self.batch_ids() {
            self.batches[id.0].autocluster = None;
            self.update_queue(id);
        }
    }

    /// Lists the batch in its queue if it has idle jobs, and else takes it off.
    fn update_queue(&mut self, id: BatchId) {
        let batch = &mut self.batches[id.0];
        let queue = &mut self.queues[batch.queue.0];
        let is_hidden = batch.job.is_hidden;
        if batch.idle() > 0 {
            let autocluster = batch.autocluster.get_or_insert_with(|| self.autoclusters.of(&batch.job.ad));
            queue.idle.insert(id);
            queue.idle_by_kind.entry(JobKind { autocluster: autocluster.id, is_hidden }).or_default().insert(id);
        } else if queue.idle.remove(&id)
            && let Some(autocluster) = &batch.autocluster
        {
            let kind = JobKind { autocluster: autocluster.id, is_hidden };
            let alike = queue.idle_by_kind.entry(kind).or_default();
            alike.remove(&id);
            if alike.is_empty() {
                queue.idle_by_kind.remove(&kind);
            }
        }
    }
}
