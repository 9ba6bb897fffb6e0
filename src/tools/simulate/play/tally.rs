//! Counts what happens, and sums it up.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use engine::fairshare::Accountant;
use engine::plan::Overstay;
use engine::pool::SlotRestriction;

use super::rules::Rules;
use super::{DeviceUse, JobCounts, Period, Played, Share, Waits, Wakes};
use crate::tools::model::schedd::{Batch, JobId, Schedds};
use crate::tools::model::startd::{Claim, DeviceCounts, DeviceKind, Startds};
use crate::tools::simulate::groups_of;

const MOST_PERIODS: i64 = 8;

/// Round lengths of periods, in minutes. Beyond them, any number of days will do.
const PERIOD_MINUTES: [i64; 11] = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720];

pub(super) struct Tally {
    time: Range<i64>,
    periods: Vec<Range<i64>>,
    /// For each of the schedds' queues.
    usage: Vec<Usage>,
    /// By the jobs' cores.
    waits: BTreeMap<i64, WaitSums>,
    evicted_core_seconds: f64,
    /// Those of the last cycle.
    holds: BTreeSet<SlotRestriction>,
    reservations: usize,
    passed_over: usize,
    /// Each by its slot and its start.
    overstays: BTreeSet<(String, i64)>,
    backfilled: i64,
    pub jobs: JobCounts,
    pub cycles: u64,
    pub refused_claims: i64,
    pub wrong_devices: i64,
}

/// What some jobs have had.
#[derive(Clone)]
struct Usage {
    /// In each period.
    core_seconds: Vec<f64>,
    /// In each period.
    device_seconds: BTreeMap<DeviceKind, Vec<f64>>,
    started: i64,
    evictions: i64,
}

/// How long the jobs of one size have waited.
#[derive(Default)]
struct WaitSums {
    started: i64,
    never_started: i64,
    seconds: f64,
    longest: i64,
}

impl Tally {
    pub fn new(rules: &Rules, schedds: &Schedds) -> Self {
        let days = (1..).map(|days| days * 1440);
        let mut lengths = PERIOD_MINUTES.into_iter().chain(days).map(|minutes| minutes * 60);
        let length = lengths.find(|length| length * MOST_PERIODS >= rules.end - rules.start).unwrap_or(1);
        let beginnings = (rules.start..rules.end).step_by(length as usize);
        let periods: Vec<_> = beginnings.map(|from| from..rules.end.min(from + length)).collect();
        Self {
            time: rules.start..rules.end,
            usage: vec![Usage::none(periods.len()); schedds.queues().len()],
            periods,
            waits: BTreeMap::new(),
            evicted_core_seconds: 0.0,
            holds: BTreeSet::new(),
            reservations: 0,
            passed_over: 0,
            overstays: BTreeSet::new(),
            backfilled: 0,
            jobs: JobCounts::default(),
            cycles: 0,
            refused_claims: 0,
            wrong_devices: 0,
        }
    }

    /// Notes what a cycle holds back, and tells whether that has changed.
    pub fn note_holds(&mut self, holds: &[SlotRestriction]) -> bool {
        let earlier = std::mem::replace(&mut self.holds, holds.iter().cloned().collect());
        // A reservation passes to the next job when the jobs before it have started elsewhere.
        let is_same = |one: &SlotRestriction, other: &SlotRestriction| match (one, other) {
            (SlotRestriction::Reserved(one), SlotRestriction::Reserved(other)) => {
                one.slot == other.slot && one.since == other.since
            }
            _ => false,
        };
        for new in self.holds.difference(&earlier).filter(|new| !earlier.iter().any(|old| is_same(old, new))) {
            self.reservations += usize::from(matches!(new, SlotRestriction::Reserved(_)));
            self.passed_over += usize::from(matches!(new, SlotRestriction::PassedOver { .. }));
        }
        self.holds != earlier
    }

