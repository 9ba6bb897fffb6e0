//! How many jobs a schedd offers: so many in a submitter's turn, and no more than it may still run.

use std::collections::BTreeMap;

use classad::Ad;

use super::job::Job;
use super::queue::JobQueue;
use crate::config::{Config, ConfigError};
use engine::pool::Submitter;

/// In a snapshot's submitter ads: the schedd's limit for a turn, or 0 for none.
pub const JOBS_PER_TURN: &str = "SnapshotJobsPerTurn";
/// In a snapshot's submitter ads: the schedd's `MAX_JOBS_RUNNING`.
pub const MAX_JOBS_RUNNING: &str = "SnapshotMaxJobsRunning";

/// The schedd's knob that switches the limit for a turn on.
pub const ENABLING_KNOB: &str = "SCHEDD_ENABLE_PER_USER_MATCH_LIMITS";
/// The schedd's knob that gives it.
pub const PER_TURN_KNOB: &str = "MAX_CONCURRENT_UPLOADS_PER_USER";
const UPLOADS_KNOB: &str = "MAX_CONCURRENT_UPLOADS";

/// 25.14 has the limit, and 23.9 does not.
const FIRST_LIMITING_SERIES: u32 = 25;

/// What keeps a schedd from offering all of a queue.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Limits {
    pub per_turn: Option<i64>,
    /// How many more jobs the whole schedd may start.
    pub room: Option<i64>,
}

impl Limits {
    /// Tells, for each run of jobs in turn, how many of them are offered. `started` is the schedd's matches.
    pub fn for_turn(self, started: i64) -> impl FnMut(&Job, i64) -> Option<i64> {
        let room = self.room.map(|room| room.saturating_sub(started));
        let mut left = room.into_iter().chain(self.per_turn).min().unwrap_or(i64::MAX).max(0);
        move |first, count| {
            let offered = if first.is_request() { count } else { count.min(left) };
            left = (left - offered).max(0);
            (offered > 0).then_some(offered)
        }
    }
}

/// Gives each queue its schedd's limits. Ads that tell nothing of their schedd get only those that `config` sets.
pub(super) fn impose(queues: &mut [JobQueue], submitters: &[Submitter], config: &Config) -> Result<(), ConfigError> {
    let is_configured = [ENABLING_KNOB, PER_TURN_KNOB, UPLOADS_KNOB].iter().any(|knob| config.is_set(knob));
    let configured = configured_per_turn(config)?;
    let mut schedds: BTreeMap<&str, Vec<&Submitter>> = BTreeMap::new();
    for submitter in submitters {
        schedds.entry(submitter.schedd_name.as_deref().unwrap_or_default()).or_default().push(submitter);
    }
    for queue in queues {
        let siblings = schedds.get(queue.schedd.as_str()).map_or(&[][..], Vec::as_slice);
        let ads = || siblings.iter().map(|submitter| &submitter.ad);
        let saved = |name: &str| ads().find_map(|ad| ad.integer(name));
        let per_turn = match (saved(JOBS_PER_TURN), ads().chain(queue.first_ad()).find_map(series)) {
            (Some(saved), _) if !is_configured => saved,
            (_, Some(..FIRST_LIMITING_SERIES)) => 0,
            (_, None) if !is_configured => 0,
            _ => configured,
        };
        let running = siblings.iter().fold(0, |sum: i64, submitter| sum.saturating_add(submitter.running_jobs));
        queue.limits = Limits {
            per_turn: Some(per_turn).filter(|most| *most > 0),
            room: saved(MAX_JOBS_RUNNING).map(|most| most.saturating_sub(running)),
        };
    }
    Ok(())
}

fn configured_per_turn(config: &Config) -> Result<i64, ConfigError> {
    let usual = config.integer(UPLOADS_KNOB, 0..)? / 5;
    let is_enabled = config.optional_boolean(ENABLING_KNOB)?.unwrap_or(true);
    Ok(if is_enabled { config.optional_integer(PER_TURN_KNOB, 0..)?.unwrap_or(usual) } else { 0 })
}

/// The first number of the ad's `CondorVersion`.
fn series(ad: &Ad) -> Option<u32> {
    ad.string("CondorVersion")?.split([' ', '.']).nth(1)?.parse().ok()
}
