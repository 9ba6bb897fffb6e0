//! A cycle with groups: allocate, negotiate group by group, and allocate again what could not be used.

use std::sync::Arc;

use classad::Context;
use tracing::info;

use super::allocation::{Allocation, Portion};
use super::order::sort_key;
use super::quotas::{advertised_weight, can_join, quotas};
use super::tree::{GroupId, GroupTree, Quota};
use crate::fairshare::market::{GroupPass, Market};
use crate::fairshare::number::General;
use crate::fairshare::round::Cap;
use crate::fairshare::settings::Settings;
use crate::fairshare::sharing::{Entry, Sharing};
use crate::pool::{Submitter, stock_sort};

/// Serves all groups.
pub fn serve<M: Market>(sharing: &mut Sharing<'_, M>, entries: Vec<Entry>, context: &dyn Context) {
    let settings = Arc::clone(&sharing.settings);
    let mut rounds = Rounds::new(sharing, &settings, entries);
    let mut number = 1;
    while !rounds.allocation_round(number, context) {
        if number >= settings.allocation_rounds {
            info!("group quotas: halting allocation rounds after {number} iterations");
            break;
        }
        number += 1;
    }
    rounds.finish();
}

struct Rounds<'a, 'b, M> {
    sharing: &'a mut Sharing<'b, M>,
    settings: &'a Settings,
    tree: &'a GroupTree,
    total: f64,
    allocation: Allocation<'a>,
    /// Each group's submitters that are not finished yet.
    lists: Vec<Vec<Entry>>,
    /// Each group's usage at the start of the allocation round.
    usage: Vec<f64>,
}

impl<'a, 'b, M: Market> Rounds<'a, 'b, M> {
    fn new(sharing: &'a mut Sharing<'b, M>, settings: &'a Settings, entries: Vec<Entry>) -> Self {
        let tree = &settings.groups;
        // The bound is that of a static quota. It keeps an absurd slot weight from making the passes endless.
        let total = sharing.pool.group_total.min(i32::MAX.into());
        let weighted = if settings.use_slot_weights { " weighted" } else { "" };
        info!("group quotas: assigning group quotas from {} available{weighted} slots", General(total));
        let statuses = &sharing.ledger.groups;
        let portions = statuses.iter().map(|status| Portion { served_at: status.served_at, ..Portion::default() });
        let mut rounds = Self {
            allocation: Allocation { tree, portions: portions.collect() },
            lists: vec![Vec::new(); statuses.len()],
            usage: (0..statuses.len()).map(|group| sharing.ledger.weight(group)).collect(),
            sharing,
            settings,
            tree,
            total,
        };
        rounds.enlist(entries);
        rounds.assign_quotas();
        rounds.log_quotas();
        rounds
    }

    fn enlist(&mut self, entries: Vec<Entry>) {
        info!("group quotas: assigning {} submitters to accounting groups", entries.len());
        for entry in entries {
            let submitter = &self.sharing.submitters[entry.seat.submitter];
            if !can_join(submitter) {
                continue;
            }
            let group = self.sharing.ledger.accounts[entry.account].group;
            self.allocation.portions[group].unmet += demand(submitter, self.settings.weighted_demand);
            self.lists[group].push(entry);
        }
        for (status, portion) in self.sharing.ledger.groups.iter_mut().zip(&self.allocation.portions) {
            status.demand = portion.unmet;
        }
        if self.tree.autoregroup() {
            let lists = self.lists.iter().zip(self.tree.iter()).skip(1);
            let regrouped: Vec<Entry> =
                lists.filter(|(_, group)| group.autoregroup).flat_map(|(list, _)| list).copied().collect();
            let count = regrouped.len();
            info!("group quotas: autoregroup mode: appended {count} submitters to group <none> negotiation");
            self.lists[GroupTree::ROOT].extend(regrouped);
        }
    }

    fn assign_quotas(&mut self) {
        let quotas = quotas(self.tree, self.total, self.settings.oversubscribe);
        for (group, (portion, quota)) in self.allocation.portions.iter_mut().zip(quotas).enumerate() {
            // Stock then counts a parent's quota again, on top of its children's.
            let keeps_all = self.settings.oversubscribe && group != GroupTree::ROOT;
            (portion.subtree_quota, portion.quota) = (quota.subtree, if keeps_all { quota.subtree } else { quota.own });
        }
    }

