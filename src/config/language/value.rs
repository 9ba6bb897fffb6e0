//! Expanded text as a number, a boolean or a list.

use classad::{Ad, Expr, SystemClock, Value};

use super::{is_blank, trim};

/// The value of an expression in an empty ad; none if the text is not an expression.
pub fn evaluate(text: &str) -> Option<Value> {
    Some(classad::evaluate(&Expr::parse(text).ok()?, &Ad::new(), None, &SystemClock))
}

pub fn integer(text: &str) -> Option<i64> {
    trim(text).parse().ok().or_else(|| match evaluate(text)? {
        Value::Integer(number) => Some(number),
        other => other.as_number().map(|number| number as i64),
    })
}

pub fn real(text: &str) -> Option<f64> {
    trim(text).parse().ok().or_else(|| evaluate(text)?.as_number())
}

pub fn boolean(text: &str) -> Option<bool> {
    evaluate(text)?.as_bool()
}

pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| c == ',' || is_blank(c)).filter(|item| !item.is_empty())
}

/// The items between commas, trimmed, without the empty ones.
pub fn comma_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(trim).filter(|item| !item.is_empty())
}
