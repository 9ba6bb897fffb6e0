//! The schedds' queues as time passes: jobs arrive, are taken for a slot, and come back when evicted.

use std::collections::{BTreeMap, BTreeSet};

use classad::{Ad, Name};
use foldhash::HashMap;

use super::rules::{Seeded, seconds};
use crate::tools::simulate::job::Job;
use crate::tools::simulate::limits::Limits;
use crate::tools::simulate::queue::{self, Autoclusters};
use engine::pool::Submitter;

/// One job of a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct JobId {
    pub batch: usize,
    pub index: i64,
    pub has_run: bool,
}

/// The jobs that one ad stands for.
pub(super) struct Batch {
    pub job: Job,
    pub queue: usize,
    /// `RequestCpus`.
    pub cores: i64,
    first_arrival: i64,
    arrival_interval: i64,
    pub arrived: i64,
    /// How many, from the first on, have ever been taken.
    taken: i64,
    /// Those that came back, and whether they have run.
    returned: BTreeMap<i64, bool>,
    pub autocluster: i64,
    pub significant: Ad,
}

/// One submitter on one schedd.
#[derive(Default)]
pub(super) struct JobQueue {
    /// None if a constraint hides it from the negotiator.
    pub submitter: Option<Submitter>,
    /// The name under which it is charged.
    pub charged: String,
    /// The batches with idle jobs, in the order in which they are offered.
    pub waiting: BTreeSet<usize>,
    by_autocluster: BTreeMap<i64, BTreeSet<usize>>,
    pub limits: Limits,
    /// Its position in [`Jobs::started`].
    pub schedd: usize,
    pub running: i64,
    pub running_cores: f64,
}

#[derive(Default)]
pub(super) struct Jobs {
    pub batches: Vec<Batch>,
    pub queues: Vec<JobQueue>,
    /// How many more jobs each schedd has on slots, or matched, than at the start.
    pub started: Vec<i64>,
    /// Positions in `queues` by the submitter's name; one for each schedd.
    by_name: HashMap<String, Vec<usize>>,
    significant: BTreeSet<Name>,
}

impl Batch {
    pub fn idle(&self) -> i64 {
        self.arrived - self.taken + self.returned.len() as i64
    }

    /// The `ProcId` of the job that would be taken next.
    pub fn next_proc(&self) -> i64 {
        self.job.proc + self.returned.keys().next().copied().unwrap_or(self.taken)
    }

    pub fn arrival(&self, index: i64) -> i64 {
        self.first_arrival + self.arrival_interval * index
    }

    /// The idle jobs that have never run, as runs of an index and a count.
    pub fn never_started(&self) -> impl Iterator<Item = (i64, i64)> {
        let refused = self.returned.iter().filter(|(_, has_run)| !**has_run).map(|(index, _)| (*index, 1));
        refused.chain([(self.taken, self.arrived - self.taken)]).filter(|(_, count)| *count > 0)
    }
}

impl Jobs {
    /// `read` is the queues as one cycle has them, for their limits.
    pub fn new(submitters: Vec<Submitter>, read: &[queue::JobQueue]) -> Self {
        let (mut jobs, mut schedds) = (Self::default(), BTreeMap::from([(None, 0)]));
        for submitter in submitters {
            let next = schedds.len();
            let schedd = *schedds.entry(submitter.schedd_name.clone()).or_insert(next);
            let queue = jobs.open(submitter.name.clone(), Some(submitter));
            jobs.queues[queue].schedd = schedd;
        }
        for read in read {
            jobs.queue_of(&read.submitter, Some(&read.schedd))
                .into_iter()
                .for_each(|at| jobs.queues[at].limits = read.limits);
        }
        Self { started: vec![0; schedds.len()], ..jobs }
    }

    fn open(&mut self, name: String, submitter: Option<Submitter>) -> usize {
        self.by_name.entry(name.clone()).or_default().push(self.queues.len());
        self.queues.push(JobQueue { submitter, charged: name, ..JobQueue::default() });
        self.queues.len() - 1
    }

    /// The queue of this submitter on this schedd, or on any if none is given.
    pub fn queue_of(&self, name: &str, schedd: Option<&str>) -> Option<usize> {
        let is_there = |submitter: &Submitter| schedd.is_none() || submitter.schedd_name.as_deref() == schedd;
        self.by_name
            .get(name)?
            .iter()
            .copied()
            .find(|queue| self.queues[*queue].submitter.as_ref().is_none_or(is_there))
    }

    /// Adds a batch, of which no job has arrived unless it is running. Gives its position.
    pub fn add(&mut self, mut job: Job, start: i64) -> usize {
        let context = Seeded::new(start, self.batches.len(), -1);
        let time = |name| seconds(&job.ad, name, None, &context);
        let queued = time("QDate").unwrap_or(start);
        let arrival_interval = time("SimulatedArrivalInterval").unwrap_or(0).clamp(0, i32::MAX.into());
        let cores = time("RequestCpus").unwrap_or(1).clamp(0, i32::MAX.into());
        job.ad.set("QDate", queued);
        let queue = self.queue_of(&job.submitter, job.schedd.as_deref());
        let queue = queue.unwrap_or_else(|| self.open(job.submitter.clone(), None));
        let taken = i64::from(job.is_running);
        self.batches.push(Batch {
            job,
            queue,
            cores,
            first_arrival: queued.max(start),
            arrival_interval,
            arrived: taken,
            taken,
            returned: BTreeMap::new(),
            autocluster: 0,
            significant: Ad::new(),
        });
        self.batches.len() - 1
    }

