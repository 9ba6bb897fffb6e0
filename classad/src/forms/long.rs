//! One attribute to a line, and an empty line between ads.

use std::io::{self, Read};
use std::ops::Range;

use super::FormError;
use super::input::Input;
use super::reader::Item;
use crate::unparse::Writer;
use crate::{Attribute, Expr, Interner};

/// The lines that are added between two sweeps of the interner, at least.
const LINES_PER_SWEEP: usize = 4096;

#[derive(Default)]
pub(super) struct Reader {
    interner: Interner,
    lines_after_sweep: usize,
}

impl Reader {
    pub fn next(&mut self, input: &mut Input<impl Read>) -> io::Result<Item> {
        self.forget_dropped_ads();
        let mut attributes = Vec::new();
        let mut first_error = None;
        let mut length = 0;
        while let Some(line) = line_from(input, length)? {
            length = line.end;
            let text = input.text()[line.clone()].trim_ascii_end();
            let is_within_ad = !attributes.is_empty() || first_error.is_some();
            match text.trim_ascii_start().first() {
                None if is_within_ad => break,
                Some(b'#') if is_within_ad => {}
                None | Some(b'#') => input.consume(std::mem::take(&mut length)),
                Some(_) => match self.interner.attribute(text) {
                    Ok(attribute) => attributes.push(attribute),
                    Err(error) => _ = first_error.get_or_insert((line.start, error)),
                },
            }
        }
        let item = match first_error {
            Some((offset, error)) => Item::BrokenAd(FormError::at(input, offset, length, error.to_string())),
            None if attributes.is_empty() => Item::End,
            None => Item::Ad(attributes.into_iter().collect()),
        };
        input.consume(length);
        Ok(item)
    }

    fn forget_dropped_ads(&mut self) {
        if self.interner.len() > 2 * self.lines_after_sweep + LINES_PER_SWEEP {
            self.interner.sweep();
            self.lines_after_sweep = self.interner.len();
        }
    }
}

/// The line that begins at `start` in the text, with its line feed.
fn line_from(input: &mut Input<impl Read>, start: usize) -> io::Result<Option<Range<usize>>> {
    let mut searched = start;
    loop {
        if let Some(distance) = memchr::memchr(b'\n', &input.text()[searched..]) {
            return Ok(Some(start..searched + distance + 1));
        }
        searched = input.text().len();
        if !input.read_more()? {
            return Ok((searched > start).then_some(start..searched));
        }
    }
}

pub(super) fn write(writer: &mut Writer, attributes: &[&Attribute]) {
    for attribute in attributes {
        if attribute.line().contains(&b'\n') {
            write_on_one_line(writer, attribute);
        } else {
            writer.push_bytes(attribute.line());
        }
        writer.push("\n");
    }
    writer.push("\n");
}

/// Old syntax has no escape for a line break, which would let a string add attributes. `eval` reads new syntax.
fn write_on_one_line(writer: &mut Writer, attribute: &Attribute) {
    let text = Expr::from(attribute.expr().to_new_syntax().replace('\n', " "));
    writer.push(&format!("{} = eval({text})", attribute.name().as_str().replace('\n', " ")));
}
