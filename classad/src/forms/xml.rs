//! Ads as XML.

use std::io::{self, Read};
use std::sync::Arc;

use memchr::memmem;
use quick_xml::escape::{escape, partial_escape, unescape};
use quick_xml::events::{BytesStart, Event};

use super::error::cause;
use super::input::Input;
use super::reader::Item;
use super::{FormError, MAX_NESTING};
use crate::expr::Kind;
use crate::functions::convert::leading_real;
use crate::parse::tokens;
use crate::unparse::{Style, Writer, in_record_order};
use crate::{Ad, Attribute, Expr, Value, calendar, stack};

pub(super) const HEADING: &str = "<?xml version=\"1.0\"?>\n<!DOCTYPE classads SYSTEM \"classads.dtd\">\n<classads>\n";

const AD_START: &[u8] = b"<c>";
const FILE_END: &[u8] = b"</classads>";

pub(super) fn next(input: &mut Input<impl Read>) -> io::Result<Item> {
    let mut has_seen_end = false;
    loop {
        if let Some(start) = memmem::find(input.text(), AD_START) {
            input.consume(start);
            return read_ad(input);
        }
        has_seen_end |= memmem::find(input.text(), FILE_END).is_some();
        // What is kept may be the first part of either tag.
        input.consume(input.text().len().saturating_sub(FILE_END.len()));
        match input.read_more()? {
            true => {}
            false if has_seen_end => return Ok(Item::End),
            false => return Ok(Item::EarlyEnd(FormError::at_end(input, "the file ends before `</classads>`".into()))),
        }
    }
}

/// Reads the ad that the text starts with.
fn read_ad(input: &mut Input<impl Read>) -> io::Result<Item> {
    loop {
        let text = input.text();
        let mut parser = Parser(quick_xml::Reader::from_reader(text));
        parser.0.config_mut().expand_empty_elements = true;
        let result = parser.child().and_then(|_| parser.ad(0));
        let parsed = text.len().min(parser.0.buffer_position() as usize);
        let (item, length) = match result {
            Ok(ad) => (Item::Ad(ad), parsed),
            Err(cause) => {
                let length = length_of_broken_ad(text);
                if !input.has_whole_broken_ad(parsed, length) {
                    input.read_past(b"</c>")?;
                    continue;
                }
                (Item::BrokenAd(FormError::at(input, parsed.min(length), length, cause)), length)
            }
        };
        input.consume(length);
        return Ok(item);
    }
}

/// A broken ad ends before the next `<c>` that is not the value of an attribute or an element of a list.
fn length_of_broken_ad(text: &[u8]) -> usize {
    let mut starts = memmem::find_iter(text, AD_START).skip(1);
    let follows_ad = |start: usize| text[..start].trim_ascii_end().ends_with(b"</c>") && !closes_list(&text[start..]);
    starts.find(|&start| text[start - 1] == b'\n' || follows_ad(start)).unwrap_or(text.len())
}

/// Whether the next list tag is a closing one.
fn closes_list(text: &[u8]) -> bool {
    memmem::find(text, b"l>").is_some_and(|tag| text[..tag].ends_with(b"</"))
}

struct Parser<'a>(quick_xml::Reader<&'a [u8]>);

/// The library's own messages may quote the file.
fn malformed<E>(_: E) -> String {
    "the XML is not well formed".into()
}

impl<'a> Parser<'a> {
    /// The next element within the current one, or `None` at its end.
    fn child(&mut self) -> Result<Option<BytesStart<'a>>, String> {
        loop {
            match self.0.read_event().map_err(malformed)? {
                Event::Start(element) => return Ok(Some(element)),
                Event::End(_) => return Ok(None),
                Event::Eof => return Err("the file ends within an ad".into()),
                _ => {}
            }
        }
    }

    fn ad(&mut self, nesting: u32) -> Result<Ad, String> {
        let mut attributes = Vec::new();
        while let Some(element) = self.child()? {
            let name = property(&element, "n").ok_or("expected `<a n=\"…\">`")?;
            if name.contains('\0') {
                return Err("a name has a NUL".into());
            }
            let value = self.child()?.ok_or("an attribute has no value")?;
            attributes.push(Attribute::new(crate::parse::name(name.as_bytes()), self.expr(&value, nesting + 1)?));
            if self.child()?.is_some() {
                return Err("an attribute has two values".into());
            }
        }
        Ok(attributes.into_iter().collect())
    }

    fn expr(&mut self, element: &BytesStart<'a>, nesting: u32) -> Result<Expr, String> {
        match element.name().as_ref() {
            _ if nesting > MAX_NESTING => Err("lists and records are nested too deeply".into()),
            "c" => Ok(Expr::new(Kind::Record(Arc::new(self.ad(nesting)?)))),
            "l" => {
                let mut elements = Vec::new();
                while let Some(child) = self.child()? {
                    elements.push(self.expr(&child, nesting + 1)?);
                }
                Ok(Expr::list(elements))
            }
            _ => {
                let text = self.0.read_text(element.name()).map_err(malformed)?.into_inner();
                scalar(element, &unescape(&text).map_err(malformed)?)
            }
        }
    }
}

