//! The functions that take a regular expression.

use pcre2::bytes::CaptureLocations;

use super::regex::{EmptyMatch, Search, SearchSteps};
use super::string_lists::items;
use super::{Answer, Arguments, Builtin, append, list, strict, string, string_or};
use crate::Value;

pub(super) static TABLE: &[Builtin] = &[
    Builtin::searching("regexp", 2..=3, regexp),
    Builtin::searching("regexpMember", 2..=3, member).on_list().stopping_at(|_| true),
    Builtin::searching("regexps", 3..=4, |a, steps| substitute(a, b"", steps)),
    Builtin::searching("replace", 3..=4, |a, steps| substitute(a, b"f", steps)),
    Builtin::searching("replaceAll", 3..=4, |a, steps| substitute(a, b"fg", steps)),
    Builtin::searching("stringList_regexpMember", 2..=4, string_list_member),
];

fn regexp(arguments: Arguments<'_>, steps: &mut SearchSteps) -> Answer {
    strict(arguments)?;
    let pattern = string(arguments[0])?;
    let subject = string(arguments[1])?;
    let letters = string_or(arguments, 2, b"")?;
    let mut search = Search::new(pattern, letters, EmptyMatch::Anywhere, subject.len(), steps).ok_or(Value::Error)?;
    Ok(search.is_match(subject, steps)?.into())
}

/// A bad pattern matches nothing here.
fn member(arguments: Arguments<'_>, steps: &mut SearchSteps) -> Answer {
    strict(arguments)?;
    let pattern = string(arguments[0])?;
    let elements = list(arguments[1])?;
    let letters = string_or(arguments, 2, b"")?;
    let bytes = elements.iter().filter_map(Value::as_bytes).map(|subject| subject.len() + 1).sum();
    let mut search = Search::new(pattern, letters, EmptyMatch::Anywhere, bytes, steps);
    let mut otherwise = Value::Boolean(false);
    for element in elements {
        if element.is_undefined() {
            otherwise = Value::Undefined;
            continue;
        }
        let subject = string(element)?;
        if let Some(search) = &mut search
            && search.is_match(subject, steps)?
        {
            return Ok(true.into());
        }
    }
    Ok(otherwise)
}

fn string_list_member(arguments: Arguments<'_>, steps: &mut SearchSteps) -> Answer {
    let pattern = string(arguments[0])?;
    let list = string(arguments[1])?;
    let separators = string_or(arguments, 2, b", ")?;
    let letters = string_or(arguments, 3, b"")?.to_ascii_lowercase();
    let mut search = Search::new(pattern, &letters, EmptyMatch::Anywhere, list.len(), steps).ok_or(Value::Error)?;
    let mut answer = Value::Undefined;
    for item in items(list, separators) {
        if search.is_match(item, steps)? {
            return Ok(true.into());
        }
        answer = false.into();
    }
    Ok(answer)
}

/// Gives the replacement for the first match, or with the option `g` for all. With `f` the unmatched text is kept.
fn substitute(arguments: Arguments<'_>, implied_letters: &[u8], steps: &mut SearchSteps) -> Answer {
    strict(arguments)?;
    let pattern = string(arguments[0])?;
    let text = string(arguments[1])?;
    let template = string(arguments[2])?;
    let letters = string_or(arguments, 3, b"")?;
    let has_option = |letter: u8| letters.contains(&letter) || implied_letters.contains(&letter);
    let keeps_unmatched = has_option(b'f');
    let replaces_all = has_option(b'g');
    let new_search = |empty_match, steps: &mut SearchSteps| {
        Search::new(pattern, letters, empty_match, text.len(), steps).ok_or(Value::Error)
    };
    let mut plain = new_search(EmptyMatch::Anywhere, steps)?;
    let mut advancing = None;
    let subject = plain.subject(text);
    let mut out = Vec::new();
    let mut position = 0;
    let mut after_empty_match = false;
    loop {
        // After an empty match only a longer one will do at the same place. Failing that, one byte is copied.
        let search = match &mut advancing {
            _ if !after_empty_match => &mut plain,
            Some(search) => search,
            none => none.insert(new_search(EmptyMatch::NotAtStart, steps)?),
        };
        match search.find(subject, position, steps)?.filter(|found| !after_empty_match || found.start == position) {
            Some(found) => {
                if keeps_unmatched {
                    append(&mut out, text.get(position..found.start).ok_or(Value::Error)?)?;
                }
                expand(template, text, search.groups(), &mut out)?;
                after_empty_match |= found.start == found.end;
                position = found.end;
            }
            None if after_empty_match && position < text.len() => {
                append(&mut out, &text[position..=position])?;
                position += 1;
                after_empty_match = false;
            }
            // HTCondor steps beyond the end, which PCRE2 refuses.
            None if after_empty_match => return Err(Value::Error),
            None => break,
        }
        if !replaces_all {
            break;
        }
    }
    if keeps_unmatched {
        append(&mut out, &text[position..])?;
    }
    Ok(Value::string(&out))
}

/// Writes a template with `\0` to `\9` filled in. A group after the last one that matched is an error.
fn expand(mut template: &[u8], subject: &[u8], groups: &CaptureLocations, out: &mut Vec<u8>) -> Result<(), Value> {
    loop {
        template = match template {
            [] => return Ok(()),
            [b'\\', digit @ b'0'..=b'9', rest @ ..] => {
                let group = usize::from(digit - b'0');
                if (group..groups.len()).all(|later| groups.get(later).is_none()) {
                    return Err(Value::Error);
                }
                append(out, groups.get(group).and_then(|(start, end)| subject.get(start..end)).unwrap_or_default())?;
                rest
            }
            [byte, rest @ ..] => {
                append(out, &[*byte])?;
                rest
            }
        };
    }
}
