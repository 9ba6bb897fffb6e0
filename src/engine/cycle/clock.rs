//! The time as a cycle is given it, and the timing of its parts.

use std::ops::AddAssign;
use std::time::Duration;

/// The time, as a cycle sees it.
pub trait Clock {
    /// Unix seconds when the cycle began: the one reading that expressions and the accountant see.
    fn start(&self) -> i64;

    /// Time passed since then, for time limits and statistics.
    fn elapsed(&self) -> Duration;

    /// User CPU time spent since then, for statistics.
    fn cpu(&self) -> Duration {
        Duration::ZERO
    }
}

/// A clock that stands still at these Unix seconds, so that no time limit is ever reached.
#[derive(Debug, Clone, Copy)]
pub struct Stopped(pub i64);

impl Clock for Stopped {
    fn start(&self) -> i64 {
        self.0
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }
}

/// Wall and CPU time spent on one part of a cycle.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Spent {
    /// By the clock on the wall.
    pub wall: Duration,
    /// In user mode.
    pub cpu: Duration,
}

impl Spent {
    pub(super) fn since(self, earlier: Self) -> Self {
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
