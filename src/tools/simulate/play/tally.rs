//! Counts what happens, and sums it up.

use std::collections::{BTreeMap, BTreeSet};

use super::jobs::{Batch, JobId, Jobs};
use super::rules::Rules;
use super::slot::{Claim, ModelSlot};
use super::{JobCounts, Period, Played, Share, Waits, Wakes};
use crate::tools::simulate::groups_of;
use engine::fairshare::Accountant;
use engine::pool::Hold;

const MOST_PERIODS: i64 = 8;

/// Round lengths of periods, in minutes. Beyond them, any number of days will do.
const PERIOD_MINUTES: [i64; 11] = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720];

pub(super) struct Tally {
    start: i64,
    /// Each period's beginning and end.
    periods: Vec<(i64, i64)>,
    /// Parallel to the queues, with core seconds in `cores`.
    used: Vec<Share>,
    /// By size, with the sum in `mean`.
    waits: BTreeMap<i64, Waits>,
    evicted_core_seconds: f64,
    /// Those of the last cycle.
    holds: BTreeSet<Hold>,
    reservations: usize,
    passed_over: usize,
    pub jobs: JobCounts,
    pub cycles: u64,
    pub refused_claims: i64,
}

impl Tally {
    pub fn new(rules: &Rules, queues: usize) -> Self {
        let mut lengths = PERIOD_MINUTES.into_iter().chain((1..).map(|days| days * 1440)).map(|minutes| minutes * 60);
        let length = lengths.find(|length| length * MOST_PERIODS >= rules.end - rules.start).unwrap_or(1);
        let beginnings = (rules.start..rules.end).step_by(length as usize);
        let periods: Vec<_> = beginnings.map(|from| (from, rules.end.min(from + length))).collect();
        Self {
            start: rules.start,
            used: vec![Share { cores: vec![0.0; periods.len()], ..Share::default() }; queues],
            periods,
            waits: BTreeMap::new(),
            evicted_core_seconds: 0.0,
            holds: BTreeSet::new(),
            reservations: 0,
            passed_over: 0,
            jobs: JobCounts::default(),
            cycles: 0,
            refused_claims: 0,
        }
    }

    /// Notes what a cycle holds back, and tells whether that has changed.
    pub fn hold(&mut self, holds: &[Hold]) -> bool {
        let earlier = std::mem::replace(&mut self.holds, holds.iter().cloned().collect());
        // A reservation passes to the next job when the jobs before it have started elsewhere.
        let is_same = |one: &Hold, other: &Hold| match (one, other) {
            (Hold::Reserved(one), Hold::Reserved(other)) => (&one.slot, one.until) == (&other.slot, other.until),
            _ => false,
        };
        for new in self.holds.difference(&earlier).filter(|new| !earlier.iter().any(|old| is_same(old, new))) {
            self.reservations += usize::from(matches!(new, Hold::Reserved(_)));
            self.passed_over += usize::from(matches!(new, Hold::PassedOver { .. }));
        }
        self.holds != earlier
    }

    pub fn start(&mut self, batch: &Batch, job: JobId, now: i64) {
        if !job.has_run {
            self.jobs.started += 1;
            self.used[batch.queue].started += 1;
            self.wait(batch, job.index, 1, now).started += 1;
        }
    }

    /// Notes that `count` jobs, from `index` on, have waited until `now`.
    fn wait(&mut self, batch: &Batch, index: i64, count: i64, now: i64) -> &mut Waits {
        let (first, last) = (now - batch.arrival(index), now - batch.arrival(index + count - 1));
        let waits = self.waits.entry(batch.cores).or_default();
        waits.mean += (first + last) as f64 / 2.0 * count as f64;
        waits.longest = waits.longest.max(first);
        waits
    }

    /// Books a job's run up to `now`.
    pub fn bill(&mut self, claim: &Claim, now: i64) {
        for (used, (from, to)) in self.used[claim.queue].cores.iter_mut().zip(&self.periods) {
            *used += claim.room.cores * (now.min(*to) - claim.run.start.max(*from)).max(0) as f64;
        }
    }

