//! One request's way through its candidates, best first.
//!
//! The index says which rows may pass and estimates the rest; the judge has the last word on each winner. A search
//! lasts for as many of the request's matches as leave its results standing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fixedbitset::FixedBitSet;
use rayon::prelude::*;

use super::bid::Limits;
use super::index::{Conditions, Query, Ranks, Row, Scores};
use super::judge::{Candidate, Failure, Judge, Kind};
use super::rank::{Key, Score};
use super::tiers::{PARALLEL_SHARE, Tiers};
use super::{Offer, Readiness};
use crate::pool::Rejection;

/// After this many slots that the index let through and the judge refused, the rest are tested on all cores.
const PATIENCE: usize = 32;

/// What the index can tell of a row, supposing that both `Requirements` hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Prospect {
    /// It fails, in a way that no rejection mentions.
    Hopeless,
    RefusedByPolicy,
    Unaffordable,
    /// It may be a candidate, of this kind if that is known.
    Open(Option<Kind>),
}

/// The rows and the offers behind them.
#[derive(Clone, Copy)]
pub(super) struct Shelf<'a> {
    pub rows: &'a [Row],
    pub offers: &'a [Offer],
}

impl Shelf<'_> {
    fn offer(&self, row: usize) -> &Offer {
        &self.offers[self.rows[row].offer as usize]
    }
}

/// What is known of one request's candidates.
#[derive(Debug, Default)]
pub struct Search {
    /// The rows for which both `Requirements` may hold.
    passing: FixedBitSet,
    conditions: Conditions,
    ranks: Ranks,
    waiting: Tiers,
    /// Offers by whole key, each with its row unless it has changed.
    ranked: BinaryHeap<(Key, u32, Option<u32>)>,
    /// Offers that this request's own matches have changed, and which the index has not seen since.
    changed: Vec<u32>,
    refusals: usize,
    pub(super) rank_only: bool,
    /// The offer that the last attempt chose, which may still be on the list.
    pub(super) last_winner: Option<u32>,
}

impl Search {
    /// Finds the rows for which both `Requirements` may hold.
    pub(super) fn filter(query: &mut Query<'_>, judge: &Judge<'_>) -> Self {
        Self { passing: query.passing(judge), rank_only: judge.budget.rank_only, ..Self::default() }
    }

    /// Leaves a row to the caller; returns whether it was passing.
    pub(super) fn set_aside(&mut self, row: usize) -> bool {
        let was_passing = self.passing.contains(row);
        self.passing.remove(row);
        was_passing
    }

    /// Orders the rows that may be candidates.
    pub(super) fn rank(&mut self, query: &mut Query<'_>, judge: &Judge<'_>) {
        if self.passing.is_clear() {
            return;
        }
        self.conditions = query.conditions(judge, &self.passing);
        let shelf = query.shelf();
        let is_open = |row: &usize| matches!(self.prospect(*row, &shelf.rows[*row], judge), Prospect::Open(_));
        if !self.passing.ones().any(|row| is_open(&row)) {
            return;
        }
        let preempting = self.passing.intersection(query.occupied()).any(|row| is_open(&row));
        let ranks = query.ranks(judge, preempting);
        let plainly = |row: usize| judge.offer_score(judge.policy.pre_job_rank.as_ref(), shelf.offer(row));
        self.waiting = Tiers::new(ranks.pre_job.clone(), &self.passing, is_open, plainly);
        self.ranks = ranks;
    }

    /// The best candidate that is left, with its offer's number.
    pub(super) fn next(&mut self, shelf: Shelf<'_>, judge: &Judge<'_>) -> Option<(Key, u32, Candidate)> {
        loop {
            self.rank_top_tier(shelf, judge);
            let (key, id, row) = self.ranked.pop()?;
            let row = row.map(|row| row as usize);
            if row.is_some_and(|row| !self.is_open(row, shelf, judge)) {
                continue;
            }
            match (judge.verdict(&shelf.offers[id as usize]), row) {
                (Ok(candidate), _) => {
                    row.inspect(|row| self.passing.remove(*row));
                    return Some((key, id, candidate));
                }
                (Err(Failure::NoMatch), Some(row)) => self.refuse(row, shelf, judge),
                (Err(Failure::NoMatch), None) | (Err(_), Some(_)) => {}
                (Err(_), None) => self.changed.push(id),
            }
        }
    }

    /// Takes back an offer that was matched and stays on the list.
    pub(super) fn reconsider(&mut self, id: u32, position: u32, offer: &Offer, judge: &Judge<'_>) {
        match judge.kind(offer) {
            Ok(kind) => self.ranked.push((judge.key(offer, &offer.ad, kind, position), id, None)),
            Err(_) => self.changed.push(id),
        }
    }

    /// Adds why the slots failed, once [`Self::next`] has found none. One witness is enough for each reason.
    pub(super) fn diagnose(&self, rejection: &mut Rejection, shelf: Shelf<'_>, judge: &Judge<'_>) {
        let examine = |offer: &Offer, rejection: &mut Rejection| {
            judge.verdict(offer).err().into_iter().for_each(|failure| failure.record(rejection));
        };
        for row in self.passing.ones() {
            let is_news = match self.prospect(row, &shelf.rows[row], judge) {
                Prospect::Hopeless => false,
                Prospect::RefusedByPolicy => !rejection.preemption_policy,
                Prospect::Unaffordable => !rejection.submitter_limit,
                Prospect::Open(Some(_)) => {
                    !rejection.submitter_limit
                        || judge.bid.limits == Limits::PerSlot
                        || shelf.offer(row).mark.hold > rejection.hold
                }
                Prospect::Open(None) => true,
            };
            if is_news {
                examine(shelf.offer(row), rejection);
            }
        }
        self.changed.iter().for_each(|id| examine(&shelf.offers[*id as usize], rejection));
    }

