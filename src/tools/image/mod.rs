//! A pool at one moment, as every tool sees it. `live` reads it from the daemons, and `folder` from files.

pub mod accounts;
mod ad_file;
mod dry_run;
pub mod folder;
pub mod live;
mod manifest;
mod queues;
mod saved_text;
mod schedd_addresses;
mod stated_time;

use std::collections::BTreeMap;
use std::sync::Arc;

use classad::Ad;
use engine::fairshare::Accountant;
use engine::pool::{Slot, Submitter};

pub(crate) use self::ad_file::{AdFile, Rejected};
pub use self::manifest::Manifest;
pub(super) use self::schedd_addresses::{DEFAULT_SCHEDD, ScheddAddresses};
pub(super) use self::stated_time::set_clocks;
use crate::config::Config;

/// In a submitter's ad: how many jobs its schedd offers in a turn, or 0 for no limit.
pub(super) const JOBS_PER_TURN: &str = "SnapshotJobsPerTurn";
/// In a submitter's ad: its schedd's `MAX_JOBS_RUNNING`.
pub(super) const MAX_JOBS_RUNNING: &str = "SnapshotMaxJobsRunning";

/// The schedd's knob that switches the limit for a turn on.
pub(super) const PER_TURN_SWITCH: &str = "SCHEDD_ENABLE_PER_USER_MATCH_LIMITS";
/// The schedd's knob that gives that limit.
pub(super) const PER_TURN_KNOB: &str = "MAX_CONCURRENT_UPLOADS_PER_USER";

/// The ads of a pool.
#[derive(Debug, Clone, Default)]
pub struct PoolImage {
    /// When the pool was like this, in Unix seconds.
    pub time: i64,
    /// In the collector's order.
    pub slots: Vec<Arc<Slot>>,
    /// Those that are advertised. A job's submitter may be missing.
    pub submitters: Vec<Submitter>,
    /// `Submitter` and `ScheddName`, if a job has them, say whose it is and where.
    pub jobs: Vec<Ad>,
    /// The schedds that a live reader got no jobs from, and why.
    pub unreachable_schedds: BTreeMap<String, String>,
}

/// All that a cycle starts from.
#[derive(Clone)]
pub struct Scenario {
    /// The negotiator's configuration. Its constraints apply to the image when that is negotiated.
    pub config: Config,
    /// Made with the settings of `config`.
    pub accountant: Accountant,
    pub image: PoolImage,
}
