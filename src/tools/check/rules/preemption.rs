//! Traps of preemption.

use classad::{Ad, Value};

use super::placement::SPLIT_RANKS_REMEDY;
use crate::tools::check::Severity::{Note, Warning};
use crate::tools::check::site::{job_id, reads};
use crate::tools::check::words::some_of;
use crate::tools::check::{Finding, Site};
use engine::pool::Slot;

const KNOB: &str = "PREEMPTION_REQUIREMENTS";
const BY_PRIORITY: &str = "RemoteUserPrio > 1.2 * SubmitterUserPrio";

pub fn findings(site: &Site) -> Vec<Finding> {
    if !site.settings.cycle.matching.consider_preemption {
        return Vec::new();
    }
    let rules = [always, never, numeric, stale_usage, evicts_small, hidden_reason, negative_rank];
    rules.iter().filter_map(|rule| rule(site)).collect()
}

fn always(site: &Site) -> Option<Finding> {
    let state = match &site.settings.cycle.matching.preemption_requirements {
        None => "empty",
        Some(expr) if expr.references().is_empty() && site.preempts_by_priority() => "always true",
        Some(_) => return None,
    };
    Some(Finding {
        severity: Warning,
        rule: "anyone-preempts",
        at: site.at(KNOB),
        problem: format!("{KNOB} is {state}."),
        consequence: "Priorities are compared only by this expression, so a user with a worse priority can evict one \
                      with a better."
            .into(),
        remedy: format!("Set it to {BY_PRIORITY}, or to false."),
    })
}

/// Plain `false` is the default, and is meant.
fn never(site: &Site) -> Option<Finding> {
    let expr = site.settings.cycle.matching.preemption_requirements.as_ref()?;
    let clause = site.hopeless_clause(expr).filter(|_| !expr.references().is_empty())?;
    let extends_default =
        site.config.origin(KNOB).is_some_and(|origin| origin.raw.to_ascii_lowercase().starts_with("false"));
    let (cause, remedy) = match clause.as_literal() {
        Some(_) if extends_default => (
            format!("it begins with {clause} &&, as it does if it is added to $({KNOB}), whose default is false"),
            "Write the whole condition, without that beginning.",
        ),
        Some(_) => (format!("one of its clauses is {clause}"), "Take that clause out."),
        None => (
            format!("{clause} is never true, since a group's figures are undefined unless GROUP_NAMES lists groups"),
            "Take that clause out, or configure the groups.",
        ),
    };
    Some(Finding {
        severity: Warning,
        rule: "never-preempts",
        at: site.at(KNOB),
        problem: format!("{KNOB} can never be true: {cause}."),
        consequence: "No job is preempted for a user with a better priority, or for a group below its quota.".into(),
        remedy: remedy.into(),
    })
}

fn numeric(site: &Site) -> Option<Finding> {
    let expr = site.settings.cycle.matching.preemption_requirements.as_ref()?;
    let nothing = Ad::new();
    let job = site.image.jobs.first().unwrap_or(&nothing);
    let mut slots = [&nothing].into_iter().chain(site.slots().map(Slot::ad));
    let is_number = |value: Value| matches!(value, Value::Integer(_) | Value::Real(_)) && value.as_bool() == Some(true);
    slots.any(|slot| is_number(site.evaluate(expr, slot, job))).then(|| Finding {
        severity: Warning,
        rule: "number-is-false",
        at: site.at(KNOB),
        problem: format!("{KNOB} gives a number."),
        consequence: "Only the boolean true allows preemption here, so even 1 means false.".into(),
        remedy: format!("Write a condition, such as {BY_PRIORITY}."),
    })
}

fn stale_usage(site: &Site) -> Option<Finding> {
    let expr = site.settings.cycle.matching.preemption_requirements.as_ref()?;
    let name = ["RemoteUserResourcesInUse", "RemoteGroupResourcesInUse"].into_iter().find(|name| reads(expr, name))?;
    let bounds_the_gain = reads(expr, "SubmitterUserResourcesInUse") || reads(expr, "SubmitterGroupResourcesInUse");
    (!bounds_the_gain).then(|| Finding {
        severity: Warning,
        rule: "usage-does-not-fall",
        at: site.at(KNOB),
        problem: format!("{KNOB} reads {name}, which does not fall during a cycle."),
        consequence: "A user or group whose usage is above the threshold can lose all its slots in one cycle. \
                      HTCondor 23.9 stopped preempting once the usage reached the threshold."
            .into(),
        remedy: "Also limit the preempting side, with SubmitterUserResourcesInUse or SubmitterGroupResourcesInUse. \
                 Those do rise with each match."
            .into(),
    })
}

/// The default gives an idle slot a bonus of 1,000,000, and takes 100,000 off for each core.
fn evicts_small(site: &Site) -> Option<Finding> {
    const RANK: &str = "NEGOTIATOR_PRE_JOB_RANK";
    let cores = |slot: &Slot, name: &str| slot.ad().number(name);
    let whole = site.slots().filter(|slot| !slot.is_partitionable());
    let least = whole.filter_map(|slot| cores(slot, "Cpus")).reduce(f64::min)?;
    let most = site.slots().filter_map(|slot| cores(slot, "TotalSlotCpus").or(cores(slot, "Cpus"))).reduce(f64::max)?;
    (most - least > 10.0 && site.has_default(RANK) && site.preempts_by_priority()).then(|| Finding {
        severity: Warning,
        rule: "evicts-before-idle",
        at: site.at(RANK),
        problem: format!(
            "Users may preempt each other, {RANK} has its default, and slots have {least} to {most} cores."
        ),
        consequence: "The default rank prefers small slots so strongly that a job preempts on a small slot even \
                      while a slot with over 10 more cores is idle."
            .into(),
        remedy: SPLIT_RANKS_REMEDY.into(),
    })
}

fn hidden_reason(site: &Site) -> Option<Finding> {
    let is_told = |job: &&Ad| job.string("LastRejMatchReason").is_some_and(|reason| reason.starts_with(KNOB));
    let jobs = some_of(site.idle_jobs().filter(is_told).map(job_id))?;
    (!site.preempts_by_priority() && !site.settings.cycle.explain_rejections).then(|| Finding {
        severity: Note,
        rule: "misleading-rejection",
        at: site.at("NEGOTIATOR_EXPLAIN_REJECTIONS"),
        problem: format!("Jobs are told \"{KNOB} == False\": {jobs}."),
        consequence: "That only means that a slot which fits is in use, and hides any other reason from users.".into(),
        remedy: "Set NEGOTIATOR_EXPLAIN_REJECTIONS = true, or ask `negotiator why`.".into(),
    })
}

fn negative_rank(site: &Site) -> Option<Finding> {
    let is_outranked = |slot: &&Slot| {
        let ad = slot.ad();
        let rank = ad.get("Rank").filter(|rank| rank.is_constant()).and(ad.number("Rank"));
        slot.is_claimed() && rank.zip(ad.number("CurrentRank")).is_some_and(|(rank, current)| current < rank.min(0.0))
    };
    let slots = some_of(site.slots().filter(is_outranked).map(Slot::name))?;
    Some(Finding {
        severity: Warning,
        rule: "negative-job-rank",
        at: site.at("RANK"),
        problem: format!("These slots show their job's negative Rank as their own CurrentRank: {slots}."),
        consequence: "Any job outranks the running one and evicts it, whatever PREEMPTION_REQUIREMENTS says.".into(),
        remedy: "Set RANK = 0 on the execution points, or keep jobs' ranks from being negative.".into(),
    })
}
