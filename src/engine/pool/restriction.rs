//! What policies do to a slot or for a request, and all the words for that.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::words::{count, date};

/// Why a slot is kept from requests that it would suit. Times are Unix seconds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "policy", rename_all = "snake_case")]
pub enum SlotRestriction {
    /// This many matches with the slot have failed since it was last claimed, for several submitters or sound jobs.
    SlotFails { slot: String, failures: u32, until: i64 },
    /// The job's matches with this slot keep failing.
    JobFailsOnSlot {
        #[serde(flatten)]
        job: FailedJob,
        slot: String,
    },
    /// The job's matches have failed on this many machines, so it is kept from every slot.
    JobFailsEverywhere {
        #[serde(flatten)]
        job: FailedJob,
        machines: usize,
    },
    /// Its machine has failed to wake this many times in a row.
    PassedOver { machine: String, failures: u32, until: i64 },
    /// As many machines as may are waking in its domain. Without a domain that is the whole pool.
    WakeLimit { domain: Option<String>, waking: usize },
    /// It, or its partitionable parent, is kept for a wide job.
    Reserved(Reservation),
    /// Room on it is kept for a timed reservation, and the job would still hold that then.
    Timed(TimedRoom),
}

/// One period of a timed reservation. Times are Unix seconds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct TimedRoom {
    /// The reservation's name.
    pub reservation: String,
    /// It has no jobs, and keeps its slots empty.
    pub is_maintenance: bool,
    /// When it begins.
    pub start: i64,
    /// When it ends.
    pub end: i64,
}

/// A job whose matches led to no claim.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FailedJob {
    /// As `cluster.proc`.
    pub job: String,
    /// Whose that is.
    pub submitter: String,
    /// How many matches failed.
    pub failures: u32,
    /// When it is tried again, in Unix seconds.
    pub until: i64,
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
    /// When it was made, in Unix seconds.
    pub since: i64,
    /// When it times out.
    pub until: i64,
    /// Under `NEGOTIATOR_BACKFILL`, when the slot is expected to have room, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub room_at: Option<i64>,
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

/// A [`SlotRestriction`] without its particulars, for counting slots. One that is nearer to a match comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RestrictionKind {
    Reserved,
    Timed,
    WakeLimit,
    PassedOver,
    FailedMatches,
}

/// The heading under which jobs are counted that restrictions keep idle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RestrictionCategory {
    /// The free slots that fit are reserved for other jobs.
    Reserved,
    /// The machines that fit have failed to wake, or must wait for others to.
    NotWoken,
    /// Their earlier matches, or those of the slots that fit, led to no claim.
    FailedMatches,
}

impl SlotRestriction {
    pub(crate) fn kind(&self) -> RestrictionKind {
        match self {
            Self::PassedOver { .. } => RestrictionKind::PassedOver,
            Self::WakeLimit { .. } => RestrictionKind::WakeLimit,
            Self::Reserved(_) => RestrictionKind::Reserved,
            Self::Timed(_) => RestrictionKind::Timed,
            Self::SlotFails { .. } | Self::JobFailsOnSlot { .. } | Self::JobFailsEverywhere { .. } => {
                RestrictionKind::FailedMatches
            }
        }
    }

    pub(crate) fn category(&self) -> RestrictionCategory {
        match self {
            Self::PassedOver { .. } | Self::WakeLimit { .. } => RestrictionCategory::NotWoken,
            Self::Reserved(_) | Self::Timed(_) => RestrictionCategory::Reserved,
            Self::SlotFails { .. } | Self::JobFailsOnSlot { .. } | Self::JobFailsEverywhere { .. } => {
                RestrictionCategory::FailedMatches
            }
        }
    }

    /// Whether it refuses a request before any slot is looked at.
    pub(crate) fn is_for_all_slots(&self) -> bool {
        matches!(self, Self::JobFailsEverywhere { .. })
    }

