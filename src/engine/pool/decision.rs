//! What a cycle decides. It holds no ad and no claim id, so it is safe to store and to show.

use std::sync::Arc;

use serde::Serialize;

use super::{Rejection, RequestId, SlotId, TurnLimits};

/// The result of one attempt to find a slot for a request.
#[derive(Debug, Clone, Serialize)]
pub struct Decision {
    /// The request.
    pub request: RequestId,
    /// What its submitter could spend at that moment.
    pub limits: Arc<TurnLimits>,
    /// What came of it.
    pub outcome: Outcome,
}

/// How an attempt ended.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The schedd has been sent a slot.
    Matched(Matched),
    /// The best slot had no claim id, or its startd could not be told. It has left the list, and the request tries again.
    Withdrawn { slot: SlotId },
    /// An offline slot was the best, but is left asleep since `slot` will have room for this many of the jobs.
    Deferred { slot: SlotId, jobs: i64 },
    /// No slot passed.
    Rejected(Arc<Rejection>),
}

/// A match, as the accounts and the policies need to know it.
#[derive(Debug, Clone, Serialize)]
pub struct Matched {
    /// The slot.
    pub slot: SlotId,
    /// What the submitter is charged, in slot weight.
    pub cost: f64,
    /// How many matches the request has had before this one.
    pub number: u32,
    /// How many of the request's jobs it serves. That is 1, except under `NEGOTIATOR_DEPTH_FIRST`.
    pub jobs: u32,
    /// Nobody is displaced.
    pub was_free: bool,
    /// `MatchedConcurrencyLimits`.
    pub concurrency_limits: Option<Box<str>>,
    /// What the log says of the one who is displaced.
    pub preempted: Option<Box<Preempted>>,
}

/// Who makes way for a match.
#[derive(Debug, Clone, Serialize)]
pub struct Preempted {
    /// The name that is charged for the slot, or that waits for it.
    pub occupant: String,
    /// The slot's `RemoteUser`.
    pub user: Option<String>,
    /// The slot's `AccountingGroup`.
    pub accounting_group: Option<String>,
    /// How many dynamic slots are evicted, under `ALLOW_PSLOT_PREEMPTION`.
    pub dynamic_slots: usize,
    /// The slot's rank of the job that it runs.
    pub current_rank: f64,
    /// The slot's rank of the new job.
    pub new_rank: f64,
}

impl Outcome {
    /// The match, if there was one.
    pub fn matched(&self) -> Option<&Matched> {
        if let Self::Matched(matched) = self { Some(matched) } else { None }
    }

    /// Why no slot passed.
    pub fn rejection(&self) -> Option<&Rejection> {
        if let Self::Rejected(rejection) = self { Some(rejection) } else { None }
    }

    /// The slot that was matched or withdrawn.
    pub fn slot(&self) -> Option<SlotId> {
        match self {
            Self::Matched(Matched { slot, .. }) | Self::Withdrawn { slot } => Some(*slot),
            Self::Deferred { .. } | Self::Rejected(_) => None,
        }
    }
}
