//! How much CPU time the history may spend on looking at cycles.

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// The part of the cycles' own CPU time that a budget earns.
const SHARE_OF_CYCLES: f64 = 0.015;
/// The part of one core that it earns besides, in a pool of up to [`SMALL_POOL`] slots. A larger pool earns less.
const SHARE_OF_A_CORE: f64 = 0.01;
const SMALL_POOL: f64 = 500.0;
/// The most that can be saved up, in seconds.
const MOST_SAVED: f64 = 0.5;

/// CPU seconds. Work may overdraw them, and the next then waits for longer.
pub(super) struct Budget(f64);

impl Default for Budget {
    fn default() -> Self {
        Self(MOST_SAVED)
    }
}

impl Budget {
    /// For a cycle that took so much `cpu`, some `seconds` after the one before it.
    pub fn earn(&mut self, cpu: Duration, seconds: i64, slots: usize) {
        let share = SHARE_OF_A_CORE * (SMALL_POOL / slots.max(1) as f64).min(1.0);
        self.0 = (self.0 + cpu.as_secs_f64() * SHARE_OF_CYCLES + seconds.max(0) as f64 * share).min(MOST_SAVED);
    }

    pub fn allows_work(&self) -> bool {
        self.0 > 0.0
    }

    /// Work that can wait leaves half for that which cannot.
    pub fn has_plenty(&self) -> bool {
        self.0 > MOST_SAVED / 2.0
    }

    /// Pays for what this thread has done since [`thread_time`] gave `start`.
    pub fn pay_since(&mut self, start: f64) {
        self.0 -= thread_time() - start;
    }
}

/// This thread's CPU time so far, in seconds.
pub(super) fn thread_time() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_THREAD);
    usage.map_or(0.0, |usage| (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
