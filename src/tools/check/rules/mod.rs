//! The rules. To add one, write a function from a [`Site`] to its findings, list it in its file's `findings`, and give
//! it a row in `docs/check.md` and a test.
//!
//! A rule about a trap speaks only if the site is exposed to it. A [`Site`] whose pool could not be read has no ads.

mod effect;
mod expressions;
mod files;
mod jobs;
mod placement;
mod policies;
mod preemption;
mod quotas;
mod reading;
mod reservations;
mod security;
mod several;
mod shares;
mod spelling;
mod subpools;

use std::collections::BTreeSet;

use classad::Name;

pub use self::files::missing_folders;
use super::negotiators::Daemons;
use super::{Finding, Site};
use crate::config::{Config, Survey};
use crate::tools::image::PoolImage;

/// What the rules read of every job, besides what the site's expressions mention.
const JOB_ATTRIBUTES: &str = "ClusterId ProcId JobStatus Owner Rank ConcurrencyLimits LastRejMatchReason AccountingGroup \
    AcctGroup AcctGroupUser RequireGPUs GPUsMinCapability GPUsMaxCapability GPUsMinMemory GPUsMinRuntime \
    AllowedExecuteDuration AllowedJobDuration";

/// The rules that need no more than the configuration's text. `daemon` is the negotiator's name in `DAEMON_LIST`.
pub fn of_text(survey: &Survey, daemon: &str) -> Vec<Finding> {
    [reading::findings(survey, daemon), spelling::findings(&survey.config)].concat()
}

/// The rules that look at this host's folders and programs.
pub fn of_files(survey: &Survey, daemons: &Daemons) -> Vec<Finding> {
    survey.settings.iter().flat_map(missing_folders).chain(files::missing_programs(daemons)).collect()
}

/// The rules about how the host's daemons go together.
pub fn of_daemons(survey: &Survey, daemons: &Daemons, image: &PoolImage) -> Vec<Finding> {
    let mut findings = several::findings(daemons, image);
    findings.extend(survey.settings.iter().flat_map(|own| files::state_files(daemons, own)));
    findings.extend(daemons.with_settings().filter_map(|(_, settings)| files::preened(&daemons.config, settings)));
    findings
}

/// The rules that need the daemon's settings, and perhaps the pool.
pub fn of_site(site: &Site) -> Vec<Finding> {
    let areas = [
        effect::findings,
        expressions::findings,
        jobs::findings,
        placement::findings,
        policies::findings,
        preemption::findings,
        quotas::findings,
        reservations::findings,
        security::findings,
        shares::findings,
        subpools::findings,
    ];
    areas.iter().flat_map(|findings| findings(site)).collect()
}

/// What to ask schedds for.
pub fn job_attributes(config: &Config) -> BTreeSet<Name> {
    JOB_ATTRIBUTES.split_whitespace().map(Name::new).chain(expressions::mentioned(config)).collect()
}
