//! The reference: every slot on the list goes before the judge at every attempt, and nothing is remembered.

use classad::Context;

use crate::matching::judge::Judge;
use crate::matching::{Choice, Matcher, PreparedRequest};
use crate::pool::{Refusal, Rejection, TurnLimits};

pub fn choose(
    matcher: &mut Matcher<'_>,
    request: &PreparedRequest<'_>,
    limits: &TurnLimits,
    cx: &dyn Context,
) -> Result<Choice, Rejection> {
    if let Some(limit) = matcher.concurrency_limit_reached(request) {
        return Err(Refusal::ConcurrencyLimit(limit).into());
    }
    let may_evict = matcher.may_evict(request, cx);
    let judge = Judge { settings: matcher.settings, counts: &matcher.counts, request, limits, cx };
    let mut rejection = Rejection::default();
    let mut candidates = Vec::new();
    for (&slot, listed) in &matcher.slots {
        let Ok(position) = Matcher::test_listing(listed, matcher.settings) else { continue };
        let result = match matcher.dynamic_slots.get_mut(&slot).filter(|_| may_evict) {
            Some(dynamic) => judge.test_with_eviction(listed, dynamic),
            None => judge.test(listed),
        };
        match result {
            Ok(candidate) => candidates.push((judge.key_of(listed, &candidate, position), Choice { slot, candidate })),
            Err(refusal) => _ = rejection.add(&refusal),
        }
    }
    candidates.into_iter().max_by_key(|(key, _)| *key).map(|(_, choice)| choice).ok_or(rejection)
}
