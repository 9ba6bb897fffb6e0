//! What opt-in policies do to a slot, and for a request.

use std::fmt;

use serde::Serialize;

/// Why a slot is kept from requests that it would suit. Times are Unix seconds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "policy", rename_all = "snake_case")]
pub enum Hold {
    /// Its machine has failed to wake this many times in a row.
    PassedOver { machine: String, failures: u32, until: i64 },
    /// As many machines as may are waking in its domain. Without a domain that is the whole pool.
    WakeLimit { domain: Option<String>, waking: usize },
    /// It, or its partitionable parent, is kept for a wide job.
    Reserved(Reservation),
}

/// A partitionable slot that is kept for one request until it has room.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Reservation {
    /// The slot's name.
    pub slot: String,
    /// The request's first job, as `cluster.proc`.
    pub job: String,
    /// Whose that is.
    pub submitter: String,
    /// When it times out, in Unix seconds.
    pub until: i64,
}

/// How far a request that lacks room is from a slot of its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "stage", rename_all = "snake_case")]
pub enum Wait {
    /// It may reserve one at this time, in Unix seconds.
    Early { due: i64 },
    /// It has waited long enough, but no more of the pool may be reserved.
    Queued,
    /// It has one.
    Reserved(Reservation),
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PassedOver { machine, .. } => write!(f, "{machine} did not wake, and is passed over"),
            Self::WakeLimit { domain, waking } => {
                f.write_str(if *waking == 1 { "a machine is waking already" } else { "machines are waking already" })?;
                domain.iter().try_for_each(|domain| write!(f, " in {domain}"))
            }
            Self::Reserved(Reservation { slot, job, submitter, .. }) => {
                write!(f, "{slot} is reserved for job {job} of {submitter}")
            }
        }
    }
}
