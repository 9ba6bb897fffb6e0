//! Bounds on the evaluation that one request may cause.
//!
//! Each evaluation has a limit of its own, so whether it ends in time depends on its two ads alone: not on the size of
//! the pool, on other requests, or on the order of evaluations. One that passes the limit *runs away*, and is `error`.
//! A request that keeps running away is given up, so that it does not take that long for every slot.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use classad::Ad;

/// An ordinary evaluation takes a few hundred.
const STEPS: usize = 500_000;
/// Reading a list or a chain of comparisons once takes less than one step for each byte of its text.
const STEPS_PER_BYTE: usize = 4;

/// A few slots with an odd attribute must not cost a request the others.
const MOST_RUNAWAYS_OF_REQUEST: usize = 32;
/// A slot whose own expressions run away just does not match. This bounds the time if most slots are like that.
const MOST_RUNAWAYS_OF_SLOTS: usize = 1024;
/// What the index may spend on function calls for one request, for each row. The rest is left to the judge.
const INDEX_STEPS_PER_ROW: usize = 4 * STEPS;

/// The most steps of one evaluation, if its ads and constants are so long.
pub(super) fn max_steps(text_bytes: usize) -> usize {
    STEPS + STEPS_PER_BYTE * text_bytes
}

/// What is counted across evaluations.
#[derive(Default)]
pub(super) enum StepMeter {
    #[default]
    Nothing,
    /// The runaway evaluations of one attempt, by whose expressions took the steps.
    Attempt { of_request: AtomicUsize, of_slots: AtomicUsize },
    /// The steps for each row that the index has taken for one request.
    Index { steps_per_row: AtomicUsize },
}

impl StepMeter {
    pub fn for_attempt() -> Self {
        Self::Attempt { of_request: AtomicUsize::new(0), of_slots: AtomicUsize::new(0) }
    }

    pub fn for_index() -> Self {
        Self::Index { steps_per_row: AtomicUsize::new(0) }
    }

    pub fn note_runaway(&self, at_fault: &Ad) {
        if let Self::Attempt { of_request, of_slots } = self {
            // `Name` tells a slot's ad from a job's. A job that has one too is merely given up later.
            let count = if at_fault.contains("Name") { of_slots } else { of_request };
            count.fetch_add(1, Relaxed);
        }
    }

    /// Whether evaluation may go on. The index's meter first adds these `steps`; the others ignore them.
    ///
    /// Counts only grow, so threads that share evaluations come to the same answer in any order.
    pub fn allows(&self, steps: usize) -> bool {
        match self {
            Self::Nothing => true,
            Self::Attempt { of_request, of_slots } => {
                of_request.load(Relaxed) < MOST_RUNAWAYS_OF_REQUEST && of_slots.load(Relaxed) < MOST_RUNAWAYS_OF_SLOTS
            }
            Self::Index { steps_per_row } => steps_per_row.fetch_add(steps, Relaxed) + steps <= INDEX_STEPS_PER_ROW,
        }
    }
}
