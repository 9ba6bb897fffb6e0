//! The functions that take an attribute's expression rather than its value.
//!
//! `unresolved`, `evalInEachContext` and `countMatches` look their first argument up and do not return to the scope
//! that they started in. That is HTCondor's behaviour, and it decides matches.

use std::collections::BTreeSet;

use super::{Evaluator, Found, Halt, Operand, Outcome};
use crate::expr::Kind;
use crate::functions::regex::{EmptyMatch, Search, SearchSteps};
use crate::unparse::Style;
use crate::{Expr, Name, Value, stack};

impl Expr {
    pub(crate) fn is_reference(&self) -> bool {
        matches!(self.kind(), Kind::Reference(_) | Kind::Absolute(_) | Kind::Select(..) | Kind::Target(_))
    }
}

impl<'a> Evaluator<'a> {
    /// The whole text of a reference, taken for one name.
    fn as_name(&mut self, reference: &Expr) -> Result<Name, Halt> {
        let text = reference.to_new_syntax();
        self.charge(text.len() / 8).map(|()| Name::new(&text))
    }

    /// `unparse(name)`, which takes even `MY.name` for a plain name.
    pub(super) fn unparse(&mut self, reference: &Expr) -> Outcome<'a> {
        if !reference.is_reference() {
            return Ok(Operand::ERROR);
        }
        let name = self.as_name(reference)?;
        let attribute = self.ad(self.current)?.get(name);
        let text = attribute.map(|attribute| attribute.expr().written(Style::Pretty)).unwrap_or_default();
        self.charge(text.len())?;
        Ok(Value::string(&text).into())
    }

    /// Looks a reference up. A search that aborts finds nothing.
    fn definition(&mut self, reference: &'a Expr) -> Result<Found<'a>, Halt> {
        match self.find(reference.kind()) {
            Err(Halt::Abort) => Ok(Found::Nothing),
            Ok(Found::Operand(operand)) if operand.shape().is_error() => Ok(Found::Nothing),
            found => found,
        }
    }

    /// `evalInEachContext(expr, records)`, or if `count` is set `countMatches`.
    pub(super) fn in_each_context(&mut self, mut expr: &'a Expr, records: &'a Expr, count: bool) -> Outcome<'a> {
        if expr.is_reference()
            && let Found::Attribute(attribute) = self.definition(expr)?
        {
            expr = attribute.expr();
        }
        let outcome = self.eval(records);
        let records = self.contain_abort(outcome)?;
        let records = self.opened(records);
        let Some(records) = Self::elements(&records) else {
            return Ok(match records.shape() {
                Value::Undefined if count => Value::Integer(0).into(),
                Value::Undefined => Operand::UNDEFINED,
                _ => Operand::ERROR,
            });
        };
        let mut results = Vec::new();
        let mut matches = 0;
        for index in 0..records.len() {
            let record = self.element_here(records, index);
            let result = self.contain_abort(record).and_then(|record| self.in_context(expr, record))?;
            if count {
                matches += i64::from(result.shape().as_bool() == Some(true));
            } else {
                results.push(result);
            }
        }
        if count {
            return Ok(Value::Integer(matches).into());
        }
        self.list_of(results).map(|list| if list.is_evaluated() { list.into_shape().into() } else { list })
    }

    fn in_context(&mut self, expr: &'a Expr, record: Operand<'a>) -> Outcome<'a> {
        match self.opened(record) {
            Operand::Record(scope) => {
                let scope = self.with_holders_alternate(scope);
                self.eval_afresh(scope, expr)
            }
            other if other.shape().is_undefined() => Ok(Operand::UNDEFINED),
            _ => Ok(Operand::ERROR),
        }
    }

    /// `unresolved(name)`: the names that an attribute needs and its scope lacks, or whether one fits a pattern.
    pub(super) fn unresolved(&mut self, reference: &'a Expr, pattern: Option<&'a Expr>) -> Outcome<'a> {
        if !reference.is_reference() {
            return Ok(Operand::ERROR);
        }
        let expr = match self.definition(reference)? {
            Found::Attribute(attribute) => attribute.expr(),
            Found::Operand(operand) => self.as_written(operand).map(|expr| self.store(expr))?,
            Found::Nothing => return Ok(Operand::UNDEFINED),
        };
        let pattern = pattern.map(|pattern| self.eval(pattern)).transpose()?;
        if pattern.is_some() {
            self.allow_for_text();
        }
        let mut steps = SearchSteps::up_to(self.steps_left);
        let mut search = None;
        if let Some(pattern) = pattern {
            let pattern = pattern.shape().as_bytes().ok_or(Halt::Abort)?;
            search = Search::new(pattern, b"i", EmptyMatch::Nowhere, 0, &mut steps);
            if search.is_none() {
                return self.charge(steps.taken()).map(|()| Operand::ERROR);
            }
        }
        let mut missing = BTreeSet::new();
        match self.collect_missing(expr, &mut missing) {
            Err(Halt::Abort) => missing.clear(),
            result => result?,
        }
        let names = missing.iter().map(|name| match name.as_str().split_at_checked("target.".len()) {
            Some((prefix, rest)) if prefix.eq_ignore_ascii_case("target.") => rest,
            _ => name.as_str(),
        });
        let names: Vec<_> = names.collect();
        let Some(mut search) = search else { return Ok(Operand::Owned(names.join(",").into())) };
        let fits = names.iter().any(|name| search.is_match(name.as_bytes(), &mut steps) == Ok(true));
        self.charge(steps.taken()).map(|()| Operand::Owned(fits.into()))
    }

    fn collect_missing(&mut self, expr: &'a Expr, missing: &mut BTreeSet<Name>) -> Result<(), Halt> {
        self.charge(1)?;
        let origin = self.current;
        let (found, name) = match expr.kind() {
            Kind::Reference(name) => (self.search(origin, name)?, name),
            Kind::Absolute(name) | Kind::Target(Some(name)) => (self.find(expr.kind())?, name),
            Kind::Select(base, name) => match self.eval(base).map(|base| self.opened(base))? {
                Operand::Record(scope) => (self.search(scope, name)?, name),
                base if base.shape().is_undefined() => {
                    missing.insert(self.as_name(expr)?);
                    return Ok(());
                }
                _ => return Err(Halt::Abort),
            },
            kind => {
                let mut children = Vec::new();
                kind.for_each_child(|child| children.push(child));
                return stack::with_room(|| {
                    children.into_iter().try_for_each(|child| self.collect_missing(child, missing))
                });
            }
        };
        let result = match found {
            Found::Attribute(attribute) => self.deeper(|this| this.collect_missing(attribute.expr(), missing)),
            Found::Operand(_) => Ok(()),
            Found::Nothing => {
                missing.insert(name.clone());
                Ok(())
            }
        };
        self.current = origin;
        result
    }
}
