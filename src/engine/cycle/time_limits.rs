//! The time that each submitter and schedd has had in this cycle.

use std::collections::HashMap;
use std::time::Duration;

use super::{Report, TimeLimits};
use crate::fairshare::{Seat, TimeUsed};
use crate::pool::Submitter;

#[derive(Debug)]
pub(super) struct TimeBudget<'a> {
    limits: TimeLimits,
    submitters: &'a [Submitter],
    by_seat: HashMap<Seat, Duration>,
    by_schedd: HashMap<&'a str, Duration>,
}

impl<'a> TimeBudget<'a> {
    pub fn new(limits: TimeLimits, submitters: &'a [Submitter]) -> Self {
        Self { limits, submitters, by_seat: HashMap::new(), by_schedd: HashMap::new() }
    }

    /// Time used by the seat, and by its schedd.
    fn used(&self, seat: Seat) -> (Duration, Duration) {
        let schedd = self.by_schedd.get(self.submitters[seat.submitter].schedd_address.as_str());
        (self.by_seat.get(&seat).copied().unwrap_or_default(), schedd.copied().unwrap_or_default())
    }

    /// What the seat has used, or `None`, with the reason logged and reported, if it may have no more.
    pub fn check(&self, seat: Seat, elapsed: Duration, report: &mut Report) -> Option<TimeUsed> {
        let (submitter, limits) = (&self.submitters[seat.submitter], &self.limits);
        let (name, (own, schedds)) = (&submitter.name, self.used(seat));
        if own >= limits.submitter {
            tracing::info!("  Negotiation with {name} skipped because of time limits:");
            let (spent, most) = (own.as_secs(), limits.submitter.as_secs());
            tracing::info!("  {spent} seconds spent on this user, MAX_TIME_PER_USER is {most} secs");
            report.submitters_out_of_time.insert(name.clone());
        } else if schedds >= limits.schedd {
            let schedd = submitter.schedd_name.as_ref().unwrap_or(&submitter.schedd_address);
            tracing::info!("  Negotiation with {name} skipped because of time limits:");
            let (spent, most) = (schedds.as_secs(), limits.schedd.as_secs());
            tracing::info!("  {spent} seconds spent on this schedd ({schedd}), MAX_TIME_PER_SCHEDD is {most} secs");
            report.schedds_out_of_time.insert(schedd.clone());
        } else if elapsed >= limits.cycle {
            let most = limits.cycle.as_secs();
            tracing::info!("  Negotiation with {name} skipped because MAX_TIME_PER_CYCLE of {most} secs exceeded");
        } else {
            return Some(TimeUsed { submitter: own.as_secs() as i64, schedd: schedds.as_secs() as i64 });
        }
        None
    }

    /// When a turn that starts at `elapsed` must end.
    pub fn deadline(&self, seat: Seat, elapsed: Duration) -> Duration {
        let ((own, schedds), limits) = (self.used(seat), &self.limits);
        let left = limits.turn.min(limits.submitter.saturating_sub(own)).min(limits.schedd.saturating_sub(schedds));
        limits.cycle.min(elapsed + left)
    }

    pub fn spend(&mut self, seat: Seat, time: Duration) {
        *self.by_seat.entry(seat).or_default() += time;
        *self.by_schedd.entry(&self.submitters[seat.submitter].schedd_address).or_default() += time;
    }
}
