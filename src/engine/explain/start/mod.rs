//! When will this job start? See `docs/start-times.md`.
//!
//! `build` cuts the last cycle down to a `model`, which `forecast` plays forward. `errors` then turns that one time into
//! a likely time and a bound, by how wrong the forecasts in the [`Scores`] have been.

mod build;
mod errors;
mod forecast;
mod model;
mod runs;
mod scores;
mod subpools;
mod timed;
mod watch;

use self::build::Subject;
use self::errors::SLACK;
use self::forecast::{RunsFor, start_time};
use self::model::Model;
pub use self::scores::{Scored, Scores, StartScore};
pub use self::watch::{OfferedJobs, score_one};
use super::causes::{Diagnosis, behind_others};
use super::idle::unadvertised;
use super::job::Attempts;
use super::shares::Sharing;
use super::standings::ReplayedAttempt;
use super::varying::Forecasts;
use super::{Cause, Estimate, Job, JobId, StartEstimate, Unforeseen};
use crate::cycle::{Record, Replay};
use crate::pool::{RestrictionKind, SlotId, SlotKind, SubmitterId, TurnLimits};

/// For an idle job. `why` and all that scores estimates call this.
pub fn estimate_start(record: &Record, scores: &Scores, id: JobId, job: &Job) -> StartEstimate {
    match estimate(record, scores, id, job) {
        Ok(estimate) => StartEstimate::Estimated(estimate),
        Err(reason) => StartEstimate::Unknown { reason },
    }
}

fn estimate(record: &Record, scores: &Scores, id: JobId, job: &Job) -> Result<Estimate, Unforeseen> {
    if super::job::is_parallel(&job.ad) {
        return Err(Unforeseen::Parallel);
    }
    let attempts = Attempts::for_job(record, id, job);
    let of_alike = record.decisions.iter().filter(|decision| attempts.stands_for_job[decision.request]);
    if of_alike.filter_map(|decision| decision.outcome.matched()).any(|it| record.pool.slot(it.slot).is_offline()) {
        return Err(Unforeseen::MachineState);
    }
    let advertised = attempts.submitter;
    let submitter = &advertised.map_or_else(|| unadvertised(job), |id| record.pool.submitters[id].clone());
    let mut replay = Replay::new(record);
    replay.advance_to(attempts.rejected.unwrap_or(record.decisions.next_key()));
    let decision = attempts.rejected.map(|id| &record.decisions[id]);
    let request = decision
        .and_then(|decision| replay.recorded_request(decision.request))
        .unwrap_or_else(|| replay.prepare(submitter, &record.injected_for(&submitter.name, advertised), &job.ad));
    let unlimited = TurnLimits::UNLIMITED;
    let limits = decision.map_or(&unlimited, |decision| &decision.limits);
    let attempt = ReplayedAttempt { replay: &replay, request: &request, limits };
    let is_too_slow = match decision {
        Some(decision) => decision.outcome.rejection().is_some_and(|rejection| rejection.too_slow),
        None => attempt.is_too_slow(),
    };
    if is_too_slow {
        return Err(Unforeseen::NeedsAChange);
    }

    let standings = &attempt.standings_of(whole_slots(record), &mut Forecasts::default());
    let diagnosis = Diagnosis { id, attempt, standings, sharing: &Sharing::of(record) };
    let causes = match attempts.rejected {
        Some(decision) => diagnosis.of_rejection(decision),
        None => diagnosis.of_untried(job, submitter, advertised),
    };
    // A seat is given whatever the quota or the ceiling.
    let has_seat = timed::seat_for(record, request.ad()).is_some();
    let is_waived = |cause: &Cause| has_seat && matches!(cause, Cause::GroupQuota(_) | Cause::Ceiling { .. });
    let mut earliest = record.start;
    for cause in causes.iter().filter(|cause| !is_waived(cause)) {
        earliest = earliest.max(waits_until(cause)?.unwrap_or(earliest));
    }
    if attempts.rejected.is_none() && advertised.is_some_and(|id| offers_only_unfit_jobs(&replay, id, job)) {
        return Err(Unforeseen::BehindOthers);
    }

    let subject =
        Subject { id, attempt, standings, submitter, attempts: &attempts, jobs_ahead: job.jobs_ahead, earliest };
    let model = build::model(&subject);
    let at_once = Estimate {
        likely: earliest,
        bound: earliest,
        jobs_ahead: model.own_jobs() - 1,
        like_estimates: 0,
        seat_in: None,
        submitter: submitter.name.as_str().into(),
        cores: model.queued[model.job].size.cores,
        made: record.start,
        earliest,
        forecast: None,
    };
    let in_turn = causes.iter().try_for_each(|cause| waits_until(cause).map(drop));
    let in_turn = in_turn.and_then(|()| forecast(&model, at_once.clone(), record, scores));
    let Some(reservation) = timed::awaited(record, &model) else { return in_turn };
    let bound = reservation.start.saturating_add(SLACK);
    match in_turn {
        Ok(sooner) if sooner.bound <= bound => Ok(sooner),
        _ => {
            let likely = in_turn.map_or(reservation.start, |estimate| estimate.likely.min(reservation.start));
            Ok(Estimate { likely, bound, seat_in: Some(reservation.name.clone()), ..at_once })
        }
    }
}