    pub fn evict(&mut self, claim: &Claim, now: i64) {
        self.used[claim.queue].evictions += 1;
        self.evicted_core_seconds += claim.room.cores * (now - claim.run.start) as f64;
    }

    pub fn report(mut self, slots: &[ModelSlot], jobs: &Jobs, accountant: &Accountant, machines: Wakes) -> Played {
        let end = self.periods.last().map_or(self.start, |(_, end)| *end);
        for batch in &jobs.batches {
            batch.never_started().for_each(|(index, count)| self.wait(batch, index, count, end).never_started += count);
        }
        let cores = slots.iter().fold(0.0, |sum, slot| sum + slot.cores);
        let whole = self.used.iter().fold(Share::default(), add);
        let period = |(used, (from, to)): (f64, &(i64, i64))| Period {
            until: to - self.start,
            utilisation: ratio(used, cores * (to - from) as f64),
        };
        let (users, groups) = self.shares(jobs, accountant, total(&whole));
        let finish = |(cores, waits): (&i64, &Waits)| {
            let mean = ratio(waits.mean, (waits.started + waits.never_started) as f64);
            Waits { cores: *cores, mean, ..*waits }
        };
        Played {
            start: self.start,
            seconds: end - self.start,
            cycles: self.cycles,
            cores,
            utilisation: ratio(total(&whole), cores * (end - self.start) as f64),
            jobs: JobCounts {
                queued: jobs.batches.iter().filter(|batch| !batch.job.is_running).map(|batch| batch.arrived).sum(),
                running: slots.iter().map(|slot| slot.claims.len() as i64).sum(),
                idle: jobs.batches.iter().map(Batch::idle).sum(),
                ..self.jobs
            },
            waits: self.waits.iter().map(finish).collect(),
            periods: whole.cores.iter().copied().chain(std::iter::repeat(0.0)).zip(&self.periods).map(period).collect(),
            users,
            groups,
            evictions: whole.evictions,
            evicted_core_hours: self.evicted_core_seconds / 3600.0,
            refused_claims: self.refused_claims,
            reservations: self.reservations,
            passed_over: self.passed_over,
            machines,
        }
    }

    /// Those of the users and of the groups. `whole` is all core seconds used.
    fn shares(&self, jobs: &Jobs, accountant: &Accountant, whole: f64) -> (Vec<Share>, Vec<Share>) {
        let (mut users, mut groups) = (BTreeMap::<&str, Share>::new(), BTreeMap::<&str, Share>::new());
        for (queue, used) in jobs.queues.iter().zip(&self.used) {
            let count = |share: &mut Share| *share = add(std::mem::take(share), used);
            count(users.entry(&queue.charged).or_default());
            groups_of(&accountant.settings().groups, &queue.charged)
                .for_each(|name| count(groups.entry(name).or_default()));
        }
        let finish = |(name, share): (&str, Share)| Share {
            name: name.to_owned(),
            share: ratio(total(&share), whole),
            cores: share.cores.iter().zip(&self.periods).map(|(used, (from, to))| used / (to - from) as f64).collect(),
            ..share
        };
        let with_priority = |share: Share| Share {
            priority: accountant.record(&share.name).map(|record| record.effective_priority()),
            ..share
        };
        (users.into_iter().map(finish).map(with_priority).collect(), groups.into_iter().map(finish).collect())
    }
}

fn add(mut sum: Share, more: &Share) -> Share {
    sum.cores.resize(more.cores.len(), 0.0);
    sum.cores.iter_mut().zip(&more.cores).for_each(|(sum, more)| *sum += more);
    sum.started += more.started;
    sum.evictions += more.evictions;
    sum
}

fn total(share: &Share) -> f64 {
    share.cores.iter().fold(0.0, |sum, used| sum + used)
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
