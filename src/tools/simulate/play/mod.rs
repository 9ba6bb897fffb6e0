//! Many cycles of the real negotiator, against the model of the startds and schedds.

#[cfg(test)]
#[path = "../../../../tests/unit/tools/simulate/play/backfill.rs"]
mod backfill;
mod claiming;
mod clocks;
#[cfg(test)]
#[path = "../../../../tests/unit/tools/simulate/play/devices_and_clocks.rs"]
mod devices_and_clocks;
mod estimates;
mod load;
mod pace;
mod power;
#[cfg(test)]
#[path = "../../../../tests/unit/tools/simulate/play/properties.rs"]
mod properties;
mod report;
mod rules;
mod seats;
mod settle;
mod tally;
#[cfg(test)]
#[path = "../../../../tests/unit/tools/simulate/play/tests.rs"]
pub(crate) mod tests;
#[cfg(test)]
#[path = "../../../../tests/unit/tools/simulate/play/timed.rs"]
mod timed;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use classad::Ad;
use engine::cycle;
use engine::pool::PoolSlot;

use self::estimates::Estimates;
pub use self::estimates::StartEstimates;
use self::pace::ExtraCycles;
use self::power::{MachineId, Power};
pub use self::report::{DeviceUse, JobCounts, Period, Played, Share, Waits, Wakes};
use self::rules::Rules;
pub use self::seats::SeatUse;
use self::seats::SeatWatch;
pub use self::settle::{Settled, settle};
use self::tally::Tally;
use crate::config::{Config, ConfigError};
use crate::tools::image::Scenario;
use crate::tools::model::negotiator::ModelNegotiator;
use crate::tools::model::schedd::{BatchId, Schedds};
use crate::tools::model::startd::{ModelSlotId, Startds};

/// While nothing happens, the time to the next cycle is the time since the last change, divided by this. Only the
/// passing of time can change a decision then, and that is noticed at most a tenth late.
const QUIET_DIVISOR: i64 = 10;

/// What to play. All are in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Script {
    /// How long.
    pub duration: u32,
    /// How long a job without `SimulatedRunTime` runs.
    pub run_time: u32,
    /// How long a machine without `SimulatedWakeTime` takes to wake.
    pub wake_time: u32,
}

/// Plays the pool from its own time on. `progress` is told how many seconds have been played.
pub fn play(scenario: Scenario, script: Script, progress: &dyn Fn(u64)) -> Result<Played, ConfigError> {
    let mut pool = RunningPool::new(scenario, script)?;
    let mut next = pool.rules.start;
    while next < pool.rules.end {
        pool.advance_to(next);
        let record = pool.cycle();
        pool.estimates.ask(&record, &pool.schedds);
        progress(pool.now.abs_diff(pool.rules.start));
        let regular = pool.next_regular_cycle().min(pool.next_cycle_for_seats().unwrap_or(i64::MAX));
        next = pool.advance_to_extra_cycle(regular).unwrap_or(regular);
    }
    pool.advance_to(pool.rules.end);
    Ok(pool.report())
}

/// Reads the knobs that only playing does.
pub(super) fn read_knobs(config: &Config, settings: &cycle::Settings) -> Result<(), ConfigError> {
    Rules::read(config, settings, Script::default(), 0).map(drop)
}

