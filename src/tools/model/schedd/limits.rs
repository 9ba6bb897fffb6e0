//! How many jobs a schedd offers: so many in a submitter's turn, and no more than it may still run.

use classad::Ad;
use engine::pool::Submitter;

use crate::config::{Config, ConfigError};
use crate::tools::image::{JOBS_PER_TURN, MAX_JOBS_RUNNING, PER_TURN_KNOB, PER_TURN_SWITCH};

const UPLOADS_KNOB: &str = "MAX_CONCURRENT_UPLOADS";

/// 25.14 has the limit for a turn, and 23.9 does not.
const FIRST_LIMITING_SERIES: u32 = 25;

/// What keeps a schedd from offering all of a queue.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub per_turn: Option<i64>,
    /// How many more jobs than at the start the whole schedd may run.
    more_running: Option<i64>,
}

impl Limits {
    /// How many jobs are offered in a turn, if not all. `started` is how many more the schedd runs than at the start.
    pub fn for_turn(self, started: i64) -> Option<i64> {
        let may_start = self.more_running.map(|most| most.saturating_sub(started));
        may_start.into_iter().chain(self.per_turn).min().map(|most| most.max(0))
    }

    pub fn without_per_turn(self) -> Self {
        Self { per_turn: None, ..self }
    }

    pub fn may_start_another(self, started: i64) -> bool {
        self.more_running.is_none_or(|most| started < most)
    }
}

/// What the configuration says of the limit for a turn.
pub struct Knobs {
    /// The site sets one of the knobs, so they replace a limit that was saved.
    are_set: bool,
    /// As in the knob, 0 is no limit.
    per_turn: i64,
}

impl Knobs {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let are_set = [PER_TURN_SWITCH, PER_TURN_KNOB, UPLOADS_KNOB].iter().any(|knob| config.is_set(knob));
        Ok(Self { are_set, per_turn: configured_per_turn(config)? })
    }

    /// The limits of one queue, given all submitters of its schedd and its first idle job. Ads that tell nothing of their
    /// schedd get only the limits that the site sets.
    pub fn limits(&self, submitters: &[&Submitter], first_job: Option<&Ad>) -> Limits {
        let ads = || submitters.iter().map(|submitter| &submitter.ad);
        let saved = |name: &str| ads().find_map(|ad| ad.integer(name));
        let series = ads().chain(first_job).find_map(series);
        let per_turn = match (saved(JOBS_PER_TURN), series) {
            (Some(saved), _) if !self.are_set => Some(saved),
            (_, Some(..FIRST_LIMITING_SERIES)) => None,
            (_, None) if !self.are_set => None,
            _ => Some(self.per_turn),
        };
        let running = submitters.iter().fold(0, |sum: i64, submitter| sum.saturating_add(submitter.running_jobs));
        Limits {
            per_turn: per_turn.filter(|most| *most > 0),
            more_running: saved(MAX_JOBS_RUNNING).map(|most| most.saturating_sub(running)),
        }
    }
}

fn configured_per_turn(config: &Config) -> Result<i64, ConfigError> {
    let usual = config.integer(UPLOADS_KNOB, 0..)? / 5;
    let is_enabled = config.optional_boolean(PER_TURN_SWITCH)?.unwrap_or(true);
    Ok(if is_enabled { config.optional_integer(PER_TURN_KNOB, 0..)?.unwrap_or(usual) } else { 0 })
}

/// The first number of the ad's `CondorVersion`.
fn series(ad: &Ad) -> Option<u32> {
    ad.string("CondorVersion")?.split([' ', '.']).nth(1)?.parse().ok()
}
