//! One queue's requests, as its schedd has offered them, and the answers that wait to be sent.

use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};

use super::Offer;
use crate::cycle::{Queue, ScheddFailed, Schedds, log};
use crate::matching::Prospects;
use crate::pool::{Autocluster, Match, Rejection, Request, Submitter, SubpoolId};

/// A schedd that sends more requests than this for one queue may never stop. The rest wait for a later cycle.
const MOST_REQUESTS: usize = 200_000;

pub(super) struct RequestList<'a> {
    pub queue: Queue<'a>,
    pub requests: Vec<HeldRequest>,
    pub autoclusters: Vec<AutoclusterState>,
    /// The conversation with its schedd has broken down.
    pub has_failed: bool,
    /// Its schedd may have further jobs to offer, once it has had matches for these.
    may_have_more: bool,
    /// With the place of each one's request.
    unsent: Vec<(usize, Match)>,
    /// The matches that have been sent in this cycle.
    sent: i64,
    places: HashMap<Autocluster, usize>,
}

pub(super) struct HeldRequest {
    pub request: Request,
    /// The place of its [`AutoclusterState`].
    pub autocluster: usize,
    pub matched: u32,
}

/// How the subpools stand toward alike requests.
#[derive(Default)]
pub(super) struct AutoclusterState {
    /// Worked out once for the cycle.
    pub prospects: Option<Prospects>,
    /// The subpools whose last answer was a rejection.
    rejections: Vec<(SubpoolId, Rejection)>,
}

impl HeldRequest {
    pub fn jobs_left(&self) -> i64 {
        self.request.count - i64::from(self.matched)
    }
}

impl AutoclusterState {
    /// Whether a turn is to try these requests. One that fits nowhere is tried once, so that the cycle knows why.
    pub fn is_for(&self, offer: Offer, has_share: bool) -> bool {
        let Some(prospects) = &self.prospects else { return matches!(offer, Offer::All(_)) };
        match offer {
            Offer::FirstChoices(subpool) => prospects.first_choices.binary_search(&subpool).is_ok(),
            Offer::All(_) if prospects.subpools.is_empty() => has_share && self.rejections.is_empty(),
            Offer::All(subpool) => prospects.subpools.binary_search(&subpool).is_ok(),
        }
    }

    pub fn note_answer(&mut self, subpool: SubpoolId, rejection: Option<&Rejection>) {
        self.rejections.retain(|(other, _)| *other != subpool);
        self.rejections.extend(rejection.map(|rejection| (subpool, rejection.clone())));
    }

    /// What the schedd is told, if every subpool that the requests may fit has refused them. There are `subpools` in all.
    fn rejection(&self, subpools: usize) -> Option<Rejection> {
        let has_refused = |subpool: &SubpoolId| self.rejections.iter().any(|(other, _)| other == subpool);
        let all_have_refused = match &self.prospects {
            Some(prospects) => prospects.subpools.iter().all(has_refused),
            None => self.rejections.len() == subpools,
        };
        let mut sum = self.rejections.first().filter(|_| all_have_refused)?.1.clone();
        for (_, rejection) in &self.rejections {
            sum.merge(rejection);
        }
        sum.preemption_policy |= self.prospects.as_ref().is_some_and(|prospects| prospects.is_refused_by_policy);
        Some(sum)
    }
}

impl<'a> RequestList<'a> {
    pub fn new(submitter: &'a Submitter, job_priorities: Option<RangeInclusive<i32>>) -> Self {
        Self {
            queue: Queue { submitter, job_priorities },
            requests: Vec::new(),
            autoclusters: Vec::new(),
            has_failed: false,
            may_have_more: true,
            unsent: Vec::new(),
            sent: 0,
            places: HashMap::default(),
        }
    }

    pub fn jobs_left(&self) -> i64 {
        self.requests.iter().fold(0, |sum, held| sum.saturating_add(held.jobs_left()))
    }

    /// Whether its schedd would now offer jobs that are not in the list, as one with a limit on each offer does.
    pub fn could_grow(&self) -> bool {
        self.may_have_more && !self.has_failed && !self.unsent.is_empty()
    }

    pub fn note_match(&mut self, place: usize, made: &Match) {
        self.requests[place].matched += 1;
        self.unsent.push((place, made.clone()));
    }

    /// Replaces the requests by those that the schedd offers now, or as many as come while `has_time`.
    pub fn read(&mut self, schedds: &mut dyn Schedds, has_time: &dyn Fn() -> bool) {
        let known_jobs = self.jobs_left();
        self.requests.clear();
        self.has_failed = self.has_failed || self.read_requests(schedds, has_time).is_err();
        let jobs = self.jobs_left();
        self.may_have_more = jobs > known_jobs && jobs < self.queue.submitter.idle_jobs.saturating_sub(self.sent);
    }

    fn read_requests(&mut self, schedds: &mut dyn Schedds, has_time: &dyn Fn() -> bool) -> Result<(), ScheddFailed> {
        schedds.begin_turn(&self.queue)?;
        // After a batch that was fetched ahead, a schedd that has had no answer starts again from its first job.
        let mut seen = HashSet::default();
        for _ in 0..MOST_REQUESTS {
            let Some(request) = schedds.next_request()? else { break };
            if seen.insert(request.job()) {
                let next = self.autoclusters.len();
                let id = Autocluster::of(request.autocluster.filter(|id| *id >= 0), request.job());
                let autocluster = *self.places.entry(id).or_insert(next);
                self.autoclusters.resize_with(next.max(autocluster + 1), AutoclusterState::default);
                self.requests.push(HeldRequest { request, autocluster, matched: 0 });
            }
            if !has_time() {
                break;
            }
        }
        schedds.end_turn();
        Ok(())
    }

    /// The requests that still have jobs and that all of so many `subpools` have refused, one for each autocluster.
    pub fn rejections(&self, subpools: usize) -> Vec<(usize, Rejection)> {
        let mut seen = HashSet::default();
        let idle = self.requests.iter().enumerate().filter(|(_, held)| held.jobs_left() > 0);
        let first_of_each = idle.filter(|(_, held)| seen.insert(held.autocluster));
        first_of_each
            .filter_map(|(place, held)| Some((place, self.autoclusters[held.autocluster].rejection(subpools)?)))
            .collect()
    }

    /// Sends the matches so far, and then these `rejections`, in one conversation.
    pub fn send(&mut self, rejections: &[(usize, Rejection)], schedds: &mut dyn Schedds) {
        let matches = std::mem::take(&mut self.unsent);
        if self.has_failed || matches.is_empty() && rejections.is_empty() {
            return;
        }
        self.sent += matches.len() as i64;
        let mut converse = || {
            schedds.begin_turn(&self.queue)?;
            for (place, made) in &matches {
                schedds.send_match(&self.requests[*place].request, made)?;
            }
            for (place, rejection) in rejections {
                let request = &self.requests[*place].request;
                log::rejection(rejection, request, self.queue.submitter);
                schedds.send_rejection(request, rejection)?;
            }
            schedds.end_turn();
            Ok::<(), ScheddFailed>(())
        };
        self.has_failed = converse().is_err();
    }
}
