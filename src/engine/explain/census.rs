//! How each slot stands toward one job at one step: the judge's finding, and whether it would fit if it were free.

use std::borrow::Cow;
use std::collections::BTreeMap;

use classad::{Ad, Context, Expr};

use super::{Flaw, Hold, LimitUse, Side, Standing, Tally, operands};
use crate::cycle::{Outcome, Replay};
use crate::matching::{Bid, Budget, Finding, Obstacle, as_consumed, room};
use crate::pool::{Rejection, Slot, parent_name};

/// One attempt, made again slot by slot.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub replay: &'a Replay<'a>,
    pub bid: &'a Bid<'a>,
    pub budget: &'a Budget,
}

/// What an attempt finds.
#[derive(Default)]
pub struct Census {
    /// Parallel to the record's slots.
    pub standings: Vec<Standing>,
    /// What the matcher would answer if there is no candidate.
    pub rejection: Rejection,
    pub limit: Option<LimitUse>,
    /// The greatest hold on a slot that would do, the budget aside.
    pub hold: Option<Hold>,
    /// The least cost of a slot that is too dear.
    pub cheapest: Option<f64>,
    /// The first slot with a broken consumption policy.
    pub flaw: Option<(usize, Flaw)>,
}

impl Census {
    pub fn count(&self, wanted: impl Fn(Standing) -> bool) -> usize {
        self.standings.iter().filter(|standing| wanted(**standing)).count()
    }

    pub fn first(&self, wanted: Standing) -> Option<usize> {
        self.standings.iter().position(|standing| *standing == wanted)
    }
}

impl Standing {
    /// Whether the slot would do, were it not for what runs on it.
    pub fn is_busy(self) -> bool {
        (Self::Taken..=Self::Withheld).contains(&self)
    }
}

impl Attempt<'_> {
    pub fn census(&self) -> Census {
        self.census_of(0..self.replay.record.slots.len())
    }

    /// A census of the slots at these places only.
    pub fn census_of(&self, places: impl Iterator<Item = usize>) -> Census {
        let reached = self.replay.matcher.limit_reached(self.bid);
        let mut census = Census::default();
        census.standings = places.map(|place| self.standing(place, &mut census)).collect();
        if let Some(limit) = reached {
            let passing = census.standings.iter_mut().filter(|standing| **standing <= Standing::TooDear);
            passing.for_each(|standing| *standing = Standing::ConcurrencyLimit);
            census.rejection = Rejection { concurrency_limits: vec![limit.name.clone()], ..Rejection::default() };
            census.limit = Some(limit);
        }
        census
    }

    /// The judge's finding, if the slot is on the list.
    pub fn finding(&self, place: usize, rejection: &mut Rejection) -> Option<Finding> {
        self.replay.matcher.examine(self.replay.offer(place)?, self.bid, self.budget, &self.replay.context(), rejection)
    }

    pub fn is_candidate(&self, place: usize) -> bool {
        matches!(self.finding(place, &mut Rejection::default()), Some(Finding::Candidate(_)))
            && self.replay.matcher.limit_reached(self.bid).is_none()
    }

    fn standing(&self, place: usize, census: &mut Census) -> Standing {
        let obstacle = match self.finding(place, &mut census.rejection) {
            None => return self.unless_unfit(place, absence(self.replay, place)),
            Some(Finding::Candidate(_)) => return Standing::Candidate,
            Some(Finding::TooDear(cost)) => {
                census.cheapest = Some(census.cheapest.map_or(cost, |least| least.min(cost)));
                return Standing::TooDear;
            }
            Some(Finding::Refused(obstacle)) => obstacle,
        };
        let slot = &self.replay.record.slots[place].slot;
        match obstacle {
            Obstacle::RolledUp => Standing::Dynamic,
            Obstacle::Unreachable => Standing::Unreachable,
            Obstacle::Held(hold) => {
                census.hold = census.hold.take().max(Some(Hold::clone(&hold)));
                match *hold {
                    Hold::PassedOver { .. } => Standing::PassedOver,
                    Hold::WakeLimit { .. } => Standing::WakeLimit,
                    Hold::Reserved(_) => Standing::Reserved,
                }
            }
            Obstacle::OwnJob => Standing::OwnJob,
            Obstacle::PreemptionPolicy => Standing::Protected,
            Obstacle::RanksLower => Standing::PrefersItsJob,
            Obstacle::ConcurrencyLimit(limit) => {
                census.limit.get_or_insert(limit);
                Standing::ConcurrencyLimit
            }
            // A policy that takes all that is left takes nothing from a slot that is full.
            Obstacle::BadConsumption(Flaw::TakesNothing) if self.fits_when_empty(place) => Standing::Full,
            Obstacle::BadConsumption(flaw)
                if self.holds(Side::Job, slot, &emptied(self.replay, place), self.bid.ad()) =>
            {
                census.flaw.get_or_insert((place, flaw));
                Standing::BadConsumption
            }
            Obstacle::BadConsumption(_) => Standing::Mismatch,
            Obstacle::Requirements if slot.is_partitionable() => self.unless_unfit(place, Standing::Full),
            Obstacle::Requirements if slot.is_claimed() => self.unless_unfit(place, Standing::InUse),
            Obstacle::Requirements => self.unfit(place),
        }
    }

    fn unless_unfit(&self, place: usize, standing: Standing) -> Standing {
        if self.fits_when_empty(place) { standing } else { self.unfit(place) }
    }

    fn unfit(&self, place: usize) -> Standing {
        let slot = &self.replay.record.slots[place].slot;
        if is_dynamic(slot) {
            Standing::Dynamic
        } else if is_draining(slot) && self.holds(Side::Job, slot, &emptied(self.replay, place), self.bid.ad()) {
            Standing::Draining
        } else {
            Standing::Mismatch
        }
    }

    /// Whether both `Requirements` would hold if nothing ran on the slot.
    pub fn fits_when_empty(&self, place: usize) -> bool {
        let (slot, ad) = (&self.replay.record.slots[place].slot, emptied(self.replay, place));
        as_consumed(&ad, self.bid.ad(), &self.replay.context())
            .is_ok_and(|job| self.holds(Side::Slot, slot, &ad, &job) && self.holds(Side::Job, slot, &ad, &job))
    }

    fn holds(&self, side: Side, slot: &Slot, ad: &Ad, job: &Ad) -> bool {
        let cx = self.replay.context();
        if side == Side::Slot {
            return ad.evaluate("Requirements", Some(job), &cx).as_bool() == Some(true);
        }
        let Some(requirements) = job.get("Requirements").map(|attribute| attribute.expr()) else { return false };
        let passes = |clause: &Expr| match classad::evaluate(clause, job, Some(ad), &cx) {
            value if value.as_bool() == Some(true) => true,
            // A dynamic slot's parent is fetched whole, and speaks for it.
            _ => !is_dynamic(slot) && is_unknown(self.replay, slot, clause, job),
        };
        requirements.conjuncts().into_iter().all(passes)
    }
}

