//! Reads the startds' knobs.

use std::collections::BTreeMap;

use classad::Name;
use engine::cycle::{self, startd::Settings};

use crate::config::{Config, ConfigError};

const MODIFY_REQUEST: &str = "MODIFY_REQUEST_EXPR_REQUEST";

pub fn read_settings(config: &Config, cycle: &cycle::Settings) -> Result<Settings, ConfigError> {
    let mut roundings = BTreeMap::new();
    for knob in config.names() {
        if let Some(resource) = knob.to_ascii_uppercase().strip_prefix(MODIFY_REQUEST)
            && let Some(rounding) = config.expression(&knob)?
        {
            roundings.insert(Name::new(resource), rounding);
        }
    }
    Ok(Settings {
        worklife: Some(config.integer("CLAIM_WORKLIFE", ..)?).filter(|seconds| *seconds >= 0),
        roundings,
        must_round: config.boolean("MUST_MODIFY_REQUEST_EXPRS")?,
        job_attributes: cycle.significant.copied_to_slots.clone(),
        child_attributes: config.list("STARTD_PARTITIONABLE_SLOT_ATTRS")?,
    })
}
