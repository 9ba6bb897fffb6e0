//! What is kept of a cycle once it is no longer the last.

use std::sync::Arc;

use super::{Record, RecordedMark, RecordedRequest, RecordedSubpool};
use crate::fairshare::Shares;
use crate::pool::{CyclePool, Decision, IdVec, Outcome, PackedAd, SlotMap};

/// In a larger pool, what is kept of an earlier cycle leaves out the slots that only preemption could take.
const SMALL_POOL: usize = 2000;

impl Record {
    /// Roughly the bytes that it keeps alive, its slots aside.
    pub(crate) fn footprint(&self) -> usize {
        let request =
            |each: &RecordedRequest| size_of::<RecordedRequest>() + each.ad.as_ref().map_or(0, PackedAd::bytes);
        self.requests.iter().map(request).sum::<usize>()
            + size_of_val(self.decisions.as_slice())
            + size_of_val(self.marks.as_slice())
            + self.turns.len() * 1000
            + (self.accounts.names().len() + self.pool.submitters.len()) * 250
            + self.subpools.iter().map(|each| each.accounts.names().len() * 200).sum::<usize>()
            + 10_000
    }

    /// What explains the cycle's matches, and little else. `None` if it made none.
    pub(crate) fn matches_only(&self) -> Option<Self> {
        self.decisions.iter().find_map(|decision| decision.outcome.matched())?;
        let can_evict = self.settings.may_evict();
        let mut chosen = self.decisions.iter().filter_map(|decision| decision.outcome.slot());
        let has_claimed_slots =
            self.pool.slots.len() <= SMALL_POOL || can_evict || chosen.any(|slot| self.pool.slot(slot).is_in_use());
        let kept_slots = self.pool.listed().filter(|(_, each)| has_claimed_slots || !each.slot.is_in_use());
        let slots: SlotMap<_> = kept_slots.map(|(id, each)| (id, each.clone())).collect();

        let mut requests = IdVec::new();
        let mut decisions = IdVec::new();
        let mut marks = Vec::new();
        let mut all_marks = self.marks.iter().filter(|mark| slots.contains_key(&mark.slot)).peekable();
        let mut last_request = None;
        for (id, decision) in self.decisions.iter_enumerated() {
            while let Some(mark) = all_marks.next_if(|mark| mark.from <= id) {
                marks.push(RecordedMark { from: decisions.next_key(), ..mark.clone() });
            }
            let changed_the_list = match decision.outcome {
                Outcome::Matched(_) | Outcome::Withdrawn { .. } => true,
                // It may have promised dynamic slots.
                Outcome::Rejected(_) => can_evict,
                Outcome::Deferred { .. } => false,
            };
            if !changed_the_list {
                continue;
            }
            let request = match last_request {
                Some((old, new)) if old == decision.request => new,
                _ => requests.push_and_get_key(self.requests[decision.request].clone()),
            };
            last_request = Some((decision.request, request));
            decisions.push(Decision { request, ..decision.clone() });
        }
        Some(Self {
            settings: Arc::clone(&self.settings),
            pool: CyclePool { slots, submitters: self.pool.submitters.clone(), subpools: self.pool.subpools.clone() },
            accounts: Arc::clone(&self.accounts),
            significant: self.significant.clone(),
            run_times: Arc::new(self.run_times.for_requests()),
            turns: self.turns.clone(),
            requests,
            decisions,
            shares: Shares::default(),
            subpools: self.subpools.iter().map(RecordedSubpool::without_shares).collect(),
            offered: IdVec::new(),
            left_since_ads: self.left_since_ads.clone(),
            restrictions: Vec::new(),
            reservations: Vec::new(),
            plan_notes: Arc::default(),
            has_claimed_slots,
            marks,
            counts: self.counts.clone(),
            fetched: self.fetched.clone(),
            ..*self
        })
    }
}
