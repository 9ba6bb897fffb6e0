//! An earlier time.

use std::fmt;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::{Error, StrDeserializer};

use super::page::{Page, amount, row};
use crate::explain::usage::{IdleCause, Quantity};
use crate::explain::{
    Basis, Category, JobPast, Past, PastAccount, PastAnswer, PastCause, PastIdle, PastMatch, PastState, PolicyChange,
    Waited,
};
use crate::pool::DEFAULT_SUBPOOL;
use crate::pool::RestrictionCategory;
use crate::words::{count, length, printable, shortened, utc};

impl PastAnswer {
    /// Puts its sentence to what was found.
    pub fn new(at: i64, past: Past, policy_changes: Vec<PolicyChange>) -> Self {
        let statement = match &past {
            Past::Job(job) => format!("job {} {}", job.job, job_state(&job.state, at)),
            Past::User(user) => format!("{} had {}", user.name, idle_jobs(user)),
            Past::Group(group) => format!("group {} had {}", group.name, idle_jobs(group)),
            Past::Pool(pool) => format!("the pool had {}", idle_jobs(pool)),
        };
        Self { sentence: printable(&format!("At {}, {statement}.", utc(at))), at, past, policy_changes }
    }
}

fn of_label(label: &str) -> StrDeserializer<'_, Error> {
    label.into_deserializer()
}

/// `None` for one that a later release has stored.
fn category(label: &str) -> Option<Category> {
    let restricted = RestrictionCategory::deserialize(of_label(label)).map(Category::Restricted);
    restricted.or_else(|_| Category::deserialize(of_label(label))).ok()
}

impl PastCause {
    fn new(kind: &str, reason: impl fmt::Display) -> Self {
        Self { kind: kind.to_owned(), reason: reason.to_string() }
    }

    /// For several jobs, by a category's label.
    pub fn of_jobs(label: &str) -> Self {
        Self::new(label, category(label).map_or_else(|| format!("of {label}"), |category| category.to_string()))
    }

    /// For one job, with the `reason` that was stored for it.
    pub fn of_job(label: &str, reason: Option<&str>) -> Self {
        let of_one = match category(label) {
            Some(Category::NotYet) => Some("it waits for the clock or a machine's state"),
            Some(Category::BehindOthers) => Some("it is queued behind jobs that got no slot"),
            Some(Category::NeverFits) => Some("no slot can ever run it"),
            Some(Category::TooSlow) => Some("its expressions take too long to evaluate"),
            Some(Category::NotOffered) => Some("its schedd did not offer it"),
            Some(Category::NotReached) => Some("the cycle ended before its turn"),
            _ => None,
        };
        reason.or(of_one).map_or_else(|| Self::of_jobs(label), |reason| Self::new(label, reason))
    }

    /// For idle capacity, by its cause's label.
    pub fn of_capacity(label: &str) -> Self {
        Self::new(label, IdleCause::of_label(label).words())
    }

    /// For a job that has just got this match.
    pub fn claiming(made: &PastMatch) -> Self {
        match made.outcome.as_deref() {
            Some("failed") => Self::new("claim_failed", format!("its match with {} led to no claim", made.slot)),
            _ => Self::new("claiming", format!("it was matched with {}, and had yet to start there", made.slot)),
        }
    }

    /// For a time in which no verdict can be told to be a job's.
    pub fn unseen() -> Self {
        Self::new("not_seen", "no cycle is known to have seen it")
    }

    /// For a time of which nothing is known.
    pub fn gap() -> Self {
        Self::new("gap", "not known: the history has a gap")
    }
}

fn job_state(state: &PastState, at: i64) -> String {
    match state {
        PastState::NotSubmitted { submitted } => format!("did not exist yet: it was submitted at {}", utc(*submitted)),
        PastState::Idle { cause, .. } => format!("was idle because {}", cause.reason),
        PastState::Unseen => "was in the queue, but no cycle is known to have seen it then".into(),
        PastState::Running { slot, since } => {
            let slot = slot.as_ref().map_or_else(String::new, |slot| format!(" on {slot}"));
            format!("was running{slot}, since {}", utc(*since))
        }
        PastState::HadRun { slot, until } => format!("had last been seen running on {slot}, until {}", utc(*until)),
        PastState::Held { since } => format!("was on hold, since {}", utc(*since)),
        PastState::Removed { time } => format!("had been removed, at {}", utc(*time)),
        PastState::Completed { time } => format!("had completed, at {}", utc(*time)),
        PastState::NeedsNoSlot => "was in a universe that needs no slot, so it was not negotiated for".into(),
        PastState::Unknown { seen, .. } => {
            let seen = seen.map_or_else(String::new, |time| {
                format!(": it was {} seen to wait at {}", if time > at { "first" } else { "last" }, utc(time))
            });
            format!("is not known to have been waiting{seen}")
        }
    }
}

fn idle_jobs(account: &PastAccount) -> String {
    let all = amount(account.idle.iter().map(|each| each.jobs).sum());
    let idle = format!("{}{}", count(all, "idle job"), if account.is_hourly { " on average in that hour" } else { "" });
    // Nothing is known of the jobs that are queued behind others, so a cause that is known tells more.
    let is_known = |each: &&PastIdle| category(&each.cause.kind) != Some(Category::BehindOthers);
    match account.idle.iter().find(is_known).or(account.idle.first()) {
        None => "no idle jobs".into(),
        Some(only) if account.idle.len() == 1 => format!("{idle} because {}", only.cause.reason),
        Some(largest) => format!("{idle}, {} of them because {}", amount(largest.jobs), largest.cause.reason),
    }
}

