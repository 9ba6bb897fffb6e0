//! Dates, times of day and zones as people type them.

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

/// Such as `2027-01-15T09:00` or `2027-01-15 9:00`. A date alone is its midnight.
pub fn date_and_time(text: &str) -> Option<DateTime> {
    match text.trim().split_once(char::is_whitespace) {
        Some((date, time)) => Some(date.parse::<jiff::civil::Date>().ok()?.to_datetime(time_of_day(time)?)),
        None => text.trim().parse().ok(),
    }
}

/// Such as `2:30` or `22:30:15`.
pub fn time_of_day(text: &str) -> Option<Time> {
    ["%H:%M", "%H:%M:%S%.f"].into_iter().find_map(|format| Time::strptime(format, text.trim()).ok())
}

/// Such as `Europe/Berlin`, `UTC`, `+0100` or `-05:00`.
pub fn zone(word: &str) -> Option<TimeZone> {
    let offset = || strtime::parse("%z", word.replace(':', "")).ok()?.offset();
    TimeZone::get(word).ok().or_else(|| offset().map(TimeZone::fixed))
}
