//! `negotiator check`: what is wrong with a configuration, by itself and for the pool that it steers.
//!
//! `gather` reads the pool, from its daemons or from a folder. Each file of `rules` looks at the resulting [`Site`]
//! and returns [`Finding`]s.

mod finding;
mod gather;
mod rules;
mod site;
#[cfg(test)]
#[path = "../../../tests/unit/tools/check/tests/mod.rs"]
mod tests;
mod words;

use std::path::Path;

pub use self::finding::{Finding, Location, Report, Severity};
use self::gather::Gathered;
use self::site::Site;
use crate::config::Survey;

/// Checks this host's configuration, its accountant's file, and the pool if that can be reached. Changes nothing.
pub async fn host(survey: &Survey, now: i64) -> Report {
    let gathered = match &survey.settings {
        Some(settings) => gather::from_host(settings, now).await,
        None => Gathered::default(),
    };
    report(survey, gathered)
}

/// Checks a folder as `simulate` reads it. `survey` is of the folder's configuration.
pub fn folder(survey: &Survey, folder: &Path) -> Report {
    let gathered = survey.settings.as_ref().map(|_| gather::from_folder(folder));
    report(survey, gathered.unwrap_or_default())
}

fn report(survey: &Survey, gathered: Gathered) -> Report {
    let Gathered { image, accountant, is_this_host, mut findings, mut skipped } = gathered;
    let config = &survey.config;
    findings.extend(rules::of_text(survey));
    match &survey.settings {
        Some(settings) => {
            let site = Site::new(config, settings, &image, accountant.as_ref(), is_this_host);
            findings.extend(rules::of_site(&site));
        }
        None => skipped.push("The policy and the pool were not checked: mend the errors first.".into()),
    }
    let rank_of = |file: &str| config.local_sources().iter().position(|source| source == file);
    findings.sort_by_cached_key(|Finding { severity, at, .. }| {
        (*severity, at.line.is_none(), at.file.as_deref().and_then(rank_of), at.line)
    });
    findings.dedup();
    Report { findings, skipped, slots: image.slots.len(), jobs: image.jobs.len() }
}
