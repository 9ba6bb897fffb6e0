//! HTCondor's map files: those behind `userMap`, and the one that gives peers their identities.

use std::collections::{BTreeMap, HashMap};

use pcre2::bytes::Regex;

use crate::functions::regex;

/// A map from names to text, in HTCondor's map file format.
///
/// Each line is `METHOD KEY RESULT`, where the method is usually `*`. A key is a name, or `/regexp/` with the
/// options `i` and `U`, whose groups the result may use as `\1`. Double quotes hold a field with spaces. The
/// first line that fits wins.
///
/// ```
/// let map = classad::UserMap::parse("* alice physics\n* /^cms([0-9]+)$/ pilot\\1\n");
/// assert_eq!(map.lookup("alice").as_deref(), Some("physics"));
/// assert_eq!(map.lookup("cms7").as_deref(), Some("pilot7"));
/// assert_eq!(map.lookup("bob"), None);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserMap {
    /// By method, in lower case.
    methods: HashMap<String, Vec<Rule>>,
    problems: Vec<UserMapProblem>,
}

/// A line of a map that was skipped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct UserMapProblem {
    /// The line's number, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub cause: String,
}

/// How the keys of a map are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapKeys {
    /// As names, but for those written `/regexp/`.
    Names,
    /// As prefixes.
    Prefixes,
    /// As regular expressions, without slashes or options.
    Patterns,
}

/// Why a line of a map gives no rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MapRuleError {
    /// A field is missing or empty.
    #[error("expected a method, a key and a result")]
    Incomplete,
    /// The key does not compile.
    #[error("the regular expression is not valid")]
    InvalidPattern,
}

/// One pattern, or a run of lines with plain keys.
#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Names(HashMap<String, String>),
    Prefixes(BTreeMap<String, String>),
    Pattern(Key, String),
}

/// A key that is a regular expression. Two are equal if they are written alike.
#[derive(Clone, Debug)]
struct Key {
    regex: Regex,
    options: String,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.regex.as_str() == other.regex.as_str() && self.options == other.options
    }
}

impl UserMap {
    /// Reads a map. As in HTCondor a bad line is skipped; [`problems`](Self::problems) lists those.
    pub fn parse(text: impl AsRef<[u8]>) -> Self {
        Self::read(text.as_ref(), MapKeys::Names)
    }

    /// Reads a map whose keys are prefixes. Within the map the longest that fits wins.
    pub fn parse_prefixes(text: impl AsRef<[u8]>) -> Self {
        Self::read(text.as_ref(), MapKeys::Prefixes)
    }

    fn read(text: &[u8], keys: MapKeys) -> Self {
        let mut map = Self::default();
        for (index, line) in encoding_rs::UTF_8.decode(text).0.lines().enumerate() {
            let cause = match Self::split_field(line) {
                (method, _) if method.is_empty() || method.starts_with('#') => None,
                (method, _) if method == "@include" => Some("@include is not followed".into()),
                (method, rest) => map.add_rule(&method, rest, keys).err().map(|error| error.to_string()),
            };
            map.problems.extend(cause.map(|cause| UserMapProblem { line: index + 1, cause }));
        }
        map
    }

    /// The first word or quoted text of a line, and the rest. With [`add_rule`](Self::add_rule) it serves a reader
    /// that follows `@include`, or has its own names for methods.
    pub fn split_field(mut line: &str) -> (String, &str) {
        (field(&mut line, false).0, line)
    }

