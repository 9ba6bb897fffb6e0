//! How each slot stands toward one job at one point of a cycle: the judge's refusal, and whether the slot would fit if
//! nothing ran on it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use classad::{Ad, Context};
use foldhash::HashSet;

use super::fit::Fit;
pub(super) use super::fit::emptied;
use super::varying::Forecasts;
use super::{NotYet, Standing, Tally};
use crate::cycle::Replay;
use crate::matching::{Draw, PreparedRequest, as_consumed};
use crate::pool::attributes::slot_ad;
use crate::pool::{
    ConsumptionFlaw, LimitUse, Refusal, Rejection, Slot, SlotId, SlotKind, SlotRestriction, State, Trimmed, TurnLimits,
};

/// What `random()` is tried at: both ends of its range, and each tenth of it.
const DRAWS: [f64; 12] = [0.0, 1.0 - f64::EPSILON, 0.05, 0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95];

/// One attempt, made again slot by slot.
#[derive(Clone, Copy)]
pub struct ReplayedAttempt<'a> {
    /// The cycle, at the point of the attempt.
    pub replay: &'a Replay<'a>,
    /// The request.
    pub request: &'a PreparedRequest<'a>,
    /// What its submitter could spend.
    pub limits: &'a TurnLimits,
}

/// What a replayed attempt finds.
#[derive(Default)]
pub struct Standings {
    /// In the collector's order. It is empty if the request is too slow to be put to every slot.
    pub of_slots: Vec<(SlotId, Standing)>,
    /// What the matcher would answer if there is no candidate.
    pub rejection: Rejection,
    pub(super) concurrency_limit: Option<LimitUse>,
    /// The greatest restriction on a slot that would do, the turn's limits aside.
    pub(super) restriction: Option<SlotRestriction>,
    /// The least cost of a slot that only the turn's limits refuse.
    pub(super) least_cost: Option<f64>,
    /// The soonest of the slots that will fit later.
    pub(super) not_yet: Option<NotYet>,
    /// The first slot with a broken consumption policy.
    pub(super) flaw: Option<(SlotId, ConsumptionFlaw)>,
}

impl Standings {
    /// For a request that is given up.
    pub(super) fn too_slow() -> Self {
        Self { rejection: Refusal::TooSlow.into(), ..Self::default() }
    }

    /// The slots that stand so.
    pub fn slots(&self, wanted: Standing) -> impl Iterator<Item = SlotId> {
        self.slots_where(move |standing| standing == wanted)
    }

    /// The first of them.
    pub fn first(&self, wanted: Standing) -> Option<SlotId> {
        self.slots(wanted).next()
    }

    pub(super) fn slots_where(&self, is_wanted: impl Fn(Standing) -> bool) -> impl Iterator<Item = SlotId> {
        self.of_slots.iter().filter(move |(_, standing)| is_wanted(*standing)).map(|(slot, _)| *slot)
    }

    pub(super) fn replace(&mut self, old: Standing, new: Standing) {
        for (_, standing) in self.of_slots.iter_mut().filter(|(_, standing)| *standing == old) {
            *standing = new;
        }
    }
}

