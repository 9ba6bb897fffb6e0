//! A knob's text and its origin: the site's assignment, else the release's default, else one of `knobs/defaults.rs`.

use super::knobs::defaults::{self, Implied};
use super::{Config, ConfigError, Origin, Place};

/// No default refers to another through more knobs than this.
const LONGEST_CHAIN: usize = 8;

impl Config {
    /// The knob's value with its macros expanded.
    pub fn string(&self, knob: &str) -> Result<Option<String>, ConfigError> {
        self.note_asked(knob);
        let value = self.loaded.table.value(knob)?.filter(|_| !self.is_overruled(knob));
        if value.is_some() {
            return Ok(value);
        }
        match defaults::implied(self, knob) {
            Some(Implied::Text(text)) => Ok(Some(text)),
            Some(Implied::SameAs(other)) => self.string_or_default(&other),
            None => Ok(None),
        }
    }

    /// As [`Self::string`], but an empty knob has its default. If that is another knob, the same goes for that one.
    pub(super) fn string_or_default(&self, knob: &str) -> Result<Option<String>, ConfigError> {
        let mut knob = knob;
        for _ in 0..LONGEST_CHAIN {
            let value = self.string(knob)?;
            let Some(default) = self.release().default(knob).filter(|_| value.is_none()) else { return Ok(value) };
            let expanded = self.expand(&default.raw)?;
            if !expanded.is_empty() {
                return Ok(Some(expanded));
            }
            match default.raw.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')')) {
                Some(other) => knob = other,
                None => break,
            }
        }
        Ok(None)
    }

    /// Whether the knob has its release's default, and that does not apply here.
    fn is_overruled(&self, knob: &str) -> bool {
        defaults::overrules_release(knob)
            && self.loaded.table.find(knob).is_some_and(|origin| origin.place == Place::Default)
    }

    /// Expands the macros in any text.
    pub fn expand(&self, text: &str) -> Result<String, ConfigError> {
        self.loaded.table.expand(text).map_err(|cause| ConfigError::Source(format!("cannot expand {text:?}: {cause}")))
    }

    /// Every name that is assigned or has a default, sorted. One with this daemon's prefix is also listed
    /// without it.
    pub fn names(&self) -> Vec<String> {
        let implied = defaults::names().filter(|name| !self.is_macro(name));
        let mut names = self.loaded.table.names();
        names.extend(implied.map(str::to_owned));
        names.sort_by_cached_key(|name| name.to_ascii_uppercase());
        names
    }

    /// The assignment or default in force, even an empty one.
    pub fn origin(&self, knob: &str) -> Option<Origin> {
        let written = self.loaded.table.find(knob).filter(|_| !self.is_overruled(knob)).cloned();
        written.or_else(|| Some(Origin { name: knob.to_owned(), raw: self.raw_default(knob)?, place: Place::Default }))
    }

    /// Whether `$(NAME)` finds an assignment or a default. Some defaults apply only to the knob itself.
    pub fn is_macro(&self, name: &str) -> bool {
        self.loaded.table.find(name).is_some()
    }

    /// Whether the site itself gives the knob a value that is not empty.
    pub fn is_set(&self, knob: &str) -> bool {
        self.note_asked(knob);
        let origin = self.loaded.table.find(knob);
        origin.is_some_and(|origin| !origin.raw.is_empty() && !matches!(origin.place, Place::Default | Place::Detected))
    }

    /// The knob's default, before macros are expanded.
    pub fn raw_default(&self, knob: &str) -> Option<String> {
        match defaults::implied(self, knob) {
            Some(Implied::Text(text)) => Some(text),
            Some(Implied::SameAs(other)) => Some(format!("$({other})")),
            None => self.release().default(knob).map(|origin| origin.raw.clone()),
        }
    }

    /// The knob that gives this one its value: itself, unless it is empty and has another's by default.
    pub(super) fn supplier(&self, knob: &str) -> String {
        match defaults::implied(self, knob) {
            Some(Implied::SameAs(other)) if self.loaded.table.value(knob) == Ok(None) => self.supplier(&other),
            _ => knob.to_owned(),
        }
    }
}
