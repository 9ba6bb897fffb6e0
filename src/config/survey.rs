//! Reading a configuration to its end, whatever is wrong with it, for `negotiator check`.

use std::sync::Arc;

use super::language::{self, Machine};
use super::{Config, ConfigError, LoadOptions, Origin, Place};
use crate::config::daemon::{Options, Settings};
use sys::lock;

/// The readers run once more for each bad knob, up to this many times.
const MOST_BAD_KNOBS: usize = 100;

/// All that the daemon would say of a configuration, if it went on after each error.
pub struct Survey {
    /// The configuration, less the statements and knobs that are in error.
    pub config: Config,
    /// What the daemon makes of that. None if an error is left that no single assignment causes.
    pub settings: Option<Settings>,
    /// Each of these stops the daemon.
    pub errors: Vec<ConfigError>,
    /// The daemon logs these and goes on.
    pub warnings: Vec<ConfigError>,
    /// Where it was read from, unless that was a text.
    sources: Option<LoadOptions>,
}

impl Survey {
    /// Reads the sources and every setting. Fails only if there is no root file to read.
    pub fn take(options: &LoadOptions) -> Result<Self, ConfigError> {
        let loaded = sys::as_root(|| language::survey(options, &Machine::detect()))?;
        Ok(Self { sources: Some(options.clone()), ..Self::of(Config::of(loaded)) })
    }

    /// The same sources as another negotiator reads them. `None` if they cannot be read again.
    pub fn with_local_name(&self, name: Option<&str>) -> Option<Self> {
        Self::take(&LoadOptions { local_name: name.map(str::to_owned), ..self.sources.clone()? }).ok()
    }

    /// The same for the text of a root file, as in [`Config::from_text`].
    pub fn from_text(text: &str) -> Self {
        Self::of(Config::of(language::survey_text(text, &Machine::loopback())))
    }

    fn of(mut config: Config) -> Self {
        let options = Options { local_name: config.local_name().map(str::to_owned), ..Options::default() };
        let mut errors = config.loaded.survey.iter().flat_map(|notes| notes.errors.clone()).collect::<Vec<_>>();
        let mut warnings = config.warnings().to_vec();
        if config.loaded.survey.as_ref().is_some_and(|notes| notes.is_cut_short) {
            return Self { config, settings: None, errors, warnings, sources: None };
        }
        let mut set_aside: Vec<String> = Vec::new();
        let settings = loop {
            let held = Arc::default();
            let outcome = super::daemon::read(
                Config { held_warnings: Some(Arc::clone(&held)), ..config.clone() },
                &options,
                None,
            );
            for warning in lock(&held).drain(..) {
                if !warnings.contains(&warning) {
                    warnings.push(warning);
                }
            }
            let error = match outcome {
                Ok(settings) => break Some(settings),
                Err(error) => error,
            };
            let bad_knob = config.set_aside(&error);
            if !errors.contains(&error) && !follows_from(&error, &set_aside) {
                errors.push(error);
            }
            match bad_knob {
                Some(knob) if set_aside.len() < MOST_BAD_KNOBS => set_aside.push(knob),
                _ => break None,
            }
        };
        Self { config, settings, errors, warnings, sources: None }
    }
}

/// Whether an error only misses a knob that has been set aside, as `LOWPORT` misses `HIGHPORT`.
fn follows_from(error: &ConfigError, set_aside: &[String]) -> bool {
    let ConfigError::Knob { cause, .. } = error else { return false };
    cause.split(' ').next().is_some_and(|first| set_aside.iter().any(|knob| knob.eq_ignore_ascii_case(first)))
}

impl Config {
    /// Takes out the assignment that `error` blames, if there is one, and gives its name.
    pub(super) fn set_aside(&mut self, error: &ConfigError) -> Option<String> {
        let ConfigError::Knob { knob, .. } = error else { return None };
        self.loaded.table.remove(knob).then(|| knob.clone())
    }

    /// The last assignment to each name that the site sets, in order of name.
    pub fn assignments(&self) -> impl Iterator<Item = &Origin> {
        self.loaded.table.assigned().filter(|origin| origin.place != Place::Detected)
    }

    /// Whether a value or condition has this word, other than in an assignment to it. Known only after a [`Survey`].
    pub fn mentions(&self, word: &str) -> bool {
        self.loaded.survey.as_ref().is_some_and(|notes| notes.mentions(word))
    }
}