impl ReplayedAttempt<'_> {
    /// Puts every slot before the judge.
    pub fn standings(&self) -> Standings {
        self.standings_of(self.replay.record.pool.slot_ids(), &mut Forecasts::default())
    }

    /// Whether the request would be given up before every slot had been tested. Ask only of one that no cycle has
    /// tried: a cycle's index spares it most slots, so it may have finished with a request for which this is true.
    pub(super) fn is_too_slow(&self) -> bool {
        let cx = self.replay.context();
        let runs_out = |slot| self.replay.test(slot, self.request, self.limits, &cx).is_err() && cx.is_out_of_steps();
        self.replay.record.pool.slot_ids().any(runs_out)
    }

    pub(super) fn standings_of(&self, slots: impl Iterator<Item = SlotId>, forecasts: &mut Forecasts) -> Standings {
        let mut found = Standings::default();
        for slot in slots {
            let standing = match self.with_luck(slot, &mut found, forecasts) {
                // The slot's own subpool would have matched it, had fair share there given the request a try.
                Standing::Candidate if self.replay.is_passed_over(slot) => Standing::SubmitterLimit,
                standing => standing,
            };
            found.of_slots.push((slot, standing));
        }
        self.follow_parents(&mut found);
        if let Some(limit) = self.replay.matcher.concurrency_limit_reached(self.request) {
            found.replace(Standing::Candidate, Standing::ConcurrencyLimit);
            found.replace(Standing::SubmitterLimit, Standing::ConcurrencyLimit);
            found.rejection = Refusal::ConcurrencyLimit(limit.clone()).into();
            found.concurrency_limit = Some(limit);
        }
        found
    }

    /// How the slot stands when `random()` favours the job, since what it gave in the cycle is not known.
    fn with_luck(&self, slot: SlotId, found: &mut Standings, forecasts: &mut Forecasts) -> Standing {
        let mut best = Standing::Dynamic;
        for value in DRAWS {
            let draw = Arc::new(Draw::new(value));
            best = best.min(self.replay.with_draw(&draw, || self.judged(slot, found, forecasts)));
            if !draw.is_read() || best.suits() {
                break;
            }
        }
        best
    }

    fn judged(&self, slot: SlotId, found: &mut Standings, forecasts: &mut Forecasts) -> Standing {
        let Err(refusal) = self.replay.test(slot, self.request, self.limits, &self.replay.context()) else {
            return Standing::Candidate;
        };
        found.rejection.add(&refusal);
        self.standing(slot, self.replay.underlying_refusal(slot, self.request, self.limits), found, forecasts)
    }

    /// A dynamic slot goes back to its parent when its job ends, so it is not worth waiting for unless that suits the job.
    fn follow_parents(&self, found: &mut Standings) {
        let pool = &self.replay.record.pool;
        let unsuited = found.slots_where(|standing| !standing.suits()).map(|id| pool.slot(id));
        let parents: HashSet<&str> = unsuited.filter(|slot| slot.is_partitionable()).map(Slot::name).collect();
        for (id, standing) in found.of_slots.iter_mut().filter(|(_, standing)| standing.is_busy()) {
            if pool.slot(*id).parent_name().is_some_and(|parent| parents.contains(parent.as_str())) {
                *standing = Standing::Dynamic;
            }
        }
    }

    /// Whether the slot would pass every test, and has a claim id to give.
    pub(super) fn would_match(&self, slot: SlotId) -> bool {
        let cx = self.replay.context();
        self.replay.test(slot, self.request, self.limits, &cx).is_ok()
            && self.replay.matcher.concurrency_limit_reached(self.request).is_none()
            && self.replay.listed(slot).is_some_and(|listed| listed.can_be_claimed(&cx))
    }

    /// The standing that a refusal shows as. Its particulars go into `found`.
    fn standing(&self, id: SlotId, refusal: Refusal, found: &mut Standings, forecasts: &mut Forecasts) -> Standing {
        let slot = self.replay.record.pool.slot(id);
        let mut if_it_fits = |standing| {
            if slot.kind() == SlotKind::Dynamic {
                return if self.fits_when_empty(id) { standing } else { Standing::Dynamic };
            }
            match self.fit(id, forecasts) {
                Fit::WhenEmpty | Fit::Later(_) if is_draining(self.replay, id) => Standing::Draining,
                Fit::WhenEmpty => standing,
                Fit::Later(later) => {
                    found.not_yet = found.not_yet.take().into_iter().chain([later]).min_by_key(NotYet::remoteness);
                    Standing::NotYet
                }
                Fit::Never => Standing::Mismatch,
            }
        };
        match refusal {
            Refusal::Trimmed(trimmed) => if_it_fits(of_trimmed(trimmed)),
            Refusal::AlreadyMatched => if_it_fits(Standing::Taken),
            Refusal::Pending => if_it_fits(Standing::Pending),
            Refusal::Withdrawn => if_it_fits(Standing::NoClaimId),
            Refusal::RolledUp => Standing::Dynamic,
            Refusal::NoCommonIpFamily | Refusal::ClaimedByAnotherSchedd => Standing::Unreachable,
            Refusal::TooLittleLeft(_) | Refusal::JobRequirements | Refusal::SlotRequirements => {
                if slot.is_partitionable() {
                    if_it_fits(Standing::Full)
                } else if slot.state() == State::Other {
                    // It is as empty as it gets.
                    if_it_fits(Standing::Mismatch)
                } else {
                    if_it_fits(Standing::InUse)
                }
            }
            // A policy that takes all that is left takes nothing from a slot that is full.
            Refusal::BadConsumption(ConsumptionFlaw::TakesNothing) if self.fits_when_empty(id) => Standing::Full,
            Refusal::BadConsumption(flaw) if self.job_accepts(id) => {
                found.flaw.get_or_insert((id, flaw));
                Standing::BadConsumption
            }
            Refusal::BadConsumption(_) | Refusal::TooSlow => Standing::Mismatch,
            Refusal::OwnJob => Standing::OwnJob,
            Refusal::PreemptionRequirements => Standing::Protected,
            Refusal::RanksLower => Standing::PrefersItsJob,
            Refusal::NotByRank => Standing::SubmitterLimit,
            Refusal::SubmitterLimit { cost } => {
                found.least_cost = Some(found.least_cost.map_or(cost, |least| least.min(cost)));
                Standing::SubmitterLimit
            }
            Refusal::ConcurrencyLimit(limit) => {
                found.concurrency_limit.get_or_insert(limit);
                Standing::ConcurrencyLimit
            }
            Refusal::Restricted(restriction) => {
                found.restriction = found.restriction.take().max(Some(SlotRestriction::clone(&restriction)));
                Standing::Restricted(restriction.kind())
            }
        }
    }
}

/// The standing of a trimmed slot, whatever the job.
pub(super) fn of_trimmed(trimmed: Trimmed) -> Standing {
    match trimmed {
        Trimmed::InUse => Standing::InUse,
        Trimmed::Retiring => Standing::Retiring,
        Trimmed::ShuttingDown | Trimmed::KeptBySchedd => Standing::Withheld,
    }
}

/// The slot's ad at this point, if it is on the list and nobody holds it.
pub(super) fn free<'a>(replay: &'a Replay<'_>, slot: SlotId) -> Option<&'a Ad> {
    replay.listed(slot).filter(|listed| listed.is_free()).map(|listed| listed.ad())
}

/// The job as the clauses see it; if a consumption policy gives it nothing, as it is.
pub(super) fn as_seen<'a>(slot: &Ad, job: &'a Ad, cx: &dyn Context) -> Cow<'a, Ad> {
    as_consumed(slot, job, cx).unwrap_or(Cow::Borrowed(job))
}

pub(super) fn is_draining(replay: &Replay<'_>, slot: SlotId) -> bool {
    slot_ad::DRAINING.is_true(replay.record.pool.slot(slot).ad(), &replay.context())
}

/// Counts slots or requests by standing, nearest to a match first.
pub(super) fn tally<Id: Copy>(standings: &[(Id, Standing)], name: impl Fn(Id) -> String) -> Vec<Tally> {
    let mut tallies = BTreeMap::new();
    for &(id, standing) in standings {
        tallies.entry(standing).or_insert_with(|| Tally { standing, count: 0, example: name(id) }).count += 1;
    }
    tallies.into_values().collect()
}
