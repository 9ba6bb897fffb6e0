//! Lists and records, whose parts are evaluated only when something asks for them.

use std::sync::{Arc, LazyLock};

use super::{Evaluator, Found, Halt, Operand, Outcome, ScopeId};
use crate::expr::Kind;
use crate::long_list::{LongList, weight_of_elements};
use crate::operators::element;
use crate::value::truncate_32;
use crate::{Ad, Attribute, BinaryOp, Expr, Name, Value};

pub(super) static EMPTY_LIST: LazyLock<Value> = LazyLock::new(|| Vec::new().into());
pub(super) static EMPTY_RECORD: LazyLock<Value> = LazyLock::new(|| Value::Record(Arc::default()));

/// A list or record may hold itself. In a result, what lies deeper than this is `error`.
const MAX_RESULT_DEPTH: u32 = 200;
/// What it costs to put one more thing in a list or record. This bounds the memory that an evaluation can take.
const STEPS_PER_ELEMENT: usize = 10;

/// The elements of a list, evaluated or not.
#[derive(Clone, Copy)]
pub(super) enum Elements<'a> {
    Values(&'a [Value]),
    Written(&'a [Expr]),
}

impl Elements<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Values(values) => values.len(),
            Self::Written(exprs) => exprs.len(),
        }
    }
}

