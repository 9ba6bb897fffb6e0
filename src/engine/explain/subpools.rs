//! How each subpool is shared. No `Requirements` are evaluated.

use super::holdings::Holdings;
use super::overview::{group_shares, groups, submitters};
use super::{GroupShare, GroupUsage, InSubpool, SubmitterUsage, SubpoolShares, UserShare};
use crate::cycle::Record;

/// Every subpool at the end of a cycle, by name.
pub fn shares(record: &Record) -> Vec<SubpoolShares> {
    let mut all: Vec<SubpoolShares> = record.subpools.keys().map(|id| of_subpool(&record.of_subpool(id))).collect();
    all.sort_by_cached_key(|subpool| subpool.name.to_ascii_lowercase());
    all
}

fn of_subpool(record: &Record) -> SubpoolShares {
    let settings = record.accounts.settings();
    let tree = &settings.groups;
    let holdings = &Holdings::of(record);
    let group_shares = group_shares(record.weight, &record.accounts, &record.shares);
    let user = |SubmitterUsage { name, priority, usage, share, .. }| UserShare {
        group: tree.in_force().then(|| tree.get(tree.group_of(&name)).name.clone()),
        maximum: record.accounts.ceiling(&name),
        name,
        usage,
        share,
        priority,
    };
    let users: Vec<UserShare> = submitters(record, holdings, &group_shares).into_iter().map(user).collect();
    let group = |GroupUsage { name, subtree, .. }| GroupShare {
        name,
        usage: subtree.usage,
        share: subtree.share,
        quota: subtree.quota,
    };
    SubpoolShares {
        name: record.subpools.first().map(|only| only.name.to_string()).unwrap_or_default(),
        accounting: settings.subpool.accounting,
        slots: record.pool.slots.len(),
        weight: record.weight,
        usage: users.iter().fold(0.0, |sum, each| sum + each.usage),
        groups: groups(record, holdings, &group_shares, usize::MAX).into_iter().map(group).collect(),
        users,
    }
}

/// What `pick` finds in each subpool; nothing if the pool has none.
pub(super) fn in_each<T>(record: &Record, pick: impl Fn(SubpoolShares) -> Option<T>) -> Vec<InSubpool<T>> {
    let all = if record.has_subpools() { shares(record) } else { Vec::new() };
    all.into_iter().filter_map(|each| Some(InSubpool { subpool: each.name.clone(), figures: pick(each)? })).collect()
}
