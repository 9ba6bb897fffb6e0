//! Idle jobs by cause: for the pool, a submitter or a group.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::idle::cause_of_rejection;
use super::question::resolve;
use super::shares::{self, cause_of_limit, cause_of_stop};
use super::splitters::splitters;
use super::standings::ReplayedAttempt;
use super::{Category, Cause, GroupVerdict, Idle, JobId, PoolVerdict, Progress, Unanswered, UserVerdict};
use crate::cycle::{DecisionId, Record, RecordedUsage, Replay};
use crate::fairshare::Stop;
use crate::matching::LiveUsage;
use crate::pool::{Decision, GroupId, IdVec, Outcome, SubmitterId};

/// How many pairs of a request and a slot one summary puts before the judge.
const MOST_PAIRS: usize = 400_000;

/// The jobs that the last cycle left idle, from what it noted alone. Nothing is evaluated.
pub(super) fn idle_by_cause(record: &Record) -> Vec<Idle> {
    progress(record, |_| true, 0).idle
}

pub(super) fn pool(record: &Record) -> PoolVerdict {
    let (autoclusters, splitters) = splitters(record);
    PoolVerdict {
        slots: record.pool.slots.len(),
        progress: progress(record, |_| true, MOST_PAIRS),
        autoclusters,
        splitters,
        restrictions: record.restrictions.clone(),
    }
}

pub(super) fn user(record: &Record, wanted: &str) -> Result<UserVerdict, Unanswered> {
    let is_short_for = |name: &str| {
        let local = name.rsplit_once('@').map_or(name, |(local, _)| local);
        [name, local]
            .iter()
            .any(|form| *form == wanted || form.strip_suffix(wanted).is_some_and(|group| group.ends_with('.')))
    };
    let accounts = &record.accounts;
    let usage = RecordedUsage::after(record);
    let with_jobs = record.pool.submitters.iter().map(|each| each.name.as_str());
    let known = with_jobs.chain(accounts.names().filter(|name| name.contains('@')));
    let name = resolve("submitter", wanted, known, is_short_for)?;
    let is_own = |submitter: SubmitterId| record.name_of(submitter) == name;
    let last_turn = record.turns.iter().rfind(|turn| is_own(turn.submitter()));
    Ok(UserVerdict {
        submitter: name.to_owned(),
        priority: accounts.priority(name),
        usage: usage.of_user(name),
        floor: accounts.floor(name),
        ceiling: accounts.ceiling(name),
        share: last_turn.map(|turn| shares::share(record, turn)),
        quota: usage.group_of(name).and_then(shares::quotas(record)),
        progress: progress(record, is_own, MOST_PAIRS),
    })
}

pub(super) fn group(record: &Record, wanted: &str) -> Result<GroupVerdict, Unanswered> {
    let tree = &record.accounts.settings().groups;
    let name_of = |group: GroupId| tree.get(group).name.as_str();
    let unknown = || Unanswered::Unknown { kind: "group", name: wanted.to_owned() };
    let names = record.shares.groups.keys().map(name_of);
    let name = resolve("group", wanted, names, |name| name.rsplit('.').next() == Some(wanted))?;
    let group = tree.named(name).ok_or_else(unknown)?;
    // The root stands for those in no group, so it has no subgroups here.
    let is_below = |other: GroupId| group != GroupId::ROOT && tree.ancestors(other).any(|above| above == group);
    let is_member = |submitter: SubmitterId| {
        let own = tree.group_of(record.name_of(submitter));
        own == group || is_below(own)
    };
    let mut below: Vec<GroupId> = tree.ids().filter(|other| is_below(*other)).collect();
    below.sort_by_key(|other| name_of(*other));
    let quota = shares::quotas(record);
    Ok(GroupVerdict {
        quota: quota(group).ok_or_else(unknown)?,
        subgroups: below.into_iter().filter_map(quota).collect(),
        progress: progress(record, is_member, MOST_PAIRS),
    })
}

