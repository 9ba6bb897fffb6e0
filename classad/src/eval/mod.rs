//! The evaluator.

mod calls;
mod containers;
mod reflection;
mod scopes;
mod steps;
mod store;

use smallvec::SmallVec;

pub(crate) use scopes::{Found, Prefix, ScopeId, Side};
pub(crate) use steps::MAX_STEPS;
pub(crate) use store::ExprStore;

use crate::expr::Kind;
use crate::{Ad, Attribute, BinaryOp, Context, Expr, FREE_STEPS, Name, Value, stack};
use scopes::Frame;

/// HTCondor's limit on operators and references within one another.
pub(crate) const MAX_DEPTH: u32 = 400;
/// Where operators do not count towards that, they do from this depth on, which bounds the stack.
const MAX_UNCOUNTED_DEPTH: u32 = 40_000;

/// Evaluates an expression in the ad `my`. With a `target` the two form a match, in which `my` is `LEFT`.
///
/// An evaluation that goes too deep or takes too many steps gives `error`.
#[inline]
pub fn evaluate(expr: &Expr, my: &Ad, target: Option<&Ad>, context: &dyn Context) -> Value {
    match expr.as_literal() {
        Some(value) => value.clone(),
        None => run(expr, my, target.map_or(Other::Absent, Other::Known), Side::My, context),
    }
}

/// As [`evaluate`], for a match in which `my` is `RIGHT`. Only the names `LEFT` and `RIGHT` and their kin can tell.
pub fn evaluate_as_right(expr: &Expr, my: &Ad, target: &Ad, context: &dyn Context) -> Value {
    run(expr, my, Other::Known(target), Side::Other, context)
}

fn run(expr: &Expr, my: &Ad, other: Other<'_>, left: Side, context: &dyn Context) -> Value {
    if !context.allows(0) {
        return Value::Error;
    }
    let store = ExprStore::default();
    let mut evaluator = Evaluator::new(my, other, context, &store);
    evaluator.left = left;
    evaluator.counts_operators = context.counts_operators_as_depth();
    evaluator.limit_steps_by_context(expr);
    evaluator.eval(expr).and_then(|operand| evaluator.export(operand)).unwrap_or_else(|_| {
        evaluator.report_if_out_of_steps();
        Value::Error
    })
}

/// The ad that `my` is matched with.
#[derive(Clone, Copy)]
pub(crate) enum Other<'a> {
    Absent,
    Known(&'a Ad),
    /// There will be one. Whatever could come out differently from one match to the next halts.
    Unknown,
}

/// Why an evaluation stopped. Unlike `error` this is not a value, so `isError` does not see it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Halt {
    Abort,
    /// The result depends on [`Other::Unknown`].
    Unknown,
}

/// A result on its way. It borrows where it can, and leaves the parts of lists and records unevaluated.
#[derive(Clone)]
pub(crate) enum Operand<'a> {
    Owned(Value),
    Borrowed(&'a Value),
    /// Elements, and where they were written.
    List(&'a [Expr], ScopeId),
    Record(ScopeId),
}

pub(crate) type Outcome<'a> = Result<Operand<'a>, Halt>;

impl Operand<'_> {
    pub const UNDEFINED: Self = Self::Borrowed(&Value::Undefined);
    pub const ERROR: Self = Self::Borrowed(&Value::Error);

    /// The value, or for an unevaluated list or record one of its type, which is all that operators look at.
    #[inline]
    pub fn shape(&self) -> &Value {
        match self {
            Self::Owned(value) => value,
            Self::Borrowed(value) => value,
            Self::List(..) => &containers::EMPTY_LIST,
            Self::Record(_) => &containers::EMPTY_RECORD,
        }
    }

    /// Applies an operator that looks only at shapes.
    #[inline]
    pub fn combined(&self, op: BinaryOp, right: &Self) -> Value {
        match (op, self.shape(), right.shape()) {
            // To HTCondor a list that a function made and one that was written are of different types.
            (BinaryOp::Is | BinaryOp::Isnt, Value::List(_), Value::List(_))
                if matches!(self, Self::Owned(_)) != matches!(right, Self::Owned(_)) =>
            {
                Value::Boolean(op == BinaryOp::Isnt)
            }
            (_, left, right) => op.apply(left, right),
        }
    }

    #[inline]
    pub fn is_evaluated(&self) -> bool {
        matches!(self, Self::Owned(_) | Self::Borrowed(_))
    }

    #[inline]
    pub fn into_shape(self) -> Value {
        match self {
            Self::Owned(value) => value,
            other => other.shape().clone(),
        }
    }
}

