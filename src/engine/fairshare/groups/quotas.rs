//! From configured quotas and submitter ads to weights.

use classad::Context;
use tracing::warn;

use super::tree::{GroupSettings, GroupTree, Quota};
use crate::fairshare::number::General;
use crate::fairshare::settings::Settings;
use crate::pool::attributes::{KnownAttribute, submitter_ad};
use crate::pool::{GroupId, IdVec, Submitter};

/// What a group receives of the pool.
#[derive(Debug, Clone, Copy, Default)]
pub struct GroupQuota {
    /// For itself and its descendants.
    pub subtree: f64,
    /// What its children leave of that.
    pub own: f64,
}

impl GroupTree {
    /// What each group and its descendants get of a pool of weight `total`.
    pub fn subtree_quotas(&self, total: f64, oversubscribe: bool) -> IdVec<GroupId, f64> {
        quotas(self, total, oversubscribe).iter().map(|quota| quota.subtree).collect()
    }
}

/// Hands `total` down the tree. With `oversubscribe`, static quotas are not scaled down to their parent's.
pub fn quotas(tree: &GroupTree, total: f64, oversubscribe: bool) -> IdVec<GroupId, GroupQuota> {
    let mut quotas = tree.ids().map(|_| GroupQuota::default()).collect();
    hand_down(tree, GroupId::ROOT, total, oversubscribe, &mut quotas);
    quotas
}

fn hand_down(
    tree: &GroupTree,
    group: GroupId,
    quota: f64,
    oversubscribe: bool,
    quotas: &mut IdVec<GroupId, GroupQuota>,
) {
    if quota <= 0.0 {
        return;
    }
    let mut statics = 0.0;
    let mut fractions = 0.0;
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
    let name = &group.name;
    warn!("group quotas: WARNING: {kind} quota for group {name} rescaled from {} to {}", General(from), General(to));
}

/// Whether a submitter takes part where there are groups. A name without a domain would be a group's.
pub fn can_join(submitter: &Submitter) -> bool {
    let has_domain = submitter.name.contains('@');
    if !has_domain {
        warn!("group quotas: WARNING: ignoring submitter with badly-formed name \"{}\"", submitter.name);
    }
    has_domain
}

/// What a submitter's idle jobs would weigh.
pub fn idle_weight(submitter: &Submitter, settings: &Settings, cx: &dyn Context) -> f64 {
    let weight = advertised(&submitter_ad::WEIGHTED_IDLE_JOBS, submitter, settings, cx);
    weight.unwrap_or(submitter.idle_jobs.max(0) as f64)
}

/// What its running jobs weigh.
pub fn running_weight(submitter: &Submitter, settings: &Settings, cx: &dyn Context) -> f64 {
    let weight = advertised(&submitter_ad::WEIGHTED_RUNNING_JOBS, submitter, settings, cx);
    weight.unwrap_or(submitter.running_jobs.max(0) as f64)
}

/// `None` if each job counts as 1: without `NEGOTIATOR_USE_WEIGHTED_DEMAND`, or if the ad's figure is unusable.
fn advertised(weight: &KnownAttribute, submitter: &Submitter, settings: &Settings, cx: &dyn Context) -> Option<f64> {
    weight.number(&submitter.ad, cx).filter(|weight| settings.weighted_demand && (0.0..1e15).contains(weight))
}
