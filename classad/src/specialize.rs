//! Partial evaluation that preserves meaning, for programs that match one ad against many.

use smallvec::SmallVec;

use crate::eval::{Evaluator, ExprStore, Found, Halt, MAX_DEPTH, Operand, Other, Outcome, Prefix, ScopeId};
use crate::expr::{Call, Kind};
use crate::functions::{Callee, Reads, SpecialForm};
use crate::name::Special;
use crate::{Ad, Attribute, BinaryOp, Context, Expr, Function, Name, UnaryOp, Value, stack};

/// Less than half of the evaluator's limit, so that a residual and an attribute that it reads stay within it.
const DEPTH_LIMIT: u32 = MAX_DEPTH / 2 - 10;
const STEP_LIMIT: usize = 100_000;

/// What is left of an expression once all that its own ad decides has been worked out. See [`specialize`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Residual {
    /// A value that does not depend on the other ad.
    Constant(Value),
    /// The other ad's attribute, evaluated there. Undefined if it has none.
    Other(Name),
    /// See [`UnaryOp::apply`].
    Unary(UnaryOp, Box<Residual>),
    /// See [`BinaryOp::short_circuit`] and [`BinaryOp::apply`].
    Binary(BinaryOp, Box<Residual>, Box<Residual>),
    /// `c ? a : b` or `ifThenElse`. See [`Value::branch`].
    Conditional(Box<Residual>, Box<Residual>, Box<Residual>),
    /// See [`Function::apply`].
    Call(Function, Vec<Residual>),
    /// A part that only [`evaluate`](crate::evaluate) can work out.
    Opaque,
}

/// Evaluates as much of an expression as can be without knowing the other ad of the match.
///
/// The ad's own attributes are inlined, the clock is read, and constants are folded. [`Residual::Opaque`] stands
/// for each smallest part that is not a pure function of the other ad's attributes: `random`, `eval` or
/// `countMatches` that reach the other ad, records, lists that are not literals, `=?=` on what may be two lists,
/// circular definitions, and what is very deep or large.
///
/// Work a residual out from left to right, with short circuits. If you reach no `Opaque`, and each
/// [`Residual::Other`] that you read is absent or itself specializes to a constant, then the result is exactly
/// that of [`evaluate`](crate::evaluate).
///
/// ```
/// use classad::{Ad, At, BinaryOp, Expr, Residual, specialize};
///
/// let mut job = Ad::new();
/// job.set("RequestMemory", 1024);
/// let residual = specialize(&Expr::parse("Memory >= 2 * RequestMemory")?, &job, &At(0));
///
/// let memory = Residual::Other("Memory".into());
/// let needed = Residual::Constant(2048.into());
/// assert_eq!(residual, Residual::Binary(BinaryOp::GreaterOrEqual, memory.into(), needed.into()));
/// # Ok::<(), classad::ParseError>(())
/// ```
pub fn specialize(expr: &Expr, my: &Ad, context: &dyn Context) -> Residual {
    specialize_with(expr, my, context, &mut |_| None)
}

/// As [`specialize`], but `stand_in` may give a residual for a call that would be [`Residual::Opaque`].
///
/// It is asked only about calls that mean the same when they are evaluated by themselves in `my`.
///
/// ```
/// use classad::{Ad, At, Expr, Residual, specialize_with};
///
/// let half = Residual::Constant(0.5.into());
/// let residual = specialize_with(&Expr::parse("random()")?, &Ad::new(), &At(0), &mut |_| Some(half.clone()));
/// assert_eq!(residual, half);
/// # Ok::<(), classad::ParseError>(())
/// ```
pub fn specialize_with(
    expr: &Expr,
    my: &Ad,
    context: &dyn Context,
    stand_in: &mut dyn FnMut(&Expr) -> Option<Residual>,
) -> Residual {
    if let Some(value) = expr.as_literal() {
        return Residual::Constant(value.clone());
    }
    let store = ExprStore::default();
    let mut evaluator = Evaluator::new(my, Other::Unknown, context, &store);
    evaluator.max_depth = DEPTH_LIMIT;
    evaluator.limit_steps(STEP_LIMIT);
    Specializer { evaluator, my, has_left_scope: false, stand_in }.part(expr).into_residual()
}

enum Part<'a> {
    Known(Operand<'a>),
    Open(Residual),
}

const OPAQUE: Part<'static> = Part::Open(Residual::Opaque);

impl Part<'_> {
    fn may_be_list(&self) -> bool {
        match self {
            Self::Known(operand) => matches!(operand.shape(), Value::List(_)),
            Self::Open(Residual::Unary(..)) => false,
            Self::Open(Residual::Binary(op, ..)) => matches!(op, BinaryOp::Elvis | BinaryOp::Subscript),
            Self::Open(_) => true,
        }
    }

    #[inline]
    fn into_residual(self) -> Residual {
        match self {
            Self::Known(operand) if !operand.is_evaluated() => Residual::Opaque,
            part => part.into_operand(),
        }
    }

    /// For the operators that look only at the type of a list or record.
    #[inline]
    fn into_operand(self) -> Residual {
        match self {
            Self::Known(operand) => Residual::Constant(operand.into_shape()),
            Self::Open(residual) => residual,
        }
    }
}

