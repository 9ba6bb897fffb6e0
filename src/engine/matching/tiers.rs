//! A request's rows in order of pre-job rank. Rows that tie in it form a *tier*.
//!
//! The rest of a row's key is worked out only when the better tiers have no candidate left.

use std::collections::BinaryHeap;

use rayon::prelude::*;

use super::index::{RowId, RowSet, Scores};
use super::rank::Score;

/// The fewest plain evaluations worth handing to another core.
pub(super) const PARALLEL_SHARE: usize = 64;
/// Ordering a row costs about as much as stepping past this many in an order that is there already.
const STEPS_PER_ROW: usize = 16;

#[derive(Debug)]
pub(super) enum Tiers {
    /// A walk down the order that all requests with these scores share.
    Shared { scores: Scores, next: usize },
    /// The request's own.
    Own(BinaryHeap<(Score, RowId)>),
}

impl Default for Tiers {
    fn default() -> Self {
        Self::Own(BinaryHeap::new())
    }
}

impl Tiers {
    /// Orders `passing`; rows that are not open may be left out. `evaluate` scores those that the index cannot.
    pub fn new(
        scores: Scores,
        passing: &RowSet,
        is_open: impl Fn(RowId) -> bool,
        evaluate: impl Fn(RowId) -> Score + Sync,
    ) -> Self {
        if passing.len() * STEPS_PER_ROW > passing.all_rows() && scores.orders(passing) {
            return Self::Shared { scores, next: 0 };
        }
        let mut scored = Vec::new();
        let mut unknown = Vec::new();
        for row in passing.iter().filter(|row| is_open(*row)) {
            match scores.get(row) {
                Some(score) => scored.push((Score(score), row)),
                None => unknown.push(row),
            }
        }
        scored.par_extend(unknown.into_par_iter().with_min_len(PARALLEL_SHARE).map(|row| (evaluate(row), row)));
        Self::Own(scored.into())
    }

    /// Takes the best row that is left, unless its score is below `least`.
    pub fn pop(&mut self, least: Option<Score>, passing: &RowSet) -> Option<(Score, RowId)> {
        let is_too_low = |score: Score| least.is_some_and(|least| score < least);
        match self {
            Self::Own(heap) => {
                let (score, _) = heap.peek()?;
                if is_too_low(*score) { None } else { heap.pop() }
            }
            Self::Shared { scores, next } => {
                let rest = scores.order().get(*next..)?;
                *next += rest.iter().take_while(|row| !passing.contains(**row)).count();
                let row = *scores.order().get(*next)?;
                let score = Score(scores.get(row)?);
                if is_too_low(score) {
                    return None;
                }
                *next += 1;
                Some((score, row))
            }
        }
    }
}
