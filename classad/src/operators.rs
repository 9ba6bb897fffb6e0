//! What the operators do to values.

use std::cmp::Ordering;

use crate::name::compare_ignoring_case;
use crate::value::truncate_32;
use crate::{SystemClock, Value};

/// An operator with one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// `+`
    Plus,
    /// `-`
    Minus,
    /// `!`
    Not,
    /// `~`
    BitNot,
}

impl UnaryOp {
    /// The operator as it is written.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Plus => "+",
            Self::Minus => "-",
            Self::Not => "!",
            Self::BitNot => "~",
        }
    }

    /// The operator's result.
    #[inline]
    pub fn apply(self, operand: &Value) -> Value {
        match (self, operand) {
            (_, Value::Undefined) => Value::Undefined,
            (Self::Not, _) => operand.as_bool().map_or(Value::Error, |truth| Value::Boolean(!truth)),
            (Self::Plus, Value::Integer(_) | Value::Real(_) | Value::RelTime(_)) => operand.clone(),
            (Self::Minus, Value::Integer(integer)) => Value::Integer(integer.wrapping_neg()),
            (Self::Minus, Value::Real(real)) => Value::Real(-real),
            (Self::Minus, Value::RelTime(seconds)) => Value::RelTime(-seconds),
            (Self::BitNot, Value::Integer(integer)) => Value::Integer(!integer),
            _ => Value::Error,
        }
    }
}

