//! Many cycles of the real negotiator, against a model of the startds and schedds.

mod ads;
mod claiming;
mod jobs;
mod load;
mod power;
#[cfg(test)]
#[path = "../../../../tests/unit/tools/simulate/play/properties.rs"]
mod properties;
mod report;
mod rules;
mod schedds;
mod slot;
mod tally;
#[cfg(test)]
#[path = "../../../../tests/unit/tools/simulate/play/tests.rs"]
mod tests;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Mutex, PoisonError};

use self::jobs::Jobs;
use self::power::Power;
pub use self::report::{JobCounts, Period, Played, Share, Waits, Wakes};
use self::rules::Rules;
use self::schedds::ModelSchedds;
use self::slot::{Directory, ModelSlot};
use self::tally::Tally;
use super::{Error, Pool};
use crate::config::{Config, ConfigError};
use engine::cycle::{self, Negotiator, Stopped};
use engine::fairshare::Accountant;
use engine::pool::Snapshot;

/// While nothing happens, cycles are this many times closer together than the lull is old. Only the passing of time
/// can change a decision then, and that is noticed at most a tenth late.
const LULL_DIVISOR: i64 = 10;

/// What to play. All are in seconds.
#[derive(Debug, Clone, Copy)]
pub struct Script {
    /// How long.
    pub duration: u32,
    /// How long a job without `SimulatedRunTime` runs.
    pub run_time: u32,
    /// How long a machine without `SimulatedWakeTime` takes to wake.
    pub wake_time: u32,
}

/// Plays the pool from its own time on. `progress` is told how many seconds have been played.
pub fn play(pool: Pool, script: Script, progress: &dyn Fn(u64)) -> Result<Played, Error> {
    let mut world = load::world(pool, script)?;
    world.play(|world| progress(world.now.abs_diff(world.rules.start)));
    Ok(world.report())
}

/// Reads the knobs that only the model does.
pub(super) fn read_knobs(config: &Config, settings: &cycle::Settings) -> Result<(), ConfigError> {
    Rules::read(config, settings, Script { duration: 0, run_time: 0, wake_time: 0 }, 0).map(drop)
}

/// What happens between cycles. Those of one second happen in this order, and before its cycle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Arrive { batch: usize },
    Wake { machine: usize },
    Finish { slot: usize, claim: u32 },
}

/// The pool as it stands.
struct World {
    now: i64,
    rules: Rules,
    settings: cycle::Settings,
    negotiator: Negotiator,
    accountant: Mutex<Accountant>,
    slots: Vec<ModelSlot>,
    directory: Directory,
    jobs: Jobs,
    power: Power,
    events: BinaryHeap<Reverse<(i64, Event)>>,
    /// When something last happened, or was matched.
    changed_at: i64,
    tally: Tally,
}

impl World {
    fn play(&mut self, mut after_cycle: impl FnMut(&Self)) {
        let mut next = self.rules.start;
        while next < self.rules.end {
            self.advance_to(next);
            self.cycle();
            after_cycle(self);
            next = self.next_cycle();
        }
        self.advance_to(self.rules.end);
    }

    fn schedule(&mut self, time: i64, event: Event) {
        self.events.push(Reverse((time, event)));
    }

    fn advance_to(&mut self, time: i64) {
        while let Some(&Reverse((due, event))) = self.events.peek().filter(|Reverse((due, _))| *due <= time) {
            self.events.pop();
            (self.now, self.changed_at) = (due, due);
            match event {
                Event::Arrive { batch } => self.arrive(batch),
                Event::Wake { machine } => self.power.finish_waking(machine, &mut self.slots, due),
                Event::Finish { slot, claim } => self.finish(slot, claim),
            }
        }
        self.now = time;
    }

    fn arrive(&mut self, batch: usize) {
        if self.now < self.rules.end
            && let Some(next) = self.jobs.admit(batch, self.now)
        {
            self.schedule(next, Event::Arrive { batch });
        }
    }

    fn cycle(&mut self) {
        let mut snapshot = Snapshot { slots: Vec::new(), submitters: self.jobs.submitters() };
        self.slots.iter_mut().for_each(|slot| slot.advertise(&self.rules, self.now, &mut snapshot.slots));
        let mut schedds = ModelSchedds::new(&mut self.jobs);
        let report = self.negotiator.run(&snapshot, &self.settings, &self.accountant, &mut schedds, &Stopped(self.now));
        let grants = schedds.finish();
        self.tally.cycles += 1;
        if self.tally.hold(&report.holds) || report.matches > 0 {
            self.changed_at = self.now;
        }
        self.claim_all(grants);
        for merge in &report.offline_merges {
            let Some(name) = merge.string("Name") else { continue };
            let Some(slot) = self.directory.find(&name, merge.string("StartdIpAddr").as_deref()) else { continue };
            self.slots[slot].ad_mut().extend(merge.iter().cloned());
            if let Some((machine, delay)) = self.power.call(slot) {
                self.schedule(self.now + delay, Event::Wake { machine });
            }
        }
    }

    /// A multiple of the interval from now.
    fn next_cycle(&self) -> i64 {
        let interval = self.rules.interval;
        let in_lull = (self.now - self.changed_at) / LULL_DIVISOR / interval;
        let to_event = self.events.peek().map(|Reverse((due, _))| (due - self.now + interval - 1) / interval);
        self.now + interval * in_lull.min(to_event.unwrap_or(i64::MAX)).max(1)
    }

    fn report(mut self) -> Played {
        for claim in self.slots.iter().flat_map(|slot| slot.claims.values()) {
            self.tally.bill(claim, self.now);
        }
        let mut accountant = self.accountant.into_inner().unwrap_or_else(PoisonError::into_inner);
        accountant.update_priorities(self.now);
        self.tally.report(&self.slots, &self.jobs, &accountant, self.power.report(&self.slots))
    }
}
