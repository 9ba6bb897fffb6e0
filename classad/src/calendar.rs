//! Moments and durations as text, and the host's time zone.

use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp};

use crate::Value;
use crate::parse::tokens::is_space;
use crate::value::truncate_32;

/// The host's offset from UTC at a moment, in seconds.
pub(crate) fn local_offset(seconds: i64) -> i32 {
    Timestamp::from_second(seconds).map_or(0, |moment| TimeZone::system().to_offset(moment).seconds())
}

/// The date and time that a moment shows at an offset, within the years -9999 to 9999.
pub(crate) fn civil(seconds: i64, offset: i32) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(Timestamp::from_second(seconds.checked_add(offset.into())?).ok()?))
}

/// The date and time with these fields, any of which may run over into the next larger one.
pub(crate) fn from_fields([year, month, day, hours, minutes, seconds]: [i64; 6]) -> Option<DateTime> {
    let new_year = Date::new(year.try_into().ok()?, 1, 1).ok()?;
    let first = new_year.checked_add(Span::new().try_months(month - 1).ok()?).ok()?;
    let rest = (day - 1) * 86_400 + hours * 3600 + minutes * 60 + seconds;
    DateTime::from(first).checked_add(Span::new().try_seconds(rest).ok()?).ok()
}

/// A moment as `2024-02-29T12:34:56+05:30`.
pub(crate) fn moment(seconds: i64, offset: i32) -> String {
    let time = civil(seconds, offset).unwrap_or(if seconds < 0 { DateTime::MIN } else { DateTime::MAX });
    let sign = if offset > 0 { '+' } else { '-' };
    let minutes = offset.unsigned_abs() / 60;
    // A zone can be read up to `99:99`, but not with a third digit.
    let hours = if minutes <= 99 * 60 + 99 { (minutes / 60).min(99) } else { minutes / 60 };
    format!("{}{}{sign}{hours:02}:{:02}", time.year(), time.strftime("-%m-%dT%H:%M:%S"), minutes - hours * 60)
}

/// The size of a duration in days, hours and minutes, and the seconds left over.
pub(crate) fn split_duration(seconds: f64) -> ([i32; 3], f64) {
    let whole = truncate_32(seconds.abs());
    let fraction = seconds.abs().fract();
    ([whole / 86_400, whole % 86_400 / 3600, whole % 3600 / 60], f64::from(whole % 60) + fraction)
}

/// A duration as `1+02:03:04`, without the leading parts that are zero.
pub(crate) fn duration(total: f64) -> String {
    let (larger, seconds) = split_duration(total);
    let larger = match larger {
        [0, 0, 0] => String::new(),
        [0, 0, minutes] => format!("{minutes:02}:"),
        [0, hours, minutes] => format!("{hours:02}:{minutes:02}:"),
        [days, hours, minutes] => format!("{days}+{hours:02}:{minutes:02}:"),
    };
    format!("{}{larger}{:0>2}", if total < 0.0 { "-" } else { "" }, fish_printf::sprintf!("%g", seconds))
}

/// As [`duration`], or in plain seconds where that cannot be read back: beyond 32 bits, or with a tiny fraction.
pub(crate) fn readable_duration(total: f64) -> String {
    let text = duration(total);
    if parse_duration(text.as_bytes()).is_some() { text } else { total.clamp(f64::MIN, f64::MAX).to_string() }
}

fn leading_number(text: &[u8]) -> i64 {
    text.iter().take_while(|byte| byte.is_ascii_digit()).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
}

/// Reads a year and then as many two-digit fields as there are, whatever stands between them, and a zone.
pub(crate) fn parse_moment(text: &[u8]) -> Option<Value> {
    let (mut rest, zone) = split_zone(text);
    let mut fields = [0, 1, 0, 0, 0, 0];
    for (index, field) in fields.iter_mut().enumerate() {
        rest = &rest[rest.iter().take_while(|byte| !byte.is_ascii_digit()).count()..];
        match rest.split_at_checked(if index == 0 { 4 } else { 2 }) {
            Some((digits, after)) => {
                *field = leading_number(digits);
                rest = after;
            }
            None if index == 0 => return None,
            None => break,
        }
    }
    if rest.iter().any(u8::is_ascii_digit) {
        return None;
    }
    let shown = Offset::UTC.to_timestamp(from_fields(fields)?).ok()?.as_second();
    let offset = zone.unwrap_or_else(|| local_offset(shown - i64::from(local_offset(shown))));
    Some(Value::AbsTime { seconds: shown - i64::from(offset), offset })
}

fn split_zone(text: &[u8]) -> (&[u8], Option<i32>) {
    if let [rest @ .., b'z' | b'Z'] = text.trim_ascii_end() {
        return (rest, Some(0));
    }
    match *text {
        [ref rest @ .., sign @ (b'+' | b'-'), a, b, b':', c, d] | [ref rest @ .., sign @ (b'+' | b'-'), a, b, c, d]
            if !rest.is_empty() && [a, b, c, d].iter().all(u8::is_ascii_digit) =>
        {
            let size = (leading_number(&[a, b]) * 3600 + leading_number(&[c, d]) * 60) as i32;
            (rest, Some(if sign == b'-' { -size } else { size }))
        }
        _ => (text, None),
    }
}

/// Reads `1+02:03:04.5` or `1d2h3m4.5s`, from the right, since any part may be missing.
pub(crate) fn parse_duration(text: &[u8]) -> Option<f64> {
    let mut rest = Backwards(text);
    let mut total = 0.0;
    if rest.take_one_of(b"sS") || rest.0.last().is_some_and(u8::is_ascii_digit) {
        total = rest.take_number(true);
    }
    for (marks, unit) in [(b"mM:", 60.0), (b"hH:", 3600.0), (b"dD+", 86_400.0)] {
        if rest.take_one_of(marks) {
            total += unit * rest.take_number(false);
        }
    }
    let sign = if rest.take_one_of(b"-") { -1.0 } else { 1.0 };
    rest.take_while(is_space);
    rest.0.is_empty().then_some(sign * total)
}

struct Backwards<'a>(&'a [u8]);

impl Backwards<'_> {
    fn take_while(&mut self, wanted: fn(u8) -> bool) {
        self.0 = &self.0[..self.0.len() - self.0.iter().rev().take_while(|&&byte| wanted(byte)).count()];
    }

    fn take_one_of(&mut self, marks: &[u8]) -> bool {
        self.take_while(is_space);
        match self.0 {
            [rest @ .., last] if marks.contains(last) => {
                self.0 = rest;
                true
            }
            _ => false,
        }
    }

    fn take_number(&mut self, with_fraction: bool) -> f64 {
        self.take_while(is_space);
        let before = self.0;
        self.take_while(|byte| byte.is_ascii_digit());
        if with_fraction && let Some(rest) = self.0.strip_suffix(b".") {
            self.0 = rest;
            self.take_while(|byte| byte.is_ascii_digit());
        }
        String::from_utf8_lossy(&before[self.0.len()..]).parse().unwrap_or(0.0)
    }
}
