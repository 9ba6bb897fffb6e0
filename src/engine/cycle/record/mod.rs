//! What a cycle notes as it decides, so that any of its attempts can be looked at again.
//!
//! Only cheap values are noted. Ads are shared with the cycle, and nothing is evaluated until somebody asks.

mod compact;

use std::collections::BTreeMap;
use std::sync::Arc;

use classad::{Ad, Attribute, Name};

use super::opening::Opening;
use super::{ClaimedSlots, Settings};
use crate::fairshare::{Entitlement, GroupPass, Ledger, TurnEnd};
use crate::matching::{Budget, LimitCounts, Mark};
use crate::pool::{Hold, PackedAd, PoolSlot, Rejection, Request, Slot, Submitter};

// A cycle that goes beyond one of these is noted only up to there.
const MOST_VISITS: usize = 20_000;
const MOST_REQUESTS: usize = 50_000;
const MOST_STEPS: usize = 200_000;
const MOST_MARKS: usize = 500_000;
const MOST_AD_BYTES: usize = 128 << 20;

/// Further requests that get nothing are noted without their ads, which would be most of a flood's memory.
const MOST_REJECTED_ADS: usize = 2000;

/// One cycle: how it began, and what it did in which order.
#[derive(Debug, Clone)]
pub struct Record {
    /// The cycle's clock reading.
    pub start: i64,
    /// The knobs in force.
    pub settings: Arc<Settings>,
    /// Every fetched slot.
    pub slots: Vec<PoolSlot>,
    /// The weight of those that count toward shares.
    pub weight: f64,
    /// The submitters that took part, without their ads.
    pub submitters: Vec<Submitter>,
    /// The accounts before the first match.
    pub ledger: Arc<Ledger>,
    /// The significant attributes, joined by commas.
    pub significant: String,
    /// Each time that a submitter with idle jobs came up in a spin.
    pub visits: Vec<Visit>,
    /// The requests that were tried.
    pub requests: Vec<Asked>,
    /// The attempts.
    pub steps: Vec<Step>,
    /// Each group's most generous pass, by name.
    pub groups: BTreeMap<String, GroupPass>,
    /// What opt-in policies held back at the end.
    pub holds: Vec<Hold>,
    /// False if the cycle was too long to be noted to its end.
    pub is_complete: bool,
    /// False if claimed slots have been left out since.
    pub has_claimed_slots: bool,
    /// The places in `slots` of those that were not trimmed.
    pub(super) listed: Vec<u32>,
    pub(super) marks: Vec<Marked>,
    pub(super) counts: LimitCounts,
    pub(super) fetched: ClaimedSlots,
    /// The ad of the request under way, which is packed once it is known to be kept.
    under_way: Option<Ad>,
    rejected_ads: usize,
    /// The size of the requests' ads that are kept.
    ad_bytes: usize,
    /// Shared by a run of equal rejections.
    last_rejection: Arc<Rejection>,
}

/// A submitter's place in one spin.
#[derive(Debug, Clone)]
pub struct Visit {
    /// What fair share allowed it.
    pub entitlement: Entitlement,
    /// `None` if the entitlement was too small for a turn.
    pub end: Option<TurnEnd>,
    /// The cost of its matches.
    pub used: f64,
    /// How many steps the cycle had made when it ended.
    pub last_step: usize,
    /// What the negotiator added to its requests.
    pub injected: Vec<Attribute>,
}

/// A request in one turn.
#[derive(Debug, Clone)]
pub struct Asked {
    /// As the schedd sent it. It is kept if the request got a match, or was among the first to be rejected.
    pub ad: Option<PackedAd>,
    /// `ClusterId`.
    pub cluster: i64,
    /// `ProcId`.
    pub proc: i64,
    /// `AutoClusterId`.
    pub autocluster: Option<i64>,
    /// How many jobs it stood for.
    pub count: i64,
    /// Its place among the visits.
    pub visit: usize,
    /// Its matches.
    pub matched: i64,
    /// The jobs of its autocluster that were passed over after it was rejected.
    pub passed_over: i64,
}

