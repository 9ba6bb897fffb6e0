//! The startds' knobs. They hold for all startds alike.

use std::collections::{BTreeMap, BTreeSet};

use classad::{Expr, Name};

/// By default a startd rounds a request up to a multiple of these.
const QUANTA: [(&str, i64); 2] = [("Cpus", 1), ("Memory", 128)];

/// What decides how a startd answers a claim.
#[derive(Debug, Clone)]
pub struct Settings {
    /// `CLAIM_WORKLIFE`, if there is a limit.
    pub worklife: Option<i64>,
    /// How a request is rounded, by resource.
    pub roundings: BTreeMap<Name, Expr>,
    /// `MUST_MODIFY_REQUEST_EXPRS`.
    pub must_round: bool,
    /// What is copied from a job to its slot.
    pub job_attributes: BTreeSet<Name>,
    /// What a partitionable slot lists of its dynamic slots, beyond the usual.
    pub child_attributes: Vec<String>,
}

impl Settings {
    /// HTCondor's defaults for new claims. A running negotiator does not know the startds' configuration.
    pub(crate) fn assumed() -> Self {
        let rounding = |(resource, quantum)| {
            Some((Name::new(resource), Expr::parse(format!("quantize(Request{resource}, {{{quantum}}})")).ok()?))
        };
        Self {
            worklife: None,
            roundings: QUANTA.into_iter().filter_map(rounding).collect(),
            must_round: false,
            job_attributes: BTreeSet::new(),
            child_attributes: Vec::new(),
        }
    }

    /// Whether a claim of this age may take a further job.
    pub fn may_reuse(&self, age: i64) -> bool {
        self.worklife.is_none_or(|worklife| age <= worklife)
    }
}
