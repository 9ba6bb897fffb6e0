//! Ads as JSON objects.
//!
//! An expression is a string marked by *escaped* slashes, `"\/Expr(…)\/"`. A JSON library drops that mark, so it
//! is used here only for the text of strings. In a file that has been through one, such as `jq`, plain slashes count.

use std::sync::Arc;

use super::MAX_NESTING;
use crate::expr::Kind;
use crate::parse::tokens::{self, skip_spaces};
use crate::parse::{Parsed, fail};
use crate::unparse::{Style, Writer, in_record_order};
use crate::{Attribute, Expr, Value, stack};

/// How an expression starts.
pub(super) const MARK: &[u8] = br#""\/Expr("#;

/// The slashes that mark an expression in this file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Marks {
    Escaped,
    Plain,
}

pub(super) fn record(input: &[u8]) -> Parsed<'_, Expr> {
    value(input, 0, Marks::Escaped)
}

/// For a file in which no expression has its mark.
pub(super) fn unmarked_record(input: &[u8]) -> Parsed<'_, Expr> {
    value(input, 0, Marks::Plain)
}

fn value<'a>(input: &'a [u8], nesting: u32, marks: Marks) -> Parsed<'a, Expr> {
    match input {
        _ if nesting > MAX_NESTING => fail(input, "less deep nesting"),
        [b'{', rest @ ..] => {
            let (rest, attributes) = sequence(rest, b'}', |input| attribute(input, nesting + 1, marks))?;
            Ok((rest, Expr::new(Kind::Record(Arc::new(attributes.into_iter().collect())))))
        }
        [b'[', rest @ ..] => sequence(rest, b']', |input| value(input, nesting + 1, marks))
            .map(|(rest, items)| (rest, Expr::list(items))),
        [b'"', ..] => string_or_expression(input, marks),
        _ if tokens::starts_number(input) => tokens::number(input).map(|(rest, number)| (rest, number.into())),
        _ => match tokens::word(input) {
            Ok((rest, b"true")) => Ok((rest, true.into())),
            Ok((rest, b"false")) => Ok((rest, false.into())),
            Ok((rest, b"null")) => Ok((rest, Value::Undefined.into())),
            _ => fail(input, "a JSON value"),
        },
    }
}

fn sequence<'a, T>(input: &'a [u8], close: u8, item: impl Fn(&'a [u8]) -> Parsed<'a, T>) -> Parsed<'a, Vec<T>> {
    let mut input = skip_spaces(input);
    let mut items = Vec::new();
    while input.first() != Some(&close) {
        let (rest, next) = item(input)?;
        items.push(next);
        input = match skip_spaces(rest) {
            [b',', rest @ ..] => skip_spaces(rest),
            rest if rest.first() == Some(&close) => rest,
            rest => return fail(rest, "`,` or a closing bracket"),
        };
    }
    Ok((&input[1..], items))
}

fn attribute<'a>(input: &'a [u8], nesting: u32, marks: Marks) -> Parsed<'a, Attribute> {
    let (rest, name) = string(input)?;
    let [b':', rest @ ..] = skip_spaces(rest) else { return fail(rest, "`:`") };
    let (rest, expr) = value(skip_spaces(rest), nesting, marks)?;
    Ok((rest, Attribute::new(crate::parse::name(name.as_bytes()), expr)))
}

fn string(input: &[u8]) -> Parsed<'_, String> {
    let mut strings = serde_json::Deserializer::from_slice(input).into_iter::<String>();
    match strings.next() {
        Some(Ok(text)) if !text.contains('\0') => Ok((&input[strings.byte_offset()..], text)),
        _ => fail(input, "a JSON string in UTF-8"),
    }
}

fn string_or_expression<'a>(input: &'a [u8], marks: Marks) -> Parsed<'a, Expr> {
    let (rest, text) = string(input)?;
    match text.strip_prefix("/Expr(").and_then(|text| text.strip_suffix(")/")) {
        Some(source) if marks == Marks::Plain || input.starts_with(MARK) => match Expr::parse_new(source) {
            Ok(expr) => Ok((rest, expr)),
            Err(error) => fail(input, error.expected()),
        },
        _ => Ok((rest, text.into())),
    }
}

pub(super) fn write(writer: &mut Writer, attributes: &[&Attribute]) {
    write_object(writer, attributes, 0);
    writer.push("\n");
}

fn write_object(writer: &mut Writer, attributes: &[&Attribute], level: usize) {
    write_items(writer, ["{", "}"], attributes, level, |writer, attribute| {
        writer.push(&format!("{}: ", quoted(attribute.name().as_str())));
        write_expr(writer, attribute.expr(), level + 1);
    });
}

fn write_items<T>(
    writer: &mut Writer,
    [open, close]: [&str; 2],
    items: &[T],
    level: usize,
    write: impl Fn(&mut Writer, &T),
) {
    writer.push(open);
    for (index, item) in items.iter().enumerate() {
        writer.push(if index == 0 { "\n" } else { ",\n" });
        writer.push(&"  ".repeat(level + 1));
        stack::with_room(|| write(writer, item));
    }
    if !items.is_empty() {
        writer.push(&format!("\n{}", "  ".repeat(level)));
    }
    writer.push(close);
}

fn write_expr(writer: &mut Writer, expr: &Expr, level: usize) {
    match expr.kind() {
        Kind::Literal(Value::Undefined) => writer.push("null"),
        Kind::Literal(value @ (Value::Boolean(_) | Value::Integer(_))) => writer.value(value),
        Kind::Literal(value @ Value::Real(real)) if real.is_finite() => writer.push(&value.to_string()),
        // A string that looks like an expression goes as one, which gives that string.
        Kind::Literal(value) if let Some(text) = value.as_str().filter(|text| !text.starts_with("/Expr(")) => {
            writer.push(&quoted(text))
        }
        Kind::Literal(Value::List(values)) => {
            write_items(writer, ["[", "]"], values, level, |writer, value| {
                write_expr(writer, &value.clone().into(), level + 1)
            });
        }
        Kind::List(elements) => {
            write_items(writer, ["[", "]"], elements, level, |writer, item| write_expr(writer, item, level + 1))
        }
        Kind::Record(ad) | Kind::Literal(Value::Record(ad)) => write_object(writer, &in_record_order(ad), level),
        _ => {
            let source = quoted(&String::from_utf8_lossy(&expr.written(Style::New)));
            writer.push(&format!(r#""\/Expr({})\/""#, &source[1..source.len() - 1]));
        }
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
