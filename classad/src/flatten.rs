//! HTCondor's partial evaluation of `Requirements`.
//!
//! It does not quite preserve meaning, and what it changes decides matches, so its oddities are kept.

use std::sync::{Arc, LazyLock};

use crate::eval::{Evaluator, ExprStore, Found, Halt, Operand, Other, Prefix};
use crate::expr::{Call, Kind};
use crate::functions::Callee;
use crate::name::Special;
use crate::value::truncate_32;
use crate::{Ad, Attribute, BinaryOp, Context, Expr, Name, Value, stack};

/// Inlining can make a tree exponentially large, or very deep. Beyond these limits it is left as it is.
const MAX_STEPS: usize = 1_000_000;
const MAX_LEVELS: u32 = 20_000;

/// Partly evaluates an ad's `Requirements` without the other ad, as HTCondor's negotiator does before matching.
///
/// The ad's own attributes are inlined and constants are folded; the clock and `random` are read once, here.
/// A few expressions change their meaning: `x || true` becomes true even where `x` is `error`. Where HTCondor
/// declines to flatten, the result is `expr` itself. Evaluate the result in `my`, with the other ad as target.
pub fn flatten(expr: &Expr, my: &Ad, context: &dyn Context) -> Expr {
    static PREFIXES: LazyLock<[Name; 3]> = LazyLock::new(|| ["my", "target", "other"].map(Name::new));
    static ORIGINAL: LazyLock<Name> = LazyLock::new(|| Name::new("UnoptimizedRequirements"));
    if my.contains(&*ORIGINAL) || my.may_hide_special_name() && PREFIXES.iter().any(|name| my.contains(name)) {
        return expr.clone();
    }
    let store = ExprStore::default();
    let mut flattener = Flattener { evaluator: Evaluator::new(my, Other::Absent, context, &store), level: 0 };
    flattener.evaluator.limit_steps(MAX_STEPS);
    flattener.tree(expr).unwrap_or_else(|_| expr.clone())
}

enum Flat<'a> {
    Constant(Constant<'a>),
    Tree(Expr),
}

struct Constant<'a> {
    operand: Operand<'a>,
    /// The literal that it came from, which saves making another.
    literal: Option<&'a Expr>,
}

/// Operands of `+ * & | ^ && ||` being gathered: a constant to go on the left, an operator, and all the rest.
enum Gathered<'a> {
    Done(Flat<'a>),
    Pending(Constant<'a>, BinaryOp, Expr),
}

impl<'a> Constant<'a> {
    fn value(&self) -> &Value {
        self.operand.shape()
    }

    fn combined(&self, op: BinaryOp, right: &Self) -> Self {
        Self { operand: op.apply_to_both(self.value(), right.value()).into(), literal: None }
    }

    /// HTCondor has no literal for a computed list or record, and gives up.
    fn into_literal(self) -> Result<Expr, Halt> {
        match (self.literal, self.operand.shape()) {
            (Some(literal), _) => Ok(literal.clone()),
            (_, Value::RelTime(seconds)) => Ok(Expr::new(Kind::Duration(truncate_32(*seconds).into()))),
            (_, value) if value.is_scalar() => Ok(self.operand.into_shape().into()),
            _ => Err(Halt::Abort),
        }
    }
}

impl<'a> Flat<'a> {
    fn of(operand: impl Into<Operand<'a>>) -> Self {
        Self::Constant(Constant { operand: operand.into(), literal: None })
    }

    fn node(kind: Kind) -> Self {
        Self::Tree(Expr::new(kind))
    }

    fn into_tree(self) -> Result<Expr, Halt> {
        match self {
            Self::Constant(constant) => constant.into_literal(),
            Self::Tree(tree) => Ok(tree),
        }
    }
}

impl<'a> Gathered<'a> {
    fn finish(self) -> Result<Flat<'a>, Halt> {
        match self {
            Self::Done(flat) => Ok(flat),
            Self::Pending(constant, op, rest) => Ok(Flat::node(Kind::Binary(op, constant.into_literal()?, rest))),
        }
    }

    fn operator(&self) -> Option<BinaryOp> {
        match self {
            Self::Done(_) => None,
            Self::Pending(_, op, _) => Some(*op),
        }
    }

    fn constant(&self) -> Option<&Value> {
        match self {
            Self::Done(Flat::Constant(constant)) => Some(constant.value()),
            _ => None,
        }
    }

    fn into_parts(self) -> (Option<Constant<'a>>, Option<Expr>) {
        match self {
            Self::Done(Flat::Constant(constant)) => (Some(constant), None),
            Self::Done(Flat::Tree(tree)) => (None, Some(tree)),
            Self::Pending(constant, _, rest) => (Some(constant), Some(rest)),
        }
    }
}