fn property(element: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(unescape(&element.try_get_attribute(name).ok()??.value).ok()?.into_owned())
}

fn scalar(element: &BytesStart<'_>, text: &str) -> Result<Expr, String> {
    let (value, expected) = match element.name().as_ref() {
        "e" => return Expr::parse_new(text).map_err(|error| cause(&error)),
        "rt" => {
            let seconds = calendar::parse_duration(text.as_bytes()).ok_or("expected a duration")?;
            return Ok(Expr::new(Kind::Duration(seconds)));
        }
        "i" => (text.trim().parse().ok().map(Value::Integer), "an integer"),
        "r" => (leading_real(text.as_bytes()).map(Value::Real), "a real"),
        "s" if text.contains('\0') => (None, "a string without NUL"),
        "s" => (unescaped(text.as_bytes()), "a string with valid escapes"),
        "b" => (
            property(element, "v").filter(|v| v == "t" || v == "f").map(|v| Value::Boolean(v == "t")),
            "`v=\"t\"` or `v=\"f\"`",
        ),
        "at" => (calendar::parse_moment(text.as_bytes()), "a date"),
        "un" => return Ok(Value::Undefined.into()),
        "er" => return Ok(Value::Error.into()),
        _ => (None, "a value"),
    };
    value.map(Expr::from).ok_or_else(|| format!("expected {expected}"))
}

/// A string has new syntax's escapes, but bare quotes.
fn unescaped(mut text: &[u8]) -> Option<Value> {
    let mut bytes = Vec::with_capacity(text.len());
    while let [first, rest @ ..] = text {
        let (rest, byte) =
            if *first == b'\\' && !rest.is_empty() { tokens::escape(rest).ok()? } else { (rest, *first) };
        bytes.push(byte);
        text = rest;
    }
    Some(Value::string(&bytes))
}

pub(super) fn write(writer: &mut Writer, attributes: &[&Attribute]) {
    write_ad(writer, attributes, 0);
    writer.push("\n");
}

fn write_ad(writer: &mut Writer, attributes: &[&Attribute], level: usize) {
    let indent = "    ".repeat(level);
    writer.push("<c>\n");
    for attribute in attributes {
        writer.push(&format!("{indent}    <a n=\"{}\">", escape(attribute.name().as_str())));
        write_expr(writer, attribute.expr(), level + 1);
        writer.push("</a>\n");
    }
    writer.push(&format!("{indent}</c>"));
}

fn write_list(writer: &mut Writer, elements: impl Iterator<Item = Expr>, level: usize) {
    writer.push("<l>");
    for element in elements {
        stack::with_room(|| write_expr(writer, &element, level));
    }
    writer.push("</l>");
}

fn write_expr(writer: &mut Writer, expr: &Expr, level: usize) {
    let (tag, text) = match expr.kind() {
        Kind::Literal(Value::Undefined) => return writer.push("<un/>"),
        Kind::Literal(Value::Error) => return writer.push("<er/>"),
        Kind::Literal(Value::Boolean(truth)) => {
            return writer.push(if *truth { "<b v=\"t\"/>" } else { "<b v=\"f\"/>" });
        }
        Kind::Literal(Value::List(values)) => return write_list(writer, values.iter().cloned().map(Expr::from), level),
        Kind::List(elements) => return write_list(writer, elements.iter().cloned(), level),
        Kind::Record(ad) | Kind::Literal(Value::Record(ad)) => {
            return stack::with_room(|| write_ad(writer, &in_record_order(ad), level));
        }
        Kind::Literal(Value::Integer(integer)) => ("i", integer.to_string()),
        Kind::Literal(Value::Real(real)) if real.is_finite() && *real != 0.0 => {
            ("r", fish_printf::sprintf!("%.15E", *real))
        }
        Kind::Literal(Value::Real(real)) => ("r", format!("{real:?}").replace("inf", "INF")),
        Kind::Literal(Value::AbsTime { seconds, offset }) => ("at", calendar::moment(*seconds, *offset)),
        Kind::Literal(Value::String(text)) => (
            "s",
            String::from_utf8_lossy(&Writer::write(Style::New, |inner| inner.escaped(text.as_bytes(), None)))
                .into_owned(),
        ),
        _ => ("e", expr.to_new_syntax()),
    };
    writer.push(&format!("<{tag}>{}</{tag}>", partial_escape(&text)));
}
