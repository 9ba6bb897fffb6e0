//! Summing minutes up to hours, and removing what is too old or too much.

use rusqlite::Connection;

use super::ads::REWRITTEN_AFTER;
use super::entry::run;
use super::{DAY, HOUR, MINUTE, Settings, floor};

/// Each removes the details from before a time. What was going on then stays.
const DETAILS: [&str; 6] = [
    "DELETE FROM verdicts WHERE start < ?1 AND end < ?1",
    "DELETE FROM matches WHERE time < ?",
    "DELETE FROM claims WHERE start < ?1 AND end < ?1",
    "DELETE FROM jobs WHERE start < ?1 AND end < ?1",
    "DELETE FROM priorities WHERE time < ?",
    "DELETE FROM estimates WHERE made < ?1 AND waited_until < ?1",
];

/// The tables with a row for each minute or hour, and about the bytes of an hour's row.
const FIGURES: [(&str, u64); 2] = [("figures", 52), ("waits", 21)];

/// Age removes rows at most this many times as fast as time passes, so that a clock which is wrong for a while does
/// not empty the file.
const FASTEST_AGEING: i64 = 12;
/// When the file is too large, this part of what it spans goes at a time.
const PARTS: i64 = 50;

/// From when the file has details, minutes and hours. Minutes before `rolled_up` are also in their hours' rows.
#[derive(Debug, Clone, Copy)]
pub(super) struct Horizons {
    pub details: i64,
    pub minutes: i64,
    pub hours: i64,
    pub rolled_up: i64,
}

impl Horizons {
    pub fn read(file: &Connection) -> rusqlite::Result<Self> {
        let mut select = file.prepare_cached("SELECT time FROM horizons WHERE name = ?")?;
        let mut time = |name: &str| select.query_one([name], |row| row.get(0));
        Ok(Self {
            details: time("details")?,
            minutes: time("minutes")?,
            hours: time("hours")?,
            rolled_up: time("rolled_up")?,
        })
    }

    /// None lies before the first cycle.
    fn since_first_cycle(file: &Connection) -> rusqlite::Result<Self> {
        let first: i64 = file.query_one("SELECT coalesce(min(start), 0) FROM coverage", [], |row| row.get(0))?;
        let Self { details, minutes, hours, rolled_up } = Self::read(file)?;
        let first_hour = floor(first, HOUR);
        Ok(Self {
            details: details.max(first),
            minutes: minutes.max(first_hour),
            hours: hours.max(first_hour),
            rolled_up,
        })
    }
}

fn set_horizon(file: &Connection, name: &str, time: i64) -> rusqlite::Result<()> {
    run(file, "UPDATE horizons SET time = ? WHERE name = ?", (time, name))
}

/// Writes the rows of the hours that have ended by `settled`.
pub(super) fn roll_up(file: &Connection, settled: i64) -> rusqlite::Result<()> {
    let until = floor(settled, HOUR);
    let span = [Horizons::read(file)?.rolled_up, until];
    let quantities = ["usage", "entitlement", "demand", "shortfall"].into_iter();
    let columns = quantities.flat_map(|name| ["cores", "gpus", "weight"].map(|unit| format!("{name}_{unit}")));
    let columns: Vec<String> = columns.chain(["started_jobs".into(), "waited".into()]).collect();
    for (table, columns) in [("figures", columns), ("waits", vec!["job_seconds".into()])] {
        // Whole numbers take less than half the room.
        let sums: Vec<String> = columns.iter().map(|column| format!("round(sum({column}))")).collect();
        let sql = format!(
            "REPLACE INTO {table} SELECT {HOUR}, start / {HOUR} * {HOUR}, series, {} FROM {table}
             WHERE step = {MINUTE} AND start >= ? AND start < ? GROUP BY 2, 3",
            sums.join(", ")
        );
        run(file, &sql, span)?;
    }
    // If the clock has been set back, what comes now is summed up and found like any other time.
    run(file, "UPDATE horizons SET time = min(time, ?) WHERE time > ?", [until, settled + HOUR])?;
    set_horizon(file, "rolled_up", until)
}

