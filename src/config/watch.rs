//! Finding out which knobs some readers ask for, and what they say of them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::{Config, ConfigError};
use sys::lock;

/// What readers did with a configuration.
#[derive(Debug)]
pub struct Watched {
    /// The knobs that they asked for, in upper case.
    pub asked: BTreeSet<String>,
    /// What they would have logged.
    pub warnings: Vec<ConfigError>,
}

impl Config {
    /// Runs `read` on this configuration, and holds its warnings back.
    pub fn watch<E>(&self, read: impl FnOnce(&Self) -> Result<(), E>) -> Result<Watched, E> {
        let asked = Arc::default();
        let warnings = Arc::default();
        read(&Self { asked: Some(Arc::clone(&asked)), held_warnings: Some(Arc::clone(&warnings)), ..self.clone() })?;
        Ok(Watched { asked: take(&asked), warnings: take(&warnings) })
    }

    pub(super) fn note_asked(&self, knob: &str) {
        if let Some(asked) = &self.asked {
            lock(asked).insert(knob.to_ascii_uppercase());
        }
    }
}

fn take<T: Default>(shared: &Mutex<T>) -> T {
    std::mem::take(&mut lock(shared))
}
