//! Idle jobs by cause: for the pool, a submitter or a group.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::causes::{Diagnosis, behind_others};
use super::question::{resolve_group, resolve_user};
use super::shares::Sharing;
use super::shortlist::{EmptyPool, few_of};
use super::splitters::splitters;
use super::standings::ReplayedAttempt;
use super::varying::Forecasts;
use super::{Category, Cause, GroupVerdict, Idle, JobId, PoolVerdict, Progress, Unanswered, UserVerdict, subpools};
use crate::cycle::{DecisionId, Record, Replay};
use crate::fairshare::Stop;
use crate::pool::{Decision, IdVec, Outcome, SlotId, SubmitterId};

/// Up to this many pairs of a request and a slot, a summary puts them all before the judge.
const MOST_PAIRS: usize = 10_000;
/// How many jobs a schedd offers in a turn by default, from HTCondor 25.
const USUAL_JOBS_PER_TURN: i64 = 20;

/// How the causes of rejections are told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// From what the cycle noted.
    AsRecorded,
    /// By making each attempt again.
    Replayed,
}

/// The jobs that a cycle left idle, largest cause first.
pub fn idle_by_cause(record: &Record, effort: Effort) -> Vec<Idle> {
    progress(&Sharing::of(record), |_| true, effort).idle
}

pub(super) fn pool(record: &Record) -> PoolVerdict {
    let (autoclusters, splitters) = splitters(record);
    PoolVerdict {
        slots: record.pool.slots.len(),
        progress: progress(&Sharing::of(record), |_| true, Effort::Replayed),
        autoclusters,
        splitters,
        restrictions: record.restrictions.clone(),
        overstays: record.run_times.overstays().to_vec(),
    }
}

pub(super) fn user(record: &Record, wanted: &str) -> Result<UserVerdict, Unanswered> {
    let accounts = &record.accounts;
    let sharing = Sharing::of(record);
    let with_jobs = record.pool.submitters.iter().map(|each| each.name.as_str());
    let known = with_jobs.chain(accounts.names().filter(|name| name.contains('@')));
    let name = resolve_user(wanted, known)?;
    let is_own = |submitter: SubmitterId| record.name_of(submitter) == name;
    let last_turn = sharing.last_turn(is_own).filter(|_| !record.has_subpools());
    Ok(UserVerdict {
        submitter: name.to_owned(),
        priority: accounts.priority(name),
        usage: sharing.holdings.of_user(name),
        floor: accounts.floor(name),
        ceiling: accounts.ceiling(name),
        share: last_turn.map(|turn| sharing.share(turn)),
        quota: sharing.quota(accounts.settings().groups.group_of(name)),
        subpools: subpools::in_each(record, |subpool| subpool.users.into_iter().find(|user| user.name == name)),
        progress: progress(&sharing, is_own, Effort::Replayed),
    })
}

pub(super) fn group(record: &Record, wanted: &str) -> Result<GroupVerdict, Unanswered> {
    let sharing = Sharing::of(record);
    // A subpool may have groups that the pool lacks.
    let all = || std::iter::once(&sharing).chain(&sharing.subpools);
    let names: BTreeSet<&str> = all().flat_map(Sharing::group_names).collect();
    let name = resolve_group(wanted, names.into_iter())?;
    let unknown = || Unanswered::Unknown { kind: "group", name: wanted.to_owned() };
    let limits = all().find(|each| each.group_names().any(|other| other == name)).ok_or_else(unknown)?;
    let tree = &limits.scope.accounts.settings().groups;
    let group = tree.named(name).ok_or_else(unknown)?;
    let is_member = |submitter: SubmitterId| limits.is_within(tree.group_of(record.name_of(submitter)), group);
    let mut below = tree.depth_first();
    below.retain(|other| *other != group && limits.is_within(*other, group));
    Ok(GroupVerdict {
        quota: limits.quota_with_subgroups(group).ok_or_else(unknown)?,
        own: limits.quota(group).filter(|_| !below.is_empty()),
        subgroups: below.into_iter().filter_map(|each| limits.quota_with_subgroups(each)).collect(),
        subpools: subpools::in_each(record, |subpool| subpool.groups.into_iter().find(|each| each.name == name)),
        progress: progress(&sharing, is_member, Effort::Replayed),
    })
}

/// An autocluster whose last attempt got no slot.
pub(super) struct Unmatched {
    pub decision: DecisionId,
    pub submitter: SubmitterId,
    pub jobs: i64,
    pub example: JobId,
    pub category: Category,
}

/// The jobs of one submitter ad.
pub(super) struct OwnJobs<'u> {
    pub submitter: SubmitterId,
    /// At the start of the cycle.
    pub idle_jobs: i64,
    pub unmatched: Vec<&'u Unmatched>,
    /// Those that stayed idle, whether they were offered or not.
    pub idle: Vec<Idle>,
}

