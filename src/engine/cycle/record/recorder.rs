//! Writing a cycle's record as it goes, within bounds on memory.

use std::sync::Arc;

use classad::{Ad, Attribute};

use super::{Offered, Record, RecordedMark, RecordedRequest, RecordedTurn};
use crate::cycle::subpools::SharedOut;
use crate::cycle::{ClaimedSlots, Settings};
use crate::fairshare::{Accounts, Entitlement, Shares, Stop};
use crate::matching::{LimitCounts, Mark};
use crate::plan::RunTimes;
use crate::pool::attributes::submitter_ad;
use crate::pool::{
    CyclePool, Decision, IdVec, Outcome, PackedAd, Rejection, Request, RequestId, SlotId, SlotRestriction, SubmitterId,
};

// A cycle that goes beyond one of these is noted only up to there.
const MOST_TURNS: usize = 20_000;
const MOST_REQUESTS: usize = 50_000;
const MOST_DECISIONS: usize = 200_000;
const MOST_MARKS: usize = 500_000;
const MOST_AD_BYTES: usize = 128 << 20;

/// Further requests that get nothing are noted without their ads, which would be most of a flood's memory.
const MOST_REJECTED_ADS: usize = 5000;

pub struct Recorder {
    record: Record,
    /// How many requests have come up, noted or not.
    requests: usize,
    /// The ad of the request under way, which is packed once it is known to be kept.
    ad_under_way: Option<Ad>,
    rejected_ads: usize,
    /// The size of the requests' ads that are kept.
    ad_bytes: usize,
    /// Shared by a run of equal rejections.
    last_rejection: Arc<Rejection>,
}

impl Recorder {
    pub fn new(
        start: i64,
        accounts: Arc<Accounts>,
        counts: &LimitCounts,
        significant: String,
        run_times: &Arc<RunTimes>,
        settings: &Settings,
    ) -> Self {
        let record = Record {
            start,
            settings: Arc::new(settings.clone()),
            pool: CyclePool::default(),
            weight: 0.0,
            accounts,
            significant,
            run_times: Arc::clone(run_times),
            turns: IdVec::new(),
            requests: IdVec::new(),
            decisions: IdVec::new(),
            shares: Shares::default(),
            subpools: IdVec::new(),
            offered: IdVec::new(),
            left_since_ads: IdVec::new(),
            restrictions: Vec::new(),
            reservations: Vec::new(),
            plan_notes: Arc::default(),
            is_complete: true,
            is_of_one_subpool: false,
            has_claimed_slots: true,
            marks: Vec::new(),
            counts: counts.clone(),
            fetched: ClaimedSlots::Whole,
        };
        Self { record, requests: 0, ad_under_way: None, rejected_ads: 0, ad_bytes: 0, last_rejection: Arc::default() }
    }

    pub fn note_turn(&mut self, entitlement: &Entitlement) {
        let record = &mut self.record;
        record.is_complete &= record.turns.len() < MOST_TURNS;
        if record.is_complete {
            record.turns.push(RecordedTurn {
                entitlement: entitlement.clone(),
                stop: Stop::NotReached,
                spent: 0.0,
                next_decision: record.decisions.next_key(),
                injected: None,
            });
        }
    }

    pub fn note_injected(&mut self, injected: &[Attribute]) {
        if let Some(turn) = self.turn_under_way() {
            turn.injected = Some(injected.to_vec());
        }
    }

    pub fn note_stop(&mut self, stop: Stop) {
        if let Some(turn) = self.turn_under_way() {
            turn.stop = stop;
        }
    }

    /// A turn for seats in which nothing was decided tells nothing of its submitter.
    pub fn forget_turn_without_decisions(&mut self) {
        let record = &mut self.record;
        let Some(turn) = record.turns.last_key().filter(|_| record.is_complete) else { return };
        if record.decisions.last().is_none_or(|last| record.requests[last.request].turn != turn) {
            while record.requests.raw.pop_if(|request| request.turn == turn).is_some() {
                self.requests -= 1;
                self.ad_under_way = None;
            }
            record.turns.pop();
        }
    }

