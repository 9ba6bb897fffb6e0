//! What fair share came to, as verdicts show it: a submitter's share, a group's quota, and which of them stops a job.

use classad::Ad;
use foldhash::HashSet;

use super::holdings::{Holdings, TOLERANCE};
use super::scope::Scope;
use super::{Cause, OverQuota, Quota, Share, UnlistedGroup};
use crate::cycle::{Record, RecordedTurn};
use crate::fairshare::{CeilingSource, Entitlement, GroupShare, GroupTree, Stop};
use crate::pool::attributes::{TIMELESS, job_ad};
use crate::pool::{GroupId, IdVec, SubmitterId, SubpoolId};

const MOST_HOLDERS: usize = 5;

/// One cycle's shares and quotas, set against what is held.
pub(super) struct Sharing<'a> {
    pub record: &'a Record,
    pub holdings: Holdings<'a>,
    pub scope: Scope<'a>,
    /// The same within each subpool, if the pool has subpools. What stops a job is told from those.
    pub subpools: IdVec<SubpoolId, Self>,
    tree: &'a GroupTree,
    /// The groups whose own submitters advertised idle jobs.
    waiting: HashSet<GroupId>,
}

impl<'a> Sharing<'a> {
    pub fn of(record: &'a Record) -> Self {
        let subpools = Scope::of_subpools(record).into_iter().map(|scope| Self::within(record, scope)).collect();
        Self { subpools, ..Self::within(record, Scope::of_pool(record)) }
    }

    fn within(record: &'a Record, scope: Scope<'a>) -> Self {
        let tree = &scope.accounts.settings().groups;
        let with_jobs = record.pool.submitters.iter().filter(|each| each.idle_jobs > 0);
        let waiting = with_jobs.map(|each| tree.group_of(&each.name)).collect();
        Self { record, holdings: Holdings::within(record, &scope), scope, subpools: IdVec::new(), tree, waiting }
    }

    /// Within one subpool, or the whole pool if it has none.
    pub fn in_subpool(&self, id: SubpoolId) -> &Self {
        self.subpools.get(id).unwrap_or(self)
    }

    /// Of these subpools, one in which no ceiling or quota stops the submitter, if there is one.
    pub fn most_open(&self, subpools: impl IntoIterator<Item = SubpoolId>, name: &str) -> Option<&Self> {
        let is_stopped = |each: &&Self| each.reached_ceiling(name).or_else(|| each.reached_quota(name)).is_some();
        subpools.into_iter().map(|id| self.in_subpool(id)).min_by_key(is_stopped)
    }

    /// Where the submitter's jobs that got no answer were held back. `None` if they fit no subpool as it stood.
    pub fn that_held_back(&self, submitter: SubmitterId) -> Option<&Self> {
        let Some(offered) = self.record.offered.get(submitter) else { return Some(self.in_subpool(SubpoolId::FIRST)) };
        let has_stopped =
            |id: &SubpoolId| self.subpools[*id].scope.shares.submitters[submitter].stop(None) != Stop::OutOfRequests;
        let stopped =
            self.most_open(offered.subpools.iter().copied().filter(has_stopped), self.record.name_of(submitter));
        let has_failed = self.scope.shares.submitters[submitter].stop(None) == Stop::ScheddFailed;
        stopped.or(offered.subpools.first().map(|id| &self.subpools[*id])).or(has_failed.then_some(self))
    }

