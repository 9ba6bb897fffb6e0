//! Usage against share, for all submitters and groups at once. Nothing is evaluated.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::shares::Accounts;
use super::summary::bounded;
use super::{Hold, Idle, idle_by_cause};
use crate::cycle::Record;
use crate::matching::Usage;

/// How many submitters are listed, and how many groups.
const MOST_LISTED: usize = 500;
/// In bytes. A longer name is left out, since a shortened one might be another's.
const LONGEST_NAME: usize = 256;

/// How the pool stood at the end of a cycle. Amounts are in slot weight.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Overview {
    /// The slots that were fetched.
    pub slots: usize,
    /// What is shared.
    pub weight: f64,
    /// What all submitters hold.
    pub usage: f64,
    /// The jobs that stayed idle, largest cause first.
    pub idle: Vec<Idle>,
    /// How many holds are in force, by their `policy` in JSON.
    pub holds: BTreeMap<String, usize>,
    /// Those who have jobs or hold slots, largest first.
    pub submitters: Vec<SubmitterUsage>,
    /// Each group before its subgroups, and last the root.
    pub groups: Vec<GroupUsage>,
    /// The submitters that are not listed.
    pub omitted_submitters: usize,
    /// The groups that are not listed.
    pub omitted_groups: usize,
}

/// One submitter, over all its schedds.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct SubmitterUsage {
    pub name: String,
    /// Effective priority.
    pub priority: f64,
    pub usage: f64,
    /// Its part of the pool, or of its group's allowance, among all who have jobs there.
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
    /// Running or asked for.
    pub demand: f64,
}

/// Sums up a cycle.
pub fn overview(record: &Record) -> Overview {
    let accounts = Accounts::after(record);
    let (mut submitters, mut groups) = (submitters(&accounts), groups(&accounts));
    let (usage, all_submitters) = (submitters.iter().fold(0.0, |sum, each| sum + each.usage), submitters.len());
    submitters.retain(|each| each.name.len() <= LONGEST_NAME);
    submitters.sort_by(|a, b| b.usage.max(b.share).total_cmp(&a.usage.max(a.share)));
    submitters.truncate(MOST_LISTED);
    let tree = &record.ledger.settings().groups;
    let all_groups = if tree.in_force() { tree.iter().len() } else { 0 };
    groups.retain(|each| each.name.len() <= LONGEST_NAME);
    Overview {
        slots: record.slots.len(),
        weight: record.weight,
        usage,
        idle: idle_by_cause(record),
        holds: by_policy(&record.holds),
        omitted_submitters: all_submitters - submitters.len(),
        omitted_groups: all_groups - groups.len(),
        submitters,
        groups,
    }
}

fn by_policy(holds: &[Hold]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for hold in holds.iter().filter_map(|hold| serde_json::to_value(hold).ok()) {
        *counts.entry(hold["policy"].as_str().unwrap_or_default().to_owned()).or_default() += 1;
    }
    counts
}

fn submitters(accounts: &Accounts<'_>) -> Vec<SubmitterUsage> {
    let (record, ledger) = (accounts.record, &accounts.record.ledger);
    let new = |name: &str| SubmitterUsage {
        name: name.to_owned(),
        priority: ledger.priority(name),
        usage: accounts.usage.of_user(name),
        ..SubmitterUsage::default()
    };
    let mut matched = vec![0; record.submitters.len()];
    record.requests.iter().enumerate().for_each(|(place, asked)| matched[record.submitter_of(place)] += asked.matched);
    let mut by_name = BTreeMap::new();
    for (ad, matched) in record.submitters.iter().zip(matched) {
        let sum = by_name.entry(ad.name.as_str()).or_insert_with(|| new(&ad.name));
        sum.idle_jobs += (bounded(ad.idle_jobs) - matched).max(0);
        sum.running_jobs += bounded(ad.running_jobs);
    }
    divide(accounts, &mut by_name);
    for name in ledger.names().filter(|name| name.contains('@') && ledger.usage(name) > 0.0) {
        by_name.entry(name).or_insert_with(|| new(name));
    }
    by_name.into_values().collect()
}

/// As a first spin does. The cycle's own figures will not do: a full pool or group has no spin.
fn divide(accounts: &Accounts<'_>, submitters: &mut BTreeMap<&str, SubmitterUsage>) {
    let record = accounts.record;
    let mut claims: HashMap<Option<&str>, f64> = HashMap::default();
    for (name, submitter) in submitters.iter() {
        *claims.entry(accounts.usage.group_of(name)).or_default() += submitter.priority.recip();
    }
    for (name, submitter) in submitters {
        let group = accounts.usage.group_of(name);
        let pass = group.and_then(|group| record.groups.get(group));
        let whole = pass.map_or(record.weight, |pass| pass.cap.max(pass.quota.trunc()).min(record.weight));
        submitter.share = whole * submitter.priority.recip() / claims[&group];
    }
}

/// Of too many, those nearest the root are kept.
fn groups(accounts: &Accounts<'_>) -> Vec<GroupUsage> {
    let (record, tree) = (accounts.record, &accounts.record.ledger.settings().groups);
    if !tree.in_force() {
        return Vec::new();
    }
    let ancestors = |id| std::iter::successors(tree.parent(id), |each| tree.parent(*each));
    let named_ancestors = |id| ancestors(id).filter(|each| tree.parent(*each).is_some());
    let group = |id| {
        let name = &tree.get(id).name;
        let pass = record.groups.get(name);
        let (quota, demand) = pass.map_or((0.0, 0.0), |pass| (pass.quota, pass.demand));
        let own = Amounts { usage: accounts.held_by(name), quota, demand };
        let quota = pass.filter(|_| tree.parent(id).is_some()).map_or(quota, |pass| pass.subtree_quota);
        GroupUsage { name: name.clone(), depth: named_ancestors(id).count(), own, subtree: Amounts { quota, ..own } }
    };
    let mut groups: Vec<GroupUsage> = (0..tree.iter().len()).map(group).collect();
    for id in 0..groups.len() {
        let own = groups[id].own;
        for ancestor in named_ancestors(id) {
            groups[ancestor].subtree.usage += own.usage;
            groups[ancestor].subtree.demand += own.demand;
        }
    }
    let mut order = tree.depth_first();
    order.rotate_left(1);
    order.into_iter().filter(|id| *id < MOST_LISTED).map(|id| groups[id].clone()).collect()
}
