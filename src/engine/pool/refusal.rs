//! Why a request does not get one particular slot.

use std::sync::Arc;

use classad::Name;
use serde::Serialize;

use super::SlotRestriction;

/// The test that a slot failed. Whatever makes a test returns its refusal, so that nothing has to guess it afterwards.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    /// The slot was never put on the slot list.
    Trimmed(Trimmed),
    /// An earlier match of this cycle took it off the list.
    AlreadyMatched,
    /// An earlier cycle has matched it, and the pool does not show the outcome yet.
    Pending,
    /// It left the list because it had no claim id to give, or its startd could not be told of a match.
    Withdrawn,
    /// It is a dynamic slot, and under `ALLOW_PSLOT_PREEMPTION` only its partitionable parent is matched.
    RolledUp,
    /// It shares no IP family with the schedd.
    NoCommonIpFamily,
    /// It is a partitionable slot that another schedd has claimed.
    ClaimedByAnotherSchedd,
    /// Its consumption policy would take more of this resource than is left.
    TooLittleLeft(Name),
    /// Its consumption policy gives no usable amounts.
    BadConsumption(ConsumptionFlaw),
    /// The job's `Requirements` are not true.
    JobRequirements,
    /// The slot's `Requirements` are not true.
    SlotRequirements,
    /// The submitter's share is used up, which leaves it only slots that prefer its job to the one that they run.
    NotByRank,
    /// The submitter holds the slot already.
    OwnJob,
    /// `PREEMPTION_REQUIREMENTS` is not true.
    PreemptionRequirements,
    /// The slot ranks the job that it runs above this one.
    RanksLower,
    /// The turn's limits leave less than this cost.
    SubmitterLimit { cost: f64 },
    /// A concurrency limit has no room.
    ConcurrencyLimit(LimitUse),
    /// A policy keeps the slot from requests that it would suit.
    Restricted(Arc<SlotRestriction>),
    /// The job's expressions were cut off, since they took too many steps.
    TooSlow,
}

/// Why a slot is left off a cycle's slot list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trimmed {
    /// It is claimed, and `NEGOTIATOR_CONSIDER_PREEMPTION` is false.
    InUse,
    /// Its job has retirement time left, and `NEGOTIATOR_CONSIDER_EARLY_PREEMPTION` is false.
    Retiring,
    /// It will shut down within `NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD`.
    ShuttingDown,
    /// A schedd has claimed the partitionable slot, and fills it by itself.
    KeptBySchedd,
}

/// What is wrong with a consumption policy.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "flaw", rename_all = "snake_case")]
pub enum ConsumptionFlaw {
    /// This `Consumption...` attribute is below zero.
    Negative { attribute: String, amount: f64 },
    /// This `Consumption...` attribute is not a number.
    NotANumber { attribute: String },
    /// `MachineResources` lists this resource, but the slot's amount of it is not a number.
    #[serde(rename = "not_a_number")]
    NoAmount { attribute: String },
    /// `SlotWeight` is not a number, before the match or after it.
    #[serde(rename = "not_a_number")]
    NoWeight { attribute: String },
    /// Every consumption is zero.
    TakesNothing,
}

/// A concurrency limit as it stood when it refused a job.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LimitUse {
    /// In lower case.
    pub name: String,
    /// What running jobs and this cycle's matches hold.
    pub in_use: f64,
    /// What the job needs.
    pub asked: f64,
    /// The configured maximum.
    pub maximum: f64,
}
