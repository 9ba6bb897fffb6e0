//! What stock remembers of its last look at the slots.
//!
//! It forgets that only when it looks again. So a request that fails its own concurrency limits, before any look, is
//! told of the limits that the last look met. And its submitter stays for the next spin if that look met a slot that
//! the turn's limits refused.

use std::sync::Arc;

use classad::Context;

use crate::matching::{Matcher, PreparedRequest, Search};
use crate::pool::{Rejection, TurnLimits};

/// A request's search, with the limits of its last match.
pub(super) struct Look<'a> {
    pub search: &'a Search,
    pub prepared: &'a PreparedRequest<'a>,
    pub limits: &'a TurnLimits,
}

/// The same for a request that has got all its matches.
struct FinishedLook<'a> {
    search: Search,
    prepared: PreparedRequest<'a>,
    limits: Arc<TurnLimits>,
}

#[derive(Default)]
pub(super) struct LastLook<'a> {
    /// Met by that look, and since.
    concurrency_limits: Vec<String>,
    /// Of the request before the one being served.
    finished: Option<FinishedLook<'a>>,
}

impl<'a> LastLook<'a> {
    /// A request has got all its matches. It has no search left if the last of them outdated that.
    pub fn keep_search(
        &mut self,
        search: Option<Search>,
        prepared: Option<PreparedRequest<'a>>,
        limits: Option<Arc<TurnLimits>>,
    ) {
        self.finished = match (search, prepared, limits) {
            (Some(search), Some(prepared), Some(limits)) => Some(FinishedLook { search, prepared, limits }),
            _ => None,
        };
    }

    /// A request has been rejected.
    pub fn forget_search(&mut self) {
        self.finished = None;
    }

    /// A look has met these limits, and made a match.
    pub fn matched(&mut self, concurrency_limits: Vec<String>) {
        *self = Self { concurrency_limits, finished: None };
    }

    /// Adds to a request's rejection what stock would. `own` is the request's look, if it has made a match.
    pub fn amend(
        &mut self,
        rejection: &mut Rejection,
        request: &PreparedRequest<'_>,
        own: Option<Look<'_>>,
        matcher: &Matcher<'_>,
        cx: &dyn Context,
    ) {
        let names = &mut rejection.concurrency_limits;
        if request.has_fixed_limits() && !names.is_empty() {
            names.append(&mut self.concurrency_limits);
            names.sort_unstable();
            names.dedup();
            let earlier = self.finished.as_ref();
            let look =
                own.or(earlier.map(|FinishedLook { search, prepared, limits }| Look { search, prepared, limits }));
            rejection.submitter_limit =
                look.is_some_and(|look| matcher.met_submitter_limit(look.search, look.prepared, look.limits, cx));
        }
        self.concurrency_limits.clone_from(names);
    }
}
