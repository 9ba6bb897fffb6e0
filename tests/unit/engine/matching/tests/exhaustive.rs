//! The oracle: every slot on the list goes before the judge at every attempt, and nothing is remembered.

use classad::Context;

use crate::matching::judge::Judge;
use crate::matching::{Bid, Budget, Choice, Matcher};
use crate::pool::Rejection;

pub fn choose(
    matcher: &mut Matcher<'_>,
    bid: &Bid<'_>,
    budget: &Budget,
    cx: &dyn Context,
) -> Result<Choice, Rejection> {
    let mut rejection = matcher.test_fixed_limits(bid)?;
    let evicting = matcher.may_evict(bid);
    let judge = Judge { policy: matcher.policy, counts: &matcher.counts, bid, budget, cx };
    let mut candidates = Vec::new();
    for (id, (offer, position)) in (0..).zip(matcher.offers.iter().zip(&matcher.positions)) {
        let Some(position) = position.filter(|_| !(matcher.policy.pslot_preemption && offer.is_rolled_up())) else {
            continue;
        };
        let verdict = match matcher.families.iter_mut().find(|(parent, _)| evicting && *parent == id) {
            Some((_, family)) => judge.verdict_with_eviction(offer, family, true),
            None => judge.verdict(offer),
        };
        match verdict {
            Ok(found) => candidates.push((judge.key(offer, found.ad(offer), found.kind, position), id, found)),
            Err(failure) => failure.record(&mut rejection),
        }
    }
    let best = candidates.into_iter().max_by_key(|(key, ..)| *key);
    best.map(|(_, id, candidate)| Choice { id, candidate }).ok_or(rejection)
}
