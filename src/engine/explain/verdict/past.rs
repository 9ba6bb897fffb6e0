//! What the history tells of an earlier time. Times are Unix seconds.

use serde::{Deserialize, Serialize};

use crate::explain::JobId;
use crate::explain::usage::Quantity;

/// What `why --at` answers with. Its `Display` is the text for people.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastAnswer {
    /// The answer in one sentence.
    pub sentence: String,
    pub at: i64,
    #[serde(flatten)]
    pub past: Past,
    /// The last of the day before, newest first.
    pub policy_changes: Vec<PolicyChange>,
}

/// What was found, by what was asked about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "about", rename_all = "snake_case")]
pub enum Past {
    Job(JobPast),
    User(PastAccount),
    Group(PastAccount),
    Pool(PastAccount),
}

/// A knob, or a submitter's factor, floor or ceiling, that has got another value. `None` is not set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PolicyChange {
    pub time: i64,
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// A cause as the history has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastCause {
    /// The label of a [`Category`](super::Category) or an [`IdleCause`](crate::explain::usage::IdleCause); or
    /// `claiming`, `claim_failed`, `not_seen` or `gap`.
    pub kind: String,
    /// It follows "because".
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobPast {
    pub job: JobId,
    pub schedd: String,
    pub submitter: String,
    #[serde(flatten)]
    pub state: PastState,
    /// The wait that was going on, or else the last before.
    pub waited: Option<Waited>,
    pub last_match: Option<PastMatch>,
}

/// What a job was doing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum PastState {
    NotSubmitted {
        submitted: i64,
    },
    Idle {
        cause: PastCause,
        basis: Basis,
    },
    /// It was in the queue, and no cycle had a verdict that can be told to be its.
    Unseen,
    Running {
        slot: Option<String>,
        since: i64,
    },
    /// Its slot last showed it at this time.
    HadRun {
        slot: String,
        until: i64,
    },
    Held {
        since: i64,
    },
    Removed {
        time: i64,
    },
    Completed {
        time: i64,
    },
    NeedsNoSlot,
    /// It may not have been in the queue, or may have been on hold.
    Unknown {
        /// The nearest time at which it was seen to wait.
        seen: Option<i64>,
        /// What kept the jobs idle among which it would have been.
        others: Option<PastCause>,
    },
}

/// How a verdict is known to concern a job. The surest comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Its schedd named it as the first of a request.
    Offered,
    /// Its number follows that of a request's first job, within the request's count.
    InRequest,
    /// It had just been matched.
    Matched,
    /// A request had the same significant attributes.
    Alike,
    /// The verdict is on those of its submitter's jobs that the schedd did not offer.
    NotOffered,
    /// The verdict is on earlier jobs of its cluster.
    SameCluster,
}

impl Basis {
    /// Whether it also shows that the job was waiting.
    pub fn names_the_job(self) -> bool {
        matches!(self, Self::Offered | Self::InRequest)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Waited {
    pub since: i64,
    pub seconds: i64,
    /// It is not known when the wait began, so it is counted from when the job was first seen.
    pub is_at_least: bool,
    /// The longest first. Together they make up `seconds`.
    pub causes: Vec<PastWait>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastWait {
    #[serde(flatten)]
    pub cause: PastCause,
    pub seconds: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastMatch {
    pub time: i64,
    pub slot: String,
    /// `claimed` or `failed`, if that became known.
    pub outcome: Option<String>,
}

/// A user, a group with its subgroups, or the pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastAccount {
    /// Empty for the pool.
    pub name: String,
    /// The largest cause first.
    pub idle: Vec<PastIdle>,
    /// The details are gone, so `idle` has means too.
    pub is_hourly: bool,
    /// The minute or the hour over which all that follows is a mean.
    pub mean_from: i64,
    pub mean_until: i64,
    pub shares: Vec<PastShare>,
    /// The groups that held more than their quotas, while this one had less than it was due and wanted.
    pub held_by: Vec<PastOverQuota>,
    /// Of the whole pool. It is empty for a user.
    pub idle_capacity: Vec<IdleCapacity>,
}

/// The jobs that were idle for one cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastIdle {
    pub cause: PastCause,
    pub jobs: f64,
    /// One who had such jobs, one of those, and all that is known of its cause.
    pub submitter: Option<String>,
    pub example: Option<JobId>,
    pub reason: Option<String>,
}

/// What was held, due and wanted in one subpool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastShare {
    pub subpool: String,
    pub usage: Quantity,
    pub entitlement: Quantity,
    pub demand: Quantity,
}

/// In slot weight.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastOverQuota {
    pub subpool: String,
    pub group: String,
    pub usage: f64,
    pub quota: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IdleCapacity {
    pub cause: PastCause,
    #[serde(flatten)]
    pub amount: Quantity,
}
