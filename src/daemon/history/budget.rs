//! How much CPU time the history may spend on looking at cycles.

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// The part of the cycles' own CPU time that a budget earns.
const SHARE_OF_CYCLES: f64 = 0.01;
/// The part of one core that it earns besides, in a pool of up to [`SMALL_POOL`] slots. A larger pool earns less.
const SHARE_OF_A_CORE: f64 = 0.01;
const SMALL_POOL: f64 = 500.0;
/// For how many seconds a budget has earned before the first cycle.
const HEAD_START: i64 = 50;
/// How many CPU seconds can be saved up, besides what the next piece of work is expected to cost.
const MOST_SAVED: f64 = 0.5;

/// CPU seconds. Work that costs more than was expected overdraws them, and the next then waits for longer.
#[derive(Default)]
pub(super) struct Budget {
    saved: f64,
    expected_cost: f64,
    has_begun: bool,
}

impl Budget {
    /// For a cycle that took so much `cpu`, some `seconds` after the one before it.
    pub fn earn(&mut self, cpu: Duration, seconds: i64, slots: usize) {
        let seconds = if std::mem::replace(&mut self.has_begun, true) { seconds.max(0) } else { HEAD_START };
        let share = SHARE_OF_A_CORE * (SMALL_POOL / slots.max(1) as f64).min(1.0);
        let earned = cpu.as_secs_f64() * SHARE_OF_CYCLES + seconds as f64 * share;
        self.saved = (self.saved + earned).min(MOST_SAVED + self.expected_cost);
    }

    /// Work begins only once so many seconds have been saved for it.
    pub fn expect_cost(&mut self, seconds: f64) {
        self.expected_cost = seconds;
    }

    pub fn allows_work(&self) -> bool {
        self.saved > self.expected_cost
    }

    /// Work that can wait leaves some for that which cannot.
    pub fn has_plenty(&self) -> bool {
        self.saved > self.expected_cost + MOST_SAVED / 2.0
    }

    /// Pays for what this thread has done since [`thread_time`] gave `start`.
    pub fn pay_since(&mut self, start: f64) {
        self.saved -= thread_time() - start;
    }
}

/// This thread's CPU time so far, in seconds.
pub(super) fn thread_time() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_THREAD);
    usage.map_or(0.0, |usage| (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
