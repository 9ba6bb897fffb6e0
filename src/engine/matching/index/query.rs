//! The questions that a search asks of the index.

use std::cell::LazyCell;

use classad::{Ad, Expr, Residual, Value};
use fixedbitset::FixedBitSet;

use super::attributes::{Job, residual_of};
use super::filter::Effort;
use super::rows::{IndexedSlots, OccupantId, RowSet, Table};
use super::scores::{Scores, SlotScores};
use super::{Results, formula};
use crate::matching::ListedSlot;
use crate::matching::judge::{Judge, MatchKind, RANKS_HIGHER, RANKS_NO_LOWER};
use crate::matching::rank::Score;
use crate::pool::attributes::{job_ad, slot_ad};

/// What decides whether, and at what cost, a request may take each row.
#[derive(Debug, Default)]
pub struct Conditions {
    /// The requester, if it occupies any slot.
    pub requester: Option<OccupantId>,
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

/// The index, opened on the slots.
pub(in crate::matching) struct Query<'a> {
    pub(super) results: &'a mut Results,
    pub(super) table: Table<'a>,
}

impl<'a> Query<'a> {
    pub fn slots(&self) -> IndexedSlots<'a> {
        IndexedSlots { rows: self.table.rows, slots: self.table.slots }
    }

    pub fn occupied(&self) -> &'a RowSet {
        &self.table.rows.occupied
    }

    /// The rows for which both `Requirements` may hold.
    pub fn passing(&mut self, judge: &Judge<'_>) -> RowSet {
        let rows = self.table.rows;
        let mut plain = rows.listed.0.clone();
        // Only an occupied slot can be preempted by rank. But under `ALLOW_PSLOT_PREEMPTION` the free partitionable
        // slots must stay, since the search evicts from those that do not pass.
        if judge.limits.rank_only && !judge.settings.pslot_preemption {
            plain.intersect_with(&rows.occupied.0);
        }
        let mut consuming = plain.clone();
        consuming.intersect_with(&rows.consuming.0);
        plain.difference_with(&rows.consuming.0);
        if !plain.is_clear() {
            self.narrow_plain(&mut plain, judge);
        }
        if !consuming.is_clear() {
            self.narrow_consuming(&mut consuming, judge);
            plain.union_with(&consuming);
        }
        RowSet(plain)
    }

    /// Removes the rows that fail a clause, among slots without a consumption policy.
    fn narrow_plain(&mut self, rows: &mut FixedBitSet, judge: &Judge<'_>) {
        let Results { attributes, job_requirements, slot_requirements, .. } = &mut *self.results;
        let table = self.table;
        let job = job_of(judge);
        slot_requirements.extend(table, |listed| {
            (!listed.has_consumption_policy()).then(|| in_lasting_ad(&listed.requirements, listed, table))
        });
        // Most requests that fit nowhere are stopped by the slots' clauses, before their own need be looked into.
        let clauses = LazyCell::new(|| job_clauses(job.ad, judge));
        for effort in [Effort::Remembered, Effort::Full] {
            slot_requirements.narrow(rows, job, effort, attributes, table);
            if rows.is_clear() {
                return;
            }
            job_requirements.narrow(rows, &clauses, effort, attributes, table);
        }
    }

    /// The same among slots with one, where a row also fails if too little is left.
    fn narrow_consuming(&mut self, rows: &mut FixedBitSet, judge: &Judge<'_>) {
        let Results { attributes, job_requirements, consuming_requirements, assets, .. } = &mut *self.results;
        let table = self.table;
        let job = job_of(judge);
        let mut masked = job.ad.clone();
        for asset in assets.iter() {
            asset.mask(&mut masked);
        }
        consuming_requirements.extend(table, |listed| {
            listed.has_consumption_policy().then(|| in_lasting_ad(&listed.requirements, listed, table))
        });
        let clauses = job_clauses(&masked, judge);
        for effort in [Effort::Remembered, Effort::Full] {
            for asset in assets.iter_mut() {
                asset.narrow(rows, job, effort, attributes, table);
            }
            job_requirements.narrow(rows, &clauses, effort, attributes, table);
            consuming_requirements.narrow(rows, Job { ad: &masked, ..job }, effort, attributes, table);
        }
    }

    /// The costs and the conditions for preemption, each only if some row in `passing` needs it.
    pub fn conditions(&mut self, judge: &Judge<'_>, passing: &RowSet) -> Conditions {
        let results = &mut *self.results;
        let table = self.table;
        let job = job_of(judge);
        let mut conditions = Conditions::default();
        if !passing.0.is_disjoint(&table.rows.consuming.0) {
            conditions.costs =
                results.assets.iter_mut().map(|asset| asset.costs(job, &mut results.attributes, table)).collect();
        }
        if !passing.0.is_disjoint(&table.rows.occupied.0) {
            let mut truths = |scores: &mut SlotScores| {
                let is_true = |value: &Value| f64::from(u8::from(*value == Value::Boolean(true)));
                scores.of(job, is_true, &mut results.attributes, table)
            };
            let lasting = |condition| {
                move |listed: &ListedSlot| listed.occupant.is_some().then(|| in_lasting_ad(condition, listed, table))
            };
            let requirements = judge.settings.preemption_requirements.clone().unwrap_or_else(|| true.into());
            conditions.requester = table.rows.occupants.get(judge.request.requester.submitter).copied();
            conditions.ranks_higher = truths(results.ranks_higher.extend(table, lasting(&*RANKS_HIGHER)));
            conditions.ranks_no_lower = truths(results.ranks_no_lower.extend(table, lasting(&*RANKS_NO_LOWER)));
            conditions.preemption_requirements =
                truths(results.preemption_requirements.extend(table, if_occupied(&requirements, table)));
        }
        conditions
    }

    /// `may_preempt` says whether any candidate may be occupied.
    pub fn ranks(&mut self, judge: &Judge<'_>, may_preempt: bool) -> Ranks {
        let results = &mut *self.results;
        let table = self.table;
        let settings = judge.settings;
        let mut scores = |scores: &mut SlotScores| {
            let score = |value: &Value| Score::of_negotiator(value.as_number()).0;
            scores.of(Job { ad: judge.ranked_job(), cx: judge.cx }, score, &mut results.attributes, table)
        };
        // A slot that keeps the ranks it had before a match is left to the judge.
        let is_current = move |listed: &ListedSlot| !settings.ignore_job_ranks || listed.ad_before_matches.is_none();
        let in_every = |rank| move |listed: &ListedSlot| is_current(listed).then(|| in_lasting_ad(rank, listed, table));
        let pre_job = settings.pre_job_rank.clone().unwrap_or_else(|| Value::Undefined.into());
        let post_job = settings.post_job_rank.as_ref();
        let preemption = judge.preemption_rank(MatchKind::PriorityPreemption).filter(|_| may_preempt);
        Ranks {
            pre_job: scores(results.pre_job_rank.extend(table, in_every(&pre_job))),
            post_job: post_job.map(|rank| scores(results.post_job_rank.extend(table, in_every(rank)))),
            preemption: preemption.map(|rank| scores(results.preemption_rank.extend(table, if_occupied(rank, table)))),
            job: (!settings.ignore_job_ranks).then(|| self.job_ranks(job_of(judge))),
        }
    }

    /// A job without a `Rank` gets the slot's.
    fn job_ranks(&mut self, job: Job<'_>) -> Scores {
        let results = &mut *self.results;
        let table = self.table;
        let score = |value: &Value| Score::of_job(value.as_number()).0;
        if job_ad::RANK.get(job.ad).is_some() {
            let formula = residual_of(job.ad, job_ad::RANK.name(), job.cx);
            return results.job_rank.of(&formula, score, &mut results.attributes, table);
        }
        let own_rank =
            |listed: &ListedSlot| Some(residual_of(&listed.lasting_ad(), slot_ad::RANK.name(), table.lasting));
        results.slot_rank.extend(table, own_rank).of(job, score, &mut results.attributes, table)
    }
}

fn job_of<'j>(judge: &Judge<'j>) -> Job<'j> {
    Job { ad: &judge.request.ad, cx: judge.cx }
}

fn job_clauses(job: &Ad, judge: &Judge<'_>) -> Vec<Residual> {
    formula::clauses(classad::specialize(judge.request.requirements(judge.cx), job, judge.cx))
}

fn in_lasting_ad(expr: &Expr, listed: &ListedSlot, table: Table<'_>) -> Residual {
    classad::specialize(expr, &listed.lasting_ad(), table.lasting)
}

fn if_occupied<'a>(expr: &'a Expr, table: Table<'a>) -> impl Fn(&ListedSlot) -> Option<Residual> + Sync + 'a {
    move |listed| listed.occupant.is_some().then(|| classad::specialize(expr, &listed.ad, table.lasting))
}
