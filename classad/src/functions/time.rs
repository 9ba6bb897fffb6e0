//! Functions on the clock, moments and durations.

use jiff::civil::DateTime;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{Answer, Arguments, Builtin, Reads, convert, string_or};
use crate::calendar::{civil, from_fields, local_offset, split_duration};
use crate::value::truncate_32;
use crate::{Ad, Attribute, Context, Value};

pub(super) static TABLE: &[Builtin] = &[
    Builtin::new("time", 0..=0, |_, context| Ok(context.now().into())),
    Builtin::new("currentTime", 0..=0, |_, context| Ok(local_moment(context.now()))),
    Builtin::new("timeZoneOffset", 0..=0, |_, context| Ok(Value::RelTime(local_offset(context.now()).into()))),
    Builtin::new("dayTime", 0..=0, |_, context| Ok(day_time(context.now()))),
    Builtin::new("absTime", 0..=2, abs_time),
    Builtin::new("relTime", 1..=1, |a, _| rel_time(a[0])),
    Builtin::new("getYear", 1..=1, |a, _| date_field(a[0], |time| time.year())),
    Builtin::new("getMonth", 1..=1, |a, _| date_field(a[0], |time| time.month().into())),
    Builtin::new("getDayOfYear", 1..=1, |a, _| date_field(a[0], |time| time.day_of_year() - 1)),
    Builtin::new("getDayOfMonth", 1..=1, |a, _| date_field(a[0], |time| time.day().into())),
    Builtin::new("getDayOfWeek", 1..=1, |a, _| date_field(a[0], |time| time.weekday().to_sunday_zero_offset().into())),
    Builtin::new("getDays", 1..=1, |a, _| duration_field(a[0], None, 86_400)),
    Builtin::new("getHours", 1..=1, |a, _| {
        duration_field(a[0], Some(86_400), 3600).or_else(|_| date_field(a[0], |time| time.hour().into()))
    }),
    Builtin::new("getMinutes", 1..=1, |a, _| {
        duration_field(a[0], Some(3600), 60).or_else(|_| date_field(a[0], |time| time.minute().into()))
    }),
    Builtin::new("getSeconds", 1..=1, |a, _| {
        duration_field(a[0], Some(60), 1).or_else(|_| date_field(a[0], |time| time.second().into()))
    }),
    Builtin::new("splitTime", 1..=1, |a, _| split_time(a[0])),
    Builtin::new("formatTime", 0..=2, format_time).reading(|_, _| Reads::Everything),
    Builtin::new("interval", 1..=1, |a, _| interval(a[0])),
];

/// HTCondor formats a time into a buffer of this size.
const MAX_FORMATTED: usize = 1022;

fn local_moment(seconds: i64) -> Value {
    Value::AbsTime { seconds, offset: local_offset(seconds) }
}

fn day_time(now: i64) -> Value {
    Value::RelTime(now.wrapping_add(local_offset(now).into()).rem_euclid(86_400) as f64)
}

/// Only the parser reads a time from a string. Here a string is the epoch to `relTime`, and itself to `absTime`.
fn abs_time(arguments: Arguments<'_>, context: &dyn Context) -> Answer {
    let offset = match arguments.get(1) {
        None => None,
        Some(Value::Integer(offset)) => Some(*offset as i32),
        Some(Value::Real(offset) | Value::RelTime(offset)) => Some(truncate_32(*offset)),
        Some(_) => return Err(Value::Error),
    };
    let seconds = match arguments.first() {
        None => context.now(),
        Some(Value::Integer(_)) if offset == Some(-1) => return Err(Value::Error),
        Some(Value::Integer(seconds)) => (*seconds as i32).into(),
        Some(Value::Real(seconds)) => truncate_32(*seconds).into(),
        Some(Value::RelTime(seconds)) => truncate_32(*seconds).into(),
        Some(same @ (Value::Undefined | Value::String(_) | Value::AbsTime { .. })) => return Ok((*same).clone()),
        Some(_) => return Err(Value::Error),
    };
    Ok(Value::AbsTime { seconds, offset: offset.unwrap_or_else(|| local_offset(seconds)) })
}

fn rel_time(value: &Value) -> Answer {
    Ok(Value::RelTime(match *value {
        Value::Integer(seconds) => (seconds as i32).into(),
        Value::Real(seconds) | Value::RelTime(seconds) => seconds,
        Value::AbsTime { seconds, .. } => seconds as f64,
        Value::String(_) => 0.0,
        Value::Undefined => return Err(Value::Undefined),
        _ => return Err(Value::Error),
    }))
}

/// These go by the host's time zone, not the moment's own.
fn date_field(value: &Value, field: fn(DateTime) -> i16) -> Answer {
    let &Value::AbsTime { seconds, .. } = value else { return Err(Value::Error) };
    Ok(i64::from(field(civil(seconds, local_offset(seconds)).ok_or(Value::Error)?)).into())
}

fn duration_field(value: &Value, next_unit: Option<i64>, unit: i64) -> Answer {
    let &Value::RelTime(seconds) = value else { return Err(Value::Error) };
    let seconds = i64::from(truncate_32(seconds));
    Ok((next_unit.map_or(seconds, |next_unit| seconds % next_unit) / unit).into())
}