    /// Adds a line after all others. `rest` is what follows its method.
    ///
    /// ```
    /// use classad::{MapKeys, UserMap};
    ///
    /// let mut map = UserMap::default();
    /// let (method, rest) = UserMap::split_field(r"SSL ^/CN=(.*) \1@site");
    /// map.add_rule(&method, rest, MapKeys::Patterns).unwrap();
    /// assert_eq!(map.lookup_method("ssl", "/CN=ann").as_deref(), Some("ann@site"));
    /// ```
    pub fn add_rule(&mut self, method: &str, mut rest: &str, keys: MapKeys) -> Result<(), MapRuleError> {
        let (key, options) = field(&mut rest, keys == MapKeys::Names);
        let (result, _) = field(&mut rest, false);
        if key.is_empty() || result.is_empty() {
            return Err(MapRuleError::Incomplete);
        }
        let options = if keys == MapKeys::Patterns { Some("") } else { options };
        let rules = self.methods.entry(method.to_ascii_lowercase()).or_default();
        match (options, rules.last_mut()) {
            (Some(options), _) => {
                let pattern = format!("{}{key}", if options.contains('U') { "(?U)" } else { "" });
                let regex = regex::compile(pattern.as_bytes(), options.as_bytes());
                let regex = regex.or(Err(MapRuleError::InvalidPattern))?;
                rules.push(Rule::Pattern(Key { regex, options: options.to_owned() }, result));
            }
            (_, Some(Rule::Names(names))) if keys == MapKeys::Names => _ = names.entry(key).or_insert(result),
            (_, Some(Rule::Prefixes(prefixes))) if keys == MapKeys::Prefixes => {
                _ = prefixes.entry(key).or_insert(result)
            }
            _ if keys == MapKeys::Prefixes => rules.push(Rule::Prefixes([(key, result)].into())),
            _ => rules.push(Rule::Names([(key, result)].into())),
        }
        Ok(())
    }

    /// The lines that were skipped.
    pub fn problems(&self) -> &[UserMapProblem] {
        &self.problems
    }

    /// What the lines with the method `*` make of `input`.
    pub fn lookup(&self, input: &str) -> Option<String> {
        self.lookup_method("*", input)
    }

    /// What the lines with the given method make of `input`.
    pub fn lookup_method(&self, method: &str, input: &str) -> Option<String> {
        self.methods.get(&method.to_ascii_lowercase())?.iter().find_map(|rule| rule.apply(input))
    }
}

impl Rule {
    fn apply(&self, input: &str) -> Option<String> {
        match self {
            Self::Names(names) => Some(fill(names.get(input)?, &[input.as_bytes()])),
            Self::Prefixes(prefixes) => {
                let (prefix, result) = prefixes.iter().rev().find(|(prefix, _)| input.starts_with(*prefix))?;
                Some(fill(result, &[prefix.as_bytes()]))
            }
            Self::Pattern(Key { regex, .. }, result) => {
                let captures = regex.captures(input.as_bytes()).ok()??;
                let last = (0..captures.len()).rfind(|&index| captures.get(index).is_some())?;
                let groups: Vec<_> =
                    (0..=last).map(|index| captures.get(index).map_or(&[][..], |group| group.as_bytes())).collect();
                Some(fill(result, &groups))
            }
        }
    }
}

/// Puts groups in the place of `\0` to `\9`. Any other backslash stays.
fn fill(template: &str, groups: &[&[u8]]) -> String {
    let mut text = String::new();
    let mut characters = template.chars();
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' { characters.next() } else { None };
        match escaped.and_then(|digit| groups.get(digit.to_digit(10)? as usize)) {
            Some(group) => text.push_str(&String::from_utf8_lossy(group)),
            None => text.extend([character].into_iter().chain(escaped)),
        }
    }
    text
}

/// Takes the next field off a line. If it is a pattern, its options come with it.
fn field<'a>(line: &mut &'a str, may_be_pattern: bool) -> (String, Option<&'a str>) {
    let start = line.trim_start_matches([' ', '\t']);
    let mut characters = start.chars();
    let Some(quote) = characters.next().filter(|&first| first == '"' || may_be_pattern && first == '/') else {
        let (word, rest) = start.split_once([' ', '\t']).unwrap_or((start, ""));
        *line = rest;
        return (word.to_owned(), None);
    };
    let mut text = String::new();
    while let Some(character) = characters.next().filter(|&character| character != quote) {
        match if character == '\\' { characters.next() } else { None } {
            Some(escaped) if escaped == quote || escaped == '\\' => text.push(escaped),
            escaped => text.extend([character].into_iter().chain(escaped)),
        }
    }
    let rest = characters.as_str();
    *line = if quote == '/' { rest.trim_start_matches(['i', 'U']) } else { rest };
    (text, (quote == '/').then(|| &rest[..rest.len() - line.len()]))
}
