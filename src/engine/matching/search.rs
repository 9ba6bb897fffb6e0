//! One request's way through its candidates, best first.
//!
//! The index says which rows may pass and estimates the rest; the judge has the last word on each winner. A search
//! lasts for as many of the request's matches as leave its results standing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::prelude::*;

use super::eviction::DynamicSlots;
use super::index::{Conditions, IndexedSlots, Query, Ranks, Row, RowId, RowSet, Scores};
use super::judge::{Candidate, Judge, MatchKind};
use super::rank::{Key, Score};
use super::request::ConcurrencyLimits;
use super::tiers::{PARALLEL_SHARE, Tiers};
use super::{Choice, ListedSlot, Readiness};
use crate::pool::{Refusal, Rejection, SlotId};

/// After this many slots that the index let through and the judge refused, the rest are tested on all cores.
const REFUSALS_BEFORE_PARALLEL: usize = 32;

/// What the index expects the judge to say of a row, supposing that both `Requirements` hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Estimate {
    /// A refusal for which the schedd is only told `no match found`.
    SilentRefusal,
    PreemptionRequirements,
    SubmitterLimit,
    /// It may be a candidate, of this kind if that is known.
    Open(Option<MatchKind>),
}

/// A slot whose whole key is known, and which the judge has yet to confirm.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Ranked {
    key: Key,
    slot: SlotId,
    /// `None` if this request's own match has changed the slot, which the index has not seen since.
    row: Option<RowId>,
}

/// A candidate that the judge has confirmed.
#[derive(Debug)]
pub(super) struct Confirmed {
    pub key: Key,
    pub choice: Choice,
}

/// What is known of one request's candidates.
#[derive(Debug, Default)]
pub struct Search {
    /// The rows for which both `Requirements` may hold.
    passing: RowSet,
    conditions: Conditions,
    ranks: Ranks,
    /// The passing rows of which only the pre-job rank is known yet.
    unranked: Tiers,
    ranked: BinaryHeap<Ranked>,
    /// Slots without a row that are no candidates any more, but may add to a rejection.
    refused_after_match: Vec<SlotId>,
    /// The best of the partitionable slots from which the request may evict, and why the others were refused.
    best_for_eviction: Option<Box<Confirmed>>,
    refused_for_eviction: Option<Box<Rejection>>,
    silent_refusals: usize,
    /// The slot that the last attempt chose, which may still be on the list.
    last_winner: Option<SlotId>,
    pub(super) rank_only: bool,
}

impl Search {
    /// Finds the rows for which both `Requirements` may hold.
    pub(super) fn filter(query: &mut Query<'_>, judge: &Judge<'_>) -> Self {
        Self { passing: query.passing(judge), rank_only: judge.limits.rank_only, ..Self::default() }
    }

    /// Judges a partitionable slot with its `dynamic` slots now, in place of leaving it to the index.
    pub(super) fn try_eviction(
        &mut self,
        row: RowId,
        dynamic: &mut DynamicSlots,
        slots: IndexedSlots<'_>,
        judge: &Judge<'_>,
    ) {
        let listed = slots.slot_of(row);
        let result = if self.passing.contains(row) {
            Some(judge.test_with_eviction(listed, dynamic))
        } else {
            judge.test_after_eviction(listed, dynamic)
        };
        self.passing.remove(row);
        match result {
            Some(Ok(candidate)) => {
                let Row { slot, position, .. } = *slots.row(row);
                let key = judge.key_of(listed, &candidate, position);
                if self.best_for_eviction.as_ref().is_none_or(|best| key > best.key) {
                    self.best_for_eviction = Some(Box::new(Confirmed { key, choice: Choice { slot, candidate } }));
                }
            }
            Some(Err(refusal)) => {
                listed.warn_once(&refusal);
                self.refused_for_eviction.get_or_insert_default().add(&refusal);
            }
            None => {}
        }
    }

    /// Orders the rows that may be candidates.
    pub(super) fn rank(&mut self, query: &mut Query<'_>, judge: &Judge<'_>) {
        if self.passing.is_empty() {
            return;
        }
        self.conditions = query.conditions(judge, &self.passing);
        let slots = query.slots();
        let is_open = |row: RowId| matches!(self.estimate(row, slots, judge), Estimate::Open(_));
        if !self.passing.iter().any(is_open) {
            return;
        }
        let may_preempt = self.passing.intersection(query.occupied()).any(is_open);
        let ranks = query.ranks(judge, may_preempt);
        let evaluate = |row: RowId| judge.slot_score(judge.settings.pre_job_rank.as_ref(), slots.slot_of(row));
        self.unranked = Tiers::new(ranks.pre_job.clone(), &self.passing, is_open, evaluate);
        self.ranks = ranks;
    }

