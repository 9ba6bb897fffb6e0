//! What would become of jobs that have not been submitted.

use serde::Serialize;

use super::{IdleJob, JobState};

/// The jobs of one submit file.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SubmissionVerdict {
    /// How many would start now.
    pub start: i64,
    /// How many would start later.
    pub wait: i64,
    /// How many would never run.
    pub never: i64,
    /// How many are left: they need no slot, or were not examined.
    pub other: i64,
    /// The jobs that are alike.
    pub kinds: Vec<KindOfJob>,
}

/// Jobs that are alike.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct KindOfJob {
    /// The place of the first of them in the file, from 0.
    pub first: i64,
    pub count: i64,
    pub submitter: String,
    /// Those that would start now, if any.
    pub start: Option<Start>,
    /// What would become of the others, if any.
    pub rest: Option<Rest>,
}

/// Jobs that would get a slot.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Start {
    pub jobs: i64,
    /// That of the first.
    pub slot: String,
    /// One of them would displace a running job.
    pub preempts: bool,
    /// One of their slots has just been matched, and does not show yet how much that takes.
    pub is_uncertain: bool,
}

/// What would become of jobs that get no slot from the cycles that were tried.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Rest {
    /// They would be idle, and start later.
    Waits(Box<IdleJob>),
    /// They would be idle for good.
    Never(Box<IdleJob>),
    /// They are parallel jobs, and their schedd's dedicated slots have room for them. They count as starting now.
    Dedicated,
    /// They would be matched with this slot, which is offline.
    Wakes { slot: String },
    /// Jobs were still being matched, a few in each cycle, when no more cycles were tried.
    LaterCycles,
    /// The negotiator would not be asked about them.
    NotNegotiated { state: JobState },
}
