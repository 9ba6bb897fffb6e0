//! The tests that make a slot a candidate for a request. Each returns the [`Refusal`] for a slot that fails it.
//!
//! The judge looks at one slot at a time, with the plain evaluator, and has the last word on every match.

use std::sync::{Arc, LazyLock};

use classad::{Ad, BinaryOp, Context, Expr, Value};
use serde::Serialize;

use super::cost::MatchCost;
use super::eviction::{DynamicSlots, Eviction};
use super::request::PreparedRequest;
use super::{LimitCounts, ListedSlot, Settings};
use crate::pool::attributes::job_ad;
use crate::pool::{LimitUse, Refusal, Resources, TurnLimits};

/// How a slot would be taken. Greater is preferred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MatchKind {
    /// From another submitter, because `PREEMPTION_REQUIREMENTS` allows it.
    PriorityPreemption,
    /// From a job that the slot ranks lower.
    RankPreemption,
    /// From nobody.
    Free,
}

/// A slot that passed every test.
#[derive(Debug, Clone)]
pub(super) struct Candidate {
    pub kind: MatchKind,
    pub cost: MatchCost,
    /// With a consumption policy, what the match would leave of the slot.
    pub left: Option<Resources>,
    pub eviction: Option<Eviction>,
}

impl Candidate {
    /// The ad that is ranked and sent: the slot's, with the resources of any evicted dynamic slots.
    pub fn ad<'a>(&'a self, listed: &'a ListedSlot) -> &'a Ad {
        self.eviction.as_ref().map_or(&listed.ad, |eviction| &eviction.enlarged)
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
    pub settings: &'a Settings,
    /// How much of each concurrency limit is in use.
    pub counts: &'a LimitCounts,
    pub request: &'a PreparedRequest<'a>,
    pub limits: &'a TurnLimits,
    pub cx: &'a dyn Context,
}

impl Judge<'_> {
    /// Puts a slot through all the tests, in stock's order.
    pub fn test(&self, listed: &ListedSlot) -> Result<Candidate, Refusal> {
        self.test_reach(listed)?;
        let left = self.test_fit(listed)?;
        let kind = self.test_preemption(listed)?;
        self.test_limits(listed, kind, left, None)
    }

    /// The same for a partitionable slot, some of whose `dynamic` slots may be evicted if it does not fit as it is.
    pub fn test_with_eviction(&self, listed: &ListedSlot, dynamic: &mut DynamicSlots) -> Result<Candidate, Refusal> {
        self.test_reach(listed)?;
        match self.test_fit(listed) {
            Ok(left) => self.test_limits(listed, self.test_preemption(listed)?, left, None),
            Err(as_it_is) => self.test_after_eviction(listed, dynamic).unwrap_or(Err(as_it_is)),
        }
    }

    /// For a partitionable slot that does not fit as it is. `None` if no eviction makes it fit.
    ///
    /// The dynamic slots that would go are *promised*: no later request may evict them. As in stock, they stay so even
    /// if this slot does not win.
    pub fn test_after_eviction(
        &self,
        listed: &ListedSlot,
        dynamic: &mut DynamicSlots,
    ) -> Option<Result<Candidate, Refusal>> {
        if self.test_reach(listed).is_err() || listed.mark.restriction.is_some() || !listed.mark.kept.is_empty() {
            return None;
        }
        let eviction = dynamic.make_room(listed, self)?;
        let claims = eviction.claims.clone();
        let result = self.test_enlarged(listed, eviction);
        if !self.limits.is_retried || matches!(result, Some(Ok(_))) {
            dynamic.promise(&claims);
        }
        result
    }

    /// The tests that are left once `eviction` has made room. `None` if a consumption policy still finds too little.
    fn test_enlarged(&self, listed: &ListedSlot, eviction: Eviction) -> Option<Result<Candidate, Refusal>> {
        let left = match &listed.consumption {
            Some(policy) => Some(policy.left_after_eviction(&eviction.enlarged, &self.request.ad, self.cx).ok()?),
            None => None,
        };
        Some(self.test_limits(listed, eviction.kind, left, Some(eviction)))
    }

    /// Whether the request's schedd could claim the slot.
    fn test_reach(&self, listed: &ListedSlot) -> Result<(), Refusal> {
        let requester = &self.request.requester;
        if !listed.families.overlaps(requester.families) {
            Err(Refusal::NoCommonIpFamily)
        } else if listed.claimed_by.as_ref().is_some_and(|schedd| schedd != requester.schedd) {
            Err(Refusal::ClaimedByAnotherSchedd)
        } else {
            Ok(())
        }
    }

