//! The search for the fewest machines with which the most jobs start.
//!
//! Each trial adds all machines at once to today's pool, since jobs are then placed otherwise than if they came one by one.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::trials::Trials;
use crate::config::ConfigError;
use crate::tools::machines::MOST_ADDED_SLOTS;

/// A quota that is a fraction of the pool may need several machines before it grows by one job.
const LEAST_STEP: usize = 8;

/// Machines to add. A trial has shown what they start.
pub(super) struct Plan {
    /// For each kind.
    pub counts: Vec<usize>,
    /// The kinds that were found to help, in that order.
    pub order: Vec<usize>,
    /// False if the search ran out of time or reached [`MOST_ADDED_SLOTS`].
    pub is_complete: bool,
}

struct Search<'s, 'a> {
    plan: Plan,
    trials: &'s mut Trials<'a>,
    deadline: Option<Instant>,
    /// For each class of jobs, whether it stayed idle beside spare machines that it fits.
    is_held_back: Vec<bool>,
}

impl Plan {
    pub fn find(trials: &mut Trials<'_>, longest: Option<Duration>) -> Result<Self, ConfigError> {
        let deadline = longest.map(|longest| Instant::now() + longest);
        let kinds = trials.kinds;
        let plan = Self { counts: vec![0; kinds.len()], order: Vec::new(), is_complete: true };
        let classes = trials.idle_by_class(&plan.counts)?.len();
        let mut search = Search { plan, trials, deadline, is_held_back: vec![false; classes] };

        // Jobs that need no device are not to ask for machines that have some.
        let mut preferred: Vec<usize> = (0..kinds.len()).collect();
        preferred.sort_by_key(|kind| kinds[*kind].devices.values().sum::<f64>() as i64);
        // The jobs that one kind starts may have kept others from being offered, so each gain calls for a further round.
        let mut untried = kinds.len();
        for kind in preferred.iter().cycle() {
            if untried == 0 {
                break;
            }
            untried = if search.add(*kind)? { kinds.len() - 1 } else { untried - 1 };
        }
        search.drop_spare_machines()?;
        Ok(search.plan)
    }
}

impl Search<'_, '_> {
    /// Adds machines of one kind for as long as they start jobs. Returns whether any did.
    fn add(&mut self, kind: usize) -> Result<bool, ConfigError> {
        let room = &self.trials.kinds[kind].room;
        let fitting = || (0..room.len()).filter(|class| room[*class] > 0);
        let before = self.plan.counts[kind];
        let idle = self.trials.idle_by_class(&self.plan.counts)?;
        let waiting: i64 = fitting().map(|class| idle[class]).sum();
        if waiting == 0 {
            return Ok(false);
        }
        let estimate = self.trials.kinds[kind].machines_for(&idle);
        let is_promising = fitting().any(|class| idle[class] > 0 && !self.is_held_back[class]);
        let mut more = if is_promising { estimate.ceil() as usize } else { 1 };
        let mut may_fail = is_promising;
        let mut gained = 0;
        let most = self.most(kind);
        while let Some(left) = self.try_with(kind, before.saturating_add(more).min(most))? {
            let gain = idle.iter().sum::<i64>() - left.iter().sum::<i64>();
            let has_helped = gain > gained;
            if has_helped {
                gained = gain;
                self.plan.counts[kind] = before.saturating_add(more).min(most);
                self.is_held_back.fill(false);
            }
            if fitting().all(|class| left[class] == 0) {
                break;
            }
            if !has_helped && !may_fail {
                for class in fitting() {
                    self.is_held_back[class] = true;
                }
                break;
            }
            if before.saturating_add(more) >= most {
                self.plan.is_complete &= !has_helped;
                break;
            }
            may_fail = false;
            more += more.max(LEAST_STEP);
        }
        if gained > 0 {
            if !self.plan.order.contains(&kind) {
                self.plan.order.push(kind);
            }
            let guess = (estimate * gained as f64 / waiting as f64).ceil() as usize;
            self.reduce(kind, before + 1..self.plan.counts[kind], before.saturating_add(guess))?;
        }
        Ok(gained > 0)
    }

    /// How many machines of a kind there may be beside the others.
    fn most(&self, kind: usize) -> usize {
        let slots = |kind: usize| self.trials.kinds[kind].machine.slots().len();
        let added: usize = self.plan.counts.iter().enumerate().map(|(kind, count)| count * slots(kind)).sum();
        self.plan.counts[kind] + MOST_ADDED_SLOTS.saturating_sub(added) / slots(kind)
    }

    /// A later kind may have room for the jobs of an earlier one. Afterwards every machine is needed.
    fn drop_spare_machines(&mut self) -> Result<(), ConfigError> {
        loop {
            let before = self.plan.counts.clone();
            for kind in self.plan.order.clone() {
                let count = self.plan.counts[kind];
                self.reduce(kind, 0..count, count)?;
            }
            if self.plan.counts == before {
                return Ok(());
            }
        }
    }

    /// Takes the least of the `untried` counts that starts as many jobs, if any does. It looks near the `guess` first.
    fn reduce(&mut self, kind: usize, mut untried: Range<usize>, guess: usize) -> Result<(), ConfigError> {
        let mut count = guess.min(untried.end.saturating_sub(1)).max(untried.start);
        let mut step = 1;
        while !untried.is_empty()
            && let Some(left) = self.try_with(kind, count)?
        {
            if left.iter().sum::<i64>() <= self.trials.idle(&self.plan.counts)? {
                self.plan.counts[kind] = count;
                untried.end = count;
                count = count.saturating_sub(step);
            } else {
                untried.start = count + 1;
                count += step;
            }
            step *= 2;
            if !untried.contains(&count) {
                count = untried.start.midpoint(untried.end);
            }
        }
        Ok(())
    }

    /// The idle jobs by class, if the plan had this many machines of one kind. `None` if the time is up.
    fn try_with(&mut self, kind: usize, count: usize) -> Result<Option<Vec<i64>>, ConfigError> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            self.plan.is_complete = false;
            return Ok(None);
        }
        let mut counts = self.plan.counts.clone();
        counts[kind] = count;
        self.trials.idle_by_class(&counts).map(Some)
    }
}
