//! In a large pool, the few slots that are enough to tell why a request got none. The matcher's index finds them.

use std::sync::Arc;

use super::fit::Fit;
use super::holdings::Holdings;
use super::standings::{ReplayedAttempt, emptied, is_draining};
use super::varying::{Forecasts, without_what_varies};
use crate::cycle::Replay;
use crate::matching::{Environment, LimitCounts, ListedSlot, Matcher, PreparedRequest, Requester};
use crate::pool::{SlotId, SlotKind};

/// How many slots of each sort are picked.
const FEW: usize = 4;
/// How many pairs that the index lets through may turn out not to fit, in one question.
const MOST_MISSES: usize = 100_000;

/// An index of all slots as they would be when empty, less the clauses that may change by themselves.
pub(super) struct EmptyPool<'a> {
    matcher: Matcher<'a>,
    /// Claimed static slots, of which too little may have been fetched for the index to rule them out.
    unindexed: Vec<SlotId>,
    misses: usize,
}

impl<'a> EmptyPool<'a> {
    pub fn of(replay: &Replay<'a>) -> Self {
        let record = replay.record;
        let cx = &Environment::new(record.start, &record.settings.expressions, None);
        let whole = record.pool.slots.iter().filter(|(_, each)| each.slot.kind() != SlotKind::Dynamic);
        let (unindexed, indexed): (Vec<_>, Vec<_>) = whole.partition(|(_, each)| each.slot.is_in_use());
        let listed = indexed.into_iter().map(|(id, each)| {
            let ad = without_what_varies(&emptied(replay, *id), cx);
            (*id, ListedSlot::new(each, ad, None, cx, |_, _| Arc::default()))
        });
        Self {
            matcher: Matcher::new(&record.settings.matching, listed.collect(), LimitCounts::default(), cx),
            unindexed: unindexed.into_iter().map(|(id, _)| *id).collect(),
            misses: 0,
        }
    }

    /// The slots that are not in use, and that the index cannot rule out for the request when they are empty.
    pub fn may_fit(
        &mut self,
        replay: &Replay<'_>,
        request: &PreparedRequest<'_>,
        requester: Requester<'_>,
    ) -> Vec<SlotId> {
        let cx = &replay.context();
        let lasting = self.matcher.prepare(requester, without_what_varies(request.ad(), cx), cx);
        self.matcher.may_suit(&lasting, cx)
    }

    /// Slots that fit the request when empty, or else some that will fit later. It is empty only if no slot ever fits.
    /// `None` once the question has cost too much.
    pub fn shortlist(
        &mut self,
        attempt: &ReplayedAttempt<'_>,
        requester: Requester<'_>,
        holdings: &Holdings<'_>,
        forecasts: &mut Forecasts,
    ) -> Option<Vec<SlotId>> {
        let possible = self.may_fit(attempt.replay, attempt.request, requester);
        let mut found: Vec<SlotId> = Vec::new();
        let mut later = Vec::new();
        for id in possible.iter().chain(&self.unindexed) {
            match attempt.fit(*id, forecasts) {
                Fit::WhenEmpty if !is_draining(attempt.replay, *id) => {
                    found.push(*id);
                    break;
                }
                Fit::WhenEmpty | Fit::Later(_) => later.push(*id),
                Fit::Never => {}
            }
            self.misses += 1;
            if self.misses > MOST_MISSES {
                return None;
            }
        }
        let matched =
            possible.iter().filter(|id| holdings.matched_partitionable.contains_key(id) && !found.contains(id));
        let matched: Vec<SlotId> = matched.copied().take(FEW).collect();
        Some(found.into_iter().chain(matched).chain(later.into_iter().take(FEW)).collect())
    }
}

/// Of slots that may suit a request as they stand, a few, and the free ones first.
pub(super) fn few_of(replay: &Replay<'_>, slots: Vec<SlotId>) -> Vec<SlotId> {
    let (free, others): (Vec<_>, Vec<_>) = slots.into_iter().partition(|id| !replay.record.pool.slot(*id).is_in_use());
    free.into_iter().chain(others).take(FEW).collect()
}
