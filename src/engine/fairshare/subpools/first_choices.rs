//! The turns in which jobs that fit several subpools try the one that they prefer, before any subpool is shared out.
//!
//! Each submitter gets one turn, within the share that it would have if everybody's jobs fitted here. So a preference
//! takes nothing from others.

use std::sync::Arc;

use classad::Context;

use crate::fairshare::accounts::Accounts;
use crate::fairshare::groups::{can_join, idle_weight, quotas};
use crate::fairshare::matchmaker::Matchmaker;
use crate::fairshare::round::Cap;
use crate::fairshare::shares::Statistics;
use crate::fairshare::sharing::{Entry, PoolSize, Sharing};
use crate::pool::{GroupId, IdVec, Submitter, SubmitterId};

/// Gives those turns in one subpool.
pub fn share_first_choices(
    pool: &PoolSize,
    submitters: &IdVec<SubmitterId, Submitter>,
    accounts: &mut Accounts,
    cx: &dyn Context,
    matchmaker: &mut dyn Matchmaker,
) -> Statistics {
    accounts.holds_bounds_exactly = true;
    let mut sharing = Sharing::new(pool, submitters, accounts, cx, matchmaker);
    let mut entries = sharing.entries();
    if sharing.settings.groups.in_force() {
        serve_groups(&mut sharing, &entries);
    } else {
        sharing.spin_once(&mut entries, Cap::NONE);
    }
    sharing.accounts.holds_bounds_exactly = false;
    sharing.statistics
}

fn serve_groups(sharing: &mut Sharing<'_>, entries: &[Entry]) {
    let settings = Arc::clone(&sharing.settings);
    let tree = &settings.groups;
    let mut lists: IdVec<GroupId, Vec<Entry>> = tree.ids().map(|_| Vec::new()).collect();
    let mut demand: IdVec<GroupId, f64> = tree.ids().map(|group| sharing.accounts.weight(group)).collect();
    for entry in entries.iter().filter(|entry| can_join(sharing.submitter(entry))) {
        let group = sharing.accounts[entry.account].group;
        demand[group] += idle_weight(sharing.submitter(entry), &settings, sharing.cx);
        lists[group].push(*entry);
    }
    let total = sharing.pool.group_total.min(i32::MAX.into());
    for (status, quota) in sharing.accounts.groups.iter_mut().zip(quotas(tree, total, settings.oversubscribe)) {
        status.subtree_quota = quota.subtree;
        status.announced_quota = Some(quota.own);
    }
    for (group, part) in tree.pool_parts(total, settings.oversubscribe, &demand).into_iter_enumerated() {
        if !lists[group].is_empty() {
            sharing.spin_once(&mut lists[group], Cap { group: Some(group), weight: part.trunc() });
        }
    }
}