/// An autocluster whose last attempt got no slot.
struct Unmatched {
    decision: DecisionId,
    submitter: SubmitterId,
    jobs: i64,
    example: JobId,
    category: Category,
}

/// The idle jobs of one category, over all submitters.
struct Total {
    idle: Idle,
    /// How many the submitter has that `idle` names.
    most_of_one: i64,
}

/// `pairs` of a request and a slot may be put before the judge, to tell the categories better.
fn progress(record: &Record, is_wanted: impl Fn(SubmitterId) -> bool, pairs: usize) -> Progress {
    let mut unmatched = unmatched(record, &is_wanted);
    refine(record, &mut unmatched, pairs / record.pool.slots.len().max(1));
    let mut by_submitter: IdVec<SubmitterId, Vec<&Unmatched>> =
        record.pool.submitters.iter().map(|_| Vec::new()).collect();
    for each in &unmatched {
        by_submitter[each.submitter].push(each);
    }
    let mut ran_out: IdVec<SubmitterId, bool> = record.pool.submitters.iter().map(|_| false).collect();
    for turn in &record.turns {
        ran_out[turn.submitter()] = turn.stop == Stop::OutOfRequests;
    }
    let matches = record.matches_by_submitter();

    let mut progress = Progress { idle_jobs: 0, running_jobs: 0, matches: 0, idle: Vec::new() };
    let mut totals: BTreeMap<Category, Total> = BTreeMap::new();
    for (id, submitter) in record.pool.submitters.iter_enumerated().filter(|(id, _)| is_wanted(*id)) {
        let offered = matches[id] + by_submitter[id].iter().map(|each| each.jobs).sum::<i64>();
        // The ad may be older than the requests.
        let idle_jobs = bounded(submitter.idle_jobs).max(offered);
        progress.idle_jobs += idle_jobs;
        progress.running_jobs += bounded(submitter.running_jobs);
        progress.matches += matches[id];
        for own in by_category(record, id, &by_submitter[id], idle_jobs - offered, ran_out[id]) {
            let total =
                totals.entry(own.cause).or_insert(Total { idle: Idle { jobs: 0, ..own.clone() }, most_of_one: 0 });
            let jobs = total.idle.jobs + own.jobs;
            if own.jobs > total.most_of_one {
                *total = Total { most_of_one: own.jobs, idle: own };
            }
            total.idle.jobs = jobs;
        }
    }
    progress.idle = totals.into_values().map(|total| total.idle).filter(|idle| idle.jobs > 0).collect();
    progress.idle.sort_by_key(|idle| Reverse(idle.jobs));
    progress
}

/// Counts come from peers, and are summed.
pub(super) fn bounded(count: i64) -> i64 {
    count.clamp(0, i32::MAX.into())
}

/// One submitter's idle jobs. `unseen` of them were in no request. `ran_out` says that its schedd had no more
/// requests when its last turn ended.
fn by_category(
    record: &Record,
    submitter: SubmitterId,
    unmatched: &[&Unmatched],
    unseen: i64,
    ran_out: bool,
) -> Vec<Idle> {
    let idle = |cause, jobs, example| Idle { cause, jobs, submitter: record.name_of(submitter).to_owned(), example };
    let mut parts: Vec<Idle> = Vec::new();
    for each in unmatched {
        match parts.iter_mut().find(|part| part.cause == each.category) {
            Some(part) => part.jobs += each.jobs,
            None => parts.push(idle(each.category, each.jobs, Some(each.example))),
        }
    }
    match parts.iter_mut().max_by_key(|part| part.jobs) {
        // A schedd holds back the jobs that are like a rejected one, and does not say how many they are.
        Some(largest) if ran_out => largest.jobs += unseen,
        _ if unseen == 0 => {}
        _ => {
            let category =
                cause_of_stop(record, submitter, None).map_or(Category::NotOffered, |cause| cause.category());
            parts.push(idle(category, unseen, None));
        }
    }
    parts
}

