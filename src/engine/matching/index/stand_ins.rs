//! Formulas that stand in for calls which only the plain evaluator could otherwise make.
//!
//! They read *made-up attributes*, whose names begin with a NUL so that no ad can have them.

use classad::{Ad, BinaryOp, Context, Expr, Function, Name, Node, Residual, Value};

const MADE_UP: char = '\0';
const DRAW: &str = "\0random ";
const CALL: &str = "\0call ";

/// The name of a made-up attribute.
pub(super) fn made_up(purpose: &str, number: usize) -> Name {
    Name::new(&format!("{MADE_UP}{purpose} {number}"))
}

/// Whether the attribute is a number from 0 to 1 that each row draws for itself.
pub(super) fn is_draw(name: &Name) -> bool {
    name.as_str().starts_with(DRAW)
}

/// Gives each call of `random` in one rank a draw of its own.
pub(super) struct Draws {
    rank: &'static str,
    count: usize,
}

impl Draws {
    pub fn for_rank(rank: &'static str) -> Self {
        Self { rank, count: 0 }
    }

    /// For a `call` of `random` in `my` whose bound is a constant above 0.
    pub fn stand_in(&mut self, call: &Expr, my: &Ad, cx: &dyn Context) -> Option<Residual> {
        let bound = match call.node() {
            Node::Call(function, _) if !function.as_str().eq_ignore_ascii_case("random") => return None,
            Node::Call(_, []) => Value::Real(1.0),
            Node::Call(_, [bound]) => constant(bound, my, cx)?,
            _ => return None,
        };
        self.count += 1;
        let draw = Residual::Other(Name::new(&format!("{DRAW}{} {}", self.rank, self.count)));
        let scaled = Residual::Binary(BinaryOp::Multiply, Residual::Constant(bound.clone()).into(), draw.into());
        match bound {
            Value::Real(bound) if bound > 0.0 => Some(scaled),
            Value::Integer(1..=0x7fff_ffff) => Some(Residual::Call(Function::named("int")?, vec![scaled])),
            _ => None,
        }
    }
}

/// What is left of `expr` in a claimed `slot`, with calls for usage in place.
pub(super) fn with_usage(expr: &Expr, slot: &Ad, cx: &dyn Context) -> Residual {
    classad::specialize_with(expr, slot, cx, &mut |call| usage(call, slot, cx))
}

/// For a `call` in `my` that asks for a user's usage. The user stays a constant, so all users share one shape.
pub(super) fn usage(call: &Expr, my: &Ad, cx: &dyn Context) -> Option<Residual> {
    let Node::Call(function, [user]) = call.node() else { return None };
    let user = Residual::Constant(cx.provides(function).then(|| constant(user, my, cx))??);
    let function = Residual::Other(Name::new(&format!("{CALL}{function}")));
    Some(Residual::Binary(BinaryOp::Subscript, function.into(), user.into()))
}

/// The function that a formula from [`usage`] calls, given the name that it subscripts.
pub(super) fn usage_function(name: &Name) -> Option<&str> {
    name.as_str().strip_prefix(CALL)
}

fn constant(expr: &Expr, my: &Ad, cx: &dyn Context) -> Option<Value> {
    if let Residual::Constant(value) = classad::specialize(expr, my, cx) { Some(value) } else { None }
}
