//! What fair share asks of matchmaking, and what it tells it.

use super::turn::Turn;
use crate::pool::Maximum;

/// A submitter ad's place in a round.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Seat {
    /// The ad's index among the cycle's submitters.
    pub submitter: usize,
    /// `JOBPRIO_MIN` and `JOBPRIO_MAX`, with global job priorities.
    pub job_priorities: Option<(i32, i32)>,
}

/// Whole seconds of this cycle spent so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TimeUsed {
    /// On this submitter ad.
    pub submitter: i64,
    /// On its schedd.
    pub schedd: i64,
}

/// The arithmetic behind a seat's turn in one spin.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Entitlement {
    /// Whose it is.
    pub seat: Seat,
    /// Its fraction of `whole`.
    pub share: f64,
    /// The pool's weight, or the group's cap.
    pub whole: f64,
    /// What the submitter holds.
    pub usage: f64,
    /// What it may add.
    pub limit: f64,
    /// What its ceiling leaves.
    pub headroom: f64,
    /// After the first spin, a smaller limit gets no turn. A smaller headroom never does.
    pub least_weight: f64,
    /// Whether a group's cap applies.
    pub is_capped: bool,
    /// With exact shares, whose limits divide only the free weight: what it could add if the whole pool were divided.
    pub fair_room: Option<f64>,
    /// With exact shares, what ceilings and strict quotas leave.
    pub maximum: Option<Maximum>,
}

/// What a group was allowed in one pass over the groups.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GroupPass {
    /// The quota of its own submitters.
    pub quota: f64,
    /// The quota that it shares with its descendants.
    pub subtree_quota: f64,
    /// What its own submitters hold and want.
    pub demand: f64,
    /// The most that they may hold.
    pub cap: f64,
    /// With exact shares, what they hold at the end: promised slots count, and preemption among them does not.
    pub held: Option<f64>,
}

/// Where requests meet slots.
pub trait Market {
    /// The time, for billing matches.
    fn now(&self) -> i64;

    /// How many slots are still on offer.
    fn slots_left(&self) -> usize;

    /// A spin begins, in which these seats may get a turn, in this order.
    fn begin_spin(&mut self, seats: &[Seat]);

    /// A group comes up, whether or not it will be served.
    fn note_group(&mut self, _name: &str, _pass: GroupPass) {}

    /// A seat with idle jobs comes up, whether or not it will get a turn.
    fn note_entitlement(&mut self, _entitlement: Entitlement) {}

    /// `None` if one of the seat's time budgets is spent. The seat then leaves the round.
    fn time_used(&mut self, seat: Seat) -> Option<TimeUsed>;

    /// Matches the seat's requests for as long as `turn` allows.
    fn take_turn(&mut self, turn: &mut Turn<'_>) -> TurnEnd;
}

/// How a turn ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TurnEnd {
    /// The schedd has no more requests.
    OutOfRequests,
    /// [`Turn::next_attempt`] allowed no more.
    Stopped,
    /// Time ran out.
    Deadline,
    /// The conversation with the schedd broke down.
    Failed,
}
