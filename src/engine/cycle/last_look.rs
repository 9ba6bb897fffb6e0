//! What stock remembers of its last look at the slots.
//!
//! It forgets that only when it looks again. So a request that fails its own concurrency limits, before any look, is
//! told of the limits that the last look met, and keeps its submitter in the next spin if that look met a slot that was
//! too dear.

use classad::Context;

use crate::matching::{Bid, Budget, Matcher, Search};
use crate::pool::Rejection;

/// A request's search, with the budget of its last match.
pub(super) type Look<'a> = (&'a Search, &'a Bid<'a>, &'a Budget);

#[derive(Default)]
pub(super) struct LastLook<'a> {
    /// Met by that look, and since.
    limits: Vec<String>,
    /// The look of the request before the one being served, if that got all its matches.
    earlier: Option<(Search, Bid<'a>, Budget)>,
}

impl<'a> LastLook<'a> {
    /// A request is over; `look` is its own if it got all its matches.
    pub fn end_request(&mut self, look: Option<(Search, Bid<'a>, Budget)>) {
        self.earlier = look;
    }

    /// A look has met these limits, and made a match.
    pub fn matched(&mut self, limits: Vec<String>) {
        *self = Self { limits, earlier: None };
    }

    /// Adds to the rejection of `bid` what stock would. `own` is the request's look, if it has made a match.
    pub fn amend(
        &mut self,
        rejection: &mut Rejection,
        (bid, own): (&Bid<'_>, Option<Look<'_>>),
        matcher: &Matcher<'_>,
        cx: &dyn Context,
    ) {
        let limits = &mut rejection.concurrency_limits;
        if bid.has_fixed_limits() && !limits.is_empty() {
            limits.append(&mut self.limits);
            limits.sort_unstable();
            limits.dedup();
            let look = own.or(self.earlier.as_ref().map(|(search, bid, budget)| (search, bid, budget)));
            rejection.submitter_limit =
                look.is_some_and(|(search, bid, budget)| matcher.met_unaffordable(search, bid, budget, cx));
        }
        self.limits.clone_from(limits);
    }
}
