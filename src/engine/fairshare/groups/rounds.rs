//! A cycle with groups: allocate, negotiate group by group, and allocate again what could not be used.

use std::sync::Arc;

use tracing::info;

use super::allocation::{Allocation, Portion};
use super::order::{SortFigures, sort_key};
use super::quotas::{can_join, idle_weight, quotas, running_weight};
use super::tree::{GroupTree, Quota};
use crate::fairshare::number::General;
use crate::fairshare::round::Cap;
use crate::fairshare::settings::Settings;
use crate::fairshare::shares::GroupShare;
use crate::fairshare::sharing::{Entry, Sharing};
use crate::pool::{GroupId, IdVec, stock_sort};

/// Serves all groups.
pub fn serve(sharing: &mut Sharing<'_>, entries: Vec<Entry>) {
    let settings = Arc::clone(&sharing.settings);
    let mut rounds = AllocationRounds::new(sharing, &settings, entries);
    for number in 1.. {
        rounds.allocation_round(number);
        let totals = rounds.review();
        info!("Round {number} totals: allocated= {}  usage= {}", General(totals.allocated), General(totals.used));
        if totals.used >= totals.allocated {
            break;
        }
        if number >= settings.allocation_rounds {
            info!("group quotas: halting allocation rounds after {number} iterations");
            break;
        }
    }
    rounds.finish();
}

/// An allocation round, summed over all groups.
struct Totals {
    allocated: f64,
    /// What the groups hold, each up to its allocation.
    used: f64,
}

struct AllocationRounds<'a, 'b> {
    sharing: &'a mut Sharing<'b>,
    settings: &'a Settings,
    tree: &'a GroupTree,
    total: f64,
    allocation: Allocation<'a>,
    /// Each group's submitters that are not finished yet.
    lists: IdVec<GroupId, Vec<Entry>>,
    /// Each group's usage at the start of the allocation round.
    usage: IdVec<GroupId, f64>,
    /// Each group's most generous pass so far.
    shares: IdVec<GroupId, Option<GroupShare>>,
}

impl<'a, 'b> AllocationRounds<'a, 'b> {
    fn new(sharing: &'a mut Sharing<'b>, settings: &'a Settings, entries: Vec<Entry>) -> Self {
        let tree = &settings.groups;
        // The bound is that of a static quota. It keeps an absurd slot weight from making the passes endless.
        let total = sharing.pool.group_total.min(i32::MAX.into());
        let weighted = if settings.use_slot_weights { " weighted" } else { "" };
        info!("group quotas: assigning group quotas from {} available{weighted} slots", General(total));
        let statuses = &sharing.accounts.groups;
        let portions = statuses.iter().map(|status| Portion { served_at: status.served_at, ..Portion::default() });
        let mut rounds = Self {
            allocation: Allocation { tree, portions: portions.collect() },
            lists: tree.ids().map(|_| Vec::new()).collect(),
            shares: tree.ids().map(|_| None).collect(),
            usage: tree.ids().map(|group| sharing.accounts.weight(group)).collect(),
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
            let submitter = self.sharing.submitter(&entry);
            if !can_join(submitter) {
                continue;
            }
            let group = self.sharing.accounts[entry.account].group;
            let cx = self.sharing.cx;
            self.allocation.portions[group].unmet +=
                running_weight(submitter, self.settings, cx) + idle_weight(submitter, self.settings, cx);
            self.lists[group].push(entry);
        }
        for (status, portion) in self.sharing.accounts.groups.iter_mut().zip(&self.allocation.portions) {
            status.demand = portion.unmet;
        }
        if self.tree.autoregroup() {
            let lists = self.lists.iter().zip(self.tree.iter()).skip(1);
            let regrouped: Vec<Entry> =
                lists.filter(|(_, group)| group.autoregroup).flat_map(|(list, _)| list).copied().collect();
            let count = regrouped.len();
            info!("group quotas: autoregroup mode: appended {count} submitters to group <none> negotiation");
            self.lists[GroupId::ROOT].extend(regrouped);
        }
    }