impl From<Value> for Operand<'_> {
    #[inline]
    fn from(value: Value) -> Self {
        Self::Owned(value)
    }
}

pub(crate) struct Evaluator<'a> {
    my: &'a Ad,
    other: Other<'a>,
    left: Side,
    pub context: &'a dyn Context,
    store: &'a ExprStore,
    /// The nested records met so far.
    frames: Vec<Frame<'a>>,
    /// Where names are sought first.
    pub current: ScopeId,
    /// The ad that holds the expression being evaluated.
    holder: Side,
    /// The attributes being evaluated. Those before `active_from` are out of sight.
    active: SmallVec<[(usize, Side); 8]>,
    active_from: usize,
    pub depth: u32,
    pub max_depth: u32,
    counts_operators: bool,
    /// Calls within one another. They do not count towards `depth`.
    calls: u32,
    steps_left: usize,
    /// When no more than this many are left, it is time to ask the context.
    checkpoint: usize,
    /// The expression that is evaluated, until the limit on steps has been raised for the length of its text.
    unmeasured: Option<&'a Expr>,
    /// The steps up to the last checkpoint, by the [`Side`] whose expression took them.
    steps_by_side: [usize; 2],
}

impl<'a> Evaluator<'a> {
    #[inline]
    pub fn new(my: &'a Ad, other: Other<'a>, context: &'a dyn Context, store: &'a ExprStore) -> Self {
        Self {
            my,
            other,
            left: Side::My,
            context,
            store,
            frames: Vec::new(),
            current: ScopeId::MY,
            holder: Side::My,
            active: SmallVec::new(),
            active_from: 0,
            depth: 0,
            max_depth: MAX_DEPTH,
            counts_operators: true,
            calls: 0,
            steps_left: MAX_STEPS,
            checkpoint: MAX_STEPS - FREE_STEPS,
            unmeasured: None,
            steps_by_side: [0; 2],
        }
    }

