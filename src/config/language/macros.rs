//! Finding macros in a value and replacing them.
//!
//! The leftmost well-formed macro is replaced and the text is scanned again, until none is left. So a replacement may
//! complete a macro that began before it, as in `$(A$(N))`.

use std::ops::Range;

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{take_till, take_while, take_while1};
use nom::character::complete::char;
use nom::combinator::{opt, recognize};
use nom::multi::many0_count;
use nom::sequence::{preceded, terminated};

use super::functions::{self, Function};
use super::table::Table;
use super::{Parsed, is_name_character};
use crate::config::error::excerpt;

const MOST_REPLACEMENTS: usize = 50_000;
const LONGEST_TEXT: usize = 4 << 20;
const DEEPEST: usize = 100;

/// One well-formed macro.
struct Macro<'a> {
    span: Range<usize>,
    function: Function<'a>,
    body: &'a str,
}

impl Macro<'_> {
    /// The body of `$(NAME:default)`, split.
    fn name_and_default(&self) -> (&str, &str) {
        self.body.split_once(':').unwrap_or((self.body, ""))
    }

    fn is_dollar(&self) -> bool {
        self.function == Function::Knob && self.body.eq_ignore_ascii_case("DOLLAR")
    }
}

/// `$`, perhaps a second, and a word.
fn opening(input: &str) -> Parsed<'_, &str> {
    let word = take_while(|c: char| c.is_ascii_alphanumeric() || c == '_');
    preceded(char('$'), recognize((opt(char('$')), word))).parse(input)
}

/// A `(` and all up to the next `)`: such groups do not nest.
pub fn group(input: &str) -> Parsed<'_, &str> {
    recognize((char('('), take_till(|c| c == ')'), char(')'))).parse(input)
}

fn body<'a>(function: Function<'_>, input: &'a str) -> Parsed<'a, &'a str> {
    if matches!(function, Function::Knob | Function::Env) {
        let default = many0_count(alt((group, take_while1(|c| is_name_character(c) || "$ ,\\:".contains(c)))));
        terminated(recognize((take_while(is_name_character), opt((char(':'), default)))), char(')')).parse(input)
    } else {
        terminated(take_till(|c| c == ')'), char(')')).parse(input)
    }
}

/// The first `wanted` macro that starts at or after `from`.
fn find<'a>(text: &'a str, mut from: usize, wanted: &impl Fn(&Macro<'_>) -> bool) -> Option<Macro<'a>> {
    loop {
        let start = from + text[from..].find('$')?;
        let (rest, word) = opening(&text[start..]).ok()?;
        from = text.len() - rest.len();
        if let (Some(rest), Some(function)) = (rest.strip_prefix('('), Function::named(word))
            && let Ok((rest, body)) = body(function, rest)
        {
            from = text.len() - rest.len();
            let found = Macro { span: start..from, function, body };
            if wanted(&found) {
                return Some(found);
            }
        }
    }
}

/// The stretch of text that a knob's value has become, measured from both ends so that edits inside do not move it.
struct Inserted {
    knob: String,
    before: usize,
    after: usize,
}

/// One expansion, with the limits that all its nested expansions share.
pub struct Expander<'a> {
    pub table: &'a Table,
    replacements: usize,
    /// The knobs that functions are expanding as their arguments.
    arguments: Vec<String>,
}

impl<'a> Expander<'a> {
    pub fn new(table: &'a Table) -> Self {
        Self { table, replacements: 0, arguments: Vec::new() }
    }

    pub fn expand(&mut self, text: &str) -> Result<String, String> {
        let text = self.replace(text.to_owned(), |found| !found.is_dollar())?;
        self.replace(text, |found| found.is_dollar())
    }

    /// Replaces only references to the given knobs.
    pub fn expand_only(&mut self, text: &str, knobs: [&str; 2]) -> Result<String, String> {
        self.replace(text.to_owned(), |found| {
            matches!(found.function, Function::Knob | Function::Path(_))
                && knobs.iter().any(|knob| knob.eq_ignore_ascii_case(found.name_and_default().0))
        })
    }

    /// A knob's expanded value, for a function.
    pub fn knob(&mut self, name: &str) -> Result<Option<String>, String> {
        self.table.raw(name).map(|raw| self.expand_argument(name, raw)).transpose()
    }

    /// The value of the knob that `text` names if there is one, else the text.
    pub fn knob_or_text(&mut self, text: &str) -> Result<String, String> {
        self.expand_argument(text, self.table.raw(text).unwrap_or(text))
    }

    fn expand_argument(&mut self, name: &str, raw: &str) -> Result<String, String> {
        check_chain(self.arguments.iter(), name)?;
        self.arguments.push(name.to_owned());
        let text = self.expand(raw);
        self.arguments.pop();
        text
    }

    fn replace(&mut self, mut text: String, wanted: impl Fn(&Macro<'_>) -> bool) -> Result<String, String> {
        let mut chain: Vec<Inserted> = Vec::new();
        let mut from = 0;
        while let Some(found) = find(&text, from, &wanted) {
            let before = found.span.start;
            let after = text.len() - found.span.end;
            chain.retain(|outer| outer.before <= before && outer.after <= after);
            let replacement = match found.function {
                Function::Knob if found.is_dollar() => "$".to_owned(),
                Function::Knob => {
                    let (name, default) = found.name_and_default();
                    let raw = self.table.raw(name).filter(|raw| !raw.is_empty());
                    if raw.is_some_and(|raw| raw.contains('$')) {
                        check_chain(chain.iter().map(|outer| &outer.knob), name)?;
                        chain.push(Inserted { knob: name.to_owned(), before, after });
                    }
                    raw.unwrap_or(default).to_owned()
                }
                function => {
                    functions::call(function, found.body, self).map_err(|cause| match self.arguments.len() {
                        0 => format!("{}: {cause}", excerpt(&text[found.span.clone()])),
                        _ => cause,
                    })?
                }
            };
            self.replacements += 1;
            if self.replacements > MOST_REPLACEMENTS || before + replacement.len() + after > LONGEST_TEXT {
                return Err("its macros expand without end, or to more than 4 MB".into());
            }
            let span = found.span;
            from += text[from..].find('$').unwrap_or_default();
            text.replace_range(span, &replacement);
        }
        Ok(text)
    }
}

/// Refuses a reference to `name` from within the values of `chain`, if that would never end.
fn check_chain<'a>(chain: impl ExactSizeIterator<Item = &'a String>, name: &str) -> Result<(), String> {
    if chain.len() >= DEEPEST {
        return Err(format!("macros are nested more than {DEEPEST} deep"));
    }
    let cycle: Vec<&str> = chain.map(String::as_str).skip_while(|outer| !outer.eq_ignore_ascii_case(name)).collect();
    if cycle.is_empty() { Ok(()) } else { Err(format!("macros refer to each other: {} -> {name}", cycle.join(" -> "))) }
}
