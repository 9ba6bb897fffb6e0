//! One queue's requests, as its schedd has offered them, and the answers that wait to be sent.

use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};

use super::Offer;
use super::preferences::{Offering, Preferences};
use crate::cycle::{Queue, ScheddFailed, Schedds, log};
use crate::matching::Prospect;
use crate::pool::{Autocluster, IdVec, Match, Rejection, Request, Submitter, SubpoolId};

/// A schedd that sends more requests than this for one queue may never stop. The rest wait for a later cycle.
const MOST_REQUESTS: usize = 200_000;

pub(super) struct RequestList<'a> {
    pub queue: Queue<'a>,
    pub requests: Vec<HeldRequest>,
    pub autoclusters: Vec<AutoclusterState>,
    /// The conversation with its schedd has broken down.
    pub has_failed: bool,
    /// Its schedd may have further jobs to offer, once it has had matches for these.
    pub may_have_more: bool,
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
    pub preferences: Option<Preferences>,
    /// Where the last of them got a match.
    last_match: Option<SubpoolId>,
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
    pub fn offering(&self, offer: Offer, has_share: bool) -> Offering {
        match self.preferences.as_ref().filter(|preferences| !preferences.prospects.subpools.is_empty()) {
            Some(preferences) => preferences.offering(offer.subpool, offer.may_withhold),
            None if has_share && self.rejections.is_empty() => Offering::Again,
            None => Offering::No,
        }
    }

    pub fn prospects(&self) -> impl Iterator<Item = &Prospect> {
        self.preferences.iter().flat_map(|preferences| &preferences.prospects.subpools)
    }

    /// The subpools that are likely to have a slot for them.
    pub fn subpools(&self) -> impl Iterator<Item = SubpoolId> {
        self.prospects().filter(|each| each.is_likely).map(|each| each.subpool)
    }

    pub fn is_refused_anywhere(&self) -> bool {
        !self.rejections.is_empty()
    }

    pub fn note_answer(&mut self, subpool: SubpoolId, rejection: Option<&Rejection>) {
        self.rejections.retain(|(other, _)| *other != subpool);
        self.rejections.extend(rejection.map(|rejection| (subpool, rejection.clone())));
        self.last_match = rejection.is_none().then_some(subpool).or(self.last_match);
    }

    /// What the schedd is told, if every subpool that the requests may fit has refused them.
    fn rejection(&self) -> Option<Rejection> {
        let has_refused = |subpool: SubpoolId| self.rejections.iter().any(|(other, _)| *other == subpool);
        let all_have_refused = self.prospects().all(|each| has_refused(each.subpool));
        let mut sum = self.rejections.first().filter(|_| all_have_refused)?.1.clone();
        for (_, rejection) in &self.rejections {
            sum.merge(rejection);
        }
        sum.preemption_policy |= self.preferences.as_ref().is_some_and(|it| it.prospects.is_refused_by_policy);
        Some(sum)
    }
}

