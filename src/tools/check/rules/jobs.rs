//! Jobs that the configuration does not provide for, and policies that make every job a case of its own.

use std::collections::{BTreeMap, BTreeSet};

use classad::{Ad, At, Expr, Name};
use engine::pool::{GroupId, Resource, Resources, Slot, passes};

use crate::config::policies::OF_ONE_JOB;
use crate::tools::check::Severity::Warning;
use crate::tools::check::site::{job_id, uses_consumption_policy};
use crate::tools::check::words::some_of;
use crate::tools::check::{Finding, Site};

pub fn findings(site: &Site) -> Vec<Finding> {
    let mut findings = unlisted_groups(site);
    findings.extend(split_autoclusters(site));
    findings.extend(wrong_gpus(site));
    findings
}

/// The group that a job's owner has named, and the name under which the job is charged.
fn stated_group(job: &Ad) -> Option<(String, String)> {
    let charged = job.string("AccountingGroup")?;
    let local = charged.rsplit_once('@').map_or(&*charged, |(local, _)| local);
    let group = match (job.string("AcctGroup"), job.string("AcctGroupUser")) {
        (Some(group), _) if local.starts_with(&format!("{group}.")) => group,
        (_, Some(user)) if user == local => return None,
        _ => local.rsplit_once('.')?.0.to_owned(),
    };
    Some((group, format!("{local}@")))
}

fn unlisted_groups(site: &Site) -> Vec<Finding> {
    let groups = &site.settings.cycle.fairshare.groups;
    let constraint = site.settings.cycle.significant.job_constraint.as_ref();
    let is_served = |charged: &str| site.submitters().any(|each| each.name.starts_with(charged));
    let serves_all = site.settings.collector.submitter_constraint.is_none();
    let mut unlisted: BTreeMap<String, (GroupId, Vec<String>)> = BTreeMap::new();
    for job in site.image.jobs.iter().filter(|job| groups.in_force() && passes(job, constraint, &At(site.image.time))) {
        let Some((stated, charged)) = stated_group(job) else { continue };
        let group = groups.group_of(&charged);
        let is_listed = groups.iter().any(|listed| listed.name.eq_ignore_ascii_case(&stated));
        let has_dotted_user = !job.contains("AcctGroup") && group != GroupId::ROOT;
        if !is_listed && !has_dotted_user && stated != "nice-user" && (serves_all || is_served(&charged)) {
            unlisted.entry(stated).or_insert((group, Vec::new())).1.push(job_id(job));
        }
    }
    let finding = |stated: String, group: GroupId, jobs: Vec<String>| {
        let meant = groups.similar_to(&stated, group);
        let question = meant.map_or_else(String::new, |meant| format!("Did they mean {meant}? "));
        Finding {
            severity: Warning,
            rule: "unlisted-group",
            at: site.at("GROUP_NAMES"),
            problem: format!(
                "Jobs are in the group {stated}, which GROUP_NAMES does not list: {}.",
                some_of(jobs).unwrap_or_default()
            ),
            consequence: match group {
                GroupId::ROOT => {
                    format!("{stated} has a quota of 0. Its jobs get only the slots that the listed groups leave.")
                }
                above => {
                    format!("{stated} has no quota of its own. Its jobs count as those of {}.", groups.get(above).name)
                }
            },
            remedy: format!(
                "{question}Have the jobs' accounting_group corrected, or list {stated} and give it a quota."
            ),
        }
    };
    unlisted.into_iter().map(|(stated, (group, jobs))| finding(stated, group, jobs)).collect()
}

fn split_autoclusters(site: &Site) -> Vec<Finding> {
    let cycle = &site.settings.cycle;
    let policy = &cycle.matching;
    let knobs = [
        ("NEGOTIATOR_PRE_JOB_RANK", &policy.pre_job_rank),
        ("NEGOTIATOR_POST_JOB_RANK", &policy.post_job_rank),
        ("PREEMPTION_REQUIREMENTS", &policy.preemption_requirements),
        ("PREEMPTION_RANK", &policy.preemption_rank),
        ("NEGOTIATOR_JOB_CONSTRAINT", &cycle.significant.job_constraint),
    ];
    let mut signatures = BTreeSet::new();
    let kinds: Vec<&Slot> = site.slots().filter(|slot| signatures.insert(slot.reference_signature())).collect();
    let finding = |name: Name| {
        let is_read = |expr: &Expr| expr.references().iter().any(|reference| reference.name == name);
        let by_knob = knobs.iter().find(|(_, expr)| expr.as_ref().is_some_and(is_read));
        let by_slot = kinds.iter().find(|slot| slot.external_references().any(|read| *read == name));
        let (knob, reader) = match by_knob {
            Some((knob, _)) => (*knob, (*knob).to_owned()),
            None => ("START", format!("An expression of {}, such as its START or RANK,", by_slot?.name())),
        };
        Some(Finding {
            severity: Warning,
            rule: "split-autoclusters",
            at: site.at(knob),
            problem: format!("{reader} reads the job's {name}, which few jobs have in common."),
            consequence:
                "Jobs that are otherwise alike fall into separate autoclusters. Each is negotiated by itself, which \
                          slows the schedds and every cycle."
                    .into(),
            remedy: format!("Take {name} out of the expression, and test an attribute that many jobs share."),
        })
    };
    let particular = OF_ONE_JOB.split_whitespace().map(Name::new);
    particular.filter(|name| !cycle.significant.is_removed(name)).filter_map(finding).collect()
}

fn wrong_gpus(site: &Site) -> Option<Finding> {
    let consumed = site.slots().filter(|slot| uses_consumption_policy(slot));
    let slots = some_of(consumed.filter(|slot| has_unlike_gpus(site, slot)).map(Slot::name))?;
    let jobs = some_of(site.image.jobs.iter().filter(|job| job.contains("RequireGPUs")).map(job_id))?;
    Some(Finding {
        severity: Warning,
        rule: "wrong-gpus",
        at: site.at("CONSUMPTION_POLICY"),
        problem: format!(
            "Jobs choose their GPUs ({jobs}), and slots with unlike GPUs have a consumption policy: {slots}."
        ),
        consequence: "There the startd ignores require_gpus, and gives a job the first GPU that is free.".into(),
        remedy: "Turn the consumption policy off on those machines.".into(),
    })
}

/// Whether some job accepts only some of the slot's GPUs.
fn has_unlike_gpus(site: &Site, slot: &Slot) -> bool {
    const JOBS_TRIED: usize = 20;
    let cx = &At(site.image.time);
    let resources = Resources::when_empty(slot.ad(), cx);
    let mut choosing = site.image.jobs.iter().filter(|job| job.contains("RequireGPUs")).take(JOBS_TRIED);
    choosing.any(|job| {
        let accepts_some = |all: &Resource| {
            all.devices_for(job, cx).is_some_and(|accepted| (1..all.amount as usize).contains(&accepted.len()))
        };
        resources.iter().any(accepts_some)
    })
}
