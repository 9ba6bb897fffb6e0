//! The questions that a search asks of the index.

use std::sync::Arc;

use classad::{Ad, BinaryOp, Context, Expr, Residual, Value};

use super::attributes::{Job, residual_of};
use super::excluded::{COST_OF_JUDGING, COST_OF_RANKING, Effort};
use super::filter::Narrowing;
use super::limit_lists::LimitLists;
use super::order::{Ranks, Walk};
use super::preemption::Verdicts;
use super::ranks::SlotScores;
use super::row_set::RowSet;
use super::rows::{IndexedSlots, Members, OccupantId, Row, RowId, Table};
use super::scores::Scores;
use super::stand_ins::{self, Draws};
use super::{Results, formula};
use crate::matching::ListedSlot;
use crate::matching::judge::{Judge, MatchKind, RANKS_HIGHER, RANKS_NO_LOWER};
use crate::matching::rank::Score;
use crate::pool::SubpoolId;
use crate::pool::attributes::{job_ad, slot_ad};

/// The index, opened on the slots for one request.
pub(in crate::matching) struct Query<'a> {
    pub(super) results: &'a mut Results,
    pub(super) table: Table<'a>,
    /// The clauses of the one request that it serves, as slots without and with a consumption policy see them.
    pub(super) plain_clauses: Option<Vec<Residual>>,
    pub(super) consumed_clauses: Option<Vec<Residual>>,
}