/// What happens between cycles. Those of one second happen in this order, and before its cycle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Submit { batch: BatchId },
    Wake { machine: MachineId },
    Finish { slot: ModelSlotId, claim: u32 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Scheduled {
    time: i64,
    event: Event,
}

/// The model's daemons, and the time that they have reached.
struct RunningPool {
    now: i64,
    rules: Rules,
    negotiator: ModelNegotiator,
    startds: Startds,
    schedds: Schedds,
    power: Power,
    events: BinaryHeap<Reverse<Scheduled>>,
    /// When something last happened, or was matched.
    changed_at: i64,
    /// A job may come to match a slot by the passing of time alone, and for a short while only.
    requirements_read_clock: bool,
    extra_cycles: Option<ExtraCycles>,
    /// Since the last cycle began, a job has arrived, or a slot has been freed, woken or partly claimed.
    may_match_more: bool,
    seats: SeatWatch,
    tally: Tally,
    estimates: Estimates,
}

impl RunningPool {
    fn schedule(&mut self, time: i64, event: Event) {
        self.events.push(Reverse(Scheduled { time, event }));
    }

    fn advance_to(&mut self, time: i64) {
        while let Some(&Reverse(next)) = self.events.peek()
            && next.time <= time
        {
            self.events.pop();
            self.now = next.time;
            self.changed_at = next.time;
            match next.event {
                Event::Submit { batch } => self.submit(batch),
                Event::Wake { machine } => {
                    self.may_match_more = true;
                    self.power.finish_waking(machine, &mut self.startds, self.now);
                }
                Event::Finish { slot, claim } => self.finish(slot, claim),
            }
        }
        self.now = time;
    }

    fn submit(&mut self, batch: BatchId) {
        self.may_match_more = true;
        if self.now >= self.rules.end {
            return;
        }
        let before = self.schedds.batch(batch).submitted;
        if let Some(next) = self.schedds.submit_due(batch, self.now) {
            self.schedule(next, Event::Submit { batch });
        }
        self.estimates.note_submitted(batch, before..self.schedds.batch(batch).submitted);
    }

    fn advertised_slots(&mut self) -> Vec<PoolSlot> {
        self.startds.advertise(&self.rules.startd, &self.rules.collector, self.now)
    }

    fn cycle(&mut self) -> cycle::Record {
        if std::mem::take(&mut self.may_match_more)
            && !self.seats.is_filling
            && let Some(extra_cycles) = &mut self.extra_cycles
        {
            extra_cycles.count(self.now);
        }
        let slots = self.advertised_slots();
        let submitters = self.schedds.submitters();
        let cycle = self.negotiator.run_cycle(slots, submitters, &mut self.schedds, self.now);
        self.tally.cycles += 1;
        self.seats.note_cycle(&cycle.report.reservations, self.now);
        self.tally.note_overstays(cycle.record.run_times.overstays());
        let holds_have_changed = self.tally.note_holds(&cycle.report.restrictions);
        if holds_have_changed || cycle.report.matches > 0 {
            self.changed_at = self.now;
        }
        self.claim_all(cycle.answers.matches);
        for merge in &cycle.report.offline_merges {
            self.merge_into_offline_slot(merge);
        }
        cycle.record
    }

    fn merge_into_offline_slot(&mut self, merge: &Ad) {
        let Some(name) = merge.string("Name") else { return };
        let Some(slot) = self.startds.find(&name, merge.string("StartdIpAddr").as_deref()) else { return };
        self.startds[slot].ad_mut().extend(merge.iter().cloned());
        if let Some((machine, delay)) = self.power.wake(slot) {
            self.schedule(self.now + delay, Event::Wake { machine });
        }
    }

    /// Plays on until an extra cycle is due, and gives its time, unless that is no sooner than the `regular` one.
    fn advance_to_extra_cycle(&mut self, regular: i64) -> Option<i64> {
        let mut time = self.extra_cycles.as_ref()?.earliest(self.now);
        while time < regular.min(self.rules.end) {
            self.advance_to(time);
            self.may_match_more = self.may_match_more && self.schedds.idle_jobs() > 0;
            if self.may_match_more {
                return Some(time);
            }
            time = self.events.peek()?.0.time;
        }
        None
    }

    /// Neither a lull nor the rationing of extra cycles may make a timed reservation late, or its slots slow to fill.
    fn next_cycle_for_seats(&self) -> Option<i64> {
        let Some(prompt) = self.rules.pauses.prompt else {
            let interval = self.rules.pauses.interval.as_secs().max(1);
            let until_change = self.seats.next_change?.abs_diff(self.now).next_multiple_of(interval);
            return Some(self.now.saturating_add_unsigned(until_change));
        };
        let earliest = self.now.saturating_add_unsigned(prompt.period().as_secs().max(1));
        if self.seats.is_filling { Some(earliest) } else { Some(self.seats.next_change?.max(earliest)) }
    }

    /// A multiple of the interval from now.
    fn next_regular_cycle(&self) -> i64 {
        let interval = self.rules.pauses.interval.as_secs().cast_signed().max(1);
        if self.requirements_read_clock && self.schedds.idle_jobs() > 0 {
            return self.now + interval;
        }
        let mut intervals = (self.now - self.changed_at) / QUIET_DIVISOR / interval;
        if let Some(Reverse(next)) = self.events.peek() {
            intervals = intervals.min((next.time - self.now + interval - 1) / interval);
        }
        self.now + interval * intervals.max(1)
    }

    fn report(mut self) -> Played {
        for claim in self.startds.slots().iter().flat_map(|slot| slot.claims.values()) {
            self.tally.add_usage(claim, &self.schedds, self.now);
        }
        let mut accountant = self.negotiator.into_accountant();
        accountant.update_priorities(self.now);
        let played = self.tally.report(&self.startds, &self.schedds, &accountant, self.power.report(&self.startds));
        Played { start_estimates: self.estimates.report(self.now), timed_reservations: self.seats.periods, ..played }
    }
}
