//! The pool, a submitter, a group and a slot.

use std::fmt;

use super::page::{Page, amount, row};
use super::{clauses, groups, idle, matched, restrictions, shares};
use crate::explain::{Category, GroupVerdict, Idle, PoolVerdict, Progress, Side, SlotVerdict, Standing, UserVerdict};
use crate::words::{count, shortened};

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoSlots => "the collector lists no slots for this negotiator",
            Self::NotYet => "they wait for the clock or a machine's state",
            Self::NextCycle => "a partitionable slot takes one match at a time",
            Self::BehindOthers => "they are queued behind jobs that got no slot",
            Self::NeverFits => "no slot can ever run them",
            Self::Busy => "the slots that fit are in use",
            Self::NoFreeSlotFits => "no free slot fits",
            Self::SlotUnusable => "the slots that fit are draining or unusable",
            Self::Restricted(category) => category.words(),
            Self::AwaitsRoom => "there will be room without waking a machine",
            Self::ConcurrencyLimit => "a concurrency limit is reached",
            Self::Share => "the fair share is used up",
            Self::Ceiling => "the user's ceiling or maximum is reached",
            Self::GroupQuota => "the group's quota is reached",
            Self::TooSlow => "their expressions take too long to evaluate",
            Self::OutOfTime => "the cycle ran out of time",
            Self::ScheddFailed => "negotiation with the schedd failed",
            Self::NotOffered => "the schedd did not offer them",
            Self::NotReached => "the cycle ended before their turn",
        })
    }
}

pub(super) fn sentence(subject: &str, progress: &Progress) -> String {
    let idle = count(progress.idle.iter().map(|each| each.jobs).sum::<i64>(), "idle job");
    // Nothing is known of the jobs that are queued behind others, so a cause that is known tells more.
    let known = progress.idle.iter().find(|each| each.cause != Category::BehindOthers).or(progress.idle.first());
    match known {
        None if progress.matches == 0 => format!("{subject} had no idle jobs in the last cycle."),
        None => {
            format!("{subject} had {} in the last cycle, and each got a match.", count(progress.idle_jobs, "idle job"))
        }
        Some(only) if progress.idle.len() == 1 => format!("{subject} has {idle} because {}.", only.cause),
        Some(largest) => {
            let behind = progress.idle.first().filter(|each| each.cause == Category::BehindOthers);
            let behind = behind.map_or_else(String::new, |each| format!(", and {} because {}", each.jobs, each.cause));
            format!("{subject} has {idle}, {} of them because {}{behind}.", largest.jobs, largest.cause)
        }
    }
}

fn causes(progress: &Progress, page: &mut Page) {
    let idle = count(progress.idle_jobs, "idle job");
    let matches = count(progress.matches, "match");
    page.paragraph(format!("The last cycle found {idle}, and made {matches}."));
    let line = |idle: &Idle| {
        let example = idle.example.map_or_else(String::new, |job| format!("{job} of "));
        row([&idle.jobs, &idle.cause, &format!("{example}{}", idle.submitter)])
    };
    if !progress.idle.is_empty() {
        let heading = row([&"JOBS", &"STAY IDLE BECAUSE", &"FOR EXAMPLE"]);
        page.table("><<", &[heading].into_iter().chain(progress.idle.iter().map(line)).collect::<Vec<_>>());
    }
}

pub(super) fn pool(pool: &PoolVerdict, last_cycle: i64, page: &mut Page) {
    causes(&pool.progress, page);
    restrictions::list(&pool.restrictions, last_cycle, page);
    restrictions::overstays(&pool.overstays, page);
    let Some(first) = pool.splitters.first() else { return };
    let autoclusters = count(pool.autoclusters, "autocluster");
    let attribute = &first.attribute;
    let how = match first.autoclusters_without < pool.autoclusters {
        true => format!("{attribute} splits them most"),
        false => "no one attribute splits them".into(),
    };
    page.paragraph(format!("The jobs that were tried fall into {autoclusters}, and {how}:"));
    let mut rows = vec![row([&"ATTRIBUTE", &"VALUES", &"AUTOCLUSTERS WITHOUT IT"])];
    rows.extend(pool.splitters.iter().map(|each| row([&each.attribute, &each.values, &each.autoclusters_without])));
    page.table("<>>", &rows);
}

