//! Text to expressions.

mod grammar;
pub(crate) mod tokens;

use std::cell::RefCell;

pub(crate) use tokens::is_constant;

use crate::expr::Kind;
use crate::{BinaryOp, Expr, Name};
use grammar::Grammar;

/// The two syntaxes differ only in how quoted text is read.
#[derive(Clone, Copy)]
pub(crate) enum Syntax {
    Old,
    New,
}

/// How tightly `a ?: b` binds, which HTCondor has changed twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Elvis {
    /// Tighter than every other operator, as since 25.13: `5 ?: 2 + 10` is 15.
    #[default]
    Tight,
    /// Tightly as `?:`, and like the conditional as `? :`, as from 23.10 to 25.12.
    LooseIfSpaced,
    /// Like the conditional, as before 23.10: `5 ?: 2 + 10` is 5.
    Loose,
}

/// Why text is not an expression. It never quotes the text, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("syntax error{} at column {}: expected {expected}", attribute.as_ref().map(|name| format!(" in {name}")).unwrap_or_default(), offset + 1)]
pub struct ParseError {
    offset: usize,
    expected: &'static str,
    attribute: Option<Name>,
}

impl ParseError {
    pub(crate) fn new(offset: usize, expected: &'static str) -> Self {
        Self { offset, expected, attribute: None }
    }

    pub(crate) fn locate(error: nom::Err<Fault>, text: &[u8]) -> Self {
        match error {
            nom::Err::Error(fault) | nom::Err::Failure(fault) => {
                Self::new(text.len().saturating_sub(fault.remaining), fault.expected)
            }
            nom::Err::Incomplete(_) => Self::new(text.len(), "more text"),
        }
    }

    /// Places the error in an attribute's line, whose text begins at `start`.
    pub(crate) fn within(self, name: &Name, start: usize) -> Self {
        // What stands before the `=` of a garbled line may be anything.
        let attribute = tokens::is_word(name.as_str().as_bytes()).then(|| name.clone());
        Self { offset: self.offset + start, attribute, ..self }
    }

    /// The number of bytes before the error.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// What should have come there.
    pub fn expected(&self) -> &'static str {
        self.expected
    }

    /// The attribute whose line has the error.
    pub fn attribute(&self) -> Option<&Name> {
        self.attribute.as_ref()
    }
}

/// A syntax error while parsing is under way.
#[derive(Debug)]
pub(crate) struct Fault {
    /// The number of bytes after the error.
    remaining: usize,
    expected: &'static str,
}

impl nom::error::ParseError<&[u8]> for Fault {
    fn from_error_kind(input: &[u8], _: nom::error::ErrorKind) -> Self {
        Self { remaining: input.len(), expected: "an expression" }
    }

    fn append(_: &[u8], _: nom::error::ErrorKind, other: Self) -> Self {
        other
    }
}

pub(crate) type Parsed<'a, T> = nom::IResult<&'a [u8], T, Fault>;

pub(crate) fn fail<'a, T>(input: &[u8], expected: &'static str) -> Parsed<'a, T> {
    Err(nom::Err::Error(Fault { remaining: input.len(), expected }))
}

/// Parses the expression that `text` starts with, and gives what follows it.
fn prefix(text: &[u8], syntax: Syntax) -> Result<(&[u8], Expr), ParseError> {
    expression(text, syntax).map_err(|error| ParseError::locate(error, text))
}

fn expression(input: &[u8], syntax: Syntax) -> Parsed<'_, Expr> {
    Grammar::new(syntax).expression(input)
}

/// A record in new syntax, whatever follows it.
pub(crate) fn record(input: &[u8]) -> Parsed<'_, Expr> {
    Grammar::new(Syntax::New).primary(input)
}

/// Parses text that holds one expression.
pub(crate) fn whole(text: &[u8], syntax: Syntax) -> Result<Expr, ParseError> {
    let (rest, expr) = prefix(text, syntax)?;
    // HTCondor does not look beyond the end of `c ? a : b`, and configurations lean on that.
    if rest.is_empty() || matches!(expr.kind(), Kind::Conditional(..)) {
        return Ok(expr);
    }
    Err(ParseError::new(text.len() - rest.len(), "an operator or the end"))
}

/// As [`whole`] in old syntax, for a release in which `?:` may be a conditional without its middle.
pub(crate) fn whole_with(text: &[u8], elvis: Elvis) -> Result<Expr, ParseError> {
    let grammar = Grammar::new(Syntax::Old).with_elvis(elvis);
    let (rest, expr) = grammar.expression(text).map_err(|error| ParseError::locate(error, text))?;
    match expr.kind() {
        // The brackets keep its meaning when it is printed within another expression for that release.
        Kind::Binary(BinaryOp::Elvis, ..) if elvis != Elvis::Tight => Ok(Expr::new(Kind::Parentheses(expr))),
        Kind::Conditional(..) => Ok(expr),
        _ if rest.is_empty() => Ok(expr),
        _ => Err(ParseError::new(text.len() - rest.len(), "an operator or the end")),
    }
}

/// Parses old syntax and ignores trailing text, as HTCondor does with an attribute's line.
pub(crate) fn leading(text: &[u8]) -> Result<Expr, ParseError> {
    Ok(prefix(text, Syntax::Old)?.1)
}

const RECENT_NAMES: usize = 1024;

thread_local! {
    /// References to names met lately. Most expressions use the same few, which so need no memory of their own.
    static RECENT: RefCell<Vec<Option<Expr>>> = RefCell::new(vec![None; RECENT_NAMES]);
}

fn with_reference<T>(text: &[u8], take: impl FnOnce(&Expr, &Name) -> T) -> T {
    RECENT.with_borrow_mut(|recent| {
        let place = &mut recent[crate::name::hash(text) as usize % RECENT_NAMES];
        if let Some(expr) = place
            && let Kind::Reference(name) = expr.kind()
            && name.as_str().as_bytes() == text
        {
            return take(expr, name);
        }
        let name = Name::new(&String::from_utf8_lossy(text));
        take(place.insert(Expr::new(Kind::Reference(name.clone()))), &name)
    })
}

pub(crate) fn name(text: &[u8]) -> Name {
    with_reference(text, |_, name| name.clone())
}

fn reference(text: &[u8]) -> Expr {
    with_reference(text, |expr, _| expr.clone())
}
