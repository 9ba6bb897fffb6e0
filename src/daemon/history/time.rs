//! A time as people type it.

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime, civil};

use crate::config::times;

const EXPECTED: &str = "give Unix seconds, a date and time such as \"2027-01-15 22:30\", or such as \"8h ago\"";

/// In Unix seconds. A date or time that names no zone is in the local one.
pub fn parse_time(text: &str) -> Result<i64, String> {
    parse(text, &Timestamp::now().to_zoned_datetime(TimeZone::system()))
        .ok_or(format!("{text:?} is not a time: {EXPECTED}"))
}

pub(super) fn parse(text: &str, now: &ZonedDateTime) -> Option<i64> {
    let text = text.trim();
    let lower = text.to_ascii_lowercase();
    let local =
        |time: civil::DateTime| Some(time.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp().as_second());
    if lower == "now" {
        Some(now.timestamp().as_second())
    } else if let Ok(seconds) = text.trim_start_matches('@').parse::<f64>() {
        (0.0..1e11).contains(&seconds).then_some(seconds as i64)
    } else if let Ok(span) = lower.trim_end_matches("ago").trim_end().parse::<Span>() {
        // A day is 24 hours even where the clocks have changed, and only the calendar knows a month.
        let earlier = match span.abs().to_duration(SpanRelativeTo::days_are_24_hours()) {
            Ok(duration) => now.checked_sub(duration),
            Err(_) => now.checked_sub(span.abs()),
        };
        Some(earlier.ok()?.timestamp().as_second())
    } else if let Some((rest, zone)) = text.rsplit_once(' ').and_then(|(rest, last)| Some((rest, times::zone(last)?))) {
        parse(rest, &now.with_time_zone(zone))
    } else if let Some(time) = lower.strip_prefix("yesterday") {
        local(now.date().yesterday().ok()?.to_datetime(time_of_day(time)?))
    } else if let Some(time) = lower.strip_prefix("today") {
        local(now.date().to_datetime(time_of_day(time)?))
    } else if let Ok(exact) = text.parse::<Timestamp>() {
        Some(exact.as_second())
    } else if let Ok(zoned) = text.parse::<ZonedDateTime>() {
        Some(zoned.timestamp().as_second())
    } else if let Some(time) = times::date_and_time(text) {
        local(time)
    } else {
        // The last time that the clock showed this.
        let time = times::time_of_day(text)?;
        let date = if time <= now.time() { now.date() } else { now.date().yesterday().ok()? };
        local(date.to_datetime(time))
    }
}

/// An empty text is midnight.
fn time_of_day(text: &str) -> Option<civil::Time> {
    if text.is_empty() { Some(civil::Time::midnight()) } else { times::time_of_day(text) }
}