pub(super) fn user(user: &UserVerdict, page: &mut Page) {
    let floor = if user.floor > 0 { format!(" Its floor is {}.", user.floor) } else { String::new() };
    let ceiling = user.ceiling.map_or_else(String::new, |ceiling| format!(" Its ceiling is {ceiling}."));
    let usage = amount(user.usage);
    let priority = amount(user.priority);
    // Subpools may weigh their slots in different units, so a sum over them tells nothing.
    let is_undivided = user.subpools.is_empty();
    page.line(match is_undivided {
        true => format!("It holds {usage} in slot weight, at effective priority {priority}.{floor}{ceiling}"),
        false => format!("Its effective priority in the shared accounts is {priority}.{floor}{ceiling}"),
    });
    shares::of_user(&user.subpools, page);
    causes(&user.progress, page);
    if let Some(share) = &user.share {
        idle::share(share, page);
    }
    if let Some(quota) = user.quota.as_ref().filter(|_| is_undivided) {
        groups::quota(quota, page);
        if let Some(holders) = groups::holders(quota).filter(|_| !user.progress.idle.is_empty()) {
            page.line(holders);
        }
    }
}

pub(super) fn group(group: &GroupVerdict, page: &mut Page) {
    if group.subpools.is_empty() {
        groups::group(group, page);
    }
    shares::of_group(&group.subpools, page);
    causes(&group.progress, page);
}

pub(super) fn slot_sentence(slot: &SlotVerdict) -> String {
    let name = &slot.slot;
    match (&slot.last_match, &slot.occupant) {
        (Some(last), _) if slot.matches == 1 => {
            format!("{name} was matched with job {} of {} in the last cycle.", last.job, last.submitter)
        }
        _ if slot.matches > 1 => format!("{name} was matched {} times in the last cycle.", slot.matches),
        (_, Some(occupant)) if slot.trimmed == Some(Standing::Retiring) => {
            format!("{name} is in use by {occupant}, whose job has retirement time left.")
        }
        (_, Some(occupant)) => format!("{name} is in use by {occupant}."),
        _ => format!("{name} got no job because {}.", unused(slot)),
    }
}

fn unused(slot: &SlotVerdict) -> String {
    let culprit = slot.requirements.as_ref().and_then(|table| Some((table, &table.clauses[table.culprit?])));
    match (slot.trimmed, slot.requests.first().map(|nearest| nearest.standing)) {
        _ if slot.is_draining => "it is draining".into(),
        _ if let Some(restriction) = &slot.restriction => restriction.why_slot_is_unused().into(),
        (Some(standing), _) => format!("it is {}", idle::standing(standing)),
        (_, None) if slot.idle_jobs == 0 => "no job is idle".into(),
        (_, None) => "no idle job was tried, as their submitters were held back".into(),
        (_, Some(Standing::Candidate)) => "the jobs that it suits went to slots that rank higher".into(),
        (_, Some(Standing::SubmitterLimit)) => {
            "the submitters whose jobs it suits have used up their shares or quotas".into()
        }
        (_, Some(Standing::ConcurrencyLimit)) => "the jobs that it suits are at a concurrency limit".into(),
        (_, Some(Standing::NoClaimId)) => "the negotiator has no claim id for it".into(),
        (_, Some(Standing::Full)) => "it has too little left for the jobs that it suits".into(),
        (_, Some(Standing::NotYet)) => "the jobs that it suits wait for the clock or its machine's state".into(),
        (_, Some(Standing::BadConsumption)) => "its consumption policy is broken".into(),
        (_, Some(Standing::Unreachable)) => "the schedds whose jobs it suits cannot use it".into(),
        _ => match culprit.filter(|(table, clause)| clause.refused() == table.total) {
            Some((_, clause)) if clause.side == Side::Slot => {
                format!("its {} refuses every job that was tried", clause.attribute)
            }
            Some((_, clause)) => format!("every job that was tried requires {}", shortened(&clause.text, 80)),
            None => "it suits none of the jobs that were tried".into(),
        },
    }
}

pub(super) fn slot(slot: &SlotVerdict, last_cycle: i64, page: &mut Page) {
    if let Some(subpool) = &slot.subpool {
        page.line(format!("It is in the subpool {subpool}."));
    }
    if let Some(restriction) = &slot.restriction {
        page.line(restriction.in_full(last_cycle));
    }
    if !slot.requests.is_empty() {
        page.paragraph("For the last cycle's requests, the slot was:");
        let words = |standing| match standing {
            Standing::Candidate => "a candidate",
            Standing::SubmitterLimit => "beyond the submitter's share, ceiling or quota",
            Standing::ConcurrencyLimit => "barred by a concurrency limit",
            other => idle::standing(other),
        };
        idle::tallies(&slot.requests, words, page);
    }
    if let Some(table) = &slot.requirements {
        clauses::table(table, page);
    }
    if let Some(last) = &slot.last_match {
        page.paragraph(format!("Its latest match: {}", matched::sentence(last)));
        matched::ranking(last, last_cycle, page);
    }
}
