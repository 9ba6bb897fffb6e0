//! Naming the clauses that the index cannot evaluate, when they take up most of a cycle.
//!
//! Work is counted in plain evaluations, not in time, so the answer does not depend on the machine.

use classad::{Ad, Expr};
use foldhash::HashMap;

use super::judge::Judge;
use super::{ListedSlot, as_consumed};
use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{SlotId, SlotMap, conjuncts};
use crate::words::{LONGEST_QUOTE, shortened};

/// Finding the clause costs some evaluations too, so fewer than this in one attempt are not looked into.
const FEWEST_IN_ATTEMPT: usize = 16;
/// Fewer in a cycle take a few milliseconds.
const FEWEST_IN_CYCLE: usize = 2000;
// What the rest of a cycle costs, in plain evaluations.
const COST_OF_ATTEMPT: usize = 8;
const COST_OF_SLOT: usize = 2;
const MOST_NAMED: usize = 3;

/// What the plain evaluator was needed for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Expression {
    Requirements,
    ConcurrencyLimits,
    PreemptionRequirements,
    SlotRank,
    PreJobRank,
    JobRank,
    PostJobRank,
    PreemptionRank,
}

/// The plain evaluations of one attempt, besides those of its winner.
#[derive(Debug, Default)]
pub(super) struct PlainEvaluations(Vec<Tally>);

#[derive(Debug)]
struct Tally {
    expression: Expression,
    /// One of the slots that it was evaluated for. For `Requirements`, one that failed.
    example: SlotId,
    count: usize,
}

impl PlainEvaluations {
    pub fn note(&mut self, expression: Expression, example: SlotId, count: usize) {
        match self.0.iter_mut().find(|tally| tally.expression == expression) {
            Some(tally) => tally.count += count,
            None => self.0.push(Tally { expression, example, count }),
        }
    }
}

/// A clause that had to be evaluated slot by slot for one submitter's jobs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlowClause {
    /// Whose jobs.
    pub submitter: String,
    /// Where the clause is written, such as `the job's Requirements`.
    pub source: &'static str,
    /// Its text, which may be shortened.
    pub clause: String,
}

/// One cycle's plain evaluations.
#[derive(Debug, Default)]
pub(super) struct SlowClauses {
    attempts: usize,
    evaluations: HashMap<SlowClause, usize>,
}

impl SlowClauses {
    pub fn note_attempt(&mut self, plain: PlainEvaluations, slots: &SlotMap<ListedSlot>, judge: &Judge<'_>) {
        self.attempts += 1;
        for tally in plain.0.into_iter().filter(|tally| tally.count >= FEWEST_IN_ATTEMPT) {
            if let Some((source, clause)) = clause_of(tally.expression, &slots[&tally.example], judge) {
                let submitter = judge.request.requester.submitter.to_owned();
                let slow = SlowClause { submitter, source, clause: shortened(&clause.to_string(), LONGEST_QUOTE) };
                *self.evaluations.entry(slow).or_default() += tally.count;
            }
        }
    }

    /// The costliest few with their evaluations, if all together have cost more than the rest of the cycle.
    pub fn dominating(&self, slots: usize) -> Vec<(SlowClause, usize)> {
        let rest = COST_OF_ATTEMPT * self.attempts + COST_OF_SLOT * slots;
        if self.evaluations.values().sum::<usize>() < rest.max(FEWEST_IN_CYCLE) {
            return Vec::new();
        }
        let mut all: Vec<_> = self.evaluations.iter().map(|(slow, count)| (slow.clone(), *count)).collect();
        all.sort_unstable_by(|(a, a_count), (b, b_count)| b_count.cmp(a_count).then_with(|| a.cmp(b)));
        all.truncate(MOST_NAMED);
        all
    }
}

/// Where the clause is written, and the clause.
fn clause_of(expression: Expression, listed: &ListedSlot, judge: &Judge<'_>) -> Option<(&'static str, Expr)> {
    let settings = judge.settings;
    let job = &judge.request.ad;
    let slot_rank = || slot_ad::RANK.expr(&listed.ad);
    let (source, clause) = match expression {
        Expression::Requirements => return failing_requirement(listed, judge),
        Expression::ConcurrencyLimits => ("the job's ConcurrencyLimits", job_ad::CONCURRENCY_LIMITS.expr(job)),
        Expression::PreemptionRequirements => ("PREEMPTION_REQUIREMENTS", settings.preemption_requirements.as_ref()),
        Expression::JobRank if let Some(rank) = job_ad::RANK.expr(job) => ("the job's Rank", Some(rank)),
        Expression::JobRank | Expression::SlotRank => ("the slot's Rank", slot_rank()),
        Expression::PreJobRank => ("NEGOTIATOR_PRE_JOB_RANK", settings.pre_job_rank.as_ref()),
        Expression::PostJobRank => ("NEGOTIATOR_POST_JOB_RANK", settings.post_job_rank.as_ref()),
        Expression::PreemptionRank => ("PREEMPTION_RANK", settings.preemption_rank.as_ref()),
    };
    Some((source, clause?.clone()))
}

fn failing_requirement(listed: &ListedSlot, judge: &Judge<'_>) -> Option<(&'static str, Expr)> {
    let slot = &listed.ad;
    let job = as_consumed(slot, &judge.request.ad, judge.cx).unwrap_or(std::borrow::Cow::Borrowed(&judge.request.ad));
    let first_failing = |my: &Ad, target: &Ad| {
        let fails = |clause: &&Expr| classad::evaluate(clause, my, Some(target), judge.cx).as_bool() != Some(true);
        conjuncts(my).into_iter().map(|clause| clause.expr).find(fails).cloned()
    };
    let of_job = first_failing(&job, slot).map(|clause| ("the job's Requirements", clause));
    of_job.or_else(|| first_failing(slot, &job).map(|clause| ("the slot's Requirements", clause)))
}
