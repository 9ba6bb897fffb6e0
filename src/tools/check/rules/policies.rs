//! What keeps the opt-in policies from working.

use std::collections::BTreeSet;

use crate::tools::check::Severity::{Note, Warning};
use crate::tools::check::words::some_of;
use crate::tools::check::{Finding, Site};

const WORKLIFE: &str = "CLAIM_WORKLIFE";
const RUN_TIME: &str = "NEGOTIATOR_JOB_RUN_TIME";
/// Users who choose their limits by hand come to far fewer different ones.
const MOST_LIMITS: usize = 100;

pub fn findings(site: &Site) -> Vec<Finding> {
    [claim_reuse, wide_jobs_unseen, nothing_to_reserve, no_run_times, many_run_times, short_wake_timeout]
        .iter()
        .filter_map(|rule| rule(site))
        .collect()
}

/// The machines may have a configuration of their own, but their ads do not tell.
fn claim_reuse(site: &Site) -> Option<Finding> {
    let timeout = site.settings.cycle.policies.reservations.as_ref()?.timeout;
    let (problem, consequence) = match site.config.integer(WORKLIFE, ..).ok()? {
        0 => return None,
        seconds @ 1.. if seconds < timeout => (
            format!("A schedd reuses a claim for {seconds} seconds, also on a reserved slot."),
            "A reserved slot has room that much later.",
        ),
        _ => (
            "A schedd reuses a claim for longer than a reservation lasts.".into(),
            "A reserved slot never has room while the submitters on it have more jobs.",
        ),
    };
    Some(Finding {
        severity: Warning,
        rule: "claim-reuse",
        at: site.at(WORKLIFE),
        problem,
        consequence: consequence.into(),
        remedy: format!("Set {WORKLIFE} to 0, or as low as you can afford, on the machines and here."),
    })
}

fn wide_jobs_unseen(site: &Site) -> Option<Finding> {
    const KNOB: &str = "SCHEDD_ENABLE_PER_USER_MATCH_LIMITS";
    site.settings
        .cycle
        .policies
        .reservations
        .as_ref()
        .filter(|_| site.config.optional_boolean(KNOB) != Ok(Some(false)))?;
    let names = some_of(site.submitters().filter(|each| each.idle_jobs > 20).map(|each| &each.name))?;
    Some(Finding {
        severity: Note,
        rule: "wide-jobs-unseen",
        at: site.at(KNOB),
        problem: format!("A 25.14 schedd offers only a submitter's first 20 idle jobs, and these have more: {names}."),
        consequence: "A wide job further back in such a queue reserves nothing.".into(),
        remedy: format!("Give wide jobs a higher priority, or set {KNOB} = false on the schedds."),
    })
}

fn nothing_to_reserve(site: &Site) -> Option<Finding> {
    const KNOB: &str = "NEGOTIATOR_RESERVE_AFTER";
    site.settings.cycle.policies.reservations.as_ref().and(site.pool_size)?;
    (!site.slots().any(|slot| slot.is_partitionable())).then(|| Finding {
        severity: Warning,
        rule: "nothing-to-reserve",
        at: site.at(KNOB),
        problem: "The pool has no partitionable slot.".into(),
        consequence: "Nothing is ever reserved.".into(),
        remedy: format!("Remove {KNOB}."),
    })
}

/// Each idle job's limit, if something plans ahead.
fn limits(site: &Site) -> Option<Vec<Option<i64>>> {
    let policies = Some(&site.settings.cycle.policies).filter(|policies| policies.plans())?;
    Some(site.idle_jobs().map(|job| policies.run_times.limit_of(job, &site.context())).collect())
}

fn no_run_times(site: &Site) -> Option<Finding> {
    let limits = limits(site)?;
    (!limits.is_empty() && limits.iter().all(Option::is_none)).then(|| Finding {
        severity: Note,
        rule: "no-run-times",
        at: site.at(RUN_TIME),
        problem: format!("{RUN_TIME} gives none of the idle jobs a limit."),
        consequence: "Such a job is backfilled only once 10 alike jobs have ended, and may overstay.".into(),
        remedy: format!("Have users set allowed_execute_duration, or name your site's own attribute in {RUN_TIME}."),
    })
}

fn many_run_times(site: &Site) -> Option<Finding> {
    let different = limits(site)?.into_iter().flatten().collect::<BTreeSet<i64>>().len();
    let attributes = site.settings.cycle.policies.run_times.attributes();
    let mut in_use = attributes.iter().filter(|name| site.idle_jobs().any(|job| job.contains(*name)));
    let attribute = in_use.next().filter(|_| different > MOST_LIMITS)?;
    Some(Finding {
        severity: Warning,
        rule: "many-run-times",
        at: site.at(RUN_TIME),
        problem: format!("The idle jobs have {different} different limits."),
        consequence: "Each limit makes an autocluster of its own, which slows the schedds and every cycle.".into(),
        remedy: format!(
            "Set SCHEDD_ROUND_ATTR_{attribute} = 25% on the schedds, which then round new jobs' limits up."
        ),
    })
}

fn short_wake_timeout(site: &Site) -> Option<Finding> {
    const KNOB: &str = "NEGOTIATOR_WAKE_TIMEOUT";
    let timeout = site.settings.cycle.policies.wakes.as_ref()?.timeout;
    let interval = site.config.integer("ROOSTER_INTERVAL", ..).ok().filter(|interval| *interval >= timeout)?;
    Some(Finding {
        severity: Warning,
        rule: "short-wake-timeout",
        at: site.at(KNOB),
        problem: format!("A machine has {timeout} seconds to wake, and condor_rooster looks every {interval}."),
        consequence: "A sound machine can fail before it is told to wake, and further ones are woken in its place."
            .into(),
        remedy: format!("Set {KNOB} above ROOSTER_INTERVAL plus the time to boot."),
    })
}
