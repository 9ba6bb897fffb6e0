//! The estimates that have been given, and what became of their jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::runs::median;
use crate::explain::{Estimate, JobId};

/// So many estimates are kept of each order of forecast, so that frequent short waits do not push out the long ones.
const MOST_OF_AN_ORDER: usize = 500;
/// A submitter's estimates belong to one burst if they are made within this many seconds.
const BURST: i64 = 6 * 3600;
/// A job that starts within this many seconds of its estimate has hardly waited.
const AT_ONCE: i64 = 300;

/// One estimate, and how long its job has waited since.
#[derive(Debug, Clone, PartialEq)]
pub struct Scored {
    pub schedd: Arc<str>,
    pub job: JobId,
    pub estimate: Estimate,
    /// When the job started, or else when it was last known to be idle.
    pub waited_until: i64,
    pub has_started: bool,
    /// Its place in its burst, from 1.
    pub(super) in_burst: u32,
}

/// The recent estimates, by which the next are corrected.
#[derive(Debug, Clone, Default)]
pub struct Scores {
    /// By the order of their forecast, and oldest first.
    orders: BTreeMap<Option<u32>, Vec<Scored>>,
}

/// How good some estimates were.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct StartScore {
    /// How many were given.
    pub estimates: usize,
    /// The job started by its bound.
    pub held: usize,
    /// It started later, or was still idle then.
    pub missed: usize,
    /// It is idle and its bound is still to come, or it has left the queue.
    pub open: usize,
    /// Of `held`, those that started within five minutes.
    pub started_at_once: usize,
    /// `held` as a fraction of `held` and `missed`.
    pub held_fraction: Option<f64>,
    /// The same without those that started at once.
    pub held_fraction_of_waiting: Option<f64>,
    /// The median of the seconds between the likely time and the start, for the jobs that have started.
    pub median_error: Option<i64>,
    /// The median of the seconds that those waited after their estimate.
    pub median_wait: Option<i64>,
}

impl Scored {
    /// An estimate that has just been given.
    pub fn new(schedd: &str, job: JobId, estimate: Estimate) -> Self {
        Self { schedd: schedd.into(), job, waited_until: estimate.made, has_started: false, in_burst: 1, estimate }
    }

    /// Whether both are for one job.
    pub fn is_for_job_of(&self, other: &Self) -> bool {
        self.job == other.job && self.schedd == other.schedd
    }

    /// Forecasts of one order are within a factor of four.
    fn order(&self) -> Option<u32> {
        self.estimate.forecast.map(|seconds| (seconds / 60).max(1).ilog(4))
    }

    /// Whether the bound has held, once that is known.
    pub fn has_held(&self) -> Option<bool> {
        if self.waited_until > self.estimate.bound { Some(false) } else { self.has_started.then_some(true) }
    }

    /// Notes that the job has started. The collector may show a start late, so that may be before the estimate.
    pub fn note_start(&mut self, time: i64) {
        self.waited_until = time.max(self.estimate.made);
        self.has_started = true;
    }
}

impl Scores {
    /// Keeps the newest of `all`, which are oldest first.
    pub fn of(all: Vec<Scored>) -> Self {
        let mut left: BTreeMap<Option<u32>, usize> = BTreeMap::new();
        for scored in &all {
            *left.entry(scored.order()).or_default() += 1;
        }
        let mut scores = Self::default();
        for scored in all {
            let left = left.entry(scored.order()).or_default();
            *left -= 1;
            if *left < MOST_OF_AN_ORDER {
                scores.add(scored);
            }
        }
        scores
    }

    /// Takes in an estimate. They must come oldest first.
    pub fn add(&mut self, mut scored: Scored) {
        let Estimate { made, submitter, .. } = &scored.estimate;
        let is_recent = |earlier: &&Scored| made.saturating_sub(earlier.estimate.made) < BURST;
        let recent = self.orders.values().flat_map(|order| order.iter().rev().take_while(is_recent));
        scored.in_burst = 1 + recent.filter(|earlier| earlier.estimate.submitter == *submitter).count() as u32;
        let order = self.orders.entry(scored.order()).or_default();
        if order.len() == MOST_OF_AN_ORDER {
            order.remove(0);
        }
        order.push(scored);
    }

    /// All that are kept.
    pub fn iter(&self) -> impl Iterator<Item = &Scored> + Clone {
        self.orders.values().flatten()
    }

    /// Those whose jobs are not known to have started.
    pub fn unstarted(&mut self) -> impl Iterator<Item = &mut Scored> {
        self.orders.values_mut().flatten().filter(|scored| !scored.has_started)
    }
}

impl StartScore {
    /// Sums them up.
    pub fn of(all: &[Scored]) -> Self {
        let count = |outcome| all.iter().filter(|scored| scored.has_held() == outcome).count();
        let started = || all.iter().filter(|scored| scored.has_started);
        let wait = |scored: &Scored| scored.waited_until.saturating_sub(scored.estimate.made);
        let error = |scored: &Scored| scored.waited_until.saturating_sub(scored.estimate.likely).saturating_abs();
        let held = count(Some(true));
        let missed = count(Some(false));
        let at_once = started().filter(|scored| scored.has_held() == Some(true) && wait(scored) <= AT_ONCE).count();
        let fraction = |held: usize| (held + missed > 0).then(|| held as f64 / (held + missed) as f64);
        Self {
            estimates: all.len(),
            held,
            missed,
            open: count(None),
            started_at_once: at_once,
            held_fraction: fraction(held),
            held_fraction_of_waiting: fraction(held - at_once),
            median_error: median(started().map(error).collect()),
            median_wait: median(started().map(wait).collect()),
        }
    }
}