/// One search for a slot.
#[derive(Debug, Clone)]
pub struct Step {
    /// Its place among the requests.
    pub request: usize,
    /// What the submitter could spend.
    pub budget: Budget,
    /// What came of it.
    pub outcome: Outcome,
}

/// How a search ended. Slots are given by their places in [`Record::slots`].
#[derive(Debug, Clone)]
pub enum Outcome {
    /// The request's `number`th match, from 0.
    Matched { slot: usize, cost: f64, number: u32 },
    /// The winner had no claim id or could not be told, and left the list.
    Withdrawn { slot: usize },
    /// An offline slot won, but was left asleep since `slot` will have room for this many jobs.
    Deferred { slot: usize, jobs: i64 },
    /// No slot passed.
    Rejected(Arc<Rejection>),
}

/// A policy's mark on a slot, which holds from this step on.
#[derive(Debug, Clone)]
pub(super) struct Marked {
    pub step: usize,
    pub slot: usize,
    pub mark: Mark,
}

impl Record {
    pub(super) fn open(
        pool: &Opening<'_>,
        listed: &[&PoolSlot],
        ledger: &Ledger,
        counts: &LimitCounts,
        settings: &Settings,
        fetched: ClaimedSlots,
        start: i64,
    ) -> Self {
        let Opening { slots, submitters, significant, size, .. } = pool;
        let mut all = (0..).zip(slots.iter());
        let place = |wanted: &&PoolSlot| Some(all.find(|(_, each)| std::ptr::eq(*each, *wanted))?.0);
        Self {
            start,
            settings: Arc::new(settings.clone()),
            slots: slots.to_vec(),
            weight: size.shares.weight,
            submitters: submitters.iter().map(|each| Submitter { ad: Ad::new(), ..each.clone() }).collect(),
            ledger: Arc::new(ledger.clone()),
            significant: significant.clone(),
            visits: Vec::new(),
            requests: Vec::new(),
            steps: Vec::new(),
            groups: BTreeMap::new(),
            holds: Vec::new(),
            marks: Vec::new(),
            is_complete: true,
            has_claimed_slots: true,
            listed: listed.iter().filter_map(place).collect(),
            counts: counts.clone(),
            fetched,
            under_way: None,
            rejected_ads: 0,
            ad_bytes: 0,
            last_rejection: Arc::default(),
        }
    }

    /// The submitter of the request at this place.
    pub fn submitter_of(&self, request: usize) -> usize {
        self.visits[self.requests[request].visit].entitlement.seat.submitter
    }

    /// Whether `slot` may have an attribute `name` that was not fetched.
    pub fn may_hide(&self, slot: &Slot, name: &Name) -> bool {
        slot.is_claimed()
            && !slot.is_partitionable()
            && match &self.fetched {
                ClaimedSlots::Whole => false,
                ClaimedSlots::Accounting => !slot.ad().contains("MyAddress"),
                ClaimedSlots::Unpreemptable(names) => !names.contains(name),
            }
    }

    pub(super) fn note_group(&mut self, name: &str, pass: GroupPass) {
        match self.groups.get_mut(name) {
            Some(best) if best.cap >= pass.cap => {}
            Some(best) => *best = pass,
            None => _ = self.groups.insert(name.to_owned(), pass),
        }
    }

    pub(super) fn note_visit(&mut self, entitlement: Entitlement) {
        self.is_complete &= self.visits.len() < MOST_VISITS;
        if self.is_complete {
            let last_step = self.steps.len();
            self.visits.push(Visit { entitlement, end: None, used: 0.0, last_step, injected: Vec::new() });
        }
    }

    /// The visit under way, while it is being noted.
    pub(super) fn visit(&mut self) -> Option<&mut Visit> {
        self.visits.last_mut().filter(|_| self.is_complete)
    }

