//! When a timed reservation is in force: once, or every week.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;

/// `RESERVATION_<name>_START` and `_DURATION`.
#[derive(Debug, Clone)]
pub struct Schedule {
    /// When it begins.
    pub start: Start,
    /// In elapsed seconds, whatever the clocks on the wall do meanwhile.
    pub duration: i64,
}

/// When a reservation begins.
#[derive(Debug, Clone)]
pub enum Start {
    /// At this time, in Unix seconds.
    Once(i64),
    /// On each of these days, when the clocks of the zone show the time.
    Weekly { days: Vec<Weekday>, time: Time, zone: TimeZone },
}

/// One time that a reservation is in force, in Unix seconds. The end is not part of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period {
    /// Its first second.
    pub start: i64,
    /// The first second after it.
    pub end: i64,
}

impl Schedule {
    /// The period that is in force at `time`, or else the next.
    pub fn period_at(&self, time: i64) -> Option<Period> {
        let starts = self.starts_around(time);
        // A day on which the clocks go forward is short, so a period could otherwise reach into the next.
        let end = |index: usize| (starts[index] + self.duration).min(*starts.get(index + 1).unwrap_or(&i64::MAX));
        (0..starts.len()).map(|index| Period { start: starts[index], end: end(index) }).find(|period| period.end > time)
    }

    /// In order. A time that the clocks skip is moved on by as much as they are; one that they repeat counts the first time.
    fn starts_around(&self, around: i64) -> Vec<i64> {
        let (days, time, zone) = match &self.start {
            Start::Once(start) => return vec![*start],
            Start::Weekly { days, time, zone } => (days, *time, zone),
        };
        let Ok(around) = Timestamp::from_second(around) else { return Vec::new() };
        let today = zone.to_datetime(around).date();
        let dates = (-8..=15).filter_map(|offset| today.checked_add(jiff::Span::new().days(offset)).ok());
        let on_its_days = dates.filter(|date| days.contains(&date.weekday()));
        on_its_days
            .filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok())
            .map(Timestamp::as_second)
            .collect()
    }
}

impl Period {
    /// Whether it is in force at `time`.
    pub fn contains(self, time: i64) -> bool {
        (self.start..self.end).contains(&time)
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {} to {}", crate::words::date(self.start), crate::words::date(self.end))
    }
}
