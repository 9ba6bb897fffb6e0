//! From a job in a queue to the step of a cycle that concerned it.
//!
//! A cycle sees requests, each standing for a run of alike jobs, so a job is recognised by what it holds.

use classad::{Ad, Name};

use super::{Job, JobId, JobState, MatchedJob, Memory, Verdict, idle, ranking};
use crate::cycle::{Asked, Outcome, Record};
use crate::pool::{Request, Submitter, parent_name};

const UNIVERSES_WITHOUT_SLOTS: [i64; 3] = [7, 9, 12];

pub(super) fn explain(memory: &Memory, last: &Record, id: JobId, job: &Job) -> Verdict {
    let ad = &job.ad;
    let state = match ad.integer("JobStatus").unwrap_or(1) {
        3 | 4 => JobState::Finished,
        5 => JobState::Held { reason: ad.string("HoldReason") },
        _ if ad.integer("JobUniverse").is_some_and(|each| UNIVERSES_WITHOUT_SLOTS.contains(&each)) => {
            JobState::NeedsNoSlot
        }
        1 => return waiting(last, id, job),
        _ => match started(memory, id, job) {
            Some(matched) => return Verdict::MatchedJob(Box::new(matched)),
            None => JobState::Running { slot: ad.string("RemoteHost") },
        },
    };
    Verdict::OtherJob { job: id, state }
}

fn waiting(record: &Record, id: JobId, job: &Job) -> Verdict {
    let submitter = submitter(record, job);
    let is_alike = |(place, asked): (usize, &Asked)| {
        Some(record.submitter_of(place)) == submitter && is_alike(asked, id, &job.ad, record)
    };
    let alike: Vec<bool> = record.requests.iter().enumerate().map(is_alike).collect();
    let steps = || (0..record.steps.len()).rev().filter(|step| alike[record.steps[*step].request]);
    let own_match = steps().find(|step| matched_job(record, *step) == Some(id));
    if let Some(matched) = own_match.and_then(|step| ranking::explain(record, step)) {
        return Verdict::MatchedJob(Box::new(MatchedJob { is_idle: true, ..matched }));
    }
    let rejected = steps().next().filter(|step| record.steps[*step].outcome.slot().is_none());
    Verdict::IdleJob(Box::new(match rejected {
        Some(step) => idle::rejected(record, id, job, step),
        None => idle::untried(record, id, job, submitter),
    }))
}

/// The newest match that gave the job's submitter the slot on which it runs.
fn started(memory: &Memory, id: JobId, job: &Job) -> Option<MatchedJob> {
    let host = job.ad.string("RemoteHost")?;
    let parent = parent_name(&host);
    let began = job.ad.integer("JobCurrentStartDate").unwrap_or(i64::MAX);
    let mut found = Vec::new();
    for record in memory.cycles().filter(|record| record.start <= began) {
        let Some(submitter) = submitter(record, job) else { continue };
        for (place, step) in record.steps.iter().enumerate() {
            let Outcome::Matched { slot, .. } = step.outcome else { continue };
            let name = record.slots[slot].slot.name();
            if (name == host || Some(name) == parent.as_deref()) && record.submitter_of(step.request) == submitter {
                found.push((record, place));
            }
        }
    }
    let closeness = |(record, step): &&(&Record, usize)| {
        matched_job(record, *step).map(|made_for| (made_for != id, made_for.cluster != id.cluster))
    };
    let (record, step) = found.iter().min_by_key(closeness)?;
    let matched = ranking::explain(record, *step)?;
    Some(MatchedJob { job: id, made_for: (matched.job != id).then_some(matched.job), ..matched })
}

/// The job that a step's match is for, supposing that its request's jobs are numbered in a row.
pub(super) fn matched_job(record: &Record, step: usize) -> Option<JobId> {
    let step = &record.steps[step];
    let Outcome::Matched { number, .. } = step.outcome else { return None };
    let Asked { cluster, proc, .. } = record.requests[step.request];
    Some(JobId { cluster, proc: proc.saturating_add(number.into()) })
}

/// The name under which a schedd advertises the job, as far as the job tells.
pub(super) fn submitter_name(job: &Ad) -> String {
    let user = job.string("User").or_else(|| job.string("Owner")).unwrap_or_default();
    let name = job.string("Submitter").or_else(|| job.string("AccountingGroup")).unwrap_or_else(|| user.clone());
    match user.rsplit_once('@') {
        Some((_, domain)) if !name.contains('@') => format!("{name}@{domain}"),
        _ => name,
    }
}

/// The place of the job's submitter. A schedd may put another domain in its name.
fn submitter(record: &Record, job: &Job) -> Option<usize> {
    let name = submitter_name(&job.ad);
    let local = |name: &str| name.rsplit_once('@').map_or(name, |(local, _)| local).to_owned();
    let find = |is_named: &dyn Fn(&str) -> bool| {
        let is_it =
            |each: &Submitter| each.schedd_name.as_ref() == Some(&job.schedd) && is_named(&each.advertised_name);
        record.submitters.iter().position(is_it)
    };
    find(&|advertised| advertised == name).or_else(|| find(&|advertised| local(advertised) == local(&name)))
}

fn is_alike(asked: &Asked, id: JobId, job: &Ad, record: &Record) -> bool {
    // A schedd takes the id from a job that is edited.
    let same_autocluster = job.integer("AutoClusterId").map(|autocluster| asked.autocluster == Some(autocluster));
    let Some(ad) = &asked.ad else {
        let is_in_run = asked.cluster == id.cluster && (0..asked.count).contains(&id.proc.saturating_sub(asked.proc));
        return same_autocluster.unwrap_or(is_in_run);
    };
    // The cluster guards against ids that have been dealt anew.
    if same_autocluster == Some(true) && asked.cluster == id.cluster {
        return true;
    }
    let ad = ad.unpack();
    let agree = |name: &str| ad.get(name).map(|each| each.text()) == job.get(name).map(|each| each.text());
    let sent = ad.iter().map(|each| each.name()).filter(|name| Request::is_common(name));
    let significant =
        record.significant.split(',').filter(|name| Request::is_common(&Name::new(name)) || *name == "Owner");
    sent.map(Name::as_str).chain(significant).chain(["Rank", "ConcurrencyLimits"]).all(agree)
}
