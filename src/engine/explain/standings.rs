//! How each slot stands toward one job at one point of a cycle: the judge's refusal, and whether the slot would fit if
//! nothing ran on it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use classad::{Ad, Context, Expr};

use super::{Standing, Tally, operands};
use crate::cycle::Replay;
use crate::matching::{PreparedRequest, as_consumed};
use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{
    ConsumptionFlaw, LimitUse, Refusal, Rejection, Resources, Slot, SlotId, SlotKind, SlotRestriction, Trimmed,
    TurnLimits,
};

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
        self.standings_of(self.replay.record.pool.slot_ids())
    }

    /// Whether the request would be given up before every slot had been tested. Ask only of one that no cycle has
    /// tried: a cycle's index spares it most slots, so it may have finished with a request for which this is true.
    pub(super) fn is_too_slow(&self) -> bool {
        let cx = self.replay.context();
        let runs_out = |slot| self.replay.test(slot, self.request, self.limits, &cx).is_err() && cx.is_out_of_steps();
        self.replay.record.pool.slot_ids().any(runs_out)
    }

    pub(super) fn standings_of(&self, slots: impl Iterator<Item = SlotId>) -> Standings {
        let mut found = Standings::default();
        for slot in slots {
            let standing = match self.replay.test(slot, self.request, self.limits, &self.replay.context()) {
                Ok(_) => Standing::Candidate,
                Err(refusal) => {
                    found.rejection.add(&refusal);
                    self.standing(slot, self.replay.underlying_refusal(slot, self.request, self.limits), &mut found)
                }
            };
            found.of_slots.push((slot, standing));
        }
        if let Some(limit) = self.replay.matcher.concurrency_limit_reached(self.request) {
            found.replace(Standing::Candidate, Standing::ConcurrencyLimit);
            found.replace(Standing::SubmitterLimit, Standing::ConcurrencyLimit);
            found.rejection = Refusal::ConcurrencyLimit(limit.clone()).into();
            found.concurrency_limit = Some(limit);
        }
        found
    }

    /// Whether the slot would pass every test, and has a claim id to give.
    pub(super) fn would_match(&self, slot: SlotId) -> bool {
        let cx = self.replay.context();
        self.replay.test(slot, self.request, self.limits, &cx).is_ok()
            && self.replay.matcher.concurrency_limit_reached(self.request).is_none()
            && self.replay.listed(slot).is_some_and(|listed| listed.can_be_claimed(&cx))
    }

    /// The standing that a refusal shows as. Its particulars go into `found`.
    fn standing(&self, id: SlotId, refusal: Refusal, found: &mut Standings) -> Standing {
        let slot = self.replay.record.pool.slot(id);
        let if_it_fits = |standing| if self.fits_when_empty(id) { standing } else { self.unfit(id) };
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
                } else if slot.is_claimed() {
                    if_it_fits(Standing::InUse)
                } else {
                    self.unfit(id)
                }
            }
            // A policy that takes all that is left takes nothing from a slot that is full.
            Refusal::BadConsumption(ConsumptionFlaw::TakesNothing) if self.fits_when_empty(id) => Standing::Full,
            Refusal::BadConsumption(flaw) if self.job_accepts(slot, &emptied(self.replay, id), self.request.ad()) => {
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

    /// The standing of a slot that would not fit even if nothing ran on it.
    fn unfit(&self, id: SlotId) -> Standing {
        let slot = self.replay.record.pool.slot(id);
        if slot.kind() == SlotKind::Dynamic {
            Standing::Dynamic
        } else if is_draining(self.replay, id) && self.job_accepts(slot, &emptied(self.replay, id), self.request.ad()) {
            Standing::Draining
        } else {
            Standing::Mismatch
        }
    }

    /// Whether both `Requirements` would hold if nothing ran on the slot.
    pub(super) fn fits_when_empty(&self, id: SlotId) -> bool {
        let ad = emptied(self.replay, id);
        let cx = self.replay.context();
        let Ok(job) = as_consumed(&ad, self.request.ad(), &cx) else { return false };
        slot_ad::REQUIREMENTS.against(&ad, &job, &cx).as_bool() == Some(true)
            && self.job_accepts(self.replay.record.pool.slot(id), &ad, &job)
    }

    /// Whether the job's `Requirements` hold of a slot that stands as `ad`, as far as what was fetched of it tells.
    fn job_accepts(&self, slot: &Slot, ad: &Ad, job: &Ad) -> bool {
        let Some(requirements) = job_ad::REQUIREMENTS.expr(job) else { return false };
        let cx = self.replay.context();
        let passes = |clause: &Expr| {
            classad::evaluate(clause, job, Some(ad), &cx).as_bool() == Some(true)
                // A dynamic slot's parent is fetched whole, and speaks for it.
                || slot.kind() != SlotKind::Dynamic && is_unknown(self.replay, slot, clause, job)
        };
        requirements.conjuncts().into_iter().all(passes)
    }
}

/// Whether a job's clause reads something that may not have been fetched of this slot.
pub(super) fn is_unknown(replay: &Replay<'_>, slot: &Slot, clause: &Expr, job: &Ad) -> bool {
    let is_hidden = |name: &classad::Name| !slot.ad().contains(name) && replay.record.may_hide(slot, name);
    slot.is_claimed() && operands::read_from_other(clause, job).iter().any(is_hidden)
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

/// The slot's ad as it would be with nothing running.
pub(super) fn emptied(replay: &Replay<'_>, slot: SlotId) -> Ad {
    let mut ad = replay.fetched_ad(slot);
    if replay.record.pool.slot(slot).is_partitionable() {
        Resources::when_empty(&ad, &replay.context()).write_to(&mut ad);
    }
    ad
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
