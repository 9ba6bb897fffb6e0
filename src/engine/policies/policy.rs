//! What a policy is.
//!
//! It hears what a cycle decides, and steers later decisions by marks on slots. The matcher obeys those and the record
//! keeps them, so that a replay needs no policy. All that outlasts a process is in the policy's notes.

use std::sync::Arc;

use classad::{Context, Expr, Name};

use super::ReservationStatus;
use crate::fairshare::{Entitlement, Notes, Stop};
use crate::matching::{Mark, Matcher, PreparedRequest};
use crate::pending::ClaimOutcome;
use crate::plan::RunTimes;
use crate::pool::{
    CyclePool, Outcome, Request, SlotId, SlotRestriction, Submitter, SubmitterId, SubpoolId, TurnLimits, Wait,
};

/// One policy during one cycle. The methods are called in the order in which they stand here.
pub trait Policy {
    /// Names the attributes that the site's expressions for this policy read. It is asked before the fetch.
    fn reads(&self) -> Reads {
        Reads::default()
    }

    /// The cycle begins. `notes` are those that [`Self::end_cycle`] gave last time, also across a restart.
    fn begin_cycle(&mut self, notes: Notes, start: &CycleStart<'_>, actions: &mut Actions);

    /// What became of an earlier cycle's match. This may also come just before `begin_request`.
    fn hear_of_claim(&mut self, _outcome: &ClaimOutcome, _actions: &mut Actions) {}

    /// Which jobs may take seats in this subpool, whatever their share. If any may, each submitter gets a turn for those
    /// before the first spin, without a call of `begin_turn`.
    fn jobs_with_open_seats(&self, _pool: &CyclePool, _subpool: SubpoolId) -> Option<Expr> {
        None
    }

    /// A submitter comes up in a spin.
    fn begin_turn(&mut self, _entitlement: &Entitlement) {}

    /// The turn's next request is taken up.
    fn begin_request(&mut self, _request: &Request, _submitter: &Submitter, _actions: &mut Actions) {}

    /// In a turn for seats: the slot for the next of the request's `jobs`, which is then open to it until `hear`.
    fn open_seat(&mut self, _attempt: &AttemptView<'_>, _jobs: i64, _actions: &mut Actions) -> Option<SlotId> {
        None
    }

    /// What keeps that request from every slot, so that it is rejected without a search.
    fn restriction_of_request(&self) -> Option<SlotRestriction> {
        None
    }

    /// An offline slot is the best for a request with this many `jobs` left. Some may need no machine woken.
    fn defer(&mut self, _attempt: &AttemptView<'_>, _jobs: i64) -> Option<Deferral> {
        None
    }

    /// Hears what has been decided. The slot list shows it already.
    fn hear(&mut self, outcome: &Outcome, attempt: &AttemptView<'_>, actions: &mut Actions);

    /// Called after `hear` for a rejection: what the policy does for that request while it waits.
    fn explain_wait(&self) -> Option<Wait> {
        None
    }

    /// The submitter's turn is over, or it got none.
    fn end_turn(&mut self, _stop: Stop, _actions: &mut Actions) {}

    /// The cycle ends.
    fn end_cycle(&mut self, pool: &CyclePool) -> CycleEnd;
}

/// Attributes that would otherwise not be fetched or sent, and so be undefined.
#[derive(Debug, Default)]
pub struct Reads {
    pub of_claimed_slots: Vec<Name>,
    /// These become significant attributes.
    pub of_jobs: Vec<Name>,
}

/// The pool as a cycle begins.
pub struct CycleStart<'a> {
    pub pool: &'a CyclePool,
    /// Every fetched submitter, also those that take no part since they have no jobs.
    pub advertised: &'a [Submitter],
    pub run_times: &'a Arc<RunTimes>,
    pub cx: &'a dyn Context,
}

/// What a policy may read of one attempt to find a slot for a request.
pub struct AttemptView<'a> {
    pub pool: &'a CyclePool,
    pub submitter: SubmitterId,
    /// As the schedd sent it.
    pub request: &'a Request,
    /// As the judge saw it.
    pub prepared: &'a PreparedRequest<'a>,
    pub limits: &'a TurnLimits,
    /// The slot list.
    pub matcher: &'a Matcher<'a>,
    pub cx: &'a dyn Context,
}

/// Jobs that are left for a later cycle, since there will be room for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Deferral {
    /// The slot with that room.
    pub slot: SlotId,
    /// At least 1.
    pub jobs: i64,
}

/// What a policy wants done before the next attempt.
#[derive(Debug, Default)]
pub struct Actions {
    /// Each replaces this policy's earlier mark on the slot.
    pub marks: Vec<(SlotId, Mark)>,
    /// The offline slots whose earlier matches `condor_rooster` is to forget.
    pub wakes_called_off: Vec<SlotId>,
}

/// What a policy leaves at the end of a cycle.
#[derive(Debug, Default)]
pub struct CycleEnd {
    /// For the next cycle. They are kept in the accountant's file.
    pub notes: Notes,
    /// Those that stay in force, each once, for `why` and the metrics.
    pub restrictions: Vec<SlotRestriction>,
    /// How the timed reservations stand.
    pub reservations: Vec<ReservationStatus>,
}
