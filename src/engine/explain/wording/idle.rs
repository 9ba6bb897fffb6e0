//! Why a job is idle.

use super::page::{Page, amount, row, shortened};
use super::{advice, clauses};
use crate::explain::{Cause, IdleJob, Quota, Share, Standing, Tally};
use crate::fairshare::ROOT;
use crate::pool::ConsumptionFlaw;
use crate::words::count;

pub(super) fn sentence(job: &IdleJob) -> String {
    format!("Job {} is idle because {}.", job.job, because(job))
}

fn because(job: &IdleJob) -> String {
    let submitter = &job.submitter;
    match &job.cause {
        Cause::NoSlots => "the pool has no slots".into(),
        Cause::NeverFits => match job.requirements.as_ref().and_then(clauses::blame) {
            Some(reason) => format!("no slot can ever run it: {reason}"),
            None => "no slot can ever run it".into(),
        },
        Cause::Busy { fitting, protected: 0 } => format!("{} in use", those_that_fit(*fitting)),
        Cause::Busy { fitting, .. } => {
            format!("{} in use, and PREEMPTION_REQUIREMENTS does not let it preempt", those_that_fit(*fitting))
        }
        Cause::Restricted(restriction) => restriction.why_job_is_idle(),
        Cause::AwaitsRoom { slot, is_offline: true } => {
            format!("it waits for {slot}, which is being woken and has room for it")
        }
        Cause::AwaitsRoom { slot, .. } => format!("it waits for the room that another job's match has left in {slot}"),
        Cause::Draining { fitting } => format!("{} draining", those_that_fit(*fitting)),
        Cause::Unreachable { fitting } => {
            format!("{} claimed by another schedd, or on an IP version that its schedd lacks", those_that_fit(*fitting))
        }
        Cause::BadConsumption { slot, flaw } => format!("the consumption policy of {slot} is broken: {}", broken(flaw)),
        Cause::NoClaimId { slot } => format!("{slot} fits it, but had no claim id left to hand out"),
        Cause::ConcurrencyLimit(limit) => {
            let [in_use, maximum, asked] = [limit.in_use, limit.maximum, limit.asked].map(amount);
            format!(
                "the concurrency limit {} is reached: {in_use} of {maximum} in use, and it needs {asked}",
                limit.name
            )
        }
        Cause::Share { cost } => lack_of_share(submitter, job.share.as_ref(), *cost),
        Cause::Ceiling { ceiling, usage } if *usage < *ceiling as f64 => {
            format!(
                "the ceiling of {submitter} has no room for it: it holds {}, and may hold {ceiling}",
                amount(*usage)
            )
        }
        Cause::Ceiling { ceiling, usage } => {
            format!("{submitter} has reached its ceiling: it holds {}, and may hold {ceiling}", amount(*usage))
        }
        Cause::GroupQuota(quota) => lack_of_quota(quota),
        Cause::TooSlow => "its expressions take too long to evaluate".into(),
        Cause::OutOfTime => format!("the last cycle ran out of time for {submitter}"),
        Cause::ScheddFailed => "the negotiator could not negotiate with its schedd".into(),
        Cause::JobConstraint { constraint } => {
            format!("NEGOTIATOR_JOB_CONSTRAINT hides it from this negotiator: {}", shortened(constraint, 100))
        }
        Cause::TooNew => "no cycle has seen it yet".into(),
        Cause::NotAdvertised => format!("the negotiator has not been told that {submitter} has idle jobs"),
        Cause::NotOffered { .. } => "its schedd did not offer it in the last cycle".into(),
        Cause::NotReached => format!("the last cycle ended before {submitter} had a turn"),
        Cause::Chance => "an expression that is not repeatable, such as random(), ruled out the slots that fit".into(),
    }
}

fn those_that_fit(number: usize) -> String {
    match number {
        1 => "the only slot that fits it is".into(),
        2 => "both slots that fit it are".into(),
        _ => format!("all {number} slots that fit it are"),
    }
}