    /// Whether a slot that the search has not chosen is too dear. Only those that may be are put before the judge.
    pub(super) fn meets_unaffordable(&self, shelf: Shelf<'_>, judge: &Judge<'_>) -> bool {
        let may_be = |row: &usize| match self.prospect(*row, &shelf.rows[*row], judge) {
            Prospect::Hopeless | Prospect::RefusedByPolicy => false,
            Prospect::Open(Some(_)) => self.cost(*row, &shelf.rows[*row]).is_none(),
            Prospect::Unaffordable | Prospect::Open(None) => true,
        };
        let changed =
            self.changed.iter().chain(self.ranked.iter().filter(|(.., row)| row.is_none()).map(|(_, id, _)| id));
        let offers = self.passing.ones().filter(may_be).map(|row| shelf.offer(row));
        (offers.chain(changed.map(|id| &shelf.offers[*id as usize])))
            .any(|offer| judge.verdict(offer).err() == Some(Failure::SubmitterLimit))
    }

    fn cost(&self, place: usize, row: &Row) -> Option<f64> {
        row.weight.or_else(|| self.conditions.costs.iter().find_map(|costs| costs.get(place)))
    }

    fn is_open(&self, row: usize, shelf: Shelf<'_>, judge: &Judge<'_>) -> bool {
        self.passing.contains(row) && matches!(self.prospect(row, &shelf.rows[row], judge), Prospect::Open(_))
    }

    fn prospect(&self, place: usize, row: &Row, judge: &Judge<'_>) -> Prospect {
        let (conditions, budget) = (&self.conditions, judge.budget);
        let kind = match row.occupant {
            None if budget.rank_only => return Prospect::Hopeless,
            None => Kind::Free,
            Some(occupant) => match conditions.ranks_higher.holds(place) {
                None => return Prospect::Open(None),
                Some(true) => Kind::RankPreemption,
                Some(false) if budget.rank_only || Some(occupant) == conditions.bidder => return Prospect::Hopeless,
                Some(false) => {
                    match (conditions.preemption_requirements.holds(place), conditions.ranks_no_lower.holds(place)) {
                        (Some(false), _) => return Prospect::RefusedByPolicy,
                        (Some(true), Some(false)) => return Prospect::Hopeless,
                        (Some(true), Some(true)) => Kind::PriorityPreemption,
                        (None, _) | (_, None) => return Prospect::Open(None),
                    }
                }
            },
        };
        match self.cost(place, row) {
            Some(cost) if !budget.affords(kind, cost) => Prospect::Unaffordable,
            _ => Prospect::Open(Some(kind)),
        }
    }

    /// Moves waiting rows over until none of them could beat the best ranked one.
    fn rank_top_tier(&mut self, shelf: Shelf<'_>, judge: &Judge<'_>) {
        let to_beat = |(best, ..): &(Key, _, _)| (best.readiness == Readiness::Ready).then_some(best.pre_job);
        while let Some((pre_job, row)) = self.waiting.pop(self.ranked.peek().and_then(to_beat), &self.passing) {
            if let Some(key) = self.key(row as usize, pre_job, shelf, judge) {
                self.ranked.push((key, shelf.rows[row as usize].offer, Some(row)));
            }
        }
    }

    /// A row's key, from the index where it knows; `None` if the row has turned out to be no candidate.
    fn key(&self, row: usize, pre_job: Score, shelf: Shelf<'_>, judge: &Judge<'_>) -> Option<Key> {
        let offer = || shelf.offer(row);
        let kind = match self.prospect(row, &shelf.rows[row], judge) {
            Prospect::Open(kind) if self.passing.contains(row) => kind.or_else(|| judge.kind(offer()).ok())?,
            _ => return None,
        };
        let known = |scores: &Option<Scores>| scores.as_ref()?.get(row).map(Score);
        let preemption = judge.preemption_rank(kind);
        Some(Key {
            readiness: offer().mark.readiness,
            pre_job,
            job: known(&self.ranks.job).unwrap_or_else(|| judge.job_score(&offer().ad)),
            post_job: known(&self.ranks.post_job)
                .unwrap_or_else(|| judge.offer_score(judge.policy.post_job_rank.as_ref(), offer())),
            kind,
            preemption: (preemption.and_then(|_| known(&self.ranks.preemption)))
                .unwrap_or_else(|| judge.offer_score(preemption, offer())),
            position: Reverse(shelf.rows[row].position),
        })
    }

    fn refuse(&mut self, row: usize, shelf: Shelf<'_>, judge: &Judge<'_>) {
        self.passing.remove(row);
        self.refusals += 1;
        if self.refusals == PATIENCE {
            let rest: Vec<usize> = self.passing.ones().collect();
            let disagree = |row: &usize| judge.both_agree(shelf.offer(*row)).is_none();
            let refused: Vec<usize> = rest.into_par_iter().with_min_len(PARALLEL_SHARE).filter(disagree).collect();
            refused.into_iter().for_each(|row| self.passing.remove(row));
        }
    }
}
