//! When an idle job will start.

use std::sync::Arc;

use serde::Serialize;

/// What can be said of that.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum StartEstimate {
    Estimated(Estimate),
    Unknown { reason: Unforeseen },
}

/// Times are Unix seconds. The fields that JSON leaves out are for scoring it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Estimate {
    /// It is as likely to start before this time as after.
    pub likely: i64,
    /// Nine in ten such jobs start by this time.
    pub bound: i64,
    /// How many of its submitter's idle jobs come before it.
    pub jobs_ahead: i64,
    /// By how many earlier estimates the two times were corrected.
    pub like_estimates: usize,
    /// The timed reservation whose start the times are, if it has a seat there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seat_in: Option<String>,
    #[serde(skip)]
    pub submitter: Arc<str>,
    #[serde(skip)]
    pub cores: f64,
    /// When the cycle began that it was made from.
    #[serde(skip)]
    pub made: i64,
    /// The same, or the later time for which the job must wait in any case.
    #[serde(skip)]
    pub earliest: i64,
    /// The seconds from `earliest` to the start, before they were corrected. `None` if a seat decides.
    #[serde(skip)]
    pub forecast: Option<i64>,
}

/// Why no time can be given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unforeseen {
    /// It does not start until the job, the slots or a knob is changed.
    NeedsAChange,
    /// Most of the jobs that must end first have no known limit, and no alike job has ended after so long.
    RunTimes,
    /// It waits for a machine's state, for a drain to end, for a machine to wake, or for `random()`.
    MachineState,
    /// Its matches, or the conversations with its schedd, fail.
    Failures,
    /// The dedicated scheduler decides.
    Parallel,
    /// Its schedd offers only jobs that can never run.
    BehindOthers,
    /// The forecast did not get as far as its start.
    NoRoomInSight,
}