    fn assign_quotas(&mut self) {
        let quotas = quotas(self.tree, self.total, self.settings.oversubscribe);
        for ((group, portion), quota) in self.allocation.portions.iter_mut_enumerated().zip(quotas) {
            // Stock then counts a parent's quota again, on top of its children's.
            let keeps_all = self.settings.oversubscribe && group != GroupId::ROOT;
            portion.subtree_quota = quota.subtree;
            portion.quota = if keeps_all { quota.subtree } else { quota.own };
        }
    }

    /// Stock's table, column for column. It comes before this cycle's first allocation, so the last column is 0.
    fn log_quotas(&self) {
        info!("group quota: Quotas have been assigned to the following groups");
        info!("Group                Computed   Config    Quota      Use     Auto  Claimed Requestd SubmtersAllocatd");
        info!("Name                    quota    quota   static  surplus  Regroup    cores    cores in group   cores");
        info!("{}", "-".repeat(100));
        let flag = |set: bool| if set { 'Y' } else { 'N' };
        for id in self.tree.depth_first() {
            let group = self.tree.get(id);
            let portion = &self.allocation.portions[id];
            info!(
                "{:<20} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8}{:>8}",
                group.name,
                General(portion.quota),
                General(group.quota.configured()),
                flag(matches!(group.quota, Quota::Static(_))),
                flag(group.accept_surplus),
                flag(group.autoregroup),
                General(self.usage[id]),
                General(portion.unmet),
                self.lists[id].len(),
                General(portion.allocated)
            );
        }
    }

    /// Allocates, and then passes over the groups. Each pass raises their caps by `GROUP_QUOTA_ROUND_ROBIN_RATE`.
    fn allocation_round(&mut self, number: i64) {
        info!("group quotas: allocation round {number}");
        let surplus = self.allocate();
        let widest_gap = self.widest_gap();
        self.log_allocation(surplus, widest_gap);
        let order = self.order();
        let mut granted = 0.0;
        loop {
            granted = f64::min(granted + self.settings.round_robin_rate.max(1.0), widest_gap);
            info!("group quotas: entering RR iteration n= {}", General(granted));
            let progress = (widest_gap > 0.0).then(|| granted / widest_gap);
            for &group in &order {
                self.negotiate(group, progress);
            }
            if granted >= widest_gap {
                break;
            }
        }
    }

