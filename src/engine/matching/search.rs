//! One request's way through its candidates, best first.
//!
//! The index says which rows may pass and estimates the rest; the judge has the last word on each winner. A search
//! lasts for as many of the request's matches as leave its results standing.

use rayon::prelude::*;

use super::estimates::Estimates;
use super::eviction::DynamicSlots;
use super::index::{IndexedSlots, Query, Row, RowId, RowSet};
use super::judge::{Candidate, Judge};
use super::rank::Key;
use super::slow_clauses::{Expression, PlainEvaluations};
use super::tiers::{PARALLEL_SHARE, Ranked, Tiers};
use super::{Choice, ListedSlot};
use crate::pool::{Refusal, Rejection, SlotId, SubpoolId};

/// After this many slots that the judge has refused for a clause that the index cannot evaluate, it stops looking.
const REFUSALS_LOOKED_INTO: usize = 8;
/// After this many, the rest are tested on all cores.
const REFUSALS_BEFORE_PARALLEL: usize = 32;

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
    estimates: Estimates,
    tiers: Tiers,
    /// Slots without a row that are no candidates any more, but may add to a rejection.
    refused_after_match: Vec<SlotId>,
    /// The best of the partitionable slots from which the request may evict, and why the others were refused.
    best_for_eviction: Option<Box<Confirmed>>,
    refused_for_eviction: Option<Box<Rejection>>,
    unexplained_refusals: usize,
    /// The slot that the last attempt chose, which may still be on the list.
    last_winner: Option<SlotId>,
    pub(super) rank_only: bool,
    pub(super) plain_evaluations: PlainEvaluations,
}

impl Search {
    /// Finds the rows for which both `Requirements` may hold.
    pub(super) fn filter(query: &mut Query<'_>, subpool: Option<SubpoolId>, judge: &Judge<'_>) -> Self {
        let rank_only = judge.limits.rank_only;
        let mut rows = query.listed_in(subpool);
        // Only an occupied slot can be preempted by rank. But under `ALLOW_PSLOT_PREEMPTION` the free partitionable
        // slots must stay, since the search evicts from those that do not pass.
        if rank_only && !judge.settings.pslot_preemption {
            rows.keep_only(query.slots().occupied());
        }
        Self { passing: query.passing(rows, judge), rank_only, ..Self::default() }
    }

