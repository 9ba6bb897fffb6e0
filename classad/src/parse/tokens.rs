//! Blanks, names, literals and operators. Nothing here allocates, except to undo escapes.

use std::borrow::Cow;

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_till, take_until, take_while};
use nom::character::complete::{char, digit0, digit1, hex_digit1, one_of};
use nom::combinator::{opt, recognize};

use super::{Fault, Parsed, Syntax, fail};
use crate::{BinaryOp, Value};

/// C's `isspace`, which unlike Rust's includes the vertical tab.
#[inline]
pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

#[inline]
pub(crate) fn skip_spaces(mut input: &[u8]) -> &[u8] {
    while let [first, rest @ ..] = input
        && is_space(*first)
    {
        input = rest;
    }
    input
}

/// Skips white space and comments.
#[inline]
pub(crate) fn skip_blanks(input: &[u8]) -> &[u8] {
    let mut input = skip_spaces(input);
    while input.first() == Some(&b'/')
        && let Ok((rest, _)) = comment(input)
    {
        input = skip_spaces(rest);
    }
    input
}

fn comment(input: &[u8]) -> Parsed<'_, &[u8]> {
    let line = (tag("//"), take_till(|byte| byte == b'\n'));
    let block = (tag("/*"), take_until("*/"), tag("*/"));
    alt((recognize(line), recognize(block))).parse_complete(input)
}

#[inline]
fn is_word_byte(byte: u8) -> bool {
    // Names are most of the text of an expression, and a table is the quickest test.
    static IS_WORD_BYTE: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = 0u8;
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
            byte += 1;
        }
        table
    };
    IS_WORD_BYTE[usize::from(byte)]
}

/// Whether text can be written as a name without quotes, keywords aside.
pub(crate) fn is_word(text: &[u8]) -> bool {
    matches!(word(text), Ok(([], _)))
}

#[inline]
pub(crate) fn word(input: &[u8]) -> Parsed<'_, &[u8]> {
    match input.first() {
        Some(b'a'..=b'z' | b'A'..=b'Z' | b'_') => take_while(is_word_byte)(input),
        _ => fail(input, "a name"),
    }
}

#[inline]
pub(super) fn keyword_value(word: &[u8]) -> Option<Value> {
    match word.len() {
        4 if word.eq_ignore_ascii_case(b"true") => Some(Value::Boolean(true)),
        5 if word.eq_ignore_ascii_case(b"false") => Some(Value::Boolean(false)),
        5 if word.eq_ignore_ascii_case(b"error") => Some(Value::Error),
        9 if word.eq_ignore_ascii_case(b"undefined") => Some(Value::Undefined),
        _ => None,
    }
}

#[inline]
fn keyword_operator(word: &[u8]) -> Option<BinaryOp> {
    match word.len() {
        2 if word.eq_ignore_ascii_case(b"is") => Some(BinaryOp::Is),
        4 if word.eq_ignore_ascii_case(b"isnt") => Some(BinaryOp::Isnt),
        _ => None,
    }
}

#[inline]
pub(crate) fn is_keyword(word: &[u8]) -> bool {
    keyword_value(word).is_some() || keyword_operator(word).is_some()
}

/// A name, bare or in single quotes.
#[inline]
pub(super) fn identifier(input: &[u8], syntax: Syntax) -> Parsed<'_, Cow<'_, [u8]>> {
    if input.first() == Some(&b'\'') {
        return quoted(input, syntax);
    }
    let (rest, word) = word(input)?;
    if is_keyword(word) { fail(input, "a name") } else { Ok((rest, word.into())) }
}

