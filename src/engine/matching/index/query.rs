//! The questions that a search asks of the index.

use std::cell::LazyCell;
use std::sync::LazyLock;

use classad::{Ad, Expr, Name, Residual, Value};
use fixedbitset::FixedBitSet;

use super::attributes::residual_of;
use super::filter::Effort;
use super::rows::Table;
use super::scores::{Scores, SlotScores};
use super::{Results, formula};
use crate::matching::Offer;
use crate::matching::judge::{Judge, Kind, RANKS_HIGHER, RANKS_NO_LOWER};
use crate::matching::rank::Score;
use crate::matching::search::Shelf;

static RANK: LazyLock<Name> = LazyLock::new(|| Name::new("Rank"));

/// What decides whether, and at what cost, a request may take each row.
#[derive(Debug, Default)]
pub struct Conditions {
    /// The bidder's number among the occupants.
    pub bidder: Option<u32>,
    pub ranks_higher: Scores,
    pub ranks_no_lower: Scores,
    pub preemption_requirements: Scores,
    /// For slots with a consumption policy; each row is in one of these at most.
    pub costs: Vec<Scores>,
}

/// The components of each row's key. `None` is a rank that is the same everywhere.
#[derive(Debug, Default)]
pub struct Ranks {
    pub pre_job: Scores,
    pub job: Option<Scores>,
    pub post_job: Option<Scores>,
    pub preemption: Option<Scores>,
}

/// The index, opened on the offers.
pub struct Query<'a> {
    pub(super) results: &'a mut Results,
    pub(super) table: Table<'a>,
}

