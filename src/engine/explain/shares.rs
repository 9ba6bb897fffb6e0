//! What fair share came to, as verdicts show it: a submitter's share, a group's quota, and the cause for a [`Stop`].

use foldhash::HashSet;

use super::{Cause, Quota, Share};
use crate::cycle::{Record, RecordedTurn};
use crate::fairshare::{Entitlement, GroupShare, Stop};
use crate::pool::{GroupId, SubmitterId};

/// Why the submitter's jobs that were not tried got no match; `None` if its schedd had no more requests.
///
/// `cost` is that of the cheapest slot that would do, if that is known.
pub(super) fn cause_of_stop(record: &Record, submitter: SubmitterId, cost: Option<f64>) -> Option<Cause> {
    cause(record, record.shares.submitters[submitter].stop(cost), cost)
}

/// Why a turn's limits refused the submitter a slot of this cost.
pub(super) fn cause_of_limit(record: &Record, submitter: SubmitterId, cost: Option<f64>) -> Cause {
    cause(record, record.shares.submitters[submitter].limit(cost), cost).unwrap_or(Cause::Share { cost })
}

fn cause(record: &Record, stop: Stop, cost: Option<f64>) -> Option<Cause> {
    if record.pool.slots.is_empty() {
        return Some(Cause::NoSlots);
    }
    match stop {
        Stop::OutOfRequests => None,
        Stop::Share { .. } => Some(Cause::Share { cost }),
        Stop::Ceiling { ceiling, usage } => Some(Cause::Ceiling { ceiling, usage }),
        Stop::GroupQuota { group, .. } => quota(record, group).map(Cause::GroupQuota),
        Stop::OutOfTime => Some(Cause::OutOfTime),
        Stop::ScheddFailed => Some(Cause::ScheddFailed),
        Stop::NotReached => Some(Cause::NotReached),
    }
}

pub(super) fn share(record: &Record, turn: &RecordedTurn) -> Share {
    let Entitlement { share, whole, usage, limit, least_weight, .. } = turn.entitlement;
    Share {
        priority: record.accounts.priority(record.name_of(turn.submitter())),
        fraction: share,
        whole,
        usage,
        limit,
        used: turn.spent,
        least_weight,
        had_turn: turn.injected.is_some() || turn.stop == Stop::OutOfTime,
        exact: record.accounts.settings().exact_shares,
    }
}

/// Gives each group's quota, for a question about the group or a member.
///
/// A group without idle jobs is due nothing more with exact shares, and stock's limit for it is 0 if no group lacks
/// anything. That is no bound on it, so it is shown as allowed its quota.
pub(super) fn quotas(record: &Record) -> impl Fn(GroupId) -> Option<Quota> {
    let with_jobs = record.pool.submitters.iter().filter(|each| each.idle_jobs > 0);
    let groups = &record.accounts.settings().groups;
    let waiting: HashSet<GroupId> = with_jobs.map(|each| groups.group_of(&each.name)).collect();
    move |group| {
        let mut quota = quota(record, group)?;
        if (quota.exact || quota.cap == 0.0) && quota.full_ancestor.is_none() && !waiting.contains(&group) {
            quota.cap = quota.cap.max(if quota.exact { quota.quota } else { quota.quota.trunc() });
        }
        Some(quota)
    }
}

/// `None` without groups.
fn quota(record: &Record, group: GroupId) -> Option<Quota> {
    let settings = record.accounts.settings();
    let GroupShare { quota, cap, held, demand, full_ancestor, .. } = *record.shares.groups.get(group)?;
    Some(Quota {
        group: settings.groups.get(group).name.clone(),
        quota,
        cap,
        usage: held,
        demand,
        exact: settings.exact_shares,
        accepts_surplus: settings.groups.get(group).accept_surplus,
        full_ancestor: full_ancestor.map(|ancestor| settings.groups.get(ancestor).name.clone()),
    })
}

impl Quota {
    /// Whether the group could have more, were it not for a group above it.
    pub(super) fn is_held_by_ancestor(&self) -> bool {
        self.full_ancestor.is_some() && (self.accepts_surplus || self.usage + 1.0 <= self.quota)
    }
}