impl fmt::Display for PastAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut page = Page::new(&self.sentence, false);
        match &self.past {
            Past::Job(past) => job(past, &mut page),
            Past::User(user) => account(user, "FAIR SHARE", &mut page),
            Past::Group(group) => account(group, "QUOTA", &mut page),
            Past::Pool(pool) => account(pool, "CAPACITY", &mut page),
        }
        if !self.policy_changes.is_empty() {
            page.paragraph("Policy had changed in the day before:");
            let value = |value: &Option<String>| value.as_ref().map_or("not set".into(), |text| shortened(text, 40));
            let line = |change: &PolicyChange| {
                row([&utc(change.time), &change.name, &format!("{} -> {}", value(&change.old), value(&change.new))])
            };
            page.table("<<<", &self.policy_changes.iter().map(line).collect::<Vec<_>>());
        }
        page.fmt(f)
    }
}

fn job(job: &JobPast, page: &mut Page) {
    page.line(format!("It is a job of {} at {}.", job.submitter, job.schedd));
    match &job.state {
        PastState::Idle { basis: Basis::InRequest, .. } => {
            page.line(
                "That is the verdict on a request whose first job has a lower number, and whose count includes it.",
            );
        }
        PastState::Idle { basis: Basis::Alike, .. } => {
            page.line("That is the verdict on its submitter's jobs with the same significant attributes.");
        }
        PastState::Idle { basis: Basis::NotOffered, .. } => {
            page.line(
                "Its schedd did not offer it, so that is the verdict on its submitter's jobs that were not offered.",
            );
        }
        PastState::Idle { basis: Basis::SameCluster, .. } => {
            page.line("Its schedd did not name it, so that is the verdict on earlier jobs of its cluster.");
        }
        PastState::Unknown { others: Some(cause), .. } => {
            page.line(format!("If it was, it was most likely idle because {}.", cause.reason));
        }
        _ => {}
    }
    if let Some(PastMatch { time, slot, outcome }) = &job.last_match {
        let outcome = if outcome.as_deref() == Some("failed") { ", and led to no claim" } else { "" };
        page.line(format!("Its last match was with {slot}, at {}{outcome}.", utc(*time)));
    }
    if let Some(wait) = &job.waited {
        waited(wait, "It had waited", page);
    }
}

pub(super) fn waited(waited: &Waited, opening: &str, page: &mut Page) {
    let at_least = if waited.is_at_least { "at least " } else { "" };
    page.paragraph(format!("{opening} {at_least}{}, from {}:", length(waited.seconds), utc(waited.since)));
    let rows: Vec<_> = waited.causes.iter().map(|wait| row([&length(wait.seconds), &wait.cause.reason])).collect();
    page.table("><", &rows);
}

fn account(account: &PastAccount, entitlement: &str, page: &mut Page) {
    if !account.idle.is_empty() {
        let line = |idle: &PastIdle| {
            let example = idle.example.map_or_else(String::new, |job| format!("{job} of "));
            row([&amount(idle.jobs), &idle.cause.reason, &(example + idle.submitter.as_deref().unwrap_or_default())])
        };
        let heading = row([&"JOBS", &"STAYED IDLE BECAUSE", &if account.is_hourly { "" } else { "FOR EXAMPLE" }]);
        page.line("");
        page.table("><<", &[heading].into_iter().chain(account.idle.iter().map(line)).collect::<Vec<_>>());
        for idle in &account.idle {
            if let (Some(job), Some(reason)) = (idle.example, &idle.reason) {
                page.line(format!("Job {job} was idle because {reason}."));
            }
        }
    }
    let span = if account.mean_until - account.mean_from > 60 { "hour" } else { "minute" };
    if !account.shares.is_empty() {
        page.paragraph(format!("On average in the {span} from {}:", utc(account.mean_from)));
        let mut rows = vec![row([&"SUBPOOL", &"UNIT", &"USED", &entitlement, &"WANTED"])];
        for share in &account.shares {
            let amounts = [share.usage, share.entitlement, share.demand];
            let mut add = |unit: &str, of: fn(Quantity) -> f64| {
                let [used, due, wanted] = amounts.map(of).map(amount);
                rows.push(row([&share.subpool, &unit, &used, &due, &wanted]));
            };
            add("cores", |each| each.cores);
            if amounts.iter().any(|each| each.gpus >= 0.005) {
                add("GPUs", |each| each.gpus);
            }
            if amounts.iter().any(|each| (each.weight - each.cores).abs() >= 0.005) {
                add("weight", |each| each.weight);
            }
        }
        page.table("<<>>>", &rows);
    }
    for over in &account.held_by {
        let place =
            if over.subpool == DEFAULT_SUBPOOL { String::new() } else { format!(" in the subpool {}", over.subpool) };
        page.line(format!(
            "Group {} held {}{place}, over its quota of {}.",
            over.group,
            amount(over.usage),
            amount(over.quota)
        ));
    }
    if !account.idle_capacity.is_empty() {
        page.paragraph(format!("Idle in the pool, on average in that {span}:"));
        let mut rows = vec![row([&"CORES", &"GPUS", &"BECAUSE"])];
        for idle in &account.idle_capacity {
            rows.push(row([&amount(idle.amount.cores), &amount(idle.amount.gpus), &idle.cause.reason]));
        }
        page.table(">><", &rows);
    }
}
