//! The pool's past, in one SQLite file. See `docs/history.md`.
//!
//! The cycle's thread only posts what it has through a [`History`]. On the `writer`'s thread a `recorder` turns that
//! into entries, which the `store` commits every few seconds. Questions open the file anew, with a [`Reader`].

mod ads;
mod budget;
mod entry;
mod estimates;
mod figures;
mod inbox;
mod jobs;
mod matches;
pub mod plots;
mod policy;
mod prune;
mod query;
mod reader;
mod recorder;
pub mod report;
mod runs;
mod store;
#[cfg(test)]
#[path = "../../../tests/unit/daemon/history/mod.rs"]
mod tests;
mod time;
mod totals;
mod verdicts;
mod why;
mod writer;

use std::path::{Path, PathBuf};

pub use figures::{Figures, Series, SeriesKind};
pub use inbox::{FinishedCycle, History};
pub use jobs::{PastJob, PastPriority};
pub use query::{COMMAND, Query, call, reply};
pub use reader::{Gap, Kept, Period, Reader};
pub use runs::Runs;
pub use time::parse_time;
pub use why::waited;

use engine::explain::Unanswered;

/// `PRAGMA application_id`: "NEGH".
const APPLICATION_ID: i32 = 0x4e45_4748;
/// `PRAGMA user_version`.
const FORMAT: i32 = 1;

const MINUTE: i64 = 60;
const HOUR: i64 = 3600;
const DAY: i64 = 86_400;

/// Where the history is, and how much of it is kept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    /// `NEGOTIATOR_HISTORY_FILE`.
    pub path: PathBuf,
    /// `NEGOTIATOR_HISTORY_MAX_SIZE`, in bytes.
    pub max_size: u64,
    /// `NEGOTIATOR_HISTORY_DETAIL_DAYS`.
    pub detail_days: i64,
    /// `NEGOTIATOR_HISTORY_DAYS`.
    pub days: i64,
}

/// Why the history gives no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file cannot be opened, or is no history.
    #[error("cannot read the history {}: {cause}", .path.display())]
    Unreadable { path: PathBuf, cause: String },
    /// SQLite has failed.
    #[error("cannot read the history: {0}")]
    Sql(#[from] rusqlite::Error),
    /// It holds nothing on what was asked.
    #[error(transparent)]
    Unanswered(#[from] Unanswered),
}

impl Error {
    /// Has a failure of SQLite name the file.
    pub fn in_file(self, path: &Path) -> Self {
        match self {
            Self::Sql(error) => Self::Unreadable { path: path.to_owned(), cause: error.to_string() },
            other => other,
        }
    }

    fn not_in_history(sentence: String) -> Self {
        Unanswered::NotInHistory(sentence).into()
    }
}

/// The start of the minute or the hour that `time` lies in.
fn floor(time: i64, step: i64) -> i64 {
    time - time.rem_euclid(step)
}

/// One of the files that SQLite keeps beside the database, or another with such a name.
fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
