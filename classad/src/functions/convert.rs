//! Testing and changing the types of values.

use std::borrow::Cow;

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::tag_no_case;
use nom::character::complete::{char, digit0, digit1, hex_digit0, one_of};
use nom::combinator::{opt, recognize, value, verify};
use nom::sequence::preceded;

use super::{Answer, Builtin};
use crate::parse::tokens::skip_spaces;
use crate::unparse::{Style, Writer};
use crate::value::{truncate, truncate_32};
use crate::{Value, calendar};

pub(super) static TABLE: &[Builtin] = &[
    Builtin::new("isUndefined", 1..=1, |a, _| Ok(a[0].is_undefined().into())),
    Builtin::new("isError", 1..=1, |a, _| Ok(a[0].is_error().into())),
    Builtin::new("isBoolean", 1..=1, |a, _| Ok(matches!(a[0], Value::Boolean(_)).into())),
    Builtin::new("isInteger", 1..=1, |a, _| Ok(matches!(a[0], Value::Integer(_)).into())),
    Builtin::new("isReal", 1..=1, |a, _| Ok(matches!(a[0], Value::Real(_)).into())),
    Builtin::new("isString", 1..=1, |a, _| Ok(matches!(a[0], Value::String(_)).into())),
    Builtin::new("isAbsTime", 1..=1, |a, _| Ok(matches!(a[0], Value::AbsTime { .. }).into())),
    Builtin::new("isRelTime", 1..=1, |a, _| Ok(matches!(a[0], Value::RelTime(_)).into())),
    Builtin::new("isList", 1..=1, |a, _| Ok(matches!(a[0], Value::List(_)).into())),
    Builtin::new("isClassAd", 1..=1, |a, _| Ok(matches!(a[0], Value::Record(_)).into())),
    Builtin::new("int", 1..=1, |a, _| integer(a[0]).map(Value::Integer)),
    Builtin::new("real", 1..=1, |a, _| real(a[0]).map(Value::Real)),
    Builtin::new("string", 1..=1, |a, _| Ok(Value::string(&text(a[0])?))).on_text(),
    Builtin::new("bool", 1..=1, |a, _| boolean(a[0])),
];

pub(super) fn integer(value: &Value) -> Result<i64, Value> {
    match *value {
        Value::Integer(integer) | Value::AbsTime { seconds: integer, .. } => Ok(integer),
        _ => real(value).map(truncate),
    }
}

pub(super) fn real(value: &Value) -> Result<f64, Value> {
    match value {
        Value::Undefined => Err(Value::Undefined),
        Value::String(text) => leading_real(text.as_bytes()).ok_or(Value::Error),
        Value::AbsTime { seconds, .. } => Ok(*seconds as f64),
        Value::RelTime(seconds) => Ok(truncate_32(*seconds).into()),
        _ => value.as_number().ok_or(Value::Error),
    }
}

pub(crate) fn text(value: &Value) -> Result<Cow<'_, [u8]>, Value> {
    Ok(match value {
        Value::String(text) => text.as_bytes().into(),
        Value::Undefined | Value::Error => return Err(value.clone()),
        Value::AbsTime { seconds, offset } => calendar::moment(*seconds, *offset).into_bytes().into(),
        Value::RelTime(seconds) => calendar::duration(truncate_32(*seconds).into()).into_bytes().into(),
        _ => Writer::write(Style::New, |writer| writer.value(value)).into(),
    })
}

fn boolean(value: &Value) -> Answer {
    Ok(Value::Boolean(match value {
        Value::String(text) if text.as_bytes().eq_ignore_ascii_case(b"true") => true,
        Value::String(text) if text.as_bytes().eq_ignore_ascii_case(b"false") => false,
        Value::String(_) => return Err(Value::Undefined),
        Value::RelTime(seconds) => truncate_32(*seconds) != 0,
        _ => value.branch()?,
    }))
}

/// The number that text starts with, by the rules of C's `strtod`.
pub(crate) fn leading_real(text: &[u8]) -> Option<f64> {
    let infinity = value(f64::INFINITY, tag_no_case("inf"));
    let nan = value(f64::NAN, tag_no_case("nan"));
    let mut number = (opt(one_of("+-")), alt((hexadecimal, decimal, infinity, nan)));
    let (_, (sign, size)) = number.parse_complete(skip_spaces(text)).ok()?;
    Some(if sign == Some('-') { -size } else { size })
}

fn decimal(input: &[u8]) -> nom::IResult<&[u8], f64, ()> {
    let exponent = (one_of("eE"), opt(one_of("+-")), digit1);
    let digits = recognize((digit0, opt((char('.'), digit0)), opt(exponent)));
    digits.map_opt(|text| str::from_utf8(text).ok()?.parse().ok()).parse_complete(input)
}

fn hexadecimal(input: &[u8]) -> nom::IResult<&[u8], f64, ()> {
    let digits = (hex_digit0, opt(preceded(char('.'), hex_digit0)).map(Option::unwrap_or_default));
    let digits = verify(digits, |(whole, fraction): &(&[u8], &[u8])| whole.len() + fraction.len() > 0);
    let exponent = opt(preceded(one_of("pP"), nom::character::complete::i32));
    let (rest, ((whole, fraction), exponent)) =
        preceded(tag_no_case("0x"), (digits, exponent)).parse_complete(input)?;
    let digits = whole.iter().chain(fraction).filter_map(|&digit| char::from(digit).to_digit(16));
    let mantissa = digits.fold(0.0, |sum, digit| sum * 16.0 + f64::from(digit));
    Ok((rest, mantissa * (f64::from(exponent.unwrap_or(0)) - 4.0 * fraction.len() as f64).exp2()))
}