fn gathers(op: BinaryOp) -> bool {
    use BinaryOp::{Add, And, BitAnd, BitOr, BitXor, Multiply, Or};
    matches!(op, Add | Multiply | BitAnd | BitOr | BitXor | And | Or)
}

fn gather<'a>(op: BinaryOp, left: Gathered<'a>, right: Gathered<'a>) -> Result<Gathered<'a>, Halt> {
    if let (BinaryOp::And | BinaryOp::Or, Some(constant)) = (op, left.constant().xor(right.constant())) {
        // The side that is not constant is taken for undefined, although it may turn out to be an error.
        if let Some(decided @ Value::Boolean(_)) = op.short_circuit(constant) {
            return Ok(Gathered::Done(Flat::of(decided)));
        }
        if op == BinaryOp::And && constant.as_bool() == Some(true) {
            // A constant still pending on the other side is lost.
            let rest = left.into_parts().1.or(right.into_parts().1);
            return rest.map(|rest| Gathered::Done(Flat::Tree(rest))).ok_or(Halt::Abort);
        }
    }
    let pending = [left.operator(), right.operator()];
    if pending != [None, None] && !pending.contains(&Some(op)) {
        let left = left.finish()?.into_tree()?;
        let right = right.finish()?.into_tree()?;
        return Ok(Gathered::Done(Flat::node(Kind::Binary(op, left, right))));
    }
    // So is one that is pending under another operator.
    let parts = |side: Gathered<'a>| {
        let foreign = side.operator().is_some_and(|other| other != op);
        let (constant, rest) = side.into_parts();
        (constant.filter(|_| !foreign), rest)
    };
    let (left_constant, left_rest) = parts(left);
    let (right_constant, right_rest) = parts(right);
    let constant = merge(left_constant, right_constant, |left, right| left.combined(op, &right));
    match (constant, merge(left_rest, right_rest, |left, right| Expr::binary(op, left, right))) {
        (Some(constant), Some(rest)) => Ok(Gathered::Pending(constant, op, rest)),
        (constant, rest) => {
            constant.map(Flat::Constant).or(rest.map(Flat::Tree)).map(Gathered::Done).ok_or(Halt::Abort)
        }
    }
}

fn merge<T>(left: Option<T>, right: Option<T>, both: impl FnOnce(T, T) -> T) -> Option<T> {
    match (left, right) {
        (Some(left), Some(right)) => Some(both(left, right)),
        (left, right) => left.or(right),
    }
}

struct Flattener<'a> {
    evaluator: Evaluator<'a>,
    level: u32,
}

impl<'a> Flattener<'a> {
    fn tree(&mut self, expr: &'a Expr) -> Result<Expr, Halt> {
        self.flat(expr)?.into_tree()
    }

    #[inline]
    fn flat(&mut self, expr: &'a Expr) -> Result<Flat<'a>, Halt> {
        match expr.kind() {
            Kind::Literal(value) if value.is_scalar() => {
                Ok(Flat::Constant(Constant { operand: Operand::Borrowed(value), literal: Some(expr) }))
            }
            _ => self.nested(|this| this.compound(expr)),
        }
    }

    #[inline(always)]
    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Halt>) -> Result<T, Halt> {
        self.evaluator.charge(1)?;
        if self.level >= MAX_LEVELS {
            return Err(Halt::Abort);
        }
        self.level += 1;
        let result = stack::at_depth(self.level, || work(self));
        self.level -= 1;
        result
    }

