//! How a user, a group or the pool stood at some time.

use std::collections::{BTreeMap, BTreeSet};

use super::{least_end, select, verdicts};
use crate::daemon::history::entry::Verdict;
use crate::daemon::history::{Error, Figures, Kept, MINUTE, Reader, Series, SeriesKind};
use engine::explain::{self, IdleCapacity, PastAccount, PastCause, PastIdle, PastOverQuota, PastShare};

/// How many groups are named that held more than their quotas.
const MOST_HOLDERS: usize = 5;

pub(super) fn user(reader: &Reader, wanted: &str, at: i64) -> Result<PastAccount, Error> {
    let names = names(reader, SeriesKind::User)?;
    let name = explain::resolve_user(wanted, names.iter().map(String::as_str))?;
    account(reader, SeriesKind::User, name, at, |verdict| verdict.submitter == name)
}

pub(super) fn group(reader: &Reader, wanted: &str, at: i64) -> Result<PastAccount, Error> {
    let names = names(reader, SeriesKind::Group)?;
    let name = explain::resolve_group(wanted, names.iter().map(String::as_str))?;
    account(reader, SeriesKind::Group, name, at, |verdict| is_within(&verdict.group, name))
}

pub(super) fn pool(reader: &Reader, at: i64) -> Result<PastAccount, Error> {
    account(reader, SeriesKind::Pool, "", at, |_| true)
}

fn names(reader: &Reader, kind: SeriesKind) -> Result<Vec<String>, Error> {
    select(reader, "SELECT DISTINCT name FROM series WHERE kind = ?", [kind.label()], |row| row.get(0))
}

fn is_within(group: &str, top: &str) -> bool {
    let rest = group.get(..top.len()).filter(|start| start.eq_ignore_ascii_case(top)).map(|_| &group[top.len()..]);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn account(
    reader: &Reader,
    kind: SeriesKind,
    name: &str,
    at: i64,
    is_own: impl Fn(&Verdict) -> bool,
) -> Result<PastAccount, Error> {
    let period = reader.around(at);
    let per_second = (period.recorded_seconds().max(1) as f64).recip();
    let mut means: BTreeMap<Series, Figures> = BTreeMap::new();
    reader.visit_figures(&period, MINUTE, |series, _, figures| {
        *means.entry(series.clone()).or_default() += *figures * per_second;
    })?;
    let own = || means.iter().filter(|(series, _)| series.kind == kind && series.name == name);
    let share = |(series, mean): (&Series, &Figures)| PastShare {
        subpool: series.subpool.clone(),
        usage: mean.usage,
        entitlement: mean.entitlement,
        demand: mean.demand,
    };
    let shares: Vec<PastShare> = own().filter(|(series, _)| !series.is_of_waits()).map(share).collect();

    let has_details = reader.whole(Kept::Details).is_ok_and(|details| details.start <= at);
    let mut idle: BTreeMap<String, PastIdle> = BTreeMap::new();
    if has_details {
        let mut held = verdicts(reader, "start <= ? AND (end IS NULL OR end >= ?)", [at, least_end(reader, at)])?;
        held.retain(|each| is_own(&each.verdict));
        // The last of each cause is its example.
        held.sort_by_key(|each| (each.verdict.first.is_some(), each.verdict.jobs));
        for Verdict { submitter, first, jobs, cause, reason, .. } in held.into_iter().map(|each| each.verdict) {
            let jobs = jobs as f64 + idle.get(&cause).map_or(0.0, |sum| sum.jobs);
            let reason = reason.map(|reason| reason.to_string());
            let sum = PastIdle {
                cause: PastCause::of_jobs(&cause),
                jobs,
                submitter: Some(submitter),
                example: first,
                reason,
            };
            idle.insert(cause, sum);
        }
    } else {
        for (series, mean) in own().filter(|(series, _)| series.is_of_waits()) {
            let cause = PastCause::of_jobs(&series.cause);
            let none = PastIdle { cause, jobs: 0.0, submitter: None, example: None, reason: None };
            idle.entry(series.cause.clone()).or_insert(none).jobs += mean.waiting;
        }
    }
    let mut idle: Vec<PastIdle> = idle.into_values().filter(|each| each.jobs > 0.0).collect();
    idle.sort_by(|a, b| b.jobs.total_cmp(&a.jobs));

    Ok(PastAccount {
        name: name.to_owned(),
        is_hourly: !has_details,
        idle,
        mean_from: period.start,
        mean_until: period.end,
        held_by: if kind == SeriesKind::Group { over_quota(&means, name, &shares) } else { Vec::new() },
        idle_capacity: if kind == SeriesKind::User { Vec::new() } else { idle_capacity(&means) },
        shares,
    })
}

/// The other groups that held more than their quotas where this one got less than it was due and wanted.
fn over_quota(means: &BTreeMap<Series, Figures>, group: &str, shares: &[PastShare]) -> Vec<PastOverQuota> {
    let lacks = |share: &&PastShare| share.usage.weight + 0.5 < share.entitlement.weight.min(share.demand.weight);
    let subpools: BTreeSet<&str> = shares.iter().filter(lacks).map(|share| share.subpool.as_str()).collect();
    let mut over = Vec::new();
    for (series, mean) in means.iter().filter(|(series, _)| series.kind == SeriesKind::Group) {
        let is_other = !is_within(&series.name, group) && !is_within(group, &series.name);
        if is_other && subpools.contains(series.subpool.as_str()) && mean.usage.weight > mean.entitlement.weight + 0.5 {
            over.push(PastOverQuota {
                subpool: series.subpool.clone(),
                group: series.name.clone(),
                usage: mean.usage.weight,
                quota: mean.entitlement.weight,
            });
        }
    }
    over.sort_by(|a, b| (b.usage - b.quota).total_cmp(&(a.usage - a.quota)));
    over.truncate(MOST_HOLDERS);
    over
}

fn idle_capacity(means: &BTreeMap<Series, Figures>) -> Vec<IdleCapacity> {
    let mut by_cause: BTreeMap<&str, Figures> = BTreeMap::new();
    for (series, mean) in means.iter().filter(|(series, _)| series.kind == SeriesKind::Idle) {
        *by_cause.entry(&series.cause).or_default() += *mean;
    }
    let some = by_cause.into_iter().filter(|(_, mean)| mean.usage.cores.max(mean.usage.gpus) >= 0.005);
    let mut idle: Vec<_> =
        some.map(|(cause, mean)| IdleCapacity { cause: PastCause::of_capacity(cause), amount: mean.usage }).collect();
    idle.sort_by(|a, b| b.amount.cores.total_cmp(&a.amount.cores));
    idle
}
