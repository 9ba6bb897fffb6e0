//! Slots put before the judge again, one by one, to say what it makes of each. Nothing here logs.

use std::borrow::Cow;
use std::sync::Arc;

use classad::{Ad, Context};

use super::bid::Limits;
use super::consumption::{ConsumptionPolicy, Shortfall};
use super::eviction::Family;
use super::judge::{Failure, Judge};
use super::rank::{Key, Score};
use super::{Bid, Budget, Candidate, Choice, Kind, Matcher, Offer, Readiness, limits};
use crate::pool::{Allowance, Hold, Rejection};

impl Budget {
    /// What a submitter would have if there were no shares.
    pub const UNLIMITED: Self = {
        let all = Allowance { used: 0.0, limit: f64::MAX };
        Self { rank_only: false, free: all, total: all }
    };
}

/// What the judge makes of one slot.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    /// It passes every test.
    Candidate(Ranking),
    /// It would pass if the submitter could afford this cost.
    TooDear(f64),
    /// It would fail on any budget.
    Refused(Obstacle),
}

/// The first test that a slot fails, the budget aside.
#[derive(Debug, Clone, PartialEq)]
pub enum Obstacle {
    /// Its partitionable parent speaks for it.
    RolledUp,
    /// It shares no IP family with the schedd, or another schedd has claimed it.
    Unreachable,
    /// Its consumption policy gives no usable amounts.
    BadConsumption(Flaw),
    /// One side's `Requirements` do not hold, or too little is left.
    Requirements,
    /// The submitter holds it already.
    OwnJob,
    /// `PREEMPTION_REQUIREMENTS` is not true.
    PreemptionPolicy,
    /// It ranks its job above the new one.
    RanksLower,
    /// A limit has no room.
    ConcurrencyLimit(LimitUse),
    /// An opt-in policy keeps it back.
    Held(Arc<Hold>),
}

/// What is wrong with a consumption policy.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[serde(tag = "flaw", rename_all = "snake_case")]
pub enum Flaw {
    /// An amount is below zero.
    Negative { attribute: String, amount: f64 },
    /// An amount, an asset or the weight is not a number.
    NotANumber { attribute: String },
    /// Every amount is zero.
    TakesNothing,
}

/// A concurrency limit as it stood.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct LimitUse {
    /// In lower case.
    pub name: String,
    /// What running jobs and this cycle's matches hold.
    pub in_use: f64,
    /// What the job needs.
    pub asked: f64,
    /// The configured maximum.
    pub maximum: f64,
}

/// A candidate's key. The greater wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranking(Key);

impl Ranking {
    /// The pre-job rank, the job's `Rank`, the post-job rank and `PREEMPTION_RANK`; `None` where there is no number.
    pub fn scores(&self) -> [Option<f64>; 4] {
        let Key { pre_job, job, post_job, preemption, .. } = self.0;
        [pre_job, job, post_job, preemption].map(|score| (score != Score::WORST).then_some(score.0))
    }

    /// What counts before the ranks.
    pub fn readiness(&self) -> Readiness {
        self.0.readiness
    }

    /// How the slot would be taken.
    pub fn kind(&self) -> Kind {
        self.0.kind
    }
}

impl Offer {
    /// Whether a match could be sent, rather than the slot being withdrawn for want of a claim id.
    pub fn can_be_claimed(&self) -> bool {
        self.is_claimless() || self.slot.startd_address().and(self.next_claim()).is_some()
    }
}

impl Choice {
    /// The offer's place among those that the matcher was given.
    pub fn offer(&self) -> usize {
        self.id as usize
    }
}

