//! Why a job got no slot: all that stood in its way, with the evidence for it.

use classad::{Ad, At, Context};

use super::advice::Remedies;
use super::causes::{Causes, Diagnosis};
use super::devices::startd_refuses;
use super::job::submitter_name;
use super::shares::Sharing;
use super::standings::{self, ReplayedAttempt, Standings};
use super::{Audience, Cause, Effect, IdleJob, Job, JobId, JobRunTime, Standing, parallel};
use crate::cycle::{DecisionId, Record, RecordedTurn, Replay};
use crate::policies::ReservationStatus;
use crate::pool::attributes::job_ad;
use crate::pool::{Rejection, SlotRestriction, Submitter, SubmitterId, TurnLimits};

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
    let diagnosis = Diagnosis { id, attempt, standings: &standings, sharing: &Sharing::of(record) };
    let causes = diagnosis.of_rejection(decision_id);
    let turn = &record.turns[record.requests[decision.request].turn];
    let submitter = &record.pool.submitters[turn.submitter()];
    let wait = rejection.and_then(|rejection| rejection.wait.as_deref()).filter(|_| causes.first != Cause::NeverFits);
    IdleJob {
        rejection: rejection.map(ToString::to_string),
        reservation: wait.cloned(),
        remedies: Remedies { attempt, standings: &standings, submitter }.for_causes(&causes),
        ..diagnosis.with_evidence(causes, job, submitter, Some(turn))
    }
}

/// For a job that no request stood for.
pub(super) fn untried(record: &Record, id: JobId, job: &Job, advertised: Option<SubmitterId>) -> IdleJob {
    try_out(record, id, job, advertised, |diagnosis, submitter| diagnosis.of_untried(job, submitter, advertised))
}

/// For a job that has been matched with this slot, if its startd is going to refuse the claim.
pub(super) fn refused(
    record: &Record,
    id: JobId,
    job: &Job,
    advertised: Option<SubmitterId>,
    slot: &str,
) -> Option<IdleJob> {
    let matched = record.pool.slot_ids().find(|id| record.pool.slot(*id).name() == slot)?;
    if !startd_refuses(record.pool.slot(matched).ad(), &job.ad, &At(record.start)) {
        return None;
    }
    let first = Cause::ClaimRefused { slot: slot.to_owned() };
    Some(try_out(record, id, job, advertised, |_, _| Causes { first, further: Vec::new() }))
}

/// For a job of the parallel universe, which a schedd never offers as it is.
pub(super) fn parallel(record: &Record, id: JobId, job: &Job) -> IdleJob {
    try_out(record, id, &parallel::as_requested(job), None, |diagnosis, _| {
        let needs = parallel::needs(job, &diagnosis.attempt, diagnosis.standings);
        let first = if record.pool.slots.is_empty() { Cause::NoSlots } else { Cause::Parallel(needs) };
        Causes { first, further: Vec::new() }
    })
}

