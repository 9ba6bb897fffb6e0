//! Schedds that offer the jobs of a file, and write down the answers.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::queue::{Autoclusters, JobQueue, significant_names};
use super::{Matched, Simulation};
use engine::cycle::{Delivery, Queue, ScheddFailed, Schedds};
use engine::pool::{Match, Rejection, Request};

pub(super) struct FileSchedds {
    queues: Vec<JobQueue>,
    idle_jobs: i64,
    /// The turn's position in `queues`; none for a submitter that has no jobs in the file.
    queue: Option<usize>,
    submitter: String,
    requests: VecDeque<Request>,
    matches: Vec<Matched>,
    /// The jobs that each schedd has started.
    started: HashMap<String, i64>,
    /// The same when the spin began, which is when the schedds make their lists.
    started_before_spin: HashMap<String, i64>,
}

impl FileSchedds {
    pub fn new(queues: Vec<JobQueue>) -> Self {
        let idle_jobs = queues.iter().map(JobQueue::idle_jobs).sum();
        Self {
            queues,
            idle_jobs,
            queue: None,
            submitter: String::new(),
            requests: VecDeque::new(),
            matches: Vec::new(),
            started: HashMap::default(),
            started_before_spin: HashMap::default(),
        }
    }

    pub fn finish(self) -> Simulation {
        let (rejections, waiting) =
            self.queues.iter().flat_map(JobQueue::unmatched).partition(|unmatched| unmatched.reason.is_some());
        Simulation {
            slots: 0,
            idle_jobs: self.idle_jobs,
            matches: self.matches,
            rejections,
            waiting,
            holds: Vec::new(),
        }
    }

    fn queue(&mut self) -> Result<&mut JobQueue, ScheddFailed> {
        self.queue.and_then(|position| self.queues.get_mut(position)).ok_or(ScheddFailed)
    }
}

impl Schedds for FileSchedds {
    fn begin_cycle(&mut self, significant_attributes: &str) {
        let names = significant_names(significant_attributes);
        let mut autoclusters = Autoclusters::default();
        self.queues.iter_mut().for_each(|queue| queue.form_autoclusters(&names, &mut autoclusters));
    }

    fn prefetch(&mut self, _: &[Queue<'_>]) {
        self.started_before_spin.clone_from(&self.started);
    }

    fn begin_turn(&mut self, turn: &Queue<'_>) -> Result<(), ScheddFailed> {
        let submitter = turn.submitter;
        let is_theirs = |queue: &JobQueue| {
            queue.submitter == submitter.advertised_name && submitter.schedd_name.as_ref() == Some(&queue.schedd)
        };
        self.queue = self.queues.iter().position(is_theirs);
        self.submitter.clone_from(&submitter.name);
        let started =
            submitter.schedd_name.as_ref().and_then(|name| self.started_before_spin.get(name)).map_or(0, |n| *n);
        let priorities = turn.job_priorities.as_ref();
        self.requests = self.queue().map(|queue| queue.requests(priorities, started)).unwrap_or_default();
        Ok(())
    }

    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed> {
        Ok(self.requests.pop_front())
    }

    fn send_match(&mut self, request: &Request, made: &Match) -> Result<Delivery, ScheddFailed> {
        if let Some(job) = self.queue()?.use_match(request, made.claim.is_some()) {
            let schedd = self.queue()?.schedd.clone();
            *self.started.entry(schedd).or_default() += i64::from(made.claim.is_some());
            let dynamic_slots = made.preempted.iter().map(|name| String::from_utf8_lossy(name.expose()).into_owned());
            let occupant = made.slot.occupant().filter(|_| !made.slot.is_partitionable());
            let preempts = dynamic_slots.chain(occupant).collect();
            self.matches.push(Matched {
                submitter: self.submitter.clone(),
                job,
                slot: made.slot.name().into(),
                offline: made.slot.is_offline(),
                preempts,
            });
        }
        Ok(Delivery::Sent)
    }

    fn send_rejection(&mut self, request: &Request, rejection: &Rejection) -> Result<(), ScheddFailed> {
        self.queue()?.reject(request, rejection.to_string());
        Ok(())
    }

    fn end_turn(&mut self) {}
}