    /// Judges a partitionable slot with its `dynamic` slots now, unless it fits as it is.
    pub(super) fn try_eviction(
        &mut self,
        row: RowId,
        dynamic: &mut DynamicSlots,
        slots: IndexedSlots<'_>,
        judge: &Judge<'_>,
    ) {
        let listed = slots.slot_of(row);
        if self.passing.contains(row) && fits(judge, listed) {
            return;
        }
        self.passing.remove(row);
        match judge.test_after_eviction(listed, dynamic) {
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
        self.estimates = Estimates::new(&self.passing, query, judge);
        if self.estimates.open.is_empty() {
            return;
        }
        let ranks = query.ranks(self.estimates.ranks_higher.take(), judge);
        let walk = query.walk(&ranks, &self.estimates.open);
        let mut apart = self.estimates.open.clone();
        if let Some(walk) = &walk {
            apart.remove_all(&walk.order.rows);
        }
        query.narrow_before_ranking(&mut self.passing, apart.len(), judge);
        self.estimates.open.keep_only(&self.passing);
        apart.keep_only(&self.passing);
        self.tiers = Tiers::new(ranks, walk, &apart, query.slots(), judge, &mut self.plain_evaluations);
    }

    /// The best candidate that is left.
    pub(super) fn next(&mut self, query: &mut Query<'_>, judge: &Judge<'_>) -> Option<Confirmed> {
        if let Some(id) = self.last_winner.take() {
            self.estimates.apply_limits(judge);
            self.rank_again(id, query.slots().slot(id), judge);
        }
        let without_eviction = self.next_without_eviction(query, judge);
        let best = match self.best_for_eviction.take() {
            Some(other) if without_eviction.as_ref().is_none_or(|best| other.key > best.key) => *other,
            _ => without_eviction?,
        };
        self.last_winner = Some(best.choice.slot);
        Some(best)
    }

    fn next_without_eviction(&mut self, query: &mut Query<'_>, judge: &Judge<'_>) -> Option<Confirmed> {
        let slots = query.slots();
        loop {
            let Ranked { key, slot, row } =
                self.tiers.pop(&self.estimates.open, slots, judge, &mut self.plain_evaluations)?;
            if row.is_some_and(|row| !self.estimates.open.contains(row)) {
                continue;
            }
            match (test(judge, slots.slot(slot)), row) {
                (Ok(candidate), _) => {
                    if let Some(row) = row {
                        self.drop_row(row);
                    }
                    return Some(Confirmed { key, choice: Choice { slot, candidate } });
                }
                (Err(refusal), Some(row)) => self.note_refusal(row, &refusal, query, judge),
                // A slot that could add to a rejection is kept for that.
                (Err(refusal), None) if Rejection::tells_of(&refusal) => self.refused_after_match.push(slot),
                (Err(_), None) => {}
            }
        }
    }

    /// Ranks the last winner again, if it has stayed on the list.
    fn rank_again(&mut self, slot: SlotId, listed: &ListedSlot, judge: &Judge<'_>) {
        let Ok(position) = listed.position() else { return };
        match judge.test_preemption(listed) {
            Ok(kind) => {
                self.tiers.ranked.push(Ranked { key: judge.key(listed, &listed.ad, kind, position), slot, row: None })
            }
            Err(_) => self.refused_after_match.push(slot),
        }
    }

    /// Why no slot passed, once [`Self::next`] has found none. One slot is enough to show each reason.
    pub(super) fn rejection(&mut self, query: &mut Query<'_>, judge: &Judge<'_>) -> Rejection {
        let slots = query.slots();
        let mut rejection = self.refused_for_eviction.as_deref().cloned().unwrap_or_default();
        for id in &self.refused_after_match {
            if let Err(refusal) = test(judge, slots.slot(*id)) {
                rejection.add(&refusal);
            }
        }
        if self.passing.is_empty() {
            return rejection;
        }
        let estimates = std::mem::take(&mut self.estimates);
        let mut unsorted = estimates.doubtful(judge);
        unsorted.add_all(&estimates.open);
        for row in unsorted.iter() {
            self.add_refusal(row, &mut rejection, query, judge);
        }
        for row in estimates.refused_by_policy.iter() {
            if rejection.preemption_policy || self.add_refusal(row, &mut rejection, query, judge) {
                break;
            }
        }
        for row in estimates.too_dear.iter() {
            if rejection.submitter_limit || self.add_refusal(row, &mut rejection, query, judge) {
                break;
            }
        }
        let at_limit = estimates.at_limit.and(&self.passing).without(&unsorted);
        if let Some(lists) = estimates.limit_lists.as_ref().filter(|_| !at_limit.is_empty()) {
            for rows in lists.reached_lists() {
                let mut rows = rows.iter().filter(|row| at_limit.contains(**row));
                rows.any(|row| self.add_refusal(*row, &mut rejection, query, judge));
            }
        }
        for row in estimates.restricted.iter() {
            if slots.slot_of(row).mark.restriction > rejection.restriction {
                self.add_refusal(row, &mut rejection, query, judge);
            }
        }
        self.estimates = estimates;
        rejection
    }

    /// Has the judge test a row that may still pass. Returns whether `rejection` tells of its refusal.
    fn add_refusal(&mut self, row: RowId, rejection: &mut Rejection, query: &mut Query<'_>, judge: &Judge<'_>) -> bool {
        if !self.passing.contains(row) {
            return false;
        }
        let Err(refusal) = test(judge, query.slots().slot_of(row)) else { return false };
        let is_told = rejection.add(&refusal);
        if !is_told {
            self.note_refusal(row, &refusal, query, judge);
        }
        is_told
    }

    /// Whether the turn's limits refuse a slot that the search has not chosen. The judge tests only the slots
    /// for which the index cannot rule that out.
    pub(super) fn meets_submitter_limit(&mut self, query: &mut Query<'_>, judge: &Judge<'_>) -> bool {
        let slots = query.slots();
        let mut rows = self.estimates.doubtful(judge);
        rows.add_all(&self.estimates.too_dear);
        let mut rejection = Rejection::default();
        let mut is_too_dear = |row| self.add_refusal(row, &mut rejection, query, judge) && rejection.submitter_limit;
        if rows.iter().any(&mut is_too_dear) {
            return true;
        }
        let ranked_without_row = self.tiers.ranked.iter().filter(|ranked| ranked.row.is_none());
        let mut without_row = ranked_without_row.map(|ranked| &ranked.slot).chain(&self.refused_after_match);
        without_row.any(|id| matches!(judge.test(slots.slot(*id)), Err(Refusal::SubmitterLimit { .. })))
    }

    /// Learns what it can of other rows from the judge's refusal of one. A row that adds to a rejection is kept for that.
    fn note_refusal(&mut self, row: RowId, refusal: &Refusal, query: &mut Query<'_>, judge: &Judge<'_>) {
        let slot = query.slots().row(row).slot;
        match refusal {
            Refusal::JobRequirements | Refusal::SlotRequirements | Refusal::TooLittleLeft(_) => {
                let is_worth_a_look = self.unexplained_refusals < REFUSALS_LOOKED_INTO;
                if !(is_worth_a_look && query.learn_from_refusal(row, &mut self.passing, judge)) {
                    self.note_unexplained(slot, query.slots(), judge);
                }
                self.estimates.open.keep_only(&self.passing);
            }
            Refusal::ConcurrencyLimit(_) if !self.estimates.note_limit_reached(row) => {
                self.plain_evaluations.note(Expression::ConcurrencyLimits, slot, 1);
            }
            Refusal::PreemptionRequirements if self.estimates.is_undecided(row) => {
                self.plain_evaluations.note(Expression::PreemptionRequirements, slot, 1);
            }
            _ => {}
        }
        if !Rejection::tells_of(refusal) {
            self.drop_row(row);
        }
    }

    /// `slot` has failed a clause that the index cannot evaluate. After many such, all the rest are tested at once.
    fn note_unexplained(&mut self, slot: SlotId, slots: IndexedSlots<'_>, judge: &Judge<'_>) {
        self.unexplained_refusals += 1;
        self.plain_evaluations.note(Expression::Requirements, slot, 1);
        if self.unexplained_refusals == REFUSALS_BEFORE_PARALLEL {
            let rest: Vec<RowId> = self.passing.iter().collect();
            self.plain_evaluations.note(Expression::Requirements, slot, rest.len());
            let rest = rest.into_par_iter().with_min_len(PARALLEL_SHARE);
            for row in rest.filter(|row| !fits(judge, slots.slot_of(*row))).collect::<Vec<_>>() {
                self.passing.remove(row);
            }
        }
    }

    fn drop_row(&mut self, row: RowId) {
        self.passing.remove(row);
        self.estimates.open.remove(row);
    }
}

/// Has the judge test a slot, and warns in the log if its consumption policy is broken.
fn test(judge: &Judge<'_>, listed: &ListedSlot) -> Result<Candidate, Refusal> {
    judge.test(listed).inspect_err(|refusal| listed.warn_once(refusal))
}

/// The same for both `Requirements` and the consumption policy alone.
fn fits(judge: &Judge<'_>, listed: &ListedSlot) -> bool {
    judge.test_fit(listed).inspect_err(|refusal| listed.warn_once(refusal)).is_ok()
}
