//! Idle jobs by cause: for the pool, a submitter or a group.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::census::Attempt;
use super::idle::cause_of_rejection;
use super::question::resolve;
use super::shares::{Accounts, is_within};
use super::slot::{has_ad, last_attempts};
use super::splitters::splitters;
use super::{Category, Cause, GroupVerdict, Idle, JobId, PoolVerdict, Progress, Unanswered, UserVerdict};
use crate::cycle::{Outcome, Record, Replay};
use crate::fairshare::TurnEnd;
use crate::matching::Usage;
use crate::pool::Hold;

/// How many pairs of a request and a slot one summary puts before the judge.
const PAIRS: usize = 400_000;

/// The jobs that the last cycle left idle, from what it noted alone. Nothing is evaluated.
pub fn idle_by_cause(record: &Record) -> Vec<Idle> {
    progress(&Accounts::after(record), |_| true, 0).idle
}

pub(super) fn pool(record: &Record) -> PoolVerdict {
    let (autoclusters, splitters) = splitters(record);
    let progress = progress(&Accounts::after(record), |_| true, PAIRS);
    PoolVerdict { slots: record.slots.len(), progress, autoclusters, splitters, holds: record.holds.clone() }
}

pub(super) fn user(record: &Record, wanted: &str) -> Result<UserVerdict, Unanswered> {
    let is_short_for = |name: &str| {
        let local = name.rsplit_once('@').map_or(name, |(local, _)| local);
        [name, local]
            .iter()
            .any(|form| *form == wanted || form.strip_suffix(wanted).is_some_and(|group| group.ends_with('.')))
    };
    let (ledger, accounts) = (&record.ledger, Accounts::after(record));
    let with_jobs = record.submitters.iter().map(|each| each.name.as_str());
    let known = with_jobs.chain(ledger.names().filter(|name| name.contains('@')));
    let name = resolve("submitter", wanted, known, is_short_for)?;
    let is_own = |place: usize| record.submitters[place].name == name;
    let visit = record.visits.iter().rfind(|visit| is_own(visit.entitlement.seat.submitter));
    Ok(UserVerdict {
        submitter: name.to_owned(),
        priority: ledger.priority(name),
        usage: accounts.usage.of_user(name),
        floor: ledger.floor(name),
        ceiling: ledger.ceiling(name),
        share: visit.map(|visit| accounts.share(visit)),
        quota: accounts.usage.group_of(name).and_then(accounts.quotas()),
        progress: progress(&accounts, is_own, PAIRS),
    })
}

pub(super) fn group(record: &Record, wanted: &str) -> Result<GroupVerdict, Unanswered> {
    let (accounts, names) = (Accounts::after(record), || record.groups.keys().map(String::as_str));
    let name = resolve("group", wanted, names(), |name| name.rsplit('.').next() == Some(wanted))?;
    let is_member = |place: usize| {
        accounts.usage.group_of(&record.submitters[place].name).is_some_and(|group| is_within(group, name))
    };
    let below = names().filter(|group| *group != name && is_within(group, name));
    let quota = accounts.quotas();
    Ok(GroupVerdict {
        quota: quota(name).ok_or_else(|| Unanswered::Unknown { kind: "group", name: wanted.to_owned() })?,
        subgroups: below.filter_map(quota).collect(),
        progress: progress(&accounts, is_member, PAIRS),
    })
}

/// An autocluster whose last attempt failed.
struct Refusal {
    step: usize,
    submitter: usize,
    jobs: i64,
    example: JobId,
    category: Category,
}

fn progress(accounts: &Accounts<'_>, is_wanted: impl Fn(usize) -> bool, pairs: usize) -> Progress {
    let record = accounts.record;
    let mut refusals = refusals(accounts, &is_wanted);
    refine(accounts, &mut refusals, pairs / record.slots.len().max(1));
    let mut by_submitter = vec![(0, Vec::new()); record.submitters.len()];
    (0..record.requests.len())
        .for_each(|place| by_submitter[record.submitter_of(place)].0 += record.requests[place].matched);
    refusals.iter().for_each(|refusal| by_submitter[refusal.submitter].1.push(refusal));

    let mut progress = Progress { idle_jobs: 0, running_jobs: 0, matches: 0, idle: Vec::new() };
    let mut causes = BTreeMap::new();
    for (place, (matched, refusals)) in by_submitter.into_iter().enumerate().filter(|(place, _)| is_wanted(*place)) {
        let submitter = &record.submitters[place];
        // The ad may be older than the requests.
        let refused: i64 = refusals.iter().map(|refusal| refusal.jobs).sum();
        let idle = bounded(submitter.idle_jobs).max(matched + refused);
        progress.idle_jobs += idle;
        progress.running_jobs += bounded(submitter.running_jobs);
        progress.matches += matched;
        for (cause, jobs, example) in apportion(accounts, place, idle - matched - refused, &refusals) {
            let new = || (0, Idle { cause, jobs: 0, submitter: String::new(), example: None });
            let (most, sum) = causes.entry(cause).or_insert_with(new);
            sum.jobs += jobs;
            if jobs > *most {
                (*most, sum.submitter, sum.example) = (jobs, submitter.name.clone(), example);
            }
        }
    }
    progress.idle = causes.into_values().map(|(_, idle)| idle).filter(|idle| idle.jobs > 0).collect();
    progress.idle.sort_by_key(|idle| Reverse(idle.jobs));
    progress
}

