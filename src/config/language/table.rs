//! Raw values by name, and the order in which prefixes and defaults are tried.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use super::macros::Expander;
use super::strip_prefix_ignoring_case;
use crate::config::error::excerpt;
use crate::config::release::Release;
use crate::config::{ConfigError, Origin, Place, Role};

/// Keyed by the name in upper case.
type Entries = BTreeMap<String, Origin>;

#[derive(Clone)]
pub struct Table {
    entries: Entries,
    local_name: Option<String>,
    pub environment: BTreeMap<String, String>,
    /// Where the defaults come from.
    pub release: Arc<Release>,
    pub role: Role,
    /// As in [`crate::config::LoadOptions`].
    pub is_self_contained: bool,
}

impl Table {
    pub fn new(local_name: Option<String>, environment: BTreeMap<String, String>) -> Self {
        let local_name = local_name.filter(|name| !name.is_empty());
        Self {
            entries: Entries::new(),
            local_name,
            environment,
            release: Release::built_in(),
            role: Role::default(),
            is_self_contained: false,
        }
    }

    pub fn local_name(&self) -> Option<&str> {
        self.local_name.as_deref()
    }

    /// The first that exists, even if it is empty, of the local name's, the subsystem's and the plain entry.
    pub fn find(&self, knob: &str) -> Option<&Origin> {
        let key = knob.to_ascii_uppercase();
        let exact = |key: &str| self.entries.get(key).or_else(|| self.release.entry(key));
        let prefixed = |prefix: &str| exact(&format!("{}.{key}", prefix.to_ascii_uppercase()));
        self.local_name().and_then(prefixed).or_else(|| prefixed(self.role.subsystem())).or_else(|| exact(&key))
    }

    pub fn raw(&self, knob: &str) -> Option<&str> {
        self.find(knob).map(|origin| origin.raw.as_str())
    }

    /// The expanded value, unless that is empty.
    pub fn value(&self, knob: &str) -> Result<Option<String>, ConfigError> {
        #[cfg(test)]
        crate::config::knobs::tests::note_read(knob);
        let Some(origin) = self.find(knob) else { return Ok(None) };
        let text = self.expand(&origin.raw).map_err(|cause| self.invalid(knob, cause))?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// Forgets the assignments that say what the release's default says, as most lines of a dump do.
    pub fn forget_defaults(&mut self) {
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        let release = &self.release;
        self.entries.retain(|key, origin| {
            let is_default = release.entry(key).is_some_and(|default| squeezed(&default.raw) == squeezed(&origin.raw));
            !is_default && (!origin.raw.is_empty() || release.default(key).is_some() || key.contains('.'))
        });
    }

    pub fn expand(&self, text: &str) -> Result<String, String> {
        Expander::new(self).expand(text)
    }

    /// Stores a value in which references to the knob itself have been replaced by its value so far.
    pub fn assign(&mut self, name: &str, value: &str, place: Place) -> Result<(), String> {
        let mut raw = Expander::new(self).expand_only(value, [name, self.without_prefix(name).unwrap_or(name)])?;
        // HTCondor keeps the default's own spelling when an assignment only repeats a boolean default.
        if let Some(default) = self.release.default(name.split_once('.').map_or(name, |(_, plain)| plain))
            && ["true", "false"]
                .iter()
                .any(|word| raw.eq_ignore_ascii_case(word) && default.raw.eq_ignore_ascii_case(word))
            && self.entries.get(&name.to_ascii_uppercase()).is_none_or(|current| current.raw == default.raw)
        {
            raw.clone_from(&default.raw);
        }
        self.insert(name, raw, place);
        Ok(())
    }

    pub fn insert(&mut self, name: &str, raw: String, place: Place) {
        self.entries.insert(name.to_ascii_uppercase(), Origin { name: name.into(), raw, place });
    }

    /// Puts another assignment, or none, in the place of all that could give `knob` its value.
    pub fn replace(&mut self, knob: &str, origin: Option<Origin>) {
        let key = knob.to_ascii_uppercase();
        for prefix in self.local_name.iter().map(String::as_str).chain([self.role.subsystem()]) {
            self.entries.remove(&format!("{}.{key}", prefix.to_ascii_uppercase()));
        }
        self.entries.remove(&key);
        self.entries.extend(origin.map(|origin| (key, origin)));
    }

    /// Whether there was an assignment that is written so.
    pub fn remove(&mut self, name: &str) -> bool {
        let count = self.entries.len();
        self.entries.retain(|_, origin| !origin.name.eq_ignore_ascii_case(name));
        self.entries.len() < count
    }

    /// Everything that has been assigned, by name.
    pub fn assigned(&self) -> impl Iterator<Item = &Origin> {
        self.entries.values()
    }

    pub fn names(&self) -> Vec<String> {
        let written = self.release.entries().chain(self.assigned()).map(|origin| origin.name.as_str());
        let names = written.flat_map(|name| [Some(name), self.without_prefix(name)]).flatten();
        let distinct: BTreeMap<String, &str> = names.map(|name| (name.to_ascii_uppercase(), name)).collect();
        distinct.into_values().map(str::to_owned).collect()
    }

    fn without_prefix<'a>(&self, name: &'a str) -> Option<&'a str> {
        let strip = |prefix| strip_prefix_ignoring_case(name, prefix)?.strip_prefix('.');
        self.local_name().and_then(strip).or_else(|| strip(self.role.subsystem()))
    }

    pub fn invalid(&self, knob: &str, cause: impl Display) -> ConfigError {
        let (knob, value, place) = match self.find(knob) {
            Some(origin) => {
                let value = self.expand(&origin.raw).unwrap_or_else(|_| origin.raw.clone());
                (origin.name.clone(), excerpt(&value), origin.place.clone())
            }
            None => (knob.to_owned(), "(not set)".to_owned(), Place::Default),
        };
        ConfigError::Knob { knob, value, place, cause: cause.to_string() }
    }
}
