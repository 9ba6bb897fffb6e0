//! Functions on lists.

use super::{Answer, Arguments, Builtin, Reads, defined, list, string};
use crate::long_list::{LongList, Spelling};
use crate::{BinaryOp, Value};

pub(super) static TABLE: &[Builtin] = &[
    Builtin::new("size", 1..=1, |a, _| size(a[0])),
    Builtin::new("sum", 1..=1, |a, _| Ok(total(a)?.0)).reading(|_, _| Reads::Elements),
    Builtin::new("avg", 1..=1, |a, _| average(a)).reading(|_, _| Reads::Elements),
    Builtin::new("min", 1..=1, |a, _| extreme(a, BinaryOp::Less)).reading(|_, _| Reads::Elements),
    Builtin::new("max", 1..=1, |a, _| extreme(a, BinaryOp::Greater)).reading(|_, _| Reads::Elements),
    Builtin::new("member", 2..=2, |a, _| member(a, BinaryOp::Equal)).on_list().stopping_at(unless_false),
    Builtin::new("identicalMember", 2..=2, |a, _| member(a, BinaryOp::Is)).on_list().stopping_at(unless_false),
    Builtin::new("anyCompare", 3..=3, |a, _| compare(a, false)).on_list().stopping_at(unless_false),
    Builtin::new("allCompare", 3..=3, |a, _| compare(a, true))
        .on_list()
        .stopping_at(|result| result.as_bool() != Some(true)),
];

fn unless_false(result: &Value) -> bool {
    result.as_bool() != Some(false)
}

fn size(value: &Value) -> Answer {
    match value {
        Value::List(elements) => Ok(elements.len().into()),
        Value::Record(ad) => Ok(ad.len().into()),
        Value::Undefined => Err(Value::Undefined),
        _ => Ok(string(value)?.len().into()),
    }
}

/// The elements of a list of numbers, less those that are undefined.
fn numbers<'a>(arguments: Arguments<'a>) -> Result<impl Iterator<Item = &'a Value> + Clone, Value> {
    defined(arguments)?;
    let numbers = list(arguments[0])?.iter().filter(|element| !element.is_undefined());
    if numbers.clone().all(|number| number.as_number().is_some()) { Ok(numbers) } else { Err(Value::Error) }
}

fn total(arguments: Arguments<'_>) -> Result<(Value, usize), Value> {
    let numbers = numbers(arguments)?;
    let sum = numbers.clone().cloned().reduce(|sum, number| BinaryOp::Add.apply(&sum, &number));
    Ok((sum.unwrap_or(Value::Integer(0)), numbers.count()))
}

fn average(arguments: Arguments<'_>) -> Answer {
    let (sum, count) = total(arguments)?;
    Ok(if count == 0 { sum } else { BinaryOp::Divide.apply(&sum, &Value::Real(count as f64)) })
}

/// HTCondor converts both sides of each comparison to a common type, and keeps the converted winner.
fn extreme(arguments: Arguments<'_>, beats: BinaryOp) -> Answer {
    let best = numbers(arguments)?.cloned().reduce(|best, next| {
        let winner = if beats.apply(&next, &best).as_bool() == Some(true) { &next } else { &best };
        let converted = match (&best, &next) {
            (Value::Real(_), _) | (_, Value::Real(_)) => winner.as_number().map(Value::Real),
            _ => winner.as_integer().map(Value::Integer),
        };
        converted.unwrap_or(Value::Error)
    });
    best.ok_or(Value::Undefined)
}

/// After a comparison with a real, HTCondor goes on with an integer operand as a real.
fn after_comparing(operand: &mut Value, op: BinaryOp, element: &Value) {
    if let (Value::Integer(integer), Value::Real(_)) = (&*operand, element)
        && !matches!(op, BinaryOp::Is | BinaryOp::Isnt)
    {
        *operand = Value::Real(*integer as f64);
    }
}

fn member(arguments: Arguments<'_>, equal: BinaryOp) -> Answer {
    let item = arguments[0];
    let is_strict = equal == BinaryOp::Equal;
    defined(if is_strict { arguments } else { &arguments[1..] })?;
    let elements = list(arguments[1])?;
    if !item.is_scalar() || is_strict && item.is_error() {
        return Err(Value::Error);
    }
    // A string equals nothing but a string.
    let spelling = if is_strict { Spelling::LowerCase } else { Spelling::Exact };
    if let Some(wanted) = item.as_bytes()
        && let Some(long) = LongList::of(arguments[1], b"")
        && let Some(set) = long.set(spelling, elements.iter().filter_map(Value::as_bytes))
    {
        return Ok(set.contains(wanted).into());
    }
    Ok(elements.iter().any(|element| matches!(equal.apply(element, item), Value::Boolean(true))).into())
}

fn compare(arguments: Arguments<'_>, all: bool) -> Answer {
    defined(&arguments[..1])?;
    let op = match string(arguments[0])? {
        b"<" => BinaryOp::Less,
        b"<=" => BinaryOp::LessOrEqual,
        b"==" => BinaryOp::Equal,
        b"!=" => BinaryOp::NotEqual,
        b">" => BinaryOp::Greater,
        b">=" => BinaryOp::GreaterOrEqual,
        b"is" => BinaryOp::Is,
        b"isnt" => BinaryOp::Isnt,
        _ => return Err(Value::Error),
    };
    defined(&arguments[1..2])?;
    let mut operand = arguments[2].clone();
    for element in list(arguments[1])? {
        match op.apply(element, &operand) {
            Value::Boolean(truth) if truth == all => after_comparing(&mut operand, op, element),
            Value::Boolean(truth) => return Ok(truth.into()),
            // Even `anyCompare` gives up here.
            Value::Undefined => return Ok(false.into()),
            _ => return Err(Value::Error),
        }
    }
    Ok(all.into())
}