    /// Queues those of a batch's jobs that are due, and says when the next one is.
    pub fn admit(&mut self, position: usize, now: i64) -> Option<i64> {
        let batch = &mut self.batches[position];
        if now >= batch.first_arrival {
            let due = (now - batch.first_arrival).checked_div(batch.arrival_interval);
            batch.arrived = due.map_or(batch.job.count, |due| batch.job.count.min(due + 1));
        }
        let next = (batch.arrived < batch.job.count).then(|| batch.arrival(batch.arrived));
        self.refile(position);
        next
    }

    /// Takes the first idle job of an autocluster out of a queue.
    pub fn take(&mut self, queue: usize, autocluster: i64) -> Option<JobId> {
        let position = *self.queues[queue].by_autocluster.get(&autocluster)?.first()?;
        let batch = &mut self.batches[position];
        let (index, has_run) = batch.returned.pop_first().unwrap_or_else(|| {
            batch.taken += 1;
            (batch.taken - 1, false)
        });
        self.started[self.queues[queue].schedd] += 1;
        self.refile(position);
        Some(JobId { batch: position, index, has_run })
    }

    /// Takes the queue's first idle job that suits, asking about one job of each autocluster.
    pub fn take_first(&mut self, queue: usize, suits: impl Fn(&Ad) -> bool) -> Option<JobId> {
        let JobQueue { limits, schedd, .. } = self.queues[queue];
        if limits.room.is_some_and(|room| room <= self.started[schedd]) {
            return None;
        }
        let heads = self.queues[queue].by_autocluster.values().filter_map(|batches| batches.first().copied());
        let heads: BTreeSet<usize> = heads.collect();
        let found = heads.into_iter().map(|head| &self.batches[head]).find(|batch| suits(&batch.job.ad))?;
        self.take(queue, found.autocluster)
    }

    /// Notes that a job that was taken has ended.
    pub fn retire(&mut self, id: JobId) {
        self.started[self.queues[self.batches[id.batch].queue].schedd] -= 1;
    }

    pub fn give_back(&mut self, id: JobId) {
        self.retire(id);
        self.batches[id.batch].returned.insert(id.index, id.has_run);
        self.refile(id.batch);
    }

    fn refile(&mut self, position: usize) {
        let batch = &self.batches[position];
        let queue = &mut self.queues[batch.queue];
        let peers = queue.by_autocluster.entry(batch.autocluster).or_default();
        if batch.idle() > 0 {
            peers.insert(position);
            queue.waiting.insert(position);
        } else {
            peers.remove(&position);
            queue.waiting.remove(&position);
            if peers.is_empty() {
                queue.by_autocluster.remove(&batch.autocluster);
            }
        }
    }

    /// The job's own ad.
    pub fn ad(&self, id: JobId) -> Ad {
        let batch = &self.batches[id.batch];
        let mut ad = batch.job.ad.clone();
        ad.set("ProcId", batch.job.proc + id.index);
        if batch.arrival_interval > 0 {
            ad.set("QDate", batch.arrival(id.index));
        }
        ad
    }

    /// Forms the autoclusters anew if any of these attributes was not significant yet.
    pub fn signify(&mut self, names: Vec<Name>) {
        let known = self.significant.len();
        self.significant.extend(names);
        if self.significant.len() == known {
            return;
        }
        let (names, mut numbers) = (Vec::from_iter(self.significant.iter().cloned()), Autoclusters::default());
        self.queues.iter_mut().for_each(|queue| queue.by_autocluster.clear());
        for position in 0..self.batches.len() {
            let batch = &mut self.batches[position];
            (batch.significant, batch.autocluster) = queue::autocluster(&batch.job.ad, &names, &mut numbers);
            // The negotiator must not be given a hidden job in place of a like one that it was offered.
            batch.autocluster *= if batch.job.is_hidden { -1 } else { 1 };
            self.refile(position);
        }
    }

    /// The ads that the schedds send now.
    pub fn submitters(&self) -> Vec<Submitter> {
        self.queues.iter().filter_map(|queue| self.advertise(queue)).collect()
    }

    fn advertise(&self, queue: &JobQueue) -> Option<Submitter> {
        let mut submitter = queue.submitter.clone()?;
        let waiting = || queue.waiting.iter().map(|position| &self.batches[*position]);
        (submitter.idle_jobs, submitter.running_jobs) = (waiting().map(Batch::idle).sum(), queue.running);
        let idle_cores = waiting().fold(0.0, |sum, batch| sum + batch.idle() as f64 * batch.cores as f64);
        let priority = |batch: &Batch| batch.job.priority();
        let priorities: BTreeSet<i64> = waiting().map(priority).collect();
        let ad = &mut submitter.ad;
        ad.set("IdleJobs", submitter.idle_jobs);
        ad.set("RunningJobs", submitter.running_jobs);
        ad.set("WeightedIdleJobs", idle_cores);
        ad.set("WeightedRunningJobs", queue.running_cores);
        ad.set("JobPrioArray", priorities.iter().rev().map(i64::to_string).collect::<Vec<_>>().join(","));
        Some(submitter)
    }
}