    /// Whether a job of a timed reservation may take its seat on the slot all the same.
    pub(crate) fn yields_to_seats(&self) -> bool {
        matches!(self, Self::Reserved(_))
    }

    /// Whether a job that ends sooner might get the slot.
    pub(crate) fn admits_short_jobs(&self) -> bool {
        matches!(self, Self::Reserved(Reservation { room_at: Some(_), .. }))
    }

    /// Completes "The job is idle because".
    pub(crate) fn why_job_is_idle(&self) -> String {
        match self {
            Self::SlotFails { slot, failures, .. } => {
                format!("{slot} would do, but no claim lasted after its last {failures} matches")
            }
            Self::JobFailsOnSlot { job, slot } => format!(
                "it was matched with {slot} {}, and no claim lasted: each was refused, or ended at once",
                count(job.failures, "time")
            ),
            Self::JobFailsEverywhere { job, machines } => format!(
                "it was matched {} on {machines} machines, and no claim lasted: each was refused, or ended at once",
                count(job.failures, "time")
            ),
            Self::PassedOver { machine, .. } => format!("{machine} would do, but it did not wake and is passed over"),
            Self::WakeLimit { .. } => "a sleeping machine would do, but must wait for others to wake".into(),
            Self::Reserved(Reservation { slot, .. }) => format!("{slot} would do, but it is reserved for a wider job"),
            Self::Timed(room) => format!("the free room that would do is kept for {room}"),
        }
    }

    /// Completes "The slot got no job because".
    pub(crate) fn why_slot_is_unused(&self) -> &'static str {
        match self {
            Self::SlotFails { .. } => "no claim lasted after its last matches",
            Self::JobFailsOnSlot { .. } | Self::JobFailsEverywhere { .. } => {
                "no claim lasted after its matches with the job that it suits"
            }
            Self::PassedOver { .. } => "its machine did not wake, and is passed over",
            Self::WakeLimit { .. } => "its machine must wait for others to wake",
            Self::Reserved(_) => "it is reserved for a wide job",
            Self::Timed(TimedRoom { is_maintenance: true, .. }) => "it is kept empty for a maintenance window",
            Self::Timed(_) => "its room is kept for a timed reservation",
        }
    }

    /// A whole sentence, with the knob that the restriction comes from and how long it lasts from `now`.
    pub(crate) fn in_full(&self, now: i64) -> String {
        match self {
            Self::SlotFails { slot, failures, until } => format!(
                "No claim lasted after the last {failures} matches with {slot}, so it gets no job for another {}. Its \
                 StartLog and the schedds' logs tell why.",
                seconds_until(*until, now)
            ),
            Self::JobFailsOnSlot { job: FailedJob { job, submitter, failures, until }, slot } => format!(
                "No claim lasted after matching job {job} of {submitter} with {slot} {}, so the two are kept apart for \
                 another {}. SchedLog and the slot's StartLog tell why.",
                count(failures, "time"),
                seconds_until(*until, now)
            ),
            Self::JobFailsEverywhere { job: FailedJob { job, submitter, failures, until }, machines } => format!(
                "No claim lasted after matching job {job} of {submitter} {failures} times on {machines} machines, so it gets \
                 no slot for another {}. SchedLog and the slots' StartLogs tell why.",
                seconds_until(*until, now)
            ),
            Self::PassedOver { machine, failures, until } => format!(
                "{machine} has missed NEGOTIATOR_WAKE_TIMEOUT {}. It is passed over for another {}, or until it is \
                 online.",
                if *failures == 1 { "once".into() } else { count(failures, "time") },
                seconds_until(*until, now)
            ),
            Self::WakeLimit { domain, waking } => format!(
                "NEGOTIATOR_MAX_WAKES is reached{}: {} {} waking.",
                domain.as_ref().map_or_else(String::new, |domain| format!(" in {domain}")),
                count(waking, "machine"),
                if *waking == 1 { "is" } else { "are" }
            ),
            Self::Reserved(Reservation { room_at: Some(room_at), .. }) => format!(
                "Under NEGOTIATOR_BACKFILL, {self}, and is to have room within {}. It takes only jobs that will have ended by \
                 then, or that fit beside that job.",
                seconds_until(*room_at, now)
            ),
            Self::Reserved(Reservation { until, .. }) => {
                format!("Under NEGOTIATOR_RESERVE_AFTER, {self}, for at most another {}.", seconds_until(*until, now))
            }
            Self::Timed(room) if room.start <= now => format!("Room is kept for {room}."),
            Self::Timed(room) => format!(
                "Room is kept for {room}. Only a job that is sure enough to end within {} may take it, such as one with \
                 that allowed_execute_duration.",
                seconds_until(room.start, now)
            ),
        }
    }
}

