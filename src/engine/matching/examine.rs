//! Slots put before the judge outside a search: for `why`, for a replay, and for policies. Nothing here logs.

use classad::{Ad, Context};

use super::judge::{Candidate, Judge};
use super::listed_slot::Listing;
use super::{Choice, Key, ListedSlot, Matcher, PreparedRequest};
use crate::pool::{Outcome, Refusal, SlotId, TurnLimits, slot_weight};

impl Matcher<'_> {
    /// What a search makes of this slot, which is on the list or has left it.
    pub fn test(
        &self,
        id: SlotId,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &dyn Context,
    ) -> Result<Key, Refusal> {
        let listed = &self.slots[&id];
        let position = self.test_listing(listed, cx)?;
        let judge = self.judge(request, limits, cx);
        let candidate = self.test_without_promise(&judge, id, listed)?;
        Ok(judge.key_of(listed, &candidate, position))
    }

    /// The most lasting reason why a slot that [`Self::test`] refuses is no candidate.
    ///
    /// The turn's limits are blamed only if it would pass without them, and the network only if it suits the job.
    pub fn lasting_refusal(
        &self,
        id: SlotId,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &dyn Context,
    ) -> Refusal {
        let listed = &self.slots[&id];
        if let Err(refusal) = self.test_listing(listed, cx) {
            return refusal;
        }
        let lifted = limits.lifted();
        let judge = self.judge(request, &lifted, cx);
        match self.test_without_promise(&judge, id, listed) {
            Ok(candidate) => Refusal::SubmitterLimit { cost: candidate.cost.weight },
            Err(out_of_reach @ (Refusal::NoCommonIpFamily | Refusal::ClaimedByAnotherSchedd)) => {
                judge.test_fit(listed).err().unwrap_or(out_of_reach)
            }
            Err(refusal) => refusal,
        }
    }

    fn test_without_promise(&self, judge: &Judge<'_>, id: SlotId, listed: &ListedSlot) -> Result<Candidate, Refusal> {
        match self.dynamic_slots.get(&id).filter(|_| self.may_evict(judge.request, judge.cx)) {
            Some(dynamic) => judge.test_with_eviction(listed, &mut dynamic.clone()),
            None => judge.test(listed),
        }
    }

    /// Whether the slot would pass every test if it were on the list, unmarked, and had this `ad`.
    pub fn would_pass(
        &self,
        id: SlotId,
        ad: Ad,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &dyn Context,
    ) -> bool {
        self.slot(id).is_some_and(|listed| self.judge(request, limits, cx).test(&listed.supposing(ad)).is_ok())
    }

    /// What a whole slot with this ad would be charged at.
    pub fn weight(&self, slot: &Ad, cx: &dyn Context) -> f64 {
        slot_weight(slot, self.settings.use_slot_weights, cx)
    }

    /// Whether even a rejected attempt can change the list, by promising dynamic slots.
    pub fn can_evict(&self) -> bool {
        !self.dynamic_slots.is_empty()
    }

    /// Repeats an attempt that had this `outcome`, without the search. Gives the choice if that was a match.
    ///
    /// A matched slot that no longer passes, as when an expression calls `random()`, just leaves the list.
    pub fn repeat(
        &mut self,
        outcome: &Outcome,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &dyn Context,
    ) -> Option<Choice> {
        let may_evict = self.may_evict(request, cx) && self.fixed_limit_reached(request).is_none();
        let judge = Judge { settings: self.settings, counts: &self.counts, request, limits, cx };
        let mut of_winner = None;
        for (parent, dynamic) in self.dynamic_slots.iter_mut().filter(|_| may_evict) {
            let listed = &self.slots[parent];
            if listed.is_listed() {
                let result = judge.test_with_eviction(listed, dynamic);
                if outcome.slot() == Some(*parent) {
                    of_winner = Some(result);
                }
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
