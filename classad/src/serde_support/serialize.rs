//! `Serialize` for ads, expressions and values.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{EXPRESSION_END, EXPRESSION_START};
use crate::expr::Kind;
use crate::forms::MAX_NESTING;
use crate::unparse::Style;
use crate::{Ad, Attribute, Expr, Value};

/// A map from names to values, as `condor_status -json` writes it. [Private](Attribute::is_private) attributes are
/// left out. `undefined` is null, and what has no counterpart in JSON is the string `"/Expr(…)/"`, in new syntax.
///
/// In a format that is not human-readable, an ad is the one string that `Display` writes.
///
/// ```
/// use classad::Ad;
///
/// let ad: Ad = "Cpus = 4\nTags = {\"ssd\"}\nMemory = Cpus * 1024".parse()?;
/// let json = serde_json::to_string(&ad)?;
/// assert_eq!(json, r#"{"Cpus":4,"Tags":["ssd"],"Memory":"/Expr(Cpus * 1024)/"}"#);
/// assert_eq!(serde_json::from_str::<Ad>(&json)?, ad);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Serialize for Ad {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_str(&self.to_string());
        }
        serialize_record(self.public_attributes(), 0, serializer)
    }
}

/// The string that `Display` writes. Where that would not read back as the same expression, as with some reals, it is
/// `"/Expr(…)/"` in new syntax.
///
/// ```
/// let expr: classad::Expr = serde_json::from_str(r#""Memory>=1024""#)?;
/// assert_eq!(serde_json::to_string(&expr)?, r#""Memory >= 1024""#);
/// # Ok::<(), serde_json::Error>(())
/// ```
impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.to_string();
        let reads_back = Self::parse(&text).is_ok_and(|again| again == *self);
        serializer.serialize_str(&if reads_back { text } else { marked(self) })
    }
}

/// As an attribute's value is within an [`Ad`].
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let expr = Expr::from(self.clone());
        if !serializer.is_human_readable() {
            return serializer.serialize_str(&marked(&expr));
        }
        AsData { expr, nesting: 0 }.serialize(serializer)
    }
}

/// An expression as plain data, as far as it is that.
struct AsData {
    expr: Expr,
    nesting: u32,
}

impl Serialize for AsData {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let element = |expr: Expr| AsData { expr, nesting: self.nesting + 1 };
        match self.expr.kind() {
            _ if self.nesting >= MAX_NESTING => serializer.serialize_str(&marked(&self.expr)),
            Kind::Literal(Value::Undefined) => serializer.serialize_unit(),
            Kind::Literal(Value::Boolean(truth)) => serializer.serialize_bool(*truth),
            Kind::Literal(Value::Integer(integer)) => serializer.serialize_i64(*integer),
            Kind::Literal(Value::Real(real)) if real.is_finite() => serializer.serialize_f64(*real),
            // A string that looks like an expression goes as one, which gives that string.
            Kind::Literal(value)
                if let Some(text) = value.as_str().filter(|text| !text.starts_with(EXPRESSION_START)) =>
            {
                serializer.serialize_str(text)
            }
            Kind::Literal(Value::List(values)) => {
                serializer.collect_seq(values.iter().map(|value| element(value.clone().into())))
            }
            Kind::List(elements) => serializer.collect_seq(elements.iter().cloned().map(element)),
            Kind::Record(ad) | Kind::Literal(Value::Record(ad)) => {
                serialize_record(ad.iter().collect(), self.nesting, serializer)
            }
            _ => serializer.serialize_str(&marked(&self.expr)),
        }
    }
}

fn serialize_record<S: Serializer>(
    attributes: Vec<&Attribute>,
    nesting: u32,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(Some(attributes.len()))?;
    for attribute in attributes {
        let value = AsData { expr: attribute.expr().clone(), nesting: nesting + 1 };
        map.serialize_entry(attribute.name().as_str(), &value)?;
    }
    map.end()
}

fn marked(expr: &Expr) -> String {
    format!("{EXPRESSION_START}{}{EXPRESSION_END}", String::from_utf8_lossy(&expr.written(Style::Exact)))
}
