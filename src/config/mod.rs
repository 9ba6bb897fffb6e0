//! HTCondor's configuration: the language, and one reader for each module's `Settings`.
//!
//! A [`Config`] is immutable. A reconfiguration loads a new one and runs the readers again.

pub mod cycle;
pub mod daemon;
mod error;
pub mod fairshare;
pub mod history;
pub mod knobs;
mod language;
mod load_options;
pub mod log;
pub mod matching;
pub mod network;
pub mod peers;
pub mod policies;
mod release;
pub mod security;
pub mod subpools;
mod survey;
pub mod timed;
pub mod times;
mod typed;
pub mod user_maps;
mod values;
mod watch;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex};

pub use error::{ConfigError, Place};
pub use knobs::warn_about_unsupported;
use language::{Loaded, Machine};
pub use load_options::{LoadOptions, Role};
pub use release::{Recheck, Release, ReleaseChoice};
pub use survey::Survey;
pub use typed::parse_duration;
pub use watch::Watched;

use sys::lock;

/// The prefix that singles out a negotiator's settings, as in `NEGOTIATOR.LOG`.
pub const SUBSYSTEM: &str = "NEGOTIATOR";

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
        sys::as_root(|| language::load(options, &Machine::detect(), None)).map(Self::of)
    }

    /// As [`Self::load`], for the configuration that is to replace this one.
    pub fn reload(&self, options: &LoadOptions, recheck: Recheck) -> Result<Self, ConfigError> {
        let earlier = (&self.loaded.table.release, recheck);
        sys::as_root(|| language::load(options, &Machine::detect(), Some(earlier))).map(Self::of)
    }

    /// Takes `text` as the root file of a host named `localhost` that has only loopback, an empty environment and no
    /// HTCondor.
    pub fn from_text(text: &str) -> Result<Self, ConfigError> {
        language::load_text(text, &Machine::loopback()).map(Self::of)
    }

    fn of(loaded: Loaded) -> Self {
        Self { loaded, held_warnings: None, asked: None }
    }

    /// The same sources as `condor_status` reads them, under the prefix `TOOL`.
    pub fn of_tools(&self) -> Result<Self, ConfigError> {
        sys::as_root(|| language::load_for_tools(&self.loaded, &Machine::detect())).map(Self::of)
    }

    fn role(&self) -> Role {
        self.loaded.table.role
    }

    /// The release of HTCondor whose defaults apply.
    pub fn release(&self) -> &Release {
        &self.loaded.table.release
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
        self.loaded.table.invalid(&self.supplier(knob), cause)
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