/// Counts come from peers, and are summed.
pub(super) fn bounded(count: i64) -> i64 {
    count.clamp(0, i32::MAX.into())
}

/// One submitter's idle jobs by category. `unseen` of them were in no request.
fn apportion(
    accounts: &Accounts<'_>,
    submitter: usize,
    unseen: i64,
    refusals: &[&Refusal],
) -> Vec<(Category, i64, Option<JobId>)> {
    let mut parts: Vec<(Category, i64, Option<JobId>)> = Vec::new();
    for refusal in refusals {
        match parts.iter_mut().find(|(category, ..)| *category == refusal.category) {
            Some((_, jobs, _)) => *jobs += refusal.jobs,
            None => parts.push((refusal.category, refusal.jobs, Some(refusal.example))),
        }
    }
    let ran_out = accounts.last_visit(submitter).is_some_and(|visit| visit.end == Some(TurnEnd::OutOfRequests));
    match parts.iter_mut().max_by_key(|(_, jobs, _)| *jobs) {
        // A schedd holds back the jobs that are like a rejected one, and does not say how many they are.
        Some((_, jobs, _)) if ran_out => *jobs += unseen,
        _ if unseen == 0 => {}
        _ => parts.push((
            accounts.stop(submitter, None).map_or(Category::NotOffered, |stop| stop.category()),
            unseen,
            None,
        )),
    }
    parts
}

fn refusals(accounts: &Accounts<'_>, is_wanted: impl Fn(usize) -> bool) -> Vec<Refusal> {
    let record = accounts.record;
    let mut lacks = HashMap::default();
    let refusal = |step: usize| {
        let made = &record.steps[step];
        let (asked, submitter) = (&record.requests[made.request], record.submitter_of(made.request));
        let category = match &made.outcome {
            Outcome::Matched { .. } | Outcome::Withdrawn { .. } => return None,
            Outcome::Deferred { .. } => Category::AwaitsRoom,
            Outcome::Rejected(it) if !it.concurrency_limits.is_empty() => Category::ConcurrencyLimit,
            Outcome::Rejected(it) if it.submitter_limit || made.budget.rank_only => {
                *lacks.entry(submitter).or_insert_with(|| accounts.lack(submitter, None).category())
            }
            Outcome::Rejected(it) if let Some(hold) = &it.hold => category_of(hold),
            Outcome::Rejected(it) if it.preemption_policy => Category::Busy,
            Outcome::Rejected(_) => Category::NoFreeSlotFits,
        };
        let jobs = bounded((asked.count - asked.matched).max(1).saturating_add(asked.passed_over));
        let example = JobId { cluster: asked.cluster, proc: asked.proc.saturating_add(asked.matched) };
        is_wanted(submitter).then_some(Refusal { step, submitter, jobs, example, category })
    };
    last_attempts(record).into_iter().filter_map(refusal).collect()
}

/// Works out the true cause of the `most` refusals that hold the most jobs.
fn refine(accounts: &Accounts<'_>, refusals: &mut [Refusal], most: usize) {
    let record = accounts.record;
    let mut largest: Vec<&mut Refusal> = refusals.iter_mut().filter(|refusal| has_ad(record, refusal.step)).collect();
    largest.sort_by_key(|refusal| Reverse(refusal.jobs));
    largest.truncate(most);
    largest.sort_by_key(|refusal| refusal.step);
    let mut replay = None;
    for refusal in largest {
        let (replay, made) = (replay.get_or_insert_with(|| Replay::new(record)), &record.steps[refusal.step]);
        replay.advance(refusal.step);
        let Some(bid) = replay.recorded_bid(made.request) else { continue };
        let census = Attempt { replay, bid: &bid, budget: &made.budget }.census();
        refusal.category = cause_of_rejection(accounts, refusal.step, &census).category();
    }
}

impl Cause {
    /// The heading under which it is counted.
    pub fn category(&self) -> Category {
        match self {
            Self::NoSlots | Self::NeverFits => Category::NeverFits,
            Self::Busy { .. } => Category::Busy,
            Self::Held(hold) => category_of(hold),
            Self::AwaitsRoom { .. } => Category::AwaitsRoom,
            Self::Chance => Category::NoFreeSlotFits,
            Self::Draining { .. } | Self::Unreachable { .. } | Self::BadConsumption { .. } | Self::NoClaimId { .. } => {
                Category::SlotUnusable
            }
            Self::ConcurrencyLimit(_) => Category::ConcurrencyLimit,
            Self::Share { .. } => Category::Share,
            Self::Ceiling { .. } => Category::Ceiling,
            Self::GroupQuota(_) => Category::GroupQuota,
            Self::OutOfTime => Category::OutOfTime,
            Self::ScheddFailed => Category::ScheddFailed,
            Self::JobConstraint { .. } | Self::TooNew | Self::NotAdvertised | Self::NotOffered { .. } => {
                Category::NotOffered
            }
            Self::NotReached => Category::NotReached,
        }
    }
}

fn category_of(hold: &Hold) -> Category {
    if matches!(hold, Hold::Reserved(_)) { Category::Reserved } else { Category::NotWoken }
}

impl Category {
    /// Its name in JSON and in metrics.
    pub fn label(self) -> String {
        serde_json::to_value(self).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
    }
}
