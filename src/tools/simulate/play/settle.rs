//! Cycles until no further job starts. Meanwhile no job arrives or ends, and a machine that is matched wakes at once.

use std::cmp::Reverse;

use engine::cycle::Record;

use super::{Event, RunningPool, Script};
use crate::config::ConfigError;
use crate::tools::image::Scenario;
use crate::tools::model::schedd::Schedds;

const MOST_CYCLES: u32 = 10_000;
/// Groups take turns at what is left over, so one cycle without a match does not prove that the next has none.
const CYCLES_WITHOUT_MATCH: u32 = 2;
/// Ends the play if matches go on that start no job, such as claims that a startd refuses.
const CYCLES_WITHOUT_START: u32 = 20;
/// Once the cycles have seen so many slots in all, schedds offer in one turn what they would in many.
const SLOTS_AT_REAL_PACE: usize = 50_000;

/// A pool in which all jobs run that can.
pub struct Settled {
    pub schedds: Schedds,
    /// A cycle that started no job.
    pub last_cycle: Record,
}

pub fn settle(scenario: Scenario) -> Result<Settled, ConfigError> {
    let mut pool = RunningPool::new(scenario, Script { duration: MOST_CYCLES, ..Script::default() })?;
    // Only then can `why` tell a job that never fits a claimed slot from one that waits for it.
    pool.rules.collector.serve_whole_slots();
    let mut fewest_idle = pool.schedds.idle_jobs();
    let mut without_match = 0;
    let mut without_start = 0;
    let mut slots_seen = 0;
    loop {
        let last_cycle = pool.cycle();
        let has_woken = pool.wake_matched_machines();
        let idle = pool.schedds.idle_jobs();
        let has_matched = last_cycle.decisions.iter().any(|decision| decision.outcome.matched().is_some());
        without_match = if has_matched { 0 } else { without_match + 1 };
        without_start = if idle < fewest_idle || has_woken { 0 } else { without_start + 1 };
        fewest_idle = fewest_idle.min(idle);
        slots_seen += last_cycle.pool.slots.len();
        pool.now += 1;
        let is_over = without_match >= CYCLES_WITHOUT_MATCH || without_start >= CYCLES_WITHOUT_START;
        if is_over || pool.now >= pool.rules.end {
            return Ok(Settled { schedds: pool.schedds, last_cycle });
        }
        if without_start > 0 || slots_seen >= SLOTS_AT_REAL_PACE {
            pool.schedds.offer_ahead();
        }
    }
}

impl RunningPool {
    /// Drops all other events. Returns whether a machine woke.
    fn wake_matched_machines(&mut self) -> bool {
        let mut has_woken = false;
        for Reverse(scheduled) in self.events.drain() {
            if let Event::Wake { machine } = scheduled.event {
                self.power.finish_waking(machine, &mut self.startds, self.now);
                has_woken = true;
            }
        }
        has_woken
    }
}
