//! Numbers and names as people read them.

use std::fmt::Display;

use jiff::Timestamp;

/// Replaces control characters, since users' text must not steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// How many characters of a clause are quoted in the log, and in the reason that a schedd is told.
pub(crate) const LONGEST_QUOTE: usize = 120;

/// The first `most` characters of a text that is too long to quote whole.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}

/// The one word that a variant is in JSON.
pub(crate) fn label(variant: impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

/// Such as `2027-01-15 09:00 UTC`, since the reader may be in another zone than the negotiator.
pub fn date(time: i64) -> String {
    Timestamp::from_second(time).map_or(time.to_string(), |it| it.strftime("%Y-%m-%d %H:%M UTC").to_string())
}

/// As [`date`], with the seconds.
pub fn utc(time: i64) -> String {
    Timestamp::from_second(time).map_or(time.to_string(), |it| it.strftime("%Y-%m-%d %H:%M:%S UTC").to_string())
}

/// Such as `1 hour 5 minutes`.
pub fn length(seconds: i64) -> String {
    const UNITS: [(i64, &str); 4] = [(86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")];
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

/// `1 slot`, `2 slots`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    let ending = match number.as_str() {
        "1" => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// With at most so many decimals, of which there must be one at least.
pub fn rounded(number: f64, decimals: usize) -> String {
    if number.abs() >= 1e15 {
        return format!("{number:.2e}");
    }
    match format!("{number:.decimals$}").trim_end_matches('0').trim_end_matches('.') {
        "-0" => "0".into(),
        text => text.into(),
    }
}

/// The candidate that `name` is most likely a slip for, ignoring case. The longer a name, the more slips it may have.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_ascii_uppercase();
    let most = match name.len() {
        0..4 => return None,
        4..12 => 1,
        _ => 2,
    };
    let alike = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(name.len()) <= most);
    let distances = alike.map(|candidate| (strsim::osa_distance(&name, &candidate.to_ascii_uppercase()), candidate));
    distances.filter(|(distance, _)| (1..=most).contains(distance)).min().map(|(_, candidate)| candidate)
}

#[test]
fn numbers_lose_only_the_digits_that_say_nothing() {
    let numbers = [100.0, 0.0, -0.0, -0.001, 2.5, 1.0 / 3.0, -10.0, 1e20, f64::INFINITY];
    assert_eq!(
        numbers.map(|number| rounded(number, 2)),
        ["100", "0", "0", "0", "2.5", "0.33", "-10", "1.00e20", "inf"]
    );
    assert_eq!([count(1, "match"), count(0, "match"), count(1.5, "CPU")], ["1 match", "0 matches", "1.5 CPUs"]);
}