    /// Returns the quota that nobody wants.
    fn allocate(&mut self) -> f64 {
        let mut surplus = self.allocation.allocate(GroupId::ROOT);
        if !self.settings.use_slot_weights {
            surplus += self.allocation.make_whole(GroupId::ROOT);
        }
        if self.tree.autoregroup() {
            info!("group quotas: autoregroup mode: allocating {} to group <none>", General(self.total));
            let root = &mut self.allocation.portions[GroupId::ROOT];
            root.quota = self.total;
            root.allocated = self.total;
        }
        for (status, portion) in self.sharing.accounts.groups.iter_mut().zip(&self.allocation.portions) {
            status.quota = portion.quota;
            status.subtree_quota = portion.subtree_quota;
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

    fn order(&mut self) -> Vec<GroupId> {
        let mut order: Vec<GroupId> = self.tree.ids().collect();
        for &group in &order {
            let Portion { quota, allocated, .. } = self.allocation.portions[group];
            let figures = SortFigures { quota, allocated, usage: self.usage[group] };
            let key = sort_key(self.settings, group, figures, self.sharing.cx);
            self.sharing.accounts.groups[group].sort_key = key;
        }
        let statuses = &self.sharing.accounts.groups;
        let key = |group: GroupId| (group == GroupId::ROOT && self.tree.autoregroup(), statuses[group].sort_key);
        stock_sort(&mut order, |&a, &b| key(a) < key(b));
        order
    }

    fn negotiate(&mut self, group: GroupId, progress: Option<f64>) {
        let name = &self.tree.get(group).name;
        let Portion { quota, allocated, .. } = self.allocation.portions[group];
        let usage = self.usage[group];
        let limit = self.limit(group, progress);
        self.note_pass(group, limit.trunc());
        if allocated <= 0.0 {
            info!("Group {name} - skipping, zero slots allocated");
        } else if usage >= allocated && !self.settings.consider_preemption {
            let [quota, usage, allocated] = [quota, usage, allocated].map(General);
            info!("Group {name} - skipping, at or over quota (quota={quota}) (usage={usage}) (allocation={allocated})");
        } else if self.lists[group].is_empty() {
            info!("Group {name} - skipping, no submitters (usage={})", General(usage));
        } else {
            info!("Group {name} - BEGIN NEGOTIATION with a quota limit of {}", General(limit));
            let regrouping = group == GroupId::ROOT && self.tree.autoregroup();
            let cap = Cap { group: (!regrouping).then_some(group), weight: limit.trunc() };
            self.sharing.serve(&mut self.lists[group], cap);
        }
    }

    fn note_pass(&mut self, group: GroupId, cap: f64) {
        if self.shares[group].is_none_or(|best| best.cap < cap) {
            let Portion { quota, subtree_quota, .. } = self.allocation.portions[group];
            self.shares[group] = Some(GroupShare {
                quota,
                subtree_quota,
                strict_quota: self.strict_quota(group),
                demand: self.sharing.accounts.groups[group].demand,
                cap,
                held: self.usage[group],
                full_ancestor: None,
            });
        }
    }

    /// What a group may hold at the end of this pass. `progress` is `None` if no group lacks anything.
    fn limit(&self, group: GroupId, progress: Option<f64>) -> f64 {
        let portion = &self.allocation.portions[group];
        let usage = self.usage[group];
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
        let bounds = self.tree.lineage_below_root(group).filter(|&bound| !self.tree.get(bound).accept_surplus);
        let mut to_add = limit - usage;
        for bound in bounds {
            to_add = to_add.min(self.room(bound));
        }
        to_add + usage
    }

    /// What a subtree that accepts no surplus may still take.
    fn room(&self, group: GroupId) -> f64 {
        (self.strict_quota(group) - self.subtree_usage(group)).max(0.0)
    }

    /// Stock takes a static quota as it is configured, even if it has been scaled down.
    fn strict_quota(&self, group: GroupId) -> f64 {
        match self.tree.get(group).quota {
            Quota::Static(weight) => weight,
            Quota::Dynamic(_) => self.allocation.portions[group].subtree_quota,
        }
    }

    fn subtree_usage(&self, group: GroupId) -> f64 {
        let below: f64 = self.tree.children(group).iter().map(|&child| self.subtree_usage(child)).sum();
        below + self.sharing.accounts.weight(group)
    }

    /// Restores each group's demand, but cuts that of one that fell short, so that others get a chance at the rest.
    fn review(&mut self) -> Totals {
        let mut allocated = 0.0;
        let mut used = 0.0;
        for (group, portion) in self.allocation.portions.iter_mut_enumerated() {
            let usage = self.sharing.accounts.weight(group);
            self.usage[group] = usage;
            allocated += portion.allocated;
            used += usage.min(portion.allocated);
            portion.unmet = if usage < portion.allocated { usage } else { portion.unmet + portion.allocated };
        }
        Totals { allocated, used }
    }

    fn finish(self) {
        let now = self.sharing.matchmaker.now();
        for (status, portion) in self.sharing.accounts.groups.iter_mut().zip(&self.allocation.portions) {
            if portion.got_leftover || portion.unmet <= 0.0 {
                status.served_at = now;
            }
        }
        // Every pass goes over all groups, so none is left out here.
        let shares = self.shares.iter().zip(&self.usage);
        self.sharing.group_shares =
            shares.filter_map(|(share, held)| Some(GroupShare { held: *held, ..(*share)? })).collect();
    }
}
