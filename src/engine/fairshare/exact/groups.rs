//! Exact shares among groups: their quotas and order before the spins, and what is told of them afterwards.

use std::sync::Arc;

use foldhash::HashSet;
use tracing::info;

use super::remaining::Remaining;
use super::spins::Spins;
use super::tree::ShareTree;
use crate::fairshare::groups::{GroupQuota, GroupStatus, SortFigures, can_join, idle_weight, quotas, sort_key};
use crate::fairshare::number::General;
use crate::fairshare::shares::GroupShare;
use crate::fairshare::sharing::{Entry, Sharing};
use crate::pool::{GroupId, IdVec};

/// Serves all groups, and then the submitters of those with autoregroup once more, regardless of groups.
pub fn serve(sharing: &mut Sharing<'_>, remaining: &mut Remaining, mut entries: Vec<Entry>) {
    let settings = Arc::clone(&sharing.settings);
    entries.retain(|entry| can_join(sharing.submitter(entry)));
    assess(sharing, &entries);
    let ordered = in_order(sharing, entries.clone());
    let tree = ShareTree::of_groups(sharing.accounts);
    let tree = Spins::new(sharing, remaining, tree, &ordered).run();

    entries.retain(|entry| settings.groups.get(sharing.accounts[entry.account].group).autoregroup);
    let before_regrouping = usage_of_groups(sharing);
    if !entries.is_empty() && !sharing.matchmaker.is_provisional() {
        info!("Exact shares: autoregroup: {} submitters share what is left", entries.len());
        super::serve_without_groups(sharing, remaining, entries);
    }
    report(sharing, &tree, &before_regrouping);
}

fn usage_of_groups(sharing: &Sharing<'_>) -> IdVec<GroupId, f64> {
    sharing.settings.groups.ids().map(|group| sharing.accounts.weight(group)).collect()
}

/// Works out each group's quotas, demand and key for the order.
fn assess(sharing: &mut Sharing<'_>, entries: &[Entry]) {
    let settings = &sharing.settings;
    let mut demands = usage_of_groups(sharing);
    let mut counted = HashSet::default();
    for entry in entries.iter().filter(|entry| counted.insert(entry.queue.submitter)) {
        demands[sharing.accounts[entry.account].group] += idle_weight(sharing.submitter(entry), settings, sharing.cx);
    }
    let quotas = quotas(&settings.groups, sharing.pool.group_total.min(i32::MAX.into()), settings.oversubscribe);
    for group in settings.groups.ids() {
        let GroupQuota { subtree, own } = quotas[group];
        let demand = demands[group];
        let figures = SortFigures { quota: own, allocated: own.min(demand), usage: sharing.accounts.weight(group) };
        let status = &mut sharing.accounts.groups[group];
        status.quota = own;
        status.subtree_quota = subtree;
        status.announced_quota = Some(own);
        status.demand = demand;
        status.sort_key = sort_key(settings, group, figures, sharing.cx);
    }
}

/// Group by group, and within each by priority.
fn in_order(sharing: &Sharing<'_>, mut entries: Vec<Entry>) -> Vec<Entry> {
    sharing.arrange(&mut entries);
    let group = |entry: &Entry| sharing.accounts[entry.account].group;
    let key = |entry: &Entry| sharing.accounts.groups[group(entry)].sort_key;
    entries.sort_by(|a, b| key(a).total_cmp(&key(b)).then(group(a).cmp(&group(b))));
    entries
}

/// Notes and logs what each group was due and holds. Promised slots count, and preemption among its members does not.
fn report(sharing: &mut Sharing<'_>, tree: &ShareTree, before_regrouping: &IdVec<GroupId, f64>) {
    let groups = &sharing.settings.groups;
    let members = |group: GroupId| &tree.nodes[tree.members[group]];
    for (group, status) in sharing.accounts.groups.iter_enumerated() {
        sharing.group_shares.push(GroupShare {
            quota: status.quota,
            subtree_quota: status.subtree_quota,
            strict_quota: status.subtree_quota,
            demand: status.demand,
            cap: members(group).best_due.max(members(group).held),
            held: members(group).held + sharing.accounts.weight(group) - before_regrouping[group],
            full_ancestor: None,
        });
    }
    for group in groups.depth_first() {
        let GroupStatus { quota, demand, average_usage, .. } = sharing.accounts.groups[group];
        if demand > 0.0 {
            let name = &groups.get(group).name;
            let [quota, demand, due, held, average] =
                [quota, demand, members(group).best_due, sharing.group_shares[group].held, average_usage].map(General);
            info!(
                "Exact shares: group {name}: quota {quota}, demand {demand}, due {due}, holds {held}, \
                 average usage {average}"
            );
        }
    }
}
