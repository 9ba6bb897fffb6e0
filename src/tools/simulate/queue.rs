//! One submitter's idle jobs on one schedd, formed into autoclusters and requests as a schedd forms them.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use classad::{Ad, Name};
use foldhash::HashMap;

use super::job::Job;
use super::limits::Limits;
use super::{Unmatched, project};
use engine::pool::Request;

/// What a schedd adds to the negotiator's significant attributes.
const ALWAYS_SIGNIFICANT: [&str; 4] = ["Requirements", "Rank", "ConcurrencyLimits", "FlockTo"];

/// The names by which a schedd forms autoclusters, given the negotiator's list.
pub(crate) fn significant_names(list: &str) -> Vec<Name> {
    list.split(',').filter(|name| !name.is_empty()).chain(ALWAYS_SIGNIFICANT).map(Name::new).collect()
}

/// What the jobs of one autocluster have in common.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Signature(Vec<(Name, Vec<u8>)>);

impl Signature {
    /// Takes a job that is cut down to its significant attributes.
    pub fn of(significant: &Ad) -> Self {
        let mut lines: Vec<_> = significant.iter().map(|each| (each.name().clone(), each.text().to_vec())).collect();
        lines.sort_unstable();
        Self(lines)
    }
}

/// Numbers each distinct set of significant attributes.
pub(super) type Autoclusters = HashMap<Signature, i64>;

pub(super) struct JobQueue {
    pub submitter: String,
    pub schedd: String,
    pub limits: Limits,
    jobs: Vec<Idle>,
    /// Positions in `jobs` of each autocluster's unmatched ones.
    waiting: HashMap<i64, VecDeque<usize>>,
    /// The latest word on each autocluster.
    rejections: HashMap<i64, String>,
}

/// `job.count` falls, and `job.proc` rises, with each match.
struct Idle {
    job: Job,
    significant: Ad,
    autocluster: i64,
}

impl JobQueue {
    pub fn new(submitter: String, schedd: String, jobs: Vec<Job>) -> Self {
        let idle = jobs.into_iter().filter(|job| !job.is_running);
        let jobs = idle.map(|job| Idle { job, significant: Ad::new(), autocluster: 0 }).collect();
        Self {
            submitter,
            schedd,
            limits: Limits::default(),
            jobs,
            waiting: HashMap::default(),
            rejections: HashMap::default(),
        }
    }

    pub fn idle_jobs(&self) -> i64 {
        self.jobs.iter().map(|idle| idle.job.count).sum()
    }

    pub fn first_ad(&self) -> Option<&Ad> {
        self.jobs.first().map(|idle| &idle.job.ad)
    }

    pub fn form_autoclusters(&mut self, significant: &[Name], autoclusters: &mut Autoclusters) {
        self.waiting.clear();
        for (position, idle) in self.jobs.iter_mut().enumerate().filter(|(_, idle)| !idle.job.is_hidden) {
            (idle.significant, idle.autocluster) = autocluster(&idle.job.ad, significant, autoclusters);
            self.waiting.entry(idle.autocluster).or_default().push_back(position);
        }
    }

    /// A request for each run of jobs of one autocluster, as far as the limits go. `started` is the schedd's matches.
    ///
    /// A schedd makes its list before it hears any answer, so jobs that will be rejected use up the limits too.
    pub fn requests(&self, priorities: Option<&RangeInclusive<i32>>, started: i64) -> VecDeque<Request> {
        let in_range = |job: &Job| priorities.is_none_or(|range| range.contains(&(job.priority() as i32)));
        let mut offered = self.limits.for_turn(started);
        let offer = |(Idle { job, significant, autocluster }, count): (&Idle, i64)| {
            Some(request(job, job.proc, (significant, *autocluster), offered(job, count)?))
        };
        self.runs(|job| !job.is_hidden && in_range(job)).into_iter().filter_map(offer).collect()
    }

    fn runs(&self, is_wanted: impl Fn(&Job) -> bool) -> Vec<(&Idle, i64)> {
        let mut runs: Vec<(&Idle, i64)> = Vec::new();
        for idle in self.jobs.iter().filter(|idle| idle.job.count > 0 && is_wanted(&idle.job)) {
            match runs.last_mut() {
                Some((first, count)) if first.autocluster == idle.autocluster => *count += idle.job.count,
                _ => runs.push((idle, idle.job.count)),
            }
        }
        runs
    }

    /// Uses a match for the first idle job of the request's autocluster, and gives that job's id.
    /// Without a claim the job stays idle, and is offered again in the next spin.
    pub fn use_match(&mut self, request: &Request, has_claim: bool) -> Option<String> {
        let autocluster = request.autocluster?;
        self.rejections.remove(&autocluster);
        let waiting = self.waiting.get_mut(&autocluster)?;
        let job = &mut self.jobs.get_mut(*waiting.front()?)?.job;
        let id = job.id();
        job.proc += i64::from(has_claim);
        job.count -= i64::from(has_claim);
        if job.count == 0 {
            waiting.pop_front();
        }
        Some(id)
    }

    pub fn reject(&mut self, request: &Request, reason: String) {
        self.rejections.extend(request.autocluster.map(|autocluster| (autocluster, reason)));
    }

    pub fn unmatched(&self) -> impl Iterator<Item = Unmatched> {
        self.runs(|_| true).into_iter().map(|(idle, count)| Unmatched {
            submitter: self.submitter.clone(),
            job: idle.job.id(),
            count,
            reason: self.rejections.get(&idle.autocluster).cloned(),
        })
    }
}

/// A job's significant attributes, and the number of its autocluster.
pub(super) fn autocluster(job: &Ad, significant: &[Name], known: &mut Autoclusters) -> (Ad, i64) {
    let (ad, next) = (project(job, significant), known.len() as i64 + 1);
    let number = *known.entry(Signature::of(&ad)).or_insert(next);
    (ad, number)
}

/// The request for `count` jobs of an autocluster, of which the first is number `proc` of `job`'s cluster.
pub(super) fn request(job: &Job, proc: i64, (significant, autocluster): (&Ad, i64), count: i64) -> Request {
    let mut ad = significant.clone();
    for name in ["Owner", "GlobalJobId"] {
        job.ad.get(name).into_iter().for_each(|attribute| ad.insert(attribute.clone()));
    }
    ad.set("ClusterId", job.cluster);
    ad.set("ProcId", proc);
    ad.set("AutoClusterId", autocluster);
    ad.set("_condor_RESOURCE_COUNT", count);
    ad.set("WantPslotPreemption", true);
    Request { ad, cluster: job.cluster, proc, autocluster: Some(autocluster), count }
}
