//! What playing takes from its script and from the configuration.

use classad::Expr;
use engine::cycle;

use super::Script;
use crate::config::daemon::Pauses;
use crate::config::{Config, ConfigError};
use crate::tools::model::collector::Collector;
use crate::tools::model::startd;

pub(super) struct Rules {
    pub start: i64,
    pub end: i64,
    pub pauses: Pauses,
    pub run_time: i64,
    pub wake_time: i64,
    pub collector: Collector,
    pub startd: startd::Settings,
    /// `CLAIM_PARTITIONABLE_LEFTOVERS`.
    pub claims_leftovers: bool,
    pub wake_domain: Option<Expr>,
}

impl Rules {
    pub fn read(config: &Config, settings: &cycle::Settings, script: Script, start: i64) -> Result<Self, ConfigError> {
        Ok(Self {
            start,
            end: start + i64::from(script.duration),
            pauses: Pauses::read(config)?,
            run_time: script.run_time.max(1).into(),
            wake_time: script.wake_time.into(),
            collector: Collector::new(config, settings)?,
            startd: startd::read_settings(config, settings)?,
            claims_leftovers: config.boolean("CLAIM_PARTITIONABLE_LEFTOVERS")?,
            wake_domain: config.expression("NEGOTIATOR_WAKE_DOMAIN")?,
        })
    }
}