/// Tries the job where its submitter's last turn ended, as if there were no shares.
fn try_out(
    record: &Record,
    id: JobId,
    job: &Job,
    advertised: Option<SubmitterId>,
    find_causes: impl FnOnce(&Diagnosis<'_>, &Submitter) -> Causes,
) -> IdleJob {
    let submitter = &advertised.map_or_else(|| unadvertised(job), |id| record.pool.submitters[id].clone());
    let turn = advertised.and_then(|id| record.last_turn(id));
    let decision_id = turn.map_or(record.decisions.next_key(), |turn| turn.next_decision);
    let mut replay = Replay::new(record);
    replay.advance_to(decision_id);

    let mut ad = job.ad.clone();
    job_ad::WANT_PSLOT_PREEMPTION.set(&mut ad, true);
    let request = replay.prepare(submitter, &record.injected_for(&submitter.name, advertised), &ad);
    let unlimited = turn.map_or(TurnLimits::UNLIMITED, |turn| turn.entitlement.limits.lifted());
    // Under these limits the judge refuses every slot that would do, and each such refusal tells the slot's cost.
    let used_up = TurnLimits { rank_only: true, ..unlimited.clone() };
    let attempt = ReplayedAttempt { replay: &replay, request: &request, limits: &used_up };
    let mut standings = if attempt.is_too_slow() { Standings::too_slow() } else { attempt.standings() };
    let sharing = &Sharing::of(record);
    let causes = find_causes(&Diagnosis { id, attempt, standings: &standings, sharing }, submitter);
    let is_limit = |cause: &Cause| {
        matches!(cause, Cause::Share { .. } | Cause::Ceiling { .. } | Cause::GroupQuota(_) | Cause::WholeSlotCharge(_))
    };
    if !causes.iter().any(is_limit) {
        standings.replace(Standing::SubmitterLimit, Standing::Candidate);
    }
    let attempt = ReplayedAttempt { limits: &unlimited, ..attempt };
    let mut remedies = Remedies { attempt, standings: &standings, submitter }.for_causes(&causes);
    // What kept the job from being tried would still keep it from a match.
    for remedy in &mut remedies {
        if let (Audience::Owner, Effect::Matches { slot }) = (remedy.audience, &remedy.effect) {
            remedy.effect = Effect::Fits { slot: slot.clone() };
        }
    }
    let diagnosis = Diagnosis { id, attempt, standings: &standings, sharing };
    IdleJob { remedies, ..diagnosis.with_evidence(causes, job, submitter, turn) }
}

fn timed_reservations(record: &Record, job: &Ad, cx: &dyn Context) -> Vec<ReservationStatus> {
    let all = record.settings.policies.timed.iter().flat_map(|timed| &timed.reservations).zip(&record.reservations);
    let own = all.filter(|(reservation, _)| reservation.seats.as_ref().is_some_and(|seats| seats.is_for(job, cx)));
    own.map(|(_, status)| status).filter(|status| status.end > record.start).cloned().collect()
}

/// A job's own seats refuse it in its ordinary turn, and would not in the turn for seats.
fn is_own_seat(cause: &Cause, own: &[ReservationStatus], now: i64) -> bool {
    let Cause::Restricted(SlotRestriction::Timed(room)) = cause else { return false };
    room.start <= now && own.iter().any(|status| status.name == room.reservation)
}

pub(super) fn unadvertised(job: &Job) -> Submitter {
    Submitter {
        ad: Ad::new(),
        name: submitter_name(&job.ad),
        advertised_name: submitter_name(&job.ad),
        schedd_address: job.schedd_address.clone(),
        schedd_name: Some(job.schedd.clone()),
        idle_jobs: 0,
        running_jobs: 0,
        advertised_at: None,
    }
}

impl Diagnosis<'_> {
    pub(super) fn with_evidence(
        &self,
        causes: Causes,
        job: &Job,
        submitter: &Submitter,
        turn: Option<&RecordedTurn>,
    ) -> IdleJob {
        let Self { attempt, standings, sharing, .. } = *self;
        let record = sharing.record;
        let limits = self.limits(&submitter.name);
        let is_own = |id: SubmitterId| turn.is_some_and(|turn| turn.submitter() == id);
        let turn = if limits.scope.subpool.is_some() { limits.last_turn(is_own) } else { turn };
        let mut idle = IdleJob {
            subpool: limits.subpool_name(),
            job: self.id,
            submitter: submitter.name.clone(),
            cause: causes.first.clone(),
            further_causes: causes.further.clone(),
            rejection: None,
            slots: standings::tally(&standings.of_slots, |slot| record.pool.slot(slot).name().to_owned()),
            requirements: None,
            selection: None,
            devices: None,
            shortages: Vec::new(),
            not_fetched: Vec::new(),
            slot_constraint: None,
            submitter_constraint: None,
            under_served_group: None,
            unlisted_group: sharing.unlisted_group(&job.ad, &submitter.name),
            share: None,
            reservation: None,
            timed_reservations: timed_reservations(record, &job.ad, &attempt.replay.context()),
            run_time: None,
            start_estimate: None,
            remedies: Vec::new(),
        };
        idle.further_causes.retain(|cause| !is_own_seat(cause, &idle.timed_reservations, record.start));
        for cause in causes.iter() {
            match cause {
                Cause::NeverFits => attempt.show_unfit(&mut idle),
                Cause::Parallel(needs) if needs.dedicated_slots > 0 && needs.room_when_empty == 0 => {
                    attempt.show_unfit(&mut idle);
                }
                Cause::NotYet(not_yet) if not_yet.deferral_time.is_none() => attempt.show_not_yet(&mut idle),
                Cause::ClaimRefused { slot } => {
                    let named = record.pool.slot_ids().filter(|id| record.pool.slot(*id).name() == slot);
                    let ads: Vec<_> = named.map(|id| standings::emptied(attempt.replay, id)).collect();
                    idle.devices = attempt.device_shortage(&ads);
                }
                Cause::Busy { .. } => {
                    attempt.show_busy(standings, &mut idle);
                    let group = limits.scope.accounts.settings().groups.group_of(&submitter.name);
                    idle.under_served_group = limits.quota(group).filter(|quota| !quota.held_by.is_empty());
                }
                Cause::NotAdvertised if submitter.idle_jobs == 0 => {
                    idle.submitter_constraint = record.settings.submitter_constraint.as_ref().map(ToString::to_string);
                }
                Cause::Restricted(restriction) if restriction.admits_short_jobs() => {
                    let stretch = record.run_times.stretch(&submitter.name);
                    idle.run_time = Some(JobRunTime { at_most: attempt.request.run_time(), stretch });
                }
                Cause::Share { .. } => idle.share = turn.map(|turn| limits.share(turn)),
                _ => {}
            }
            if matches!(cause, Cause::NoSlots | Cause::NeverFits | Cause::Parallel(_)) {
                idle.slot_constraint = record.settings.slot_constraint.as_ref().map(ToString::to_string);
            }
        }
        idle
    }
}
