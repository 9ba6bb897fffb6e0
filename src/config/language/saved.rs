//! A configuration that `condor_config_val -summary` or `-dump` has printed, and somebody has saved.

use cedar::Version;

/// The heading may follow the command, if that was copied from a terminal.
const MOST_LINES_BEFORE_HEADING: usize = 3;

const KEYWORDS: [&str; 8] = ["use", "include", "if", "elif", "else", "endif", "warning", "error"];

/// Which option printed it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    /// Only the knobs that the site sets.
    Summary,
    /// The defaults too.
    Dump,
}

#[derive(Clone, Copy)]
pub struct Saved {
    pub listing: Listing,
    pub version: Option<Version>,
    /// The index of the heading's line.
    heading: usize,
}

impl Saved {
    pub fn recognize(text: &str) -> Option<Self> {
        let mut first_lines = text.lines().take(MOST_LINES_BEFORE_HEADING + 1).enumerate();
        first_lines.find_map(|(heading, line)| {
            let comment = line.trim().strip_prefix('#')?.trim_start();
            if let Some((_, version)) = comment.split_once("$CondorVersion:") {
                return Some(Self { listing: Listing::Summary, version: Version::parse(version), heading });
            }
            comment.starts_with("Configuration from ").then(|| {
                let version = text.lines().find_map(|line| line.strip_prefix("CONDOR_VERSION = "));
                Self { listing: Listing::Dump, version: version.and_then(Version::parse), heading }
            })
        })
    }

    /// The text as statements, with every line at its number.
    ///
    /// `-expand` and `-verbose` print a value of several lines with nothing to mark its further lines.
    pub fn statements(&self, text: &str) -> String {
        let mut lines: Vec<String> = Vec::new();
        let mut last_start = 0;
        let mut block_end: Option<String> = None;
        for (index, line) in text.lines().enumerate() {
            let trimmed = line.trim();
            if block_end.is_some() {
                block_end.take_if(|end| end == trimmed);
                lines.push(line.to_owned());
            } else if trimmed.is_empty() || index < self.heading && !is_statement(trimmed) {
                lines.push(String::new());
            } else if self.listing == Listing::Dump && !is_statement(trimmed) && !lines[last_start].ends_with('\\') {
                lines[last_start] += &format!(" {trimmed}");
                lines.push(String::new());
            } else {
                let block = trimmed.split_once("@=").filter(|(name, _)| is_name(name.trim_end()));
                block_end = block.map(|(_, tag)| format!("@{}", tag.trim()));
                last_start = index;
                lines.push(line.to_owned());
            }
        }
        lines.join("\n") + "\n"
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(super::is_name_character)
}

fn is_statement(line: &str) -> bool {
    let first_word = line.split([' ', '\t', ':']).next().unwrap_or_default();
    let is_assignment = line.split_once('=').is_some_and(|(name, value)| {
        is_name(name.trim_end_matches(['@', '+']).trim_end()) && !value.starts_with(['=', '?', '!'])
    });
    line.starts_with('#') || is_assignment || KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(first_word))
}