    fn turn_under_way(&mut self) -> Option<&mut RecordedTurn> {
        self.record.turns.last_mut().filter(|_| self.record.is_complete)
    }

    /// Gives the request its id.
    pub fn note_request(&mut self, request: &Request) -> RequestId {
        self.keep_ad();
        let record = &mut self.record;
        record.is_complete &= record.requests.len() < MOST_REQUESTS && self.ad_bytes < MOST_AD_BYTES;
        if let Some(turn) = record.turns.last_key().filter(|_| record.is_complete) {
            self.ad_under_way = Some(request.ad.clone());
            record.requests.push(RecordedRequest {
                ad: None,
                job: request.job(),
                autocluster: request.autocluster,
                count: request.count,
                turn,
                matched: 0,
                served: 0,
                skipped_jobs: 0,
            });
        }
        let id = RequestId::from(self.requests);
        self.requests += 1;
        id
    }

    fn keep_ad(&mut self) {
        if let Some(ad) = self.ad_under_way.take()
            && let Some(request) = self.record.requests.last_mut()
        {
            let packed = PackedAd::from(&ad);
            self.ad_bytes += packed.bytes();
            request.ad = Some(packed);
        }
    }

    /// So many `jobs` are not tried, because they are like those of a `rejected` request.
    pub fn note_skipped_jobs(&mut self, rejected: RequestId, jobs: i64) {
        if let Some(request) = self.record.requests.get_mut(rejected) {
            request.skipped_jobs = request.skipped_jobs.saturating_add(jobs);
        }
    }

    pub fn note_offered(&mut self, offered: IdVec<SubmitterId, Offered>) {
        self.record.offered = offered;
    }

    pub fn note_mark(&mut self, slot: SlotId, mark: Mark) {
        let record = &mut self.record;
        record.is_complete &= record.marks.len() < MOST_MARKS;
        if record.is_complete {
            record.marks.push(RecordedMark { from: record.decisions.next_key(), slot, mark });
        }
    }

    pub fn note_decision(&mut self, decision: &Decision) {
        let record = &mut self.record;
        let Some(request) = record.requests.get_mut(decision.request).filter(|_| record.is_complete) else { return };
        let turn = &mut record.turns[request.turn];
        let mut kept = decision.clone();
        match &mut kept.outcome {
            Outcome::Matched(matched) => {
                request.matched += 1;
                request.served = request.served.saturating_add(matched.jobs.max(1));
                turn.spent += matched.cost;
            }
            Outcome::Rejected(rejection) => {
                // `why` has more to say than the hint.
                if rejection.hint.is_some() {
                    Arc::make_mut(rejection).hint = None;
                }
                if self.last_rejection == *rejection {
                    *rejection = Arc::clone(&self.last_rejection);
                } else {
                    self.last_rejection = Arc::clone(rejection);
                }
                // With `ALLOW_PSLOT_PREEMPTION` even a rejection can promise dynamic slots, so a replay needs its ad.
                if request.matched == 0 && !record.settings.may_evict() {
                    self.rejected_ads += 1;
                    if self.rejected_ads > MOST_REJECTED_ADS {
                        self.ad_under_way = None;
                    }
                }
            }
            Outcome::Withdrawn { .. } | Outcome::Deferred { .. } => {}
        }
        record.decisions.push(kept);
        turn.next_decision = record.decisions.next_key();
        record.is_complete &= record.decisions.len() < MOST_DECISIONS;
    }

    /// `weight` is that of the slots that count toward shares.
    pub fn finish(
        mut self,
        mut pool: CyclePool,
        fetched: ClaimedSlots,
        weight: f64,
        shared: SharedOut,
        restrictions: Vec<SlotRestriction>,
    ) -> Record {
        self.keep_ad();
        // A submitter's ad holds its secret `Capability`.
        for submitter in &mut pool.submitters {
            submitter.ad = submitter_ad::WEIGHTED_IDLE_JOBS.get(&submitter.ad).cloned().into_iter().collect();
        }
        self.record.requests.shrink_to_fit();
        self.record.decisions.shrink_to_fit();
        Record { pool, fetched, weight, shares: shared.shares, subpools: shared.subpools, restrictions, ..self.record }
    }
}
