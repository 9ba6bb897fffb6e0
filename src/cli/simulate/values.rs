//! Knobs, durations and the like, as they are typed and printed.

use std::fmt::Display;

use classad::Expr;

pub use crate::config::parse_duration;
use crate::tools::simulate::{Both, Copies};
use engine::words::rounded;

const DAY: i64 = 86_400;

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
