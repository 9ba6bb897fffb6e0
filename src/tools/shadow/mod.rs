//! Runs beside a stock negotiator, and holds each of its cycles against what ours would have been.
//!
//! `watch` keeps a recent look at the pool and follows stock's logs. After each cycle `compare` negotiates the last look
//! from before it, and `classify` says what lies behind each difference. `figures` holds stock's quotas, shares and
//! priorities against ours.

mod classify;
mod compare;
mod figures;
mod logged_shares;
mod logs;
mod movement;
mod pairing;
mod retrace;
mod summary;
mod tail;
#[cfg(test)]
#[path = "../../../tests/unit/tools/shadow/tests.rs"]
mod tests;
mod watch;

use std::path::PathBuf;

use serde::Serialize;

pub use self::figures::{Figure, FigureClass, FigureKind};
pub use self::summary::{FigureCounts, Summary};
pub use self::watch::Shadow;
use crate::config::ConfigError;
use crate::tools::image::live;

/// Why stock cannot be shadowed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The configuration is bad.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The pool cannot be read.
    #[error(transparent)]
    Pool(#[from] live::Error),
    /// A log goes to syslog, or nowhere.
    #[error("shadow needs the negotiator's logs, but {0} names no file")]
    NoLog(&'static str),
    /// A log is out of reach.
    #[error("cannot read {}: {cause}; run shadow on the negotiator's host", path.display())]
    Log {
        /// The log.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
}

/// What lies behind a difference, from the most harmless to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// Stock took another of several equally good slots.
    Tie,
    /// Stock used its match-list cache where a fresh look gives another answer.
    Cache,
    /// The pool that stock saw was not the one that we saw.
    Moved,
    /// Stock ran out of time, or lost a schedd.
    CutShort,
    /// None of these.
    Disagreement,
}

/// A match that only one side made, or that the two made with different slots.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Difference {
    /// What lies behind it.
    pub class: Class,
    /// Who is charged.
    pub submitter: String,
    /// The request, by its first job, as MatchLog names it.
    pub job: String,
    /// Stock's slot.
    pub stock: Option<String>,
    /// Our slot.
    pub ours: Option<String>,
    /// The evidence, in words.
    pub reason: String,
}

/// A match as MatchLog would show it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Made {
    /// Who is charged.
    pub submitter: String,
    /// The request, by its first job.
    pub job: String,
    /// The slot's name.
    pub slot: String,
}

/// One of stock's cycles beside ours.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Comparison {
    /// When the cycle ran, in Unix seconds.
    pub time: i64,
    /// How much older our look at the pool was.
    pub look_age_seconds: i64,
    /// How long reading the slots and the queues took.
    pub look_seconds: f64,
    /// How long negotiating took.
    pub our_seconds: f64,
    /// Stock's own figure for its whole cycle, in whole seconds.
    pub stock_seconds: Option<i64>,
    /// Stock's own figure for its CPU time.
    pub stock_cpu_seconds: Option<f64>,
    /// How many matches stock made.
    pub stock_matches: usize,
    /// How many of those were ours too.
    pub agreed: usize,
    /// What we would have matched, in order.
    pub matches: Vec<Made>,
    /// The least harmless first.
    pub differences: Vec<Difference>,
    /// Stock's figures of how it shared out the pool, the worst first.
    pub figures: Vec<Figure>,
}

/// What became of one of stock's cycles.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Report {
    /// It was compared.
    Cycle(Comparison),
    /// It could not be.
    Skipped {
        /// Why not.
        reason: String,
    },
}