/// An operator with two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    /// `||`
    Or,
    /// `&&`
    And,
    /// `|`
    BitOr,
    /// `^`
    BitXor,
    /// `&`
    BitAnd,
    /// `==`
    Equal,
    /// `!=`
    NotEqual,
    /// `=?=` or `is`
    Is,
    /// `=!=` or `isnt`
    Isnt,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
    /// `<<`
    ShiftLeft,
    /// `>>`
    ShiftRight,
    /// `>>>`
    ShiftRightUnsigned,
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`
    Divide,
    /// `%`
    Modulus,
    /// `?:`, the left operand unless that is undefined
    Elvis,
    /// `left[right]`
    Subscript,
}

/// How tightly unary operators bind, on the scale of [`BinaryOp::precedence`].
pub(crate) const UNARY_PRECEDENCE: u8 = 11;
/// How tightly selection, subscripts and `?:` bind.
pub(crate) const POSTFIX_PRECEDENCE: u8 = 12;

impl BinaryOp {
    /// The operator as it is written in old syntax.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Or => "||",
            Self::And => "&&",
            Self::BitOr => "|",
            Self::BitXor => "^",
            Self::BitAnd => "&",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Is => "=?=",
            Self::Isnt => "=!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::ShiftLeft => "<<",
            Self::ShiftRight => ">>",
            Self::ShiftRightUnsigned => ">>>",
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Modulus => "%",
            Self::Elvis => "?:",
            Self::Subscript => "[]",
        }
    }

    /// How tightly the operator binds: from 1 for `||` to 12 for `?:` and subscripts.
    #[inline]
    pub fn precedence(self) -> u8 {
        match self {
            Self::Or => 1,
            Self::And => 2,
            Self::BitOr => 3,
            Self::BitXor => 4,
            Self::BitAnd => 5,
            Self::Equal | Self::NotEqual | Self::Is | Self::Isnt => 6,
            Self::Less | Self::LessOrEqual | Self::Greater | Self::GreaterOrEqual => 7,
            Self::ShiftLeft | Self::ShiftRight | Self::ShiftRightUnsigned => 8,
            Self::Add | Self::Subtract => 9,
            Self::Multiply | Self::Divide | Self::Modulus => 10,
            Self::Elvis | Self::Subscript => POSTFIX_PRECEDENCE,
        }
    }

    /// The result, if the left operand alone decides it. The right one is then not evaluated.
    #[inline]
    pub fn short_circuit(self, left: &Value) -> Option<Value> {
        match self {
            Self::And | Self::Or if left.is_error() => Some(Value::Error),
            Self::And | Self::Or => left.as_bool().filter(|&truth| truth == (self == Self::Or)).map(Value::Boolean),
            Self::Elvis if !left.is_undefined() => Some(left.clone()),
            _ => None,
        }
    }

    /// The operator's result, short circuits included.
    #[inline]
    pub fn apply(self, left: &Value, right: &Value) -> Value {
        match (self, left, right) {
            (Self::And, &Value::Boolean(a), &Value::Boolean(b)) => Value::Boolean(a && b),
            (Self::Or, &Value::Boolean(a), &Value::Boolean(b)) => Value::Boolean(a || b),
            (_, Value::Integer(a), Value::Integer(b)) if self.is_comparison() => self.holds_for(Some(a.cmp(b))),
            _ => self.apply_in_general(left, right),
        }
    }

    /// As [`apply`](Self::apply), but a right operand that is no truth value makes `&&` and `||` an error in any case.
    pub(crate) fn apply_to_both(self, left: &Value, right: &Value) -> Value {
        let is_no_truth_value = matches!(self, Self::And | Self::Or) && right.as_bool().is_none();
        if is_no_truth_value && !right.is_undefined() && !right.is_error() {
            Value::Error
        } else {
            self.apply(left, right)
        }
    }

    #[inline]
    fn is_comparison(self) -> bool {
        matches!(
            self,
            Self::Equal
                | Self::NotEqual
                | Self::Is
                | Self::Isnt
                | Self::Less
                | Self::LessOrEqual
                | Self::Greater
                | Self::GreaterOrEqual
        )
    }

    fn apply_in_general(self, left: &Value, right: &Value) -> Value {
        match self {
            Self::And | Self::Or => self.short_circuit(left).unwrap_or_else(|| self.logic(left, right)),
            Self::Elvis => if left.is_undefined() { right } else { left }.clone(),
            Self::Is | Self::Isnt => {
                identical(left, right).map_or(Value::Error, |is| (is == (self == Self::Is)).into())
            }
            _ if left.is_error() || right.is_error() => Value::Error,
            _ if left.is_undefined() || right.is_undefined() => Value::Undefined,
            _ if self.is_comparison() => self.compare(left, right),
            Self::Subscript => subscript(left, right),
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Modulus => self.arithmetic(left, right),
            _ => match (left, right) {
                (&Value::Integer(a), &Value::Integer(b)) => self.on_integers(a, b),
                _ => Value::Error,
            },
        }
    }

    /// `&&` or `||` whose left operand did not decide.
    fn logic(self, left: &Value, right: &Value) -> Value {
        match (left.branch(), right.branch()) {
            (Err(Value::Error), _) => Value::Error,
            (_, Err(exceptional)) => exceptional,
            (Err(_), Ok(truth)) if truth != (self == Self::Or) => Value::Undefined,
            (_, Ok(truth)) => Value::Boolean(truth),
        }
    }

    fn compare(self, left: &Value, right: &Value) -> Value {
        self.holds_for(match (left, right) {
            (Value::String(a), Value::String(b)) => {
                let a = a.as_bytes();
                let b = b.as_bytes();
                if matches!(self, Self::Equal | Self::NotEqual) {
                    return Value::Boolean(a.eq_ignore_ascii_case(b) == (self == Self::Equal));
                }
                Some(compare_ignoring_case(a, b))
            }
            (Value::AbsTime { seconds: a, .. }, Value::AbsTime { seconds: b, .. }) => Some(a.cmp(b)),
            (Value::RelTime(a), Value::RelTime(b)) => a.partial_cmp(b),
            _ => match numbers(left, right) {
                Some(Numbers::Integers(a, b)) => Some(a.cmp(&b)),
                Some(Numbers::Reals(a, b)) => a.partial_cmp(&b),
                None => return Value::Error,
            },
        })
    }

    #[inline]
    fn holds_for(self, order: Option<Ordering>) -> Value {
        Value::Boolean(match self {
            Self::Less => order.is_some_and(Ordering::is_lt),
            Self::LessOrEqual => order.is_some_and(Ordering::is_le),
            Self::Greater => order.is_some_and(Ordering::is_gt),
            Self::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
            Self::Equal | Self::Is => order == Some(Ordering::Equal),
            _ => order != Some(Ordering::Equal),
        })
    }

    fn arithmetic(self, left: &Value, right: &Value) -> Value {
        match numbers(left, right) {
            Some(Numbers::Integers(a, b)) => self.on_integers(a, b),
            // HTCondor refuses +infinity, but lets -infinity and NaN through.
            Some(Numbers::Reals(a, b)) => {
                self.on_reals(a, b).filter(|&real| real != f64::INFINITY).map_or(Value::Error, Value::Real)
            }
            None => self.on_times(left, right).unwrap_or(Value::Error),
        }
    }

    fn on_integers(self, a: i64, b: i64) -> Value {
        Value::Integer(match self {
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide if b != 0 => a.saturating_div(b),
            Self::Modulus if b != 0 => a.wrapping_rem(b),
            Self::BitOr => a | b,
            Self::BitXor => a ^ b,
            Self::BitAnd => a & b,
            Self::ShiftLeft => a.wrapping_shl(b as u32),
            Self::ShiftRight | Self::ShiftRightUnsigned if a >= 0 => a.wrapping_shr(b as u32),
            // Negative numbers do not take the count modulo 64 in the same way.
            Self::ShiftRight => a >> b.clamp(0, 63),
            Self::ShiftRightUnsigned => (a >> 1 & i64::MAX).wrapping_shr(b.wrapping_sub(1) as u32),
            _ => return Value::Error,
        })
    }

    fn on_reals(self, a: f64, b: f64) -> Option<f64> {
        match self {
            Self::Add => Some(a + b),
            Self::Subtract => Some(a - b),
            Self::Multiply => Some(a * b),
            Self::Divide => Some(a / b),
            _ => None,
        }
    }

    fn on_times(self, left: &Value, right: &Value) -> Option<Value> {
        use Value::{AbsTime, Integer, Real, RelTime};
        Some(match (self, left, right) {
            (Self::Add, &AbsTime { seconds, offset }, &RelTime(by))
            | (Self::Add, &RelTime(by), &AbsTime { seconds, offset }) => {
                AbsTime { seconds: seconds.wrapping_add(truncate_32(by).into()), offset }
            }
            (Self::Subtract, &AbsTime { seconds, offset }, &RelTime(by)) => {
                AbsTime { seconds: seconds.wrapping_sub(truncate_32(by).into()), offset }
            }
            (Self::Subtract, &AbsTime { seconds: a, .. }, &AbsTime { seconds: b, .. }) => {
                RelTime(a.wrapping_sub(b) as f64)
            }
            (Self::Add | Self::Subtract, &RelTime(a), &RelTime(b)) => RelTime(self.on_reals(a, b)?),
            (Self::Multiply | Self::Divide, &RelTime(seconds), factor @ (Integer(_) | Real(_)))
            | (Self::Multiply, factor @ (Integer(_) | Real(_)), &RelTime(seconds)) => {
                RelTime(self.on_reals(seconds, factor.as_number()?)?)
            }
            _ => return None,
        })
    }
}

enum Numbers {
    Integers(i64, i64),
    Reals(f64, f64),
}

#[inline]
fn numbers(left: &Value, right: &Value) -> Option<Numbers> {
    Some(if matches!(left, Value::Real(_)) || matches!(right, Value::Real(_)) {
        Numbers::Reals(left.as_number()?, right.as_number()?)
    } else {
        Numbers::Integers(left.as_integer()?, right.as_integer()?)
    })
}

/// `=?=`, which has no answer for two lists or two records.
fn identical(left: &Value, right: &Value) -> Option<bool> {
    match (left, right) {
        (Value::List(_), Value::List(_)) | (Value::Record(_), Value::Record(_)) => None,
        (Value::Real(a), Value::Real(b)) | (Value::RelTime(a), Value::RelTime(b)) => Some(a == b),
        _ => Some(left == right),
    }
}

/// The element that an index selects. HTCondor cuts the index to 32 bits.
pub(crate) fn element<T>(elements: &[T], index: i64) -> Option<&T> {
    elements.get(usize::try_from(index as i32).ok()?)
}

fn subscript(container: &Value, index: &Value) -> Value {
    match (container, index) {
        (Value::List(elements), &Value::Integer(index)) => element(elements, index).cloned().unwrap_or(Value::Error),
        (Value::Record(ad), Value::String(name)) => ad.evaluate(&*name.to_string_lossy(), None, &SystemClock),
        _ => Value::Error,
    }
}