/// Whether a job's clause reads something that may not have been fetched of this slot.
pub(super) fn is_unknown(replay: &Replay<'_>, slot: &Slot, clause: &Expr, job: &Ad) -> bool {
    let is_hidden = |name: &classad::Name| !slot.ad().contains(name) && replay.record.may_hide(slot, name);
    slot.is_claimed() && operands::read_from_other(clause, job).iter().any(is_hidden)
}

/// Why a slot is not on the list.
pub(super) fn absence(replay: &Replay<'_>, place: usize) -> Standing {
    let (record, slot) = (replay.record, &replay.record.slots[place].slot);
    match replay.chosen_at(place).map(|step| &record.steps[step].outcome) {
        Some(Outcome::Withdrawn { .. }) => Standing::NoClaimId,
        Some(_) => Standing::Taken,
        None if !record.settings.policy.consider_preemption && slot.is_claimed() && !slot.is_partitionable() => {
            Standing::InUse
        }
        None if slot.ad().number("RetirementTimeRemaining").is_some_and(|left| left >= 1.0) => Standing::Retiring,
        None => Standing::Withheld,
    }
}

/// The slot's ad at this step, if it is on the list and nobody holds it.
pub(super) fn free<'a>(replay: &'a Replay<'_>, place: usize) -> Option<&'a Ad> {
    let offer = replay.matcher.listed(replay.offer(place)?)?;
    offer.slot().occupant().is_none_or(|name| name.is_empty()).then(|| offer.ad())
}

/// The slot's ad as it would be with nothing running.
pub(super) fn emptied(replay: &Replay<'_>, place: usize) -> Ad {
    let ad = replay.fetched_ad(place);
    if replay.record.slots[place].slot.is_partitionable() { room::emptied(ad, &replay.context()) } else { ad }
}

/// The job as the clauses see it; if a consumption policy gives it nothing, as it is.
pub(super) fn as_seen<'a>(slot: &Ad, job: &'a Ad, cx: &dyn Context) -> Cow<'a, Ad> {
    as_consumed(slot, job, cx).unwrap_or(Cow::Borrowed(job))
}

/// By its name too, since `DynamicSlot` is not fetched of every claimed slot.
pub(super) fn is_dynamic(slot: &Slot) -> bool {
    slot.ad().boolean("DynamicSlot").unwrap_or_else(|| slot.is_claimed() && parent_name(slot.name()).is_some())
}

pub(super) fn is_draining(slot: &Slot) -> bool {
    slot.ad().boolean("Draining") == Some(true)
}

/// Counts by standing, nearest to a match first.
pub(super) fn tally(standings: &[Standing], name: impl Fn(usize) -> String) -> Vec<Tally> {
    let mut tallies = BTreeMap::new();
    for (place, &standing) in standings.iter().enumerate() {
        tallies.entry(standing).or_insert_with(|| Tally { standing, count: 0, example: name(place) }).count += 1;
    }
    tallies.into_values().collect()
}