    fn log_quotas(&self) {
        info!("group quota: Quotas have been assigned to the following groups");
        info!("Group                Computed   Config    Quota      Use     Auto  Claimed Requestd Submters");
        info!("Name                    quota    quota   static  surplus  Regroup    cores    cores in group");
        let flag = |set: bool| if set { 'Y' } else { 'N' };
        for id in self.tree.depth_first() {
            let (group, portion) = (self.tree.get(id), &self.allocation.portions[id]);
            info!(
                "{:<20} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8}",
                group.name,
                General(portion.quota),
                General(group.quota.configured()),
                flag(matches!(group.quota, Quota::Static(_))),
                flag(group.accept_surplus),
                flag(group.autoregroup),
                General(self.usage[id]),
                General(portion.unmet),
                self.lists[id].len()
            );
        }
    }

    /// Tells whether every group has got what it was allocated.
    fn allocation_round(&mut self, number: i64, context: &dyn Context) -> bool {
        info!("group quotas: allocation round {number}");
        let surplus = self.allocate();
        let widest_gap = self.widest_gap();
        self.log_allocation(surplus, widest_gap);
        let order = self.order(context);
        let mut granted = 0.0;
        loop {
            granted = f64::min(granted + self.settings.round_robin_rate.max(1.0), widest_gap);
            info!("group quotas: entering RR iteration n= {}", General(granted));
            let progress = (widest_gap > 0.0).then(|| granted / widest_gap);
            order.iter().for_each(|&group| self.negotiate(group, progress));
            if granted >= widest_gap {
                return self.review(number);
            }
        }
    }

    /// Returns the quota that nobody wants.
    fn allocate(&mut self) -> f64 {
        let mut surplus = self.allocation.allocate(GroupTree::ROOT);
        if !self.settings.use_slot_weights {
            surplus += self.allocation.make_whole(GroupTree::ROOT);
        }
        if self.tree.autoregroup() {
            info!("group quotas: autoregroup mode: allocating {} to group <none>", General(self.total));
            let root = &mut self.allocation.portions[GroupTree::ROOT];
            (root.quota, root.allocated) = (self.total, self.total);
        }
        for (status, portion) in self.sharing.ledger.groups.iter_mut().zip(&self.allocation.portions) {
            (status.quota, status.subtree_quota) = (portion.quota, portion.subtree_quota);
            status.announced_quota = Some(portion.quota);
        }
        surplus
    }

    /// The most that any group lacks.
    fn widest_gap(&self) -> f64 {
        let goal = |portion: &Portion| if self.tree.surplus_in_use() { portion.allocated } else { portion.quota };
        let gaps = self.allocation.portions.iter().zip(&self.usage).map(|(portion, usage)| goal(portion) - usage);
        gaps.fold(0.0, f64::max)
    }

    fn log_allocation(&self, surplus: f64, widest_gap: f64) {
        let portions = &self.allocation.portions;
        let served = portions.iter().filter(|portion| portion.allocated > 0.0).count();
        let unserved = portions.iter().filter(|portion| portion.allocated <= 0.0 && portion.unmet > 0.0).count();
        info!(
            "group quotas: groups= {}  requesting= {}  served= {served}  unserved= {unserved}  requested= {}  \
             allocated= {}  surplus= {}  maxdelta= {}",
            portions.len(),
            served + unserved,
            General(portions.iter().map(|portion| portion.unmet + portion.allocated).sum()),
            General(portions.iter().map(|portion| portion.allocated).sum()),
            General(surplus),
            General(widest_gap)
        );
    }

    fn order(&mut self, context: &dyn Context) -> Vec<GroupId> {
        let mut order: Vec<GroupId> = (0..self.lists.len()).collect();
        for &group in &order {
            let Portion { quota, allocated, .. } = self.allocation.portions[group];
            let key = sort_key(self.settings, group, [quota, allocated, self.usage[group]], context);
            self.sharing.ledger.groups[group].sort_key = key;
        }
        let statuses = &self.sharing.ledger.groups;
        let key = |group: GroupId| (group == GroupTree::ROOT && self.tree.autoregroup(), statuses[group].sort_key);
        stock_sort(&mut order, |&a, &b| key(a) < key(b));
        order
    }

