//! Functions on strings and version numbers.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::convert::text;
use super::{Answer, Arguments, Builtin, Reads, append, defined, string, string_or};
use crate::Value;
use crate::long_list::LongList;
use crate::name::compare_ignoring_case;
use crate::parse::tokens::is_space;

pub(super) static TABLE: &[Builtin] = &[
    Builtin::new("strcat", 0..=usize::MAX, |a, _| concatenate(a)).on_text(),
    Builtin::new("join", 0..=usize::MAX, |a, _| join(a))
        .reading(|index, count| if count <= 2 && index + 1 == count { Reads::ElementsAsText } else { Reads::Text }),
    Builtin::new("substr", 2..=3, |a, _| substring(a)),
    Builtin::new("toUpper", 1..=1, |a, _| Ok(Value::string(&text(a[0])?.to_ascii_uppercase()))).on_text(),
    Builtin::new("toLower", 1..=1, |a, _| Ok(Value::string(&text(a[0])?.to_ascii_lowercase()))).on_text(),
    Builtin::new("strcmp", 2..=2, |a, _| on_two(a, |a, b| a.cmp(b) as i64)).on_text(),
    Builtin::new("stricmp", 2..=2, |a, _| on_two(a, |a, b| compare_ignoring_case(a, b) as i64)).on_text(),
    Builtin::new("split", 1..=2, |a, _| split(a)),
    Builtin::new("splitUserName", 1..=1, |a, _| Ok(split_at_sign(string(a[0])?, |name| [name, b""]))),
    Builtin::new("splitSlotName", 1..=1, |a, _| Ok(split_at_sign(string(a[0])?, |host| [b"", host]))),
    Builtin::new("versioncmp", 2..=2, |a, _| on_two(a, compare_versions)).on_text(),
    Builtin::new("versionLT", 2..=2, |a, _| on_two(a, |a, b| compare_versions(a, b) < 0)).on_text(),
    Builtin::new("versionLE", 2..=2, |a, _| on_two(a, |a, b| compare_versions(a, b) <= 0)).on_text(),
    Builtin::new("versionEQ", 2..=2, |a, _| on_two(a, |a, b| compare_versions(a, b) == 0)).on_text(),
    Builtin::new("versionGE", 2..=2, |a, _| on_two(a, |a, b| compare_versions(a, b) >= 0)).on_text(),
    Builtin::new("versionGT", 2..=2, |a, _| on_two(a, |a, b| compare_versions(a, b) > 0)).on_text(),
    Builtin::new("version_in_range", 3..=3, |a, _| version_in_range(a)).on_text(),
];

fn concatenate(arguments: Arguments<'_>) -> Answer {
    let mut joined = Vec::new();
    for argument in arguments {
        append(&mut joined, &text(argument)?)?;
    }
    Ok(Value::string(&joined))
}

fn join(arguments: Arguments<'_>) -> Answer {
    match arguments {
        [] => Ok("".into()),
        [Value::List(items)] => join_items(&"".into(), items.iter()),
        [separator, Value::List(items)] => join_items(separator, items.iter()),
        [separator, items @ ..] => join_items(separator, items.iter().copied()),
    }
}

/// Skips what is undefined, unless nothing else is left.
fn join_items<'a>(separator: &Value, items: impl Iterator<Item = &'a Value>) -> Answer {
    let mut skipped = separator.is_undefined();
    let mut taken = false;
    let separator = if skipped { Default::default() } else { text(separator)? };
    let mut joined = Vec::new();
    for item in items {
        if item.is_undefined() {
            skipped = true;
            continue;
        }
        if !joined.is_empty() {
            append(&mut joined, &separator)?;
        }
        append(&mut joined, &text(item)?)?;
        taken = true;
    }
    if skipped && !taken { Err(Value::Undefined) } else { Ok(Value::string(&joined)) }
}

