//! A pool cut down to what a forecast needs: room, running jobs, queues, and who is served first.

use foldhash::HashSet;

use crate::claims::ClaimSize;
use crate::explain::holdings::TOLERANCE;
use crate::pool::{GroupId, IdVec, id_type};

id_type! {
    /// One of a [`Model`]'s machines.
    pub(super) MachineIndex
}

id_type! {
    /// One of its accounts.
    pub(super) AccountIndex
}

id_type! {
    /// One of its runs of alike idle jobs.
    pub(super) QueuedIndex
}

id_type! {
    /// One of the concurrency limits that it counts.
    pub(super) LimitIndex
}

/// Times are Unix seconds, and usage is in slot weight.
#[derive(Clone)]
pub(super) struct Model {
    pub now: i64,
    /// `PRIORITY_HALFLIFE`.
    pub half_life: f64,
    pub machines: IdVec<MachineIndex, Machine>,
    pub running: Vec<RunningJob>,
    /// Where each account has a job now.
    pub machines_in_use: HashSet<(AccountIndex, MachineIndex)>,
    pub accounts: IdVec<AccountIndex, Account>,
    /// Empty in a pool without groups.
    pub groups: IdVec<GroupId, Group>,
    pub queued: IdVec<QueuedIndex, Queued>,
    /// Each limit's maximum, from which a forecast takes what jobs hold.
    pub room_in_limits: IdVec<LimitIndex, f64>,
    /// The job in question is the last of these. Its submitter's later jobs are left out.
    pub job: QueuedIndex,
    /// They cannot start before this time.
    pub earliest: i64,
    /// When they reserve a slot under `NEGOTIATOR_RESERVE_AFTER`, if they are sure to.
    pub reserves_at: Option<i64>,
}

/// A partitionable or static slot.
#[derive(Clone)]
pub(super) struct Machine {
    pub free: ClaimSize,
    pub is_static: bool,
    /// Its jobs run on, but no other starts: it is offline or draining, for example.
    pub is_closed: bool,
    pub weight: Weight,
    /// How many jobs run on it, which a forecast counts.
    pub jobs: u32,
    /// From when the job in question may start here; `None` if never. The end of any job here brings that forward, since
    /// the job may lack something that the model does not count, such as disk.
    pub suits_job_from: Option<i64>,
    /// For whom `NEGOTIATOR_RESERVE_AFTER` keeps it.
    pub reserved_for: Option<QueuedIndex>,
    pub windows: Vec<Window>,
}

/// What a job is charged on a machine.
#[derive(Clone, Copy)]
pub(super) enum Weight {
    PerCore(f64),
    /// As under `SLOT_WEIGHT = GPUs`.
    Gpus,
}

impl Weight {
    /// For a machine that has so much in all.
    pub fn of(whole: ClaimSize) -> Self {
        if whole.weight == whole.gpus && whole.gpus != whole.cores {
            Self::Gpus
        } else {
            Self::PerCore(if whole.cores > 0.0 { whole.weight / whole.cores } else { 1.0 })
        }
    }
}

/// What a timed reservation keeps of a machine.
#[derive(Clone, Copy)]
pub(super) struct Window {
    /// Its place in the record's list.
    pub reservation: usize,
    pub start: i64,
    pub end: i64,
    pub kept: ClaimSize,
}

/// What a job of a timed reservation takes of that.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    pub reservation: usize,
    /// In seats, or a fraction of one.
    pub taken: f64,
}

/// How many seconds a job runs in all.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub likely: i64,
    pub limit: Option<i64>,
    /// Neither a limit nor an alike job tells, so `likely` comes from how long jobs have run so far.
    pub is_guess: bool,
}

#[derive(Clone, Copy)]
pub(super) struct RunningJob {
    pub machine: MachineIndex,
    pub account: AccountIndex,
    pub size: ClaimSize,
    pub limit: Option<(LimitIndex, f64)>,
    pub start: i64,
    pub run: Run,
}

/// A submitter, over all its schedds.
#[derive(Clone)]
pub(super) struct Account {
    pub group: GroupId,
    /// The effective one.
    pub priority: f64,
    pub factor: f64,
    pub ceiling: f64,
    /// What its running jobs hold, which a forecast counts.
    pub usage: f64,
    pub queue: Vec<QueuedIndex>,
}

#[derive(Clone, Copy)]
pub(super) struct Group {
    pub quota: f64,
    /// What its own submitters may hold, surplus included.
    pub most: f64,
    pub usage: f64,
}

/// Idle jobs that are alike.
#[derive(Clone, Copy)]
pub(super) struct Queued {
    pub account: AccountIndex,
    pub count: i64,
    /// Its weight is not known until it has a machine.
    pub size: ClaimSize,
    pub run: Run,
    /// The seconds that they count for ahead of a timed reservation.
    pub longest_run: i64,
    pub limit: Option<(LimitIndex, f64)>,
    /// They were refused a slot that was large enough, so they are taken to suit only those that their account uses now.
    pub is_choosy: bool,
    pub holds_reservation: bool,
    pub seat: Option<Seat>,
}

impl Model {
    /// How many idle jobs the job's account has, itself included.
    pub fn own_jobs(&self) -> i64 {
        let queue = &self.accounts[self.queued[self.job].account].queue;
        queue.iter().map(|each| self.queued[*each].count).sum()
    }
}

impl Queued {
    pub fn has_seat_in(&self, window: &Window) -> bool {
        self.seat.is_some_and(|seat| seat.reservation == window.reservation)
    }
}

impl Machine {
    pub fn takes_jobs(&self) -> bool {
        !self.is_closed && self.free.cores > TOLERANCE
    }

    /// Takes what a job gets that asks for so much.
    pub fn take(&mut self, asked: ClaimSize) -> ClaimSize {
        let size = if self.is_static { self.free } else { asked };
        self.free = self.free.plus(size.times(-1.0));
        let weight = match self.weight {
            Weight::PerCore(each) => size.cores * each,
            Weight::Gpus => size.gpus,
        };
        ClaimSize { weight, ..size }
    }
}

impl ClaimSize {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            cores: self.cores + other.cores,
            memory: self.memory + other.memory,
            gpus: self.gpus + other.gpus,
            weight: self.weight + other.weight,
        }
    }

    pub(super) fn times(self, factor: f64) -> Self {
        Self {
            cores: self.cores * factor,
            memory: self.memory * factor,
            gpus: self.gpus * factor,
            weight: self.weight * factor,
        }
    }

    /// Weight aside.
    pub(super) fn covers(self, other: Self) -> bool {
        self.cores + TOLERANCE >= other.cores && self.memory + TOLERANCE >= other.memory && self.gpus >= other.gpus
    }
}