    fn compound(&mut self, expr: &'a Expr) -> Result<Flat<'a>, Halt> {
        Ok(match expr.kind() {
            Kind::Literal(_) | Kind::Target(_) => Flat::Tree(expr.clone()),
            Kind::Duration(seconds) => Flat::of(Value::Real(*seconds)),
            Kind::Reference(_) | Kind::Absolute(_) | Kind::Select(..) => return self.reference(expr),
            Kind::Parentheses(inner) => match self.flat(inner)? {
                Flat::Tree(inner) => Flat::node(Kind::Parentheses(inner)),
                constant => constant,
            },
            Kind::Unary(op, operand) => match self.flat(operand)? {
                Flat::Constant(operand) => Flat::of(op.apply(operand.value())),
                Flat::Tree(operand) => Flat::node(Kind::Unary(*op, operand)),
            },
            Kind::Binary(op, left, right) if gathers(*op) => return self.chain(*op, left, right)?.finish(),
            Kind::Binary(op, left, right) => return self.binary(*op, left, right),
            Kind::Conditional(condition, yes, no) => return self.conditional(condition, yes, no),
            Kind::Call(call) => return self.call(expr, call),
            Kind::List(elements) => return self.list(elements),
            Kind::Record(ad) => return self.record(ad),
        })
    }

    fn chain(&mut self, op: BinaryOp, left: &'a Expr, right: &'a Expr) -> Result<Gathered<'a>, Halt> {
        let mut side = |expr: &'a Expr| match expr.kind() {
            Kind::Binary(op, left, right) if gathers(*op) => self.nested(|this| this.chain(*op, left, right)),
            _ => self.flat(expr).map(Gathered::Done),
        };
        gather(op, side(left)?, side(right)?)
    }

    fn binary(&mut self, op: BinaryOp, left: &'a Expr, right: &'a Expr) -> Result<Flat<'a>, Halt> {
        match (self.flat(left)?, self.flat(right)?) {
            (Flat::Constant(left), Flat::Constant(right)) => Ok(match op {
                BinaryOp::Elvis => Flat::Constant(if left.value().is_undefined() { right } else { left }),
                BinaryOp::Subscript => Flat::of(self.evaluator.subscript(left.operand, right.value())?),
                _ => {
                    self.evaluator.charge_for_comparing(left.value(), right.value())?;
                    Flat::of(op.apply(left.value(), right.value()))
                }
            }),
            (left, right) => match (left.into_tree(), right.into_tree()) {
                (Ok(left), Ok(right)) => Ok(Flat::node(Kind::Binary(op, left, right))),
                _ if matches!(op, BinaryOp::Elvis | BinaryOp::Subscript) => Err(Halt::Abort),
                // Here HTCondor does not notice that a computed list has no literal.
                _ => Ok(Flat::of(Value::Undefined)),
            },
        }
    }

    fn conditional(&mut self, condition: &'a Expr, yes: &'a Expr, no: &'a Expr) -> Result<Flat<'a>, Halt> {
        let condition = match self.flat(condition)? {
            Flat::Tree(tree) => tree,
            Flat::Constant(constant) => match constant.value().branch() {
                Ok(truth) => return self.flat(if truth { yes } else { no }),
                Err(Value::Undefined) => condition.clone(),
                Err(error) => return Ok(Flat::of(error)),
            },
        };
        let yes = self.flat(yes)?.into_tree();
        let no = self.tree(no)?;
        Ok(Flat::node(match yes {
            Ok(yes) => Kind::Conditional(condition, yes, no),
            // A computed list drops out of `c ? list : b`, which leaves `c ?: b`.
            Err(_) => Kind::Binary(BinaryOp::Elvis, condition, no),
        }))
    }

    fn reference(&mut self, expr: &'a Expr) -> Result<Flat<'a>, Halt> {
        if let Kind::Select(base, name) = expr.kind()
            && self.evaluator.plain_prefix(base) == Some(Prefix::AbsentTarget)
        {
            return Ok(Flat::node(Kind::Target(Some(name.clone()))));
        }
        let origin = self.evaluator.current;
        let flat = match self.evaluator.find(expr.kind())? {
            Found::Attribute(attribute) => match self.inline(expr, attribute)? {
                // After inlining from a nested record, HTCondor stays in that record's scope.
                tree @ Flat::Tree(_) => return Ok(tree),
                constant => constant,
            },
            Found::Operand(Operand::Record(_)) => Flat::Tree(expr.clone()),
            Found::Operand(operand) if operand.shape().is_scalar() => Flat::of(operand),
            Found::Operand(list) => Flat::Tree(self.evaluator.as_written(list)?),
            Found::Nothing => self.missing(expr)?,
        };
        self.evaluator.current = origin;
        Ok(flat)
    }

    fn inline(&mut self, reference: &Expr, attribute: &'a Attribute) -> Result<Flat<'a>, Halt> {
        if matches!(attribute.expr().kind(), Kind::Record(_) | Kind::Literal(Value::Record(_))) {
            return Ok(Flat::Tree(reference.clone()));
        }
        // A circular definition ends here too.
        if self.evaluator.depth >= self.evaluator.max_depth {
            return Err(Halt::Abort);
        }
        self.evaluator.depth += 1;
        let flat = self.flat(attribute.expr());
        self.evaluator.depth -= 1;
        flat
    }

    fn missing(&mut self, reference: &'a Expr) -> Result<Flat<'a>, Halt> {
        Ok(match reference.kind() {
            Kind::Reference(name) if name.special() == Special::Target => Flat::node(Kind::Target(None)),
            Kind::Select(base, name) => match self.flat(base) {
                Ok(Flat::Tree(base)) if matches!(base.kind(), Kind::Target(None)) => {
                    Flat::node(Kind::Target(Some(name.clone())))
                }
                Ok(Flat::Tree(base)) => Flat::node(Kind::Select(base, name.clone())),
                _ => Flat::Tree(reference.clone()),
            },
            _ => Flat::Tree(reference.clone()),
        })
    }

    /// A call is made only if all its arguments are constant, even one of `ifThenElse`.
    fn call(&mut self, expr: &'a Expr, call: &'a Call) -> Result<Flat<'a>, Halt> {
        if matches!(call.callee, Callee::Host) && !self.evaluator.context.provides(&call.name) {
            return Ok(Flat::of(Value::Error));
        }
        let mut arguments = Vec::with_capacity(call.arguments.len());
        let mut constant = true;
        for argument in &call.arguments {
            let flat = self.flat(argument)?;
            constant &= matches!(flat, Flat::Constant(_));
            arguments.push(flat.into_tree()?);
        }
        if constant {
            return self.evaluator.eval(expr).map(Flat::of);
        }
        Ok(Flat::node(Kind::Call(Box::new(Call { name: call.name.clone(), callee: call.callee, arguments }))))
    }

    fn list(&mut self, elements: &'a [Expr]) -> Result<Flat<'a>, Halt> {
        Ok(Flat::Tree(Expr::list(elements.iter().map(|element| self.tree(element)).collect::<Result<_, _>>()?)))
    }

    fn record(&mut self, ad: &'a Ad) -> Result<Flat<'a>, Halt> {
        let origin = self.evaluator.current;
        self.evaluator.current = self.evaluator.enter(ad, origin);
        let attributes = ad.iter().map(|attribute| Ok(Attribute::new(attribute.name(), self.tree(attribute.expr())?)));
        let flat = attributes.collect::<Result<Ad, Halt>>();
        self.evaluator.current = origin;
        Ok(Flat::node(Kind::Record(Arc::new(flat?))))
    }
}