fn broken(flaw: &ConsumptionFlaw) -> String {
    match flaw {
        ConsumptionFlaw::Negative { attribute, amount: value } => format!("{attribute} is {}", amount(*value)),
        ConsumptionFlaw::NotANumber { attribute }
        | ConsumptionFlaw::NoAmount { attribute }
        | ConsumptionFlaw::NoWeight { attribute } => format!("{attribute} is not a number for this job"),
        ConsumptionFlaw::TakesNothing => "the job would consume nothing".into(),
    }
}

fn lack_of_share(submitter: &str, share: Option<&Share>, cost: Option<f64>) -> String {
    let Some(share) = share else { return format!("{submitter} has used up its fair share") };
    let held = amount(share.usage + share.used);
    let due = amount(share.fraction * share.whole);
    match cost.filter(|cost| share.limit > share.used && *cost > share.limit - share.used) {
        Some(cost) => format!(
            "the fair share of {submitter} has no room for another slot: it holds {held} of {due}, and a slot costs {}",
            amount(cost)
        ),
        None => format!("{submitter} has used up its fair share: it holds {held}, and its share is {due}"),
    }
}

fn lack_of_quota(quota: &Quota) -> String {
    let group = &quota.group;
    let usage = amount(quota.usage);
    let cap = amount(quota.cap);
    match &quota.full_ancestor {
        Some(ancestor) if quota.is_held_by_ancestor() => {
            format!("group {ancestor}, to which its group {group} belongs, has used up its quota")
        }
        _ if group == ROOT => {
            format!("it is in no group, and the groups' quotas leave {cap} for such jobs, which hold {usage}")
        }
        _ if quota.cap == 0.0 && quota.quota < 1.0 => format!("its group {group} has no quota, and got no surplus"),
        _ if quota.exact && quota.usage < quota.cap => {
            format!("its group {group} has no room for it: it holds {usage}, and is due {cap}")
        }
        _ => format!("its group {group} has reached its quota: it holds {usage}, and may hold {cap}"),
    }
}

pub(super) fn evidence(job: &IdleJob, last_cycle: i64, page: &mut Page) {
    let has_unfit = job.slots.iter().any(|tally| tally.standing == Standing::Mismatch);
    if let (Cause::Busy { .. }, Some(reason)) = (&job.cause, job.requirements.as_ref().and_then(clauses::blame)) {
        page.line(format!(
            "{}: {reason}.",
            if has_unfit { "No free slot will do" } else { "What is left is too little" }
        ));
    }
    if let Some(wait) = &job.reservation {
        page.line(wait.in_full(last_cycle));
    }
    if let Some(text) = background(job, last_cycle) {
        page.line(text);
    }
    if let Some(arithmetic) = &job.share {
        share(arithmetic, page);
    }
    if let Cause::GroupQuota(arithmetic) = &job.cause {
        quota(arithmetic, page);
    }
    if !job.slots.is_empty() && job.cause != Cause::NeverFits {
        page.paragraph(if job.rejection.is_some() {
            "The slots, when it was turned down:"
        } else {
            "The slots, had it been tried:"
        });
        tallies(&job.slots, standing, page);
    }
    if let Some(table) = &job.requirements {
        clauses::table(table, page);
    }
    advice::remedies(&job.remedies, page);
}