/// A cycle that has been replayed, with the indexes that were built for that.
pub(super) struct Replayed<'a> {
    pub replay: Replay<'a>,
    /// Only of a large pool.
    pub empty_pool: Option<EmptyPool<'a>>,
    pub forecasts: Forecasts,
}

/// The idle jobs of one category, over all submitters.
struct Total {
    idle: Idle,
    /// How many the submitter has that `idle` names.
    most_of_one: i64,
}

fn progress(sharing: &Sharing<'_>, is_wanted: impl Fn(SubmitterId) -> bool, effort: Effort) -> Progress {
    let record = sharing.record;
    let mut unmatched = unmatched(sharing, &is_wanted);
    if effort == Effort::Replayed {
        refine(sharing, &mut unmatched);
    }
    let matches = record.matches_by_submitter();
    let mut progress = Progress { idle_jobs: 0, running_jobs: 0, matches: 0, idle: Vec::new() };
    let mut totals: BTreeMap<Category, Total> = BTreeMap::new();
    for jobs in by_submitter(sharing, &unmatched, is_wanted) {
        progress.idle_jobs += jobs.idle_jobs;
        progress.running_jobs += bounded(record.pool.submitters[jobs.submitter].running_jobs);
        progress.matches += matches[jobs.submitter];
        for own in jobs.idle {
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

/// Each wanted submitter's idle jobs, given the `unmatched` among them.
pub(super) fn by_submitter<'u>(
    sharing: &Sharing<'_>,
    unmatched: &'u [Unmatched],
    is_wanted: impl Fn(SubmitterId) -> bool,
) -> Vec<OwnJobs<'u>> {
    let record = sharing.record;
    let mut sorted: IdVec<SubmitterId, Vec<&Unmatched>> = record.pool.submitters.iter().map(|_| Vec::new()).collect();
    for each in unmatched {
        sorted[each.submitter].push(each);
    }
    let mut ran_out: IdVec<SubmitterId, bool> = record.pool.submitters.iter().map(|_| false).collect();
    for turn in &record.turns {
        ran_out[turn.submitter()] = turn.stop == Stop::OutOfRequests;
    }
    // With several subpools the last turn was in only one of them.
    for (id, _) in record.offered.iter_enumerated() {
        ran_out[id] = sharing.that_held_back(id).is_none_or(|limits| limits.cause_of_stop(id, None).is_none());
    }
    let served = record.served_by_submitter();
    let advertised = super::idle_jobs::of_submitters(record);
    let mut all = Vec::new();
    for (id, unmatched) in sorted.into_iter_enumerated().filter(|(id, _)| is_wanted(*id)) {
        let offered = served[id] + unmatched.iter().map(|each| each.jobs).sum::<i64>();
        // The ad may be older than the requests.
        let idle_jobs = advertised[id].max(offered);
        let idle = by_category(sharing, id, &unmatched, idle_jobs - offered, ran_out[id]);
        all.push(OwnJobs { submitter: id, idle_jobs, unmatched, idle });
    }
    all
}

/// Counts come from peers, and are summed.
pub(super) fn bounded(count: i64) -> i64 {
    count.clamp(0, i32::MAX.into())
}

/// One submitter's idle jobs. `unseen` of them were in no request. `ran_out` says that its schedd had no more
/// requests when its last turn ended.
fn by_category(
    sharing: &Sharing<'_>,
    submitter: SubmitterId,
    unmatched: &[&Unmatched],
    unseen: i64,
    ran_out: bool,
) -> Vec<Idle> {
    let record = sharing.record;
    let idle = |cause, jobs, example| Idle { cause, jobs, submitter: record.name_of(submitter).to_owned(), example };
    let mut parts: Vec<Idle> = Vec::new();
    for each in unmatched {
        match parts.iter_mut().find(|part| part.cause == each.category) {
            Some(part) => part.jobs += each.jobs,
            None => parts.push(idle(each.category, each.jobs, Some(each.example))),
        }
    }
    let limits = sharing.that_held_back(submitter);
    let met_limit =
        || matches!(behind_others(record, submitter), Some(Cause::BehindOthers { offered: USUAL_JOBS_PER_TURN.., .. }));
    let category = match parts.iter().max_by_key(|part| part.jobs) {
        _ if unseen == 0 => return parts,
        Some(_) if ran_out && met_limit() => {
            // A ceiling or a quota stops all of a submitter's jobs, so it would not help them to be offered.
            let name = record.name_of(submitter);
            let reached = limits.and_then(|it| it.reached_ceiling(name).or_else(|| it.reached_quota(name)));
            let mut of_offered = parts.iter().map(|part| part.cause);
            let met = of_offered.find(|cause| matches!(cause, Category::Ceiling | Category::GroupQuota));
            reached.map(|cause| cause.category()).or(met).unwrap_or(Category::BehindOthers)
        }
        // A schedd holds back the jobs that are like a rejected one, and does not say how many they are.
        Some(largest) if ran_out => largest.cause,
        _ => match limits {
            Some(limits) => category_of_stop(limits, submitter, limits.cause_of_stop(submitter, None)),
            None if record.offered[submitter].jobs == 0 => Category::NotOffered,
            None => Category::NoFreeSlotFits,
        },
    };
    match parts.iter_mut().find(|part| part.cause == category) {
        Some(part) => part.jobs += unseen,
        None => parts.push(idle(category, unseen, None)),
    }
    parts
}

/// For jobs of which nothing is known but the `cause` for which their submitter got no more.
fn category_of_stop(sharing: &Sharing<'_>, submitter: SubmitterId, cause: Option<Cause>) -> Category {
    if sharing.record.pool.slots.is_empty() {
        return Category::NoSlots;
    }
    let name = sharing.record.name_of(submitter);
    match sharing.reached_ceiling(name).or_else(|| sharing.reached_quota(name)) {
        Some(lasting) => lasting.category(),
        None => match cause {
            Some(Cause::Share { .. } | Cause::GroupQuota(_) | Cause::NotReached) if sharing.holdings.is_pool_full() => {
                Category::Busy
            }
            Some(cause) => cause.category(),
            None => Category::NotOffered,
        },
    }
}

pub(super) fn unmatched(sharing: &Sharing<'_>, is_wanted: impl Fn(SubmitterId) -> bool) -> Vec<Unmatched> {
    let record = sharing.record;
    let mut unmatched = Vec::new();
    for id in record.last_decisions() {
        let decision = &record.decisions[id];
        let submitter = record.submitter_of(decision.request);
        if is_wanted(submitter)
            && let Some(category) = category_as_recorded(sharing, decision)
        {
            let request = &record.requests[decision.request];
            unmatched.push(Unmatched {
                decision: id,
                submitter,
                jobs: bounded((request.count - i64::from(request.served)).max(1).saturating_add(request.skipped_jobs)),
                example: JobId { proc: request.job.proc.saturating_add(request.served.into()), ..request.job },
                category,
            });
        }
    }
    unmatched
}

/// As far as the decision itself tells; `None` unless it left jobs idle.
fn category_as_recorded(sharing: &Sharing<'_>, decision: &Decision) -> Option<Category> {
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
        let submitter = sharing.record.submitter_of(decision.request);
        let sharing = sharing.in_subpool(sharing.record.subpool_of(decision.request));
        category_of_stop(sharing, submitter, Some(sharing.cause_of_limit(submitter, None)))
    } else if let Some(restriction) = &rejection.restriction {
        Category::Restricted(restriction.category())
    } else if rejection.preemption_policy {
        Category::Busy
    } else {
        Category::NoFreeSlotFits
    })
}

