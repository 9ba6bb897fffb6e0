//! Why a job is idle.

use serde::{Serialize, Serializer};

use super::{ClauseTable, ConsumptionFlaw, LimitUse, Remedy, RestrictionKind, SlotRestriction, Wait};
use crate::explain::JobId;

/// Why a job got no slot in the last cycle.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct IdleJob {
    pub job: JobId,
    pub submitter: String,
    pub cause: Cause,
    /// Stock's wording of the rejection; `None` if no request for such a job was rejected.
    pub rejection: Option<String>,
    /// How every slot stood toward the job.
    pub slots: Vec<Tally>,
    /// The clauses, if requirements ruled out slots that matter.
    pub requirements: Option<ClauseTable>,
    /// The submitter's share, if that is part of the cause.
    pub share: Option<Share>,
    /// What `NEGOTIATOR_RESERVE_AFTER` does for the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Wait>,
    pub remedies: Vec<Remedy>,
}

/// The one thing that most directly keeps a job idle.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cause {
    /// The pool is empty.
    NoSlots,
    /// No slot would do even if nothing ran on it.
    NeverFits,
    /// The slots that fit are in use. `PREEMPTION_REQUIREMENTS` alone protects `protected` of them.
    Busy { fitting: usize, protected: usize },
    /// A slot would do, but an opt-in policy keeps it back.
    #[serde(rename = "held")]
    Restricted(SlotRestriction),
    /// No machine is woken for it, since this slot will have room.
    AwaitsRoom { slot: String, is_offline: bool },
    /// The slots that the job would take are draining.
    Draining { fitting: usize },
    /// The slots that fit cannot be used from its schedd.
    Unreachable { fitting: usize },
    /// A slot that might do has a broken consumption policy.
    BadConsumption { slot: String, flaw: ConsumptionFlaw },
    /// A slot fits, but had no claim id to give.
    NoClaimId { slot: String },
    /// A concurrency limit has no room.
    ConcurrencyLimit(LimitUse),
    /// The submitter's fair share cannot pay for a slot; the cheapest that fits costs `cost`.
    Share { cost: Option<f64> },
    /// The submitter's ceiling leaves no room.
    Ceiling { ceiling: i64, usage: f64 },
    /// The group's quota leaves no room.
    GroupQuota(Quota),
    /// The job's expressions take so many steps that it is given up.
    #[serde(rename = "too_costly")]
    TooSlow,
    /// One of the `NEGOTIATOR_MAX_TIME_PER_...` limits was reached.
    OutOfTime,
    /// The conversation with the schedd failed.
    ScheddFailed,
    /// `NEGOTIATOR_JOB_CONSTRAINT` hides the job.
    JobConstraint { constraint: String },
    /// The job is newer than the last cycle.
    TooNew,
    /// No submitter ad announced idle jobs of its owner.
    NotAdvertised,
    /// The submitter had its turn, but the schedd did not offer the job. `matched` others were matched.
    NotOffered { matched: i64 },
    /// The cycle ended, or its record did, before the submitter's turn.
    NotReached,
    /// A slot passes now that failed in the cycle, as happens with `random()`.
    Chance,
}

/// How a slot stands toward a job. Nearer to a match comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Standing {
    /// It passes every test.
    Candidate,
    /// It fits, but costs more than the turn's limits allow.
    #[serde(rename = "too_dear")]
    SubmitterLimit,
    /// It fits, but a limit has no room.
    ConcurrencyLimit,
    /// It fits, but a policy restricts it.
    Restricted(RestrictionKind),
    /// It fits, but had no claim id.
    NoClaimId,
    /// It fits, but an earlier match of the cycle took it.
    Taken,
    /// It fits, but an earlier cycle has matched it, and the collector does not show the claim yet.
    Pending,
    /// It is partitionable, and would fit if it had more left.
    Full,
    /// It fits, but `PREEMPTION_REQUIREMENTS` protects its job.
    Protected,
    /// It fits, but prefers its job.
    PrefersItsJob,
    /// It fits, but runs another job of the submitter.
    OwnJob,
    /// It fits, but its job has retirement time left.
    Retiring,
    /// It fits as far as is known, but is claimed.
    InUse,
    /// It fits, but is about to shut down or is kept by a schedd.
    Withheld,
    /// The job would take it, but it is draining.
    Draining,
    /// It fits, but cannot be used from this schedd.
    Unreachable,
    /// Its consumption policy is broken.
    BadConsumption,
    /// It would not fit even if nothing ran on it.
    Mismatch,
    /// It is a dynamic slot that is no use by itself.
    Dynamic,
}

/// Every standing is one word in JSON, that of a restriction too.
impl Serialize for Standing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Restricted(kind) => kind.serialize(serializer),
            derived => Self::serialize(derived, serializer),
        }
    }
}

impl Standing {
    /// Whether the slot would do, were it not for what runs on it.
    pub fn is_busy(self) -> bool {
        use Standing::*;
        matches!(self, Taken | Pending | Full | Protected | PrefersItsJob | OwnJob | Retiring | InUse | Withheld)
    }

    /// Whether the slot suits the job, so that only limits, policies or other jobs stand between the two.
    pub(crate) fn suits(self) -> bool {
        use Standing::*;
        self.is_busy() || matches!(self, Candidate | SubmitterLimit | ConcurrencyLimit | Restricted(_) | NoClaimId)
    }
}

/// The slots, or the requests, that stand alike.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Tally {
    pub standing: Standing,
    pub count: usize,
    /// The first of them.
    pub example: String,
}

/// A submitter's part of the pie, in slot weight, in its last spin.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Share {
    /// Effective priority.
    pub priority: f64,
    /// Its fraction of `whole`.
    pub fraction: f64,
    /// The pool's weight, or its group's cap.
    pub whole: f64,
    /// What it held when its turn came.
    pub usage: f64,
    /// What it could add.
    pub limit: f64,
    /// What it did add.
    pub used: f64,
    /// The weight of the pool's lightest slot.
    pub least_weight: f64,
    /// False if the limit was too small for a turn.
    pub had_turn: bool,
    /// With `NEGOTIATOR_EXACT_SHARES`. `whole` is then what it and those who share with it held, and their part of the
    /// free weight.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
}

/// A group's quota, in slot weight.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Quota {
    pub group: String,
    /// As worked out from the configuration.
    pub quota: f64,
    /// The most that it could hold in this cycle, surplus included.
    pub cap: f64,
    /// What it held at the end.
    pub usage: f64,
    /// What it held and wanted at the start.
    pub demand: f64,
    pub accepts_surplus: bool,
    /// An ancestor whose own quota is used up, and that accepts no surplus.
    pub full_ancestor: Option<String>,
    /// With `NEGOTIATOR_EXACT_SHARES`. `cap` is then not rounded down.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
}
