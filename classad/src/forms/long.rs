//! One attribute to a line, and an empty line between ads.

use super::Reader;
use crate::unparse::Writer;
use crate::{Attribute, Expr, Interner, ParseError};

pub(super) fn read(reader: &mut Reader<'_>) {
    let (file, mut interner) = (reader.file, Interner::new());
    let (mut attributes, mut first_error) = (Vec::new(), None::<(usize, ParseError)>);
    let (mut ad_start, mut line_start) = (0, 0);
    // The line after the last is empty, and ends the last ad.
    for line_end in memchr::memchr_iter(b'\n', file).chain([file.len(), file.len()]) {
        let line = file[line_start..line_end].trim_ascii_end();
        match line.trim_ascii_start().first() {
            Some(b'#') => {}
            Some(_) => match interner.attribute(line) {
                Ok(attribute) => attributes.push(attribute),
                Err(error) => _ = first_error.get_or_insert((line_start, error)),
            },
            None => {
                match first_error.take() {
                    Some((offset, error)) => reader.fail(offset, &file[ad_start..line_end], error.to_string()),
                    None if attributes.is_empty() => {}
                    None => reader.ads.push(Ok(attributes.drain(..).collect())),
                }
                attributes.clear();
                ad_start = line_end;
            }
        }
        line_start = file.len().min(line_end + 1);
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
