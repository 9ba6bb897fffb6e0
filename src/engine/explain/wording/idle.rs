//! Why a job is idle.

use super::page::{Page, amount, row};
use super::{advice, blame, causes, clauses, groups, restrictions, start};
use crate::explain::{Cause, IdleJob, Share, Standing, Tally};

/// `now` is when the last cycle began.
pub(super) fn sentence(job: &IdleJob, now: i64) -> String {
    format!("Job {} is idle because {}.", job.job, because(&job.cause, job, now))
}

/// Shares and quotas are those of one subpool. A ceiling is the pool's.
pub(super) fn because(cause: &Cause, job: &IdleJob, now: i64) -> String {
    let is_local =
        matches!(cause, Cause::Share { .. } | Cause::GroupQuota(_) | Cause::Ceiling { is_user_maximum: true, .. });
    let place = job.subpool.as_ref().filter(|_| is_local).map(|name| format!("in the subpool {name}, "));
    place.unwrap_or_default() + &causes::because(cause, job, now)
}

pub(super) fn evidence(job: &IdleJob, last_cycle: i64, page: &mut Page) {
    for cause in &job.further_causes {
        page.line(format!("Also, {}.", because(cause, job, last_cycle)));
    }
    remarks(job, last_cycle, page);
    if let Some(estimate) = &job.start_estimate {
        start::estimate(estimate, last_cycle, page);
    }
    if let Some(arithmetic) = &job.share {
        share(arithmetic, page);
    }
    for cause in job.causes() {
        if let Cause::GroupQuota(arithmetic) = cause {
            groups::quota(arithmetic, page);
        }
    }
    if !job.slots.is_empty() && job.cause != Cause::NeverFits {
        page.paragraph(if job.rejection.is_some() {
            "The slots, when it was turned down:"
        } else {
            "The slots, had it been tried:"
        });
        tallies(&job.slots, standing, page);
    }
    let of_selected = job.selection.as_ref().map(|selection| &selection.requirements);
    let of_devices = job.devices.as_ref().and_then(|devices| devices.requirements.as_ref());
    for table in [job.requirements.as_ref(), of_selected, of_devices].into_iter().flatten() {
        clauses::table(table, page);
    }
    advice::remedies(&job.remedies, page);
}

fn remarks(job: &IdleJob, last_cycle: i64, page: &mut Page) {
    let is_busy = job.causes().any(|cause| matches!(cause, Cause::Busy { .. }));
    if let Some(table) = job.requirements.as_ref().filter(|_| is_busy && job.shortages.is_empty()) {
        page.line(format!("No free slot will do: {}.", blame::reasons(table, None).join("; ")));
    }
    if let Some(holders) = job.under_served_group.as_ref().and_then(groups::holders) {
        page.line(holders);
    }
    let has_named_it = job.causes().any(|cause| matches!(cause, Cause::GroupQuota(_)));
    if let Some(group) = job.unlisted_group.as_ref().filter(|_| !has_named_it) {
        page.line(groups::unlisted(group));
    }
    for reservation in &job.timed_reservations {
        page.line(reservation.for_idle_job());
    }
    if let Some(wait) = &job.reservation {
        page.line(wait.in_full(last_cycle));
    }
    for text in job.causes().filter_map(|cause| causes::background(cause, job, last_cycle)) {
        page.line(text);
    }
    if let Some(run_time) = &job.run_time {
        page.line(restrictions::run_time(run_time));
    }
}

pub(super) fn share(share: &Share, page: &mut Page) {
    page.paragraph("Its share in the last spin, in slot weight:");
    let percent = amount(share.fraction * 100.0);
    let whole = amount(share.whole);
    let priority = amount(share.priority);
    let limit = if share.limit >= 1e15 { "any".into() } else { amount(share.limit) };
    let exact = if share.exact { ", with exact shares" } else { "" };
    let last = match share.had_turn {
        true if share.exact && share.used > share.limit + 1e-6 => row([
            &amount(share.used),
            &"were charged for its matches, since the last slot may be larger than what is left",
        ]),
        true => row([&amount(share.used), &"were charged for its matches"]),
        false if share.exact => row([&0, &"were matched, as its ceiling or a strict quota allowed no turn"]),
        false if share.limit >= share.least_weight => row([&0, &"were matched, as its ceiling allowed no turn"]),
        false => row([&amount(share.least_weight), &"is the lightest slot's weight; it got no turn"]),
    };
    let rows = [
        row([
            &amount(share.fraction * share.whole),
            &format!("is {percent}% of {whole}, at effective priority {priority}{exact}"),
        ]),
        row([&amount(share.usage), &"were in use already"]),
        row([&limit, &"could be added"]),
        last,
    ];
    page.table("><", &rows);
}

pub(super) fn tallies(tallies: &[Tally], words: fn(Standing) -> &'static str, page: &mut Page) {
    let line = |tally: &Tally| {
        let more = if tally.count > 1 { ", ..." } else { "" };
        row([&tally.count, &format!("{} ({}{more})", words(tally.standing), tally.example)])
    };
    page.table("><", &tallies.iter().map(line).collect::<Vec<_>>());
}

pub(super) fn standing(standing: Standing) -> &'static str {
    match standing {
        Standing::Candidate => "would do",
        Standing::SubmitterLimit => "would do, but for the submitter's share, ceiling or quota",
        Standing::ConcurrencyLimit => "would do, but for the concurrency limit",
        Standing::Restricted(kind) => kind.words(),
        Standing::NoClaimId => "out of claim ids",
        Standing::Taken => "matched earlier in the cycle",
        Standing::Pending => "waiting to be claimed after an earlier match",
        Standing::Full => "partitionable, with too little left",
        Standing::Protected => "in use, and PREEMPTION_REQUIREMENTS is not true",
        Standing::PrefersItsJob => "in use by a job that the slot's RANK prefers",
        Standing::OwnJob => "in use by the same submitter",
        Standing::Retiring => "in use by a job with retirement time left",
        Standing::InUse => "in use",
        Standing::Withheld => "about to shut down, or kept by a schedd",
        Standing::NotYet => "would do at another time, or in another state of the machine",
        Standing::Draining => "draining",
        Standing::Unreachable => "out of the schedd's reach",
        Standing::BadConsumption => "ruled out by a broken consumption policy",
        Standing::Mismatch => "ruled out by requirements",
        Standing::Dynamic => "dynamic, and part of a partitionable slot",
    }
}
