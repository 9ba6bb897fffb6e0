//! Walking and evaluating what is left of an expression once its own ad is known.

use classad::{BinaryOp, Context, Name, Residual, Value};
use foldhash::HashSet;

use super::calls::Calls;
use super::vector::{Cell, Vector};
use super::{arithmetic, stand_ins};

/// A formula with more parts, or a call with more arguments, would take too long or too much memory for each row.
const MOST_PARTS: usize = 10_000;
const MOST_ARGUMENTS: usize = 100;
/// Two strings that both weigh more are left to the judge, whose evaluator counts the steps of comparing them.
const MOST_WEIGHT_COMPARED: usize = 128;

/// Where a formula's leaves get their values.
pub(super) trait Leaves<'a> {
    fn constant(&self, value: &Value) -> Vector<'a>;
    fn other(&self, name: &Name) -> Vector<'a>;
}

/// Evaluates `formula` for `len` rows. What is unknown stays so, unless a short circuit passes it by.
pub(super) fn evaluate<'a>(formula: &Residual, leaves: &impl Leaves<'a>, len: usize, cx: &dyn Context) -> Vector<'a> {
    match sum(formula, &|_| 1) {
        ..=MOST_PARTS => evaluate_within(formula, leaves, len, &Calls::new(formula, len, cx)),
        _ => Vector::Same(None),
    }
}

fn evaluate_within<'a>(formula: &Residual, leaves: &impl Leaves<'a>, len: usize, calls: &Calls<'_>) -> Vector<'a> {
    let walk = |operand: &Residual| evaluate_within(operand, leaves, len, calls);
    match formula {
        Residual::Constant(value) => leaves.constant(value),
        Residual::Other(name) => leaves.other(name),
        Residual::Opaque => Vector::Same(None),
        Residual::Unary(op, operand) => {
            Vector::combine(vec![walk(operand)], len, |cells| cells[0].as_ref().map(|value| op.apply(value)))
        }
        Residual::Binary(BinaryOp::Subscript, called, user)
            if let Residual::Other(name) = &**called
                && let Some(function) = stand_ins::usage_function(name) =>
        {
            let function = Name::new(function);
            Vector::combine(vec![walk(user)], len, |cells| calls.usage(&function, cells[0].as_ref()?))
        }
        Residual::Binary(op, left, right) => {
            let left = walk(left);
            match &left {
                Vector::Same(None) => return left,
                Vector::Same(Some(value)) if let Some(result) = op.short_circuit(value) => {
                    return Vector::Same(Some(result));
                }
                _ => {}
            }
            binary(*op, left, walk(right), len)
        }
        Residual::Conditional(condition, then, otherwise) => match walk(condition) {
            Vector::Same(cell) => match cell.as_ref().map(Value::branch) {
                Some(Ok(truth)) => walk(if truth { then } else { otherwise }),
                result => Vector::Same(result.and_then(Result::err)),
            },
            condition => Vector::combine(vec![condition, walk(then), walk(otherwise)], len, |cells| {
                cells[0].as_ref()?.branch().map_or_else(Some, |truth| cells[if truth { 1 } else { 2 }].clone())
            }),
        },
        Residual::Call(_, args) if args.len() > MOST_ARGUMENTS => Vector::Same(None),
        Residual::Call(function, args) => Vector::combine(args.iter().map(walk).collect(), len, |cells| {
            let values: Vec<&Value> = cells.iter().map(|cell| cell.as_ref()).collect::<Option<_>>()?;
            calls.make(*function, &values)
        }),
    }
}

fn binary<'a>(op: BinaryOp, left: Vector<'a>, right: Vector<'a>, len: usize) -> Vector<'a> {
    let apply = |left: &Cell, right: &Cell| {
        let left = left.as_ref()?;
        let is_long = |value: &Value| matches!(value, Value::String(_)) && value.weight() > MOST_WEIGHT_COMPARED;
        let right = right.as_ref().filter(|right| !(is_long(left) && is_long(right)));
        op.short_circuit(left).or_else(|| Some(op.apply(left, right?)))
    };
    let by_rows = match (&left, &right) {
        (Vector::Same(left), Vector::Same(right)) => return Vector::Same(apply(left, right)),
        (Vector::Numbers(..), _) | (_, Vector::Numbers(..)) => true,
        (Vector::Coded { cells: left, .. }, Vector::Coded { cells: right, .. }) => left.len() * right.len() > len / 16,
        _ => false,
    };
    let computed = if by_rows { arithmetic::apply(op, &left, &right) } else { None };
    computed.unwrap_or_else(|| Vector::combine(vec![left, right], len, |cells| apply(cells[0], cells[1])))
}

/// Adds up a measure of each part.
pub(super) fn sum(formula: &Residual, measure: &impl Fn(&Residual) -> usize) -> usize {
    measure(formula)
        + match formula {
            Residual::Unary(_, a) => sum(a, measure),
            Residual::Binary(_, a, b) => sum(a, measure) + sum(b, measure),
            Residual::Conditional(a, b, c) => sum(a, measure) + sum(b, measure) + sum(c, measure),
            Residual::Call(_, args) => args.iter().map(|arg| sum(arg, measure)).sum(),
            Residual::Constant(_) | Residual::Other(_) | Residual::Opaque => 0,
        }
}

pub(super) fn count_calls(formula: &Residual) -> usize {
    sum(formula, &|part| usize::from(matches!(part, Residual::Call(..))))
}

/// Splits at `&&`: the whole can be true only if each clause is. Those that cannot be evaluated are left out.
pub fn clauses(formula: Residual) -> Vec<Residual> {
    let mut pending = vec![formula];
    let mut found = Vec::new();
    while let Some(next) = pending.pop() {
        match next {
            Residual::Binary(BinaryOp::And, left, right) => pending.extend([*right, *left]),
            Residual::Constant(value) if value.as_bool() == Some(true) => {}
            Residual::Opaque => {}
            clause if sum(&clause, &|_| 1) > MOST_PARTS => {}
            clause => found.push(clause),
        }
    }
    found
}

/// Visits the constants from left to right.
pub(super) fn for_each_constant(formula: &mut Residual, visit: &mut impl FnMut(&mut Value)) {
    match formula {
        Residual::Constant(value) => visit(value),
        Residual::Unary(_, operand) => for_each_constant(operand, visit),
        Residual::Binary(_, a, b) => [a, b].into_iter().for_each(|part| for_each_constant(part, visit)),
        Residual::Conditional(a, b, c) => [a, b, c].into_iter().for_each(|part| for_each_constant(part, visit)),
        Residual::Call(_, args) => args.iter_mut().for_each(|part| for_each_constant(part, visit)),
        Residual::Other(_) | Residual::Opaque => {}
    }
}

/// The names that `formula` reads in the other ad, each once.
pub(super) fn names_read(formula: &Residual) -> Vec<Name> {
    if let Residual::Constant(_) = formula {
        return Vec::new();
    }
    let mut pending = vec![formula];
    let mut names = Vec::new();
    let mut seen = HashSet::default();
    while let Some(next) = pending.pop() {
        match next {
            Residual::Other(name) if seen.insert(name) => names.push(name.clone()),
            Residual::Unary(_, operand) => pending.push(operand),
            Residual::Binary(_, a, b) => pending.extend([&**a, b]),
            Residual::Conditional(a, b, c) => pending.extend([&**a, b, c]),
            Residual::Call(_, args) => pending.extend(args),
            _ => {}
        }
    }
    names
}
