//! The maps behind `userMap`.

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
#[derive(Clone, Debug, Default)]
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

/// One pattern, or a run of lines with plain keys.
#[derive(Clone, Debug)]
enum Rule {
    Names(HashMap<String, String>),
    Prefixes(BTreeMap<String, String>),
    Pattern(Regex, String),
}

impl UserMap {
    /// Reads a map. As in HTCondor a bad line is skipped; [`problems`](Self::problems) lists those.
    pub fn parse(text: impl AsRef<[u8]>) -> Self {
        Self::read(text.as_ref(), false)
    }

    /// Reads a map whose keys are prefixes. Within the map the longest that fits wins.
    pub fn parse_prefixes(text: impl AsRef<[u8]>) -> Self {
        Self::read(text.as_ref(), true)
    }

    fn read(text: &[u8], prefixes: bool) -> Self {
        let mut map = Self::default();
        for (index, line) in encoding_rs::UTF_8.decode(text).0.lines().enumerate() {
            if let Err(cause) = map.add(line, prefixes) {
                map.problems.push(UserMapProblem { line: index + 1, cause });
            }
        }
        map
    }

    fn add(&mut self, mut line: &str, prefixes: bool) -> Result<(), String> {
        let (method, _) = field(&mut line, false);
        if method.is_empty() || method.starts_with('#') {
            return Ok(());
        }
        if method == "@include" {
            return Err("@include is not followed".into());
        }
        let ((key, options), (result, _)) = (field(&mut line, !prefixes), field(&mut line, false));
        if key.is_empty() || result.is_empty() {
            return Err("expected a method, a key and a result".into());
        }
        let rules = self.methods.entry(method.to_ascii_lowercase()).or_default();
        match (options, rules.last_mut()) {
            (Some(options), _) => {
                let pattern = format!("{}{key}", if options.contains('U') { "(?U)" } else { "" });
                let regex = regex::compile(pattern.as_bytes(), options.as_bytes());
                rules.push(Rule::Pattern(regex.or(Err("the regular expression is not valid"))?, result));
            }
            (_, Some(Rule::Names(names))) => _ = names.entry(key).or_insert(result),
            (_, Some(Rule::Prefixes(prefixes))) => _ = prefixes.entry(key).or_insert(result),
            _ if prefixes => rules.push(Rule::Prefixes([(key, result)].into())),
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
            Self::Pattern(regex, result) => {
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
    let (mut text, mut characters) = (String::new(), template.chars());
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
        let word;
        (word, *line) = start.split_once([' ', '\t']).unwrap_or((start, ""));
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