/// As the log and a schedd's reason have it.
impl fmt::Display for SlotRestriction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SlotFails { slot, .. } => write!(f, "no claim lasted after the last matches with {slot}"),
            Self::JobFailsOnSlot { job: FailedJob { job, submitter, .. }, slot } => {
                write!(f, "no claim lasted after matching job {job} of {submitter} with {slot}")
            }
            Self::JobFailsEverywhere { job: FailedJob { job, submitter, .. }, machines } => {
                write!(f, "no claim lasted after matching job {job} of {submitter} on {machines} machines")
            }
            Self::PassedOver { machine, .. } => write!(f, "{machine} did not wake, and is passed over"),
            Self::WakeLimit { domain, waking } => {
                f.write_str(if *waking == 1 { "a machine is waking already" } else { "machines are waking already" })?;
                match domain {
                    Some(domain) => write!(f, " in {domain}"),
                    None => Ok(()),
                }
            }
            Self::Reserved(Reservation { slot, job, submitter, .. }) => {
                write!(f, "{slot} is reserved for job {job} of {submitter}")
            }
            Self::Timed(room) => write!(f, "the free room is kept for {room}"),
        }
    }
}

impl fmt::Display for TimedRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_maintenance { "maintenance window" } else { "reservation" };
        write!(f, "the {kind} {}, from {} to {}", self.reservation, date(self.start), date(self.end))
    }
}

impl RestrictionKind {
    /// Describes slots in a table.
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Reserved => "reserved for another job",
            Self::Timed => "kept for a timed reservation",
            Self::WakeLimit => "asleep until other machines have woken",
            Self::PassedOver => "passed over, as its machine did not wake",
            Self::FailedMatches => "kept back, as no claim lasted after earlier matches",
        }
    }
}

impl RestrictionCategory {
    /// Completes "The jobs stay idle because".
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Reserved => "the free slots that fit are reserved",
            Self::NotWoken => "the machines that fit may not be woken now",
            Self::FailedMatches => "no claim lasted after earlier matches with the slots that fit",
        }
    }
}

impl Wait {
    /// A whole sentence, with times counted from `now`.
    pub(crate) fn in_full(&self, now: i64) -> String {
        match self {
            Self::Early { due } => {
                format!("If it still lacks room in {}, it reserves a slot.", seconds_until(*due, now))
            }
            Self::Queued => "It is due a reservation, but NEGOTIATOR_RESERVE_FRACTION allows no further one.".into(),
            Self::Reserved(Reservation { slot, room_at: Some(room_at), .. }) => format!(
                "{slot} is reserved for it, and is to have room within {}, by the run times of the jobs there.",
                seconds_until(*room_at, now)
            ),
            Self::Reserved(Reservation { slot, until, .. }) => format!(
                "{slot} is reserved for it, and gets no other job for at most another {}.",
                seconds_until(*until, now)
            ),
        }
    }
}

fn seconds_until(then: i64, now: i64) -> String {
    count(then.saturating_sub(now), "second")
}
