//! What new syntax and JSON have in common: ads in brackets, within a list or just one after another.

use std::io::{self, Read};

use memchr::memmem;

use super::error::{SEARCHED_BYTES, cause};
use super::input::Input;
use super::reader::{Item, length_of_heading};
use super::{FormError, json};
use crate::expr::Kind;
use crate::parse::{self, Parsed};
use crate::unparse::Writer;
use crate::{Ad, Attribute, Expr, ParseError};

#[derive(Clone, Copy)]
struct Brackets {
    open: u8,
    close: u8,
}

const SQUARE: Brackets = Brackets { open: b'[', close: b']' };
const CURLY: Brackets = Brackets { open: b'{', close: b'}' };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Syntax {
    New,
    /// No string has yet looked like an expression.
    UndecidedJson,
    /// Expressions have their escaped slashes.
    MarkedJson,
    UnmarkedJson,
}

pub(super) struct Reader {
    syntax: Syntax,
    of_list: Brackets,
    of_ad: Brackets,
    is_in_list: bool,
}

impl Reader {
    pub fn for_new_syntax() -> Self {
        Self { syntax: Syntax::New, of_list: CURLY, of_ad: SQUARE, is_in_list: false }
    }

    pub fn for_json() -> Self {
        Self { syntax: Syntax::UndecidedJson, of_list: SQUARE, of_ad: CURLY, is_in_list: false }
    }

    pub fn next(&mut self, input: &mut Input<impl Read>) -> io::Result<Item> {
        loop {
            let heading = length_of_heading(input, 0)?;
            input.consume(heading);
            let list_bracket = if self.is_in_list { self.of_list.close } else { self.of_list.open };
            match input.text().first() {
                None if self.is_in_list => {
                    let cause = format!("the file ends before its closing `{}`", char::from(self.of_list.close));
                    return Ok(Item::EarlyEnd(FormError::at_end(input, cause)));
                }
                None => return Ok(Item::End),
                Some(b',') => {}
                Some(&first) if first == list_bracket => self.is_in_list = !self.is_in_list,
                Some(&first) if first == self.of_ad.open => return self.read_ad(input),
                Some(_) => return self.skip_to_next_ad(input).map(Item::BrokenAd),
            }
            input.consume(1);
        }
    }

    fn skip_to_next_ad(&self, input: &mut Input<impl Read>) -> io::Result<FormError> {
        input.read_up_to(SEARCHED_BYTES)?;
        let cause = format!("expected an ad, which starts with `{}`", char::from(self.of_ad.open));
        let error = FormError::at(input, 0, 0, cause);
        input.consume(1);
        loop {
            let next = memchr::memchr2(self.of_ad.open, self.of_list.close, input.text());
            input.consume(next.unwrap_or(input.text().len()));
            if next.is_some() || !input.read_more()? {
                return Ok(error);
            }
        }
    }

    /// Reads the ad that the text starts with.
    fn read_ad(&mut self, input: &mut Input<impl Read>) -> io::Result<Item> {
        loop {
            let text = input.text();
            let (item, length) = match self.parse(text) {
                // The parser has skipped what follows the ad, which may be the start of a comment.
                Ok(([], _)) if !input.has_all() && ends_in_comment(text) => {
                    input.read_more()?;
                    continue;
                }
                Ok((rest, record)) => (Item::Ad(ad_of(&record)), text.len() - rest.len()),
                Err(error) => {
                    let error = ParseError::locate(error, text);
                    let length = length_of_broken_ad(text, input.indented_start());
                    if !input.has_whole_broken_ad(error.offset(), length) {
                        input.read_past(&[self.of_ad.close])?;
                        continue;
                    }
                    let offset = error.offset().min(length - 1);
                    (Item::BrokenAd(FormError::at(input, offset, length, cause(&error))), length)
                }
            };
            if self.syntax == Syntax::UndecidedJson && memmem::find(&text[..length], b"/Expr(").is_some() {
                self.syntax = syntax_of_json(input)?;
                continue;
            }
            input.consume(length);
            return Ok(item);
        }
    }

    fn parse<'a>(&self, text: &'a [u8]) -> Parsed<'a, Expr> {
        match self.syntax {
            Syntax::New => parse::record(text),
            Syntax::UndecidedJson | Syntax::MarkedJson => json::record(text),
            Syntax::UnmarkedJson => json::unmarked_record(text),
        }
    }
}

fn ad_of(record: &Expr) -> Ad {
    match record.kind() {
        Kind::Record(ad) => Ad::clone(ad),
        _ => Ad::new(),
    }
}

fn ends_in_comment(text: &[u8]) -> bool {
    let last_line = text.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    memmem::find(last_line, b"//").is_some()
}

/// One marked expression shows that the file has not been through a JSON library.
fn syntax_of_json(input: &mut Input<impl Read>) -> io::Result<Syntax> {
    let enough = input.text().len().saturating_add(input.look_ahead);
    while memmem::find(input.text(), json::MARK).is_none() {
        if input.text().len() >= enough || !input.read_more()? {
            return Ok(Syntax::UnmarkedJson);
        }
    }
    Ok(Syntax::MarkedJson)
}

/// A broken ad ends where its brackets balance, or before the next line that starts as its own did.
fn length_of_broken_ad(text: &[u8], line_start: &[u8]) -> usize {
    let mut depth = 0usize;
    let mut quote = None;
    let mut escaped = false;
    for (index, &byte) in text.iter().enumerate() {
        match byte {
            b'\n' if text[index + 1..].starts_with(line_start) => return index,
            b'\n' => quote = None,
            _ if quote.is_some() => quote = quote.filter(|&quote| escaped || quote != byte),
            b'"' | b'\'' if !escaped => quote = Some(byte),
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => return index + 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        escaped = byte == b'\\' && !escaped;
    }
    text.len()
}

pub(super) fn write_new(writer: &mut Writer, attributes: &[&Attribute]) {
    writer.attributes(attributes);
    writer.push("\n");
}
