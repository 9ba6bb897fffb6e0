//! From configured quotas and submitter ads to weights.

use tracing::warn;

use super::tree::{GroupId, GroupSettings, GroupTree, Quota};
use crate::fairshare::number::General;
use crate::pool::Submitter;

/// What a group receives of the pool.
#[derive(Debug, Clone, Copy, Default)]
pub struct GroupQuota {
    /// For itself and its descendants.
    pub subtree: f64,
    /// What its children leave of that.
    pub own: f64,
}

impl GroupTree {
    /// What each group and its descendants get of a pool of weight `total`, in the order of [`Self::iter`].
    pub fn subtree_quotas(&self, total: f64, oversubscribe: bool) -> Vec<f64> {
        quotas(self, total, oversubscribe).iter().map(|quota| quota.subtree).collect()
    }
}

/// Hands `total` down the tree. With `oversubscribe`, static quotas are not scaled down to their parent's.
pub fn quotas(tree: &GroupTree, total: f64, oversubscribe: bool) -> Vec<GroupQuota> {
    let mut quotas = vec![GroupQuota::default(); tree.iter().len()];
    hand_down(tree, GroupTree::ROOT, total, oversubscribe, &mut quotas);
    quotas
}

fn hand_down(tree: &GroupTree, group: GroupId, quota: f64, oversubscribe: bool, quotas: &mut [GroupQuota]) {
    if quota <= 0.0 {
        return;
    }
    let (mut statics, mut fractions) = (0.0, 0.0);
    for &child in tree.children(group) {
        match tree.get(child).quota {
            Quota::Static(weight) => statics += weight,
            Quota::Dynamic(fraction) => fractions += fraction,
        }
    }
    let for_statics = if oversubscribe { statics } else { f64::min(statics, quota) };
    let for_fractions = (quota - for_statics).max(0.0);
    let mut passed_on = 0.0;
    for &child in tree.children(group) {
        let received = match tree.get(child).quota {
            Quota::Static(weight) if statics > 0.0 => weight * (for_statics / statics),
            Quota::Static(_) => 0.0,
            Quota::Dynamic(fraction) => fraction * (for_fractions / f64::max(fractions, 1.0)),
        };
        report_rescaling(tree.get(child), received, fractions);
        hand_down(tree, child, received, oversubscribe, quotas);
        passed_on += received;
    }
    quotas[group] = GroupQuota { subtree: quota, own: (quota - passed_on).max(0.0) };
}

fn report_rescaling(group: &GroupSettings, received: f64, fractions: f64) {
    let (kind, from, to) = match group.quota {
        Quota::Static(weight) if received < weight => ("static", weight, received),
        Quota::Dynamic(fraction) if fractions > 1.0001 => ("dynamic", fraction, fraction / fractions),
        _ => return,
    };
    let (name, from, to) = (&group.name, General(from), General(to));
    warn!("group quotas: WARNING: {kind} quota for group {name} rescaled from {from} to {to}");
}

/// Whether a submitter takes part where there are groups. A name without a domain would be a group's.
pub fn can_join(submitter: &Submitter) -> bool {
    let has_domain = submitter.name.contains('@');
    if !has_domain {
        warn!("group quotas: WARNING: ignoring submitter with badly-formed name \"{}\"", submitter.name);
    }
    has_domain
}

/// The weight of `count` jobs: the ad's `attribute` if demand is `weighted` and that is usable, else their number.
pub fn advertised_weight(submitter: &Submitter, attribute: &str, count: i64, weighted: bool) -> f64 {
    let weight = weighted.then(|| submitter.ad.number(attribute)).flatten();
    weight.filter(|weight| (0.0..1e15).contains(weight)).unwrap_or(count.max(0) as f64)
}
