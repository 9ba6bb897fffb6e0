//! Expanded text as a number, a boolean or a list.

use classad::{Ad, Elvis, Expr, SystemClock, Value};

use super::{is_blank, trim};

/// The value of an expression in an empty ad; none if the text is not an expression.
pub fn evaluate(text: &str, elvis: Elvis) -> Option<Value> {
    Some(classad::evaluate(&Expr::parse_with(text, elvis).ok()?, &Ad::new(), None, &SystemClock))
}

pub fn integer(text: &str, elvis: Elvis) -> Option<i64> {
    trim(text).parse().ok().or_else(|| match evaluate(text, elvis)? {
        Value::Integer(number) => Some(number),
        other => other.as_number().map(|number| number as i64),
    })
}

pub fn real(text: &str, elvis: Elvis) -> Option<f64> {
    trim(text).parse().ok().or_else(|| evaluate(text, elvis)?.as_number())
}

pub fn boolean(text: &str, elvis: Elvis) -> Option<bool> {
    evaluate(text, elvis)?.as_bool()
}

/// Whether the text is a plain number, `true` or `false`.
pub fn is_literal(text: &str) -> bool {
    text.parse::<f64>().is_ok() || text.to_ascii_lowercase().parse::<bool>().is_ok()
}

pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| c == ',' || is_blank(c)).filter(|item| !item.is_empty())
}

/// The items between commas, trimmed, without the empty ones.
pub fn comma_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(trim).filter(|item| !item.is_empty())
}
