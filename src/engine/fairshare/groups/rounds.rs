//! A cycle with groups: allocate, negotiate group by group, and allocate again what could not be used.

use std::sync::Arc;

use tracing::info;

use super::allocation::Portion;
use super::limits::{GroupLimits, GroupSkip, GroupStart};
use super::quotas::{can_join, idle_weight, running_weight};
use super::tree::{GroupTree, Quota};
use crate::fairshare::number::General;
use crate::fairshare::round::Cap;
use crate::fairshare::settings::{Accounting, Settings};
use crate::fairshare::shares::GroupShare;
use crate::fairshare::sharing::{Entry, Sharing};
use crate::pool::{GroupId, IdVec, stock_sort};

/// Serves all groups.
pub fn serve(sharing: &mut Sharing<'_>, entries: Vec<Entry>) {
    let settings = Arc::clone(&sharing.settings);
    let mut rounds = AllocationRounds::new(sharing, &settings, entries);
    for number in 1.. {
        rounds.allocation_round(number);
        let totals = rounds.limits.review(&|group| rounds.sharing.accounts.weight(group));
        info!("Round {number} totals: allocated= {}  usage= {}", General(totals.allocated), General(totals.used));
        if totals.is_used_up() || rounds.sharing.matchmaker.is_provisional() {
            break;
        }
        if number >= settings.allocation_rounds {
            info!("group quotas: halting allocation rounds after {number} iterations");
            break;
        }
    }
    rounds.finish();
}

/// Each group's submitters. Their demand is noted in the accounts.
fn enlist(sharing: &mut Sharing<'_>, settings: &Settings, entries: Vec<Entry>) -> IdVec<GroupId, Vec<Entry>> {
    let tree = &settings.groups;
    info!("group quotas: assigning {} submitters to accounting groups", entries.len());
    let mut lists: IdVec<GroupId, Vec<Entry>> = tree.ids().map(|_| Vec::new()).collect();
    let mut idle: IdVec<GroupId, f64> = tree.ids().map(|_| 0.0).collect();
    for status in &mut sharing.accounts.groups {
        status.demand = 0.0;
    }
    // Stock allocates to a group whose jobs fit only other negotiators' slots too, and what that leaves unused may never
    // reach the others. Only a subpool that stands in for such a negotiator does the same.
    let is_as_stock = settings.subpool.accounting == Accounting::Separate && !settings.subpool.has_own_weight;
    for entry in entries {
        let submitter = sharing.submitter(&entry);
        if !can_join(submitter) {
            continue;
        }
        let group = sharing.accounts[entry.account].group;
        let counts = is_as_stock || sharing.matchmaker.may_have_jobs(entry.queue);
        let wanted = if counts { idle_weight(submitter, settings, sharing.cx) } else { 0.0 };
        idle[group] += wanted;
        sharing.accounts.groups[group].demand += running_weight(submitter, settings, sharing.cx) + wanted;
        lists[group].push(entry);
    }
    // Schedds count cores. A group whose one-core jobs hold four GPUs each would seem to want less than it has.
    if settings.subpool.has_own_weight {
        for group in tree.ids() {
            let least = sharing.accounts.weight(group) + idle[group];
            let demand = &mut sharing.accounts.groups[group].demand;
            *demand = demand.max(least);
        }
    }
    if tree.autoregroup() {
        let named = lists.iter().zip(tree.iter()).skip(1);
        let regrouped: Vec<Entry> =
            named.filter(|(_, group)| group.autoregroup).flat_map(|(list, _)| list).copied().collect();
        let count = regrouped.len();
        info!("group quotas: autoregroup mode: appended {count} submitters to group <none> negotiation");
        lists[GroupId::ROOT].extend(regrouped);
    }
    lists
}

