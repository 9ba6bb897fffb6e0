//! `Deserialize` for ads, expressions and values.

use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{EXPRESSION_END, EXPRESSION_START};
use crate::expr::Kind;
use crate::forms::MAX_NESTING;
use crate::{Ad, At, Attribute, Expr, Value, evaluate, stack};

/// Reads what `Serialize` writes, and the objects of `condor_status -json`.
///
/// Every string of the shape `"/Expr(…)/"` is taken for an expression. HTCondor tells them from strings by escaping the
/// slashes, which serde does not pass on; [`forms::read`](crate::forms::read) does see that.
impl<'de> Deserialize<'de> for Ad {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return String::deserialize(deserializer)?.parse().map_err(Error::custom);
        }
        deserializer.deserialize_map(Record { nesting: 0 })
    }
}

/// Reads a string in old syntax, as `FromStr` does, or `"/Expr(…)/"` in new syntax. A number or a boolean is a literal.
impl<'de> Deserialize<'de> for Expr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Data { nesting: 0, strings: Strings::Source }.read_outermost(deserializer)
    }
}

/// Reads what `Serialize` writes. An expression that is not a constant is an error.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expr = Data { nesting: 0, strings: Strings::Literal }.read_outermost(deserializer)?;
        constant(&expr).ok_or_else(|| Error::custom("expected a value, but found an expression"))
    }
}

/// The value that is written so.
fn constant(expr: &Expr) -> Option<Value> {
    stack::with_room(|| match expr.kind() {
        Kind::Literal(value) => Some(value.clone()),
        Kind::Duration(seconds) => Some(Value::RelTime(*seconds)),
        Kind::List(elements) => elements.iter().map(constant).collect::<Option<_>>().map(Value::List),
        Kind::Record(ad) => {
            let attributes = ad.iter().map(|it| Some(Attribute::new(it.name(), constant(it.expr())?)));
            Some(Value::Record(Arc::new(attributes.collect::<Option<Ad>>()?)))
        }
        // Infinities and NaN are written as calls.
        Kind::Call(call)
            if call.name.as_str() == "real" && call.arguments.iter().all(|it| it.as_literal().is_some()) =>
        {
            Some(evaluate(expr, &Ad::new(), None, &At(0)))
        }
        _ => None,
    })
}

/// What a string without the marks of an expression is.
#[derive(Clone, Copy)]
enum Strings {
    Literal,
    Source,
}

/// Reads any data as an expression.
#[derive(Clone, Copy)]
struct Data {
    nesting: u32,
    strings: Strings,
}

impl Data {
    fn within(nesting: u32) -> Self {
        Self { nesting: nesting + 1, strings: Strings::Literal }
    }

    fn read_outermost<'de, D: Deserializer<'de>>(self, deserializer: D) -> Result<Expr, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(self)
        } else {
            deserializer.deserialize_str(self)
        }
    }
}

impl<'de> DeserializeSeed<'de> for Data {
    type Value = Expr;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Expr, D::Error> {
        if self.nesting > MAX_NESTING {
            return Err(Error::custom("lists and records are nested too deeply"));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Data {
    type Value = Expr;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a ClassAd value or expression")
    }

    fn visit_unit<E>(self) -> Result<Expr, E> {
        Ok(Value::Undefined.into())
    }

    fn visit_none<E>(self) -> Result<Expr, E> {
        Ok(Value::Undefined.into())
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Expr, E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Expr, E> {
        Ok(integer.into())
    }

    fn visit_u64<E: Error>(self, integer: u64) -> Result<Expr, E> {
        i64::try_from(integer).map(Expr::from).map_err(|_| E::custom("an integer is above 2^63 - 1"))
    }

    fn visit_f64<E>(self, real: f64) -> Result<Expr, E> {
        Ok(real.into())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Expr, E> {
        if text.contains('\0') {
            return Err(E::custom("a string has a NUL"));
        }
        let marked = text.strip_prefix(EXPRESSION_START).and_then(|rest| rest.strip_suffix(EXPRESSION_END));
        match (marked, self.strings) {
            (Some(source), _) => Expr::parse_new(source).map_err(E::custom),
            (None, Strings::Source) => Expr::parse(text).map_err(E::custom),
            (None, Strings::Literal) => Ok(text.into()),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Expr, A::Error> {
        let mut elements = Vec::new();
        while let Some(element) = sequence.next_element_seed(Self::within(self.nesting))? {
            elements.push(element);
        }
        Ok(Expr::list(elements))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Expr, A::Error> {
        let ad = Record { nesting: self.nesting }.visit_map(map)?;
        Ok(Expr::new(Kind::Record(Arc::new(ad))))
    }
}

struct Record {
    nesting: u32,
}

impl<'de> Visitor<'de> for Record {
    type Value = Ad;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a ClassAd, as a map from names to values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Ad, A::Error> {
        let mut attributes = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            if name.contains('\0') {
                return Err(Error::custom("a name has a NUL"));
            }
            let expr = map.next_value_seed(Data::within(self.nesting))?;
            attributes.push(Attribute::new(crate::parse::name(name.as_bytes()), expr));
        }
        Ok(attributes.into_iter().collect())
    }
}
