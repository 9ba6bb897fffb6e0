//! From a chosen slot to the match that is sent, and what that does to the slot list.

use std::sync::Arc;

use classad::{Ad, Context};

use super::cost::{keep_for_one_job, withhold_leftovers};
use super::listed_slot::{Listing, Position};
use super::{Choice, Matcher, PreparedRequest};
use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{CyclePool, Match, SlotId, slot_weight};

/// What a match has done to its slot.
#[derive(Debug)]
pub struct Committed {
    /// What the submitter is charged, in slot weight.
    pub cost: f64,
    /// Nobody was displaced.
    pub was_free: bool,
    /// `MatchedConcurrencyLimits`, which now count as in use.
    pub concurrency_limits: Option<String>,
    /// The ad that was sent, less what a consumption policy has taken.
    pub ad_after: Ad,
}

impl Matcher<'_> {
    /// The match to send for `choice`, or `None` if the slot has no claim id left.
    pub fn draft(&self, choice: &Choice, request: &PreparedRequest<'_>, cx: &dyn Context) -> Option<Match> {
        let listed = &self.slots[&choice.slot];
        let claim = if listed.is_claimless(cx) { None } else { Some(listed.next_claim()?.clone()) };
        let mut ad = choice.candidate.ad(listed).clone();
        if let Some(saved) = slot_ad::SAVED_REQUIREMENTS.expr(&ad).cloned() {
            slot_ad::REQUIREMENTS.set(&mut ad, saved);
        }
        match job_ad::CONCURRENCY_LIMITS.in_either(&request.ad, &ad, cx).as_str() {
            Some(limits) => slot_ad::MATCHED_CONCURRENCY_LIMITS.set(&mut ad, limits.to_ascii_lowercase()),
            None => _ = ad.remove(slot_ad::MATCHED_CONCURRENCY_LIMITS.name()),
        }
        if choice.candidate.cost.is_for_one_job && listed.mark.kept.is_empty() {
            withhold_leftovers(&mut ad, cx);
        }
        let preempted = match &choice.candidate.eviction {
            Some(eviction) if claim.is_some() => eviction.claims.clone(),
            _ => Vec::new(),
        };
        Some(Match { slot: Arc::clone(&listed.slot), ad, claim, preempted })
    }

    /// What is sent in place of a `draft` for a slot on which room is kept. The slot's next match may be an ordinary one,
    /// so the list goes on with the draft.
    pub fn for_one_job(&self, draft: &Match, autocluster: Option<i64>, cx: &dyn Context) -> Option<Match> {
        (!self.slots[&draft.slot.id()].mark.kept.is_empty()).then(|| {
            let mut sent = draft.clone();
            keep_for_one_job(&mut sent.ad, autocluster, cx);
            sent
        })
    }

    /// Takes the slots that wait for the outcome of an earlier cycle's match off the list.
    pub fn withhold_pending(&mut self, pool: &CyclePool) {
        for (id, _) in pool.slots.iter().filter(|(_, each)| each.is_pending) {
            self.take_off_list(*id, Listing::Pending);
        }
    }

    /// Takes a slot off the list unmatched.
    pub fn withdraw(&mut self, id: SlotId) {
        self.take_off_list(id, Listing::Withdrawn);
    }

    /// Changes the list for a match that was sent with `ad`.
    ///
    /// A slot with a consumption policy stays with what is left, and one with `WantAdRevaluate` goes to the back. Any
    /// other leaves the list, also a partitionable one with room to spare.
    pub fn commit(&mut self, choice: Choice, mut ad: Ad, cx: &dyn Context) -> Committed {
        let Choice { slot: id, candidate } = choice;
        let listed = &mut self.slots[&id];
        let section = self.sections.of_mut(listed.subpool);
        let was_free = listed.occupant.is_none() && candidate.eviction.is_none();
        let concurrency_limits = slot_ad::MATCHED_CONCURRENCY_LIMITS.string(&ad, cx);
        let counts_before = concurrency_limits.as_ref().map(|limits| self.counts.of_list(limits)).unwrap_or_default();
        self.last_match = Some((id, counts_before));
        if let Some(limits) = &concurrency_limits {
            self.counts.add(limits);
        }
        let mut cost = candidate.cost.weight;
        if let Some(left) = &candidate.left {
            left.write_to(&mut ad);
        } else if listed.slot.wants_reevaluation() {
            let matches = slot_ad::CUR_MATCHES.integer(&ad, cx).unwrap_or(0);
            slot_ad::CUR_MATCHES.set(&mut ad, matches.saturating_add(1));
            cost = slot_weight(&ad, section.settings.use_slot_weights, cx);
            listed.listing = Listing::At(Position::from(self.positions));
            self.positions += 1;
        } else {
            listed.sent_ad = listed.slot.is_partitionable().then(|| Box::new(ad.clone()));
            self.take_off_list(id, Listing::Matched);
            return Committed { cost, was_free, concurrency_limits, ad_after: ad };
        }
        // The slot stays on the list. Evicted slots' resources go to this match alone, so later ones do not see them.
        let mut listed_ad = if candidate.eviction.is_some() { listed.ad.clone() } else { ad.clone() };
        listed_ad.extend(slot_ad::CUR_MATCHES.get(&ad).cloned());
        listed.reuse(listed_ad);
        section.outdate(id);
        if let Some(dynamic) = self.dynamic_slots.get_mut(&id) {
            dynamic.follow_parent(&listed.ad);
            section.changed_parents.push(id);
        }
        Committed { cost, was_free, concurrency_limits, ad_after: ad }
    }

    pub(super) fn take_off_list(&mut self, id: SlotId, reason: Listing) {
        if let Some(listed) = self.slots.get_mut(&id).filter(|listed| listed.is_listed()) {
            listed.listing = reason;
            self.slots_left[listed.subpool] -= 1;
            self.sections.of_mut(listed.subpool).index.unlist(id);
        }
    }
}
