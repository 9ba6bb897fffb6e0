//! The whole pool's figures, added up from its subpools.

use super::{PoolAccounts, Subpool};
use crate::fairshare::accounts::{Accounts, PublishedShare};
use crate::fairshare::groups::GroupTree;
use crate::fairshare::matchmaker::Stop;
use crate::fairshare::shares::{GroupShare, Shares, Statistics};
use crate::pool::{GroupId, IdVec, SubmitterId, SubpoolId};

impl PoolAccounts {
    /// Everybody's usage in all subpools, with the priorities of the shared accounts.
    pub fn total(&self) -> Accounts {
        let mut total = self.whole.clone();
        for Subpool { accounts, .. } in self.subpools.iter().filter(|subpool| !subpool.is_shared()) {
            for account in accounts.all.iter().skip(accounts.groups.len()) {
                let id = total.id(&account.name);
                total.bill(id, account.usage.weight, total.updated_at);
            }
        }
        total
    }

    /// Gives the whole pool's accounts the shares and quotas of the shared subpools, for `condor_userprio`.
    pub(super) fn publish_sums(&mut self) {
        let shared = || self.subpools.iter().filter(|subpool| subpool.is_shared());
        let weight: f64 = shared().map(|subpool| subpool.weight).sum();
        if !self.subpools.is_empty() {
            self.whole.groups.iter_mut().for_each(|status| *status = Default::default());
        }
        for subpool in shared() {
            let part = if weight > 0.0 { subpool.weight / weight } else { 1.0 / shared().count() as f64 };
            for (account, share) in subpool.accounts.all.iter().filter_map(|each| Some((each, each.share?))) {
                let id = self.whole.id(&account.name);
                let sum = self.whole[id].share.get_or_insert(PublishedShare { fraction: 0.0, weight: 0.0 });
                sum.fraction += share.fraction * part;
                sum.weight += share.weight;
            }
            for (group, status) in subpool.accounts.settings.groups.iter().zip(&subpool.accounts.groups) {
                let Some(id) = self.whole.settings.groups.named(&group.name) else { continue };
                let sum = &mut self.whole.groups[id];
                sum.quota += status.quota;
                sum.subtree_quota += status.subtree_quota;
                // Every subpool is told of all the group's jobs.
                sum.demand = sum.demand.max(status.demand);
                sum.sort_key += status.sort_key * part;
                sum.announced_quota = status.announced_quota.map(|_| sum.quota);
            }
        }
    }

    /// What fair share came to in all subpools together.
    pub fn sum_of(&self, shares: &IdVec<SubpoolId, Shares>) -> Shares {
        let tree = &self.whole.settings.groups;
        let mut sum = Shares::default();
        if self.subpools.is_empty() {
            return shares.first().cloned().unwrap_or(sum);
        }
        if tree.in_force() {
            sum.groups = tree.ids().map(|_| GroupShare::default()).collect();
        }
        for (subpool, own) in self.subpools.iter().zip(shares) {
            let own_tree = &subpool.accounts.settings.groups;
            for (group, share) in own_tree.iter().zip(&own.groups) {
                if let Some(total) = tree.named(&group.name).and_then(|id| sum.groups.get_mut(id)) {
                    total.add(share, same_group(share.full_ancestor, own_tree, tree));
                }
            }
            sum.statistics.add(&own.statistics);
        }
        let submitters = shares.first().map_or(0, |first| first.submitters.len());
        for submitter in (0..submitters).map(SubmitterId::from) {
            // A subpool that held the submitter back says more than one that had nothing for its jobs.
            let has_run_out = |id: &SubpoolId| shares[*id].submitters[submitter].stop(None) == Stop::OutOfRequests;
            let telling = shares.keys().find(|id| !has_run_out(id)).unwrap_or(SubpoolId::FIRST);
            let own_tree = &self.subpools[telling].accounts.settings.groups;
            let in_pool = |group| same_group(Some(group), own_tree, tree).filter(|_| tree.in_force());
            sum.submitters.push(shares[telling].submitters[submitter].with_groups(in_pool));
        }
        sum
    }
}

fn same_group(group: Option<GroupId>, from: &GroupTree, to: &GroupTree) -> Option<GroupId> {
    to.named(&from.get(group?).name)
}

impl GroupShare {
    fn add(&mut self, other: &Self, full_ancestor: Option<GroupId>) {
        let is_first = self.subtree_quota == 0.0 && self.held == 0.0;
        self.quota += other.quota;
        self.subtree_quota += other.subtree_quota;
        self.strict_quota += other.strict_quota;
        self.demand = self.demand.max(other.demand);
        self.cap += other.cap;
        self.held += other.held;
        self.full_ancestor = full_ancestor.filter(|_| is_first || self.full_ancestor == full_ancestor);
    }
}

impl Statistics {
    /// Takes in a further part of the same cycle.
    pub(crate) fn add(&mut self, other: &Self) {
        self.pies += other.pies;
        self.spins += other.spins;
        self.idle_jobs = self.idle_jobs.max(other.idle_jobs);
        for (own, others) in [
            (&mut self.active_submitters, &other.active_submitters),
            (&mut self.active_schedds, &other.active_schedds),
            (&mut self.failed, &other.failed),
            (&mut self.share_limited, &other.share_limited),
        ] {
            let new: Vec<String> = others.difference(own).cloned().collect();
            own.extend(new);
        }
    }
}
