//! Repeating a recorded attempt for a replay, so that the slot list changes as it did in the cycle.

use super::judge::Judge;
use super::listed_slot::Listing;
use super::{Choice, Environment, Matcher, PreparedRequest};
use crate::pool::{Outcome, SubpoolId, TurnLimits};

impl Matcher<'_> {
    /// Whether even a rejected attempt can change the list, by promising dynamic slots.
    pub fn can_evict(&self) -> bool {
        !self.dynamic_slots.is_empty()
    }

    /// Repeats an attempt that had this `outcome`, without the search. Gives the choice if that was a match.
    ///
    /// A matched slot that no longer passes, as when an expression calls `random()`, just leaves the list.
    pub fn repeat(
        &mut self,
        subpool: SubpoolId,
        outcome: &Outcome,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &Environment<'_>,
    ) -> Option<Choice> {
        let may_evict = self.may_evict(request, cx) && self.concurrency_limit_reached(request).is_none();
        let section = self.sections.id_of(subpool);
        let mut parents = if may_evict { self.slots_to_evict_from(section, request, limits, cx) } else { Vec::new() };
        parents.retain(|parent| self.slots[parent].subpool == subpool);
        let judge = Judge { settings: self.sections.all[section].settings, counts: &self.counts, request, limits, cx };
        let mut of_winner = None;
        // The search tried all of these, which promised dynamic slots of the losers too.
        for parent in parents.into_iter().filter(|parent| self.slots[parent].is_listed()) {
            let result = judge.test_with_eviction(&self.slots[&parent], &mut self.dynamic_slots[&parent]);
            if outcome.slot() == Some(parent) {
                of_winner = Some(result);
            }
        }
        let slot = outcome.slot()?;
        let listed = self.slot(slot).filter(|listed| listed.is_listed())?;
        if outcome.matched().is_none() {
            self.withdraw(slot);
            return None;
        }
        match of_winner.unwrap_or_else(|| judge.test(listed)) {
            Ok(candidate) if listed.can_be_claimed(cx) => Some(Choice { slot, candidate }),
            _ => {
                self.take_off_list(slot, Listing::Matched);
                None
            }
        }
    }
}