    fn negotiate(&mut self, group: GroupId, progress: Option<f64>) {
        let name = &self.tree.get(group).name;
        let (Portion { quota, subtree_quota, allocated, .. }, usage) =
            (self.allocation.portions[group], self.usage[group]);
        let (limit, demand) = (self.limit(group, progress), self.sharing.ledger.groups[group].demand);
        self.sharing
            .market
            .note_group(name, GroupPass { quota, subtree_quota, demand, cap: limit.trunc(), held: None });
        if allocated <= 0.0 {
            info!("Group {name} - skipping, zero slots allocated");
        } else if usage >= allocated && !self.settings.consider_preemption {
            let [quota, usage, allocated] = [quota, usage, allocated].map(General);
            info!("Group {name} - skipping, at or over quota (quota={quota}) (usage={usage}) (allocation={allocated})");
        } else if self.lists[group].is_empty() {
            info!("Group {name} - skipping, no submitters (usage={})", General(usage));
        } else {
            info!("Group {name} - BEGIN NEGOTIATION with a quota limit of {}", General(limit));
            let regrouping = group == GroupTree::ROOT && self.tree.autoregroup();
            let cap = Cap { group: (!regrouping).then_some(group), weight: limit.trunc() };
            self.sharing.serve(&mut self.lists[group], cap);
        }
    }

    /// What a group may hold at the end of this pass. `progress` is `None` if no group lacks anything.
    fn limit(&self, group: GroupId, progress: Option<f64>) -> f64 {
        let (portion, usage) = (&self.allocation.portions[group], self.usage[group]);
        let target = portion.allocated.max(portion.quota);
        let mut limit = match progress {
            _ if target <= usage => target,
            Some(progress) => target.min(usage + (target - usage) * progress),
            // Stock divides 0 by 0 here, which leaves the group only preemption by rank. So does a limit of 0.
            None => return 0.0,
        };
        if !self.settings.use_slot_weights {
            limit = limit.floor();
        }
        if !self.settings.strict_quota {
            return limit;
        }
        let bounds = self.tree.named_lineage(group).filter(|&bound| !self.tree.get(bound).accept_surplus);
        bounds.map(|bound| self.room(bound)).fold(limit - usage, f64::min) + usage
    }

    /// What a subtree that accepts no surplus may still take.
    fn room(&self, group: GroupId) -> f64 {
        let quota = match self.tree.get(group).quota {
            Quota::Static(weight) => weight,
            Quota::Dynamic(_) => self.allocation.portions[group].subtree_quota,
        };
        (quota - self.subtree_usage(group)).max(0.0)
    }

    fn subtree_usage(&self, group: GroupId) -> f64 {
        let below: f64 = self.tree.children(group).iter().map(|&child| self.subtree_usage(child)).sum();
        below + self.sharing.ledger.weight(group)
    }

    /// Restores each group's demand, but cuts that of one that fell short, so that others get a chance at the rest.
    fn review(&mut self, number: i64) -> bool {
        let (mut allocated, mut used) = (0.0, 0.0);
        for (group, portion) in self.allocation.portions.iter_mut().enumerate() {
            let usage = self.sharing.ledger.weight(group);
            self.usage[group] = usage;
            allocated += portion.allocated;
            used += usage.min(portion.allocated);
            portion.unmet = if usage < portion.allocated { usage } else { portion.unmet + portion.allocated };
        }
        info!("Round {number} totals: allocated= {}  usage= {}", General(allocated), General(used));
        used >= allocated
    }

    fn finish(self) {
        let now = self.sharing.market.now();
        for (status, portion) in self.sharing.ledger.groups.iter_mut().zip(&self.allocation.portions) {
            if portion.dealt || portion.unmet <= 0.0 {
                status.served_at = now;
            }
        }
    }
}

/// What a submitter holds and wants.
fn demand(submitter: &Submitter, weighted: bool) -> f64 {
    let jobs = |attribute, count| advertised_weight(submitter, attribute, count, weighted);
    jobs("WeightedRunningJobs", submitter.running_jobs) + jobs("WeightedIdleJobs", submitter.idle_jobs)
}
