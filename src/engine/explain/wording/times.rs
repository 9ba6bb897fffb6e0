//! Times as people read them. They are in UTC, since the reader may be in another zone than the negotiator.

use crate::words::{date, length};

/// Such as `2027-01-15 09:00 UTC (in 1 hour 5 minutes)`.
pub(super) fn moment(time: i64, now: i64) -> String {
    let date = date(time);
    if time > now { format!("{date} (in {})", length(time.saturating_sub(now))) } else { date }
}
