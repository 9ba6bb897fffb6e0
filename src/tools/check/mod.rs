//! `negotiator check`: what is wrong with a configuration, by itself and for the pool that it steers.
//!
//! `gather` reads the pool, from its daemons or from a folder. Each file of `rules` looks at the resulting [`Site`]
//! and returns [`Finding`]s. That is done for each of the host's `negotiators`.

mod finding;
mod gather;
mod negotiators;
mod rules;
mod site;
#[cfg(test)]
#[path = "../../../tests/unit/tools/check/tests/mod.rs"]
mod tests;
mod words;

use std::path::Path;

pub use self::finding::{Finding, Location, Report, Severity};
use self::gather::Gathered;
use self::negotiators::{Daemons, Negotiator};
use self::site::Site;
use crate::config::Survey;
use crate::tools::image::PoolImage;
use engine::fairshare::Accountant;

/// Checks this host's configuration, its accountant's file, and the pool if that can be reached. Changes nothing.
pub async fn host(survey: &Survey, now: i64) -> Report {
    let daemons = Daemons::read(survey);
    let configs = further(survey, &daemons).map(|each| &each.survey.config).chain([&survey.config]);
    let mut gathered = match &survey.settings {
        Some(settings) => gather::from_host(settings, configs.flat_map(rules::job_attributes).collect(), now).await,
        None => Gathered::default(),
    };
    gathered.findings.extend(rules::of_files(survey, &daemons));
    report(survey, &daemons, gathered)
}

/// Checks a folder as `simulate` reads it. `survey` is of the folder's configuration.
pub fn folder(survey: &Survey, folder: &Path) -> Report {
    let gathered = survey.settings.as_ref().map(|_| gather::from_folder(folder));
    report(survey, &Daemons::read(survey), gathered.unwrap_or_default())
}

/// The negotiators that are checked besides that of `survey`. There are none if the caller has named one.
fn further<'a>(survey: &'a Survey, daemons: &'a Daemons) -> impl Iterator<Item = &'a Negotiator> {
    let is_further = |each: &&Negotiator| each.survey.config.local_name().is_some();
    daemons.negotiators.iter().filter(is_further).filter(|_| survey.config.local_name().is_none())
}

/// What is wrong for one negotiator, which `daemon` is the name of in `DAEMON_LIST`.
fn findings_of(
    survey: &Survey,
    daemon: &str,
    image: &PoolImage,
    accountant: Option<&Accountant>,
    is_this_host: bool,
) -> Vec<Finding> {
    let mut findings = rules::of_text(survey, daemon);
    if let Some(settings) = &survey.settings {
        findings.extend(rules::of_site(&Site::new(&survey.config, settings, image, accountant, is_this_host)));
    }
    findings
}

fn findings_of_further(negotiator: &Negotiator, image: &PoolImage, is_this_host: bool) -> Vec<Finding> {
    let Negotiator { daemon, survey } = negotiator;
    let mut own = Gathered::default();
    if let Some(settings) = survey.settings.as_ref().filter(|_| is_this_host) {
        own.read_accounts(settings);
        own.findings.extend(rules::missing_folders(settings));
    }
    own.findings.extend(findings_of(survey, &daemon.name, image, own.accountant.as_ref(), is_this_host));
    own.findings
}

fn report(survey: &Survey, daemons: &Daemons, gathered: Gathered) -> Report {
    let Gathered { image, accountant, is_this_host, mut findings, mut skipped } = gathered;
    let config = &survey.config;
    findings.extend(findings_of(
        survey,
        daemons.name_of(config.local_name()),
        &image,
        accountant.as_ref(),
        is_this_host,
    ));
    if survey.settings.is_none() {
        skipped.push("The policy and the pool were not checked: mend the errors first.".into());
    }
    let of_first = findings.clone();
    for negotiator in further(survey, daemons) {
        for finding in
            findings_of_further(negotiator, &image, is_this_host).into_iter().filter(|it| !of_first.contains(it))
        {
            let problem = format!("For the negotiator {}: {}", negotiator.daemon.name, finding.problem);
            findings.push(Finding { problem, ..finding });
        }
    }
    findings.extend(rules::of_daemons(survey, daemons, &image));
    let rank_of = |file: &str| config.local_sources().iter().position(|source| source == file);
    findings.sort_by_cached_key(|Finding { severity, at, .. }| {
        (*severity, at.line.is_none(), at.file.as_deref().and_then(rank_of), at.line)
    });
    findings.dedup();
    Report { findings, skipped, slots: image.slots.len(), jobs: image.jobs.len() }
}