fn unmatched(record: &Record, is_wanted: impl Fn(SubmitterId) -> bool) -> Vec<Unmatched> {
    let mut unmatched = Vec::new();
    for id in record.last_decisions() {
        let decision = &record.decisions[id];
        let submitter = record.submitter_of(decision.request);
        if is_wanted(submitter)
            && let Some(category) = category_as_recorded(record, decision)
        {
            let request = &record.requests[decision.request];
            unmatched.push(Unmatched {
                decision: id,
                submitter,
                jobs: bounded((request.count - request.matched).max(1).saturating_add(request.skipped_jobs)),
                example: JobId { proc: request.job.proc.saturating_add(request.matched), ..request.job },
                category,
            });
        }
    }
    unmatched
}

/// As far as the decision itself tells; `None` unless it left jobs idle.
fn category_as_recorded(record: &Record, decision: &Decision) -> Option<Category> {
    let rejection = match &decision.outcome {
        Outcome::Matched(_) | Outcome::Withdrawn { .. } => return None,
        Outcome::Deferred { .. } => return Some(Category::AwaitsRoom),
        Outcome::Rejected(rejection) => rejection,
    };
    Some(if rejection.too_slow {
        Category::TooSlow
    } else if !rejection.concurrency_limits.is_empty() {
        Category::ConcurrencyLimit
    } else if rejection.submitter_limit || decision.limits.rank_only {
        cause_of_limit(record, record.submitter_of(decision.request), None).category()
    } else if let Some(restriction) = &rejection.restriction {
        Category::Restricted(restriction.category())
    } else if rejection.preemption_policy {
        Category::Busy
    } else {
        Category::NoFreeSlotFits
    })
}

/// Works out the true cause for the `most` autoclusters that hold the most jobs.
fn refine(record: &Record, unmatched: &mut [Unmatched], most: usize) {
    let can_tell_more = |each: &&mut Unmatched| each.category != Category::TooSlow && record.has_ad_for(each.decision);
    let mut largest: Vec<&mut Unmatched> = unmatched.iter_mut().filter(can_tell_more).collect();
    largest.sort_by_key(|each| Reverse(each.jobs));
    largest.truncate(most);
    if largest.is_empty() {
        return;
    }
    largest.sort_by_key(|each| each.decision);
    let mut replay = Replay::new(record);
    for each in largest {
        let decision = &record.decisions[each.decision];
        replay.advance_to(each.decision);
        let Some(request) = replay.recorded_request(decision.request) else { continue };
        let standings = ReplayedAttempt { replay: &replay, request: &request, limits: &decision.limits }.standings();
        each.category = cause_of_rejection(record, each.decision, &standings).category();
    }
}

impl Cause {
    /// The heading under which it is counted.
    pub fn category(&self) -> Category {
        match self {
            Self::NoSlots | Self::NeverFits => Category::NeverFits,
            Self::Busy { .. } => Category::Busy,
            Self::Restricted(restriction) => Category::Restricted(restriction.category()),
            Self::AwaitsRoom { .. } => Category::AwaitsRoom,
            Self::Chance => Category::NoFreeSlotFits,
            Self::Draining { .. } | Self::Unreachable { .. } | Self::BadConsumption { .. } | Self::NoClaimId { .. } => {
                Category::SlotUnusable
            }
            Self::ConcurrencyLimit(_) => Category::ConcurrencyLimit,
            Self::Share { .. } => Category::Share,
            Self::Ceiling { .. } => Category::Ceiling,
            Self::GroupQuota(_) => Category::GroupQuota,
            Self::TooSlow => Category::TooSlow,
            Self::OutOfTime => Category::OutOfTime,
            Self::ScheddFailed => Category::ScheddFailed,
            Self::JobConstraint { .. } | Self::TooNew | Self::NotAdvertised | Self::NotOffered { .. } => {
                Category::NotOffered
            }
            Self::NotReached => Category::NotReached,
        }
    }
}

impl Category {
    /// Its name in JSON and in metrics.
    pub fn label(self) -> String {
        serde_json::to_value(self).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
    }
}
