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
mod release;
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
use knobs::defaults::{self, Implied};
pub use knobs::warn_about_unsupported;
use language::{Loaded, Machine};
pub use release::{Recheck, Release, ReleaseChoice};
pub use spelling::nearest;
pub use survey::Survey;
pub use watch::Watched;

use sys::lock;

/// The prefix that singles out a negotiator's settings, as in `NEGOTIATOR.LOG`.
pub const SUBSYSTEM: &str = "NEGOTIATOR";

/// Who reads a configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// The daemon. A file that it needs and cannot use is an error.
    Daemon,
    /// A subcommand, for the daemon's settings. Its account may be unable to use files that the daemon can.
    #[default]
    Subcommand,
    /// A subcommand, for the settings that `condor_status` would have.
    Tool,
}

impl Role {
    fn subsystem(self) -> &'static str {
        match self {
            Self::Daemon | Self::Subcommand => SUBSYSTEM,
            Self::Tool => "TOOL",
        }
    }
}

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
    /// Whose defaults, templates and language apply.
    pub release: ReleaseChoice,
    /// Who reads it.
    pub role: Role,
}

impl Default for LoadOptions {
    fn default() -> Self {
        let text = |bytes: std::ffi::OsString| bytes.to_string_lossy().into_owned();
        let environment = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        Self {
            root: None,
            local_name: None,
            environment,
            overrides: Vec::new(),
            release: ReleaseChoice::Installed,
            role: Role::Subcommand,
        }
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
    fn of_tools(&self) -> Result<Self, ConfigError> {
        let Some(options) = &self.loaded.options else { return Ok(self.clone()) };
        self.reload(
            &LoadOptions { role: Role::Tool, local_name: None, ..LoadOptions::clone(options) },
            Recheck::IfReplaced,
        )
    }

    fn role(&self) -> Role {
        self.loaded.table.role
    }

    /// The release of HTCondor whose defaults apply.
    pub fn release(&self) -> &Release {
        &self.loaded.table.release
    }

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

    /// The knob that gives this one its value: itself, unless it is empty and has another's by default.
    fn supplier(&self, knob: &str) -> String {
        match defaults::implied(self, knob) {
            Some(Implied::SameAs(other)) if self.loaded.table.value(knob) == Ok(None) => self.supplier(&other),
            _ => knob.to_owned(),
        }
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