    /// Notes a claim for one job. Slots that keep seats give those too, and are not counted.
    pub fn note_single_job(&mut self, slot: &str) {
        let is_its_reservation =
            |hold: &SlotRestriction| matches!(hold, SlotRestriction::Reserved(it) if it.slot == slot);
        self.backfilled += i64::from(self.holds.iter().any(is_its_reservation));
    }

    pub fn note_overstays(&mut self, overstays: &[Overstay]) {
        self.overstays.extend(overstays.iter().map(|each| (each.slot.clone(), each.start)));
    }

    pub fn note_start(&mut self, job: JobId, schedds: &Schedds, now: i64) {
        if !job.has_run {
            let batch = schedds.batch(job.batch);
            self.jobs.started += 1;
            self.usage[batch.queue.position()].started += 1;
            self.note_wait(batch, job.index..job.index + 1, now).started += 1;
        }
    }

    /// Notes that the batch's jobs with these indices have waited until `now`.
    fn note_wait(&mut self, batch: &Batch, indices: Range<i64>, now: i64) -> &mut WaitSums {
        let longest = now - batch.job.arrivals.of_job(indices.start);
        let shortest = now - batch.job.arrivals.of_job(indices.end - 1);
        let sums = self.waits.entry(batch.job.cores as i64).or_default();
        sums.seconds += (longest + shortest) as f64 / 2.0 * length(&indices);
        sums.longest = sums.longest.max(longest);
        sums
    }

    /// Counts the run of the claim's job, up to `now`.
    pub fn add_usage(&mut self, claim: &Claim, schedds: &Schedds, now: i64) {
        let usage = &mut self.usage[schedds.batch(claim.activation.job.batch).queue.position()];
        let in_period = |period: &Range<i64>| (now.min(period.end) - claim.activation.start.max(period.start)).max(0);
        let held = |amount: f64| self.periods.iter().map(move |period| amount * in_period(period) as f64);
        add_to(&mut usage.core_seconds, held(claim.slot.cores));
        for (kind, count) in &claim.slot.devices {
            add_to(usage.device_seconds.entry(kind.clone()).or_default(), held(*count));
        }
    }

    pub fn note_eviction(&mut self, claim: &Claim, schedds: &Schedds, now: i64) {
        self.usage[schedds.batch(claim.activation.job.batch).queue.position()].evictions += 1;
        self.evicted_core_seconds += claim.slot.cores * (now - claim.activation.start) as f64;
    }

    pub fn report(mut self, startds: &Startds, schedds: &Schedds, accountant: &Accountant, machines: Wakes) -> Played {
        for batch in schedds.batches() {
            for indices in batch.never_started() {
                let count = indices.end - indices.start;
                self.note_wait(batch, indices, self.time.end).never_started += count;
            }
        }
        let cores = startds.slots().iter().fold(0.0, |sum, slot| sum + slot.cores);
        let mut whole = Usage::none(self.periods.len());
        let mut by_user: BTreeMap<&str, Usage> = BTreeMap::new();
        let mut by_group: BTreeMap<&str, Usage> = BTreeMap::new();
        for (queue, usage) in schedds.queues().iter().zip(&self.usage) {
            let none = || Usage::none(self.periods.len());
            whole.add(usage);
            by_user.entry(&queue.charged_as).or_insert_with(none).add(usage);
            for group in groups_of(&accountant.settings().groups, &queue.charged_as) {
                by_group.entry(group).or_insert_with(none).add(usage);
            }
        }
        let users = by_user.iter().map(|(name, usage)| Share {
            priority: accountant.record(name).map(|record| record.effective_priority()),
            ..self.share(name, usage, &whole)
        });
        let periods = self.periods.iter().zip(&whole.core_seconds).map(|(period, used)| Period {
            until: period.end - self.time.start,
            utilisation: ratio(*used, cores * length(period)),
        });
        let batches = schedds.batches();
        Played {
            start: self.time.start,
            seconds: self.time.end - self.time.start,
            cycles: self.cycles,
            cores,
            utilisation: ratio(whole.total(), cores * length(&self.time)),
            devices: self.device_use(startds, &whole),
            jobs: JobCounts {
                queued: batches.iter().filter(|batch| !batch.job.is_running).map(|batch| batch.submitted).sum(),
                running: startds.slots().iter().map(|slot| slot.claims.len() as i64).sum(),
                idle: schedds.idle_jobs(),
                ..self.jobs
            },
            waits: self.waits.iter().map(|(cores, sums)| sums.report(*cores)).collect(),
            periods: periods.collect(),
            users: users.collect(),
            groups: by_group.iter().map(|(name, usage)| self.share(name, usage, &whole)).collect(),
            evictions: whole.evictions,
            evicted_core_hours: self.evicted_core_seconds / 3600.0,
            refused_claims: self.refused_claims,
            wrong_devices: self.wrong_devices,
            start_estimates: Default::default(),
            reservations: self.reservations,
            timed_reservations: Vec::new(),
            backfilled: self.backfilled,
            overstays: self.overstays.len(),
            passed_over: self.passed_over,
            machines,
        }
    }

