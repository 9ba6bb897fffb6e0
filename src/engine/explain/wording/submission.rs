//! What would become of jobs that have not been submitted.

use super::page::Page;
use super::{causes, idle};
use crate::explain::{JobState, KindOfJob, Rest, Start, SubmissionVerdict};
use crate::words::count;

pub(super) fn sentence(verdict: &SubmissionVerdict, last_cycle: i64) -> String {
    let all = total(verdict);
    let subject = if all == 1 { "The job".to_owned() } else { format!("Each of the {all} jobs") };
    match sole_kind(verdict).map(|kind| (&kind.start, &kind.rest)) {
        Some((Some(start), None)) if all == 1 => return format!("{subject} {}.", starts(start, false)),
        Some((None, Some(rest))) => return format!("{subject} {}.", outcome(rest, last_cycle)),
        _ => {}
    }
    let parts = [
        (verdict.start, "would start now"),
        (verdict.wait, "would wait"),
        (verdict.never, "would never run"),
        (verdict.other, "cannot be judged by the negotiator"),
    ];
    let parts: Vec<_> = parts.into_iter().filter(|(jobs, _)| *jobs > 0).collect();
    if let [(_, outcome)] = parts[..] {
        return format!("{subject} {outcome}.");
    }
    let mut parts: Vec<String> = parts.into_iter().map(|(jobs, outcome)| format!("{jobs} {outcome}")).collect();
    let last = parts.pop().unwrap_or_default();
    format!("Of the {all} jobs, {} and {last}.", parts.join(", "))
}

fn total(verdict: &SubmissionVerdict) -> i64 {
    verdict.start + verdict.wait + verdict.never + verdict.other
}

/// The kind of which all the jobs are.
fn sole_kind(verdict: &SubmissionVerdict) -> Option<&KindOfJob> {
    let all = total(verdict);
    verdict.kinds.first().filter(|kind| kind.count == all)
}

fn starts(start: &Start, are_several: bool) -> String {
    let place = if are_several { ", the first on" } else { " on" };
    let preempting = if start.preempts { ", by preempting" } else { "" };
    let doubt = if start.is_uncertain { ", unless jobs that have just been matched take the room" } else { "" };
    format!("would start now{place} {}{preempting}{doubt}", start.slot)
}

fn outcome(rest: &Rest, last_cycle: i64) -> String {
    match rest {
        Rest::Waits(job) => format!("would wait, because {}", causes::because(&job.cause, job, last_cycle)),
        Rest::Never(job) => format!("would never run, because {}", causes::because(&job.cause, job, last_cycle)),
        Rest::Dedicated => "would start now, since the slots of its dedicated scheduler have room for it".into(),
        Rest::Wakes { slot } => {
            format!("would wait for a machine to be woken: it would be matched with {slot}, which is offline")
        }
        Rest::LaterCycles => "would wait for later cycles, since each cycle starts only a few such jobs".into(),
        Rest::NotNegotiated { state: JobState::Held { .. } } => {
            "would be on hold, and not run until it is released".into()
        }
        Rest::NotNegotiated { .. } => "needs no slot, so its schedd alone decides when it starts".into(),
    }
}

pub(super) fn evidence(verdict: &SubmissionVerdict, last_cycle: i64, page: &mut Page) {
    let is_sole = sole_kind(verdict).is_some();
    for kind in &verdict.kinds {
        let subject = match kind.count {
            1 => format!("Job {}", kind.first),
            all => format!("Of job {} and {} like it,", kind.first, count(all - 1, "other")),
        };
        let started = kind.start.as_ref().map_or(0, |start| start.jobs);
        match &kind.start {
            Some(start) if is_sole && kind.count > 1 => {
                page.paragraph(format!("{started} {}.", starts(start, started > 1)))
            }
            Some(start) if kind.count > 1 => {
                page.paragraph(format!("{subject} {started} {}.", starts(start, started > 1)))
            }
            Some(start) if !is_sole => page.paragraph(format!("{subject} {}.", starts(start, false))),
            _ => {}
        }
        let Some(rest) = &kind.rest else { continue };
        match (started, kind.count) {
            (0, _) if is_sole => {}
            (0, 1) => page.paragraph(format!("{subject} {}.", outcome(rest, last_cycle))),
            (0, _) => page.paragraph(format!("{subject} each {}.", outcome(rest, last_cycle))),
            _ => page.line(format!("The next {}.", outcome(rest, last_cycle))),
        }
        match rest {
            Rest::Waits(job) | Rest::Never(job) => idle::evidence(job, last_cycle, page),
            Rest::Dedicated | Rest::Wakes { .. } | Rest::LaterCycles | Rest::NotNegotiated { .. } => {}
        }
    }
    let unexamined = total(verdict) - verdict.kinds.iter().map(|kind| kind.count).sum::<i64>();
    if unexamined > 0 {
        page.paragraph(format!(
            "Only the first {} kinds of job were tried, which leaves out {}.",
            verdict.kinds.len(),
            count(unexamined, "job")
        ));
    }
    let mut submitters: Vec<&str> = verdict.kinds.iter().map(|kind| kind.submitter.as_str()).collect();
    submitters.sort_unstable();
    submitters.dedup();
    page.paragraph(format!(
        "Tried for {} on the pool as of the last cycle, without the schedd's job transforms. Nothing was submitted.",
        submitters.join(", ")
    ));
}
