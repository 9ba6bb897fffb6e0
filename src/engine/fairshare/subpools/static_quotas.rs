//! Dividing each of the pool's static quotas among the subpools.

use std::sync::Arc;

use crate::fairshare::accountant::SubpoolSlots;
use crate::fairshare::accounts::Accounts;
use crate::fairshare::groups::{GroupTree, Quota};
use crate::fairshare::sharing::PoolSize;
use crate::pool::{IdVec, SubpoolId};

#[derive(Debug, Default)]
pub(super) struct StaticQuotas(Vec<DividedQuota>);

#[derive(Debug)]
struct DividedQuota {
    group: String,
    whole: f64,
    parts: IdVec<SubpoolId, f64>,
}

impl StaticQuotas {
    pub fn divide(groups: &GroupTree, subpools: &[SubpoolSlots<'_>], sizes: &IdVec<SubpoolId, PoolSize>) -> Self {
        let weights: IdVec<SubpoolId, f64> = sizes.iter().map(|size| size.group_total.max(0.0)).collect();
        // Ties must not depend on names, and should fall the same way in each cycle.
        let mut order: Vec<SubpoolId> = weights.keys().collect();
        order.sort_by_cached_key(|id| subpools[usize::from(*id)].slots.iter().map(|each| each.slot.id()).min());
        let divided = groups.iter().filter_map(|group| match group.quota {
            Quota::Static(whole) if subpools.len() > 1 => {
                Some(DividedQuota { group: group.name.clone(), whole, parts: parts(whole, &weights, &order) })
            }
            Quota::Static(_) | Quota::Dynamic(_) => None,
        });
        Self(divided.collect())
    }

    /// Gives a subpool's groups their parts. `whole` has the pool's accounts, if the subpool shares those.
    pub fn apply(&self, id: SubpoolId, accounts: &mut Accounts, whole: Option<&Accounts>) {
        for DividedQuota { group: name, whole: quota, parts } in &self.0 {
            let settings = &accounts.settings;
            let Some(group) = settings.groups.named(name) else { continue };
            if settings.subpool.own_quotas.contains(&group) {
                continue;
            }
            // A first match may pass a quota, and must not do so again in each subpool.
            let in_pool = whole.filter(|_| !settings.groups.get(group).accept_surplus).and_then(|it| it.account(name));
            let here = accounts[group.into()].usage.subtree_weight;
            let elsewhere = in_pool.map_or(0.0, |all| (all.usage.subtree_weight - here).max(0.0));
            let part = parts[id].min((quota - elsewhere).max(0.0));
            Arc::make_mut(&mut accounts.settings).groups.set_quota(group, Quota::Static(part));
        }
    }
}

/// Parts by weight that add up to `quota`. They are whole numbers where they can be, since a quota of half a slot in
/// each of many subpools would start no job. The largest fractions are rounded up, and of equal ones the first in `order`.
fn parts(quota: f64, weights: &IdVec<SubpoolId, f64>, order: &[SubpoolId]) -> IdVec<SubpoolId, f64> {
    let total: f64 = order.iter().map(|id| weights[*id]).sum();
    let exact = |id: SubpoolId| if total > 0.0 && total.is_finite() { quota * weights[id] / total } else { 0.0 };
    let mut parts: IdVec<SubpoolId, f64> = weights.keys().map(|id| exact(id).floor()).collect();
    let mut left = quota - parts.iter().sum::<f64>();
    let mut order = order.to_vec();
    order.sort_by(|a, b| exact(*b).fract().total_cmp(&exact(*a).fract()));
    for id in order.into_iter().filter(|id| weights[*id] > 0.0) {
        let more = left.clamp(0.0, 1.0);
        parts[id] += more;
        left -= more;
    }
    parts
}
