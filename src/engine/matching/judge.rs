//! The tests that make a slot a candidate for a request, on one pair, with the plain evaluator.

use std::sync::{Arc, LazyLock};

use classad::{Ad, Attribute, BinaryOp, Context, Expr, Value};

use super::bid::{Bid, Limits, evaluate_in_either};
use super::eviction::{Eviction, Family};
use super::maximum::Price;
use super::{LimitCounts, Offer, Policy, charged_weight};
use crate::pool::{Allowance, Hold, Rejection};

/// How a slot would be taken. Greater is preferred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// From another submitter, because `PREEMPTION_REQUIREMENTS` allows it.
    PriorityPreemption = 0,
    /// From a job that the slot ranks lower.
    RankPreemption = 1,
    /// From nobody.
    Free = 2,
}

/// What the submitter may still spend in this turn.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    /// The share is used up, and only rank preemption is left.
    pub rank_only: bool,
    /// For free slots.
    pub free: Allowance,
    /// For all slots.
    pub total: Allowance,
}

impl Budget {
    pub(super) fn affords(&self, kind: Kind, cost: f64) -> bool {
        match kind {
            Kind::Free => self.free.fits(cost),
            Kind::PriorityPreemption => self.total.fits(cost),
            Kind::RankPreemption => true,
        }
    }
}

/// A slot that passed every test.
#[derive(Debug, Clone)]
pub struct Candidate {
    /// How it would be taken.
    pub kind: Kind,
    /// What the submitter would be charged.
    pub cost: f64,
    /// With a consumption policy, its assets as the match would leave them.
    pub(super) deduction: Vec<Attribute>,
    pub(super) eviction: Option<Eviction>,
    /// The schedd must not fill what the job leaves of the slot.
    pub(super) is_for_one_job: bool,
}

impl Candidate {
    /// The ad that is ranked and sent: the offer's, with the resources of any evicted slots.
    pub(super) fn ad<'a>(&'a self, offer: &'a Offer) -> &'a Ad {
        self.eviction.as_ref().map_or(&offer.ad, |eviction| &eviction.enlarged)
    }
}

/// The first test that a slot failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Failure {
    /// One of those that the rejection's wording does not tell apart.
    NoMatch,
    PreemptionPolicy,
    SubmitterLimit,
    ConcurrencyLimit(String),
    Held(Arc<Hold>),
}

impl Failure {
    pub fn record(self, rejection: &mut Rejection) {
        match self {
            Self::NoMatch => {}
            Self::PreemptionPolicy => rejection.preemption_policy = true,
            Self::SubmitterLimit => rejection.submitter_limit = true,
            Self::Held(hold) => rejection.hold = rejection.hold.take().max(Some(hold)),
            Self::ConcurrencyLimit(name) => {
                if let Err(place) = rejection.concurrency_limits.binary_search(&name) {
                    rejection.concurrency_limits.insert(place, name);
                }
            }
        }
    }
}

/// The slot prefers the new job to the one it has.
pub(super) static RANKS_HIGHER: LazyLock<Expr> = LazyLock::new(|| compare_ranks(BinaryOp::Greater));
/// The slot likes the new job at least as much.
pub(super) static RANKS_NO_LOWER: LazyLock<Expr> = LazyLock::new(|| compare_ranks(BinaryOp::GreaterOrEqual));

fn compare_ranks(op: BinaryOp) -> Expr {
    Expr::parse(format!("MY.Rank {} MY.CurrentRank", op.symbol())).expect("fixed text")
}

/// Everything that one attempt's tests depend on, but the slot.
#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    pub policy: &'a Policy,
    pub counts: &'a LimitCounts,
    pub bid: &'a Bid<'a>,
    pub budget: &'a Budget,
    pub cx: &'a dyn Context,
}

