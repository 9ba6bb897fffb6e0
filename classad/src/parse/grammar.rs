//! The grammar of expressions. Every rule leaves the input after the blanks that follow what it read.

use std::sync::Arc;

use nom::Parser;
use nom::character::complete::char;

use super::tokens::{self, skip_blanks, skip_spaces};
use super::{Elvis, Fault, Parsed, Syntax, fail};
use crate::expr::{Call, Kind};
use crate::functions::Callee;
use crate::{Attribute, BinaryOp, Expr, Name, UnaryOp, Value, calendar, stack};

/// HTCondor's limit. It counts expressions, unary expressions and postfix expressions, so a bracket costs three.
const MAX_NESTING: u32 = 500;
/// Chains of operators do not nest, but still make a deep tree, which takes memory to walk.
const MAX_HEIGHT: u32 = 20_000;

#[derive(Clone, Copy)]
pub(super) struct Grammar {
    syntax: Syntax,
    elvis: Elvis,
    nesting: u32,
}

#[inline]
fn punctuation<'a>(input: &'a [u8], symbol: char, expected: &'static str) -> Parsed<'a, ()> {
    let (rest, _) =
        char(symbol).parse_complete(input).map_err(|error| error.map(|fault| Fault { expected, ..fault }))?;
    Ok((skip_blanks(rest), ()))
}

#[inline]
fn node(rest: &[u8], kind: Kind) -> Parsed<'_, Expr> {
    let expr = Expr::new(kind);
    if expr.height() > MAX_HEIGHT { fail(rest, "a shorter chain of operators") } else { Ok((rest, expr)) }
}

fn literal(rest: &[u8], value: Value) -> (&[u8], Expr) {
    (skip_blanks(rest), value.into())
}

