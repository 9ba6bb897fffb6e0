//! Why a job got no slot: of all that stood in its way, the most direct cause, with the evidence for it.

use classad::Attribute;

use super::census::{self, Attempt, Census};
use super::clauses::Sieve;
use super::job::submitter_name;
use super::remedies::Trials;
use super::shares::Accounts;
use super::{Cause, Effect, Funnel, IdleJob, Job, JobId, Population, Standing};
use crate::cycle::{Outcome, Record, Replay, Visit};
use crate::fairshare::ROOT;
use crate::matching::Budget;
use crate::pool::{Submitter, passes};

/// For a job whose request was rejected, or left for a later cycle, at `step`.
pub(super) fn rejected(record: &Record, id: JobId, job: &Job, step: usize) -> IdleJob {
    let (request, accounts) = (record.steps[step].request, Accounts::after(record));
    let mut replay = Replay::new(record);
    replay.advance(step);
    let bid = replay.recorded_bid(request).unwrap_or_else(|| replay.bid_for(request, &job.ad));
    let attempt = Attempt { replay: &replay, bid: &bid, budget: &record.steps[step].budget };
    let census = attempt.census();
    let (submitter, visit) = (record.submitter_of(request), &record.visits[record.requests[request].visit]);
    let cause = cause_of_rejection(&accounts, step, &census);
    let trials = Trials { attempt, census: &census, step, submitter: &record.submitters[submitter] };
    let rejection = record.steps[step].outcome.rejection();
    let reservation = rejection.and_then(|it| it.wait.as_deref()).filter(|_| cause != Cause::NeverFits).cloned();
    IdleJob {
        rejection: rejection.map(ToString::to_string),
        reservation,
        ..with_evidence(id, cause, &trials, &accounts, Some(visit))
    }
}

/// For a job that no request stood for. It is tried where its submitter's last turn ended, as if there were no shares.
pub(super) fn untried(record: &Record, id: JobId, job: &Job, place: Option<usize>) -> IdleJob {
    let accounts = Accounts::after(record);
    let submitter = place.map_or_else(|| unadvertised(job), |place| record.submitters[place].clone());
    let visit = place.and_then(|place| accounts.last_visit(place));
    let step = visit.map_or(record.steps.len(), |visit| visit.last_step);
    let mut replay = Replay::new(record);
    replay.advance(step);

    let mut ad = job.ad.clone();
    ad.set("WantPslotPreemption", true);
    let maximum = visit.and_then(|visit| visit.entitlement.maximum);
    let bid = replay.bid(&submitter, &injected(record, place, &submitter.name), maximum, &ad);
    // With nothing to spend, every slot that would do shows its cost.
    let broke = Budget { rank_only: true, ..Budget::UNLIMITED };
    let census = Attempt { replay: &replay, bid: &bid, budget: &broke }.census();
    let stop = reason_untried(&accounts, job, place, census.cheapest);
    let cause = match cause_among_slots(record, &census) {
        Some(cause @ (Cause::NeverFits | Cause::BadConsumption { .. })) => cause,
        Some(cause) if !overrides_a_full_pool(&stop) => cause,
        _ => stop,
    };
    let attempt = Attempt { replay: &replay, bid: &bid, budget: &Budget::UNLIMITED };
    let lacks_share = matches!(cause, Cause::Share { .. } | Cause::Ceiling { .. } | Cause::GroupQuota(_));
    let affordable =
        |standing| if standing == Standing::TooDear && !lacks_share { Standing::Candidate } else { standing };
    let census = Census { standings: census.standings.iter().copied().map(affordable).collect(), ..census };
    let trials = Trials { attempt, census: &census, step, submitter: &submitter };
    let mut idle = with_evidence(id, cause, &trials, &accounts, visit);
    // What kept the job from being tried would still keep it from a match.
    for remedy in &mut idle.remedies {
        if let Effect::Matches { slot } = &remedy.effect {
            remedy.effect = Effect::Fits { slot: slot.clone() };
        }
    }
    idle
}

pub(super) fn cause_of_rejection(accounts: &Accounts<'_>, step: usize, census: &Census) -> Cause {
    let (record, step) = (accounts.record, &accounts.record.steps[step]);
    if let Outcome::Deferred { slot, .. } = step.outcome {
        let slot = &record.slots[slot].slot;
        return Cause::AwaitsRoom { slot: slot.name().to_owned(), is_offline: slot.is_offline() };
    }
    let lack = accounts.lack(record.submitter_of(step.request), census.cheapest);
    match cause_among_slots(record, census) {
        Some(Cause::Busy { .. }) if step.budget.rank_only && overrides_a_full_pool(&lack) => lack,
        Some(cause) => cause,
        None if census.first(Standing::Candidate).is_some() => Cause::Chance,
        None => lack,
    }
}

/// Whether the job would wait for this reason even if slots came free. A fair share grows when they do.
fn overrides_a_full_pool(cause: &Cause) -> bool {
    match cause {
        Cause::Share { .. } | Cause::NotReached | Cause::NotOffered { .. } => false,
        Cause::GroupQuota(quota) => quota.group != ROOT,
        _ => true,
    }
}

