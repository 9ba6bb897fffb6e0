//! What playing a pool gives. Times are in seconds, and fractions run from 0 to 1.

use std::collections::BTreeMap;

use serde::Serialize;

use super::StartEstimates;

/// What happened over the time played.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Played {
    /// When it began, in Unix seconds.
    pub start: i64,
    /// How long it lasted.
    pub seconds: i64,
    /// The cycles that were run.
    pub cycles: u64,
    /// The pool's cores, those of offline machines included.
    pub cores: f64,
    /// The fraction of their time that jobs held.
    pub utilisation: f64,
    /// The pool's GPUs and the like, by resource and model.
    pub devices: Vec<DeviceUse>,
    /// What became of the jobs.
    pub jobs: JobCounts,
    /// By job size, smallest first.
    pub waits: Vec<Waits>,
    /// How good the start times were that `why` would have given.
    pub start_estimates: StartEstimates,
    /// The time, cut into parts.
    pub periods: Vec<Period>,
    /// By name.
    pub users: Vec<Share>,
    /// Each with its subgroups; `<none>` has the users of no group. Empty in a pool without groups.
    pub groups: Vec<Share>,
    /// How often a job was evicted.
    pub evictions: i64,
    /// The work that those jobs had done.
    pub evicted_core_hours: f64,
    /// Matches that came to nothing: the job did not fit, too few devices suited it, or the one to be evicted could
    /// still retire.
    pub refused_claims: i64,
    /// How often a job started on a device that its `RequireGPUs`, or the like, rejects.
    pub wrong_devices: i64,
    /// How often `NEGOTIATOR_RESERVE_AFTER` set a slot aside.
    pub reservations: usize,
    /// The periods of timed reservations, in order.
    pub timed_reservations: Vec<super::SeatUse>,
    /// The jobs that started on a slot on which room was kept, for a wide job or a timed reservation.
    pub backfilled: i64,
    /// The jobs that ran on past their limit, or past the time for which they were backfilled.
    pub overstays: usize,
    /// How often `NEGOTIATOR_WAKE_TIMEOUT` gave up on a machine for a while.
    pub passed_over: usize,
    /// The offline machines.
    pub machines: Wakes,
}

/// The devices of one model.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct DeviceUse {
    /// Such as `GPUs`.
    pub resource: String,
    /// Their `DeviceName`, if the slots tell it.
    pub model: Option<String>,
    /// How many the pool has.
    pub count: f64,
    /// The fraction of their time that jobs held.
    pub utilisation: f64,
}

/// The first two add up to the last four.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct JobCounts {
    /// On a slot at the start.
    pub running_at_start: i64,
    /// Idle at the start, or queued later.
    pub queued: i64,
    /// Those of the queued that started, each counted once.
    pub started: i64,
    /// Ran to their end.
    pub finished: i64,
    /// On a slot at the end.
    pub running: i64,
    /// Waiting at the end.
    pub idle: i64,
    /// Evicted, with no job ad to queue again.
    pub gone: i64,
}

/// How long the queued jobs of one size waited for their first start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Waits {
    /// `RequestCpus`.
    pub cores: i64,
    /// How many started.
    pub started: i64,
    /// How many did not. They count as waiting until the end, which makes `mean` and `longest` lower bounds.
    pub never_started: i64,
    /// Over both kinds.
    pub mean: f64,
    /// Over both kinds.
    pub longest: i64,
}

/// A part of the time played.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Period {
    /// Its end, counted from the start of the whole.
    pub until: i64,
    /// The fraction of the cores' time that jobs held.
    pub utilisation: f64,
}

/// What a user or a group got.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Share {
    /// As the accountant has it.
    pub name: String,
    /// Its fraction of all the core time that jobs held.
    pub share: f64,
    /// The cores that it held on average, in each period.
    pub cores: Vec<f64>,
    /// By resource, such as `GPUs`, the devices that it held on average, in each period.
    pub devices: BTreeMap<String, Vec<f64>>,
    /// Its queued jobs that started.
    pub started: i64,
    /// How often one of its jobs was evicted.
    pub evictions: i64,
    /// A user's effective priority at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<f64>,
}

/// What became of the offline machines.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Wakes {
    /// How many there were.
    pub offline_at_start: usize,
    /// Those that woke.
    pub woken: usize,
    /// Those that woke, and ran no job.
    pub woken_unused: usize,
    /// Those that were matched, and are still offline at the end.
    pub not_woken: usize,
    /// The most that booted at once in the pool.
    pub most_at_once: usize,
    /// The same in one `NEGOTIATOR_WAKE_DOMAIN`, if that is set.
    pub most_in_a_domain: Option<usize>,
}
