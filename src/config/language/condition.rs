//! `if`, `elif`, `else` and `endif`.

use std::cmp::Ordering;

use cedar::Version;
use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, tag_no_case, take_while, take_while1};
use nom::character::complete::{char, one_of, u32};
use nom::combinator::{all_consuming, eof, opt, value, verify};
use nom::multi::many0_count;
use nom::number::complete::recognize_float;
use nom::sequence::preceded;

use super::{Parsed, blanks, is_blank, is_name_character, trim};
use crate::config::error::excerpt;

#[derive(Clone, Copy)]
pub enum Keyword {
    If,
    Elif,
    Else,
    Endif,
}

/// The keyword that starts a line, and the text after it.
pub fn keyword(line: &str) -> Option<(Keyword, &str)> {
    let (word, text) = line.split_once(is_blank).unwrap_or((line, ""));
    let keywords = [("if", Keyword::If), ("elif", Keyword::Elif), ("else", Keyword::Else), ("endif", Keyword::Endif)];
    keywords.iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|&(_, keyword)| (keyword, text))
}

/// The conditionals that are open in one source.
#[derive(Default)]
pub struct Branches(Vec<Open>);

struct Open {
    line: usize,
    active: bool,
    /// No later branch can be taken: one has been, or the whole conditional is being skipped.
    settled: bool,
    after_else: bool,
}

impl Branches {
    const DEEPEST: usize = 63;

    pub fn are_active(&self) -> bool {
        self.0.last().is_none_or(|open| open.active)
    }

    /// The line of the innermost `if` that has no `endif` yet.
    pub fn unclosed(&self) -> Option<usize> {
        self.0.last().map(|open| open.line)
    }

    /// Calls `test` only if the branch could be taken.
    pub fn step(
        &mut self,
        keyword: Keyword,
        line: usize,
        test: impl FnOnce() -> Result<bool, String>,
    ) -> Result<(), String> {
        match keyword {
            Keyword::Endif => return self.0.pop().map(drop).ok_or_else(|| "`endif` without `if`".into()),
            Keyword::If if self.0.len() == Self::DEEPEST => return Err("conditionals are nested too deeply".into()),
            Keyword::If => self.0.push(Open { line, active: false, settled: !self.are_active(), after_else: false }),
            Keyword::Elif | Keyword::Else => {}
        }
        let open = self.0.last_mut().ok_or("`else` or `elif` without `if`")?;
        if open.after_else {
            return Err(format!("the `if` of line {} has had its `else` already", open.line));
        }
        open.after_else = matches!(keyword, Keyword::Else);
        open.active = !open.settled && (open.after_else || test()?);
        open.settled |= open.active;
        Ok(())
    }
}

/// A condition, less its `!`.
#[derive(Clone)]
pub enum Condition<'a> {
    Constant(bool),
    Defined(&'a str),
    /// `defined use CATEGORY[:NAME]`; the name may be empty.
    Template(&'a str, &'a str),
}

/// Parses an expanded condition, and says whether it is negated.
pub fn parse(text: &str, installed: Version) -> Result<(bool, Condition<'_>), String> {
    let comparison = verify(|input| version(input, installed), |_| text.contains(is_blank));
    let constant = alt((value(false, eof), all_consuming(literal), comparison));
    let mut grammar =
        (opt(char('!')).map(|not| not.is_some()), preceded(blanks, alt((constant.map(Condition::Constant), defined))));
    grammar.parse(trim(text)).map(|(_, parsed)| parsed).map_err(|_: nom::Err<()>| {
        format!(
            "{:?} is not a condition: expected a boolean, a number, `defined NAME` or `version >= 9.0` (put a comparison \
             in a knob, and test $INT(that knob))",
            excerpt(trim(text))
        )
    })
}

pub fn is_literal(text: &str) -> bool {
    all_consuming(literal).parse(text).is_ok()
}

fn literal(input: &str) -> Parsed<'_, bool> {
    let is_true = |number: &str| number.parse::<f64>().ok().map(|number| number != 0.0);
    alt((
        value(true, alt((tag_no_case("true"), tag_no_case("yes"), tag_no_case("t")))),
        value(false, alt((tag_no_case("false"), tag_no_case("no"), tag_no_case("f")))),
        verify(recognize_float, |number: &str| !number.starts_with('+')).map_opt(is_true),
    ))
    .parse(input)
}

fn defined(input: &str) -> Parsed<'_, Condition<'_>> {
    let name = || take_while1(is_name_character);
    let template = preceded((tag_no_case("use "), blanks), (name(), opt(preceded(char(':'), opt(name())))))
        .map(|(category, name)| Condition::Template(category, name.flatten().unwrap_or_default()));
    let subject = preceded(take_while1(is_blank), alt((template, name().map(Condition::Defined))));
    all_consuming(preceded(tag_no_case("defined"), alt((value(Condition::Constant(false), eof), subject)))).parse(input)
}

fn version(input: &str, installed: Version) -> Parsed<'_, bool> {
    let operator = alt((tag("<="), tag(">="), tag("=="), tag("!="), tag("<"), tag(">"), tag("=")));
    let number = (verify(u32, |major| *major >= 6), preceded(char('.'), u32), opt(preceded(char('.'), u32)));
    let words = take_while(|c: char| c.is_ascii_alphanumeric() || is_blank(c));
    let remainder = (many0_count((char('.'), u32)), words, eof);
    let mut grammar = (tag_no_case("version"), blanks, operator, blanks, opt(one_of("vV")), number, remainder);
    let (input, (_, _, operator, _, _, (major, minor, patch), _)) = grammar.parse(input)?;
    let holds = match installed.cmp(&Version(major, minor, patch.unwrap_or(installed.2))) {
        Ordering::Less => matches!(operator, "<" | "<=" | "!="),
        Ordering::Equal => matches!(operator, "<=" | ">=" | "==" | "="),
        Ordering::Greater => matches!(operator, ">" | ">=" | "!="),
    };
    Ok((input, holds))
}
