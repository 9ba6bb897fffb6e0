//! The time that each submitter and schedd has had in this cycle.

use std::collections::HashMap;
use std::time::Duration;

use tracing::info;

use super::{Report, TimeLimits};
use crate::fairshare::{QueueId, TimeUsed};
use crate::pool::{IdVec, Submitter, SubmitterId};

#[derive(Debug)]
pub(super) struct TimeBudget<'a> {
    limits: TimeLimits,
    submitters: &'a IdVec<SubmitterId, Submitter>,
    by_queue: HashMap<QueueId, Duration>,
    /// By address.
    by_schedd: HashMap<&'a str, Duration>,
}

impl<'a> TimeBudget<'a> {
    pub fn new(limits: TimeLimits, submitters: &'a IdVec<SubmitterId, Submitter>) -> Self {
        Self { limits, submitters, by_queue: HashMap::new(), by_schedd: HashMap::new() }
    }

    fn used_by(&self, queue: QueueId) -> Duration {
        self.by_queue.get(&queue).copied().unwrap_or_default()
    }

    fn used_by_schedd_of(&self, queue: QueueId) -> Duration {
        self.by_schedd.get(self.submitters[queue.submitter].schedd_address.as_str()).copied().unwrap_or_default()
    }

    /// What the queue has used, or `None`, with the reason logged and reported, if it may have no more.
    pub fn check(&self, queue: QueueId, elapsed: Duration, report: &mut Report) -> Option<TimeUsed> {
        let submitter = &self.submitters[queue.submitter];
        let name = &submitter.name;
        let own = self.used_by(queue);
        let of_schedd = self.used_by_schedd_of(queue);
        if own >= self.limits.submitter {
            let most = self.limits.submitter.as_secs();
            info!("  Negotiation with {name} skipped because of time limits:");
            info!("  {} seconds spent on this user, MAX_TIME_PER_USER is {most} secs", own.as_secs());
            report.submitters_out_of_time.insert(name.clone());
        } else if of_schedd >= self.limits.schedd {
            let schedd = submitter.schedd_name.as_ref().unwrap_or(&submitter.schedd_address);
            let spent = of_schedd.as_secs();
            let most = self.limits.schedd.as_secs();
            info!("  Negotiation with {name} skipped because of time limits:");
            info!("  {spent} seconds spent on this schedd ({schedd}), MAX_TIME_PER_SCHEDD is {most} secs");
            report.schedds_out_of_time.insert(schedd.clone());
        } else if elapsed >= self.limits.cycle {
            let most = self.limits.cycle.as_secs();
            info!("  Negotiation with {name} skipped because MAX_TIME_PER_CYCLE of {most} secs exceeded");
        } else {
            return Some(TimeUsed { submitter: own.as_secs() as i64, schedd: of_schedd.as_secs() as i64 });
        }
        None
    }

    /// When a turn that starts at `elapsed` must end.
    pub fn deadline(&self, queue: QueueId, elapsed: Duration) -> Duration {
        let own_left = self.limits.submitter.saturating_sub(self.used_by(queue));
        let schedds_left = self.limits.schedd.saturating_sub(self.used_by_schedd_of(queue));
        self.limits.cycle.min(elapsed + self.limits.turn.min(own_left).min(schedds_left))
    }

    pub fn spend(&mut self, queue: QueueId, time: Duration) {
        *self.by_queue.entry(queue).or_default() += time;
        *self.by_schedd.entry(&self.submitters[queue.submitter].schedd_address).or_default() += time;
    }
}