/// Whether a number starts here, given that an operand is due: a `-` then belongs to the number.
#[inline]
pub(crate) fn starts_number(input: &[u8]) -> bool {
    matches!(input.strip_prefix(b"-").unwrap_or(input), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
}

pub(crate) fn number(input: &[u8]) -> Parsed<'_, Value> {
    let (rest, (minus, digits)) = (opt(char('-')), digit0).parse_complete(input)?;
    if matches!(rest.first(), Some(b'.' | b'e' | b'E')) {
        return real(input);
    }
    let hexadecimal = digits == b"0" && matches!(rest.first(), Some(b'x' | b'X'));
    let leading_zero = matches!(digits, [b'0', _, ..]);
    // HTCondor's check for other bases overlooks negative numbers, which it reads as decimal as far as it can.
    if hexadecimal && minus.is_some() {
        return hex_digit1(&rest[1..]).map(|(rest, _)| (rest, Value::Integer(0)));
    }
    if hexadecimal || leading_zero && (minus.is_none() || digits.iter().any(|&digit| digit > b'7')) {
        return fail(input, "a decimal number without a leading zero");
    }
    let negated = digits.iter().try_fold(0i64, |sum, digit| sum.checked_mul(10)?.checked_sub((digit - b'0').into()));
    let integer = if minus.is_some() { negated } else { negated.and_then(i64::checked_neg) };
    // One that does not fit is 0.
    Ok((rest, Value::Integer(integer.unwrap_or(0))))
}

fn real(input: &[u8]) -> Parsed<'_, Value> {
    let (mut rest, _) = (opt(char('-')), digit0).parse_complete(input)?;
    let lacks_digit = |error: nom::Err<Fault>| error.map(|fault| Fault { expected: "a digit", ..fault });
    if let [b'.', fraction @ ..] = rest {
        (rest, _) = digit1(fraction).map_err(lacks_digit)?;
    }
    if let [b'e' | b'E', exponent @ ..] = rest {
        (rest, _) = (opt(one_of("+-")), digit1).parse_complete(exponent).map_err(lacks_digit)?;
    }
    match str::from_utf8(&input[..input.len() - rest.len()]).ok().and_then(|text| text.parse().ok()) {
        Some(real) => Ok((rest, Value::Real(real))),
        None => fail(input, "a number"),
    }
}

/// The text between the quote that `input` starts with and its mate.
pub(super) fn quoted(input: &[u8], syntax: Syntax) -> Parsed<'_, Cow<'_, [u8]>> {
    let [quote, body @ ..] = input else { return fail(input, "a quote") };
    match syntax {
        Syntax::Old => old_quoted(body, *quote),
        Syntax::New => new_quoted(body, *quote),
    }
}

/// In old syntax a backslash escapes only a quote, and not even that at the end of a line.
fn old_quoted(body: &[u8], quote: u8) -> Parsed<'_, Cow<'_, [u8]>> {
    let mut unescaped = Vec::new();
    let mut input = body;
    loop {
        let end = memchr::memchr2(quote, 0, input).filter(|&end| input[end] == quote);
        let Some(end) = end else { return fail(&[], "a closing quote") };
        let piece = &input[..end];
        let rest = &input[end + 1..];
        match piece.strip_suffix(b"\\") {
            Some(piece) if !matches!(rest.first(), None | Some(b'\n' | 0)) => {
                unescaped.extend_from_slice(piece);
                unescaped.push(quote);
                input = rest;
            }
            _ if unescaped.is_empty() => return Ok((rest, piece.into())),
            _ => {
                unescaped.extend_from_slice(piece);
                return Ok((rest, unescaped.into()));
            }
        }
    }
}

fn new_quoted(mut input: &[u8], quote: u8) -> Parsed<'_, Cow<'_, [u8]>> {
    let mut text = Vec::new();
    loop {
        input = match input {
            [] | [0, ..] => return fail(input, "a closing quote"),
            [b'\\', rest @ ..] => {
                let (rest, byte) = escape(rest)?;
                text.push(byte);
                rest
            }
            [first, rest @ ..] if *first == quote => match skip_spaces(rest).strip_prefix(&[quote]) {
                Some(adjacent) => adjacent,
                None => return Ok((rest, text.into())),
            },
            [first, rest @ ..] => {
                text.push(*first);
                rest
            }
        };
    }
}

