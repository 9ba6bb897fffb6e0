//! What a cycle needs of the schedds while it runs: requests, and somewhere to send answers.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use classad::Expr;

use crate::matching::Preference;
use crate::pool::{Match, Rejection, Request, Submitter};

/// The jobs that one turn concerns.
#[derive(Debug, Clone)]
pub struct Queue<'a> {
    /// Whose they are.
    pub submitter: &'a Submitter,
    /// With `USE_GLOBAL_JOB_PRIOS`, only those of these priorities.
    pub job_priorities: Option<RangeInclusive<i32>>,
    /// The jobs with these values of `AutoClusterId` are not wanted. They may come all the same.
    pub except_autoclusters: BTreeSet<i64>,
}

impl<'a> Queue<'a> {
    /// Of all autoclusters.
    pub fn new(submitter: &'a Submitter, job_priorities: Option<RangeInclusive<i32>>) -> Self {
        Self { submitter, job_priorities, except_autoclusters: BTreeSet::new() }
    }

    /// Whether the jobs of an autocluster are wanted.
    pub fn includes(&self, autocluster: Option<i64>) -> bool {
        autocluster.is_none_or(|id| !self.except_autoclusters.contains(&id))
    }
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
/// The order of calls is `begin_cycle`, then for each spin `prefetch` and some turns, then `end_cycle`. A turn is `begin_turn`, any
/// number of `next_request` each followed by its answers, and `end_turn`. A failure ends the turn by itself.
/// The cycle counts down each request's jobs and skips rejected autoclusters.
pub trait Schedds {
    /// Gives the significant attributes, joined by commas.
    fn begin_cycle(&mut self, significant_attributes: &str);

    /// Until the next call only these jobs are wanted, so that a schedd's limits on what it offers do not hide them.
    /// Others may come all the same. No turn is under way.
    fn ask_only_for(&mut self, _jobs: Option<&Expr>) {}

    /// Announces the queues that several spins are going to serve, in order, as when each group has its own.
    fn look_ahead(&mut self, _queues: &[Queue<'_>]) {}

    /// Announces the turns that a spin may take, in order. Some may be skipped.
    fn prefetch(&mut self, queues: &[Queue<'_>]);

    /// Shows the requests that were asked for ahead of their turns. It may be called within a turn.
    fn visit_prefetched(&mut self, _visit: &mut dyn FnMut(&Request)) {}

    /// Opens a turn.
    fn begin_turn(&mut self, queue: &Queue<'_>) -> Result<(), ScheddFailed>;

    /// The turn's next request in the schedd's order, or `None` when there are no more.
    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed>;

    /// How many matches the last request has had in earlier turns, if it still goes by the same first job.
    fn earlier_matches(&self) -> u32 {
        0
    }

    /// Whether the last request is to try another subpool before it takes a slot like this.
    fn passes_over(&mut self, _chosen: Preference) -> bool {
        false
    }

    /// Gives `request` a slot.
    fn send_match(&mut self, request: &Request, made: &Match) -> Result<Delivery, ScheddFailed>;

    /// Tells why `request` gets no (further) slot.
    fn send_rejection(&mut self, request: &Request, rejection: &Rejection) -> Result<(), ScheddFailed>;

    /// Closes the turn, whether or not its requests ran out.
    fn end_turn(&mut self);

    /// Waits until every answer has left, or its schedd has been given up.
    fn end_cycle(&mut self) {}
}