    /// Whether the job and the slot suit each other; if so, what a consumption policy would leave of the slot.
    pub fn test_fit(&self, listed: &ListedSlot) -> Result<Option<Resources>, Refusal> {
        let Some(policy) = &listed.consumption else {
            self.test_requirements(listed.requirements.get(self.cx), &listed.ad, &self.request.ad)?;
            return Ok(None);
        };
        let consumption = policy.consume(&listed.ad, &self.request.ad, self.cx)?;
        let job = self.request.as_consumed(policy, &consumption.taken);
        self.test_requirements(listed.requirements.get(self.cx), &listed.ad, &job)?;
        Ok(Some(consumption.left))
    }

    pub fn test_requirements(&self, slot_requirements: &Expr, slot: &Ad, job: &Ad) -> Result<(), Refusal> {
        let holds = |expr, my, target| classad::evaluate(expr, my, Some(target), self.cx).as_bool() == Some(true);
        if !holds(self.request.requirements(self.cx), job, slot) {
            Err(Refusal::JobRequirements)
        } else if !holds(slot_requirements, slot, job) {
            Err(Refusal::SlotRequirements)
        } else {
            Ok(())
        }
    }

    /// Whether the slot may be taken from whoever holds it, and on what ground.
    pub fn test_preemption(&self, listed: &ListedSlot) -> Result<MatchKind, Refusal> {
        let occupant = listed.occupant.as_ref().filter(|_| self.settings.consider_preemption);
        if occupant.is_some() && self.is_true(&RANKS_HIGHER, &listed.ad) {
            return Ok(MatchKind::RankPreemption);
        }
        if self.limits.rank_only {
            return Err(Refusal::NotByRank);
        }
        let Some(occupant) = occupant else { return Ok(MatchKind::Free) };
        let requirements = self.settings.preemption_requirements.as_ref();
        if occupant == self.request.requester.submitter {
            Err(Refusal::OwnJob)
        } else if requirements.is_some_and(|requirements| !self.is_true(requirements, &listed.ad)) {
            Err(Refusal::PreemptionRequirements)
        } else if !self.is_true(&RANKS_NO_LOWER, &listed.ad) {
            Err(Refusal::RanksLower)
        } else {
            Ok(MatchKind::PriorityPreemption)
        }
    }

    /// Preemption takes only the boolean true for an answer, not a number.
    pub fn is_true(&self, condition: &Expr, slot: &Ad) -> bool {
        classad::evaluate(condition, slot, Some(&self.request.ad), self.cx) == Value::Boolean(true)
    }

    /// Whether the turn's limits, the concurrency limits and the policies allow a match with a slot that fits.
    fn test_limits(
        &self,
        listed: &ListedSlot,
        kind: MatchKind,
        left: Option<Resources>,
        eviction: Option<Eviction>,
    ) -> Result<Candidate, Refusal> {
        let ad = eviction.as_ref().map_or(&listed.ad, |eviction| &eviction.enlarged);
        let ad_left = left.as_ref().map(|left| left.in_ad_of(ad));
        let weight = self.weight_taken(ad, ad_left.as_ref())?;
        let cost = self.cost(listed, ad, kind, weight)?;
        if let Some(limit) = self.limit_reached_on(ad) {
            return Err(Refusal::ConcurrencyLimit(limit));
        }
        self.test_mark(listed, ad, left.as_ref())?;
        Ok(Candidate { kind, cost, left, eviction })
    }

    fn test_mark(&self, listed: &ListedSlot, ad: &Ad, left: Option<&Resources>) -> Result<(), Refusal> {
        let taken = || match left {
            Some(left) => Resources::of_slot(ad, self.cx).minus(left),
            None if listed.slot.is_partitionable() => Resources::taken(&self.request.ad, ad, self.cx),
            None => Resources::of_slot(ad, self.cx),
        };
        match listed.mark.against(self.request.run_time, taken, self.cx.now()) {
            Some(reason) => Err(Refusal::Restricted(Arc::clone(reason))),
            None => Ok(()),
        }
    }

    /// For a request that computes its concurrency limits from the slot, the first that has no room on this one.
    pub fn limit_reached_on(&self, slot: &Ad) -> Option<LimitUse> {
        if !self.request.has_limits_per_slot() {
            return None;
        }
        let list = job_ad::CONCURRENCY_LIMITS.in_either(&self.request.ad, slot, self.cx);
        self.counts.first_reached(list.as_str()?, &self.settings.limit_maxima)
    }
}
