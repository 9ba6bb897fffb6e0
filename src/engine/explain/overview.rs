//! Usage against share, for all submitters and groups at once. No `Requirements` are evaluated.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::Serialize;

use super::holdings::Holdings;
use super::summary::bounded;
use super::{Effort, Idle, SubpoolShares, idle_by_cause, idle_jobs, subpools};
use crate::cycle::Record;
use crate::fairshare::{Accounts, PriorityScale, Shares};
use crate::policies::ReservationStatus;
use crate::pool::{GroupId, IdVec, SlotRestriction};

/// How many submitters are listed, and how many groups.
const MOST_LISTED: usize = 500;
/// How many groups are listed in all subpools together, and how many users.
const MOST_IN_SUBPOOLS: usize = 5000;
/// In bytes. A longer name is left out, since a shortened one might be another's.
pub const LONGEST_NAME: usize = 256;

/// How the pool stood at the end of a cycle. Amounts are in slot weight.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Overview {
    /// The slots that were fetched.
    pub slots: usize,
    /// What is shared.
    pub weight: f64,
    /// What all submitters hold.
    pub usage: f64,
    /// What their shares come to. The rest of `weight` is the share of groups in which nobody has jobs.
    pub share: f64,
    /// The jobs that stayed idle, largest cause first.
    pub idle: Vec<Idle>,
    /// How many restrictions are in force, by their `policy` in JSON.
    #[serde(rename = "holds")]
    pub restrictions: BTreeMap<String, usize>,
    /// The timed reservations.
    pub reservations: Vec<ReservationStatus>,
    /// Those who have jobs or hold slots, largest first.
    pub submitters: Vec<SubmitterUsage>,
    /// Each group before its subgroups, and last the root.
    pub groups: Vec<GroupUsage>,
    /// The submitters that are not listed.
    pub omitted_submitters: usize,
    /// The groups that are not listed.
    pub omitted_groups: usize,
    /// With `NEGOTIATOR_SUBPOOL`, the heaviest subpools. Of each, the groups and users that hold most are listed.
    pub subpools: Vec<SubpoolShares>,
    /// The subpools that are not listed.
    pub omitted_subpools: usize,
}

/// One submitter, over all its schedds.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct SubmitterUsage {
    pub name: String,
    /// Effective priority.
    pub priority: f64,
    pub usage: f64,
    /// Its part of the pool, or of its group's share, among all who have jobs there.
    pub share: f64,
    /// Those that got no match.
    pub idle_jobs: i64,
    pub running_jobs: i64,
}

/// One accounting group.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GroupUsage {
    pub name: String,
    /// The root and its children have 0.
    pub depth: usize,
    /// Of its own submitters.
    pub own: Amounts,
    /// Of its subgroups' too. The root stands for those in no group, so it has no subgroups here.
    pub subtree: Amounts,
}

/// What some submitters hold, may hold and want.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Amounts {
    pub usage: f64,
    /// As worked out from the configuration, without surplus.
    pub quota: f64,
    /// Their part of the pool, with the surplus that they borrow and without what they lend.
    pub share: f64,
    /// Running or asked for.
    pub demand: f64,
}

/// Sums up a cycle.
pub fn overview(record: &Record) -> Overview {
    let group_shares = group_shares(record.weight, &record.accounts, &record.shares);
    let holdings = &Holdings::of(record);
    let mut submitters = submitters(record, holdings, &group_shares);
    let mut groups = groups(record, holdings, &group_shares, MOST_LISTED);
    let mut subpools = if record.has_subpools() { subpools::shares(record) } else { Vec::new() };
    add_up_shares(&subpools, &mut submitters, &mut groups);
    let all_subpools = subpools.len();
    shorten(&mut subpools);
    let share = submitters.iter().fold(0.0, |sum, each| sum + each.share);
    let usage = submitters.iter().fold(0.0, |sum, each| sum + each.usage);
    let all_submitters = submitters.len();
    submitters.retain(|each| each.name.len() <= LONGEST_NAME);
    submitters.sort_by(|a, b| b.usage.max(b.share).total_cmp(&a.usage.max(a.share)));
    submitters.truncate(MOST_LISTED);
    groups.retain(|each| each.name.len() <= LONGEST_NAME);
    Overview {
        slots: record.pool.slots.len(),
        weight: record.weight,
        usage,
        share,
        idle: idle_by_cause(record, Effort::AsRecorded),
        restrictions: by_policy(&record.restrictions),
        reservations: record.reservations.clone(),
        omitted_submitters: all_submitters - submitters.len(),
        omitted_groups: record.shares.groups.len() - groups.len(),
        omitted_subpools: all_subpools - subpools.len(),
        submitters,
        groups,
        subpools,
    }
}

