//! What a pattern's text tells of the work of a search. Where that is unclear, the costlier case is assumed.

/// Quoting, comments and verbs, after which brackets and bars may not mean what they seem to.
const OBSCURE: [&str; 4] = ["\\Q", "\\c", "#", "(*"];
const POSSESSIVE: [&str; 3] = ["*+", "++", "}+"];
/// Groups that PCRE2 does not back-track into: atomic ones and assertions.
const ATOMIC: [&str; 7] = ["(?>", "(?=", "(?!", "(?<=", "(?<!", "(?*", "(*"];
const NAMED_BACK_REFERENCES: [&str; 3] = ["(?P=", "\\g", "\\k"];

pub(super) struct Outline {
    /// A search takes about one step for each, from each starting place.
    pub alternatives: usize,
    /// A match can start only where a line does.
    pub starts_lines: bool,
    /// `None` if one step may read on to the end of the subject.
    pub most_bytes_in_one_step: Option<usize>,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let has_any = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
        let has_back_reference = has_any(&NAMED_BACK_REFERENCES)
            || text.as_bytes().windows(2).any(|pair| matches!(pair, [b'\\', b'1'..=b'9']));
        // Otherwise PCRE2 counts a step for each byte of a repeat as it back-tracks.
        let reads_uncounted =
            has_back_reference || has_any(&POSSESSIVE) || has_atomic_repeat(text) || has_large_count(text);
        let longest_alternative = text.split('|').map(str::len).max().unwrap_or(0);
        Self {
            alternatives: text.split('|').count(),
            starts_lines: !has_back_reference && !has_any(&OBSCURE) && starts_lines(text.as_bytes()),
            most_bytes_in_one_step: (!reads_uncounted).then_some(longest_alternative),
        }
    }
}

fn has_atomic_repeat(text: &str) -> bool {
    let first_group = ATOMIC.iter().filter_map(|opening| text.find(opening)).min();
    first_group.is_some_and(|start| text[start..].contains(['*', '+', '{']))
}

/// Such as `x{5000}`.
fn has_large_count(text: &str) -> bool {
    text.split('{').skip(1).any(|rest| rest.trim_start().bytes().take_while(u8::is_ascii_digit).count() > 2)
}

/// Whether each outermost alternative begins with `^` or `.*`. PCRE2 tries those only at the start of a line.
fn starts_lines(text: &[u8]) -> bool {
    let begins_well = |alternative: &[u8]| alternative.starts_with(b"^") || alternative.starts_with(b".*");
    let text = text.strip_prefix(b"(?i)").unwrap_or(text);
    let text = within_one_group(text).unwrap_or(text);
    let mut bars = outermost(text).filter(|&position| text[position] == b'|');
    begins_well(text) && bars.all(|bar| begins_well(&text[bar + 1..]))
}

/// What is in the brackets, if the whole pattern is one plain group.
fn within_one_group(text: &[u8]) -> Option<&[u8]> {
    let inner = text.strip_prefix(b"(?:").or_else(|| text.strip_prefix(b"("))?;
    let end = outermost(inner).find(|&position| inner[position] == b')')?;
    (end + 1 == inner.len()).then(|| &inner[..end])
}

/// The positions of the bytes that are not escaped, in a class, or in a group that begins within `text`.
fn outermost(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut next = 0;
    let mut depth = 0;
    std::iter::from_fn(move || {
        loop {
            let position = next;
            next += 1;
            match text.get(position)? {
                b'\\' => next += 1,
                b'[' => next += length_of_class(&text[next..]),
                b'(' => depth += 1,
                b')' if depth > 0 => depth -= 1,
                _ if depth == 0 => return Some(position),
                _ => {}
            }
        }
    })
}

/// The length of what follows a class's `[`, with the closing `]`.
fn length_of_class(text: &[u8]) -> usize {
    let rest = text.strip_prefix(b"^").unwrap_or(text);
    let mut rest = rest.strip_prefix(b"]").unwrap_or(rest);
    loop {
        rest = match rest {
            [] => return text.len(),
            [b']', after @ ..] => return text.len() - after.len(),
            [b'[', b':', after @ ..] => {
                let name = after.iter().take_while(|byte| byte.is_ascii_lowercase() || **byte == b'^').count();
                after[name..].strip_prefix(b":]").unwrap_or(after)
            }
            [b'\\', _, after @ ..] | [_, after @ ..] => after,
        };
    }
}
