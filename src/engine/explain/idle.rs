//! Why a job got no slot: of all that stood in its way, the most direct cause, with the evidence for it.

use classad::At;

use super::advice::Remedies;
use super::clauses::ClauseCounter;
use super::job::submitter_name;
use super::shares::{self, cause_of_limit, cause_of_stop};
use super::standings::{self, ReplayedAttempt, Standings};
use super::{Cause, ClauseTable, Effect, IdleJob, Job, JobId, Population, Standing};
use crate::cycle::{DecisionId, Record, RecordedTurn, Replay};
use crate::fairshare::ROOT;
use crate::pool::attributes::job_ad;
use crate::pool::{Outcome, Rejection, SlotKind, Submitter, SubmitterId, TurnLimits, passes};

/// For a job whose request was rejected, or left for a later cycle, by this decision.
pub(super) fn rejected(record: &Record, id: JobId, job: &Job, decision_id: DecisionId) -> IdleJob {
    let decision = &record.decisions[decision_id];
    let mut replay = Replay::new(record);
    replay.advance_to(decision_id);
    let request =
        replay.recorded_request(decision.request).unwrap_or_else(|| replay.request_like(decision.request, &job.ad));
    let attempt = ReplayedAttempt { replay: &replay, request: &request, limits: &decision.limits };
    let rejection = decision.outcome.rejection();
    let was_given_up = rejection.is_some_and(|rejection| rejection.too_slow);
    let mut standings = if was_given_up { Standings::too_slow() } else { attempt.standings() };
    if let Some(restriction) = rejection.and_then(Rejection::restriction_of_request) {
        standings.replace(Standing::Candidate, Standing::Restricted(restriction.kind()));
    }
    let cause = cause_of_rejection(record, decision_id, &standings);
    let turn = &record.turns[record.requests[decision.request].turn];
    let submitter = &record.pool.submitters[turn.submitter()];
    let wait = rejection.and_then(|rejection| rejection.wait.as_deref()).filter(|_| cause != Cause::NeverFits);
    IdleJob {
        rejection: rejection.map(ToString::to_string),
        reservation: wait.cloned(),
        ..with_evidence(id, cause, &Remedies { attempt, standings: &standings, decision_id, submitter }, Some(turn))
    }
}

/// For a job that no request stood for. It is tried where its submitter's last turn ended, as if there were no shares.
pub(super) fn untried(record: &Record, id: JobId, job: &Job, advertised: Option<SubmitterId>) -> IdleJob {
    let submitter = advertised.map_or_else(|| unadvertised(job), |id| record.pool.submitters[id].clone());
    let turn = advertised.and_then(|id| record.last_turn(id));
    let decision_id = turn.map_or(record.decisions.next_key(), |turn| turn.next_decision);
    let mut replay = Replay::new(record);
    replay.advance_to(decision_id);

    let mut ad = job.ad.clone();
    job_ad::WANT_PSLOT_PREEMPTION.set(&mut ad, true);
    let request = replay.prepare(&submitter, &record.injected_for(&submitter.name, advertised), &ad);
    let unlimited = turn.map_or(TurnLimits::UNLIMITED, |turn| turn.entitlement.limits.lifted());
    // Under these limits the judge refuses every slot that would do, and each such refusal tells the slot's cost.
    let used_up = TurnLimits { rank_only: true, ..unlimited.clone() };
    let attempt = ReplayedAttempt { replay: &replay, request: &request, limits: &used_up };
    let mut standings = if attempt.is_too_slow() { Standings::too_slow() } else { attempt.standings() };
    let why_untried = cause_of_not_trying(record, job, advertised, standings.least_cost);
    let cause = match cause_among_slots(record, &standings) {
        Some(cause @ (Cause::NeverFits | Cause::BadConsumption { .. } | Cause::TooSlow)) => cause,
        Some(cause) if !outlasts_a_full_pool(&why_untried) => cause,
        _ => why_untried,
    };
    if !matches!(cause, Cause::Share { .. } | Cause::Ceiling { .. } | Cause::GroupQuota(_)) {
        standings.replace(Standing::SubmitterLimit, Standing::Candidate);
    }
    let attempt = ReplayedAttempt { replay: &replay, request: &request, limits: &unlimited };
    let mut idle = with_evidence(
        id,
        cause,
        &Remedies { attempt, standings: &standings, decision_id, submitter: &submitter },
        turn,
    );
    // What kept the job from being tried would still keep it from a match.
    for remedy in &mut idle.remedies {
        if let Effect::Matches { slot } = &remedy.effect {
            remedy.effect = Effect::Fits { slot: slot.clone() };
        }
    }
    idle
}

/// `standings` are those of the slots when the decision was made.
pub(super) fn cause_of_rejection(record: &Record, decision_id: DecisionId, standings: &Standings) -> Cause {
    let decision = &record.decisions[decision_id];
    match &decision.outcome {
        Outcome::Deferred { slot, .. } => {
            let slot = record.pool.slot(*slot);
            return Cause::AwaitsRoom { slot: slot.name().to_owned(), is_offline: slot.is_offline() };
        }
        Outcome::Rejected(rejection) if rejection.too_slow => return Cause::TooSlow,
        Outcome::Rejected(rejection) if let Some(restriction) = rejection.restriction_of_request() => {
            return Cause::Restricted(restriction.clone());
        }
        _ => {}
    }
    let limit = cause_of_limit(record, record.submitter_of(decision.request), standings.least_cost);
    match cause_among_slots(record, standings) {
        Some(Cause::Busy { .. }) if decision.limits.rank_only && outlasts_a_full_pool(&limit) => limit,
        Some(cause) => cause,
        None if standings.first(Standing::Candidate).is_some() => Cause::Chance,
        None => limit,
    }
}

