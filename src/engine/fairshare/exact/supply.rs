//! What is left of the free slots, and of the submitters' jobs.

use super::terms::Gain;
use crate::fairshare::sharing::Sharing;

/// What one deal of a cycle leaves for the next.
pub struct Supply {
    /// The free weight that is left. It is an estimate: a slot may suit nobody, or be matched again and again.
    free: f64,
    /// The least that a free slot has been seen to cost.
    pub grain: f64,
    /// By submitter ad, its advertised jobs less its matches.
    jobs_left: Vec<i64>,
    /// By submitter ad, whether it gets no more turns in this cycle.
    pub is_out: Vec<bool>,
}

impl Supply {
    pub fn new<M>(sharing: &Sharing<'_, M>) -> Self {
        let jobs_left: Vec<i64> = sharing.submitters.iter().map(|submitter| submitter.idle_jobs).collect();
        let is_out = jobs_left.iter().map(|jobs| *jobs <= 0).collect();
        Self { free: sharing.pool.free_weight.min(1e15), grain: sharing.pool.least_free_weight, jobs_left, is_out }
    }

    /// Never nothing, so that a slot that the estimate missed is still offered; and the more were missed, the more.
    pub fn pie(&self) -> f64 {
        if self.free > 0.01 { self.free } else { (-self.free / 4.0).max(1.0) }
    }

    /// Books a turn's matches.
    pub fn take(&mut self, submitter: usize, gains: &[Gain]) {
        for gain in gains.iter().filter(|gain| gain.taken > 0.0) {
            self.free -= gain.taken;
            self.grain = self.grain.min(gain.cost);
        }
        self.jobs_left[submitter] -= gains.len() as i64;
        // A job that got no claim is offered again, and must not wake a machine in each turn, or go on for ever.
        let may_repeat = self.free < 0.0 || gains.iter().any(|gain| gain.is_offline);
        self.is_out[submitter] |= may_repeat && self.jobs_left[submitter] <= 0;
    }
}
