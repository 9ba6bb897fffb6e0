//! Rounding and powers.

use super::{Answer, Builtin, convert};
use crate::Value;
use crate::value::truncate;

pub(super) static TABLE: &[Builtin] = &[
    Builtin::new("floor", 1..=1, |a, _| round(a[0], f64::floor)),
    Builtin::new("ceil", 1..=1, |a, _| round(a[0], f64::ceil)),
    Builtin::new("ceiling", 1..=1, |a, _| round(a[0], f64::ceil)),
    Builtin::new("round", 1..=1, |a, _| round(a[0], f64::round_ties_even)),
    Builtin::new("pow", 2..=2, |a, _| pow(a[0], a[1])),
    Builtin::new("quantize", 2..=2, |a, _| quantize(a[0], a[1])).on_list(),
];

/// In these functions even `undefined` is an error.
#[inline]
fn real(value: &Value) -> Result<f64, Value> {
    value.as_number().or_else(|| convert::real(value).ok()).ok_or(Value::Error)
}

fn round(value: &Value, to_whole: fn(f64) -> f64) -> Answer {
    match value {
        Value::Integer(_) => Ok(value.clone()),
        _ => Ok(truncate(to_whole(real(value)?)).into()),
    }
}

fn pow(base: &Value, exponent: &Value) -> Answer {
    let power = real(base)?.powf(real(exponent)?);
    Ok(match (base, exponent) {
        // This rounds negative results wrongly, as HTCondor does.
        (Value::Integer(_), Value::Integer(0..)) => truncate(power + 0.5).into(),
        _ => power.into(),
    })
}

/// The first of the steps that is large enough, or else the next multiple of the last.
fn quantize(amount: &Value, steps: &Value) -> Answer {
    let wanted = real(amount)?;
    let Value::List(steps) = steps else { return next_multiple(amount, steps) };
    for step in steps.iter() {
        if real(step)? >= wanted {
            return Ok(step.clone());
        }
    }
    steps.last().map_or_else(|| Ok(amount.clone()), |step| next_multiple(amount, step))
}

fn next_multiple(amount: &Value, step: &Value) -> Answer {
    let size = real(step)?;
    Ok(match (amount, step) {
        _ if size.abs() <= 1e-8 => amount.clone(),
        (Value::Integer(amount), &Value::Integer(step)) => {
            amount.wrapping_add(step).wrapping_sub(1).wrapping_div(step).wrapping_mul(step).into()
        }
        _ => ((real(amount)? / size).ceil() * size).into(),
    })
}
