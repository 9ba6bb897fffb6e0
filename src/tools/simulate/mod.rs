//! Negotiation on a folder of files, with the daemon's own cycle and no network.

mod compare;
mod files;
mod job;
pub mod limits;
mod manifest;
pub mod play;
mod pool;
mod queue;
mod schedds;
mod set;
mod slots;
mod submitters;
#[cfg(test)]
#[path = "../../../tests/unit/tools/simulate/tests.rs"]
mod tests;
mod why;

use std::path::{Path, PathBuf};

use classad::{Ad, Name, Scope};
use foldhash::HashSet;
use serde::Serialize;

pub use self::compare::{Account, Both, Changes, Gain, Placement, Trial};
pub use self::files::Ads;

pub use self::manifest::Manifest;
pub use self::pool::Pool;

pub(crate) use self::queue::{Signature, significant_names};
pub use self::set::{Setting, Span, vet};
pub use self::why::why;
use crate::config::ConfigError;
use crate::daemon::accountant_file;
use engine::fairshare::GroupTree;
use engine::pool::Hold;

/// The accountant's file in a folder.
const HISTORY: &str = "Accountantnew.log";

/// Why there was no cycle.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file is missing or unreadable.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A file has content, but not one ad that can be used.
    #[error("{} holds no usable ad", .0.display())]
    NoUsableAd(PathBuf),
    /// A later release took the snapshot.
    #[error("{} is a snapshot of format {format}, which needs a newer release of negotiator", folder.display())]
    NewerFormat {
        /// The snapshot.
        folder: PathBuf,
        /// Its format.
        format: u32,
    },
    /// A knob that was set for a trial is unknown, or has a bad value.
    #[error("--set {0}")]
    Setting(String),
    /// The configuration is bad.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The accountant's file is damaged.
    #[error(transparent)]
    Accountant(#[from] accountant_file::FileError),
}

/// What a cycle decided.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Simulation {
    /// The slots that took part, claimed or not.
    pub slots: usize,
    /// The jobs that were idle at the start.
    pub idle_jobs: i64,
    /// In the order in which they were made.
    pub matches: Vec<Matched>,
    /// The jobs that were turned down, and that no later spin matched.
    pub rejections: Vec<Unmatched>,
    /// The other jobs that stay idle: the cycle did not reach them, or matched them only to offline slots.
    pub waiting: Vec<Unmatched>,
    /// What opt-in policies hold back at the end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
}

/// A job and its slot.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Matched {
    /// Who is charged.
    pub submitter: String,
    /// `cluster.proc`.
    pub job: String,
    /// The slot's name.
    pub slot: String,
    /// The machine would have to be woken first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub offline: bool,
    /// Who would be displaced from a claimed slot, or the dynamic slots that would make way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preempts: Vec<String>,
}

/// A run of alike jobs that stay idle.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Unmatched {
    /// Whose they are.
    pub submitter: String,
    /// The first of them, as `cluster.proc`.
    pub job: String,
    /// How many they are.
    pub count: i64,
    /// What the schedd would be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Negotiates the pool in `folder` as if it were `now`, in Unix seconds. Ads that cannot be used are logged as warnings.
pub fn simulate(folder: &Path, now: impl Into<Option<i64>>) -> Result<Simulation, Error> {
    Ok(Pool::read(folder, now, &[])?.negotiate()?.0)
}

/// A user's group and those above it; the root only if there is no other, and none in a pool without groups.
fn groups_of<'a>(tree: &'a GroupTree, user: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let own = tree.in_force().then(|| tree.group_of(user));
    let above = |group: &usize| tree.parent(*group).filter(|parent| tree.parent(*parent).is_some());
    std::iter::successors(own, above).map(|group| tree.get(group).name.as_str())
}

/// The attributes of `ad` with these names, and all of its own that they refer to.
pub(crate) fn project(ad: &Ad, names: &[Name]) -> Ad {
    let mut pending: Vec<&Name> = names.iter().collect();
    let mut seen = HashSet::default();
    let mut kept = Vec::new();
    while let Some(name) = pending.pop() {
        if let Some(attribute) = ad.get(name).filter(|_| seen.insert(name)) {
            let own = attribute.references().iter().filter(|reference| reference.scope != Scope::Target);
            pending.extend(own.map(|reference| &reference.name));
            kept.push(attribute.clone());
        }
    }
    kept.into_iter().collect()
}