    #[inline]
    pub fn eval(&mut self, expr: &'a Expr) -> Outcome<'a> {
        match expr.kind() {
            Kind::Literal(value) => Ok(Operand::Borrowed(value)),
            kind => self.compound(kind),
        }
    }

    fn compound(&mut self, kind: &'a Kind) -> Outcome<'a> {
        self.charge(1)?;
        match kind {
            Kind::Literal(value) => Ok(Operand::Borrowed(value)),
            Kind::Duration(seconds) => Ok(Value::Real(*seconds).into()),
            Kind::Reference(_) | Kind::Absolute(_) | Kind::Select(..) | Kind::Target(_) => self.reference(kind),
            Kind::Parentheses(inner) => self.within_operator(|this| this.eval(inner)),
            Kind::Unary(op, operand) => self.within_operator(|this| Ok(op.apply(this.eval(operand)?.shape()).into())),
            Kind::Binary(op, left, right) => self.within_operator(|this| this.binary(*op, left, right)),
            Kind::Conditional(condition, yes, no) => self.within_operator(|this| this.conditional(condition, yes, no)),
            Kind::Call(call) => self.call(call),
            Kind::List(elements) => Ok(Operand::List(elements, self.current)),
            Kind::Record(ad) => Ok(Operand::Record(self.enter(ad, self.current))),
        }
    }

    /// Against an unknown ad the limits are lower, so reaching one says nothing of the real evaluation.
    fn limit_reached(&self) -> Halt {
        if self.is_speculative() { Halt::Unknown } else { Halt::Abort }
    }

    #[inline]
    fn is_speculative(&self) -> bool {
        matches!(self.other, Other::Unknown)
    }

    #[inline(always)]
    pub fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Halt>) -> Result<T, Halt> {
        if self.depth >= self.max_depth {
            return Err(self.limit_reached());
        }
        self.depth += 1;
        let result = stack::at_depth(self.depth, || work(self));
        self.depth -= 1;
        result
    }

    #[inline(always)]
    fn within_operator(&mut self, work: impl FnOnce(&mut Self) -> Outcome<'a>) -> Outcome<'a> {
        let uncounted = u32::from(!self.counts_operators && self.depth < MAX_UNCOUNTED_DEPTH);
        self.max_depth += uncounted;
        let outcome = self.deeper(work);
        self.max_depth -= uncounted;
        outcome
    }

    #[inline]
    fn binary(&mut self, op: BinaryOp, left: &'a Expr, right: &'a Expr) -> Outcome<'a> {
        let left = self.eval(left)?;
        match op {
            BinaryOp::Elvis if left.shape().is_undefined() => return self.eval(right),
            BinaryOp::Elvis => return Ok(left),
            BinaryOp::Subscript => return self.eval(right).and_then(|index| self.subscript(left, index.shape())),
            BinaryOp::And | BinaryOp::Or => {
                if let Some(decided) = op.short_circuit(left.shape()) {
                    return Ok(decided.into());
                }
            }
            _ => {}
        }
        let right = self.eval(right)?;
        self.charge_for_comparing(left.shape(), right.shape())?;
        Ok(left.combined(op, &right).into())
    }

    /// Two strings may be read as far as the shorter goes.
    #[inline]
    pub fn charge_for_comparing(&mut self, left: &Value, right: &Value) -> Result<(), Halt> {
        match (left, right) {
            (Value::String(_), Value::String(_)) => self.charge(left.weight().min(right.weight())),
            _ => Ok(()),
        }
    }

    fn conditional(&mut self, condition: &'a Expr, yes: &'a Expr, no: &'a Expr) -> Outcome<'a> {
        match self.eval(condition)?.shape().branch() {
            Ok(truth) => self.eval(if truth { yes } else { no }),
            Err(result) => Ok(result.into()),
        }
    }

    fn reference(&mut self, reference: &'a Kind) -> Outcome<'a> {
        let origin = self.current;
        let result = match self.find(reference) {
            Ok(found) => self.follow(found),
            Err(halt) => Err(halt),
        };
        self.current = origin;
        result
    }

    /// Evaluates what a look-up found, in the scope where the look-up ended.
    #[inline]
    fn follow(&mut self, found: Found<'a>) -> Outcome<'a> {
        match found {
            Found::Attribute(attribute) => self.attribute(attribute),
            Found::Operand(operand) => Ok(operand),
            Found::Nothing => Ok(Operand::UNDEFINED),
        }
    }

    #[inline]
    fn attribute(&mut self, attribute: &'a Attribute) -> Outcome<'a> {
        match attribute.expr().kind() {
            Kind::Literal(value) if self.depth < self.max_depth => Ok(Operand::Borrowed(value)),
            kind => self.deeper(|this| {
                let Some(holder) = this.activate(attribute) else {
                    return if this.is_speculative() { Err(Halt::Unknown) } else { Ok(Operand::UNDEFINED) };
                };
                let outcome = this.compound(kind);
                this.deactivate(holder);
                outcome
            }),
        }
    }

    /// Notes that an attribute of the current scope is being evaluated, unless it is already. Gives what
    /// [`deactivate`](Self::deactivate) needs.
    #[inline]
    pub fn activate(&mut self, attribute: &Attribute) -> Option<Side> {
        // Interning may have put one attribute in both ads.
        let entry = (attribute.address(), self.side(self.current));
        if self.active[self.active_from..].contains(&entry) {
            return None;
        }
        self.active.push(entry);
        Some(std::mem::replace(&mut self.holder, entry.1))
    }

    #[inline]
    pub fn deactivate(&mut self, holder: Side) {
        self.holder = holder;
        self.active.pop();
    }

    /// Evaluates in another scope. An abort stops there, and becomes `error`.
    fn eval_in(&mut self, scope: ScopeId, expr: &'a Expr) -> Outcome<'a> {
        let origin = std::mem::replace(&mut self.current, scope);
        let result = self.deeper(|this| this.eval(expr));
        self.current = origin;
        self.contain_abort(result)
    }

    /// As [`eval_in`](Self::eval_in), where HTCondor starts a new evaluation and so forgets what it was evaluating.
    fn eval_afresh(&mut self, scope: ScopeId, expr: &'a Expr) -> Outcome<'a> {
        let active_from = std::mem::replace(&mut self.active_from, self.active.len());
        let result = self.eval_in(scope, expr);
        self.active_from = active_from;
        result
    }

    fn contain_abort(&self, outcome: Outcome<'a>) -> Outcome<'a> {
        match outcome {
            Err(Halt::Abort) if self.steps_left > 0 => Ok(Operand::ERROR),
            outcome => outcome,
        }
    }

    fn store(&mut self, expr: Expr) -> &'a Expr {
        let (expr, end) = self.store.push(expr);
        self.store = end;
        expr
    }

    fn name_from(text: &[u8]) -> Name {
        Name::new(&String::from_utf8_lossy(text))
    }
}