impl<'a> Query<'a> {
    pub fn slots(&self) -> IndexedSlots<'a> {
        IndexedSlots { rows: self.table.rows, slots: self.table.slots }
    }

    /// The rows that are on the list.
    pub fn listed(&self) -> RowSet {
        self.table.rows.listed.clone()
    }

    /// Those of them that are in one subpool, if one is given.
    pub fn listed_in(&self, subpool: Option<SubpoolId>) -> RowSet {
        let rows = self.table.rows;
        let Some(subpool) = subpool else { return self.listed() };
        rows.of_subpools.get(subpool).map(|own| own.and(&rows.listed)).unwrap_or_default()
    }

    /// Those of `rows` for which both `Requirements` may hold.
    pub fn passing(&mut self, mut rows: RowSet, judge: &Judge<'_>) -> RowSet {
        self.narrow(&mut rows, &[Effort::Remembered, Effort::FirstRows], judge);
        rows
    }

    /// The same for a caller that will judge all the rows that are left, not only the best.
    pub fn all_passing(&mut self, mut rows: RowSet, judge: &Judge<'_>) -> RowSet {
        self.narrow(&mut rows, &[Effort::Remembered, Effort::Saving(COST_OF_JUDGING)], judge);
        rows
    }

    /// Narrows the `passing` rows further, if that costs less than ranking `count` of them.
    pub fn narrow_before_ranking(&mut self, passing: &mut RowSet, count: usize, judge: &Judge<'_>) {
        if count * COST_OF_RANKING >= self.table.len() {
            self.narrow(passing, &[Effort::Saving(COST_OF_RANKING)], judge);
        }
    }

    /// Looks for the clause for which the judge has refused `row`, and may remove others of `rows` that fail it too.
    /// Returns whether it has found one.
    pub fn learn_from_refusal(&mut self, row: RowId, rows: &mut RowSet, judge: &Judge<'_>) -> bool {
        self.narrow(rows, &[Effort::Refused(row)], judge)
    }

    /// Returns whether a probe has failed.
    fn narrow(&mut self, rows: &mut RowSet, efforts: &[Effort], judge: &Judge<'_>) -> bool {
        let mut consuming = rows.and(&self.table.rows.consuming);
        rows.remove_all(&consuming);
        // A row's clauses are either those of slots with a consumption policy, or the others.
        let may_be_consuming = |wanted: bool| match efforts {
            [Effort::Refused(row)] => consuming.contains(*row) == wanted,
            _ => true,
        };
        let looks_at_consuming = may_be_consuming(true) && !consuming.is_empty();
        let mut has_failed = may_be_consuming(false) && !rows.is_empty() && self.narrow_plain(rows, efforts, judge);
        if looks_at_consuming {
            has_failed |= self.narrow_consuming(&mut consuming, efforts, judge);
        }
        rows.add_all(&consuming);
        has_failed
    }

    /// Among slots without a consumption policy.
    fn narrow_plain(&mut self, rows: &mut RowSet, efforts: &[Effort], judge: &Judge<'_>) -> bool {
        let Results { attributes, job_requirements, slot_requirements, .. } = &mut *self.results;
        let table = self.table;
        let job = job_of(judge);
        slot_requirements
            .extend(table, |listed| (!listed.has_consumption_policy()).then(|| requirements_of(listed, table.lasting)));
        let mut pass = Narrowing { rows, effort: Effort::Remembered, attributes, table, has_failed: false };
        for effort in efforts {
            pass.effort = *effort;
            slot_requirements.narrow(&mut pass, job);
            // Most requests that fit nowhere are stopped by the slots' clauses, before their own need be looked into.
            if pass.is_done() {
                break;
            }
            let clauses = self.plain_clauses.get_or_insert_with(|| job_clauses(&mut pass, job.ad, judge));
            job_requirements.narrow(&mut pass, clauses);
        }
        pass.has_failed
    }

    /// Among slots with one, where a row also fails if too little is left.
    fn narrow_consuming(&mut self, rows: &mut RowSet, efforts: &[Effort], judge: &Judge<'_>) -> bool {
        let Results { attributes, job_requirements, consuming_requirements, assets, .. } = &mut *self.results;
        let table = self.table;
        let job = job_of(judge);
        let mut masked = job.ad.clone();
        for asset in assets.iter() {
            asset.mask(&mut masked);
        }
        consuming_requirements
            .extend(table, |listed| listed.has_consumption_policy().then(|| requirements_of(listed, table.lasting)));
        let mut pass = Narrowing { rows, effort: Effort::Remembered, attributes, table, has_failed: false };
        let clauses = self.consumed_clauses.get_or_insert_with(|| job_clauses(&mut pass, &masked, judge));
        for effort in efforts {
            pass.effort = *effort;
            for asset in assets.iter_mut() {
                asset.narrow(&mut pass, job);
            }
            job_requirements.narrow(&mut pass, clauses);
            consuming_requirements.narrow(&mut pass, Job { ad: &masked, ..job });
        }
        pass.has_failed
    }

    /// What a match with each of `rows` costs. A row is in one of the results at most.
    pub fn costs(&mut self, rows: &RowSet, judge: &Judge<'_>) -> Vec<Scores> {
        let Results { attributes, assets, of_cycle, .. } = &mut *self.results;
        let table = self.table;
        if of_cycle.weights.len() < table.len() {
            of_cycle.weights = std::mem::take(&mut of_cycle.weights).extended(|weights| {
                weights.extend(table.rows.all.raw[weights.len()..].iter().map(|row| row.weight.unwrap_or(f64::NAN)));
            });
        }
        let mut costs = vec![of_cycle.weights.clone()];
        if rows.overlaps(&table.rows.consuming) {
            costs.extend(assets.iter_mut().map(|asset| asset.costs(job_of(judge), attributes, table)));
        }
        costs
    }

    /// For each occupied row, whether its slot prefers the job to the one that it runs.
    pub fn ranks_higher(&mut self, judge: &Judge<'_>) -> Scores {
        self.compare_ranks(&RANKS_HIGHER, |results| &mut results.ranks_higher, judge)
    }

    /// For each occupied row, whether its slot likes the job at least as much as that.
    pub fn ranks_no_lower(&mut self, judge: &Judge<'_>) -> Scores {
        self.compare_ranks(&RANKS_NO_LOWER, |results| &mut results.ranks_no_lower, judge)
    }

    fn compare_ranks(
        &mut self,
        comparison: &Expr,
        choose: fn(&mut RankComparisons) -> &mut SlotScores,
        judge: &Judge<'_>,
    ) -> Scores {
        let table = self.table;
        let formula_of = |listed: &ListedSlot, row: &Row, cx: &dyn Context| {
            row.occupant.map(|_| classad::specialize(comparison, &listed.lasting_ad(), cx))
        };
        let is_true = |value: &Value| f64::from(u8::from(*value == Value::Boolean(true)));
        let scores = choose(&mut self.results.rank_comparisons).extend(table, formula_of);
        scores.of(job_of(judge), is_true, &mut self.results.attributes, table)
    }

    /// The rows that the requester occupies.
    pub fn held_by_requester(&mut self, judge: &Judge<'_>) -> &RowSet {
        let rows = self.table.rows;
        let requester = rows.occupants.get(judge.request.requester.submitter).copied();
        let held = &mut self.results.of_cycle.held;
        if held.occupant != requester {
            *held = Held { occupant: requester, ..Held::default() };
        }
        if requester.is_some() {
            for row in self.table.after(held.covered).map(RowId::from) {
                held.rows.set(row, rows.all[row].occupant == requester);
            }
            held.covered = self.table.len();
        }
        &held.rows
    }

    /// What `requirements`, which is `PREEMPTION_REQUIREMENTS`, says of the claims that `claims_of` gives for each slot.
    pub fn preemption_verdicts<'c>(
        &mut self,
        requirements: &Expr,
        claims_of: impl Fn(&'a ListedSlot, &Row) -> Vec<&'c Ad> + Sync,
        judge: &Judge<'_>,
    ) -> &Verdicts {
        let table = self.table;
        let policy = &mut self.results.of_cycle.preemption_requirements;
        let of_row = |row: RowId| table.slot_at(row.into()).map(|listed| claims_of(listed, &table.rows.all[row]));
        policy.extend(requirements, table, &table.lasting.afresh(), |row| of_row(row).unwrap_or_default());
        policy.verdicts(job_of(judge), &mut self.results.attributes, table)
    }

    /// For a job that computes its concurrency limits from the slot.
    pub fn limit_lists(&mut self, judge: &Judge<'_>) -> Arc<LimitLists> {
        let Results { attributes, of_cycle, .. } = &mut *self.results;
        let table = self.table;
        let limits = Expr::reference(job_ad::CONCURRENCY_LIMITS.name());
        let formula = attributes.specialize(&limits, job_of(judge), None, table);
        if let Some(known) = of_cycle.limit_lists.get(&formula).filter(|known| known.len() == table.len()) {
            return Arc::clone(known);
        }
        let values = attributes.evaluate(&formula, &Members::Run(table.after(0)), table);
        let lists = Arc::new(LimitLists::new(&values, table.len()));
        *of_cycle.limit_lists.entry(formula, table.len() * LimitLists::BYTES_PER_ROW) = Arc::clone(&lists);
        lists
    }

    /// `ranks_higher` is needed only if some candidate may be occupied.
    pub fn ranks(&mut self, ranks_higher: Option<Scores>, judge: &Judge<'_>) -> Ranks {
        let Results { attributes, pre_job_rank, post_job_rank, of_cycle, .. } = &mut *self.results;
        let table = self.table;
        let settings = judge.settings;
        let mut scores = |scores: &mut SlotScores| {
            let score = |value: &Value| Score::of_negotiator(value.as_number()).get();
            scores.of(Job { ad: judge.ranked_job(), cx: judge.cx }, score, attributes, table)
        };
        // A slot that keeps the ranks it had before a match is left to the judge.
        let is_current = move |listed: &ListedSlot| !settings.ignore_job_ranks || listed.ad_before_matches.is_none();
        let in_every = |rank, name| {
            move |listed: &ListedSlot, _: &Row, cx: &dyn Context| {
                is_current(listed).then(|| rank_in(rank, &listed.lasting_ad(), name, cx))
            }
        };
        let if_occupied = |rank| {
            move |listed: &ListedSlot, row: &Row, cx: &dyn Context| {
                row.occupant.map(|_| preemption_rank_in(rank, &listed.ad, cx))
            }
        };
        let pre_job = settings.pre_job_rank.as_ref();
        let post_job = settings.post_job_rank.as_ref();
        Ranks {
            pre_job: pre_job.map(|rank| scores(pre_job_rank.extend(table, in_every(rank, "pre-job")))),
            post_job: post_job.map(|rank| scores(post_job_rank.extend(table, in_every(rank, "post-job")))),
            preemption: judge.preemption_rank(MatchKind::PriorityPreemption).map(|rank| match ranks_higher {
                Some(_) => scores(of_cycle.preemption_rank.extend(table, if_occupied(rank))),
                None => Scores::default(),
            }),
            ranks_higher: ranks_higher.unwrap_or_default(),
            job: (!settings.ignore_job_ranks).then(|| self.job_ranks(judge)),
        }
    }

    /// A job without a `Rank` gets the slot's.
    pub fn job_ranks(&mut self, judge: &Judge<'_>) -> Scores {
        let job = job_of(judge);
        let results = &mut *self.results;
        let table = self.table;
        let score = |value: &Value| Score::of_job(value.as_number()).get();
        let rank = Expr::reference(job_ad::RANK.name());
        if job_ad::RANK.get(job.ad).is_some() {
            let formula = results.attributes.specialize(&rank, job, Some(Draws::for_rank("job")), table);
            return results.job_rank.of(&formula, score, &mut results.attributes, table);
        }
        let own_rank = |listed: &ListedSlot, _: &Row, cx: &dyn Context| match slot_ad::RANK.get(&listed.ad) {
            Some(_) => Some(rank_in(&rank, &listed.lasting_ad(), "job", cx)),
            None => Some(Residual::Constant(Value::Undefined)),
        };
        results.slot_rank.extend(table, own_rank).of(job, score, &mut results.attributes, table)
    }

    /// A way through most of the `open` rows, best first, if other requests have had the same `ranks`.
    pub fn walk(&mut self, ranks: &Ranks, open: &RowSet) -> Option<Walk> {
        self.results.of_cycle.orders.walk(ranks, open, self.table.rows)
    }

    /// Those of `rows` whose slot may rank the job above what `lowest_of` gives for it.
    pub fn ranking_above(
        &mut self,
        rows: &RowSet,
        lowest_of: impl Fn(&Row) -> f64 + Sync,
        judge: &Judge<'_>,
    ) -> RowSet {
        let table = self.table;
        let binary = |op, left, right: Value| Residual::Binary(op, Box::new(left), Box::new(Residual::Constant(right)));
        let scores = self.results.rank_comparisons.ranks_above_lowest.extend(table, |listed, row, cx| {
            slot_ad::RANK.get(&listed.ad)?;
            let rank = residual_of(&listed.lasting_ad(), slot_ad::RANK.name(), cx);
            Some(binary(BinaryOp::Greater, binary(BinaryOp::Elvis, rank, 0.0.into()), lowest_of(row).into()))
        });
        let is_false = |value: &Value| f64::from(u8::from(*value == Value::Boolean(false)));
        rows.clone().without(&scores.of(job_of(judge), is_false, &mut self.results.attributes, table).holding())
    }
}

