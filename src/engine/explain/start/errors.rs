//! By how much a forecast is likely to be wrong, from the scored estimates that were like it.
//!
//! An error is the logarithm of the real wait over the forecast one. A job that still waits has an error of at least so
//! much. Leaving such jobs out would leave out the long waits, so the quantiles are Kaplan and Meier's.

use super::scores::{Scored, Scores};
use crate::explain::Estimate;

/// The part of the jobs that may start after their bound.
const MISSES: f64 = 0.1;
/// The rate of known misses that is steered toward. It is less, since a burst's bounds are all given before any is missed.
const KNOWN_MISSES: f64 = 0.08;
/// Added to both waits before they are divided, since a few cycles pass even when there is room.
pub(super) const SLACK: i64 = 120;
/// An estimate counts 1/e as much if its forecast, or its cores, differ by this logarithm: about sevenfold.
const UNLIKE: f64 = 2.0;
/// How much more one counts that was for the same submitter.
const OWN: f64 = 3.0;
/// After so many seconds one counts half.
const HALF_LIFE: f64 = 14.0 * 86_400.0;
/// One that counts less than this is left out.
const NEGLIGIBLE: f64 = 0.01;
/// Before any is scored, errors are taken to be logistic with this scale, so that nine in ten waits are less than about
/// five times their forecast. That counts as much as so many estimates, and is spread over so many points.
const PRIOR_SCALE: f64 = 0.8;
const PRIOR_WEIGHT: f64 = 10.0;
const PRIOR_POINTS: u32 = 21;
/// The rate of misses so far is taken to begin with this many bounds, of which the right part was missed.
const PRIOR_BOUNDS: f64 = 50.0;

struct Error {
    logarithm: f64,
    /// False if it is at least so much.
    is_final: bool,
    weight: f64,
}

/// In seconds from the earliest time.
pub(super) struct Corrected {
    pub likely: i64,
    pub bound: i64,
    /// How many jobs with a like estimate have started.
    pub like_estimates: usize,
}

/// Corrects the `forecast` seconds of a `new` estimate. `longest` is the wait if every job runs to its limit.
pub(super) fn correct(new: &Estimate, forecast: i64, longest: Option<i64>, scores: &Scores) -> Corrected {
    let mut errors: Vec<Error> = scores.iter().filter_map(|scored| error_of(scored, new, forecast)).collect();
    let like_estimates = errors.iter().filter(|error| error.is_final).count();
    let greatest = longest.map_or(f64::INFINITY, |longest| logarithm(longest.saturating_add(SLACK), forecast));
    errors.extend((0..PRIOR_POINTS).map(|point| {
        let below = (f64::from(point) + 0.5) / f64::from(PRIOR_POINTS);
        let logarithm = (PRIOR_SCALE * (below / (1.0 - below)).ln()).min(greatest.max(0.0));
        Error { logarithm, is_final: true, weight: PRIOR_WEIGHT / f64::from(PRIOR_POINTS) }
    }));
    errors.sort_unstable_by(|a, b| a.logarithm.total_cmp(&b.logarithm).then(b.is_final.cmp(&a.is_final)));
    let wait = |beyond| ((with_slack(forecast) * passed_by(&errors, beyond).exp()).round() as i64 - SLACK).max(0);
    Corrected { likely: wait(0.5), bound: wait(misses_to_aim_at(scores)).max(SLACK), like_estimates }
}

fn logarithm(wait: i64, forecast: i64) -> f64 {
    (with_slack(wait) / with_slack(forecast)).ln()
}

fn with_slack(seconds: i64) -> f64 {
    seconds.max(0).saturating_add(SLACK) as f64
}

fn error_of(scored: &Scored, new: &Estimate, forecast: i64) -> Option<Error> {
    let old = &scored.estimate;
    let old_forecast = old.forecast?;
    let distance = logarithm(old_forecast, forecast).powi(2) + (old.cores / new.cores).ln().powi(2);
    let half_lives = new.made.saturating_sub(old.made).max(0) as f64 / HALF_LIFE;
    let likeness = (-distance / UNLIKE.powi(2) - half_lives * std::f64::consts::LN_2).exp();
    // The jobs of one burst share their fate, so together they tell little more than one does.
    let weight = likeness * if old.submitter == new.submitter { OWN } else { 1.0 } / f64::from(scored.in_burst).sqrt();
    (weight >= NEGLIGIBLE).then(|| Error {
        logarithm: logarithm(scored.waited_until.saturating_sub(old.earliest), old_forecast),
        is_final: scored.has_started,
        weight,
    })
}

/// The error that this `part` of the `sorted` ones are greater than; the greatest, if too many are not final.
fn passed_by(sorted: &[Error], part: f64) -> f64 {
    let mut left: f64 = sorted.iter().map(|error| error.weight).sum();
    let mut greater = 1.0;
    for error in sorted {
        if error.is_final {
            greater *= 1.0 - error.weight / left;
            if greater <= part {
                return error.logarithm;
            }
        }
        left -= error.weight;
    }
    sorted.last().map_or(0.0, |error| error.logarithm)
}

/// If twice as many bounds were missed as should be, the next aim at half as many misses; and the other way round.
fn misses_to_aim_at(scores: &Scores) -> f64 {
    let outcomes = scores.iter().filter_map(Scored::has_held);
    let missed = outcomes.clone().filter(|has_held| !has_held).count();
    let rate = (missed as f64 + KNOWN_MISSES * PRIOR_BOUNDS) / (outcomes.count() as f64 + PRIOR_BOUNDS);
    (MISSES * KNOWN_MISSES / rate).clamp(MISSES / 5.0, MISSES * 2.5)
}
