//! What the history must hold after every cycle, whatever the peers, the clock and the crashes did.

use super::invariants::{Verdict, require};
use super::schedd::OFFLINE;
use super::stage::{Seen, Stage};
use super::world::SECRET;
use crate::daemon::history::Reader;

/// The minutes of the last two hours in which what is used and what is idle do not add up to the capacity.
const UNBALANCED: &str = "
    SELECT count(*) FROM (
        SELECT sum(usage_cores) - sum(entitlement_cores) AS excess FROM figures JOIN series ON series = id
        WHERE step = 60 AND start > ? - 7200 AND kind IN ('pool', 'idle') GROUP BY start
    ) WHERE abs(excess) > 0.001";

pub fn check(stage: &Stage, seen: &Seen) -> Verdict {
    let history = stage.history.as_ref().unwrap();
    history.wait_until_written();
    let reader = Reader::open(&history.path().unwrap()).map_err(|error| error.to_string())?;
    let count = |sql: &str, values: &[&dyn rusqlite::ToSql]| -> i64 {
        reader.connection().query_one(sql, values, |row| row.get(0)).unwrap()
    };
    for heard in seen.heard.iter().flatten().filter(|heard| heard.claim != OFFLINE) {
        let sql = "SELECT count(*) FROM matches WHERE time = ? AND submitter = ? AND slot = ?";
        require!(count(sql, &[&seen.start, &heard.user, &heard.slot]) > 0, "the history lacks {heard:?}");
    }
    require!(count(UNBALANCED, &[&seen.start]) == 0, "used and idle do not add up to the capacity");
    let negative = "SELECT count(*) FROM figures WHERE step = 60 AND start > ? - 7200 AND usage_cores < -0.001";
    require!(count(negative, &[&seen.start]) == 0, "a usage is negative");
    let twice = "SELECT count(slot) - count(DISTINCT slot) FROM claims WHERE end IS NULL";
    require!(count(twice, &[]) == 0, "a slot has two open claims");
    if seen.finished.is_none() {
        require!(count("SELECT count(*) FROM verdicts WHERE end IS NULL", &[]) == 0, "a verdict holds in a gap");
    }
    let texts =
        "SELECT count(*) FROM (SELECT text FROM ads UNION ALL SELECT reason FROM verdicts) WHERE instr(text, ?)";
    require!(count(texts, &[&SECRET]) == 0, "a secret is in the history");
    Ok(())
}