/// Fills in the times of an `estimate`.
fn forecast(model: &Model, estimate: Estimate, record: &Record, scores: &Scores) -> Result<Estimate, Unforeseen> {
    let wait = |runs_for| start_time(model, runs_for).map(|time| time.saturating_sub(model.earliest).max(0));
    let forecast = wait(RunsFor::LikelyTime)?;
    let longest = record.run_times.has_limits().then(|| wait(RunsFor::ItsLimit).ok()).flatten();
    let corrected = errors::correct(&estimate, forecast, longest, scores);
    Ok(Estimate {
        likely: model.earliest.saturating_add(corrected.likely),
        bound: model.earliest.saturating_add(corrected.bound),
        like_estimates: corrected.like_estimates,
        forecast: Some(forecast),
        ..estimate
    })
}

/// A dynamic slot goes back to its parent when its job ends.
fn whole_slots(record: &Record) -> impl Iterator<Item = SlotId> {
    record.pool.slot_ids().filter(|id| record.pool.slot(*id).kind() != SlotKind::Dynamic)
}

/// The time at which a cause ends, if the clock decides; `None` if it ends when jobs do, or in the next cycles.
pub(super) fn waits_until(cause: &Cause) -> Result<Option<i64>, Unforeseen> {
    match cause {
        Cause::Parallel(_) => Err(Unforeseen::Parallel),
        _ if cause.needs_a_change() => Err(Unforeseen::NeedsAChange),
        Cause::Ceiling { usage, .. } if *usage == 0.0 => Err(Unforeseen::NeedsAChange),
        Cause::NotYet(not_yet) if not_yet.waits_for.is_empty() && not_yet.until.is_some() => {
            Ok(not_yet.until.max(not_yet.deferral_time))
        }
        Cause::CoolDown { until } => Ok(Some(*until)),
        Cause::NotYet(_) | Cause::Draining { .. } | Cause::Chance | Cause::AwaitsRoom { is_offline: true, .. } => {
            Err(Unforeseen::MachineState)
        }
        Cause::Restricted(restriction) => match restriction.kind() {
            RestrictionKind::Reserved | RestrictionKind::Timed => Ok(None),
            RestrictionKind::WakeLimit | RestrictionKind::PassedOver => Err(Unforeseen::MachineState),
            RestrictionKind::FailedMatches => Err(Unforeseen::Failures),
        },
        Cause::ScheddFailed | Cause::OutOfTime | Cause::NoClaimId { .. } => Err(Unforeseen::Failures),
        _ => Ok(None),
    }
}

/// Whether the schedd offers only the submitter's first jobs, the job is not among those, and no slot fits any of them.
fn offers_only_unfit_jobs(replay: &Replay<'_>, submitter: SubmitterId, job: &Job) -> bool {
    let record = replay.record;
    let Some(Cause::BehindOthers { offered, rejected, .. }) = behind_others(record, submitter) else { return false };
    let own = record.requests.keys().filter(|request| record.submitter_of(*request) == submitter);
    rejected >= offered
        && job.jobs_ahead.is_none_or(|ahead| ahead >= offered)
        && own.map(|request| replay.recorded_request(request)).all(|request| {
            request.is_some_and(|request| {
                let attempt = ReplayedAttempt { replay, request: &request, limits: &TurnLimits::UNLIMITED };
                !whole_slots(record).any(|slot| attempt.fits_when_empty(slot))
            })
        })
}