impl<'a> Evaluator<'a> {
    /// Lets a computed list or record live as long as the evaluation, and makes a scope of a record.
    pub(super) fn opened(&mut self, operand: Operand<'a>) -> Operand<'a> {
        match operand {
            Operand::Owned(value) if !value.is_scalar() => {
                let kept = self.store(value.into()).as_literal();
                kept.map_or(Operand::ERROR, |value| self.opened(Operand::Borrowed(value)))
            }
            Operand::Borrowed(Value::Record(ad)) => Operand::Record(self.enter(ad, ScopeId::DETACHED)),
            operand => operand,
        }
    }

    pub(super) fn elements(opened: &Operand<'a>) -> Option<Elements<'a>> {
        match *opened {
            Operand::Borrowed(Value::List(values)) => Some(Elements::Values(values)),
            Operand::List(exprs, _) => Some(Elements::Written(exprs)),
            _ => None,
        }
    }

    /// Evaluates an element in the current scope, rather than where the list was written.
    pub(super) fn element_here(&mut self, elements: Elements<'a>, index: usize) -> Outcome<'a> {
        self.charge(STEPS_PER_ELEMENT)?;
        match elements {
            Elements::Values(values) => Ok(Operand::Borrowed(&values[index])),
            Elements::Written(exprs) => self.eval(&exprs[index]),
        }
    }

    /// `base.name`, which on a list selects from every element.
    pub(super) fn select(&mut self, base: Operand<'a>, name: &Name) -> Result<Found<'a>, Halt> {
        let base = self.opened(base);
        if let Operand::Record(scope) = base {
            return self.search(scope, name);
        }
        let Some(elements) = Self::elements(&base) else {
            return Ok(if base.shape().is_undefined() { Found::Nothing } else { Found::Operand(Operand::ERROR) });
        };
        let origin = self.current;
        let mut selected = Vec::new();
        for index in 0..elements.len() {
            let found = self.deeper(|this| {
                let element = this.element_here(elements, index)?;
                this.select(element, name)
            })?;
            selected.push(self.follow(found)?);
            self.current = origin;
        }
        self.list_of(selected).map(Found::Operand)
    }

    /// A list of results. Lists and records among them are copied as written, and lose their surroundings.
    pub(super) fn list_of(&mut self, operands: Vec<Operand<'a>>) -> Outcome<'a> {
        let mut elements = Vec::with_capacity(operands.len());
        for operand in operands {
            self.charge(operand.shape().weight())?;
            elements.push(self.as_written(operand)?);
        }
        let list = self.store(Expr::list(elements));
        Ok(match list.kind() {
            Kind::List(elements) => Operand::List(elements, ScopeId::DETACHED),
            _ => self.eval(list)?,
        })
    }

    /// An expression for a result. As in HTCondor, a duration loses its fraction and will evaluate to a real.
    pub fn as_written(&mut self, operand: Operand<'a>) -> Result<Expr, Halt> {
        let expr = match operand {
            Operand::List(elements, _) => Expr::new(Kind::List(elements.into())),
            Operand::Record(scope) => Expr::new(Kind::Record(Arc::new(self.ad(scope)?.clone()))),
            operand => match operand.into_shape() {
                Value::RelTime(seconds) => return Ok(Expr::new(Kind::Duration(truncate_32(seconds).into()))),
                value => return Ok(value.into()),
            },
        };
        let mut pending = vec![&expr];
        while let Some(part) = pending.pop() {
            self.charge(1 + part.kind().weight())?;
            part.kind().for_each_child(|child| pending.push(child));
        }
        Ok(expr)
    }

    pub fn subscript(&mut self, container: Operand<'a>, index: &Value) -> Outcome<'a> {
        self.charge(index.weight())?;
        match (container, index) {
            (Operand::List(elements, scope), &Value::Integer(index)) => match element(elements, index) {
                Some(element) => self.eval_in(scope, element),
                None => Ok(Operand::ERROR),
            },
            // Unlike `record.name`, this does not search the scopes around the record.
            (Operand::Record(scope), Value::String(name)) => {
                match self.ad(scope)?.get(Self::name_from(name.as_bytes())) {
                    Some(attribute) => self.eval_afresh(scope, attribute.expr()),
                    None => Ok(Operand::UNDEFINED),
                }
            }
            (container, index) => Ok(BinaryOp::Subscript.apply(container.shape(), index).into()),
        }
    }

    /// Evaluates all the parts of a result.
    #[inline]
    pub(super) fn export(&mut self, operand: Operand<'a>) -> Result<Value, Halt> {
        if operand.is_evaluated() { Ok(operand.into_shape()) } else { self.export_at(operand, 0) }
    }

    fn export_at(&mut self, operand: Operand<'a>, level: u32) -> Result<Value, Halt> {
        let part = |this: &mut Self, outcome: Outcome<'a>| {
            this.charge(STEPS_PER_ELEMENT)?;
            let operand = this.contain_abort(outcome)?;
            crate::stack::with_room(|| this.export_at(operand, level + 1))
        };
        match operand {
            Operand::Owned(_) | Operand::Borrowed(_) => {
                self.charge(operand.shape().weight()).map(|()| operand.into_shape())
            }
            _ if level >= MAX_RESULT_DEPTH => Ok(Value::Error),
            Operand::List(elements, scope) => {
                let values = elements.iter().map(|element| {
                    let outcome = self.eval_in(scope, element);
                    part(self, outcome)
                });
                Ok(Value::List(values.collect::<Result<_, _>>()?))
            }
            Operand::Record(scope) => {
                let attributes = self.ad(scope)?.iter().map(|attribute| {
                    let origin = std::mem::replace(&mut self.current, scope);
                    let outcome = self.attribute(attribute);
                    self.current = origin;
                    Ok(Attribute::new(attribute.name(), part(self, outcome)?))
                });
                Ok(Value::Record(Arc::new(attributes.collect::<Result<Ad, Halt>>()?)))
            }
        }
    }
}

impl Value {
    /// Roughly the steps that it takes to read the value through.
    #[inline]
    pub fn weight(&self) -> usize {
        match self {
            Self::String(text) => text.as_bytes().len() / 8,
            Self::List(elements) => self.weight_of_list(elements),
            _ => 0,
        }
    }

    fn weight_of_list(&self, elements: &[Value]) -> usize {
        LongList::of(self, b"").map_or_else(|| weight_of_elements(elements), |long| long.weight())
    }
}

impl Kind {
    /// Roughly the steps that it takes to write this part out, without those within it.
    fn weight(&self) -> usize {
        let of_name = |name: &Name| name.as_str().len() / 8;
        match self {
            Self::Literal(value) => value.weight(),
            Self::Reference(name) | Self::Absolute(name) | Self::Select(_, name) | Self::Target(Some(name)) => {
                of_name(name)
            }
            Self::Call(call) => of_name(&call.name),
            Self::Record(ad) => ad.iter().map(Attribute::name).map(of_name).sum(),
            _ => 0,
        }
    }
}
