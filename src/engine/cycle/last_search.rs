//! What stock remembers of a turn's last search through the slots, and lets leak into a later rejection.
//!
//! Stock resets the reasons for a rejection only when it searches. A request whose own concurrency limit is reached is
//! rejected before any search, so its rejection inherits two things from the search before:
//!
//! - The names of the concurrency limits that refused slots then. After a rejection for `matlab`, one for `idl` reads
//!   `concurrency limit idl, matlab reached`.
//! - Whether the turn's limits refused a slot then. If so, the submitter stays in the round for the next spin.

use std::sync::Arc;

use crate::matching::{Environment, Matcher, PreparedRequest, Search};
use crate::pool::{Rejection, TurnLimits};

/// A request's search, with the limits of its last match.
pub(super) struct MatchedSearch<'a> {
    pub search: &'a mut Search,
    pub prepared: &'a PreparedRequest<'a>,
    pub limits: &'a TurnLimits,
}

/// The same for a request that has got all its matches.
struct FinishedSearch<'a> {
    search: Search,
    prepared: PreparedRequest<'a>,
    limits: Arc<TurnLimits>,
}

#[derive(Default)]
pub(super) struct LastSearch<'a> {
    /// Those that refused slots in that search, or requests since.
    concurrency_limits: Vec<String>,
    /// The request and the limits of that search, if it made a match and may have met concurrency limits on other
    /// slots. Finding those takes a pass over all slots, so it waits until they are needed.
    unexamined: Option<(PreparedRequest<'a>, Arc<TurnLimits>)>,
    /// Of the request before the one being served.
    finished: Option<FinishedSearch<'a>>,
}

impl<'a> LastSearch<'a> {
    /// A request has got all its matches. `search` is `None` if the last of those outdated it.
    pub fn keep_search(
        &mut self,
        search: Option<Search>,
        prepared: Option<PreparedRequest<'a>>,
        limits: Option<Arc<TurnLimits>>,
    ) {
        self.finished = match (search, prepared, limits) {
            (Some(search), Some(prepared), Some(limits)) => Some(FinishedSearch { search, prepared, limits }),
            _ => None,
        };
    }

    /// A request has been rejected.
    pub fn forget_search(&mut self) {
        self.finished = None;
    }

    /// A search has made a match.
    pub fn matched(&mut self, request: &PreparedRequest<'a>, limits: &Arc<TurnLimits>) {
        let unexamined = request.has_limits_per_slot().then(|| (request.clone(), Arc::clone(limits)));
        *self = Self { unexamined, ..Self::default() };
    }

    /// Adds to a request's rejection what stock would. `own` is the request's search, if that has made a match.
    pub fn amend(
        &mut self,
        rejection: &mut Rejection,
        request: &PreparedRequest<'_>,
        own: Option<MatchedSearch<'_>>,
        matcher: &mut Matcher<'_>,
        cx: &Environment<'_>,
    ) {
        let unexamined = self.unexamined.take();
        let names = &mut rejection.concurrency_limits;
        if request.has_fixed_concurrency_limits() && !names.is_empty() {
            if let Some((matched, limits)) = unexamined {
                self.concurrency_limits = matcher.concurrency_limits_met(&matched, &limits, cx);
            }
            names.append(&mut self.concurrency_limits);
            names.sort_unstable();
            names.dedup();
            rejection.submitter_limit = match (own, &mut self.finished) {
                (Some(own), _) => matcher.met_submitter_limit(own.search, own.prepared, own.limits, cx),
                (None, Some(last)) => matcher.met_submitter_limit(&mut last.search, &last.prepared, &last.limits, cx),
                (None, None) => false,
            };
        }
        self.concurrency_limits.clone_from(names);
    }
}
