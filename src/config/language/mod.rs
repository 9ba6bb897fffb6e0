//! The configuration language, from files to a table of raw values and from there to expanded text.
//!
//! `passes` settles the release. `sources` finds the files in order. `loader` runs each: `lines` joins its lines, `statement` and `condition` parse
//! them, and assignments go into the `table`. `macros` and `functions` expand a value when it is read.

mod condition;
mod functions;
mod host;
mod input;
mod lines;
mod loader;
mod macros;
mod notes;
mod passes;
mod paths;
mod platform;
mod saved;
mod sources;
mod statement;
mod table;
mod templates;
#[cfg(test)]
#[path = "../../../tests/unit/config/language/tests.rs"]
mod tests;
pub(super) mod value;

pub(super) use host::Machine;
pub(super) use loader::Loaded;
pub(super) use passes::{load, load_for_tools, load_text, survey, survey_text};

/// What the grammars return. They say what is wrong in their own words, so a failure carries nothing.
type Parsed<'a, T> = nom::IResult<&'a str, T, ()>;

/// C's `isspace`.
fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

fn trim(text: &str) -> &str {
    text.trim_matches(is_blank)
}

fn blanks(input: &str) -> Parsed<'_, &str> {
    nom::bytes::complete::take_while(is_blank)(input)
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '/')
}

fn strip_prefix_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}
