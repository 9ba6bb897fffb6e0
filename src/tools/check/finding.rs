//! What a check finds.

use std::fmt;

use serde::Serialize;

use crate::config::{Config, Place};

/// How much a finding matters, the gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The negotiator does not start, or cannot work.
    Error,
    /// It works, but probably not as the site means it to.
    Warning,
    /// It may be meant, and is worth knowing.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}

/// What to edit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Location {
    /// The knob, as the site wrote it.
    pub knob: Option<String>,
    /// The file or command, or `<Environment>`. None if the site has left the knob at its default.
    pub file: Option<String>,
    /// The line, from 1.
    pub line: Option<usize>,
}

impl Location {
    /// Where the value in force comes from.
    pub(super) fn of(config: &Config, knob: &str) -> Self {
        match config.origin(knob) {
            Some(origin) => Self::new(Some(&origin.name), &origin.place),
            None => Self::new(Some(knob), &Place::Default),
        }
    }

    pub(super) fn new(knob: Option<&str>, place: &Place) -> Self {
        let (file, line) = match place {
            Place::Line { file, line } => (Some(file.to_string()), Some(*line)),
            Place::Environment | Place::Override => (Some(place.to_string()), None),
            Place::Detected | Place::Default => (None, None),
        };
        Self { knob: knob.map(str::to_owned), file, line }
    }
}

/// One thing that is wrong, or surprising.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// A name for its kind, which stays the same from release to release.
    pub rule: &'static str,
    /// What to edit.
    #[serde(flatten)]
    pub at: Location,
    /// What is the case.
    pub problem: String,
    /// What comes of it.
    pub consequence: String,
    /// What to do.
    pub remedy: String,
}

/// The outcome of a check.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    /// By severity, and then in the order in which the files are read.
    pub findings: Vec<Finding>,
    /// A sentence for each thing that could not be looked at.
    pub skipped: Vec<String>,
    /// How many slots were looked at.
    pub slots: usize,
    /// How many jobs were looked at.
    pub jobs: usize,
}

impl Report {
    /// How many findings have this severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}
