//! A request's open rows, in the order of their keys.
//!
//! Most come from an order that requests share. The others are first sorted by pre-job rank alone. Rows that tie in it
//! form a *tier*, and the rest of a row's key is worked out only when the better tiers have no candidate left.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::prelude::*;

use super::Readiness;
use super::index::{IndexedSlots, Ranks, RowId, RowSet, Walk};
use super::judge::Judge;
use super::rank::{Key, Score};
use super::slow_clauses::{Expression, PlainEvaluations};
use crate::pool::SlotId;

/// The fewest plain evaluations worth handing to another core.
pub(super) const PARALLEL_SHARE: usize = 64;
/// Sorting the rows costs about as much as this many passes over them.
const TIERS_BEFORE_SORTING: usize = 8;

/// A slot whose whole key is known, and which the judge has yet to confirm.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ranked {
    pub key: Key,
    pub slot: SlotId,
    /// `None` if this request's own match has changed the slot, which the index has not seen since.
    pub row: Option<RowId>,
}

#[derive(Debug, Default)]
pub(super) struct Tiers {
    ranks: Ranks,
    walk: Option<Walk>,
    /// The row that the walk stands at, which is among `ranked`.
    walked_to: Option<RowId>,
    /// The rows that the walk does not meet, and of which only the pre-job rank is known yet.
    unranked: Unranked,
    pub ranked: BinaryHeap<Ranked>,
}

/// Most searches end within the first tier, so the other rows are sorted only when they are needed.
#[derive(Debug, Default)]
struct Unranked {
    rows: Vec<(Score, RowId)>,
    best: Option<Score>,
    tiers_taken: usize,
}

impl Unranked {
    fn new(rows: Vec<(Score, RowId)>) -> Self {
        Self { best: rows.iter().map(|(score, _)| *score).max(), rows, tiers_taken: 0 }
    }

    fn take_best_tier(&mut self) -> Vec<(Score, RowId)> {
        let best = self.best;
        self.tiers_taken += 1;
        if self.tiers_taken <= TIERS_BEFORE_SORTING {
            let tier = self.rows.extract_if(.., |(score, _)| Some(*score) == best).collect();
            self.best = self.rows.iter().map(|(score, _)| *score).max();
            return tier;
        }
        if self.tiers_taken == TIERS_BEFORE_SORTING + 1 {
            self.rows.sort_unstable();
        }
        let tier = self.rows.split_off(self.rows.partition_point(|(score, _)| Some(*score) < best));
        self.best = self.rows.last().map(|(score, _)| *score);
        tier
    }
}

impl Tiers {
    /// `apart` are the open rows that `walk` does not meet.
    pub fn new(
        ranks: Ranks,
        walk: Option<Walk>,
        apart: &RowSet,
        slots: IndexedSlots<'_>,
        judge: &Judge<'_>,
        plain: &mut PlainEvaluations,
    ) -> Self {
        let mut scored = Vec::with_capacity(apart.len());
        let mut unknown = Vec::new();
        for row in apart.iter() {
            match ranks.pre_job(row) {
                Some(score) => scored.push((score, row)),
                None => unknown.push(row),
            }
        }
        if let Some(first) = unknown.first() {
            plain.note(Expression::PreJobRank, slots.row(*first).slot, unknown.len());
            let evaluate = |row| (judge.slot_score(judge.settings.pre_job_rank.as_ref(), slots.slot_of(row)), row);
            scored.par_extend(unknown.into_par_iter().with_min_len(PARALLEL_SHARE).map(evaluate));
        }
        Self { ranks, walk, walked_to: None, unranked: Unranked::new(scored), ranked: BinaryHeap::new() }
    }

    /// Takes the best slot that is left. Its row may have been closed since it was ranked.
    pub fn pop(
        &mut self,
        open: &RowSet,
        slots: IndexedSlots<'_>,
        judge: &Judge<'_>,
        plain: &mut PlainEvaluations,
    ) -> Option<Ranked> {
        if self.walked_to.is_none()
            && let Some(row) = self.walk.as_mut().and_then(|walk| walk.next(open))
            && let Some(key) = self.ranks.key(row, slots.row(row))
        {
            self.walked_to = Some(row);
            self.ranked.push(Ranked { key, slot: slots.row(row).slot, row: Some(row) });
        }
        while self.may_be_beaten() {
            let tier = self.unranked.take_best_tier().into_iter().filter(|(_, row)| open.contains(*row));
            let with_key = |(pre_job, row)| {
                let key = self.key(row, pre_job, slots, judge, plain)?;
                Some(Ranked { key, slot: slots.row(row).slot, row: Some(row) })
            };
            let tier: Vec<Ranked> = tier.filter_map(with_key).collect();
            self.ranked.append(&mut tier.into());
        }
        let best = self.ranked.pop()?;
        self.walked_to.take_if(|row| best.row == Some(*row));
        Some(best)
    }

    /// Whether some unranked row could beat the best ranked one.
    fn may_be_beaten(&self) -> bool {
        let Some(pre_job) = self.unranked.best else { return false };
        // Readiness counts before the pre-job rank, so a slot that is not ready may be beaten by any row.
        self.ranked.peek().is_none_or(|best| best.key.readiness != Readiness::Ready || pre_job >= best.key.pre_job)
    }

    /// A row's key, from the index where it knows; `None` if the row has turned out to be no candidate.
    fn key(
        &self,
        id: RowId,
        pre_job: Score,
        slots: IndexedSlots<'_>,
        judge: &Judge<'_>,
        plain: &mut PlainEvaluations,
    ) -> Option<Key> {
        let row = slots.row(id);
        let ranks = &self.ranks;
        let mut to_evaluate = |expression| {
            plain.note(expression, row.slot, 1);
            slots.slot_of(id)
        };
        let kind = ranks.kind(id, row).or_else(|| judge.test_preemption(to_evaluate(Expression::SlotRank)).ok())?;
        let post_job = judge.settings.post_job_rank.as_ref();
        let preemption = judge.preemption_rank(kind);
        Some(Key {
            readiness: row.readiness,
            pre_job,
            job: ranks.job(id).unwrap_or_else(|| judge.job_score(&to_evaluate(Expression::JobRank).ad)),
            post_job: (ranks.post_job(id))
                .unwrap_or_else(|| judge.slot_score(post_job, to_evaluate(Expression::PostJobRank))),
            kind,
            preemption: (ranks.preemption(id, kind))
                .unwrap_or_else(|| judge.slot_score(preemption, to_evaluate(Expression::PreemptionRank))),
            position: Reverse(row.position),
        })
    }
}