impl Judge<'_> {
    /// Puts a slot through all the tests, in stock's order.
    pub fn verdict(&self, offer: &Offer) -> Result<Candidate, Failure> {
        if !self.can_reach(offer) {
            return Err(Failure::NoMatch);
        }
        let amounts = self.both_agree(offer).ok_or(Failure::NoMatch)?;
        self.afford(offer, self.kind(offer)?, &amounts, None)
    }

    /// The same for a partitionable slot whose dynamic slots may be evicted to make room.
    ///
    /// As in stock, the evicted ones stay promised even if the slot does not win.
    pub fn verdict_with_eviction(
        &self,
        offer: &Offer,
        family: &mut Family,
        may_fit_as_it_is: bool,
    ) -> Result<Candidate, Failure> {
        if !self.can_reach(offer) {
            return Err(Failure::NoMatch);
        }
        if may_fit_as_it_is && let Some(amounts) = self.both_agree(offer) {
            return self.afford(offer, self.kind(offer)?, &amounts, None);
        }
        if offer.mark.hold.is_some() {
            return Err(Failure::NoMatch);
        }
        let (kind, eviction) = family.make_room(offer, self).ok_or(Failure::NoMatch)?;
        let claims = eviction.claims.clone();
        let amounts = match &offer.consumption {
            Some(policy) => policy.amounts_after_eviction(&eviction.enlarged, &self.bid.ad, self.cx),
            None => Some(Vec::new()),
        };
        let verdict = amounts.ok_or(Failure::NoMatch).and_then(|it| self.afford(offer, kind, &it, Some(eviction)));
        // With exact shares, a later turn may afford what this one cannot.
        if !self.bid.is_under_exact_shares() || verdict.is_ok() {
            family.promise(&claims);
        }
        verdict
    }

    pub fn can_reach(&self, offer: &Offer) -> bool {
        let bidder = &self.bid.bidder;
        offer.families.overlaps(bidder.families) && offer.claimed_by.as_ref().is_none_or(|name| name == bidder.schedd)
    }

    /// Whether both `Requirements` hold; if so, what a consumption policy would take.
    pub fn both_agree(&self, offer: &Offer) -> Option<Vec<f64>> {
        let Some(policy) = &offer.consumption else {
            return self.requirements_hold(&offer.requirements, &offer.ad, &self.bid.ad).then(Vec::new);
        };
        let amounts = policy.amounts(&offer.ad, &self.bid.ad, self.cx).inspect_err(|why| offer.warn_once(why)).ok()?;
        let job = self.bid.as_consumed(policy, &amounts);
        self.requirements_hold(&offer.requirements, &offer.ad, &job).then_some(amounts)
    }

    pub fn requirements_hold(&self, slot_requirements: &Expr, slot: &Ad, job: &Ad) -> bool {
        let holds = |expr, my, target| classad::evaluate(expr, my, Some(target), self.cx).as_bool() == Some(true);
        holds(self.bid.requirements(self.cx), job, slot) && holds(slot_requirements, slot, job)
    }

    /// How the slot would be taken, if it may be.
    pub fn kind(&self, offer: &Offer) -> Result<Kind, Failure> {
        let Some(occupant) = offer.occupant.as_ref().filter(|_| self.policy.consider_preemption) else {
            return if self.budget.rank_only { Err(Failure::NoMatch) } else { Ok(Kind::Free) };
        };
        if self.is_true(&RANKS_HIGHER, &offer.ad) {
            return Ok(Kind::RankPreemption);
        }
        if self.budget.rank_only || occupant == self.bid.bidder.submitter {
            return Err(Failure::NoMatch);
        }
        if self.policy.preemption_requirements.as_ref().is_some_and(|policy| !self.is_true(policy, &offer.ad)) {
            return Err(Failure::PreemptionPolicy);
        }
        if self.is_true(&RANKS_NO_LOWER, &offer.ad) { Ok(Kind::PriorityPreemption) } else { Err(Failure::NoMatch) }
    }

    /// Preemption takes only the boolean true for an answer, not a number.
    pub fn is_true(&self, condition: &Expr, slot: &Ad) -> bool {
        classad::evaluate(condition, slot, Some(&self.bid.ad), self.cx) == Value::Boolean(true)
    }

    fn afford(
        &self,
        offer: &Offer,
        kind: Kind,
        amounts: &[f64],
        eviction: Option<Eviction>,
    ) -> Result<Candidate, Failure> {
        let ad = eviction.as_ref().map_or(&offer.ad, |eviction| &eviction.enlarged);
        let weight = |ad: &Ad| ad.evaluate("SlotWeight", None, self.cx).as_number().filter(|weight| weight.is_finite());
        let deduction = offer.consumption.as_ref().map(|policy| policy.deduction(ad, amounts, self.cx));
        let cost = match &deduction {
            Some(deduction) => {
                let mut left = ad.clone();
                deduction.iter().for_each(|asset| left.insert(asset.clone()));
                // A weight that stops being a number aborts stock; here it costs that slot.
                weight(ad).zip(weight(&left)).map(|(before, after)| before - after).ok_or(Failure::NoMatch)?
            }
            None => charged_weight(weight(ad), self.policy.use_slot_weights),
        };
        if !self.budget.affords(kind, cost) {
            return Err(Failure::SubmitterLimit);
        }
        let Price { cost, is_for_one_job } = self.price(offer, ad, cost)?;
        if self.bid.limits == Limits::PerSlot
            && let Some(list) = evaluate_in_either("ConcurrencyLimits", &self.bid.ad, ad, self.cx).as_str()
            && let Some(name) = self.counts.first_reached(list, &self.policy.limits)
        {
            return Err(Failure::ConcurrencyLimit(name));
        }
        if let Some(hold) = &offer.mark.hold {
            return Err(Failure::Held(Arc::clone(hold)));
        }
        Ok(Candidate { kind, cost, deduction: deduction.unwrap_or_default(), eviction, is_for_one_job })
    }
}
