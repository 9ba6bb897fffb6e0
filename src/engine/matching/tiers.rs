//! A request's rows in order of pre-job rank. The rest of a key is worked out only when its tier is reached.

use std::collections::BinaryHeap;

use fixedbitset::FixedBitSet;
use rayon::prelude::*;

use super::index::Scores;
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
    Own(BinaryHeap<(Score, u32)>),
}

impl Default for Tiers {
    fn default() -> Self {
        Self::Own(BinaryHeap::new())
    }
}

impl Tiers {
    /// Orders `passing`; rows that are not `open` may be left out. `plainly` scores those that the index cannot.
    pub fn new(
        scores: Scores,
        passing: &FixedBitSet,
        open: impl Fn(&usize) -> bool,
        plainly: impl Fn(usize) -> Score + Sync,
    ) -> Self {
        if passing.count_ones(..) * STEPS_PER_ROW > passing.len() && scores.orders(passing) {
            return Self::Shared { scores, next: 0 };
        }
        let (mut scored, mut unknown) = (Vec::new(), Vec::new());
        for row in passing.ones().filter(open) {
            match scores.get(row) {
                Some(score) => scored.push((Score(score), row as u32)),
                None => unknown.push(row),
            }
        }
        scored.par_extend(unknown.into_par_iter().with_min_len(PARALLEL_SHARE).map(|row| (plainly(row), row as u32)));
        Self::Own(scored.into())
    }

    /// Takes the best row that is left, unless its score is below `least`.
    pub fn pop(&mut self, least: Option<Score>, passing: &FixedBitSet) -> Option<(Score, u32)> {
        let reaches = |(score, _): &(Score, u32)| Some(*score) >= least;
        match self {
            Self::Own(heap) => heap.peek().is_some_and(reaches).then(|| heap.pop())?,
            Self::Shared { scores, next } => {
                let rest = scores.order().get(*next..)?;
                *next += rest.iter().take_while(|row| !passing.contains(**row as usize)).count();
                let row = *scores.order().get(*next)?;
                Some((Score(scores.get(row as usize)?), row)).filter(reaches).inspect(|_| *next += 1)
            }
        }
    }
}
