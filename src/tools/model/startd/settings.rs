//! The startds' knobs. They hold for all startds alike.

use std::collections::{BTreeMap, BTreeSet};

use classad::{Expr, Name};
use engine::cycle;

use crate::config::{Config, ConfigError};

const MODIFY_REQUEST: &str = "MODIFY_REQUEST_EXPR_REQUEST";

pub struct Settings {
    /// `CLAIM_WORKLIFE`, if there is a limit.
    worklife: Option<i64>,
    /// How a request is rounded, by resource.
    pub(super) roundings: BTreeMap<Name, Expr>,
    /// `MUST_MODIFY_REQUEST_EXPRS`.
    pub(super) must_round: bool,
    /// What is copied from a job to its slot.
    pub(super) job_attributes: BTreeSet<Name>,
    /// What a partitionable slot lists of its dynamic slots, beyond the usual.
    pub(super) child_attributes: Vec<String>,
}

impl Settings {
    pub fn read(config: &Config, cycle: &cycle::Settings) -> Result<Self, ConfigError> {
        let mut roundings = BTreeMap::new();
        for knob in config.names() {
            if let Some(resource) = knob.to_ascii_uppercase().strip_prefix(MODIFY_REQUEST)
                && let Some(rounding) = config.expression(&knob)?
            {
                roundings.insert(Name::new(resource), rounding);
            }
        }
        Ok(Self {
            worklife: Some(config.integer("CLAIM_WORKLIFE", ..)?).filter(|seconds| *seconds >= 0),
            roundings,
            must_round: config.boolean("MUST_MODIFY_REQUEST_EXPRS")?,
            job_attributes: cycle.significant.copied_to_slots.clone(),
            child_attributes: config.list("STARTD_PARTITIONABLE_SLOT_ATTRS")?,
        })
    }

    /// Whether a claim of this age may take a further job.
    pub fn may_reuse(&self, age: i64) -> bool {
        self.worklife.is_none_or(|worklife| age <= worklife)
    }
}