    /// The best candidate that is left.
    pub(super) fn next(&mut self, slots: IndexedSlots<'_>, judge: &Judge<'_>) -> Option<Confirmed> {
        if let Some(id) = self.last_winner.take() {
            self.rank_again(id, slots.slot(id), judge);
        }
        let without_eviction = self.next_without_eviction(slots, judge);
        let best = match self.best_for_eviction.take() {
            Some(other) if without_eviction.as_ref().is_none_or(|best| other.key > best.key) => *other,
            _ => without_eviction?,
        };
        self.last_winner = Some(best.choice.slot);
        Some(best)
    }

    fn next_without_eviction(&mut self, slots: IndexedSlots<'_>, judge: &Judge<'_>) -> Option<Confirmed> {
        loop {
            self.rank_best_rows(slots, judge);
            let Ranked { key, slot, row } = self.ranked.pop()?;
            // The turn's limits may have shrunk since the row was ranked.
            if row.is_some_and(|row| !self.is_open(row, slots, judge)) {
                continue;
            }
            match test(judge, slots.slot(slot)) {
                Ok(candidate) => {
                    if let Some(row) = row {
                        self.passing.remove(row);
                    }
                    return Some(Confirmed { key, choice: Choice { slot, candidate } });
                }
                // A slot that could add to a rejection is kept for that.
                Err(refusal) => match (row, Rejection::tells_of(&refusal)) {
                    (Some(row), false) => self.rule_out(row, slots, judge),
                    (None, true) => self.refused_after_match.push(slot),
                    (Some(_), true) | (None, false) => {}
                },
            }
        }
    }

    /// Ranks the last winner again, if it has stayed on the list.
    fn rank_again(&mut self, slot: SlotId, listed: &ListedSlot, judge: &Judge<'_>) {
        let Ok(position) = listed.position() else { return };
        match judge.test_preemption(listed) {
            Ok(kind) => {
                self.ranked.push(Ranked { key: judge.key(listed, &listed.ad, kind, position), slot, row: None })
            }
            Err(_) => self.refused_after_match.push(slot),
        }
    }

    /// Why no slot passed, once [`Self::next`] has found none. One slot is enough to show each reason.
    pub(super) fn rejection(&self, slots: IndexedSlots<'_>, judge: &Judge<'_>) -> Rejection {
        let mut rejection = self.refused_for_eviction.as_deref().cloned().unwrap_or_default();
        for row in self.passing.iter() {
            let could_add = match self.estimate(row, slots, judge) {
                Estimate::SilentRefusal => false,
                Estimate::PreemptionRequirements => !rejection.preemption_policy,
                Estimate::SubmitterLimit => !rejection.submitter_limit,
                Estimate::Open(Some(_)) => {
                    !rejection.submitter_limit
                        || judge.request.concurrency_limits == ConcurrencyLimits::PerSlot
                        || slots.slot_of(row).mark.restriction > rejection.restriction
                }
                Estimate::Open(None) => true,
            };
            if could_add && let Err(refusal) = test(judge, slots.slot_of(row)) {
                rejection.add(&refusal);
            }
        }
        for id in &self.refused_after_match {
            if let Err(refusal) = test(judge, slots.slot(*id)) {
                rejection.add(&refusal);
            }
        }
        rejection
    }

    /// Whether the turn's limits refuse a slot that the search has not chosen. The judge tests only the slots
    /// for which the index cannot rule that out.
    pub(super) fn meets_submitter_limit(&self, slots: IndexedSlots<'_>, judge: &Judge<'_>) -> bool {
        let may_be_refused = |row: &RowId| match self.estimate(*row, slots, judge) {
            Estimate::SilentRefusal | Estimate::PreemptionRequirements => false,
            Estimate::Open(Some(_)) => self.cost(*row, slots).is_none(),
            Estimate::SubmitterLimit | Estimate::Open(None) => true,
        };
        let with_row = self.passing.iter().filter(may_be_refused).map(|row| slots.row(row).slot);
        let ranked_without_row = self.ranked.iter().filter(|ranked| ranked.row.is_none()).map(|ranked| ranked.slot);
        let mut doubtful = with_row.chain(self.refused_after_match.iter().copied()).chain(ranked_without_row);
        doubtful.any(|id| matches!(judge.test(slots.slot(id)), Err(Refusal::SubmitterLimit { .. })))
    }

    fn cost(&self, row: RowId, slots: IndexedSlots<'_>) -> Option<f64> {
        slots.row(row).weight.or_else(|| self.conditions.costs.iter().find_map(|costs| costs.get(row)))
    }

