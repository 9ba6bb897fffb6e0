//! Calling functions.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Evaluator, Halt, Operand, Outcome};
use crate::expr::Call;
use crate::functions::{Callee, Reads, SpecialForm, convert};
use crate::unparse::Style;
use crate::{Expr, Function, Value, stack};

/// HTCondor has no such limit, and overflows its stack on `[a = {sum(a)}].a[0]`.
const MAX_CALLS: u32 = 1000;

impl<'a> Evaluator<'a> {
    pub(super) fn call(&mut self, call: &'a Call) -> Outcome<'a> {
        if self.calls >= MAX_CALLS {
            return Err(self.limit_reached());
        }
        self.calls += 1;
        let result = if self.calls < 4 { self.dispatch(call) } else { stack::with_room(|| self.dispatch(call)) };
        self.calls -= 1;
        result
    }

    fn dispatch(&mut self, call: &'a Call) -> Outcome<'a> {
        match (call.callee, &call.arguments[..]) {
            (Callee::Pure(function), arguments) if function.accepts(arguments.len()) => self.pure(function, arguments),
            (Callee::SpecialForm(SpecialForm::IfThenElse), [condition, yes, no]) => {
                self.conditional(condition, yes, no)
            }
            (Callee::SpecialForm(SpecialForm::Debug), [argument]) => self.eval(argument),
            (Callee::SpecialForm(SpecialForm::Eval), [text]) => self.eval_text(text),
            (Callee::SpecialForm(SpecialForm::Random), []) => self.random(&Value::Real(1.0)),
            (Callee::SpecialForm(SpecialForm::Random), [bound]) => {
                self.eval(bound).and_then(|bound| self.random(bound.shape()))
            }
            (Callee::SpecialForm(SpecialForm::Unparse), [reference]) => self.unparse(reference),
            (Callee::SpecialForm(SpecialForm::Unresolved), [reference]) => self.unresolved(reference, None),
            (Callee::SpecialForm(SpecialForm::Unresolved), [reference, pattern]) => {
                self.unresolved(reference, Some(pattern))
            }
            (
                Callee::SpecialForm(form @ (SpecialForm::EvalInEachContext | SpecialForm::CountMatches)),
                [expr, records],
            ) => self.in_each_context(expr, records, form == SpecialForm::CountMatches),
            (Callee::Pure(function), _) if function.aborts_on_wrong_count() => Err(Halt::Abort),
            (Callee::Host, _) => self.host(call),
            _ => Ok(Operand::ERROR),
        }
    }

    fn pure(&mut self, function: Function, arguments: &'a [Expr]) -> Outcome<'a> {
        let mut operands = SmallVec::<[Operand<'a>; 4]>::new();
        for argument in arguments {
            operands.push(self.eval(argument)?);
        }
        self.apply(function, &mut operands)
    }

    pub fn apply(&mut self, function: Function, operands: &mut [Operand<'a>]) -> Outcome<'a> {
        let count = operands.len();
        let mut cut_short = false;
        for (index, operand) in operands.iter_mut().enumerate() {
            if !operand.is_evaluated() {
                *operand = self.argument(operand.clone(), function.reads(index, count), &mut cut_short)?.into();
            }
            self.charge(operand.shape().weight())?;
        }
        let arguments: SmallVec<[_; 4]> = operands.iter().map(Operand::shape).collect();
        let (mut result, mut steps) = function.run_within(&arguments, self.context, self.steps_left);
        if steps > self.steps_left && self.allow_for_text() {
            (result, steps) = function.run_within(&arguments, self.context, self.steps_left);
        }
        self.charge(steps)?;
        if cut_short && !function.stops_at(&result) {
            return Err(Halt::Abort);
        }
        Ok(result.into())
    }

    /// Turns an unevaluated list or record into as much of a value as a function reads.
    ///
    /// If an element aborts, the list ends before it and `cut_short` is set: the function may not get that far.
    pub fn argument(&mut self, operand: Operand<'a>, reads: Reads, cut_short: &mut bool) -> Result<Value, Halt> {
        match (reads, operand) {
            (_, operand) if operand.is_evaluated() => Ok(operand.into_shape()),
            (Reads::Everything, operand) => self.export(operand),
            (Reads::Elements | Reads::ElementsAsText, Operand::List(elements, _)) => {
                let inner = if reads == Reads::Elements { Reads::Shape } else { Reads::Text };
                let mut values = Vec::with_capacity(elements.len());
                for element in elements {
                    self.charge(1)?;
                    match self.eval(element) {
                        Ok(operand) => values.push(self.argument(operand, inner, cut_short)?),
                        Err(Halt::Abort) => {
                            *cut_short = true;
                            break;
                        }
                        Err(halt) => return Err(halt),
                    }
                }
                Ok(values.into())
            }
            (Reads::Text | Reads::ElementsAsText, operand) => {
                Ok(Value::string(&self.as_written(operand)?.written(Style::New)))
            }
            (_, Operand::List(elements, _)) => Ok(vec![Value::Undefined; elements.len()].into()),
            (_, Operand::Record(scope)) => Ok(Value::Record(Arc::new(self.ad(scope)?.clone()))),
            (_, operand) => Ok(operand.into_shape()),
        }
    }

    fn host(&mut self, call: &'a Call) -> Outcome<'a> {
        let mut values = Vec::with_capacity(call.arguments.len());
        for argument in &call.arguments {
            let outcome = self.eval(argument);
            let operand = if self.context.provides(&call.name) { outcome? } else { self.contain_abort(outcome)? };
            values.push(self.export(operand)?);
        }
        match self.context.call(&call.name, &values) {
            Some(value) => Ok(value.into()),
            None if self.is_speculative() => Err(Halt::Unknown),
            None => Ok(Operand::ERROR),
        }
    }

    fn random(&mut self, bound: &Value) -> Outcome<'a> {
        match *bound {
            Value::Integer(_) | Value::Real(_) if self.is_speculative() => Err(Halt::Unknown),
            Value::Integer(bound) if bound as i32 > 0 => {
                Ok(Value::from((f64::from(bound as i32) * self.context.random()) as i32).into())
            }
            Value::Real(bound) if bound > 0.0 || bound.is_nan() => {
                Ok(Value::Real(bound * self.context.random()).into())
            }
            Value::Integer(_) | Value::Real(_) => Err(Halt::Abort),
            _ => Ok(Operand::ERROR),
        }
    }

    fn eval_text(&mut self, argument: &'a Expr) -> Outcome<'a> {
        let operand = self.eval(argument)?;
        let value = self.argument(operand, Reads::Text, &mut false)?;
        let Ok(text) = convert::text(&value) else { return Ok(Operand::ERROR) };
        // The tree is kept to the end, and takes far more memory than its text.
        self.charge(8 * text.len())?;
        let Ok(expr) = Expr::parse_new(&text) else { return Ok(Operand::ERROR) };
        let expr = self.store(expr);
        self.deeper(|this| this.eval(expr))
    }
}