/// A negative offset or length counts from the end.
fn substring(arguments: Arguments<'_>) -> Answer {
    fn position(value: &Value, length: usize) -> Result<usize, Value> {
        let &Value::Integer(integer) = value else { return Err(Value::Error) };
        let size = (integer as i32).unsigned_abs() as usize;
        Ok(if (integer as i32) < 0 { length.saturating_sub(size) } else { length.min(size) })
    }
    defined(arguments)?;
    let whole = string(arguments[0])?;
    let rest = &whole[position(arguments[1], whole.len())?..];
    let length = arguments.get(2).map_or(Ok(rest.len()), |length| position(length, rest.len()))?;
    Ok(Value::string(&rest[..length]))
}

fn on_two<T: Into<Value>>(arguments: Arguments<'_>, compare: impl Fn(&[u8], &[u8]) -> T) -> Answer {
    defined(arguments)?;
    Ok(compare(&text(arguments[0])?, &text(arguments[1])?).into())
}

fn split(arguments: Arguments<'_>) -> Answer {
    let whole = string(arguments[0])?;
    let separators = string_or(arguments, 1, b", \t")?;
    Ok(match LongList::of(arguments[0], separators) {
        Some(long) => long.split(|| fields(whole, separators)),
        None => fields(whole, separators),
    })
}

/// An empty field counts only before a separator that is not white space and repeats the last such one.
fn fields(whole: &[u8], separators: &[u8]) -> Value {
    let mut fields = SmallVec::<[&[u8]; 16]>::new();
    let mut start = 0;
    let mut last_mark = None;
    let separators = super::string_lists::ByteSet::new(separators);
    for (end, &byte) in whole.iter().enumerate().filter(|(_, byte)| separators.contains(**byte)) {
        if end > start || last_mark == Some(byte) {
            fields.push(&whole[start..end]);
        }
        if !is_space(byte) {
            last_mark = Some(byte);
        }
        start = end + 1;
    }
    if start < whole.len() {
        fields.push(&whole[start..]);
    }
    Value::List(fields.iter().map(|field| Value::string(field)).collect())
}

fn split_at_sign(whole: &[u8], without_sign: fn(&[u8]) -> [&[u8]; 2]) -> Value {
    let parts = memchr::memchr(b'@', whole).map_or_else(|| without_sign(whole), |at| [&whole[..at], &whole[at + 1..]]);
    Value::List(parts.map(Value::string).into())
}

fn version_in_range(arguments: Arguments<'_>) -> Answer {
    defined(&arguments[1..])?;
    let version = text(arguments[0]).or(Err(Value::Error))?;
    let lowest = text(arguments[1])?;
    let highest = text(arguments[2])?;
    Ok((compare_versions(&lowest, &version) <= 0 && compare_versions(&version, &highest) <= 0).into())
}

/// Orders text with runs of digits taken as numbers, and leading zeros as a fraction's.
///
/// The result is a difference of bytes or of counts of digits.
fn compare_versions(a: &[u8], b: &[u8]) -> i64 {
    let common = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let signed = |text: &[u8]| text.get(common).map_or(0, |&byte| i64::from(byte as i8));
    let by_byte = signed(a) - signed(b);
    let start = common - a[..common].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let a = DigitRun::new(&a[start..]);
    let b = DigitRun::new(&b[start..]);
    if by_byte == 0 || a.length == 0 || b.length == 0 {
        return by_byte;
    }
    match a.zeros.cmp(&b.zeros) {
        Ordering::Equal if a.zeros > 0 || a.length == b.length => by_byte,
        Ordering::Equal => a.length - b.length,
        _ => b.zeros - a.zeros,
    }
}

struct DigitRun {
    length: i64,
    /// Leading zeros. The last digit is never one.
    zeros: i64,
}

impl DigitRun {
    fn new(text: &[u8]) -> Self {
        let length = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let zeros = text.iter().take(length.saturating_sub(1)).take_while(|&&byte| byte == b'0').count();
        Self { length: length as i64, zeros: zeros as i64 }
    }
}