/// The job as both `Requirements` see it against `slot`. The error is `None` if the slot just has too little left.
pub fn as_consumed<'a>(slot: &Ad, job: &'a Ad, cx: &dyn Context) -> Result<Cow<'a, Ad>, Option<Flaw>> {
    let is_partitionable = slot.boolean("PartitionableSlot") == Some(true);
    let Some(policy) = is_partitionable.then(|| ConsumptionPolicy::of(slot)).flatten() else {
        return Ok(Cow::Borrowed(job));
    };
    policy.amounts(slot, job, cx).map(|amounts| Cow::Owned(policy.as_consumed(job, &amounts))).map_err(flaw)
}

fn flaw(shortfall: Shortfall) -> Option<Flaw> {
    Some(match shortfall {
        Shortfall::TooLittleLeft => return None,
        Shortfall::Invalid(asset, Some(amount)) => Flaw::Negative { attribute: format!("Consumption{asset}"), amount },
        Shortfall::Invalid(asset, None) => Flaw::NotANumber { attribute: format!("Consumption{asset}") },
        Shortfall::NoSuchAsset(asset) => Flaw::NotANumber { attribute: asset.to_string() },
        Shortfall::AllZero => Flaw::TakesNothing,
    })
}

impl Matcher<'_> {
    /// The offer at `place`, if it is still on the list.
    pub fn listed(&self, place: usize) -> Option<&Offer> {
        self.positions.get(place)?.and(self.offers.get(place))
    }

    /// The ad of the offer at `place`, also after it has left the list.
    pub fn ad(&self, place: usize) -> Option<&Ad> {
        Some(&self.offers.get(place)?.ad)
    }

    /// The listed offers that nobody holds.
    pub fn free(&self) -> impl Iterator<Item = &Offer> {
        (0..self.offers.len()).filter_map(|place| self.listed(place)).filter(|offer| offer.occupant.is_none())
    }

    /// Whether the offer at `place` would pass every test if it were listed, unmarked and had this `ad`.
    pub fn would_pass(&self, place: usize, ad: Ad, bid: &Bid<'_>, budget: &Budget, cx: &dyn Context) -> bool {
        let judge = Judge { policy: self.policy, counts: &self.counts, bid, budget, cx };
        self.offers.get(place).is_some_and(|offer| judge.verdict(&offer.supposing(ad)).is_ok())
    }

    /// The limit that stops `bid` before any slot is looked at.
    pub fn limit_reached(&self, bid: &Bid<'_>) -> Option<LimitUse> {
        let name = self.test_fixed_limits(bid).err()?.concurrency_limits.pop()?;
        Some(self.limit_use(name, bid))
    }

    /// Judges the offer at `place`, if it is listed, and adds to `rejection` what [`Self::choose`] would.
    pub fn examine(
        &self,
        place: usize,
        bid: &Bid<'_>,
        budget: &Budget,
        cx: &dyn Context,
        rejection: &mut Rejection,
    ) -> Option<Finding> {
        let (offer, position) = (self.offers.get(place)?, (*self.positions.get(place)?)?);
        if self.policy.pslot_preemption && offer.is_rolled_up() {
            return Some(Finding::Refused(Obstacle::RolledUp));
        }
        let family = self.families.binary_search_by_key(&(place as u32), |(parent, _)| *parent).ok();
        let family = family.filter(|_| self.may_evict(bid)).map(|found| &self.families[found].1);
        let judge = Judge { policy: self.policy, counts: &self.counts, bid, budget, cx };
        match verdict(&judge, offer, family.cloned().as_mut()) {
            Ok(won) => return Some(Finding::Candidate(Ranking(judge.key(offer, won.ad(offer), won.kind, position)))),
            Err(failure) => failure.record(rejection),
        }
        let judge = Judge { budget: &Budget::UNLIMITED, ..judge };
        let misfit = misfit(&judge, offer);
        if let (Some(obstacle), None) = (&misfit, family) {
            return Some(Finding::Refused(obstacle.clone()));
        }
        Some(Finding::Refused(match verdict(&judge, offer, family.cloned().as_mut()) {
            Ok(candidate) => return Some(Finding::TooDear(candidate.cost)),
            Err(Failure::ConcurrencyLimit(name)) => Obstacle::ConcurrencyLimit(self.limit_use(name, bid)),
            Err(Failure::Held(hold)) => Obstacle::Held(hold),
            Err(Failure::PreemptionPolicy) => Obstacle::PreemptionPolicy,
            Err(_) if let Some(obstacle) = misfit => obstacle,
            Err(_) if judge.kind(offer).is_ok() => {
                Obstacle::BadConsumption(Flaw::NotANumber { attribute: "SlotWeight".into() })
            }
            Err(_) if offer.occupant.as_deref() == Some(bid.bidder.submitter) => Obstacle::OwnJob,
            Err(_) => Obstacle::RanksLower,
        }))
    }

    /// Repeats what an attempt did to the list, without the search: `winner` is the offer that it chose, if any.
    ///
    /// Gives `None` also if the winner no longer passes, as when an expression calls `random()`; it then leaves the list.
    pub fn rehearse(
        &mut self,
        bid: &Bid<'_>,
        budget: &Budget,
        winner: Option<usize>,
        cx: &dyn Context,
    ) -> Option<Choice> {
        let evicting = self.may_evict(bid) && self.test_fixed_limits(bid).is_ok();
        let judge = Judge { policy: self.policy, counts: &self.counts, bid, budget, cx };
        let mut won = None;
        for (id, family) in self.families.iter_mut().filter(|_| evicting) {
            let place = *id as usize;
            if self.positions[place].is_some() {
                let verdict = verdict(&judge, &self.offers[place], Some(family));
                won = won.or((winner == Some(place)).then_some(verdict));
            }
        }
        let place = winner?;
        let offer = self.listed(place)?;
        match won.unwrap_or_else(|| verdict(&judge, offer, None)) {
            Ok(candidate) => Some(Choice { id: place as u32, candidate }),
            Err(_) => {
                self.index.retire(place as u32, false);
                self.positions[place] = None;
                None
            }
        }
    }

    /// Whether even a rejected attempt can change the list, by promising dynamic slots.
    pub fn has_families(&self) -> bool {
        !self.families.is_empty()
    }

    fn limit_use(&self, name: String, bid: &Bid<'_>) -> LimitUse {
        let in_use = self.counts.clone().into_iter().find(|(each, _)| *each == name).map_or(0.0, |(_, count)| count);
        let list = if let Limits::Fixed(list) = &bid.limits { list.to_ascii_lowercase() } else { String::new() };
        let asked = limits::items(&list).filter(|(each, _)| *each == name).map(|(_, amount)| amount).reduce(f64::max);
        LimitUse { in_use, asked: asked.unwrap_or(1.0), maximum: self.policy.limits.of(&name), name }
    }
}

fn shortfall(judge: &Judge<'_>, offer: &Offer) -> Option<Shortfall> {
    offer.consumption.as_ref()?.amounts(&offer.ad, &judge.bid.ad, judge.cx).err()
}

/// The judge's verdict, less the warning that it gives for a bad consumption policy.
fn verdict(judge: &Judge<'_>, offer: &Offer, family: Option<&mut Family>) -> Result<Candidate, Failure> {
    match (family, shortfall(judge, offer)) {
        (Some(family), shortfall) => judge.verdict_with_eviction(offer, family, shortfall.is_none()),
        (None, None) => judge.verdict(offer),
        (None, Some(_)) => Err(Failure::NoMatch),
    }
}

/// Why the two do not suit each other, whoever holds the slot.
fn misfit(judge: &Judge<'_>, offer: &Offer) -> Option<Obstacle> {
    match shortfall(judge, offer) {
        Some(shortfall) => Some(flaw(shortfall).map_or(Obstacle::Requirements, Obstacle::BadConsumption)),
        None if judge.both_agree(offer).is_none() => Some(Obstacle::Requirements),
        None => (!judge.can_reach(offer)).then_some(Obstacle::Unreachable),
    }
}
