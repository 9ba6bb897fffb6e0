//! Taking out of a slot what its pending matches have been given.

use std::sync::Arc;

use classad::{Context, Name};
use foldhash::HashSet;

use super::pending_match::PendingMatch;
use crate::matching::has_consumption_policy;
use crate::pool::{CycleSlot, Resource, Resources, Slot};

/// A slot that takes one match at a time stays off the slot list. One that takes many loses the claim ids that have been
/// sent, and what a consumption policy gave with them.
pub(super) fn withhold(slot: &mut CycleSlot, matches: &[&PendingMatch], cx: &dyn Context) {
    // A startd takes a claim's id and its resources out of the slot in one update.
    let unseen: Vec<&PendingMatch> = matches.iter().copied().filter(|made| made.shown.is_id_listed).collect();
    let is_partitionable = slot.slot.is_partitionable();
    let takes_many = slot.slot.wants_reevaluation() || is_partitionable && has_consumption_policy(slot.slot.ad());
    // A static slot's new id is for preempting the claim that its public ad may not show yet. And the dynamic slots that
    // a match evicts are still listed until they have gone.
    let awaits_claim =
        |made: &&PendingMatch| made.is_charged() && (!made.sent.was_free || !is_partitionable && !takes_many);
    if matches.iter().any(awaits_claim) || !unseen.is_empty() && !takes_many {
        slot.is_pending = true;
    } else if !unseen.is_empty()
        && let Some(claims) = &slot.claims
    {
        let sent: HashSet<_> = unseen.iter().map(|made| made.sent.claim).collect();
        let left = claims.without(|claim| sent.contains(&claim));
        slot.is_pending = left.nth(0).is_none();
        slot.claims = Some(Arc::new(left));
        if let Some(smaller) = after(&slot.slot, &unseen, cx) {
            slot.slot = Arc::new(smaller);
        }
    }
}

/// The slot less what these matches have taken. `None` if that is nothing.
fn after(slot: &Slot, matches: &[&PendingMatch], cx: &dyn Context) -> Option<Slot> {
    let names = matches.iter().flat_map(|made| made.sent.taken.keys());
    let left = |name: &String| {
        let taken: f64 = matches.iter().filter_map(|made| made.sent.taken.get(name)).sum();
        let present = slot.ad().evaluate(name.as_str(), None, cx).as_number()?;
        Some(Resource::new(Name::new(name), (present - taken).max(0.0)))
    };
    let left: Resources = std::collections::BTreeSet::from_iter(names).into_iter().filter_map(left).collect();
    left.iter().next()?;
    Slot::new(left.in_ad_of(slot.ad())).ok()
}
