//! What a finished cycle leaves for the daemon to publish.

use std::collections::BTreeSet;
use std::ops::AddAssign;
use std::time::Duration;

use classad::Ad;

use super::Clock;
use super::size::Size;
use crate::fairshare::{Accounts, Statistics};
use crate::pool::{CyclePool, SlotRestriction};

/// Wall and CPU time spent on one part of a cycle.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Spent {
    /// By the clock on the wall.
    pub wall: Duration,
    /// In user mode.
    pub cpu: Duration,
}

/// The outcome of one cycle, beyond the answers that the schedds got.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// Ads to merge into the collector's, in order, for the offline slots that were matched.
    pub offline_merges: Vec<Ad>,
    /// The names of the submitters that had jobs, for their Accounting ads.
    pub submitters: BTreeSet<String>,
    /// What opt-in policies keep back at the end.
    pub restrictions: Vec<SlotRestriction>,
    /// Slots fetched.
    pub total_slots: usize,
    /// Slots left after trimming.
    pub trimmed_slots: usize,
    /// The same, but with groups the pool's size.
    pub candidate_slots: usize,
    /// The addresses of the schedds negotiated with.
    pub active_schedds: BTreeSet<String>,
    /// The submitters negotiated with.
    pub active_submitters: BTreeSet<String>,
    /// The idle jobs of those.
    pub idle_jobs: i64,
    /// Matches made.
    pub matches: usize,
    /// Requests rejected.
    pub rejections: usize,
    /// Rounds of sharing out: one for each group served.
    pub pies: usize,
    /// Their spins.
    pub pie_spins: usize,
    /// Submitters whose conversation failed.
    pub submitters_failed: BTreeSet<String>,
    /// Submitters that used up their time.
    pub submitters_out_of_time: BTreeSet<String>,
    /// Submitters that were refused a slot for their share.
    pub submitters_share_limit: BTreeSet<String>,
    /// Schedds that used up their time, by name.
    pub schedds_out_of_time: BTreeSet<String>,
    /// Accounting and preparing the slots (phase 2).
    pub accounting: Spent,
    /// Sorting submitters and sharing out (phase 3).
    pub sharing: Spent,
    /// Prefetching and the turns (phase 4).
    pub negotiating: Spent,
    /// The part of that spent announcing prefetches.
    pub prefetching: Spent,
}

impl Report {
    /// Before the first turn.
    pub(super) fn new(pool: &CyclePool, size: &Size, accounts: &Accounts) -> Self {
        let listed = pool.listed().count();
        Self {
            submitters: pool.submitters.iter().map(|submitter| submitter.name.clone()).collect(),
            total_slots: pool.slots.len(),
            trimmed_slots: listed,
            candidate_slots: if accounts.settings().groups.in_force() { size.slots } else { listed },
            ..Self::default()
        }
    }

    /// Adds what sharing out found; `spent` covers that and the turns within it.
    pub(super) fn complete(&mut self, statistics: &Statistics, spent: Spent) {
        let statistics = statistics.clone();
        self.active_schedds = statistics.active_schedds;
        self.active_submitters = statistics.active_submitters;
        self.idle_jobs = statistics.idle_jobs;
        self.pies = statistics.pies as usize;
        self.pie_spins = statistics.spins as usize;
        self.submitters_failed = statistics.failed;
        self.submitters_share_limit = statistics.share_limited;
        self.sharing = spent.since(self.negotiating);
    }
}

impl Spent {
    fn since(self, earlier: Self) -> Self {
        Self { wall: self.wall.saturating_sub(earlier.wall), cpu: self.cpu.saturating_sub(earlier.cpu) }
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, more: Self) {
        self.wall += more.wall;
        self.cpu += more.cpu;
    }
}

/// Times consecutive parts of a cycle.
pub(super) struct Stopwatch<'a> {
    clock: &'a dyn Clock,
    last: Spent,
}

impl<'a> Stopwatch<'a> {
    pub fn start(clock: &'a dyn Clock) -> Self {
        Self { clock, last: Spent { wall: clock.elapsed(), cpu: clock.cpu() } }
    }

    /// The time since the start or the last lap.
    pub fn lap(&mut self) -> Spent {
        let earlier = std::mem::replace(self, Self::start(self.clock));
        self.last.since(earlier.last)
    }
}
