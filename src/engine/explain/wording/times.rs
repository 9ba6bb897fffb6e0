//! Times as people read them. They are in UTC, since the reader may be in another zone than the negotiator.

use crate::words::{count, date};

const UNITS: [(i64, &str); 4] = [(86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")];

/// Such as `2027-01-15 09:00 UTC (in 1 hour 5 minutes)`.
pub(super) fn moment(time: i64, now: i64) -> String {
    let date = date(time);
    if time > now { format!("{date} (in {})", length(time.saturating_sub(now))) } else { date }
}

/// Such as `1 hour 5 minutes`.
pub(super) fn length(seconds: i64) -> String {
    let mut left = seconds;
    let mut parts = Vec::new();
    for (size, unit) in UNITS.into_iter().skip_while(|(size, _)| *size > seconds).take(2) {
        if left >= size {
            parts.push(count(left / size, unit));
        }
        left %= size;
    }
    if parts.is_empty() { count(0, "second") } else { parts.join(" ") }
}
