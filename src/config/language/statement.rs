//! The grammar of one logical line, other than `if` and its kin.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_till};
use nom::character::complete::{char, one_of};
use nom::combinator::{opt, recognize, value};
use nom::sequence::{delimited, terminated};

use super::{Parsed, blanks, is_blank, trim};
use crate::config::error::excerpt;

#[derive(Debug, PartialEq)]
pub enum Statement<'a> {
    Assign {
        name: &'a str,
        operator: Operator<'a>,
        value: &'a str,
    },
    Include {
        options: IncludeOptions<'a>,
        source: &'a str,
    },
    Use {
        category: &'a str,
        templates: &'a str,
    },
    Warning(&'a str),
    Error(&'a str),
    /// `[word]`, which means nothing.
    Section,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator<'a> {
    Equals,
    /// The obsolete `NAME : value`.
    Colon,
    /// `+=`, with the separator that stands between its two characters.
    Append(&'a str),
    /// `+=` or its like, in a release that skips whatever stands between a name and its `=`.
    UnknownAppend,
    /// `@=`; the value is the tag that ends the block.
    Block,
}

#[derive(Debug, Default, PartialEq)]
pub struct IncludeOptions<'a> {
    pub optional: bool,
    pub command: bool,
    /// The file after `into`, which stands in for the command once it exists.
    pub cache: Option<&'a str>,
}

/// `has_append` is whether the release knows `+=`.
pub fn parse(line: &str, has_append: bool) -> Result<Statement<'_>, String> {
    if line.starts_with(is_blank) {
        return Err("the last line is indented and has no line end, which HTCondor refuses; end it".into());
    }
    if line.starts_with('[') && !line.contains(ends_first_word) {
        return Ok(Statement::Section);
    }
    let Ok((value, (name, words, operator))) = head(line, has_append) else {
        return Err(format!("expected NAME = value, found {:?}", excerpt(line)));
    };
    let keyword = name.strip_prefix('@').unwrap_or(name).to_ascii_lowercase();
    Ok(match (keyword.as_str(), operator) {
        ("include", Operator::Colon) => Statement::Include { options: include_options(words)?, source: value },
        ("use", Operator::Colon) => Statement::Use { category: trim(words), templates: value },
        ("warning", Operator::Colon) => Statement::Warning(value),
        ("error", Operator::Colon) => Statement::Error(value),
        (_, Operator::Equals) if words.contains('+') => {
            Statement::Assign { name, operator: Operator::UnknownAppend, value }
        }
        _ => Statement::Assign { name, operator, value },
    })
}

fn ends_first_word(c: char) -> bool {
    is_blank(c) || c == '=' || c == ':'
}

/// The first word, any further words, and the operator.
fn head(line: &str, has_append: bool) -> Parsed<'_, (&str, &str, Operator<'_>)> {
    let starts_operator = |c| "=:@".contains(c) || (has_append && c == '+');
    (take_till(ends_first_word), take_till(starts_operator), terminated(operator, blanks)).parse(line)
}

fn operator(input: &str) -> Parsed<'_, Operator<'_>> {
    let doubled = alt((tag(",,"), tag(";;"), tag("||"), tag("&&"), tag("**")));
    let separator = alt((doubled, recognize(opt(one_of(",;|&*")))));
    alt((
        value(Operator::Equals, char('=')),
        value(Operator::Colon, char(':')),
        value(Operator::Block, tag("@=")),
        delimited(char('+'), separator, char('=')).map(Operator::Append),
    ))
    .parse(input)
}

fn include_options(text: &str) -> Result<IncludeOptions<'_>, String> {
    let words: Vec<&str> = text.split(is_blank).filter(|word| !word.is_empty()).collect();
    let (optional, rest) = match words.as_slice() {
        ["ifexist" | "ifexists", rest @ ..] => (true, rest),
        rest => (false, rest),
    };
    match rest {
        [] => Ok(IncludeOptions { optional, ..IncludeOptions::default() }),
        ["command" | "output", "into"] => Err("expected a file's name after `into`".into()),
        ["command" | "output", "into", cache, ..] => Ok(IncludeOptions { optional, command: true, cache: Some(cache) }),
        ["command" | "output", ..] => Ok(IncludeOptions { optional, command: true, cache: None }),
        [word, ..] => Err(format!("expected `ifexist`, `command` or `:` after `include`, found {:?}", excerpt(word))),
    }
}
