//! The knobs that say when cycles run.

use std::time::Duration;

use super::seconds;
use crate::config::{Config, ConfigError};

const MIN_INTERVAL: &str = "NEGOTIATOR_MIN_INTERVAL";
const CYCLE_DELAY: &str = "NEGOTIATOR_CYCLE_DELAY";

/// The pauses between cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pauses {
    /// `NEGOTIATOR_INTERVAL`: from one start to the next, when nothing calls for a cycle.
    pub interval: Duration,
    /// Those that stock would keep.
    pub stock: LeastPauses,
    /// With prompt cycles, those that the site has set itself; the others are zero. `None` keeps stock's pace.
    pub prompt: Option<LeastPauses>,
}

/// How soon one cycle may follow another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LeastPauses {
    /// `NEGOTIATOR_MIN_INTERVAL`: from one start to the next.
    pub min_interval: Duration,
    /// `NEGOTIATOR_CYCLE_DELAY`: from one end to the next start.
    pub cycle_delay: Duration,
}

impl Pauses {
    /// Reads the knobs.
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let stock = LeastPauses {
            min_interval: seconds(config, MIN_INTERVAL, 0)?,
            cycle_delay: seconds(config, CYCLE_DELAY, 0)?,
        };
        let if_set = |knob, pause| if config.is_set(knob) { pause } else { Duration::ZERO };
        let set_by_the_site = LeastPauses {
            min_interval: if_set(MIN_INTERVAL, stock.min_interval),
            cycle_delay: if_set(CYCLE_DELAY, stock.cycle_delay),
        };
        // Unless matches are remembered, only the pause after a cycle keeps the next from passing a limit.
        let remembers_matches = config.integer("NEGOTIATOR_PENDING_MATCH_TIMEOUT", 0..)? > 0;
        let is_prompt = config.boolean("NEGOTIATOR_PROMPT_CYCLES")? && remembers_matches;
        Ok(Self {
            interval: seconds(config, "NEGOTIATOR_INTERVAL", 0)?,
            stock,
            prompt: is_prompt.then_some(set_by_the_site),
        })
    }

    /// Whether `knob` is a pause that prompt cycles do not keep, since the site has not set it.
    pub fn is_lifted(config: &Config, knob: &str) -> bool {
        let is_a_pause = [MIN_INTERVAL, CYCLE_DELAY].iter().any(|pause| pause.eq_ignore_ascii_case(knob));
        is_a_pause && !config.is_set(knob) && Self::read(config).is_ok_and(|pauses| pauses.prompt.is_some())
    }

    /// Those that hold between any two cycles.
    pub fn in_force(&self) -> LeastPauses {
        self.prompt.unwrap_or(self.stock)
    }
}

impl LeastPauses {
    /// From one start to the next, if cycles take no time.
    pub fn period(self) -> Duration {
        self.min_interval.max(self.cycle_delay)
    }
}
