//! Explanations as data. `--json` prints these.

mod advice;
mod clauses;
mod idle;
mod matched;
mod past;
mod shares;
mod start;
mod submission;
mod summary;

use serde::Serialize;

pub use self::advice::*;
pub use self::clauses::*;
pub use self::idle::*;
pub use self::matched::*;
pub use self::past::*;
pub use self::shares::*;
pub use self::start::*;
pub use self::submission::*;
pub use self::summary::*;
use super::JobId;
use crate::policies::ReservationStatus;
use crate::pool::{ConsumptionFlaw, LimitUse, RestrictionCategory, RestrictionKind, SlotRestriction, Wait};

/// What a question is answered with. Its `Display` is the text for people; `{:#}` adds the clauses that pass.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Answer {
    /// The answer in one sentence.
    pub sentence: String,
    /// When the last cycle began, in Unix seconds.
    pub cycle: i64,
    /// The evidence.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// For a job, what the daemon's history tells of its wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waited: Option<Waited>,
}

/// What was found, by what was asked about.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "about", rename_all = "snake_case")]
pub enum Verdict {
    /// A job that waits for a slot.
    IdleJob(Box<IdleJob>),
    /// A job that was given one.
    MatchedJob(Box<MatchedJob>),
    /// A job on which the negotiator has nothing to say.
    OtherJob { job: JobId, state: JobState },
    /// A slot.
    Slot(Box<SlotVerdict>),
    /// A submitter.
    User(UserVerdict),
    /// An accounting group.
    Group(GroupVerdict),
    /// The pool.
    Pool(PoolVerdict),
    /// How the pool is shared.
    Shares(SharesVerdict),
    /// Jobs that have not been submitted.
    Submission(SubmissionVerdict),
    /// The timed reservations.
    Reservations { reservations: Vec<ReservationStatus> },
}

/// Why a job is none of the negotiator's business.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum JobState {
    /// It runs, and no match for it is remembered.
    Running { slot: Option<String> },
    /// It is on hold.
    Held { reason: Option<String> },
    /// It is completed or removed.
    Finished,
    /// It is in the scheduler, local or grid universe.
    NeedsNoSlot,
}
