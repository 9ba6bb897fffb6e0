//! Operators down columns of plain numbers. Anything irregular is declined, and left to the language's own rules.

use std::borrow::Cow;

use classad::BinaryOp;

use super::vector::{EXACT_LIMIT, NumberType, Vector};

enum Operand<'a> {
    One(f64),
    Many(Cow<'a, [f64]>),
}

impl<'a> Operand<'a> {
    fn of(vector: &'a Vector<'_>) -> Option<(NumberType, Self)> {
        match vector {
            Vector::Same(cell) => NumberType::of(cell).map(|(kind, number)| (kind, Self::One(number))),
            _ => vector.numbers().map(|(kind, numbers)| (kind, Self::Many(numbers))),
        }
    }

    fn zip(&self, other: &Self, operation: impl Fn(f64, f64) -> f64) -> Option<Vec<f64>> {
        match (self, other) {
            (Self::Many(left), Self::Many(right)) => {
                Some(left.iter().zip(right.iter()).map(|(a, b)| operation(*a, *b)).collect())
            }
            (Self::Many(left), Self::One(b)) => Some(left.iter().map(|a| operation(*a, *b)).collect()),
            (Self::One(a), Self::Many(right)) => Some(right.iter().map(|b| operation(*a, *b)).collect()),
            (Self::One(_), Self::One(_)) => None,
        }
    }

    fn test(&self, other: &Self, holds: impl Fn(f64, f64) -> bool) -> Option<Vector<'static>> {
        let truths = self.zip(other, |a, b| if holds(a, b) { 1.0 } else { 0.0 })?;
        Some(Vector::Numbers(NumberType::Boolean, truths.into()))
    }

    /// Overflow and division by zero have rules of their own, so any result out of range declines the whole column.
    fn compute(&self, other: &Self, kind: NumberType, operation: impl Fn(f64, f64) -> f64) -> Option<Vector<'static>> {
        let limit = if kind == NumberType::Real { f64::INFINITY } else { EXACT_LIMIT };
        // Adding 0.0 turns an integer's -0.0 into 0.0. Adding -0.0 changes nothing.
        let zero = if kind == NumberType::Real { -0.0 } else { 0.0 };
        let results = self.zip(other, |a, b| operation(a, b) + zero)?;
        let in_range =
            results.iter().map(|result| u64::from(result.abs() < limit)).sum::<u64>() == results.len() as u64;
        in_range.then(|| Vector::Numbers(kind, results.into()))
    }
}

/// `left op right`, if both are plain numbers and so is every result.
pub(super) fn apply(op: BinaryOp, left: &Vector<'_>, right: &Vector<'_>) -> Option<Vector<'static>> {
    let (left_type, a) = Operand::of(left)?;
    let (right_type, b) = Operand::of(right)?;
    let real = left_type == NumberType::Real || right_type == NumberType::Real;
    let kind = if real { NumberType::Real } else { NumberType::Integer };
    match op {
        BinaryOp::Add => a.compute(&b, kind, |a, b| a + b),
        BinaryOp::Subtract => a.compute(&b, kind, |a, b| a - b),
        BinaryOp::Multiply => a.compute(&b, kind, |a, b| a * b),
        BinaryOp::Divide if real => a.compute(&b, kind, |a, b| a / b),
        BinaryOp::Divide => a.compute(&b, kind, |a, b| (a / b).trunc()),
        BinaryOp::Less => a.test(&b, |a, b| a < b),
        BinaryOp::LessOrEqual => a.test(&b, |a, b| a <= b),
        BinaryOp::Greater => a.test(&b, |a, b| a > b),
        BinaryOp::GreaterOrEqual => a.test(&b, |a, b| a >= b),
        BinaryOp::Equal => a.test(&b, |a, b| a == b),
        BinaryOp::NotEqual => a.test(&b, |a, b| a != b),
        BinaryOp::And => a.test(&b, |a, b| (a != 0.0) & (b != 0.0)),
        BinaryOp::Or => a.test(&b, |a, b| (a != 0.0) | (b != 0.0)),
        _ => None,
    }
}
