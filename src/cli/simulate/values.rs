//! Knobs, durations and the like, as they are typed and printed.

use std::fmt::Display;

use classad::Expr;
use jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::tools::simulate::{Both, Copies};
use engine::words::rounded;

const DAY: i64 = 86_400;
const LONGEST_DAYS: i64 = 366;

/// `KNOB=VALUE`.
pub fn parse_setting(text: &str) -> Result<(String, String), String> {
    let (knob, value) = text.split_once('=').ok_or("expected KNOB=VALUE")?;
    let knob = knob.trim();
    if knob.is_empty() || !knob.chars().all(|each| each.is_ascii_alphanumeric() || "_.-".contains(each)) {
        return Err("expected KNOB=VALUE, with a knob's name before the =".into());
    }
    Ok((knob.to_owned(), value.trim().to_owned()))
}

/// `SLOT=N`.
pub fn parse_copies(text: &str) -> Result<Copies, String> {
    let (like, count) = text.rsplit_once('=').filter(|(like, _)| !like.trim().is_empty()).ok_or("expected SLOT=N")?;
    let count = count.trim().parse().map_err(|_| "expected SLOT=N, with a whole number of machines after the =")?;
    Ok(Copies { like: like.trim().to_owned(), count })
}

pub fn parse_expression(text: &str) -> Result<Expr, String> {
    Expr::parse(text).map_err(|error| error.to_string())
}

/// Such as `90m` or `1d12h`, in seconds.
pub fn parse_duration(text: &str) -> Result<u32, String> {
    let span: Option<Span> = text.trim().to_ascii_lowercase().parse().ok();
    let duration: Option<SignedDuration> =
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    let seconds = duration.ok_or("expected a number and a unit, such as 45s, 90m, 12h or 7d")?.as_secs();
    let allowed = u32::try_from(seconds).ok().filter(|_| (1..=LONGEST_DAYS * DAY).contains(&seconds));
    allowed.ok_or(format!("it must be from 1s to {LONGEST_DAYS}d"))
}

/// In its two greatest units.
pub fn duration(seconds: i64) -> String {
    let parts = [(seconds / DAY, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let shown = parts.iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    let text: String = shown.map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

/// To one decimal, if it needs that. Halves round up.
pub fn amount(number: f64) -> String {
    rounded((number * 10.0).round() / 10.0, 1)
}

/// `before -> after`, or the one value if they look the same.
pub fn change<T: Display>(both: Both<T>) -> String {
    let Both { before, after } = both.map(T::to_string);
    if before == after { after } else { format!("{before} -> {after}") }
}

#[cfg(test)]
#[path = "../../../tests/unit/cli/simulate/values.rs"]
mod tests;