/// A slot's `Rank` for a job, against those of the jobs that it runs.
#[derive(Debug, Default)]
pub(super) struct RankComparisons {
    ranks_higher: SlotScores,
    ranks_no_lower: SlotScores,
    ranks_above_lowest: SlotScores,
}

impl RankComparisons {
    /// Drops what does not hold in the next cycle.
    pub fn end_cycle(&mut self) {
        let Self { ranks_higher, ranks_no_lower, ranks_above_lowest } = self;
        for scores in [ranks_higher, ranks_no_lower, ranks_above_lowest] {
            scores.end_cycle();
        }
    }
}

/// The rows of one occupant, among the first `covered`.
#[derive(Debug, Default)]
pub(super) struct Held {
    occupant: Option<OccupantId>,
    covered: usize,
    rows: RowSet,
}

fn job_of<'j>(judge: &Judge<'j>) -> Job<'j> {
    Job { ad: &judge.request.ad, cx: judge.cx }
}

fn job_clauses(pass: &mut Narrowing<'_>, ad: &Ad, judge: &Judge<'_>) -> Vec<Residual> {
    let requirements = judge.request.requirements(judge.cx);
    formula::clauses(pass.attributes.specialize(requirements, Job { ad, cx: judge.cx }, None, pass.table))
}

fn requirements_of(listed: &ListedSlot, cx: &dyn Context) -> Residual {
    classad::specialize(&listed.requirements.without_keeping(cx), &listed.lasting_ad(), cx)
}

fn rank_in(rank: &Expr, slot: &Ad, name: &'static str, cx: &dyn Context) -> Residual {
    let mut draws = Draws::for_rank(name);
    classad::specialize_with(rank, slot, cx, &mut |call| draws.stand_in(call, slot, cx))
}

fn preemption_rank_in(rank: &Expr, slot: &Ad, cx: &dyn Context) -> Residual {
    let mut draws = Draws::for_rank("preemption");
    classad::specialize_with(rank, slot, cx, &mut |call| {
        draws.stand_in(call, slot, cx).or_else(|| stand_ins::usage(call, slot, cx))
    })
}
