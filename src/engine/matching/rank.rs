//! The key by which candidates are ordered, and its components on one pair.

use std::cmp::{Ordering, Reverse};
use std::sync::LazyLock;

use classad::{Ad, Expr, Value};

use super::bid::evaluate_in_either;
use super::judge::{Judge, Kind};
use super::{Offer, Readiness};

/// One component of a key. It is never NaN, so it has a total order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Score(pub f64);

impl Score {
    /// What one of the negotiator's ranks gives if it is empty or not a number.
    pub const WORST: Self = Self(f64::MIN);

    /// Stock rounds its own ranks to 32 bits, so close values tie.
    pub fn of_negotiator(number: Option<f64>) -> Self {
        number.filter(|number| !number.is_nan()).map_or(Self::WORST, |number| Self(f64::from(number as f32)))
    }

    /// A job's `Rank` keeps its precision, and is 0 if it is not a number.
    pub fn of_job(number: Option<f64>) -> Self {
        Self(number.filter(|number| !number.is_nan()).unwrap_or(0.0))
    }
}

impl Eq for Score {}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The candidate with the greatest key wins. Fields compare in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub readiness: Readiness,
    pub pre_job: Score,
    pub job: Score,
    pub post_job: Score,
    pub kind: Kind,
    pub preemption: Score,
    /// Ties go to the slot that comes first in the list.
    pub position: Reverse<u32>,
}

static NO_JOB: LazyLock<Ad> = LazyLock::new(Ad::new);

impl Judge<'_> {
    /// The job that the negotiator's ranks see.
    pub fn ranked_job(&self) -> &Ad {
        if self.policy.ignore_job_ranks { &NO_JOB } else { &self.bid.ad }
    }

    /// The slot that they see: `current`, but stock ranks a slot only once in a cycle if it ignores the job.
    fn ranked_slot<'o>(&self, offer: &'o Offer, current: &'o Ad) -> &'o Ad {
        if self.policy.ignore_job_ranks { offer.opening_ad.as_ref().unwrap_or(&offer.ad) } else { current }
    }

    /// One of the negotiator's ranks for an offer from which nobody is evicted.
    pub fn offer_score(&self, rank: Option<&Expr>, offer: &Offer) -> Score {
        self.negotiator_score(rank, self.ranked_slot(offer, &offer.ad))
    }

    /// `PREEMPTION_RANK`, where it counts.
    pub fn preemption_rank(&self, kind: Kind) -> Option<&Expr> {
        self.policy.preemption_rank.as_ref().filter(|_| kind != Kind::Free && !self.policy.ignore_job_ranks)
    }

    fn negotiator_score(&self, rank: Option<&Expr>, slot: &Ad) -> Score {
        let value = rank.map(|rank| classad::evaluate(rank, slot, Some(self.ranked_job()), self.cx));
        Score::of_negotiator(value.as_ref().and_then(Value::as_number))
    }

    /// A job without a `Rank` gets the slot's.
    pub fn job_score(&self, slot: &Ad) -> Score {
        let value = (!self.policy.ignore_job_ranks).then(|| evaluate_in_either("Rank", &self.bid.ad, slot, self.cx));
        Score::of_job(value.as_ref().and_then(Value::as_number))
    }

    pub fn key(&self, offer: &Offer, current: &Ad, kind: Kind, position: u32) -> Key {
        let slot = self.ranked_slot(offer, current);
        Key {
            readiness: offer.mark.readiness,
            pre_job: self.negotiator_score(self.policy.pre_job_rank.as_ref(), slot),
            job: self.job_score(slot),
            post_job: self.negotiator_score(self.policy.post_job_rank.as_ref(), slot),
            kind,
            preemption: self.negotiator_score(self.preemption_rank(kind), slot),
            position: Reverse(position),
        }
    }
}