struct Specializer<'a, 's> {
    evaluator: Evaluator<'a>,
    my: &'a Ad,
    /// A function may have left another scope current, as `countMatches` can. It stays so to the end of the
    /// attribute, and until then names mean nothing certain.
    has_left_scope: bool,
    stand_in: &'s mut dyn FnMut(&Expr) -> Option<Residual>,
}

impl<'a> Specializer<'a, '_> {
    #[inline]
    fn part(&mut self, expr: &'a Expr) -> Part<'a> {
        match expr.kind() {
            Kind::Literal(value) => Part::Known(Operand::Borrowed(value)),
            _ if self.evaluator.depth >= DEPTH_LIMIT || self.evaluator.charge(1).is_err() => OPAQUE,
            Kind::Target(Some(name)) => other(name),
            _ => {
                self.evaluator.depth += 1;
                let part = stack::at_depth(self.evaluator.depth, || self.compound(expr));
                self.evaluator.depth -= 1;
                part
            }
        }
    }

    fn compound(&mut self, expr: &'a Expr) -> Part<'a> {
        match expr.kind() {
            Kind::Parentheses(inner) => self.part(inner),
            Kind::Unary(op, operand) => match self.part(operand) {
                Part::Known(operand) => Part::Known(op.apply(operand.shape()).into()),
                Part::Open(operand) => Part::Open(Residual::Unary(*op, operand.into())),
            },
            Kind::Binary(op, left, right) => self.binary(*op, left, right),
            Kind::Conditional(condition, yes, no) => self.conditional(condition, yes, no),
            Kind::Call(call) => self.call(expr, call),
            _ if self.has_left_scope => OPAQUE,
            Kind::Reference(_) | Kind::Select(..) => self.reference(expr),
            _ => self.attempt(|evaluator| evaluator.eval(expr)),
        }
    }

    /// Lets the evaluator try. It halts if it needs the other ad.
    fn attempt(&mut self, work: impl FnOnce(&mut Evaluator<'a>) -> Outcome<'a>) -> Part<'a> {
        let outcome = work(&mut self.evaluator);
        let stayed = std::mem::replace(&mut self.evaluator.current, ScopeId::MY) == ScopeId::MY;
        self.has_left_scope |= !stayed;
        outcome.ok().filter(|_| stayed).map_or(OPAQUE, Part::Known)
    }

    fn reference(&mut self, expr: &'a Expr) -> Part<'a> {
        let own = match expr.kind() {
            Kind::Reference(name) => match self.my.get(name) {
                None if name.special() == Special::No => return other(name),
                own => own,
            },
            Kind::Select(base, name) => match self.evaluator.plain_prefix(base) {
                Some(Prefix::Ad(ScopeId::OTHER)) => return other(name),
                Some(_) => self.my.get(name),
                None => None,
            },
            _ => return OPAQUE,
        };
        match own {
            Some(attribute) => self.inline(attribute),
            None => self.attempt(|evaluator| evaluator.eval(expr)),
        }
    }

    fn inline(&mut self, attribute: &'a Attribute) -> Part<'a> {
        if let Some(value) = attribute.expr().as_literal() {
            return Part::Known(Operand::Borrowed(value));
        }
        let Some(holder) = self.evaluator.activate(attribute) else { return OPAQUE };
        let part = self.part(attribute.expr());
        self.evaluator.deactivate(holder);
        self.has_left_scope = false;
        part
    }

    fn binary(&mut self, op: BinaryOp, left: &'a Expr, right: &'a Expr) -> Part<'a> {
        let left = self.part(left);
        if let Part::Known(known) = &left {
            if op == BinaryOp::Elvis {
                return if known.shape().is_undefined() { self.part(right) } else { left };
            }
            if let Some(decided) = op.short_circuit(known.shape()) {
                return Part::Known(decided.into());
            }
        }
        let (left, right) = match (op, left, self.part(right)) {
            (BinaryOp::Subscript, Part::Known(container), Part::Known(index)) => {
                return self.attempt(|evaluator| evaluator.subscript(container, index.shape()));
            }
            (_, Part::Known(left), Part::Known(right)) => {
                let paid = self.evaluator.charge_for_comparing(left.shape(), right.shape());
                return paid.map_or(OPAQUE, |()| Part::Known(left.combined(op, &right).into()));
            }
            (BinaryOp::Subscript, Part::Known(container), index) => (self.table(container), index.into_operand()),
            // For two lists the answer depends on how they were made, which a value does not tell.
            (BinaryOp::Is | BinaryOp::Isnt, left, right) if left.may_be_list() && right.may_be_list() => return OPAQUE,
            (BinaryOp::Elvis, left, right) => (left.into_operand(), right.into_residual()),
            (_, left, right) => (left.into_operand(), right.into_operand()),
        };
        Part::Open(Residual::Binary(op, left.into(), right.into()))
    }

    /// What is subscripted by something unknown. A list will do if all its elements come out as scalars.
    fn table(&mut self, container: Operand<'a>) -> Residual {
        if container.is_evaluated() {
            return Residual::Constant(container.into_shape());
        }
        match self.argument(container, Reads::Everything) {
            Residual::Constant(Value::List(elements)) if elements.iter().all(Value::is_scalar) => {
                Residual::Constant(Value::List(elements))
            }
            _ => Residual::Opaque,
        }
    }

    fn conditional(&mut self, condition: &'a Expr, yes: &'a Expr, no: &'a Expr) -> Part<'a> {
        match self.part(condition) {
            Part::Known(condition) => match condition.shape().branch() {
                Ok(truth) => self.part(if truth { yes } else { no }),
                Err(result) => Part::Known(result.into()),
            },
            Part::Open(condition) => {
                let yes = self.part(yes).into_residual();
                let no = self.part(no).into_residual();
                Part::Open(Residual::Conditional(condition.into(), yes.into(), no.into()))
            }
        }
    }

    fn call(&mut self, expr: &'a Expr, call: &'a Call) -> Part<'a> {
        match (call.callee, &call.arguments[..]) {
            (Callee::Pure(function), arguments) if function.accepts(arguments.len()) => self.pure(function, arguments),
            (Callee::SpecialForm(SpecialForm::IfThenElse), [condition, yes, no]) => {
                self.conditional(condition, yes, no)
            }
            (Callee::SpecialForm(SpecialForm::Debug), [argument]) => self.part(argument),
            _ if self.has_left_scope => OPAQUE,
            (
                Callee::SpecialForm(
                    SpecialForm::CountMatches | SpecialForm::EvalInEachContext | SpecialForm::Unresolved,
                ),
                [first, ..],
            ) => {
                let leaves_scope = first.is_reference() && !self.stays_in_scope(first);
                self.has_left_scope = leaves_scope;
                if leaves_scope { OPAQUE } else { self.whole_call(expr) }
            }
            _ => self.whole_call(expr),
        }
    }

    /// A call whose arguments cannot be specialized one by one.
    fn whole_call(&mut self, call: &'a Expr) -> Part<'a> {
        match self.attempt(|evaluator| evaluator.eval(call)) {
            Part::Open(_) if !self.has_left_scope => (self.stand_in)(call).map_or(OPAQUE, Part::Open),
            part => part,
        }
    }

    /// Whether looking a reference up is sure to leave this ad the current scope.
    fn stays_in_scope(&mut self, reference: &'a Expr) -> bool {
        let found: Result<Found<'_>, Halt> = self.evaluator.find(reference.kind());
        std::mem::replace(&mut self.evaluator.current, ScopeId::MY) == ScopeId::MY && found.is_ok()
    }

    fn pure(&mut self, function: Function, arguments: &'a [Expr]) -> Part<'a> {
        let parts: SmallVec<[Part<'a>; 4]> = arguments.iter().map(|argument| self.part(argument)).collect();
        let known = |part: &Part<'a>| match part {
            Part::Known(operand) if operand.is_evaluated() => Some(operand.clone()),
            _ => None,
        };
        if let Some(mut operands) = parts.iter().map(known).collect::<Option<SmallVec<[_; 4]>>>() {
            return self.attempt(|evaluator| evaluator.apply(function, &mut operands));
        }
        let residuals = parts.into_iter().enumerate().map(|(index, part)| match part {
            Part::Known(operand) if !operand.is_evaluated() => {
                self.argument(operand, function.reads(index, arguments.len()))
            }
            part => part.into_operand(),
        });
        let residuals: Vec<_> = residuals.collect();
        let constant = |residual: &Residual| match residual {
            Residual::Constant(value) => Some(Operand::Owned(value.clone())),
            _ => None,
        };
        if residuals.iter().all(|residual| matches!(residual, Residual::Constant(_))) {
            let mut operands: SmallVec<[_; 4]> = residuals.iter().filter_map(constant).collect();
            return self.attempt(|evaluator| evaluator.apply(function, &mut operands));
        }
        Part::Open(Residual::Call(function, residuals))
    }

    /// An unevaluated list or record, as far as a function reads it.
    fn argument(&mut self, operand: Operand<'a>, reads: Reads) -> Residual {
        if self.has_left_scope {
            return Residual::Opaque;
        }
        let part = self.attempt(|evaluator| {
            let mut cut_short = false;
            let value = evaluator.argument(operand, reads, &mut cut_short)?;
            if cut_short { Err(Halt::Abort) } else { Ok(value.into()) }
        });
        part.into_residual()
    }
}

/// A special name that the other ad lacks does not come out as undefined.
fn other<'a>(name: &Name) -> Part<'a> {
    if name.special() == Special::No { Part::Open(Residual::Other(name.clone())) } else { OPAQUE }
}