/// With subpools, a share of the pool is the sum of the shares in each.
fn add_up_shares(subpools: &[SubpoolShares], submitters: &mut [SubmitterUsage], groups: &mut [GroupUsage]) {
    if subpools.is_empty() {
        return;
    }
    let mut sums: HashMap<&str, f64> = HashMap::default();
    for subpool in subpools {
        let of_users = subpool.users.iter().map(|user| (&user.name, user.share));
        for (name, share) in of_users.chain(subpool.groups.iter().map(|group| (&group.name, group.share))) {
            *sums.entry(name).or_default() += share;
        }
    }
    let sum = |name: &str| sums.get(name).copied().unwrap_or(0.0);
    for submitter in submitters {
        submitter.share = sum(&submitter.name);
    }
    let of_subgroups = |parent: &str| {
        let is_child = |name: &str| name.rsplit_once('.').is_some_and(|(above, _)| above.eq_ignore_ascii_case(parent));
        groups.iter().filter(|each| is_child(&each.name)).map(|each| sum(&each.name)).sum::<f64>()
    };
    let below: Vec<f64> = groups.iter().map(|group| of_subgroups(&group.name)).collect();
    for (group, below) in groups.iter_mut().zip(below) {
        group.subtree.share = sum(&group.name);
        group.own.share = (group.subtree.share - below).max(0.0);
    }
}

fn shorten(subpools: &mut Vec<SubpoolShares>) {
    subpools.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    subpools.truncate(MOST_LISTED);
    let most = (MOST_IN_SUBPOOLS / subpools.len().max(1)).min(MOST_LISTED);
    for SubpoolShares { groups, users, .. } in subpools {
        users.retain(|each| each.name.len() <= LONGEST_NAME);
        users.sort_by(|a, b| b.usage.total_cmp(&a.usage).then(b.share.total_cmp(&a.share)));
        users.truncate(most);
        groups.retain(|each| each.name.len() <= LONGEST_NAME);
        if groups.len() > most {
            groups.sort_by(|a, b| b.usage.total_cmp(&a.usage));
            groups.truncate(most);
        }
    }
}

fn by_policy(restrictions: &[SlotRestriction]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for json in restrictions.iter().filter_map(|restriction| serde_json::to_value(restriction).ok()) {
        *counts.entry(json["policy"].as_str().unwrap_or_default().to_owned()).or_default() += 1;
    }
    counts
}

pub(super) fn submitters(
    record: &Record,
    holdings: &Holdings<'_>,
    group_shares: &IdVec<GroupId, f64>,
) -> Vec<SubmitterUsage> {
    let accounts = &record.accounts;
    let new = |name: &str| SubmitterUsage {
        name: name.to_owned(),
        priority: accounts.priority(name),
        usage: holdings.of_user(name),
        ..SubmitterUsage::default()
    };
    let mut by_name = BTreeMap::new();
    let idle_jobs = idle_jobs::of_submitters(record);
    for ((id, ad), served) in record.pool.submitters.iter_enumerated().zip(record.served_by_submitter()) {
        let sum = by_name.entry(ad.name.as_str()).or_insert_with(|| new(&ad.name));
        sum.idle_jobs += (idle_jobs[id] - served).max(0);
        sum.running_jobs += bounded(ad.running_jobs);
    }
    // One whose jobs all run in other subpools wants nothing of this one.
    if record.is_of_one_subpool {
        by_name.retain(|_, each| each.idle_jobs > 0 || each.usage > 0.0);
    }
    for (name, share) in user_shares(accounts, group_shares, by_name.keys().copied()) {
        by_name.entry(name).and_modify(|each| each.share = share);
    }
    for name in accounts.names().filter(|name| name.contains('@') && accounts.usage(name) > 0.0) {
        by_name.entry(name).or_insert_with(|| new(name));
    }
    by_name.into_values().collect()
}