impl<'a> RequestList<'a> {
    pub fn new(submitter: &'a Submitter, job_priorities: Option<RangeInclusive<i32>>) -> Self {
        Self {
            queue: Queue::new(submitter, job_priorities),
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

    /// Whether to ask its schedd again, for a subpool with so many free `slots` that so many `queues` have jobs for. That
    /// costs two conversations, so it must be likely to bring more than a match or two.
    pub fn is_short(&self, slots: i64, queues: i64) -> bool {
        let left = self.jobs_left();
        left < slots / queues.max(1) || left < slots && left <= self.unsent.len() as i64
    }

    pub fn note_match(&mut self, place: usize, made: &Match) {
        self.requests[place].matched += 1;
        self.unsent.push((place, made.clone()));
    }

    /// Notes that the requests that are offered to a subpool have had their turns there, or if `has_turn_to_come`, some.
    pub fn note_shared_out(&mut self, offer: Offer, has_turn_to_come: bool, has_free_slots: &dyn Fn() -> bool) {
        let is_withheld = |held: &&HeldRequest| {
            held.jobs_left() > 0 && self.autoclusters[held.autocluster].offering(offer, true) == Offering::Withheld
        };
        let mut has_jobs_left = vec![None; self.autoclusters.len()];
        for held in self.requests.iter().take_while(|held| !is_withheld(held)) {
            *has_jobs_left[held.autocluster].get_or_insert(false) |= held.jobs_left() > 0;
        }
        for (autocluster, has_jobs_left) in self.autoclusters.iter_mut().zip(has_jobs_left) {
            let (Some(preferences), Some(has_jobs_left)) = (&mut autocluster.preferences, has_jobs_left) else {
                continue;
            };
            if !(has_jobs_left && has_turn_to_come) {
                preferences.note_tried(offer.subpool);
            }
            if !has_jobs_left && self.may_have_more && autocluster.last_match == Some(offer.subpool) && has_free_slots()
            {
                preferences.keep_to(offer.subpool);
            }
        }
    }

    /// Whether its schedd holds jobs back, while none of those that it has offered may fit one of these subpools.
    pub fn may_hide_jobs_for(&self, subpools: &IdVec<SubpoolId, bool>) -> bool {
        if !self.may_have_more || self.has_failed {
            return false;
        }
        let mut is_lacking = subpools.clone();
        for subpool in self.requests.iter().flat_map(|held| self.autoclusters[held.autocluster].subpools()) {
            is_lacking[subpool] = false;
        }
        is_lacking.contains(&true)
    }

    /// The queue without the autoclusters that are in the list.
    pub fn rest_of_queue(&self) -> Queue<'a> {
        let except_autoclusters = self.requests.iter().filter_map(|held| held.request.autocluster).collect();
        Queue { except_autoclusters, ..self.queue.clone() }
    }

    /// Replaces the requests by those that the schedd offers now, or as many as come while `has_time`.
    pub fn read(&mut self, schedds: &mut dyn Schedds, has_time: &dyn Fn() -> bool) {
        let known_jobs = self.jobs_left();
        self.requests.clear();
        self.read_more(&self.queue.clone(), schedds, has_time);
        let jobs = self.jobs_left();
        self.may_have_more = jobs > known_jobs && jobs < self.queue.submitter.idle_jobs.saturating_sub(self.sent);
    }

    /// Adds the requests of a part of the queue, and tells whether there were any.
    pub fn read_more(&mut self, part: &Queue<'_>, schedds: &mut dyn Schedds, has_time: &dyn Fn() -> bool) -> bool {
        let before = self.requests.len();
        self.has_failed = self.has_failed || self.read_requests(part, schedds, has_time).is_err();
        self.requests.len() > before
    }

    fn read_requests(
        &mut self,
        part: &Queue<'_>,
        schedds: &mut dyn Schedds,
        has_time: &dyn Fn() -> bool,
    ) -> Result<(), ScheddFailed> {
        schedds.begin_turn(part)?;
        // After a batch that was fetched ahead, a schedd that has had no answer starts again from its first job.
        let mut seen: HashSet<_> = self.requests.iter().map(|held| held.request.job()).collect();
        for _ in 0..MOST_REQUESTS {
            let Some(request) = schedds.next_request()? else { break };
            if part.includes(request.autocluster) && seen.insert(request.job()) {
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

    /// The requests that still have jobs and that all their subpools have refused, one for each autocluster.
    pub fn rejections(&self) -> Vec<(usize, Rejection)> {
        let mut seen = HashSet::default();
        let idle = self.requests.iter().enumerate().filter(|(_, held)| held.jobs_left() > 0);
        let first_of_each = idle.filter(|(_, held)| seen.insert(held.autocluster));
        first_of_each
            .filter_map(|(place, held)| Some((place, self.autoclusters[held.autocluster].rejection()?)))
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
