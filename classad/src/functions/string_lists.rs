//! Functions on strings that hold lists, such as `"a, b, c"`.

use foldhash::HashSet;

use super::convert::leading_real;
use super::{Answer, Arguments, Builtin, strict, string, string_or};
use crate::Value;
use crate::long_list::{LongList, Spelling};
use crate::parse::tokens::{is_space, skip_spaces};
use crate::value::truncate;

pub(super) static TABLE: &[Builtin] = &[
    Builtin::new("stringListSize", 1..=2, |a, _| Ok(items(string(a[0])?, string_or(a, 1, b", ")?).count().into())),
    Builtin::new("stringListSum", 1..=2, |a, _| {
        summarize(a, 0.0.into(), |numbers| numbers.iter().fold(0.0, |a, b| a + b))
    }),
    Builtin::new("stringListAvg", 1..=2, |a, _| {
        summarize(a, 0.0.into(), |numbers| numbers.iter().fold(0.0, |a, b| a + b) / numbers.len() as f64)
    }),
    // HTCondor starts from the largest and the smallest positive `float`.
    Builtin::new("stringListMin", 1..=2, |a, _| {
        summarize(a, Value::Undefined, |numbers| numbers.iter().copied().fold(f32::MAX.into(), f64::min))
    }),
    Builtin::new("stringListMax", 1..=2, |a, _| {
        summarize(a, Value::Undefined, |numbers| numbers.iter().copied().fold(f32::MIN_POSITIVE.into(), f64::max))
    }),
    Builtin::new("stringListMember", 2..=3, |a, _| member(a, Spelling::Exact, |a, b| a == b)),
    Builtin::new("stringListIMember", 2..=3, |a, _| member(a, Spelling::LowerCase, <[u8]>::eq_ignore_ascii_case)),
    Builtin::new("stringListSubsetMatch", 2..=3, |a, _| subset(a, Spelling::Exact)),
    Builtin::new("stringListISubsetMatch", 2..=3, |a, _| subset(a, Spelling::LowerCase)),
    Builtin::new("stringListsIntersect", 2..=3, |a, _| intersect(a)),
];

#[derive(Clone, Copy)]
pub(super) struct ByteSet([u64; 4]);

impl ByteSet {
    pub fn new(bytes: &[u8]) -> Self {
        let mut words = [0; 4];
        for byte in bytes {
            words[usize::from(byte / 64)] |= 1 << (byte % 64);
        }
        Self(words)
    }

    #[inline]
    pub fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 == 1
    }
}

fn fields<'a>(list: &'a [u8], separators: &[u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let separators = ByteSet::new(separators);
    list.split(move |&byte| separators.contains(byte)).filter(|field| !field.is_empty())
}

/// The items of a list: what lies between separators, trimmed, unless that is nothing.
pub(super) fn items<'a>(list: &'a [u8], separators: &[u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    fields(list, separators).filter_map(|field| {
        let last = field.iter().rposition(|&byte| !is_space(byte))?;
        Some(skip_spaces(&field[..=last]))
    })
}

/// The result is an integer if every item is written as one.
fn summarize(arguments: Arguments<'_>, of_nothing: Value, summary: fn(&[f64]) -> f64) -> Answer {
    let mut numbers = Vec::new();
    let mut whole = true;
    for item in items(string(arguments[0])?, string_or(arguments, 1, b", ")?) {
        numbers.push(leading_real(item).ok_or(Value::Error)?);
        whole &= item.iter().all(|byte| matches!(byte, b'+' | b'-' | b'0'..=b'9'));
    }
    Ok(match numbers[..] {
        [] => of_nothing,
        _ if whole => truncate(summary(&numbers)).into(),
        _ => summary(&numbers).into(),
    })
}

/// Two strings and the separators. Either string may be undefined, and is then empty.
fn lenient_arguments<'a>(arguments: Arguments<'a>) -> Result<[&'a [u8]; 3], Value> {
    let mut strings: [&[u8]; 3] = [b"", b"", b", \t\r\n"];
    for (text, argument) in strings.iter_mut().zip(arguments).filter(|(_, argument)| !argument.is_undefined()) {
        *text = string(argument)?;
    }
    if arguments[0].is_undefined() && arguments[1].is_undefined() { Err(Value::Undefined) } else { Ok(strings) }
}

fn member(arguments: Arguments<'_>, spelling: Spelling, equal: impl Fn(&[u8], &[u8]) -> bool) -> Answer {
    let [wanted, list, separators] = lenient_arguments(arguments)?;
    if let Some(long) = LongList::of(arguments[1], separators)
        && let Some(set) = long.set(spelling, items(list, separators))
    {
        return Ok(set.contains(wanted).into());
    }
    Ok(items(list, separators).any(|item| equal(item, wanted)).into())
}

/// The empty string is a subset of anything, but a string of separators is a subset of nothing.
fn subset(arguments: Arguments<'_>, spelling: Spelling) -> Answer {
    let [part, whole, separators] = lenient_arguments(arguments)?;
    let mut wanted = items(part, separators).peekable();
    if wanted.peek().is_none() {
        return Ok(part.is_empty().into());
    }
    if let Some(long) = LongList::of(arguments[1], separators)
        && let Some(set) = long.set(spelling, items(whole, separators))
    {
        return Ok(wanted.all(|item| set.contains(item)).into());
    }
    let whole: HashSet<_> = items(whole, separators).map(|item| spelling.of(item)).collect();
    Ok(wanted.all(|item| whole.contains(&spelling.of(item))).into())
}

/// Unlike the others, this one does not trim items.
fn intersect(arguments: Arguments<'_>) -> Answer {
    strict(arguments)?;
    let separators = match string_or(arguments, 2, b"")? {
        b"" => b", ",
        separators => separators,
    };
    let mut lists = [arguments[0], arguments[1]];
    lists.sort_by_key(|list| list.weight());
    let shorter = string(lists[0])?;
    let longer = string(lists[1])?;
    if let Some(long) = LongList::of(lists[1], separators)
        && let Some(set) = long.set(Spelling::Untrimmed, fields(longer, separators))
    {
        return Ok(fields(shorter, separators).any(|item| set.contains(item)).into());
    }
    let shorter: HashSet<_> = fields(shorter, separators).collect();
    Ok(fields(longer, separators).any(|item| shorter.contains(item)).into())
}
