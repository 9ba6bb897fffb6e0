//! The templates of `use CATEGORY : name(arguments)`.

use std::borrow::Cow;

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_till1};
use nom::character::complete::{char, one_of, usize};
use nom::combinator::{opt, recognize};
use nom::multi::many0_count;
use nom::sequence::{delimited, preceded};

use super::macros::group;
use super::{Parsed, blanks, is_blank, is_name_character, trim, value};
use crate::config::error::excerpt;
use crate::config::release::{Answer, Release};

pub struct Template {
    text: Cow<'static, str>,
    needed_arguments: usize,
}

/// Each built-in template, under `CATEGORY:Name`.
fn built_in() -> impl Iterator<Item = (&'static str, Template)> {
    include_str!("templates.txt").split("\n[").skip(1).filter_map(|section| {
        let (heading, text) = section.split_once('\n')?;
        let (name, needed) = heading.split_once(']')?;
        Some((name, Template { text: text.into(), needed_arguments: needed.trim().parse().unwrap_or_default() }))
    })
}

pub fn is_category(category: &str, release: &Release) -> bool {
    let mut known = built_in().filter_map(|(name, _)| name.split_once(':'));
    known.any(|(known, _)| known.eq_ignore_ascii_case(category))
        || (is_name(category) && matches!(release.template(category), Answer::Text(_)))
}

/// The result of looking for a template.
#[derive(Default)]
pub struct Found {
    pub template: Option<Template>,
    /// Why the installed release gave no answer, so that the built-in templates were searched.
    pub failure: Option<String>,
}

pub fn find(category: &str, name: &str, release: &Release) -> Found {
    if !is_name(category) || !is_name(name) {
        return Found::default();
    }
    let wanted = format!("{category}:{name}");
    let known = || built_in().find(|(name, _)| name.eq_ignore_ascii_case(&wanted)).map(|(_, template)| template);
    match release.template(&wanted) {
        Answer::Text(text) => {
            Found { template: Some(Template { text: text.into(), needed_arguments: 0 }), failure: None }
        }
        Answer::NoSuchTemplate => Found::default(),
        Answer::NotInstalled => Found { template: known(), failure: None },
        Answer::Failed(cause) => Found { template: known(), failure: Some(cause) },
    }
}

/// Other text must not become an argument of `condor_config_val`.
fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_name_character)
}

/// The names after the colon, each with the text of its arguments.
pub fn parse_list(mut list: &str) -> Result<Vec<(&str, &str)>, String> {
    let is_separator = |c| c == ',' || is_blank(c);
    let mut uses = Vec::new();
    loop {
        list = list.trim_start_matches(is_separator);
        if list.is_empty() {
            return Ok(uses);
        }
        let parsed = (take_till1(|c| is_separator(c) || c == '('), preceded(blanks, opt(parenthesised))).parse(list);
        let Ok((rest, (name, arguments))) = parsed else {
            return Err(format!("expected a template's name, or `)` after its arguments, at {:?}", excerpt(list)));
        };
        uses.push((name, arguments.unwrap_or_default()));
        list = rest;
    }
}

/// The text within balanced parentheses.
fn parenthesised(input: &str) -> Parsed<'_, &str> {
    let (inside, _) = char('(').parse(input)?;
    let mut depth = 1_usize;
    let closes = |c| {
        depth = depth + usize::from(c == '(') - usize::from(c == ')');
        depth == 0
    };
    let (arguments, rest) = inside.split_once(closes).ok_or(nom::Err::Error(()))?;
    Ok((rest, arguments))
}

impl Template {
    /// The template's statements, with `$(1)` and the like replaced.
    pub fn apply(&self, arguments: &str) -> Result<String, String> {
        if value::comma_list(arguments).count() < self.needed_arguments {
            return Err(format!("needs at least {} argument(s)", self.needed_arguments));
        }
        let mut statements = String::new();
        let mut rest = self.text.as_ref();
        while let Some(start) = rest.find("$(") {
            let (before, candidate) = rest.split_at(start);
            statements.push_str(before);
            match parameter(candidate) {
                Ok((after, (index, suffix, default))) => {
                    statements.push_str(&argument(arguments, index, suffix, default));
                    rest = after;
                }
                Err(_) => {
                    statements.push_str("$(");
                    rest = &candidate[2..];
                }
            }
        }
        Ok(statements + rest + "\n")
    }
}

/// `$(2+:default)`: an index, perhaps a suffix, perhaps a default.
fn parameter(input: &str) -> Parsed<'_, (usize, Option<char>, Option<&str>)> {
    let default = preceded(char(':'), recognize(many0_count(alt((group, is_not("()"))))));
    delimited(tag("$("), (usize, opt(one_of("?#+")), opt(default)), char(')')).parse(input)
}

fn argument(arguments: &str, index: usize, suffix: Option<char>, default: Option<&str>) -> String {
    let given = match (index, suffix) {
        (0, Some('#' | '+')) => return value::comma_list(arguments).count().to_string(),
        (0, _) => trim(arguments),
        (_, Some('#' | '+')) => (1..index).fold(arguments, |rest, _| after_first_argument(rest)),
        _ => value::comma_list(arguments).nth(index - 1).unwrap_or_default(),
    };
    match (trim(given), suffix) {
        (given, Some('?')) => u8::from(!given.is_empty()).to_string(),
        ("", _) => trim(default.unwrap_or_default()).to_owned(),
        (given, _) => given.to_owned(),
    }
}

fn after_first_argument(arguments: &str) -> &str {
    arguments.trim_start_matches(|c| c == ',' || is_blank(c)).split_once(',').map_or("", |(_, rest)| rest)
}