impl<'a> Query<'a> {
    pub fn shelf(&self) -> Shelf<'a> {
        Shelf { rows: &self.table.rows.all, offers: self.table.offers }
    }

    pub fn occupied(&self) -> &'a FixedBitSet {
        &self.table.rows.occupied
    }

    /// The rows for which both `Requirements` may hold.
    pub fn passing(&mut self, judge: &Judge<'_>) -> FixedBitSet {
        let rows = self.table.rows;
        let mut plain = rows.live.clone();
        // Judging a free partitionable slot can promise its children, so there nothing may be assumed.
        if judge.budget.rank_only && !judge.policy.pslot_preemption {
            plain.intersect_with(&rows.occupied);
        }
        let mut consuming = plain.clone();
        consuming.intersect_with(&rows.consuming);
        plain.difference_with(&rows.consuming);
        if !plain.is_clear() {
            self.narrow_plain(&mut plain, judge);
        }
        if !consuming.is_clear() {
            self.narrow_consuming(&mut consuming, judge);
            plain.union_with(&consuming);
        }
        plain
    }

    fn narrow_plain(&mut self, rows: &mut FixedBitSet, judge: &Judge<'_>) {
        let (Results { attributes, job_requirements, slot_requirements, .. }, table) = (&mut *self.results, self.table);
        let job = &judge.bid.ad;
        slot_requirements.extend(table, |offer| requirements(offer, false, table));
        // Most requests that fit nowhere are stopped by the slots' clauses, before their own need be looked into.
        let clauses = LazyCell::new(|| job_clauses(job, judge));
        for effort in [Effort::Remembered, Effort::Full] {
            slot_requirements.narrow(rows, (job, judge.cx), effort, attributes, table);
            if rows.is_clear() {
                return;
            }
            job_requirements.narrow(rows, &clauses, effort, attributes, table);
        }
    }

    fn narrow_consuming(&mut self, rows: &mut FixedBitSet, judge: &Judge<'_>) {
        let Results { attributes, job_requirements, consuming_requirements, assets, .. } = &mut *self.results;
        let (job, table) = (&judge.bid.ad, self.table);
        let mut masked = job.clone();
        assets.iter().for_each(|asset| asset.mask(&mut masked));
        consuming_requirements.extend(table, |offer| requirements(offer, true, table));
        let clauses = job_clauses(&masked, judge);
        for effort in [Effort::Remembered, Effort::Full] {
            assets.iter_mut().for_each(|asset| asset.narrow(rows, (job, judge.cx), effort, attributes, table));
            job_requirements.narrow(rows, &clauses, effort, attributes, table);
            consuming_requirements.narrow(rows, (&masked, judge.cx), effort, attributes, table);
        }
    }

    /// As much as the rows in `passing` need.
    pub fn conditions(&mut self, judge: &Judge<'_>, passing: &FixedBitSet) -> Conditions {
        let (results, table, job) = (&mut *self.results, self.table, (&judge.bid.ad, judge.cx));
        let mut conditions = Conditions::default();
        if !passing.is_disjoint(&table.rows.consuming) {
            conditions.costs =
                results.assets.iter_mut().map(|asset| asset.costs(job, &mut results.attributes, table)).collect();
        }
        if !passing.is_disjoint(&table.rows.occupied) {
            let mut truths = |scores: &mut SlotScores| {
                let is_true = |value: &Value| f64::from(u8::from(*value == Value::Boolean(true)));
                scores.of(job, is_true, &mut results.attributes, table)
            };
            let lasting = |condition| {
                move |offer: &Offer| offer.occupant.is_some().then(|| in_lasting_ad(condition, offer, table))
            };
            let policy = judge.policy.preemption_requirements.clone().unwrap_or_else(|| Value::Boolean(true).into());
            conditions.bidder = table.rows.occupants.get(judge.bid.bidder.submitter).copied();
            conditions.ranks_higher = truths(results.ranks_higher.extend(table, lasting(&*RANKS_HIGHER)));
            conditions.ranks_no_lower = truths(results.ranks_no_lower.extend(table, lasting(&*RANKS_NO_LOWER)));
            conditions.preemption_requirements =
                truths(results.preemption_requirements.extend(table, if_occupied(&policy, table)));
        }
        conditions
    }

    /// `preempting` says whether any candidate may be occupied.
    pub fn ranks(&mut self, judge: &Judge<'_>, preempting: bool) -> Ranks {
        let (results, table, policy) = (&mut *self.results, self.table, judge.policy);
        let mut scores = |scores: &mut SlotScores| {
            let score = |value: &Value| Score::of_negotiator(value.as_number()).0;
            scores.of((judge.ranked_job(), judge.cx), score, &mut results.attributes, table)
        };
        let pre_job = policy.pre_job_rank.clone().unwrap_or_else(|| Value::Undefined.into());
        // A slot that keeps the ranks it had before a match is left to the judge.
        let is_current = move |offer: &Offer| !policy.ignore_job_ranks || offer.opening_ad.is_none();
        let in_every = |rank| move |offer: &Offer| is_current(offer).then(|| in_lasting_ad(rank, offer, table));
        let preemption = judge.preemption_rank(Kind::PriorityPreemption).filter(|_| preempting);
        Ranks {
            pre_job: scores(results.pre_job_rank.extend(table, in_every(&pre_job))),
            post_job: (policy.post_job_rank.as_ref())
                .map(|rank| scores(results.post_job_rank.extend(table, in_every(rank)))),
            preemption: preemption.map(|rank| scores(results.preemption_rank.extend(table, if_occupied(rank, table)))),
            job: (!policy.ignore_job_ranks).then(|| self.job_ranks(judge)),
        }
    }

    fn job_ranks(&mut self, judge: &Judge<'_>) -> Scores {
        let (results, table, job) = (&mut *self.results, self.table, &judge.bid.ad);
        let score = |value: &Value| Score::of_job(value.as_number()).0;
        if job.get(&*RANK).is_some() {
            return results.job_rank.of(&residual_of(job, &RANK, judge.cx), score, &mut results.attributes, table);
        }
        let ranks =
            results.slot_rank.extend(table, |offer| Some(residual_of(&offer.lasting_ad(), &RANK, table.lasting)));
        ranks.of((job, judge.cx), score, &mut results.attributes, table)
    }
}

fn job_clauses(job: &Ad, judge: &Judge<'_>) -> Vec<Residual> {
    formula::clauses(classad::specialize(judge.bid.requirements(judge.cx), job, judge.cx))
}

fn in_lasting_ad(expr: &Expr, offer: &Offer, table: Table<'_>) -> Residual {
    classad::specialize(expr, &offer.lasting_ad(), table.lasting)
}

fn requirements(offer: &Offer, consuming: bool, table: Table<'_>) -> Option<Residual> {
    (offer.has_consumption_policy() == consuming).then(|| in_lasting_ad(&offer.requirements, offer, table))
}

fn if_occupied<'a>(expr: &'a Expr, table: Table<'a>) -> impl Fn(&Offer) -> Option<Residual> + Sync + 'a {
    move |offer| offer.occupant.is_some().then(|| classad::specialize(expr, &offer.ad, table.lasting))
}
