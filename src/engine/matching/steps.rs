//! A bound on the evaluation that one submitter's requests may cause in a cycle.
//!
//! Ordinary evaluations end within [`classad::FREE_STEPS`], and count for nothing. Longer ones draw on the
//! submitter's allowance. Once that is spent they are cut off, and a request that keeps causing them is given up.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const STEPS: usize = 100_000_000;
const STEPS_PER_SLOT: usize = 2_000;
/// A few slots with a costly policy must not cost a request the others.
const MOST_REFUSED: usize = 32 * classad::FREE_STEPS;

/// The steps that a submitter has left for long evaluations.
#[derive(Debug)]
pub struct StepAllowance(AtomicUsize);

impl StepAllowance {
    /// For one cycle in a pool of so many slots.
    pub fn new(slots: usize) -> Self {
        Self(AtomicUsize::new(STEPS + STEPS_PER_SLOT * slots))
    }

    fn take(&self, steps: usize) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| Some(left.saturating_sub(steps))).is_ok_and(|left| left >= steps)
    }
}

/// One attempt's use of an allowance. The default has no bound.
#[derive(Default)]
pub(super) struct StepMeter<'a> {
    allowance: Option<&'a StepAllowance>,
    refused: AtomicUsize,
}

impl<'a> StepMeter<'a> {
    pub fn on(allowance: &'a StepAllowance) -> Self {
        Self { allowance: Some(allowance), ..Self::default() }
    }

    /// On the same allowance, with nothing refused yet.
    pub fn afresh(&self) -> Self {
        Self { allowance: self.allowance, ..Self::default() }
    }

    pub fn allows(&self, steps: usize) -> bool {
        if steps > 0 && self.allowance.is_some_and(|allowance| !allowance.take(steps)) {
            self.refused.fetch_add(steps, Relaxed);
            return false;
        }
        self.refused.load(Relaxed) < MOST_REFUSED
    }
}
