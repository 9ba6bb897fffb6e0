//! What can be wrong with a configuration, and where.

use std::fmt;
use std::sync::Arc;

/// Where a value was assigned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A line of a file or of a command's output. For what a template assigns, the `use` line.
    Line {
        /// The file's name, or the command.
        file: Arc<str>,
        /// The statement's first line, from 1.
        line: usize,
    },
    /// A `_CONDOR_` variable.
    Environment,
    /// One of [`LoadOptions::overrides`](super::LoadOptions::overrides).
    Override,
    /// A fact about the host or the process.
    Detected,
    /// The built-in default.
    Default,
}

/// In the words of `condor_config_val -verbose`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line { file, line } => write!(f, "{file}, line {line}"),
            Self::Environment => f.write_str("<Environment>"),
            Self::Override => f.write_str("<Over>"),
            Self::Detected => f.write_str("<Detected>"),
            Self::Default => f.write_str("<Default>"),
        }
    }
}

/// A configuration that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    /// A source is missing or cannot be read, and no line is to blame.
    #[error("{0}")]
    Source(String),
    /// A statement is wrong.
    #[error("{place}: {cause}")]
    Statement {
        /// The statement's place.
        place: Place,
        /// What is wrong with it.
        cause: String,
    },
    /// A knob's value is wrong.
    #[error("{place}: {knob} = {value}: {cause}")]
    Knob {
        /// The knob, as it is written at `place`.
        knob: String,
        /// Its value, shortened if it is long.
        value: String,
        /// Where it was assigned.
        place: Place,
        /// What is wrong with it.
        cause: String,
    },
}

impl ConfigError {
    /// The same, saying also what happens instead.
    pub(super) fn with(mut self, instead: impl fmt::Display) -> Self {
        let (Self::Source(cause) | Self::Statement { cause, .. } | Self::Knob { cause, .. }) = &mut self;
        *cause = format!("{cause}; {instead}");
        self
    }
}

/// The start of `text`, on one line, for a message.
pub(super) fn excerpt(text: &str) -> String {
    const LONGEST: usize = 200;
    let mut shown: String = text.chars().take(LONGEST).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.chars().nth(LONGEST).is_some() {
        shown.push_str("...");
    }
    shown
}