struct AllocationRounds<'a, 'b> {
    sharing: &'a mut Sharing<'b>,
    tree: &'a GroupTree,
    limits: GroupLimits<'a>,
    /// Each group's submitters that are not finished yet.
    lists: IdVec<GroupId, Vec<Entry>>,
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
        let lists = enlist(sharing, settings, entries);
        let starts = sharing.accounts.groups.iter_enumerated().map(|(group, status)| GroupStart {
            usage: sharing.accounts.weight(group),
            demand: status.demand,
            served_at: status.served_at,
        });
        let limits = GroupLimits::new(settings, total, &starts.collect());
        let rounds = Self { sharing, tree, limits, lists, shares: tree.ids().map(|_| None).collect() };
        rounds.log_quotas();
        rounds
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
            let portion = &self.limits.allocation.portions[id];
            info!(
                "{:<20} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8}{:>8}",
                group.name,
                General(portion.quota),
                General(group.quota.configured()),
                flag(matches!(group.quota, Quota::Static(_))),
                flag(group.accept_surplus),
                flag(group.autoregroup),
                General(self.limits.usage[id]),
                General(portion.unmet),
                self.lists[id].len(),
                General(portion.allocated)
            );
        }
    }

    /// Allocates, and then passes over the groups. Each pass raises their caps by `GROUP_QUOTA_ROUND_ROBIN_RATE`.
    fn allocation_round(&mut self, number: i64) {
        info!("group quotas: allocation round {number}");
        let surplus = self.limits.allocate();
        if self.tree.autoregroup() {
            let total = General(self.limits.allocated(GroupId::ROOT));
            info!("group quotas: autoregroup mode: allocating {total} to group <none>");
        }
        for (status, portion) in self.sharing.accounts.groups.iter_mut().zip(&self.limits.allocation.portions) {
            status.quota = portion.quota;
            status.subtree_quota = portion.subtree_quota;
            status.announced_quota = Some(portion.quota);
        }
        self.log_allocation(surplus);
        let order = self.order();
        while let Some(granted) = self.limits.next_pass() {
            info!("group quotas: entering RR iteration n= {}", General(granted));
            self.announce_pass(&order);
            for &group in &order {
                self.negotiate(group);
            }
        }
    }

    fn log_allocation(&self, surplus: f64) {
        let portions = &self.limits.allocation.portions;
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
            General(self.limits.widest_gap)
        );
    }

    fn order(&mut self) -> Vec<GroupId> {
        let mut order: Vec<GroupId> = self.tree.ids().collect();
        for &group in &order {
            self.sharing.accounts.groups[group].sort_key = self.limits.sort_key(group, self.sharing.cx);
        }
        let accounts = &*self.sharing.accounts;
        let key = |group: GroupId| {
            (self.limits.is_regrouping(group), accounts.groups[group].sort_key, accounts[group.into()].held_elsewhere)
        };
        stock_sort(&mut order, |&a, &b| key(a) < key(b));
        order
    }

    fn announce_pass(&mut self, order: &[GroupId]) {
        let served = order.iter().filter(|&&group| self.limits.skip(group).is_none());
        let queues: Vec<_> = served.flat_map(|&group| self.sharing.queues_of(&self.lists[group])).collect();
        self.sharing.matchmaker.begin_pass(&queues);
    }

    fn negotiate(&mut self, group: GroupId) {
        let name = &self.tree.get(group).name;
        let usage = General(self.limits.usage[group]);
        let limit = self.limits.limit(group, &|each| self.sharing.accounts.weight(each));
        self.note_pass(group, limit.trunc());
        match self.limits.skip(group) {
            Some(GroupSkip::NoAllocation) => info!("Group {name} - skipping, zero slots allocated"),
            Some(GroupSkip::AtAllocation) => {
                let quota = General(self.limits.quota(group));
                let allocated = General(self.limits.allocated(group));
                info!(
                    "Group {name} - skipping, at or over quota (quota={quota}) (usage={usage}) (allocation={allocated})"
                );
            }
            None if self.lists[group].is_empty() => info!("Group {name} - skipping, no submitters (usage={usage})"),
            None if self.limits.is_regrouping(group) && self.sharing.matchmaker.is_provisional() => {}
            None => {
                info!("Group {name} - BEGIN NEGOTIATION with a quota limit of {}", General(limit));
                let cap = Cap { group: (!self.limits.is_regrouping(group)).then_some(group), weight: limit.trunc() };
                self.sharing.serve(&mut self.lists[group], cap);
            }
        }
    }

    fn note_pass(&mut self, group: GroupId, cap: f64) {
        if self.shares[group].is_none_or(|best| best.cap < cap) {
            let Portion { quota, subtree_quota, .. } = self.limits.allocation.portions[group];
            self.shares[group] = Some(GroupShare {
                quota,
                subtree_quota,
                strict_quota: self.limits.strict_quota(group),
                demand: self.sharing.accounts.groups[group].demand,
                cap,
                held: self.limits.usage[group],
                full_ancestor: None,
            });
        }
    }

    fn finish(self) {
        let now = self.sharing.matchmaker.now();
        let is_final = !self.sharing.matchmaker.is_provisional();
        for (status, portion) in self.sharing.accounts.groups.iter_mut().zip(&self.limits.allocation.portions) {
            if is_final && (portion.got_leftover || portion.unmet <= 0.0) {
                status.served_at = now;
            }
        }
        // Every pass goes over all groups, so none is left out here.
        let shares = self.shares.iter().zip(&self.limits.usage);
        self.sharing.group_shares =
            shares.filter_map(|(share, held)| Some(GroupShare { held: *held, ..(*share)? })).collect();
    }
}