impl Grammar {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, elvis: Elvis::Tight, nesting: 0 }
    }

    pub fn with_elvis(self, elvis: Elvis) -> Self {
        Self { elvis, ..self }
    }

    /// Whether what follows a `?` makes it the `?:` that binds tightly.
    fn is_tight_elvis(self, rest: &[u8]) -> bool {
        match self.elvis {
            Elvis::Tight => skip_spaces(rest).starts_with(b":"),
            Elvis::LooseIfSpaced => rest.starts_with(b":"),
            Elvis::Loose => false,
        }
    }

    #[inline]
    fn nested(self, input: &[u8]) -> Result<Self, nom::Err<Fault>> {
        if self.nesting < MAX_NESTING {
            return Ok(Self { nesting: self.nesting + 1, ..self });
        }
        Err(nom::Err::Failure(Fault { remaining: input.len(), expected: "less deep nesting" }))
    }

    pub fn expression(self, input: &[u8]) -> Parsed<'_, Expr> {
        let inner = self.nested(input)?;
        if self.nesting < 8 { inner.conditional(input) } else { stack::with_room(|| inner.conditional(input)) }
    }

    fn conditional(self, input: &[u8]) -> Parsed<'_, Expr> {
        let (rest, condition) = self.binary(skip_blanks(input), 1)?;
        let [b'?', rest @ ..] = rest else { return Ok((rest, condition)) };
        if self.elvis != Elvis::Tight
            && let [b':', rest @ ..] = skip_blanks(rest)
        {
            let (rest, fallback) = self.expression(rest)?;
            return node(rest, Kind::Binary(BinaryOp::Elvis, condition, fallback));
        }
        let (rest, yes) = self.expression(rest)?;
        let (rest, ()) = punctuation(rest, ':', "`:`")?;
        let (rest, no) = self.expression(rest)?;
        node(rest, Kind::Conditional(condition, yes, no))
    }

    /// Operands joined by operators that bind at least as tightly as `loosest`.
    fn binary(self, input: &[u8], loosest: u8) -> Parsed<'_, Expr> {
        let (mut input, mut left) = self.unary(input)?;
        while let Some((rest, op)) = tokens::binary_operator(input).filter(|(_, op)| op.precedence() >= loosest) {
            let (rest, right) = self.binary(skip_blanks(rest), op.precedence() + 1)?;
            (input, left) = node(rest, Kind::Binary(op, left, right))?;
        }
        Ok((input, left))
    }

    fn unary(self, input: &[u8]) -> Parsed<'_, Expr> {
        let inner = self.nested(input)?;
        let op = match input.first() {
            Some(b'!') => UnaryOp::Not,
            Some(b'~') => UnaryOp::BitNot,
            Some(b'+') => UnaryOp::Plus,
            Some(b'-') if !tokens::starts_number(input) => UnaryOp::Minus,
            _ => return inner.postfix(input),
        };
        let (rest, operand) = stack::at_depth(self.nesting, || inner.unary(skip_blanks(&input[1..])))?;
        node(rest, Kind::Unary(op, operand))
    }

    fn postfix(self, input: &[u8]) -> Parsed<'_, Expr> {
        let inner = self.nested(input)?;
        let (mut input, mut base) = inner.primary(input)?;
        loop {
            (input, base) = match input {
                [b'.', ..] if !tokens::starts_number(input) => {
                    let (rest, name) = inner.selector(input)?;
                    node(rest, Kind::Select(base, name))?
                }
                [b'[', rest @ ..] => {
                    let (rest, index) = inner.expression(rest)?;
                    node(punctuation(rest, ']', "`]`")?.0, Kind::Binary(BinaryOp::Subscript, base, index))?
                }
                [b'?', rest @ ..] if self.is_tight_elvis(rest) => {
                    let rest = skip_blanks(&skip_spaces(rest)[1..]);
                    let (rest, fallback) = stack::at_depth(self.nesting, || inner.postfix(rest))?;
                    node(rest, Kind::Binary(BinaryOp::Elvis, base, fallback))?
                }
                _ => return Ok((input, base)),
            };
        }
    }

    pub fn primary(self, input: &[u8]) -> Parsed<'_, Expr> {
        match input {
            [b'(', rest @ ..] => {
                let (rest, inner) = self.expression(rest)?;
                node(punctuation(rest, ')', "`)`")?.0, Kind::Parentheses(inner))
            }
            [b'{', rest @ ..] => {
                let (rest, elements) = self.sequence(rest, b",", b'}', "`,` or `}`")?;
                Ok((rest, Expr::list(elements)))
            }
            [b'[', rest @ ..] => self.record(skip_blanks(rest)),
            [b'"', ..] => tokens::quoted(input, self.syntax).map(|(rest, text)| literal(rest, Value::string(&text))),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'\'', ..] => self.named(input),
            _ if tokens::starts_number(input) => tokens::number(input).map(|(rest, value)| literal(rest, value)),
            [b'.', ..] => self.selector(input).and_then(|(rest, name)| node(rest, Kind::Absolute(name))),
            _ => fail(input, "an expression"),
        }
    }

    /// A keyword, a reference or a call.
    fn named(self, input: &[u8]) -> Parsed<'_, Expr> {
        let Ok((rest, text)) = tokens::identifier(input, self.syntax) else {
            let keyword = tokens::word(input).ok().and_then(|(rest, word)| Some((rest, tokens::keyword_value(word)?)));
            return keyword.map_or_else(|| fail(input, "an expression"), |(rest, value)| Ok(literal(rest, value)));
        };
        match skip_blanks(rest) {
            [b'(', rest @ ..] => self.call(super::name(&text), rest),
            rest => Ok((rest, super::reference(&text))),
        }
    }

    fn call(self, name: Name, input: &[u8]) -> Parsed<'_, Expr> {
        let (rest, arguments) = self.sequence(input, b",;", b')', "`,` or `)`")?;
        if let [argument] = &arguments[..]
            && let Some(text) = argument.as_literal().and_then(Value::as_bytes)
        {
            // These two are how times are written, so they are literals.
            if name.as_str().eq_ignore_ascii_case("absTime") {
                return calendar::parse_moment(text)
                    .map_or_else(|| fail(input, "a date"), |time| Ok((rest, time.into())));
            }
            if name.as_str().eq_ignore_ascii_case("relTime") {
                let Some(seconds) = calendar::parse_duration(text) else { return fail(input, "a duration") };
                return node(rest, Kind::Duration(seconds));
            }
        }
        node(rest, Kind::Call(Box::new(Call { callee: Callee::named(&name), name, arguments })))
    }

    /// `.name`. HTCondor also takes two dots.
    fn selector(self, input: &[u8]) -> Parsed<'_, Name> {
        self.name(skip_blanks(input.strip_prefix(b"..").unwrap_or(&input[1..])))
    }

    fn name(self, input: &[u8]) -> Parsed<'_, Name> {
        let (rest, text) = tokens::identifier(input, self.syntax)?;
        Ok((skip_blanks(rest), super::name(&text)))
    }

    /// Expressions up to a closing bracket.
    fn sequence<'a>(
        self,
        input: &'a [u8],
        separators: &[u8],
        close: u8,
        expected: &'static str,
    ) -> Parsed<'a, Vec<Expr>> {
        let mut input = skip_blanks(input);
        let mut items = Vec::new();
        if let Some(rest) = input.strip_prefix(&[close]) {
            return Ok((skip_blanks(rest), items));
        }
        loop {
            let (rest, item) = self.expression(input)?;
            items.push(item);
            input = match rest {
                [first, rest @ ..] if separators.contains(first) => rest,
                [first, rest @ ..] if *first == close => return Ok((skip_blanks(rest), items)),
                _ => return fail(rest, expected),
            };
        }
    }

    fn record(self, mut input: &[u8]) -> Parsed<'_, Expr> {
        let mut attributes = Vec::new();
        while input.first() != Some(&b']') {
            let (rest, name) = self.name(skip_semicolons(input))?;
            if name.as_str().is_empty() {
                return fail(input, "a name");
            }
            let (rest, expr) = self.expression(punctuation(rest, '=', "`=`")?.0)?;
            attributes.push(Attribute::new(name, expr));
            if !matches!(rest.first(), Some(b';' | b']')) {
                return fail(rest, "`;` or `]`");
            }
            input = skip_semicolons(rest);
        }
        node(skip_blanks(&input[1..]), Kind::Record(Arc::new(attributes.into_iter().collect())))
    }
}

fn skip_semicolons(mut input: &[u8]) -> &[u8] {
    while let [b';', rest @ ..] = input {
        input = skip_blanks(rest);
    }
    input
}