/// Whether the job would wait for this reason even if slots came free. A fair share grows when they do.
fn outlasts_a_full_pool(cause: &Cause) -> bool {
    match cause {
        Cause::Share { .. } | Cause::NotReached | Cause::NotOffered { .. } => false,
        Cause::GroupQuota(quota) => quota.group != ROOT,
        _ => true,
    }
}

/// What stops the slots that come nearest to a match; `None` if one would do, given enough share.
fn cause_among_slots(record: &Record, standings: &Standings) -> Option<Cause> {
    let name = |slot| record.pool.slot(slot).name().to_owned();
    let count = |standing| standings.slots(standing).count();
    let busy = standings.slots_where(Standing::is_busy).count();
    let cause = if standings.rejection.too_slow {
        Cause::TooSlow
    } else if let Some(limit) = &standings.concurrency_limit
        && standings.slots_where(Standing::suits).next().is_some()
    {
        Cause::ConcurrencyLimit(limit.clone())
    } else if count(Standing::Candidate) + count(Standing::SubmitterLimit) > 0 {
        return None;
    } else if let Some(restriction) = &standings.restriction {
        Cause::Restricted(restriction.clone())
    } else if let Some(slot) = standings.first(Standing::NoClaimId) {
        Cause::NoClaimId { slot: name(slot) }
    } else if busy > 0 {
        Cause::Busy { fitting: busy, protected: count(Standing::Protected) }
    } else if count(Standing::Draining) > 0 {
        Cause::Draining { fitting: count(Standing::Draining) }
    } else if count(Standing::Unreachable) > 0 {
        Cause::Unreachable { fitting: count(Standing::Unreachable) }
    } else if let Some((slot, flaw)) = &standings.flaw {
        Cause::BadConsumption { slot: name(*slot), flaw: flaw.clone() }
    } else if record.pool.slots.is_empty() {
        Cause::NoSlots
    } else {
        Cause::NeverFits
    };
    Some(cause)
}

/// `cost` is that of the cheapest slot that would do.
fn cause_of_not_trying(record: &Record, job: &Job, submitter: Option<SubmitterId>, cost: Option<f64>) -> Cause {
    let cx = &At(record.start);
    if let Some(constraint) = &record.settings.significant.job_constraint
        && !passes(&job.ad, Some(constraint), cx)
    {
        return Cause::JobConstraint { constraint: constraint.to_string() };
    }
    let idle_since =
        job_ad::ENTERED_CURRENT_STATUS.integer(&job.ad, cx).or_else(|| job_ad::Q_DATE.integer(&job.ad, cx));
    let is_new = idle_since.is_some_and(|since| since > record.start);
    let Some(submitter) = submitter.filter(|id| record.pool.submitters[*id].idle_jobs > 0) else {
        return if is_new { Cause::TooNew } else { Cause::NotAdvertised };
    };
    match cause_of_stop(record, submitter, cost) {
        Some(cause) => cause,
        None if is_new => Cause::TooNew,
        None => Cause::NotOffered { matched: record.matches_by_submitter()[submitter] },
    }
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

fn with_evidence(id: JobId, cause: Cause, remedies: &Remedies<'_>, turn: Option<&RecordedTurn>) -> IdleJob {
    let record = remedies.attempt.replay.record;
    let population = match cause {
        Cause::NeverFits => Some(Population::EmptySlots),
        Cause::Busy { .. } => Some(Population::FreeSlots),
        _ => None,
    };
    IdleJob {
        job: id,
        submitter: remedies.submitter.name.clone(),
        rejection: None,
        reservation: None,
        slots: standings::tally(&remedies.standings.of_slots, |slot| record.pool.slot(slot).name().to_owned()),
        requirements: population.and_then(|population| clause_table(&remedies.attempt, population)),
        share: turn.filter(|_| matches!(cause, Cause::Share { .. })).map(|turn| shares::share(record, turn)),
        remedies: remedies.for_cause(&cause),
        cause,
    }
}

fn clause_table(attempt: &ReplayedAttempt<'_>, population: Population) -> Option<ClauseTable> {
    let replay = attempt.replay;
    let job = attempt.request.ad();
    let cx = replay.context();
    let mut counter = ClauseCounter::default();
    for (id, each) in &replay.record.pool.slots {
        let ad = match population {
            Population::FreeSlots => standings::free(replay, *id).cloned(),
            _ => (each.slot.kind() != SlotKind::Dynamic).then(|| standings::emptied(replay, *id)),
        };
        if let Some(ad) = ad {
            counter.add(job, &ad, &cx, |clause| standings::is_unknown(replay, &each.slot, clause, job));
        }
    }
    counter.finish(population)
}