    pub(super) fn note_request(&mut self, request: &Request) {
        self.keep_ad();
        self.is_complete &= self.requests.len() < MOST_REQUESTS && self.ad_bytes < MOST_AD_BYTES;
        if let Some(visit) = self.visits.len().checked_sub(1).filter(|_| self.is_complete) {
            let Request { cluster, proc, autocluster, count, .. } = *request;
            self.under_way = Some(request.ad.clone());
            self.requests.push(Asked {
                ad: None,
                cluster,
                proc,
                autocluster,
                count,
                visit,
                matched: 0,
                passed_over: 0,
            });
        }
    }

    fn keep_ad(&mut self) {
        if let (Some(ad), Some(asked)) = (self.under_way.take(), self.requests.last_mut()) {
            self.ad_bytes += asked.ad.insert(PackedAd::from(&ad)).bytes();
        }
    }

    /// The place of the request under way.
    pub(super) fn request(&self) -> Option<usize> {
        self.requests.len().checked_sub(1).filter(|_| self.is_complete)
    }

    pub(super) fn note_passed_over(&mut self, rejected: Option<usize>, jobs: i64) {
        if let Some(asked) = rejected.and_then(|place| self.requests.get_mut(place)) {
            asked.passed_over = asked.passed_over.saturating_add(jobs);
        }
    }

    pub(super) fn note_match(&mut self, budget: Budget, offer: usize, cost: f64) {
        let Some(request) = self.request() else { return };
        let asked = &mut self.requests[request];
        let outcome = Outcome::Matched { slot: self.listed[offer] as usize, cost, number: asked.matched as u32 };
        asked.matched += 1;
        self.visits[asked.visit].used += cost;
        self.note_step(budget, outcome);
    }

    pub(super) fn note_withdrawal(&mut self, budget: Budget, offer: usize) {
        self.note_step(budget, Outcome::Withdrawn { slot: self.listed[offer] as usize });
    }

    pub(super) fn note_deferral(&mut self, budget: Budget, offer: usize, jobs: i64) {
        self.note_step(budget, Outcome::Deferred { slot: self.listed[offer] as usize, jobs });
    }

    pub(super) fn note_mark(&mut self, offer: usize, mark: Mark) {
        self.is_complete &= self.marks.len() < MOST_MARKS;
        if self.is_complete {
            self.marks.push(Marked { step: self.steps.len(), slot: self.listed[offer] as usize, mark });
        }
    }

    /// The slot at this place on the list.
    pub(super) fn listed_slot(&self, offer: usize) -> &Slot {
        &self.slots[self.listed[offer] as usize].slot
    }

    pub(super) fn note_rejection(&mut self, budget: Budget, rejection: &Rejection) {
        let Some(request) = self.request() else { return };
        if *self.last_rejection != *rejection {
            self.last_rejection = Arc::new(rejection.clone());
        }
        // With `ALLOW_PSLOT_PREEMPTION` even a rejection can promise dynamic slots, so a replay needs its ad.
        if self.requests[request].matched == 0 && !self.settings.policy.pslot_preemption {
            self.rejected_ads += 1;
            self.under_way.take_if(|_| self.rejected_ads > MOST_REJECTED_ADS);
        }
        self.note_step(budget, Outcome::Rejected(Arc::clone(&self.last_rejection)));
    }

    /// Gives back the room that was kept for growth.
    pub(super) fn close(mut self, holds: Vec<Hold>) -> Self {
        self.keep_ad();
        self.holds = holds;
        self.requests.shrink_to_fit();
        self.steps.shrink_to_fit();
        self
    }

    fn note_step(&mut self, budget: Budget, outcome: Outcome) {
        let Some(request) = self.request() else { return };
        self.steps.push(Step { request, budget, outcome });
        self.visits[self.requests[request].visit].last_step = self.steps.len();
        self.is_complete &= self.steps.len() < MOST_STEPS;
    }
}

impl Outcome {
    /// Why no slot passed.
    pub fn rejection(&self) -> Option<&Rejection> {
        if let Self::Rejected(rejection) = self { Some(rejection) } else { None }
    }

    /// The slot that was chosen.
    pub fn slot(&self) -> Option<usize> {
        match self {
            Self::Matched { slot, .. } | Self::Withdrawn { slot } => Some(*slot),
            Self::Deferred { .. } | Self::Rejected(_) => None,
        }
    }
}
