//! The deal among groups: their quotas and order before it, and what is told of them afterwards.

use std::sync::Arc;

use classad::Context;
use tracing::info;

use super::claimants::Claimants;
use super::deal::Deal;
use super::supply::Supply;
use crate::fairshare::groups::{GroupQuota, GroupStatus, advertised_weight, can_join, quotas, sort_key};
use crate::fairshare::market::{GroupPass, Market};
use crate::fairshare::number::General;
use crate::fairshare::sharing::{Entry, Sharing};

/// Serves all groups, and then the submitters of those with autoregroup once more, regardless of groups.
pub fn serve<M: Market>(
    sharing: &mut Sharing<'_, M>,
    supply: &mut Supply,
    mut entries: Vec<Entry>,
    context: &dyn Context,
) {
    let settings = Arc::clone(&sharing.settings);
    entries.retain(|entry| can_join(&sharing.submitters[entry.seat.submitter]));
    assess(sharing, &entries, context);
    let ordered = in_order(sharing, entries.clone());
    let claimants = Claimants::of_groups(sharing.ledger);
    let claimants = Deal::new(sharing, supply, claimants, &ordered).run();

    let regroups = |group| settings.groups.get(group).autoregroup;
    entries.retain(|entry| regroups(sharing.ledger.accounts[entry.account].group));
    let before: Vec<f64> = (0..claimants.members.len()).map(|group| sharing.ledger.weight(group)).collect();
    if !entries.is_empty() {
        info!("Exact shares: autoregroup: {} submitters share what is left", entries.len());
        super::serve_flat(sharing, supply, entries);
    }
    report(sharing, &claimants, &before);
}

/// Works out each group's quotas, demand and place in the order.
fn assess<M: Market>(sharing: &mut Sharing<'_, M>, entries: &[Entry], context: &dyn Context) {
    let (settings, ledger) = (&sharing.settings, &mut *sharing.ledger);
    let mut demands: Vec<f64> = (0..ledger.groups.len()).map(|group| ledger.weight(group)).collect();
    let mut is_counted = vec![false; sharing.submitters.len()];
    for entry in entries.iter().filter(|entry| !std::mem::replace(&mut is_counted[entry.seat.submitter], true)) {
        let submitter = &sharing.submitters[entry.seat.submitter];
        demands[ledger.accounts[entry.account].group] +=
            advertised_weight(submitter, "WeightedIdleJobs", submitter.idle_jobs, settings.weighted_demand);
    }
    let quotas = quotas(&settings.groups, sharing.pool.group_total.min(i32::MAX.into()), settings.oversubscribe);
    for (group, (GroupQuota { subtree, own }, demand)) in quotas.into_iter().zip(demands).enumerate() {
        let key = sort_key(settings, group, [own, own.min(demand), ledger.weight(group)], context);
        let status = &mut ledger.groups[group];
        (status.quota, status.subtree_quota, status.announced_quota) = (own, subtree, Some(own));
        (status.demand, status.sort_key) = (demand, key);
    }
}

/// Group by group, and within each by priority.
fn in_order<M: Market>(sharing: &Sharing<'_, M>, mut entries: Vec<Entry>) -> Vec<Entry> {
    sharing.arrange(&mut entries);
    let group = |entry: &Entry| sharing.ledger.accounts[entry.account].group;
    let key = |entry: &Entry| sharing.ledger.groups[group(entry)].sort_key;
    entries.sort_by(|a, b| key(a).total_cmp(&key(b)).then(group(a).cmp(&group(b))));
    entries
}

/// Tells the market and the log what each group was due and holds. `usage` is theirs before the autoregroup stage.
fn report<M: Market>(sharing: &mut Sharing<'_, M>, claimants: &Claimants, usage: &[f64]) {
    let tree = &sharing.settings.groups;
    for group in tree.depth_first() {
        let GroupStatus { quota, subtree_quota, demand, average_usage, .. } = sharing.ledger.groups[group];
        let (name, members) = (&tree.get(group).name, &claimants.all[claimants.members[group]]);
        let (cap, held) =
            (members.best_due.max(members.held), members.held + sharing.ledger.weight(group) - usage[group]);
        sharing.market.note_group(name, GroupPass { quota, subtree_quota, demand, cap, held: Some(held) });
        if demand > 0.0 {
            let [quota, demand, due, held, average] =
                [quota, demand, members.best_due, held, average_usage].map(General);
            info!(
                "Exact shares: group {name}: quota {quota}, demand {demand}, due {due}, holds {held}, \
                 average usage {average}"
            );
        }
    }
}