fn background(job: &IdleJob, last_cycle: i64) -> Option<String> {
    Some(match &job.cause {
        Cause::NoClaimId { .. } => {
            "A slot with a consumption policy gives at most NUM_CLAIMS matches in a cycle. If it gives none, the negotiator \
             lacks its private ad, or could not reach its startd."
                .into()
        }
        Cause::Restricted(restriction) => restriction.in_full(last_cycle),
        Cause::AwaitsRoom { .. } => "Under NEGOTIATOR_PREFER_ONLINE, no other machine is woken for it.".into(),
        Cause::Share { .. } if job.share.as_ref().is_some_and(|share| share.exact) => {
            "With NEGOTIATOR_EXACT_SHARES, a slot that fits in nobody's share goes to whoever lacks the most.".into()
        }
        Cause::GroupQuota(quota) if quota.exact && quota.usage < quota.cap => {
            "With NEGOTIATOR_EXACT_SHARES, groups take turns to round up, and no slot may take one past a strict quota."
                .into()
        }
        Cause::Share { .. } => "Shares are rounded down, so a slot can stay free while every submitter waits.".into(),
        Cause::TooSlow => {
            "Such a job is given up before it has been tried on every slot. Look for an attribute that refers to others \
             many times over, or for a regular expression that back-tracks."
                .into()
        }
        Cause::OutOfTime => "The limits are NEGOTIATOR_MAX_TIME_PER_SUBMITTER, _SCHEDD, _PIESPIN and _CYCLE.".into(),
        Cause::ScheddFailed => "NegotiatorLog has the error.".into(),
        Cause::NotAdvertised => {
            "Its schedd has not updated the collector yet, or NEGOTIATOR_SUBMITTER_CONSTRAINT leaves the submitter out.".into()
        }
        Cause::NotOffered { matched } => format!(
            "The submitter got {}. A schedd holds jobs back for MAX_JOBS_RUNNING, CURB_MATCHMAKING and its limit of matches \
             for one user (20 by default), and while it has a claim for them.",
            count(matched, "match")
        ),
        _ => return None,
    })
}

pub(super) fn share(share: &Share, page: &mut Page) {
    page.paragraph("Its share in the last spin, in slot weight:");
    let percent = amount(share.fraction * 100.0);
    let whole = amount(share.whole);
    let priority = amount(share.priority);
    let limit = if share.limit >= 1e15 { "any".into() } else { amount(share.limit) };
    let exact = if share.exact { ", with exact shares" } else { "" };
    let last = match share.had_turn {
        true if share.exact && share.used > share.limit + 1e-6 => {
            row([&amount(share.used), &"were then matched, since the last slot may be larger than what is left"])
        }
        true => row([&amount(share.used), &"were then matched"]),
        false if share.exact => row([&0, &"were matched, as its ceiling or a strict quota allowed no turn"]),
        false if share.limit >= share.least_weight => row([&0, &"were matched, as its ceiling allowed no turn"]),
        false => row([&amount(share.least_weight), &"is the lightest slot's weight; it got no turn"]),
    };
    let rows = [
        row([
            &amount(share.fraction * share.whole),
            &format!("is {percent}% of {whole}, at effective priority {priority}{exact}"),
        ]),
        row([&amount(share.usage), &"were held already"]),
        row([&limit, &"could be added"]),
        last,
    ];
    page.table("><", &rows);
}

pub(super) fn quota(quota: &Quota, page: &mut Page) {
    page.paragraph(format!("Group {}, in slot weight:", quota.group));
    let surplus = match quota.accepts_surplus {
        true => "surplus included",
        false if quota.exact && quota.cap > quota.quota && quota.cap < quota.quota + 1.0 => "its quota rounded up",
        false => "as it accepts no surplus",
    };
    let rows = [
        row([&amount(quota.quota), &"is its quota"]),
        row([&amount(quota.demand), &"are running or asked for"]),
        row([&amount(quota.cap), &format!("were allowed in the last cycle, {surplus}")]),
        row([&amount(quota.usage), &"are held"]),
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
        Standing::SubmitterLimit => "would do, but for the submitter's allowance",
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
        Standing::Draining => "draining",
        Standing::Unreachable => "out of the schedd's reach",
        Standing::BadConsumption => "ruled out by a broken consumption policy",
        Standing::Mismatch => "ruled out by requirements",
        Standing::Dynamic => "dynamic, and no use alone",
    }
}