/// `None` if a slot would do, given enough share.
fn cause_among_slots(record: &Record, census: &Census) -> Option<Cause> {
    let name = |place: usize| record.slots[place].slot.name().to_owned();
    let count = |wanted| census.count(|standing| standing == wanted);
    let fitting = census.count(Standing::is_busy);
    let could_run = census.count(|standing| standing <= Standing::NoClaimId) + fitting > 0;
    Some(match (&census.limit, census.first(Standing::NoClaimId), &census.flaw) {
        (Some(limit), ..) if could_run => Cause::ConcurrencyLimit(limit.clone()),
        _ if count(Standing::Candidate) + count(Standing::TooDear) > 0 => return None,
        _ if let Some(hold) = &census.hold => Cause::Held(hold.clone()),
        (_, Some(place), _) => Cause::NoClaimId { slot: name(place) },
        _ if fitting > 0 => Cause::Busy { fitting, protected: count(Standing::Protected) },
        _ if count(Standing::Draining) > 0 => Cause::Draining { fitting: count(Standing::Draining) },
        _ if count(Standing::Unreachable) > 0 => Cause::Unreachable { fitting: count(Standing::Unreachable) },
        (.., Some((place, flaw))) => Cause::BadConsumption { slot: name(*place), flaw: flaw.clone() },
        _ if record.slots.is_empty() => Cause::NoSlots,
        _ => Cause::NeverFits,
    })
}

fn reason_untried(accounts: &Accounts<'_>, job: &Job, submitter: Option<usize>, cost: Option<f64>) -> Cause {
    let record = accounts.record;
    if let Some(constraint) = &record.settings.significant.job_constraint
        && !passes(&job.ad, Some(constraint), &classad::At(record.start))
    {
        return Cause::JobConstraint { constraint: constraint.to_string() };
    }
    let idle_since = job.ad.integer("EnteredCurrentStatus").or_else(|| job.ad.integer("QDate"));
    let is_new = idle_since.is_some_and(|since| since > record.start);
    let Some(submitter) = submitter.filter(|place| record.submitters[*place].idle_jobs > 0) else {
        return if is_new { Cause::TooNew } else { Cause::NotAdvertised };
    };
    accounts.stop(submitter, cost).unwrap_or_else(|| {
        let own = (0..record.requests.len()).filter(|request| record.submitter_of(*request) == submitter);
        let matched = own.map(|request| record.requests[request].matched).sum();
        if is_new { Cause::TooNew } else { Cause::NotOffered { matched } }
    })
}

fn unadvertised(job: &Job) -> Submitter {
    Submitter {
        ad: classad::Ad::new(),
        name: submitter_name(&job.ad),
        advertised_name: submitter_name(&job.ad),
        schedd_address: job.schedd_address.clone(),
        schedd_name: Some(job.schedd.clone()),
        idle_jobs: 0,
        running_jobs: 0,
    }
}

/// What the submitter's last turn added to its requests, or else the part of that which needs no turn.
fn injected(record: &Record, submitter: Option<usize>, name: &str) -> Vec<Attribute> {
    let had_turn = |visit: &&Visit| Some(visit.entitlement.seat.submitter) == submitter && !visit.injected.is_empty();
    if let Some(visit) = record.visits.iter().rfind(had_turn) {
        return visit.injected.clone();
    }
    let mut attributes = vec![
        Attribute::new("SubmitterUserPrio", record.ledger.priority(name)),
        Attribute::new("SubmitterUserResourcesInUse", record.ledger.usage(name)),
    ];
    let tree = &record.ledger.settings().groups;
    let group = tree.get(tree.group_of(name)).name.as_str();
    attributes.push(Attribute::new("SubmitterNegotiatingGroup", group));
    if let Some(pass) = record.groups.get(group) {
        attributes.push(Attribute::new("SubmitterGroup", group));
        attributes.push(Attribute::new("SubmitterGroupQuota", pass.quota));
        attributes.push(Attribute::new("SubmitterGroupResourcesInUse", record.ledger.usage(group)));
    }
    attributes
}

fn with_evidence(
    id: JobId,
    cause: Cause,
    trials: &Trials<'_>,
    accounts: &Accounts<'_>,
    visit: Option<&Visit>,
) -> IdleJob {
    let slots = &accounts.record.slots;
    let population = match cause {
        Cause::NeverFits => Some(Population::EmptySlots),
        Cause::Busy { .. } => Some(Population::FreeSlots),
        _ => None,
    };
    IdleJob {
        job: id,
        submitter: trials.submitter.name.clone(),
        rejection: None,
        reservation: None,
        slots: census::tally(&trials.census.standings, |place| slots[place].slot.name().to_owned()),
        requirements: population.and_then(|population| funnel(&trials.attempt, population)),
        share: visit.filter(|_| matches!(cause, Cause::Share { .. })).map(|visit| accounts.share(visit)),
        remedies: trials.remedies(&cause),
        cause,
    }
}

fn funnel(attempt: &Attempt<'_>, population: Population) -> Option<Funnel> {
    let (replay, job, cx) = (attempt.replay, attempt.bid.ad(), attempt.replay.context());
    let mut sieve = Sieve::default();
    for (place, each) in replay.record.slots.iter().enumerate() {
        let ad = match population {
            Population::FreeSlots => census::free(replay, place).cloned(),
            _ => (!census::is_dynamic(&each.slot)).then(|| census::emptied(replay, place)),
        };
        if let Some(ad) = ad {
            sieve.add(job, &ad, &cx, |clause| census::is_unknown(replay, &each.slot, clause, job));
        }
    }
    sieve.finish(population)
}
