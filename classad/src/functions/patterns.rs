//! Regular expressions: PCRE2, on bytes.

use std::cell::RefCell;
use std::fmt::Write;
use std::rc::Rc;

use foldhash::HashMap;
use pcre2::bytes::{CaptureLocations, Regex, RegexBuilder};

use super::string_lists::items;
use super::{Answer, Arguments, Builtin, append, list, strict, string, string_or};
use crate::Value;

/// What a search costs, so that one evaluation cannot make many that each run to [`LIMITS`].
const STEPS: usize = 200;

pub(super) static TABLE: &[Builtin] = &[
    Builtin::new("regexp", 2..=3, |a, _| regexp(a)).costing(STEPS),
    Builtin::new("regexpMember", 2..=3, |a, _| member(a)).on_list().stopping_at(|_| true).costing(STEPS),
    Builtin::new("regexps", 3..=4, |a, _| substitute(a, false, false)).costing(STEPS),
    Builtin::new("replace", 3..=4, |a, _| substitute(a, true, false)).costing(STEPS),
    Builtin::new("replaceAll", 3..=4, |a, _| substitute(a, true, true)).costing(STEPS),
    Builtin::new("stringList_regexpMember", 2..=4, |a, _| string_list_member(a)).costing(STEPS),
];

/// Bounds back-tracking, and its memory in KiB. A search that needs more gives `error`.
const LIMITS: &str = "(*LIMIT_MATCH=1000000)(*LIMIT_HEAP=65536)";
/// The compiled patterns that a thread keeps for each set of options. When there are more it starts again.
const MAX_CACHED: usize = 512;

/// A compiled pattern.
pub(crate) struct Pattern {
    text: String,
    options: Options,
    regex: Regex,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Options([bool; 4]);

type Cache = HashMap<Options, HashMap<Box<[u8]>, Option<Rc<Pattern>>>>;

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

impl Options {
    fn new(letters: &[u8]) -> Self {
        Self(b"imsx".map(|letter| letters.contains(&letter)))
    }

    fn compile(self, prefix: &str, text: &str) -> Result<Regex, pcre2::Error> {
        let [caseless, multi_line, dotall, extended] = self.0;
        let mut builder = RegexBuilder::new();
        builder.caseless(caseless).multi_line(multi_line).dotall(dotall).extended(extended);
        builder.build(&format!("{LIMITS}{prefix}{text}"))
    }
}

/// Compiles a pattern with the options `i`, `m`, `s` and `x`, as far as `letters` has them.
pub(crate) fn compile(text: &[u8], letters: &[u8]) -> Result<Regex, pcre2::Error> {
    Options::new(letters).compile("", &as_utf8(text))
}

/// The library takes a pattern as UTF-8, so other bytes go as escapes.
fn as_utf8(pattern: &[u8]) -> String {
    let mut text = String::with_capacity(pattern.len());
    for chunk in pattern.utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}

impl Pattern {
    /// The compiled pattern, or `None` if it is not valid.
    pub fn cached(text: &[u8], letters: &[u8]) -> Option<Rc<Self>> {
        let options = Options::new(letters);
        CACHE.with_borrow_mut(|cache| {
            let cache = cache.entry(options).or_default();
            if let Some(pattern) = cache.get(text) {
                return pattern.clone();
            }
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            let pattern =
                compile(text, letters).ok().map(|regex| Rc::new(Self { text: as_utf8(text), options, regex }));
            cache.insert(text.into(), pattern.clone());
            pattern
        })
    }

    fn is_match(&self, subject: &[u8]) -> Result<bool, Value> {
        self.regex.is_match(subject).or(Err(Value::Error))
    }

    /// Whether the pattern matches at least one byte.
    pub fn matches_some_of(&self, subject: &[u8]) -> bool {
        self.options.compile("(*NOTEMPTY)", &self.text).is_ok_and(|regex| regex.is_match(subject).unwrap_or(false))
    }
}

fn pattern(text: &Value, letters: &[u8]) -> Result<Rc<Pattern>, Value> {
    Pattern::cached(string(text)?, letters).ok_or(Value::Error)
}

fn regexp(arguments: Arguments<'_>) -> Answer {
    strict(arguments)?;
    Ok(pattern(arguments[0], string_or(arguments, 2, b"")?)?.is_match(string(arguments[1])?)?.into())
}

/// A bad pattern matches nothing here.
fn member(arguments: Arguments<'_>) -> Answer {
    strict(arguments)?;
    let pattern = Pattern::cached(string(arguments[0])?, string_or(arguments, 2, b"")?);
    let mut otherwise = Value::Boolean(false);
    for element in list(arguments[1])? {
        if element.is_undefined() {
            otherwise = Value::Undefined;
        } else if let (subject, Some(pattern)) = (string(element)?, &pattern)
            && pattern.is_match(subject)?
        {
            return Ok(true.into());
        }
    }
    Ok(otherwise)
}

fn string_list_member(arguments: Arguments<'_>) -> Answer {
    let pattern = pattern(arguments[0], &string_or(arguments, 3, b"")?.to_ascii_lowercase())?;
    let mut answer = Value::Undefined;
    for item in items(string(arguments[1])?, string_or(arguments, 2, b", ")?) {
        if pattern.is_match(item)? {
            return Ok(true.into());
        }
        answer = false.into();
    }
    Ok(answer)
}

/// Gives the replacement for the first match or for `all`, within the unmatched text if it is to be `kept`.
fn substitute(arguments: Arguments<'_>, kept: bool, all: bool) -> Answer {
    strict(arguments)?;
    let (subject, template, letters) = (string(arguments[1])?, string(arguments[2])?, string_or(arguments, 3, b"")?);
    let (kept, all) = (kept || letters.contains(&b'f'), all || letters.contains(&b'g'));
    let pattern = pattern(arguments[0], letters)?;
    let mut groups = pattern.regex.capture_locations();
    let (mut out, mut position, mut advancing) = (Vec::new(), 0, None);
    let mut after_empty_match = false;
    loop {
        // After an empty match only a longer one will do at the same place. Failing that, one byte is copied.
        let regex = match &mut advancing {
            _ if !after_empty_match => &pattern.regex,
            Some(regex) => &*regex,
            none => none.insert(pattern.options.compile("(*NOTEMPTY_ATSTART)", &pattern.text).or(Err(Value::Error))?),
        };
        let found = regex.captures_read_at(&mut groups, subject, position).or(Err(Value::Error))?;
        match found.filter(|found| !after_empty_match || found.start() == position) {
            Some(found) => {
                append(&mut out, if kept { subject.get(position..found.start()).ok_or(Value::Error)? } else { b"" })?;
                expand(template, subject, &groups, &mut out)?;
                after_empty_match |= found.start() == found.end();
                position = found.end();
            }
            None if after_empty_match && position < subject.len() => {
                append(&mut out, &subject[position..=position])?;
                (position, after_empty_match) = (position + 1, false);
            }
            // HTCondor steps beyond the end, which PCRE2 refuses.
            None if after_empty_match => return Err(Value::Error),
            None => break,
        }
        if !all {
            break;
        }
    }
    append(&mut out, if kept { &subject[position..] } else { b"" })?;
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