/// The date and time that a number or a moment shows, and its offset.
fn shown(value: &Value) -> Result<(DateTime, i32), Value> {
    let (seconds, offset) = match *value {
        Value::Integer(seconds) => (seconds, None),
        Value::Real(seconds) => (truncate_32(seconds).into(), None),
        Value::AbsTime { seconds, offset } => (seconds, Some(offset)),
        _ => return Err(Value::Error),
    };
    let offset = offset.unwrap_or_else(|| local_offset(seconds));
    Ok((civil(seconds, offset).ok_or(Value::Error)?, offset))
}

const DATE_FIELDS: [&str; 6] = ["Year", "Month", "Day", "Hours", "Minutes", "Seconds"];

fn split_time(value: &Value) -> Answer {
    let fields: Vec<(&str, Value)> = match *value {
        Value::Undefined => return Err(Value::Undefined),
        Value::RelTime(total) => {
            let (mut larger, mut seconds) = split_duration(total);
            // Only the first part that is not zero carries the sign.
            match larger.iter_mut().find(|part| **part > 0) {
                Some(part) if total < 0.0 => *part = -*part,
                None if total < 0.0 => seconds = -seconds,
                _ => {}
            }
            let larger = ["Days", "Hours", "Minutes"].into_iter().zip(larger.map(Value::from));
            larger.chain([("Seconds", seconds.into()), ("Type", "RelativeTime".into())]).collect()
        }
        _ => {
            let (time, offset) = shown(value)?;
            let smaller = [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i64::from);
            let numbers = [time.year().into()].into_iter().chain(smaller).map(Value::Integer);
            DATE_FIELDS
                .into_iter()
                .zip(numbers)
                .chain([("Offset", offset.into()), ("Type", "AbsoluteTime".into())])
                .collect()
        }
    };
    Ok(Value::Record(fields.into_iter().map(|(name, value)| Attribute::new(name, value)).collect::<Ad>().into()))
}

fn format_time(arguments: Arguments<'_>, context: &dyn Context) -> Answer {
    let time = match arguments.first() {
        None => shown(&context.now().into())?.0,
        Some(Value::Record(ad)) => {
            let mut fields = [1900, 1, 1, 0, 0, 0];
            for (field, name) in fields.iter_mut().zip(DATE_FIELDS) {
                if let Value::Integer(integer) = ad.evaluate(name, None, context) {
                    *field = (integer as i32).into();
                }
            }
            from_fields(fields).ok_or(Value::Error)?
        }
        Some(value) => shown(value)?.0,
    };
    // HTCondor hands `strftime` no zone, so `%z` is always zero.
    let zoned = TimeZone::UTC.to_zoned_datetime(time).or(Err(Value::Error))?;
    let config = Config::new().custom(PosixCustom::new()).lenient(true);
    let mut text = Vec::new();
    let format = string_or(arguments, 1, b"%c")?;
    BrokenDownTime::from(&zoned)
        .format_with_config(&config, known_directives(format, zoned.timestamp()), &mut text)
        .or(Err(Value::Error))?;
    text.truncate(MAX_FORMATTED);
    Ok(Value::string(&text))
}

/// A format in which the directives that only our library knows stand for themselves, as they do in C.
///
/// C reads the `shown` time as the host's standard time for `%s` and `%Z`, so those are filled in.
fn known_directives(mut format: &[u8], shown: Timestamp) -> Vec<u8> {
    let mut known = Vec::new();
    let (offset, zone) = standard_time(&TimeZone::system(), shown);
    let seconds = (shown.as_second() - i64::from(offset)).to_string();
    while known.len() < 4 * MAX_FORMATTED {
        let (piece, rest): (&[u8], _) = match format {
            [] => break,
            [b'%', b'%', rest @ ..] => (b"%%", rest),
            [b'%', b's', rest @ ..] => (seconds.as_bytes(), rest),
            [b'%', b'Z', rest @ ..] => (zone.as_bytes(), rest),
            // The C locale has no alternative eras or digits.
            [b'%', b'E', next, ..] if b"cCxXyY".contains(next) => (b"%", &format[2..]),
            [b'%', b'O', next, ..] if b"deHImMSuUVwWy".contains(next) => (b"%", &format[2..]),
            [b'%', b'Q' | b'q' | b'f' | b'N' | b'.' | b':', ..] => (b"%%", &format[1..]),
            _ => format.split_at(1),
        };
        known.extend_from_slice(piece);
        format = rest;
    }
    known
}

/// The offset and name of a zone's standard time, around a moment.
fn standard_time(zone: &TimeZone, moment: Timestamp) -> (i32, String) {
    let around =
        [0, -4, 4].into_iter().filter_map(|months| moment.checked_add(SignedDuration::from_hours(months * 730)).ok());
    let standard = around.map(|moment| zone.to_offset_info(moment)).find(|info| !info.dst().is_dst());
    let info = standard.unwrap_or_else(|| zone.to_offset_info(moment));
    (info.offset().seconds(), info.abbreviation().to_owned())
}

fn interval(value: &Value) -> Answer {
    let total = convert::integer(value).or(Err(Value::Error))? as i32;
    let text = match [total / 86_400, total % 86_400 / 3600, total % 3600 / 60, total % 60] {
        [0, 0, 0, seconds] => seconds.to_string(),
        [0, 0, minutes, seconds] => format!("{minutes}:{:02}", seconds.abs()),
        [0, hours, minutes, seconds] => format!("{hours}:{:02}:{:02}", minutes.abs(), seconds.abs()),
        [days, hours, minutes, seconds] => {
            format!("{days}+{:02}:{:02}:{:02}", hours.abs(), minutes.abs(), seconds.abs())
        }
    };
    Ok(text.into())
}
