//! What a cycle's sharing came to: for each submitter why it got no more, and for each group what it was allowed.

use std::collections::BTreeSet;

use super::accounts::{AccountId, Accounts};
use super::matchmaker::{Entitlement, Stop};
use crate::pool::{GroupId, IdVec, SubmitterId};

/// The result of [`share_out`](super::share_out).
#[derive(Debug, Clone, Default)]
pub struct Shares {
    /// For each submitter ad.
    pub submitters: IdVec<SubmitterId, SubmitterShare>,
    /// For each group; empty without groups.
    pub groups: IdVec<GroupId, GroupShare>,
    /// For the negotiator's ad.
    pub statistics: Statistics,
    /// What the matches have taken off the slot list.
    pub free_weight_taken: f64,
}

/// Counts of a cycle's sharing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Statistics {
    /// Rounds, floor rounds included.
    pub pies: u64,
    /// Their spins.
    pub spins: u64,
    /// The idle jobs of the first ad of each active submitter.
    pub idle_jobs: i64,
    /// The submitters that had a turn.
    pub active_submitters: BTreeSet<String>,
    /// The addresses of their schedds.
    pub active_schedds: BTreeSet<String>,
    /// The submitters whose conversation failed.
    pub failed: BTreeSet<String>,
    /// The submitters whom their share held back.
    pub share_limited: BTreeSet<String>,
}

/// What a group was allowed, in the pass over the groups that allowed it the most. Amounts are in slot weight.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct GroupShare {
    /// The quota of its own submitters.
    pub quota: f64,
    /// The quota that it shares with its descendants.
    pub subtree_quota: f64,
    /// The most that it and its descendants may hold under `NEGOTIATOR_STRICT_ENFORCE_QUOTA`, without surplus.
    pub strict_quota: f64,
    /// What its own submitters held and wanted at the start.
    pub demand: f64,
    /// The most that they could hold.
    pub cap: f64,
    /// What they hold at the end, as counted against `cap`.
    pub held: f64,
    /// The nearest group above it whose strict quota is used up.
    pub full_ancestor: Option<GroupId>,
}

/// How a submitter ad stands toward its share, its ceiling and its group's quota at the end of a cycle.
#[derive(Debug, Clone)]
pub struct SubmitterShare {
    stop: Stop,
    usage: f64,
    /// Only a ceiling that binds every match. Stock's just ends a turn once it is passed.
    ceiling: Option<Bound>,
    quota: Option<Bound>,
}

/// A ceiling or a quota, and what it leaves.
#[derive(Debug, Clone, Copy)]
struct Bound {
    room: f64,
    stop: Stop,
}

/// The last time that a submitter ad came up.
#[derive(Debug, Clone)]
pub(super) struct LastTurn {
    pub entitlement: Entitlement,
    pub spent: f64,
    pub stop: Stop,
}

impl SubmitterShare {
    pub(super) fn new(
        account: AccountId,
        last_turn: Option<&LastTurn>,
        accounts: &Accounts,
        groups: &IdVec<GroupId, GroupShare>,
    ) -> Self {
        let usage = accounts[account].usage.weight;
        let ceiling = ceiling_bound(account, last_turn, accounts);
        let is_capped = last_turn.is_none_or(|turn| turn.entitlement.capped_group.is_some());
        let quota = quota_bound(accounts[account].group, groups).filter(|_| is_capped);
        let reached_ceiling = ceiling.filter(|ceiling| ceiling.refuses(None)).map(|ceiling| ceiling.stop);
        let stop = match last_turn.map(|turn| turn.stop) {
            Some(stop @ (Stop::OutOfRequests | Stop::OutOfTime | Stop::ScheddFailed)) => stop,
            None | Some(Stop::NotReached) => reached_ceiling.unwrap_or(Stop::NotReached),
            // A later pass may have raised the group's cap, so the quota is looked at again.
            Some(Stop::Share { .. } | Stop::Ceiling { .. } | Stop::GroupQuota { .. }) => {
                reached_ceiling.unwrap_or(Stop::Share { usage })
            }
        };
        let has_maximum = last_turn.is_some_and(|turn| turn.entitlement.limits.maximum.is_some());
        Self { stop, usage, ceiling: ceiling.filter(|_| has_maximum), quota }
    }

    /// Why the jobs that were not tried got no match. `cost` is that of the cheapest slot that would do, if known.
    pub fn stop(&self, cost: Option<f64>) -> Stop {
        match self.stop {
            Stop::Share { .. } | Stop::NotReached => self.bound_that_refuses(cost).unwrap_or(self.stop),
            other => other,
        }
    }

    /// What was behind the limits of a turn that refused a slot of this cost.
    pub fn limit(&self, cost: Option<f64>) -> Stop {
        self.bound_that_refuses(cost).unwrap_or(Stop::Share { usage: self.usage })
    }

    /// The same under other ids of the groups. A quota whose group has none counts as the share.
    pub(super) fn with_groups(&self, new_id: impl Fn(GroupId) -> Option<GroupId>) -> Self {
        let renamed = |stop| match stop {
            Stop::GroupQuota { group, cap, usage } => Some(Stop::GroupQuota { group: new_id(group)?, cap, usage }),
            other => Some(other),
        };
        Self {
            stop: renamed(self.stop).unwrap_or(Stop::Share { usage: self.usage }),
            quota: self.quota.and_then(|bound| Some(Bound { stop: renamed(bound.stop)?, ..bound })),
            ..*self
        }
    }

    fn bound_that_refuses(&self, cost: Option<f64>) -> Option<Stop> {
        [self.ceiling, self.quota].into_iter().flatten().find(|bound| bound.refuses(cost)).map(|bound| bound.stop)
    }
}

impl Bound {
    fn refuses(&self, cost: Option<f64>) -> bool {
        self.room <= 0.0 || cost.is_some_and(|cost| cost > self.room)
    }
}

fn ceiling_bound(id: AccountId, last_turn: Option<&LastTurn>, accounts: &Accounts) -> Option<Bound> {
    let account = &accounts[id];
    let ceiling = account.ceiling?;
    let room = match last_turn {
        None => ceiling as f64 - account.held(),
        Some(turn) if turn.entitlement.is_at_ceiling() => 0.0,
        Some(turn) => turn.entitlement.headroom - turn.spent,
    };
    Some(Bound { room, stop: accounts.ceiling_stop(id) })
}

fn quota_bound(group: GroupId, groups: &IdVec<GroupId, GroupShare>) -> Option<Bound> {
    let GroupShare { cap, held, .. } = *groups.get(group)?;
    Some(Bound { room: cap - held, stop: Stop::GroupQuota { group, cap, usage: held } })
}

/// Sets each group's `full_ancestor`.
pub(super) fn find_full_ancestors(groups: &mut IdVec<GroupId, GroupShare>, accounts: &Accounts) {
    let tree = &accounts.settings.groups;
    if !accounts.settings.strict_quota {
        return;
    }
    let mut subtree_held: IdVec<GroupId, f64> = groups.iter().map(|group| group.held).collect();
    for (id, group) in groups.iter_enumerated() {
        for ancestor in tree.ancestors(id) {
            subtree_held[ancestor] += group.held;
        }
    }
    for id in groups.keys() {
        let is_full = |above: &GroupId| {
            !tree.get(*above).accept_surplus && subtree_held[*above] + 1.0 > groups[*above].strict_quota
        };
        groups[id].full_ancestor = tree.ancestors(id).find(is_full);
    }
}