/// The letters that follow a backslash in new syntax, and the bytes that they stand for.
pub(crate) const ESCAPES: [(u8, u8); 8] =
    [(b'a', 7), (b'b', 8), (b't', 9), (b'n', 10), (b'v', 11), (b'f', 12), (b'r', 13), (b'\\', b'\\')];

/// What follows a backslash in new syntax.
pub(crate) fn escape(input: &[u8]) -> Parsed<'_, u8> {
    let [first, rest @ ..] = input else { return fail(input, "a closing quote") };
    let longest = if *first <= b'3' { 3 } else { 2 };
    let (rest, byte) = match input.iter().take(longest).take_while(|byte| matches!(byte, b'0'..=b'7')).count() {
        0 => (rest, ESCAPES.iter().find(|escape| escape.0 == *first).map_or(*first, |escape| escape.1)),
        digits => (&input[digits..], input[..digits].iter().fold(0, |byte, digit| byte * 8 + (digit - b'0'))),
    };
    if byte == 0 { fail(input, "a character other than NUL") } else { Ok((rest, byte)) }
}

/// An infix operator other than `?:`.
#[inline]
pub(super) fn binary_operator(input: &[u8]) -> Option<(&[u8], BinaryOp)> {
    let (length, op) = match input {
        [b'|', b'|', ..] => (2, BinaryOp::Or),
        [b'&', b'&', ..] => (2, BinaryOp::And),
        [b'|', ..] => (1, BinaryOp::BitOr),
        [b'^', ..] => (1, BinaryOp::BitXor),
        [b'&', ..] => (1, BinaryOp::BitAnd),
        [b'=', b'=', ..] => (2, BinaryOp::Equal),
        [b'!', b'=', ..] => (2, BinaryOp::NotEqual),
        [b'=', b'?', b'=', ..] => (3, BinaryOp::Is),
        [b'=', b'!', b'=', ..] => (3, BinaryOp::Isnt),
        [b'<', b'<', ..] => (2, BinaryOp::ShiftLeft),
        [b'<', b'=', ..] => (2, BinaryOp::LessOrEqual),
        [b'<', ..] => (1, BinaryOp::Less),
        [b'>', b'>', b'>', ..] => (3, BinaryOp::ShiftRightUnsigned),
        [b'>', b'>', ..] => (2, BinaryOp::ShiftRight),
        [b'>', b'=', ..] => (2, BinaryOp::GreaterOrEqual),
        [b'>', ..] => (1, BinaryOp::Greater),
        [b'+', ..] => (1, BinaryOp::Add),
        [b'-', ..] => (1, BinaryOp::Subtract),
        [b'*', ..] => (1, BinaryOp::Multiply),
        [b'/', ..] => (1, BinaryOp::Divide),
        [b'%', ..] => (1, BinaryOp::Modulus),
        [b'i' | b'I', ..] => return word(input).ok().and_then(|(rest, word)| Some((rest, keyword_operator(word)?))),
        _ => return None,
    };
    Some((&input[length..], op))
}

/// Whether old-syntax text is plainly a literal or a list of literals, and so sure to parse.
pub(crate) fn is_constant(text: &[u8]) -> bool {
    let rest = match text.strip_prefix(b"{") {
        Some(elements) => skip_constant_list(skip_spaces(elements)),
        None => skip_literal(text),
    };
    rest.is_some_and(|rest| skip_spaces(rest).is_empty())
}

fn skip_constant_list(mut input: &[u8]) -> Option<&[u8]> {
    if let Some(rest) = input.strip_prefix(b"}") {
        return Some(rest);
    }
    loop {
        input = match skip_spaces(skip_literal(input)?) {
            [b',', rest @ ..] => skip_spaces(rest),
            rest => return rest.strip_prefix(b"}"),
        };
    }
}

fn skip_literal(input: &[u8]) -> Option<&[u8]> {
    match input {
        [b'"', body @ ..] => Some(old_quoted(body, b'"').ok()?.0),
        _ if starts_number(input) => Some(number(input).ok()?.0),
        _ => word(input).ok().and_then(|(rest, word)| keyword_value(word).and(Some(rest))),
    }
}
