//! What a cycle needs from the world while it runs: requests, somewhere to send answers, and the time.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::pool::{Match, Rejection, Request, Submitter};

/// The jobs that one turn concerns.
#[derive(Debug, Clone)]
pub struct Queue<'a> {
    /// Whose they are.
    pub submitter: &'a Submitter,
    /// With `USE_GLOBAL_JOB_PRIOS`, only those of these priorities.
    pub job_priorities: Option<RangeInclusive<i32>>,
}

/// The conversation broke. The cause has been logged, and the submitter gets nothing more in this cycle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the conversation with the schedd failed")]
pub struct ScheddFailed;

/// What became of a match handed to [`Schedds::send_match`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// It is on its way.
    Sent,
    /// The startd had to be told first, and could not be. The slot is dropped and another is tried.
    StartdUnreachable,
}

/// The schedds, as a cycle drives them.
///
/// The order of calls is `begin_cycle`, then for each spin `prefetch` and some turns. A turn is `begin_turn`, any
/// number of `next_request` each followed by its answers, and `end_turn`. A failure ends the turn by itself.
/// The cycle counts down each request's jobs and skips rejected autoclusters.
pub trait Schedds {
    /// Gives the significant attributes, joined by commas.
    fn begin_cycle(&mut self, significant_attributes: &str);

    /// Announces the turns that a spin may take, in order. Some may be skipped.
    fn prefetch(&mut self, queues: &[Queue<'_>]);

    /// Opens a turn.
    fn begin_turn(&mut self, queue: &Queue<'_>) -> Result<(), ScheddFailed>;

    /// The turn's next request in the schedd's order, or `None` when there are no more.
    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed>;

    /// Gives `request` a slot.
    fn send_match(&mut self, request: &Request, made: &Match) -> Result<Delivery, ScheddFailed>;

    /// Tells why `request` gets no (further) slot.
    fn send_rejection(&mut self, request: &Request, rejection: &Rejection) -> Result<(), ScheddFailed>;

    /// Closes the turn, whether or not its requests ran out.
    fn end_turn(&mut self);
}

/// The time, as a cycle sees it.
pub trait Clock {
    /// Unix seconds when the cycle began: the one reading that expressions and the accountant see.
    fn start(&self) -> i64;

    /// Time passed since then, for time limits and statistics.
    fn elapsed(&self) -> Duration;

    /// User CPU time spent since then, for statistics.
    fn cpu(&self) -> Duration {
        Duration::ZERO
    }
}

/// A clock that stands still at these Unix seconds, so that no time limit is ever reached.
#[derive(Debug, Clone, Copy)]
pub struct Stopped(pub i64);

impl Clock for Stopped {
    fn start(&self) -> i64 {
        self.0
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }
}