    /// Follows [`Judge::test_preemption`] and [`Judge::is_within_share`], with the index's results.
    fn estimate(&self, row: RowId, slots: IndexedSlots<'_>, judge: &Judge<'_>) -> Estimate {
        let conditions = &self.conditions;
        let rank_only = judge.limits.rank_only;
        let kind = match slots.row(row).occupant {
            None if rank_only => return Estimate::SilentRefusal,
            None => MatchKind::Free,
            Some(occupant) => match conditions.ranks_higher.holds(row) {
                None => return Estimate::Open(None),
                Some(true) => MatchKind::RankPreemption,
                Some(false) if rank_only || Some(occupant) == conditions.requester => return Estimate::SilentRefusal,
                Some(false) => {
                    match (conditions.preemption_requirements.holds(row), conditions.ranks_no_lower.holds(row)) {
                        (Some(false), _) => return Estimate::PreemptionRequirements,
                        (Some(true), Some(false)) => return Estimate::SilentRefusal,
                        (Some(true), Some(true)) => MatchKind::PriorityPreemption,
                        (None, _) | (_, None) => return Estimate::Open(None),
                    }
                }
            },
        };
        match self.cost(row, slots) {
            Some(cost) if !judge.is_within_share(kind, cost) => Estimate::SubmitterLimit,
            _ => Estimate::Open(Some(kind)),
        }
    }

    fn is_open(&self, row: RowId, slots: IndexedSlots<'_>, judge: &Judge<'_>) -> bool {
        self.passing.contains(row) && matches!(self.estimate(row, slots, judge), Estimate::Open(_))
    }

    /// Works out whole keys until no unranked row could beat the best ranked one.
    fn rank_best_rows(&mut self, slots: IndexedSlots<'_>, judge: &Judge<'_>) {
        // Readiness counts before the pre-job rank, so a slot that is not ready may be beaten by any row.
        let to_beat = |best: &Ranked| (best.key.readiness == Readiness::Ready).then_some(best.key.pre_job);
        while let Some((pre_job, row)) = self.unranked.pop(self.ranked.peek().and_then(to_beat), &self.passing) {
            if let Some(key) = self.key(row, pre_job, slots, judge) {
                self.ranked.push(Ranked { key, slot: slots.row(row).slot, row: Some(row) });
            }
        }
    }

    /// A row's key, from the index where it knows; `None` if the row has turned out to be no candidate.
    fn key(&self, row: RowId, pre_job: Score, slots: IndexedSlots<'_>, judge: &Judge<'_>) -> Option<Key> {
        let listed = || slots.slot_of(row);
        let kind = match self.estimate(row, slots, judge) {
            Estimate::Open(kind) if self.passing.contains(row) => {
                kind.or_else(|| judge.test_preemption(listed()).ok())?
            }
            _ => return None,
        };
        let known = |scores: &Option<Scores>| scores.as_ref()?.get(row).map(Score);
        let evaluate = |rank| match rank {
            Some(_) => judge.slot_score(rank, listed()),
            None => Score::WORST,
        };
        let preemption_rank = judge.preemption_rank(kind);
        let known_preemption = preemption_rank.and_then(|_| known(&self.ranks.preemption));
        Some(Key {
            readiness: slots.row(row).readiness,
            pre_job,
            job: known(&self.ranks.job).unwrap_or_else(|| judge.job_score(&listed().ad)),
            post_job: known(&self.ranks.post_job).unwrap_or_else(|| evaluate(judge.settings.post_job_rank.as_ref())),
            kind,
            preemption: known_preemption.unwrap_or_else(|| evaluate(preemption_rank)),
            position: Reverse(slots.row(row).position),
        })
    }

    /// Drops a row that the judge has refused silently. After many such, it tests both `Requirements` of all the rest.
    fn rule_out(&mut self, row: RowId, slots: IndexedSlots<'_>, judge: &Judge<'_>) {
        self.passing.remove(row);
        self.silent_refusals += 1;
        if self.silent_refusals == REFUSALS_BEFORE_PARALLEL {
            let does_not_fit = |row: &RowId| {
                let listed = slots.slot_of(*row);
                judge.test_fit(listed).inspect_err(|refusal| listed.warn_once(refusal)).is_err()
            };
            let rest: Vec<RowId> = self.passing.iter().collect();
            let unfit: Vec<RowId> = rest.into_par_iter().with_min_len(PARALLEL_SHARE).filter(does_not_fit).collect();
            for row in unfit {
                self.passing.remove(row);
            }
        }
    }
}

/// Has the judge test a slot, and warns in the log if its consumption policy is broken.
fn test(judge: &Judge<'_>, listed: &ListedSlot) -> Result<Candidate, Refusal> {
    judge.test(listed).inspect_err(|refusal| listed.warn_once(refusal))
}
