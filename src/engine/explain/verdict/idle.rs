//! Why a job is idle.

use serde::{Serialize, Serializer};

use super::{
    ClauseTable, ConsumptionFlaw, DeviceShortage, LimitUse, Remedy, RestrictionKind, Selection, Side, SlotRestriction,
    StartEstimate, Wait,
};
use crate::explain::JobId;
use crate::plan::RunTime;
use crate::policies::ReservationStatus;

/// Why a job got no slot in the last cycle.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct IdleJob {
    pub job: JobId,
    pub submitter: String,
    /// The subpool with the slots that come nearest to a match. Its shares and quotas are the ones that are told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subpool: Option<String>,
    /// The most lasting of the things that stop it.
    pub cause: Cause,
    /// The others, in the same order.
    pub further_causes: Vec<Cause>,
    /// Stock's wording of the rejection; `None` if no request for such a job was rejected.
    pub rejection: Option<String>,
    /// How every slot stood toward the job.
    pub slots: Vec<Tally>,
    /// The clauses, if requirements ruled out slots that matter.
    pub requirements: Option<ClauseTable>,
    /// The slots that the job selects, if it can never run and those are fewer than all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    /// Its `RequireGPUs`, or the like, if no slot has enough devices that meet it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub devices: Option<DeviceShortage>,
    /// What it lacks on the partitionable slots that fit it and are too full.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shortages: Vec<Shortage>,
    /// The attributes that decide whether the busy slots fit it, and that are not fetched of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_fetched: Vec<String>,
    /// `NEGOTIATOR_SLOT_CONSTRAINT`, if that may hide the slots that it needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot_constraint: Option<String>,
    /// `NEGOTIATOR_SUBMITTER_CONSTRAINT`, if that may be why its submitter is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submitter_constraint: Option<String>,
    /// Its group, if the slots are busy while that holds less than its quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under_served_group: Option<Quota>,
    /// The group that it names, if that is not configured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlisted_group: Option<UnlistedGroup>,
    /// The timed reservations whose `_JOBS` it satisfies, but for those that are over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub timed_reservations: Vec<ReservationStatus>,
    /// The submitter's share, if that is part of the cause.
    pub share: Option<Share>,
    /// What `NEGOTIATOR_RESERVE_AFTER` does for the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Wait>,
    /// When it will start. An answer about the past has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_estimate: Option<StartEstimate>,
    /// If it is kept off a slot that takes shorter jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_time: Option<JobRunTime>,
    pub remedies: Vec<Remedy>,
}

/// How long a job is taken to run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct JobRunTime {
    /// `None` if that is unknown.
    pub at_most: Option<RunTime>,
    /// What it has been multiplied by, since a job of the submitter has overstayed. Otherwise 1.
    pub stretch: f64,
}

impl IdleJob {
    /// All that stops it, the most lasting first.
    pub fn causes(&self) -> impl Iterator<Item = &Cause> {
        [&self.cause].into_iter().chain(&self.further_causes)
    }
}

