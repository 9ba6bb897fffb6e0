//! HTCondor's configuration: the language, and one reader for each module's `Settings`.
//!
//! A [`Config`] is immutable. A reconfiguration loads a new one and runs the readers again.

pub mod cycle;
pub mod daemon;
mod error;
pub mod fairshare;
pub mod knobs;
mod language;
pub mod log;
pub mod matching;
pub mod network;
pub mod peers;
pub mod policies;
pub mod security;
mod spelling;
mod survey;
mod typed;
pub mod user_maps;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use error::{ConfigError, Place};
pub use knobs::warn_about_unsupported;
use language::{Loaded, Machine};
pub use spelling::nearest;
pub use survey::Survey;
pub use watch::Watched;

use sys::lock;

/// The prefix that singles out a negotiator's settings, as in `NEGOTIATOR.LOG`.
pub const SUBSYSTEM: &str = "NEGOTIATOR";

/// Where a configuration comes from. The default is what HTCondor's own programs read.
#[derive(Clone)]
pub struct LoadOptions {
    /// The root file. Without it: `CONDOR_CONFIG`, else the usual places.
    pub root: Option<PathBuf>,
    /// The `-local-name`, a prefix that wins over `NEGOTIATOR`.
    pub local_name: Option<String>,
    /// Variables for `_CONDOR_` settings, `$ENV()` and included commands. By default, the process's.
    pub environment: BTreeMap<String, String>,
    /// Knobs and values assigned after every other source.
    pub overrides: Vec<(String, String)>,
}

impl Default for LoadOptions {
    fn default() -> Self {
        let text = |bytes: std::ffi::OsString| bytes.to_string_lossy().into_owned();
        let environment = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        Self { root: None, local_name: None, environment, overrides: Vec::new() }
    }
}

/// The assignment that gives a knob its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The name as written there, with any prefix.
    pub name: String,
    /// The value before macros are expanded.
    pub raw: String,
    /// Where it was written.
    pub place: Place,
}

/// A loaded configuration. Knob names ignore case, and an empty value counts as none.
#[derive(Clone)]
pub struct Config {
    loaded: Loaded,
    /// Where a [`Survey`] gathers the readers' warnings, in place of the log.
    held_warnings: Option<Arc<Mutex<Vec<ConfigError>>>>,
    /// Where [`Config::watch`] gathers the names of the knobs that are read.
    asked: Option<Arc<Mutex<BTreeSet<String>>>>,
}

impl Config {
    /// Reads every source in HTCondor's order, with root's rights if the process was started with them.
    pub fn load(options: &LoadOptions) -> Result<Self, ConfigError> {
        let loaded = sys::as_root(|| language::load(options, &Machine::detect()))?;
        Ok(Self { loaded, held_warnings: None, asked: None })
    }

    /// Takes `text` as the root file of a host named `localhost` that has only loopback, in an empty environment.
    pub fn from_text(text: &str) -> Result<Self, ConfigError> {
        Ok(Self { loaded: language::load_text(text, &Machine::loopback())?, held_warnings: None, asked: None })
    }

    /// The knob's value with its macros expanded.
    pub fn string(&self, knob: &str) -> Result<Option<String>, ConfigError> {
        self.note_asked(knob);
        self.loaded.table.value(knob)
    }

    /// Expands the macros in any text.
    pub fn expand(&self, text: &str) -> Result<String, ConfigError> {
        self.loaded.table.expand(text).map_err(|cause| ConfigError::Source(format!("cannot expand {text:?}: {cause}")))
    }

    /// Every name that is assigned or has a built-in default, sorted. One with this daemon's prefix is also listed
    /// without it.
    pub fn names(&self) -> Vec<String> {
        self.loaded.table.names()
    }

    /// The assignment or built-in default in force, even an empty one.
    pub fn origin(&self, knob: &str) -> Option<Origin> {
        self.loaded.table.find(knob).cloned()
    }

    /// Whether the site itself gives the knob a value that is not empty.
    pub fn is_set(&self, knob: &str) -> bool {
        self.note_asked(knob);
        let origin = self.loaded.table.find(knob);
        origin.is_some_and(|origin| !origin.raw.is_empty() && !matches!(origin.place, Place::Default | Place::Detected))
    }

    /// The knob's built-in default, before macros are expanded.
    pub fn raw_default(&self, knob: &str) -> Option<&'static str> {
        language::default(knob).map(|origin| origin.raw.as_str())
    }

    /// The `-local-name`.
    pub fn local_name(&self) -> Option<&str> {
        self.loaded.table.local_name()
    }

    /// The root file or command; none under `CONDOR_CONFIG=ONLY_ENV`.
    pub fn root_source(&self) -> Option<&str> {
        self.loaded.root.as_deref()
    }

    /// The other files and commands, in the order in which they were read.
    pub fn local_sources(&self) -> &[String] {
        &self.loaded.sources
    }

    /// What loading had to say. It is kept because the log is not open yet at that point.
    pub fn warnings(&self) -> &[ConfigError] {
        &self.loaded.warnings
    }

    /// An error that names the knob, its place and its value.
    pub fn invalid(&self, knob: &str, cause: impl fmt::Display) -> ConfigError {
        self.loaded.table.invalid(knob, cause)
    }

    /// Logs a warning that names the knob, its place and its value. `text` says what happens instead.
    pub fn warn(&self, knob: &str, text: impl fmt::Display) {
        self.report(self.invalid(knob, text));
    }

    /// Logs an error as a warning. `instead` says what happens instead.
    ///
    /// Readers warn only through this and [`Self::warn`], so that `negotiator check` hears them.
    pub fn tolerate(&self, error: &ConfigError, instead: impl fmt::Display) {
        self.report(error.clone().with(instead));
    }

    fn report(&self, warning: ConfigError) {
        match &self.held_warnings {
            Some(held) => lock(held).push(warning),
            None => tracing::warn!("WARNING: {warning}"),
        }
    }
}

/// Leaves out the environment, which may hold session keys.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("root", &self.root_source()).finish_non_exhaustive()
    }
}
