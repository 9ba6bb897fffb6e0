//! How a job came by its slot.

use serde::Serialize;

use crate::explain::JobId;
use crate::matching::MatchKind;

/// How a job came by its slot.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct MatchedJob {
    pub job: JobId,
    pub submitter: String,
    pub slot: String,
    /// The slot's subpool. The other candidates are those in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subpool: Option<String>,
    /// When that cycle began, in Unix seconds.
    pub matched_at: i64,
    /// The job that the match was made for, if the schedd used it for this one instead or as well.
    pub made_for: Option<JobId>,
    pub is_offline: bool,
    /// `NEGOTIATOR_WAKE_TIMEOUT`, if the slot is offline and that is in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake_timeout: Option<i64>,
    /// It took a seat of a timed reservation, so no other slot was a candidate.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub took_seat: bool,
    /// The job has not started.
    pub is_idle: bool,
    /// Who was displaced.
    pub preempted: Option<String>,
    /// How many slots passed every test.
    pub candidates: usize,
    /// Claimed slots are no longer remembered, and so not counted.
    pub free_slots_only: bool,
    /// The winner, the runners-up, and the job's favourite if it is neither.
    pub ranking: Vec<Ranked>,
    /// What set the winner above the second; `None` without a second.
    pub decided_by: Option<DecidedBy>,
    /// The slot that the job's own `Rank` preferred to the winner.
    pub overruled: Option<Overruled>,
}

/// A candidate's key. A rank is `None` where it is not set or not a number.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Ranked {
    /// From 1.
    pub place: usize,
    pub slot: String,
    pub pre_job_rank: Option<f64>,
    pub job_rank: Option<f64>,
    pub post_job_rank: Option<f64>,
    pub taken_by: MatchKind,
    pub preemption_rank: Option<f64>,
}

/// The first component in which two keys differ.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct DecidedBy {
    pub component: Component,
    pub expression: Option<String>,
}

/// The parts of a key, in the order in which they count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Component {
    /// Awake, before waking, before asleep, before having failed to wake; as far as opt-in policies ask.
    Readiness,
    PreJobRank,
    JobRank,
    PostJobRank,
    /// Free before preemption by rank, before preemption by priority.
    Taking,
    PreemptionRank,
    /// The collector's order.
    Order,
    /// The ranks come out otherwise now, as with `random()`.
    Chance,
}

/// A job's preference that did not count.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Overruled {
    pub favourite: String,
    /// The knob that overruled it, and its value.
    pub knob: String,
    pub expression: String,
}
