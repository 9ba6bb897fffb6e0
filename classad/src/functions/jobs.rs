//! Functions on users, and on the arguments and environments of jobs.

use std::collections::BTreeMap;

use super::string_lists::items;
use super::{Answer, Arguments, Builtin, Reads, append, defined, list, string};
use crate::{Context, Value};

pub(super) static TABLE: &[Builtin] = &[
    Builtin::new("argsToList", 1..=2, |a, _| args_to_list(a)),
    Builtin::new("listToArgs", 1..=2, |a, _| list_to_args(a))
        .reading(|index, _| if index == 0 { Reads::Elements } else { Reads::Shape }),
    Builtin::new("envV1ToV2", 1..=1, |a, _| env_v1_to_v2(a)),
    Builtin::new("mergeEnvironment", 0..=usize::MAX, |a, _| merge_environment(a)),
    Builtin::new("userHome", 1..=2, user_home).costing(1000),
    Builtin::new("userMap", 2..=4, user_map)
        .reading(|index, _| if index == 3 { Reads::Everything } else { Reads::Shape }),
];

fn is_blank(byte: &u8) -> bool {
    b" \t\r\n".contains(byte)
}

/// Version 1 of the syntax for arguments has no quoting. Version 2, the default, has single quotes.
fn has_quoting(version: Option<&&Value>) -> Result<bool, Value> {
    match version {
        Some(Value::Integer(1)) => Ok(false),
        Some(Value::Integer(2)) | None => Ok(true),
        _ => Err(Value::Error),
    }
}

fn split_words(mut text: &[u8], quoting: bool) -> Result<Vec<Vec<u8>>, Value> {
    let mut words = Vec::new();
    let mut word = None::<Vec<u8>>;
    let mut quoted = false;
    while let [byte, rest @ ..] = text {
        text = rest;
        match byte {
            b'\'' if quoted && rest.starts_with(b"'") => {
                word.get_or_insert_default().push(*byte);
                text = &rest[1..];
            }
            b'\'' if quoting => {
                word.get_or_insert_default();
                quoted = !quoted;
            }
            _ if !quoted && is_blank(byte) => words.extend(word.take()),
            _ => word.get_or_insert_default().push(*byte),
        }
    }
    words.extend(word);
    if quoted { Err(Value::Error) } else { Ok(words) }
}

/// Quotes only the runs of bytes that need it.
fn join_words<'a>(words: impl IntoIterator<Item = &'a [u8]>, quoting: bool) -> Answer {
    let needs_quotes = |byte: &u8| is_blank(byte) || quoting && *byte == b'\'';
    let mut text = Vec::new();
    for word in words {
        if !text.is_empty() {
            text.push(b' ');
        }
        if quoting && word.is_empty() {
            text.extend(b"''");
        }
        for run in word.chunk_by(|a, b| needs_quotes(a) == needs_quotes(b)) {
            match (needs_quotes(&run[0]), quoting) {
                (false, _) => append(&mut text, run)?,
                (true, false) => return Err(Value::Error),
                (true, true) => {
                    let doubled = run.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&b"''"[..]);
                    append(&mut text, &[b"'", &doubled[..], b"'"].concat())?;
                }
            }
        }
    }
    Ok(Value::string(&text))
}

fn args_to_list(arguments: Arguments<'_>) -> Answer {
    let words = split_words(string(arguments[0])?, has_quoting(arguments.get(1))?)?;
    Ok(Value::List(words.iter().map(|word| Value::string(word)).collect()))
}

fn list_to_args(arguments: Arguments<'_>) -> Answer {
    let words: Vec<_> = list(arguments[0])?.iter().map(string).collect::<Result<_, _>>()?;
    join_words(words, has_quoting(arguments.get(1))?)
}

/// Writes `NAME=value` settings in version 2, sorted by name. The last for a name wins.
fn environment<'a>(settings: impl Iterator<Item = &'a [u8]>) -> Answer {
    let mut by_name = BTreeMap::new();
    for setting in settings {
        let name = match memchr::memchr(b'=', setting) {
            Some(end @ 1..) => &setting[..end],
            // A `$$(…)` macro may yet expand to a setting.
            None if memchr::memmem::find(setting, b"$$").is_some() => setting,
            _ => return Err(Value::Error),
        };
        by_name.insert(name, setting);
    }
    join_words(by_name.into_values(), true)
}

fn env_v1_to_v2(arguments: Arguments<'_>) -> Answer {
    defined(arguments)?;
    let (separator, text) = match string(arguments[0])? {
        [first, rest @ ..] if OWN_SEPARATORS.contains(first) => (*first, rest),
        text => (b';', text),
    };
    let settings = text.split(|&byte| byte == separator || byte == b'\n').map(<[u8]>::trim_ascii_start);
    environment(settings.filter(|setting| !setting.is_empty()))
}

/// An environment in version 1 may name its separator by starting with it.
const OWN_SEPARATORS: &[u8] = b"!#$%&*+,-/:;<>?@^`|~\x1F";

fn merge_environment(arguments: Arguments<'_>) -> Answer {
    let mut settings = Vec::new();
    for argument in arguments.iter().filter(|argument| !argument.is_undefined()) {
        settings.extend(split_words(string(argument)?, true)?);
    }
    environment(settings.iter().map(Vec::as_slice))
}

fn user_home(arguments: Arguments<'_>, context: &dyn Context) -> Answer {
    let (home, failure) = match arguments[0] {
        Value::String(user) => (context.user_home(&user.to_string_lossy()), Value::Undefined),
        Value::Undefined => (None, Value::Undefined),
        _ => (None, Value::Error),
    };
    let default = arguments.get(1).filter(|default| default.as_bytes().is_some_and(|text| !text.is_empty()));
    home.map(Value::from).or(default.copied().cloned()).ok_or(failure)
}

/// With a third argument, one item of what the map gives: that one if it is there, else the first.
fn user_map(arguments: Arguments<'_>, context: &dyn Context) -> Answer {
    let default = || arguments.get(3).map_or(Value::Undefined, |&default| default.clone());
    let mapped = match (arguments[0], arguments[1]) {
        (Value::String(map), Value::String(user)) => context.user_map(&map.to_string_lossy(), &user.to_string_lossy()),
        (Value::Error, _) | (_, Value::Error) => return Err(Value::Error),
        _ => None,
    };
    let Some(mapped) = mapped else { return Ok(default()) };
    let Some(preferred) = arguments.get(2) else { return Ok(mapped.into()) };
    let choices = || items(mapped.as_bytes(), b",");
    let preferred = preferred.as_bytes().and_then(|wanted| choices().find(|item| item.eq_ignore_ascii_case(wanted)));
    Ok(preferred.or_else(|| choices().next()).map_or_else(default, Value::string))
}