/// Works out the most lasting cause of each, as a question about one of its jobs would. Without any, nothing is replayed.
pub(super) fn refine<'a>(sharing: &Sharing<'a>, unmatched: &mut [Unmatched]) -> Option<Replayed<'a>> {
    let record = sharing.record;
    if unmatched.is_empty() {
        return None;
    }
    let mut replay = Replay::new(record);
    let is_large = unmatched.len().saturating_mul(record.pool.slots.len()) > MOST_PAIRS;
    let mut empty_pool = is_large.then(|| EmptyPool::of(&replay));
    let mut forecasts = Forecasts::default();
    for each in unmatched.iter_mut().filter(|each| each.category != Category::TooSlow) {
        let decision = &record.decisions[each.decision];
        replay.advance_to(each.decision);
        let Some(request) = replay.recorded_request(decision.request) else { continue };
        let slots: Vec<SlotId> = match &mut empty_pool {
            None => record.pool.slot_ids().collect(),
            Some(empty_pool) => {
                // Unless the rejection names nothing, a slot as it stands may show why.
                // So may one in another subpool.
                let may_show = each.category != Category::NoFreeSlotFits || record.subpools.len() > 1;
                let suiting = may_show.then(|| replay.may_suit(&request));
                let attempt = ReplayedAttempt { replay: &replay, request: &request, limits: &decision.limits };
                let requester = (&record.pool.submitters[each.submitter]).into();
                let Some(fitting) = empty_pool.shortlist(&attempt, requester, &sharing.holdings, &mut forecasts) else {
                    continue;
                };
                [few_of(&replay, suiting.unwrap_or_default()), fitting].concat()
            }
        };
        let attempt = ReplayedAttempt { replay: &replay, request: &request, limits: &decision.limits };
        let standings = &attempt.standings_of(slots.into_iter(), &mut forecasts);
        let diagnosis = Diagnosis { id: each.example, attempt, standings, sharing };
        each.category = diagnosis.of_rejection(each.decision).first.category();
    }
    Some(Replayed { replay, empty_pool, forecasts })
}

impl Category {
    /// Its name in JSON and in metrics.
    pub fn label(self) -> String {
        crate::words::label(self)
    }
}