    /// The groups that were shared out here.
    pub fn group_names(&self) -> impl Iterator<Item = &'a str> {
        self.scope.shares.groups.keys().map(|group| self.tree.get(group).name.as_str())
    }

    /// The name of the subpool that this is about.
    pub fn subpool_name(&self) -> Option<String> {
        self.scope.subpool.map(|id| self.record.pool.subpools[id].to_string())
    }

    /// The last turn here of any submitter that `is_wanted`.
    pub fn last_turn(&self, is_wanted: impl Fn(SubmitterId) -> bool) -> Option<&'a RecordedTurn> {
        self.scope.turns.iter().copied().rfind(|turn| is_wanted(turn.submitter()))
    }

    /// Why the submitter's jobs that were not tried got no match; `None` if its schedd had no more requests.
    ///
    /// `cost` is that of the cheapest slot that would do, if that is known.
    pub fn cause_of_stop(&self, submitter: SubmitterId, cost: Option<f64>) -> Option<Cause> {
        self.cause(submitter, self.scope.shares.submitters[submitter].stop(cost), cost)
    }

    /// Why a turn's limits refused the submitter a slot of this cost.
    pub fn cause_of_limit(&self, submitter: SubmitterId, cost: Option<f64>) -> Cause {
        let stop = self.scope.shares.submitters[submitter].limit(cost);
        self.cause(submitter, stop, cost).unwrap_or(Cause::Share { cost })
    }

    fn cause(&self, submitter: SubmitterId, stop: Stop, cost: Option<f64>) -> Option<Cause> {
        let name = self.record.name_of(submitter);
        let own_charge = || self.holdings.whole_slot_charge(|other| other == name).map(Cause::WholeSlotCharge);
        let share = || {
            let is_used_up = |turn: &RecordedTurn| {
                self.holdings.of_user(name) + TOLERANCE >= turn.entitlement.share * turn.entitlement.whole
            };
            let charge = own_charge().filter(|_| !self.last_turn(|each| each == submitter).is_some_and(is_used_up));
            charge.unwrap_or(Cause::Share { cost })
        };
        Some(match stop {
            Stop::OutOfRequests => return None,
            Stop::Share { .. } => share(),
            Stop::Ceiling { ceiling, usage } => {
                self.reached_ceiling(name).or_else(own_charge).unwrap_or_else(|| self.ceiling(name, ceiling, usage))
            }
            Stop::GroupQuota { group, .. } => {
                let quota = self.quota(group)?;
                let bound = self.scope.shares.groups[group].full_ancestor.unwrap_or(group);
                let is_member = |other: &str| self.is_within(self.tree.group_of(other), bound);
                if quota.accepts_surplus && quota.full_ancestor.is_none() && self.has_all_it_asked_for(group) {
                    Cause::NotAdvertised
                } else if self.is_used_up(group, &quota) {
                    Cause::GroupQuota(quota)
                } else if let Some(charge) = self.holdings.whole_slot_charge(is_member) {
                    Cause::WholeSlotCharge(charge)
                } else if quota.exact {
                    Cause::GroupQuota(quota)
                } else {
                    // Stock lets a turn's first match pass a quota, so room that is merely small stops nobody for long.
                    share()
                }
            }
            Stop::OutOfTime => Cause::OutOfTime,
            Stop::ScheddFailed => Cause::ScheddFailed,
            Stop::NotReached if self.has_all_it_asked_for(self.tree.group_of(name)) => Cause::NotAdvertised,
            Stop::NotReached => Cause::NotReached,
        })
    }

    /// The submitter's ceiling, if it would stop a job even with slots to spare.
    pub fn reached_ceiling(&self, name: &str) -> Option<Cause> {
        let ceiling = self.scope.accounts.ceiling(name)?;
        let usage = self.holdings.of_user(name);
        (usage + TOLERANCE >= ceiling as f64).then(|| self.ceiling(name, ceiling, usage))
    }

    /// The cause for a submitter that holds `usage` here and may hold `most`, in the figures that the site has set.
    fn ceiling(&self, name: &str, most: i64, usage: f64) -> Cause {
        match self.scope.accounts.ceiling_source(name) {
            CeilingSource::UserMaximum => Cause::Ceiling { ceiling: most, usage, is_user_maximum: true },
            CeilingSource::Ceiling { held_elsewhere } => Cause::Ceiling {
                ceiling: self.record.accounts.ceiling(name).unwrap_or(most),
                usage: usage + held_elsewhere as f64,
                is_user_maximum: false,
            },
        }
    }

    /// The quota of the submitter's group, if it would stop a job even if other groups' jobs ended.
    pub fn reached_quota(&self, name: &str) -> Option<Cause> {
        let group = self.tree.group_of(name);
        let quota = self.quota(group).filter(|_| !self.tree.get(group).autoregroup)?;
        let lacks = |other: GroupId| {
            let GroupShare { cap, demand, .. } = self.scope.shares.groups[other];
            other != group && self.holdings.of_group(other) + TOLERANCE < cap.min(demand)
        };
        let others_want_more = || {
            let wants = |other: &GroupId| *other != group && self.waiting.contains(other);
            self.scope.shares.groups.keys().any(lacks)
                || quota.cap == 0.0 && self.scope.shares.groups.keys().any(|other| wants(&other))
        };
        let is_binding = if quota.is_held_by_ancestor() {
            true
        } else if quota.accepts_surplus {
            // What other groups give up is surplus, unless they have further jobs for it.
            self.waiting.contains(&group) && !self.has_all_it_asked_for(group) && others_want_more()
        } else {
            quota.cap + TOLERANCE < self.scope.weight
        };
        (is_binding && self.is_used_up(group, &quota)).then_some(Cause::GroupQuota(quota))
    }

    /// A group is allocated no more than its submitters' ads ask for, and those may be minutes older than its jobs.
    fn has_all_it_asked_for(&self, group: GroupId) -> bool {
        let share = self.scope.shares.groups.get(group);
        share.is_some_and(|share| self.holdings.of_group(group) + TOLERANCE >= share.demand)
    }

    fn is_used_up(&self, group: GroupId, quota: &Quota) -> bool {
        // The cap is also cut by an ancestor that is full only of whole-slot charges.
        let was_cut = self.scope.shares.groups[group].full_ancestor.is_some() && quota.full_ancestor.is_none();
        let cap = match (was_cut, quota.accepts_surplus) {
            (false, _) => quota.cap,
            (true, false) => quota.quota.trunc(),
            (true, true) => f64::INFINITY,
        };
        quota.full_ancestor.is_some() || quota.usage + TOLERANCE >= cap
    }

    pub fn share(&self, turn: &RecordedTurn) -> Share {
        let Entitlement { share, whole, usage, limit, least_weight, .. } = turn.entitlement;
        let name = self.record.name_of(turn.submitter());
        Share {
            priority: self.scope.accounts.priority(name),
            fraction: share,
            whole,
            usage,
            held: self.holdings.of_user(name),
            limit,
            used: turn.spent,
            least_weight,
            had_turn: turn.injected.is_some() || turn.stop == Stop::OutOfTime,
            exact: self.scope.accounts.settings().exact_shares,
        }
    }

    /// Of the group's own submitters. `None` without groups.
    ///
    /// A group without idle jobs is due nothing more with exact shares, and stock's limit for it is 0 if no group lacks
    /// anything. That is no bound on it, so it is shown as allowed its quota.
    pub fn quota(&self, group: GroupId) -> Option<Quota> {
        let GroupShare { quota, mut cap, demand, full_ancestor, .. } = *self.scope.shares.groups.get(group)?;
        let exact = self.scope.accounts.settings().exact_shares;
        let is_full = |above: &GroupId| {
            self.sum(*above, |each| self.holdings.of_group(each)) + 1.0 > self.scope.shares.groups[*above].strict_quota
        };
        let full_ancestor = full_ancestor.filter(is_full);
        if full_ancestor.is_none() && !self.waiting.contains(&group) {
            cap = cap.max(if exact { quota } else { quota.trunc() });
        }
        let usage = self.holdings.of_group(group);
        Some(Quota {
            group: self.tree.get(group).name.clone(),
            quota,
            cap,
            usage,
            demand,
            exact,
            accepts_surplus: self.tree.get(group).accept_surplus,
            full_ancestor: full_ancestor.map(|ancestor| self.tree.get(ancestor).name.clone()),
            held_by: if usage + 1.0 <= quota { self.over_quota(|other| other != group) } else { Vec::new() },
        })
    }

    /// Of the group together with its descendants. The root stands for those in no group, so it has none here.
    pub fn quota_with_subgroups(&self, group: GroupId) -> Option<Quota> {
        let own = self.quota(group)?;
        if group == GroupId::ROOT || self.tree.children(group).is_empty() {
            return Some(own);
        }
        let GroupShare { subtree_quota: quota, strict_quota, .. } = self.scope.shares.groups[group];
        let usage = self.sum(group, |each| self.holdings.of_group(each));
        let most = if own.accepts_surplus { self.scope.weight } else { strict_quota.max(quota) };
        let is_outside = |other| !self.is_within(other, group);
        Some(Quota {
            quota,
            cap: self.sum(group, |each| self.quota(each).map_or(0.0, |quota| quota.cap)).min(most),
            usage,
            demand: self.sum(group, |each| self.scope.shares.groups[each].demand),
            held_by: if usage + 1.0 <= quota { self.over_quota(is_outside) } else { Vec::new() },
            ..own
        })
    }

    /// Whether `group` is `top` or below it. Nothing is below the root.
    pub fn is_within(&self, group: GroupId, top: GroupId) -> bool {
        group == top || top != GroupId::ROOT && self.tree.ancestors(group).any(|above| above == top)
    }

    fn sum(&self, top: GroupId, amount: impl Fn(GroupId) -> f64) -> f64 {
        self.scope.shares.groups.keys().filter(|group| self.is_within(*group, top)).map(amount).sum()
    }

    fn over_quota(&self, is_wanted: impl Fn(GroupId) -> bool) -> Vec<OverQuota> {
        let mut over = Vec::new();
        for (group, share) in self.scope.shares.groups.iter_enumerated().filter(|(group, _)| is_wanted(*group)) {
            let usage = self.holdings.of_group(group);
            if usage > share.quota + TOLERANCE {
                over.push(OverQuota { group: self.tree.get(group).name.clone(), usage, quota: share.quota });
            }
        }
        over.sort_by(|a, b| (b.usage - b.quota).total_cmp(&(a.usage - a.quota)));
        over.truncate(MOST_HOLDERS);
        over
    }

    /// The group that the job names, if groups are in force and that is none of them.
    pub fn unlisted_group(&self, job: &Ad, submitter: &str) -> Option<UnlistedGroup> {
        let from_full_name = || Some(job_ad::ACCOUNTING_GROUP.string(job, &TIMELESS)?.rsplit_once('.')?.0.to_owned());
        let name = job_ad::ACCT_GROUP.string(job, &TIMELESS).or_else(from_full_name)?;
        if !self.tree.in_force() || self.tree.named(&name).is_some() {
            return None;
        }
        let counted_in = &self.tree.get(self.tree.group_of(submitter)).name;
        let similar = self.tree.similar_to(&name, self.tree.group_of(submitter)).map(str::to_owned);
        Some(UnlistedGroup { name, counted_in: counted_in.clone(), similar })
    }
}

impl Quota {
    /// Whether the group could have more, were it not for a group above it.
    pub(super) fn is_held_by_ancestor(&self) -> bool {
        self.full_ancestor.is_some() && (self.accepts_surplus || self.usage + 1.0 <= self.quota)
    }
}
