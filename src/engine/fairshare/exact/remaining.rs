//! What is left of the free slots, and of the submitters' jobs.

use super::MOST_WEIGHT;
use super::turn::MadeMatch;
use crate::fairshare::sharing::Sharing;
use crate::pool::{IdVec, SubmitterId};

/// What the spins for the groups leave to those of the autoregroup stage.
pub struct Remaining {
    /// The free weight that is left. It is an estimate: a slot may suit nobody, or be matched again and again.
    free: f64,
    /// The least that a free slot has been seen to cost.
    pub least_cost: f64,
    /// Each ad's idle jobs, less its matches.
    jobs: IdVec<SubmitterId, i64>,
    /// Whether an ad gets no more turns in this cycle.
    pub is_finished: IdVec<SubmitterId, bool>,
}

impl Remaining {
    pub fn new(sharing: &Sharing<'_>) -> Self {
        let jobs: IdVec<SubmitterId, i64> = sharing.submitters.iter().map(|submitter| submitter.idle_jobs).collect();
        Self {
            free: sharing.pool.free_weight.min(MOST_WEIGHT),
            least_cost: sharing.pool.least_free_weight,
            is_finished: jobs.iter().map(|jobs| *jobs <= 0).collect(),
            jobs,
        }
    }

    /// The weight to divide. Once the estimate is used up this is still at least 1, so that the slots which it missed
    /// are handed out. It grows with the weight matched beyond the estimate, so that many such slots take few spins.
    pub fn pie(&self) -> f64 {
        if self.free > 0.01 { self.free } else { (-self.free / 4.0).max(1.0) }
    }

    /// Takes out a turn's matches.
    pub fn take(&mut self, submitter: SubmitterId, matches: &[MadeMatch]) {
        for made in matches.iter().filter(|made| made.free_weight > 0.0) {
            self.free -= made.free_weight;
            self.least_cost = self.least_cost.min(made.cost);
        }
        self.jobs[submitter] -= matches.len() as i64;
        // A job that got no claim is offered again, and must not wake a machine in each turn, or go on for ever.
        let may_repeat = self.free < 0.0 || matches.iter().any(|made| made.is_offline);
        self.is_finished[submitter] |= may_repeat && self.jobs[submitter] <= 0;
    }
}