/// Something that keeps a job idle.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cause {
    /// The collector lists no slots, or none that passes `NEGOTIATOR_SLOT_CONSTRAINT`.
    NoSlots,
    /// No slot would do even if nothing ran on it, and waiting would not change that.
    NeverFits,
    /// A slot would do, but a clause waits for the clock or for the machine's state.
    NotYet(NotYet),
    /// This slot can be matched, but its startd finds too few devices for the job.
    ClaimRefused { slot: String },
    /// It is a parallel job, for which the dedicated scheduler collects slots.
    Parallel(Parallel),
    /// This partitionable slot has room for it, but has had its one match. If the job has concurrency limits, its schedd
    /// cannot start it in that room either.
    OneAtATime { slot: String, has_limits: bool },
    /// A share, ceiling or quota is used up only because a match with a partitionable slot is charged for all of it.
    WholeSlotCharge(WholeSlotCharge),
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
    /// The submitter's ceiling leaves no room, or else the `USER_MAXIMUM` of the subpool.
    Ceiling {
        ceiling: i64,
        usage: f64,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_user_maximum: bool,
    },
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
    /// `NEGOTIATOR_SUBMITTER_CONSTRAINT` hides its submitter.
    SubmitterConstraint { constraint: String },
    /// Its schedd keeps it back until this time, after an attempt to run it has failed.
    CoolDown { until: i64 },
    /// Its schedd offered only so many of the submitter's `idle` jobs, and `rejected` of those got no slot.
    BehindOthers { offered: i64, idle: i64, rejected: i64, example: JobId },
    /// The job is newer than the last cycle.
    TooNew,
    /// No submitter ad counts it among the idle jobs yet.
    NotAdvertised,
    /// The submitter had its turn, but the schedd did not offer the job. `matched` others were matched.
    NotOffered { matched: i64 },
    /// The cycle ended, or its record did, before the submitter's turn.
    NotReached,
    /// A slot passes now that failed in the cycle, as happens with `random()`.
    Chance,
}

/// A clause that is not true now, and may become so by itself.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NotYet {
    /// The slot that will do soonest.
    pub slot: String,
    pub side: Side,
    /// The attribute in which the clause is written.
    pub attribute: String,
    pub clause: String,
    /// What must change besides the clock, such as `KeyboardIdle`.
    pub waits_for: Vec<String>,
    /// The earliest time for a match, in Unix seconds, if the clock decides and that can be worked out.
    pub until: Option<i64>,
    /// The job's `DeferralTime`, if that is what the clause reads.
    pub deferral_time: Option<i64>,
}

/// What a parallel job needs, and what there is. A partitionable slot counts once for each node that it has room for.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Parallel {
    /// What a slot's `DedicatedScheduler` must be.
    pub scheduler: String,
    /// `machine_count`.
    pub nodes: i64,
    /// The slots that name this scheduler.
    pub dedicated_slots: usize,
    /// Another scheduler that a slot names.
    pub other_scheduler: Option<String>,
    /// For how many nodes those have room if nothing runs on them.
    pub room_when_empty: i64,
    /// For how many they have room now.
    pub room_now: i64,
}

/// A match that was charged for more than its job takes. Amounts are in slot weight.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct WholeSlotCharge {
    pub submitter: String,
    pub slot: String,
    pub charged: f64,
}

/// A resource of which too little is free.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Shortage {
    pub resource: String,
    pub asked: f64,
    /// How many slots have too little of it.
    pub slots: usize,
    /// The most that one of those has left. Of devices, only those count that suit the job.
    pub most_free: f64,
    /// The slot that has so much.
    pub slot: String,
    /// The job has a `Require<resource>`.
    pub is_choosy: bool,
}

/// An accounting group that is not in `GROUP_NAMES`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct UnlistedGroup {
    pub name: String,
    /// The group in which its jobs count instead.
    pub counted_in: String,
    /// A listed group with a similar name.
    pub similar: Option<String>,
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
    /// It would fit at another time, or in another state of its machine.
    NotYet,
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
    /// What it held at the end. Of a partitionable slot, only the matched job's part counts.
    pub held: f64,
    /// What it could add.
    pub limit: f64,
    /// What its matches were charged.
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
    /// What it held at the end. Of a partitionable slot, only the matched job's part counts.
    pub usage: f64,
    /// What it held and wanted at the start.
    pub demand: f64,
    pub accepts_surplus: bool,
    /// An ancestor whose own quota is used up, and that accepts no surplus.
    pub full_ancestor: Option<String>,
    /// The groups that hold more than their quotas while this one wants more of its own, the furthest over first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_by: Vec<OverQuota>,
    /// With `NEGOTIATOR_EXACT_SHARES`. `cap` is then not rounded down.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
}

/// A group whose own submitters hold more than their quota.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct OverQuota {
    pub group: String,
    pub usage: f64,
    pub quota: f64,
}
