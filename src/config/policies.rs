//! The knobs of the policies for sleeping machines, wide jobs and failed matches.

use std::time::Duration;

use classad::{Expr, Name};

use super::daemon::Pauses;
use super::{Config, ConfigError};
use engine::plan::RunTimeSettings;
use engine::policies::{ReservationSettings, Settings, WakeSettings};

/// The other wake knobs count on waking machines, so with no time-out a dead one would stall jobs for ever. This is
/// `condor_rooster`'s default interval and ten minutes to boot.
const IMPLIED_WAKE_TIMEOUT: i64 = 900;

/// Matches are kept in the accountant's file for this long at most, whatever `NEGOTIATOR_INTERVAL` is.
const LONGEST_STOCK_PERIOD: Duration = Duration::from_mins(10);

/// HTCondor puts a job on hold that passes either limit. `min` leaves out what is undefined.
pub(super) const DEFAULT_JOB_RUN_TIME: &str = "min({AllowedExecuteDuration, AllowedJobDuration})";

/// Attributes in which nearly every job, or every submission, differs from the others.
pub const OF_ONE_JOB: &str =
    "GlobalJobId ClusterId ProcId QDate EnteredCurrentStatus Args Arguments In Out Err UserLog";

/// The wake time-out that the other wake knobs ask for. Their own reader reports a broken one.
pub(super) fn implied_wake_timeout(config: &Config) -> Option<i64> {
    let prefers_online = config.boolean("NEGOTIATOR_PREFER_ONLINE") == Ok(true);
    let limits_wakes = config.integer("NEGOTIATOR_MAX_WAKES", 1..).is_ok();
    (prefers_online || limits_wakes).then_some(IMPLIED_WAKE_TIMEOUT)
}

/// Reads them. A time or a number of machines that is 0 turns its policy off.
pub fn read(config: &Config) -> Result<Settings, ConfigError> {
    let unless_zero = |knob| config.integer(knob, 0..).map(|number| (number > 0).then_some(number));
    let prefer_online = config.boolean("NEGOTIATOR_PREFER_ONLINE")?;
    let most = unless_zero("NEGOTIATOR_MAX_WAKES")?.map(|most| most as usize);
    let domain = config.expression("NEGOTIATOR_WAKE_DOMAIN")?;
    let waking = |timeout| WakeSettings { timeout, prefer_online, most, domain };
    let wakes = unless_zero("NEGOTIATOR_WAKE_TIMEOUT")?.or(implied_wake_timeout(config)).map(waking);
    if most.is_none() && config.is_set("NEGOTIATOR_WAKE_DOMAIN") {
        config.warn("NEGOTIATOR_WAKE_DOMAIN", "it has no effect without NEGOTIATOR_MAX_WAKES");
    }
    let timeout = config.integer("NEGOTIATOR_RESERVE_TIMEOUT", 1..)?;
    let fraction = config.real("NEGOTIATOR_RESERVE_FRACTION", 0.0..=1.0)?;
    let exclude = config.expression("NEGOTIATOR_RESERVE_EXCLUDE")?;
    let backfill = config.boolean("NEGOTIATOR_BACKFILL")?;
    let reserving = |after| ReservationSettings { after, timeout, fraction, exclude, backfill };
    let reservations = unless_zero("NEGOTIATOR_RESERVE_AFTER")?.map(reserving);
    for knob in ["NEGOTIATOR_RESERVE_TIMEOUT", "NEGOTIATOR_RESERVE_FRACTION", "NEGOTIATOR_RESERVE_EXCLUDE"] {
        if reservations.is_none() && config.is_set(knob) {
            config.warn(knob, "it has no effect without NEGOTIATOR_RESERVE_AFTER");
        }
    }
    if backfill && reservations.is_none() {
        config.warn("NEGOTIATOR_BACKFILL", "it has no effect without NEGOTIATOR_RESERVE_AFTER");
    }
    let pending_match_timeout = unless_zero("NEGOTIATOR_PENDING_MATCH_TIMEOUT")?;
    let pauses = Pauses::read(config)?;
    let stock_period = pauses.prompt.map(|_| pauses.interval.max(pauses.stock.period()).min(LONGEST_STOCK_PERIOD));
    let stock_period = stock_period.map(|period| period.as_secs().cast_signed());
    Ok(Settings {
        pending_match_timeout,
        stock_period,
        wakes,
        reservations,
        timed: super::timed::read(config)?,
        run_times: read_run_times(config)?,
    })
}

fn read_run_times(config: &Config) -> Result<RunTimeSettings, ConfigError> {
    let knob = "NEGOTIATOR_JOB_RUN_TIME";
    let limit = config.expression(knob)?;
    let is_sites_own = limit.is_some() && limit != Expr::parse(DEFAULT_JOB_RUN_TIME).ok();
    let settings = RunTimeSettings { limit, is_sites_own };
    // A warning would come too late: a schedd keeps a significant attribute until it restarts.
    let is_of_one_job = |name: &Name| OF_ONE_JOB.split(' ').any(|each| name.as_str().eq_ignore_ascii_case(each));
    match settings.attributes().into_iter().find(is_of_one_job) {
        Some(name) => {
            Err(config.invalid(knob, format!("it reads {name}, which would give each job an autocluster of its own")))
        }
        None => Ok(settings),
    }
}
