//! The rules. To add one, write a function from a [`Site`] to its findings, list it in its file's `findings`, and give
//! it a row in `docs/check.md` and a test.
//!
//! A rule about a trap speaks only if the site is exposed to it. A [`Site`] whose pool could not be read has no ads.

mod effect;
mod expressions;
mod placement;
mod policies;
mod preemption;
mod quotas;
mod reading;
mod security;
mod shares;
mod spelling;

use std::collections::BTreeSet;

use classad::Name;

use super::{Finding, Site};
use crate::config::{Config, Survey};

/// What the rules read of every job, besides what the site's expressions mention.
const JOB_ATTRIBUTES: [&str; 7] =
    ["ClusterId", "ProcId", "JobStatus", "Owner", "Rank", "ConcurrencyLimits", "LastRejMatchReason"];

/// The rules that need no more than the configuration's text.
pub fn of_text(survey: &Survey) -> Vec<Finding> {
    [reading::findings(survey), spelling::findings(&survey.config)].concat()
}

/// The rules that need the daemon's settings, and perhaps the pool.
pub fn of_site(site: &Site) -> Vec<Finding> {
    let areas = [
        effect::findings,
        expressions::findings,
        placement::findings,
        policies::findings,
        preemption::findings,
        quotas::findings,
        security::findings,
        shares::findings,
    ];
    areas.iter().flat_map(|findings| findings(site)).collect()
}

/// What to ask schedds for.
pub fn job_attributes(config: &Config) -> BTreeSet<Name> {
    JOB_ATTRIBUTES.into_iter().map(Name::new).chain(expressions::mentioned(config)).collect()
}