    fn device_use(&self, startds: &Startds, whole: &Usage) -> Vec<DeviceUse> {
        let mut counts = DeviceCounts::new();
        for (kind, count) in startds.slots().iter().flat_map(|slot| &slot.devices) {
            *counts.entry(kind.clone()).or_default() += count;
        }
        let device_use = |(kind, count): (DeviceKind, f64)| {
            let held = whole.device_seconds.get(&kind).map_or(0.0, |periods| periods.iter().sum());
            let utilisation = ratio(held, count * length(&self.time));
            DeviceUse { resource: kind.resource.to_string(), model: kind.model, count, utilisation }
        };
        counts.into_iter().map(device_use).collect()
    }

    fn means<'a>(&'a self, seconds: &'a [f64]) -> impl Iterator<Item = f64> {
        seconds.iter().zip(&self.periods).map(|(used, period)| used / length(period))
    }

    fn share(&self, name: &str, usage: &Usage, whole: &Usage) -> Share {
        let mut devices: BTreeMap<String, Vec<f64>> = BTreeMap::new();
        for (kind, seconds) in &usage.device_seconds {
            add_to(devices.entry(kind.resource.to_string()).or_default(), self.means(seconds));
        }
        Share {
            name: name.to_owned(),
            share: ratio(usage.total(), whole.total()),
            cores: self.means(&usage.core_seconds).collect(),
            devices,
            started: usage.started,
            evictions: usage.evictions,
            priority: None,
        }
    }
}

impl Usage {
    fn none(periods: usize) -> Self {
        Self { core_seconds: vec![0.0; periods], device_seconds: BTreeMap::new(), started: 0, evictions: 0 }
    }

    fn add(&mut self, more: &Self) {
        add_to(&mut self.core_seconds, more.core_seconds.iter().copied());
        for (kind, seconds) in &more.device_seconds {
            add_to(self.device_seconds.entry(kind.clone()).or_default(), seconds.iter().copied());
        }
        self.started += more.started;
        self.evictions += more.evictions;
    }

    /// In core seconds.
    fn total(&self) -> f64 {
        self.core_seconds.iter().fold(0.0, |sum, used| sum + used)
    }
}

impl WaitSums {
    fn report(&self, cores: i64) -> Waits {
        let Self { started, never_started, seconds, longest } = *self;
        Waits { cores, started, never_started, mean: ratio(seconds, (started + never_started) as f64), longest }
    }
}

/// Adds a figure for each period to the sums, which may be none so far.
fn add_to(sums: &mut Vec<f64>, more: impl Iterator<Item = f64>) {
    for (period, figure) in more.enumerate() {
        match sums.get_mut(period) {
            Some(sum) => *sum += figure,
            None => sums.push(figure),
        }
    }
}

fn length(range: &Range<i64>) -> f64 {
    (range.end - range.start) as f64
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