/// Removes what the knobs do not keep. This was last done `period` seconds ago.
pub(super) fn by_age(file: &Connection, settings: &Settings, now: i64, period: i64) -> rusqlite::Result<()> {
    let horizons = Horizons::since_first_cycle(file)?;
    let aged = |horizon: i64, days: i64| (now - days * DAY).min(horizon + FASTEST_AGEING * period).max(horizon);
    remove_details(file, aged(horizons.details, settings.detail_days.min(settings.days)))?;
    remove_minutes(file, aged(horizons.minutes, 1))?;
    remove_hours(file, aged(horizons.hours, settings.days))
}

/// Removes a little of the oldest, in a file that should have at most `size` bytes. Returns false if nothing is left to remove.
///
/// Hours may take three quarters of the file.
pub(super) fn oldest(file: &Connection, size: u64, now: i64) -> rusqlite::Result<bool> {
    let horizons = Horizons::since_first_cycle(file)?;
    let mut size_of_hours = 0;
    for (table, row_size) in FIGURES {
        let sql =
            format!("SELECT (SELECT count(*) FROM {table}) - (SELECT count(*) FROM {table} WHERE step = {MINUTE})");
        size_of_hours += row_size * file.query_one(&sql, [], |row| row.get::<_, i64>(0))?.unsigned_abs();
    }
    let has_details = horizons.details < now;
    let has_hours = horizons.hours < horizons.rolled_up;
    if has_hours && (size_of_hours > size / 4 * 3 || !has_details) {
        remove_hours(file, horizons.hours + ((horizons.rolled_up - horizons.hours) / PARTS).max(HOUR))?;
    } else if has_details {
        let until = (horizons.details + ((now - horizons.details) / PARTS).max(MINUTE)).min(now);
        remove_details(file, until)?;
        // The minutes would otherwise stay while nearly all details go.
        remove_minutes(file, until.max(now - (now - until) / 2).max(horizons.minutes))?;
    }
    Ok(has_details || has_hours)
}

fn remove_details(file: &Connection, before: i64) -> rusqlite::Result<()> {
    for sql in DETAILS {
        run(file, sql, [before])?;
    }
    let unused = "DELETE FROM ads WHERE last_used < ?1 - ?2
                  AND id NOT IN (SELECT ad FROM verdicts WHERE start < ?1 AND ad IS NOT NULL)";
    run(file, unused, [before, REWRITTEN_AFTER])?;
    set_horizon(file, "details", before)
}

/// Only whole hours go, and only once they have been summed up.
fn remove_minutes(file: &Connection, before: i64) -> rusqlite::Result<()> {
    let before = floor(before, HOUR).min(Horizons::read(file)?.rolled_up);
    remove_figures(file, MINUTE, before)?;
    set_horizon(file, "minutes", before)
}

fn remove_hours(file: &Connection, before: i64) -> rusqlite::Result<()> {
    let before = floor(before, HOUR);
    remove_figures(file, HOUR, before)?;
    remove_minutes(file, before.max(Horizons::read(file)?.minutes))?;
    run(file, "DELETE FROM series WHERE last_used < ?", [before.min(Horizons::read(file)?.minutes) - DAY])?;
    run(file, "DELETE FROM changes WHERE time < ?", [before])?;
    run(file, "DELETE FROM coverage WHERE end < ?", [before])?;
    set_horizon(file, "hours", before)
}

fn remove_figures(file: &Connection, step: i64, before: i64) -> rusqlite::Result<()> {
    let remove = |(table, _): &(&str, _)| {
        run(file, &format!("DELETE FROM {table} WHERE step = ? AND start < ?"), [step, before])
    };
    FIGURES.iter().try_for_each(remove)
}
