//! The knobs of the policies for sleeping machines, wide jobs and failed matches.

use std::time::Duration;

use super::daemon::Pauses;
use super::{Config, ConfigError};
use engine::policies::{ReservationSettings, Settings, WakeSettings};

/// The other wake knobs count on waking machines, so with no time-out a dead one would stall jobs for ever. This is
/// `condor_rooster`'s default interval and ten minutes to boot.
const IMPLIED_WAKE_TIMEOUT: i64 = 900;

/// Matches are kept in the accountant's file for this long at most, whatever `NEGOTIATOR_INTERVAL` is.
const LONGEST_STOCK_PERIOD: Duration = Duration::from_mins(10);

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
    let reserving = |after| ReservationSettings { after, timeout, fraction, exclude };
    let reservations = unless_zero("NEGOTIATOR_RESERVE_AFTER")?.map(reserving);
    for knob in ["NEGOTIATOR_RESERVE_TIMEOUT", "NEGOTIATOR_RESERVE_FRACTION", "NEGOTIATOR_RESERVE_EXCLUDE"] {
        if reservations.is_none() && config.is_set(knob) {
            config.warn(knob, "it has no effect without NEGOTIATOR_RESERVE_AFTER");
        }
    }
    let pending_match_timeout = unless_zero("NEGOTIATOR_PENDING_MATCH_TIMEOUT")?;
    let pauses = Pauses::read(config)?;
    let stock_period = pauses.prompt.map(|_| pauses.interval.max(pauses.stock.period()).min(LONGEST_STOCK_PERIOD));
    let stock_period = stock_period.map(|period| period.as_secs().cast_signed());
    Ok(Settings { pending_match_timeout, stock_period, wakes, reservations })
}
