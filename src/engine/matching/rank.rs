//! The key by which candidates are ordered, and its components on one pair.

use std::cmp::Reverse;
use std::sync::LazyLock;

use classad::{Ad, Expr, Value};

use super::judge::{Candidate, Judge, MatchKind};
use super::listed_slot::Position;
use super::{ListedSlot, Readiness};
use crate::pool::attributes::job_ad;

/// One component of a key. It holds a number's bits in a form that orders as the number does, since keys are compared
/// very often.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score(i64);

impl Score {
    /// What one of the negotiator's ranks gives in stock if it is empty or not a number.
    pub const WORST: Self = Self::new(f64::MIN);

    /// `number` must not be NaN.
    pub const fn new(number: f64) -> Self {
        let size = number.abs().to_bits() as i64;
        Self(if number < 0.0 { -size } else { size })
    }

    pub fn get(self) -> f64 {
        let size = f64::from_bits(self.0.unsigned_abs());
        if self.0 < 0 { -size } else { size }
    }

    /// Stock rounds its own ranks to 32 bits, so close values tie.
    pub fn of_negotiator(number: Option<f64>) -> Self {
        number.filter(|number| !number.is_nan()).map_or(Self::WORST, |number| Self::new(f64::from(number as f32)))
    }

    /// A job's `Rank` keeps its precision, and is 0 if it is not a number.
    pub fn of_job(number: Option<f64>) -> Self {
        Self::new(number.filter(|number| !number.is_nan()).unwrap_or(0.0))
    }

    fn number(self) -> Option<f64> {
        (self != Self::WORST).then(|| self.get())
    }
}

/// The candidate with the greatest key wins. Fields compare in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub(super) readiness: Readiness,
    pub(super) pre_job: Score,
    pub(super) job: Score,
    pub(super) post_job: Score,
    pub(super) kind: MatchKind,
    pub(super) preemption: Score,
    /// Ties go to the slot that comes first in the list.
    pub(super) position: Reverse<Position>,
}

impl Key {
    /// What counts before the ranks.
    pub(crate) fn readiness(&self) -> Readiness {
        self.readiness
    }

    /// `NEGOTIATOR_PRE_JOB_RANK`. Like the other ranks, it is `None` where it is not set or not a number.
    pub fn pre_job_rank(&self) -> Option<f64> {
        self.pre_job.number()
    }

    /// The job's `Rank`.
    pub fn job_rank(&self) -> Option<f64> {
        self.job.number()
    }

    /// `NEGOTIATOR_POST_JOB_RANK`.
    pub fn post_job_rank(&self) -> Option<f64> {
        self.post_job.number()
    }

    /// How the slot would be taken.
    pub fn kind(&self) -> MatchKind {
        self.kind
    }

    /// `PREEMPTION_RANK`.
    pub fn preemption_rank(&self) -> Option<f64> {
        self.preemption.number()
    }
}

static NO_JOB: LazyLock<Ad> = LazyLock::new(Ad::new);

impl Judge<'_> {
    /// The job that the negotiator's ranks see.
    pub fn ranked_job(&self) -> &Ad {
        if self.settings.ignore_job_ranks { &NO_JOB } else { &self.request.ad }
    }

    /// The slot that they see. Under `NEGOTIATOR_IGNORE_JOB_RANKS` that is its ad before any match, since stock then
    /// ranks a slot only once in a cycle.
    fn ranked_slot<'s>(&self, listed: &'s ListedSlot, current: &'s Ad) -> &'s Ad {
        if self.settings.ignore_job_ranks { listed.ad_before_matches.as_deref().unwrap_or(&listed.ad) } else { current }
    }

    /// One of the negotiator's ranks for a slot from which no dynamic slot is evicted.
    pub fn slot_score(&self, rank: Option<&Expr>, listed: &ListedSlot) -> Score {
        self.negotiator_score(rank, self.ranked_slot(listed, &listed.ad))
    }

    /// `PREEMPTION_RANK`, where it counts.
    pub fn preemption_rank(&self, kind: MatchKind) -> Option<&Expr> {
        self.settings.preemption_rank.as_ref().filter(|_| kind != MatchKind::Free && !self.settings.ignore_job_ranks)
    }

    fn negotiator_score(&self, rank: Option<&Expr>, slot: &Ad) -> Score {
        let value = rank.map(|rank| classad::evaluate(rank, slot, Some(self.ranked_job()), self.cx));
        Score::of_negotiator(value.as_ref().and_then(Value::as_number))
    }

    /// A job without a `Rank` gets the slot's.
    pub fn job_score(&self, slot: &Ad) -> Score {
        let value = (!self.settings.ignore_job_ranks).then(|| job_ad::RANK.in_either(&self.request.ad, slot, self.cx));
        Score::of_job(value.as_ref().and_then(Value::as_number))
    }

    /// The key of a slot that has passed every test.
    pub fn key_of(&self, listed: &ListedSlot, candidate: &Candidate, position: Position) -> Key {
        self.key(listed, candidate.ad(listed), candidate.kind, position)
    }

    /// The key of a slot that stands as `current`.
    pub fn key(&self, listed: &ListedSlot, current: &Ad, kind: MatchKind, position: Position) -> Key {
        let slot = self.ranked_slot(listed, current);
        Key {
            readiness: listed.mark.readiness,
            pre_job: self.negotiator_score(self.settings.pre_job_rank.as_ref(), slot),
            job: self.job_score(slot),
            post_job: self.negotiator_score(self.settings.post_job_rank.as_ref(), slot),
            kind,
            preemption: self.negotiator_score(self.preemption_rank(kind), slot),
            position: Reverse(position),
        }
    }
}
