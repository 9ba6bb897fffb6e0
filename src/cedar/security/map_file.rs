//! `CERTIFICATE_MAPFILE`: from the name that a method proves to an identity.

use std::path::{Path, PathBuf};

use pcre2::bytes::{Regex, RegexBuilder};

use super::Method;

const MAX_INCLUDE_DEPTH: usize = 8;

/// A map file that cannot be used. Going on without a line could give a peer the identity of a later one.
#[derive(Debug, thiserror::Error)]
pub enum MapFileError {
    /// The file or folder cannot be read.
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    /// A line is malformed.
    #[error("{0}, line {1}: {2}")]
    Line(PathBuf, usize, String),
}

/// Lines of `METHOD pattern identity`, of which the first that matches counts.
#[derive(Clone, Debug, Default)]
pub struct MapFile(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    method: Method,
    pattern: Pattern,
    identity: String,
}

#[derive(Clone, Debug)]
enum Pattern {
    Literal(String),
    Regex(Regex),
}

/// How the files are read.
#[derive(Clone, Copy)]
struct Reading<'a> {
    literal_patterns: bool,
    excluded_names: Option<&'a Regex>,
    depth: usize,
}

impl MapFile {
    /// With `literal_patterns` (`CERTIFICATE_MAPFILE_ASSUME_HASH_KEYS`), only `/.../` is a regular expression.
    pub fn load(path: &Path, literal_patterns: bool, excluded_names: Option<&Regex>) -> Result<Self, MapFileError> {
        let mut map = Self::default();
        crate::sys::as_root(|| map.include(path, Reading { literal_patterns, excluded_names, depth: 0 }))?;
        Ok(map)
    }

    fn include(&mut self, path: &Path, reading: Reading) -> Result<(), MapFileError> {
        let unreadable = |error| MapFileError::Unreadable(path.into(), error);
        if path.is_dir() {
            let files = super::credentials::files_in(path, reading.excluded_names).map_err(unreadable)?;
            return files.iter().try_for_each(|file| self.include(file, reading));
        }
        let bytes = std::fs::read(path).map_err(unreadable)?;
        for (index, line) in encoding_rs::UTF_8.decode(&bytes).0.lines().enumerate() {
            let malformed = |cause| MapFileError::Line(path.into(), index + 1, cause);
            let line = line.trim();
            if let Some(name) = line.strip_prefix("@include") {
                if reading.depth == MAX_INCLUDE_DEPTH {
                    return Err(malformed("the files include each other without end".into()));
                }
                let included = path.parent().unwrap_or(path).join(field(name).0);
                self.include(&included, Reading { depth: reading.depth + 1, ..reading })?;
            } else if !line.is_empty() && !line.starts_with('#') {
                self.0.extend(rule(line, reading.literal_patterns).map_err(malformed)?);
            }
        }
        Ok(())
    }

    /// The identity for a name, with `\1` to `\9` filled in.
    pub(super) fn identity(&self, method: Method, name: &str) -> Option<String> {
        self.0.iter().filter(|rule| rule.method == method).find_map(|rule| match &rule.pattern {
            Pattern::Literal(text) => (text == name).then(|| rule.identity.clone()),
            Pattern::Regex(regex) => {
                let groups = regex.captures(name.as_bytes()).ok()??;
                Some(substitute(&rule.identity, |index| groups.get(index).map(|group| group.as_bytes())))
            }
        })
    }
}

/// `None` for a method that we do not have: its lines can never apply.
fn rule(line: &str, literal_patterns: bool) -> Result<Option<Rule>, String> {
    let (method, rest) = field(line);
    let Some(method) = Method::parse(&method) else { return Ok(None) };
    let regex = |text: &str, caseless| {
        RegexBuilder::new().caseless(caseless).build(text).map(Pattern::Regex).map_err(|error| error.to_string())
    };
    let (pattern, rest) = match rest.trim_start().strip_prefix('/').filter(|_| literal_patterns) {
        Some(rest) => {
            let (text, rest) = delimited(rest, '/');
            let (flags, rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            (regex(&text, flags.contains('i'))?, rest)
        }
        None => match field(rest) {
            (text, rest) if literal_patterns => (Pattern::Literal(text), rest),
            (text, rest) => (regex(&text, false)?, rest),
        },
    };
    match field(rest).0 {
        identity if identity.is_empty() => Err("expected a method, a pattern and an identity".into()),
        identity => Ok(Some(Rule { method, pattern, identity })),
    }
}

/// The first word or quoted text, and what follows it.
fn field(text: &str) -> (String, &str) {
    let text = text.trim_start();
    match text.strip_prefix('"') {
        Some(rest) => delimited(rest, '"'),
        None => text.split_once(char::is_whitespace).map_or((text.into(), ""), |(word, rest)| (word.into(), rest)),
    }
}

/// The text up to `end`, and what follows. A backslash escapes only `end` and itself.
fn delimited(text: &str, end: char) -> (String, &str) {
    let (mut content, mut rest) = (String::new(), text.chars());
    while let Some(c) = rest.next().filter(|c| *c != end) {
        let escaped = if c == '\\' { rest.next() } else { None };
        if escaped != Some(end) && escaped != Some('\\') {
            content.push(c);
        }
        content.extend(escaped);
    }
    (content, rest.as_str())
}

fn substitute<'a>(template: &str, group: impl Fn(usize) -> Option<&'a [u8]>) -> String {
    let mut parts = template.split('\\');
    let mut text = String::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.chars().next().and_then(|c| c.to_digit(10)) {
            Some(index) => {
                text += &String::from_utf8_lossy(group(index as usize).unwrap_or_default());
                text += &part[1..];
            }
            None => text.extend(["\\", part]),
        }
    }
    text
}
