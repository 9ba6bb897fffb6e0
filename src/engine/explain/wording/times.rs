//! Times as people read them. They are in UTC, since the reader may be in another zone than the negotiator.

use crate::words::{count, date};

const UNITS: [(i64, &str); 4] = [(86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")];

/// Such as `2027-01-15 09:00 UTC (in 1 hour 5 minutes)`.
pub(super) fn moment(time: i64, now: i64) -> String {
    let date = date(time);
    let mut left = time.saturating_sub(now);
    let mut parts = Vec::new();
    for (seconds, unit) in UNITS.into_iter().skip_while(move |(seconds, _)| *seconds > left).take(2) {
        if left >= seconds {
            parts.push(count(left / seconds, unit));
        }
        left %= seconds;
    }
    if parts.is_empty() { date } else { format!("{date} (in {})", parts.join(" ")) }
}
