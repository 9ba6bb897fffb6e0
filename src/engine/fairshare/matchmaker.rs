//! What fair share asks of matchmaking, and what it tells it.

use serde::Serialize;

use super::turn::Turn;
use crate::pool::{GroupId, SubmitterId, SubpoolId, TurnLimits};

/// The jobs that a turn is for: those of one submitter ad.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct QueueId {
    /// The ad.
    pub submitter: SubmitterId,
    /// With `USE_GLOBAL_JOB_PRIOS`, only the jobs of these priorities.
    pub job_priorities: Option<JobPriorities>,
}

/// A range of `JobPrio`, with both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct JobPriorities {
    /// The lowest.
    pub least: i32,
    /// The highest.
    pub most: i32,
}

/// Whole seconds of this cycle spent so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TimeUsed {
    /// On this submitter ad.
    pub submitter: i64,
    /// On its schedd.
    pub schedd: i64,
}

/// What a submitter may have in one spin, and the arithmetic behind that. Amounts are in slot weight.
#[derive(Debug, Clone, PartialEq)]
pub struct Entitlement {
    /// Whose it is.
    pub queue: QueueId,
    /// The subpool that is being shared out.
    pub subpool: SubpoolId,
    /// Its fraction of `whole`.
    pub share: f64,
    /// The pool's weight, or the group's cap.
    pub whole: f64,
    /// What the submitter holds.
    pub usage: f64,
    /// What it may add in this turn.
    pub limit: f64,
    /// What its ceiling leaves.
    pub headroom: f64,
    /// After the first spin, a smaller limit gets no turn. A smaller headroom never does.
    pub least_weight: f64,
    /// How far it is below its share of the whole pool, with its part of what others do not ask for. Negative if above.
    pub below_share: f64,
    /// The most that its group's cap leaves for free slots in this turn.
    pub most_for_free_slots: f64,
    /// The group whose cap applies; none without groups and in the autoregroup stage.
    pub capped_group: Option<GroupId>,
    /// All this as matching obeys it.
    pub limits: TurnLimits,
}

impl Entitlement {
    /// Whether the headroom is too small for any slot. Under a subpool's maximum a part of a slot may do.
    pub(super) fn is_at_ceiling(&self) -> bool {
        let takes_parts = self.limits.maximum.as_ref().is_some_and(|maximum| maximum.binds_preemption_by_rank);
        self.headroom == 0.0 || self.headroom < self.least_weight && !takes_parts
    }
}

/// Why a submitter gets no further match. Amounts are in slot weight.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Stop {
    /// Its schedd has no more requests.
    OutOfRequests,
    /// It holds `usage`, and its fair share allows no more.
    Share { usage: f64 },
    /// It holds `usage`, and its ceiling allows no more.
    Ceiling { ceiling: i64, usage: f64 },
    /// Its group holds `usage`, and may hold `cap`.
    GroupQuota { group: GroupId, cap: f64, usage: f64 },
    /// One of the `NEGOTIATOR_MAX_TIME_PER_...` limits is reached.
    OutOfTime,
    /// The conversation with its schedd broke down.
    ScheddFailed,
    /// The cycle ended before it came up.
    NotReached,
}

/// What takes the turns that fair share gives out.
///
/// For each submitter with idle jobs that comes up in a spin, the calls are `begin_turn`, `time_used`, `take_turn` if
/// there is time and room for one, and `end_turn`.
pub trait Matchmaker {
    /// The time, for billing matches.
    fn now(&self) -> i64;

    /// How many slots are still on the list.
    fn slots_left(&self) -> usize;

    /// Whether the subpool will be shared out again in this cycle, with requests that are withheld now. Nobody then gets
    /// more than a share, by surplus, rounding or autoregroup, since that could be the share of those requests.
    fn is_provisional(&self) -> bool {
        false
    }

    /// Whether the queue has such requests. It then keeps its share when its other requests run out.
    fn withholds(&self, _queue: QueueId) -> bool {
        false
    }

    /// False if none of the queue's jobs can run in the subpool.
    fn may_have_jobs(&self, _queue: QueueId) -> bool {
        true
    }

    /// A pass over the groups begins, whose spins may give these queues a turn.
    fn begin_pass(&mut self, _queues: &[QueueId]) {}

    /// A spin begins, in which these queues may get a turn, in this order.
    fn begin_spin(&mut self, queues: &[QueueId]);

    /// A submitter comes up.
    fn begin_turn(&mut self, _entitlement: &Entitlement) {}

    /// `None` if one of the queue's time limits is reached. It then leaves the round.
    fn time_used(&mut self, queue: QueueId) -> Option<TimeUsed>;

    /// Matches the queue's requests for as long as `turn` allows.
    fn take_turn(&mut self, turn: &mut Turn<'_>) -> Stop;

    /// The submitter's turn is over, or it gets none.
    fn end_turn(&mut self, _stop: Stop) {}
}
