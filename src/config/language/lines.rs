//! Physical lines to logical lines: trimming, continuations and comments.

use std::iter::Enumerate;
use std::str::SplitInclusive;

use super::trim;

/// The logical lines of one source, with the number of the line on which each starts. Leaves out comments and blanks.
pub struct Lines<'a> {
    physical: Enumerate<SplitInclusive<'a, char>>,
    old_comments: bool,
    /// `#opt:strict` has been seen.
    pub strict: bool,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { physical: text.split_inclusive('\n').enumerate(), old_comments: false, strict: false }
    }

    fn join(&mut self) -> Option<(usize, String)> {
        let (index, mut physical) = self.physical.next()?;
        let mut line = String::new();
        while self.append(&mut line, physical) {
            let Some((_, next)) = self.physical.next() else { break };
            physical = next;
        }
        Some((index + 1, line))
    }

    /// Returns whether the logical line goes on.
    fn append(&self, line: &mut String, physical: &str) -> bool {
        // HTCondor takes a last line without LF as it is, and the other daemons must agree with us on every value.
        if !physical.ends_with('\n') {
            line.push_str(physical);
            return false;
        }
        let text = trim(physical);
        if self.old_comments || !text.starts_with('#') {
            line.push_str(text);
        } else if line.is_empty() {
            line.push_str(text);
            return false;
        } else {
            // Inside a continuation HTCondor keeps a comment's last character, whether it is a backslash or not.
            line.extend(text.chars().next_back());
        }
        let continues = line.ends_with('\\');
        if continues {
            line.pop();
        }
        continues
    }
}

impl Iterator for Lines<'_> {
    type Item = (usize, String);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (number, line) = self.join()?;
            if line.starts_with('#') {
                match line.to_ascii_lowercase().as_str() {
                    "#opt:oldcomment" => self.old_comments = true,
                    "#opt:newcomment" => self.old_comments = false,
                    "#opt:strict" => self.strict = true,
                    _ => {}
                }
            } else if !trim(&line).is_empty() {
                return Some((number, line));
            }
        }
    }
}
