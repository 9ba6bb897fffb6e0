//! Slots put before the judge outside a search: for `why` and for policies. Nothing here logs.

use classad::{Ad, Context};

use super::judge::{Candidate, Judge};

use super::{Choice, Key, ListedSlot, Matcher, PreparedRequest};
use crate::pool::{Refusal, Rejection, SlotId, TurnLimits, slot_weight};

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
        let judge = self.judge(listed.subpool, request, limits, cx);
        let position = Self::test_listing(listed, judge.settings)?;
        let candidate = self.test_without_promise(&judge, id, listed)?;
        Ok(judge.key_of(listed, &candidate, position))
    }

    /// As [`Self::choose`], for a request that may have only this slot of the list, and evicts nothing there.
    pub fn choose_slot(
        &self,
        slot: SlotId,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &dyn Context,
    ) -> Result<Choice, Rejection> {
        if let Some(limit) = self.concurrency_limit_reached(request) {
            return Err(Refusal::ConcurrencyLimit(limit).into());
        }
        let listed = &self.slots[&slot];
        Ok(Choice { slot, candidate: self.judge(listed.subpool, request, limits, cx).test(listed)? })
    }

    /// Of the tests that a slot fails, the one that best explains why it is no candidate.
    ///
    /// [`Self::test`] gives only the first. Here the turn's limits are blamed only if the slot would pass without them,
    /// and the schedd's being unable to claim it only if both `Requirements` hold.
    pub fn underlying_refusal(
        &self,
        id: SlotId,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &dyn Context,
    ) -> Refusal {
        let listed = &self.slots[&id];
        let lifted = limits.lifted();
        let judge = self.judge(listed.subpool, request, &lifted, cx);
        if let Err(refusal) = Self::test_listing(listed, judge.settings) {
            return refusal;
        }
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
        let listed = self.slot(id).filter(|listed| self.looks_at(listed));
        listed.is_some_and(|listed| self.judge(listed.subpool, request, limits, cx).test(&listed.supposing(ad)).is_ok())
    }

    /// What a whole slot with this ad would be charged at.
    pub fn weight(&self, slot: &Ad, cx: &dyn Context) -> f64 {
        slot_weight(slot, self.subpool.map_or(self.settings, |id| self.sections.of(id).settings).use_slot_weights, cx)
    }
}
