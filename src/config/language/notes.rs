//! What a survey gathers while the sources are read.

use std::collections::BTreeSet;

use crate::config::ConfigError;

/// A file with more errors than this is no configuration.
const MOST_ERRORS: usize = 100;

#[derive(Clone, Default)]
pub struct Notes {
    pub errors: Vec<ConfigError>,
    /// An error ended the reading, so the values are not those that the daemon would get.
    pub is_cut_short: bool,
    /// In upper case.
    words: BTreeSet<String>,
    failures: usize,
}

impl Notes {
    /// Keeps an error, or gives it back if there have been too many to go on.
    pub fn keep(&mut self, error: ConfigError) -> Result<(), ConfigError> {
        self.failures += 1;
        if self.failures > MOST_ERRORS {
            return Err(error);
        }
        if !self.errors.contains(&error) {
            self.errors.push(error);
        }
        Ok(())
    }

    /// Keeps the error that ended the reading.
    pub fn end_with(&mut self, error: ConfigError) {
        self.errors.retain(|earlier| *earlier != error);
        self.errors.push(error);
        self.is_cut_short = true;
    }

    /// Notes the words of a line. One that the line starts with is being assigned, not used.
    pub fn hear(&mut self, line: &str) {
        let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.');
        let own = words.next().unwrap_or_default();
        let plain = own.split_once('.').map_or(own, |(_, plain)| plain);
        let others = words.filter(|word| !word.eq_ignore_ascii_case(own) && !word.eq_ignore_ascii_case(plain));
        self.words.extend(others.map(str::to_ascii_uppercase));
    }

    /// A word that ends in `_` is the start of a computed name, as in `$(QUOTA_$(SITE))`.
    pub fn mentions(&self, word: &str) -> bool {
        let word = word.to_ascii_uppercase();
        self.words.contains(&word) || word.match_indices('_').any(|(end, _)| self.words.contains(&word[..=end]))
    }
}