/// The share of each group's own submitters. Without groups the root has all.
pub(super) fn group_shares(weight: f64, accounts: &Accounts, shares: &Shares) -> IdVec<GroupId, f64> {
    let settings = accounts.settings();
    let Some(root) = shares.groups.first() else { return vec![weight].into() };
    let demand = shares.groups.iter().map(|group| group.demand).collect();
    let parts = settings.groups.pool_parts(root.subtree_quota, settings.oversubscribe, &demand);
    parts.iter().map(|part| part * weight_per_quota(weight, shares)).collect()
}

/// With slot weights off, quotas divide the cores and shares the slots.
pub(super) fn weight_per_quota(weight: f64, shares: &Shares) -> f64 {
    let all_quotas = shares.groups.first().map_or(0.0, |root| root.subtree_quota);
    if all_quotas > 0.0 { weight / all_quotas } else { 0.0 }
}

/// Divides each group's share among these `users` as a first spin does. The cycle has no such figures if a pool or group is
/// full, since that gets no spin.
pub(super) fn user_shares<'a>(
    accounts: &Accounts,
    group_shares: &IdVec<GroupId, f64>,
    users: impl Iterator<Item = &'a str>,
) -> Vec<(&'a str, f64)> {
    let mut members: BTreeMap<GroupId, Vec<&str>> = BTreeMap::new();
    for name in users {
        members.entry(accounts.settings().groups.group_of(name)).or_default().push(name);
    }
    let mut shares = Vec::new();
    for (group, members) in members {
        let priorities: Vec<f64> = members.iter().map(|name| accounts.priority(name)).collect();
        let scale = PriorityScale::new(&priorities);
        let whole = group_shares.get(group).copied().unwrap_or(0.0);
        shares
            .extend(members.into_iter().zip(priorities).map(|(name, priority)| (name, whole * scale.share(priority))));
    }
    shares
}

/// Of too many, those over their quota are kept with the groups above them, and then those nearest the root.
pub(super) fn groups(
    record: &Record,
    holdings: &Holdings<'_>,
    shares: &IdVec<GroupId, f64>,
    most: usize,
) -> Vec<GroupUsage> {
    let tree = &record.accounts.settings().groups;
    let named_ancestors = |id| tree.ancestors(id).filter(|above| *above != GroupId::ROOT);
    let mut groups: IdVec<GroupId, GroupUsage> = IdVec::new();
    for (id, group) in record.shares.groups.iter_enumerated() {
        let own = Amounts { usage: holdings.of_group(id), quota: group.quota, share: shares[id], demand: group.demand };
        let subtree = if id == GroupId::ROOT { own } else { Amounts { quota: group.subtree_quota, ..own } };
        groups.push(GroupUsage { name: tree.get(id).name.clone(), depth: named_ancestors(id).count(), own, subtree });
        // A group's id is greater than those of the groups above it.
        for ancestor in named_ancestors(id) {
            groups[ancestor].subtree.usage += own.usage;
            groups[ancestor].subtree.share += own.share;
            groups[ancestor].subtree.demand += own.demand;
        }
    }
    let over_quota = groups.iter_enumerated().filter(|(_, group)| group.subtree.usage > group.subtree.quota);
    let first: BTreeSet<GroupId> = over_quota.flat_map(|(id, _)| named_ancestors(id).chain([id])).collect();
    let others = groups.keys().filter(|id| !first.contains(id));
    let kept: BTreeSet<GroupId> = first.iter().copied().chain(others).take(most).collect();
    let mut order = tree.depth_first();
    // The root goes last.
    order.rotate_left(1);
    order.into_iter().filter(|id| kept.contains(id)).map(|id| groups[id].clone()).collect()
}
