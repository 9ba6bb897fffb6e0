//! Dividing each of the pool's static quotas among the subpools.

use std::sync::Arc;

use super::{Subpool, TOLERANCE};
use crate::fairshare::accountant::SubpoolSlots;
use crate::fairshare::accounts::Accounts;
use crate::fairshare::groups::{GroupTree, Quota};
use crate::fairshare::settings::Accounting;
use crate::fairshare::sharing::PoolSize;
use crate::pool::{GroupId, IdVec, SubpoolId};

type Parts = IdVec<SubpoolId, f64>;

#[derive(Debug, Default)]
pub(super) struct StaticQuotas(Vec<DividedQuota>);

#[derive(Debug)]
struct DividedQuota {
    group: String,
    parts: Parts,
    /// The sum of the parts in the subpools with shared accounts.
    of_shared: f64,
    /// The subpools with shared accounts that have a quota of their own for the group, and so no part.
    overriding: Vec<SubpoolId>,
}

impl StaticQuotas {
    pub fn divide(groups: &GroupTree, subpools: &[SubpoolSlots<'_>], sizes: &IdVec<SubpoolId, PoolSize>) -> Self {
        if subpools.len() <= 1 {
            return Self::default();
        }
        // Ties must not depend on names, and should fall the same way in each cycle.
        let mut order: Vec<SubpoolId> = sizes.keys().collect();
        order.sort_by_cached_key(|id| subpools[usize::from(*id)].slots.iter().map(|each| each.slot.id()).min());
        let weights: Parts = sizes.iter().map(|size| size.group_total.max(0.0)).collect();
        let mut all = Vec::new();
        let mut parents = vec![(GroupId::ROOT, weights)];
        while let Some((parent, room)) = parents.pop() {
            let mut statics = Vec::new();
            for &child in groups.children(parent) {
                match groups.get(child).quota {
                    Quota::Static(quota) => statics.push((child, quota)),
                    Quota::Dynamic(fraction) => parents.push((child, room.iter().map(|it| it * fraction).collect())),
                }
            }
            let quotas: Vec<f64> = statics.iter().map(|(_, quota)| *quota).collect();
            for ((child, _), parts) in statics.into_iter().zip(divide_siblings(&quotas, &room, &order)) {
                parents.push((child, parts.clone()));
                all.push(DividedQuota::new(&groups.get(child).name, parts, subpools));
            }
        }
        Self(all)
    }

    /// Gives a subpool's groups their parts. `whole` has the pool's accounts.
    pub fn apply(&self, id: SubpoolId, subpools: &mut IdVec<SubpoolId, Subpool>, whole: &Accounts) {
        for DividedQuota { group: name, parts, of_shared, overriding } in &self.0 {
            let settings = &subpools[id].accounts.settings;
            let Some(group) = settings.groups.named(name) else { continue };
            if settings.subpool.own_quotas.contains(&group) {
                continue;
            }
            let mut part = parts[id];
            // A first match may pass a quota, and must not do so again in each subpool.
            if subpools[id].is_shared() && !settings.groups.get(group).accept_surplus {
                let held = |accounts: &Accounts| accounts.account(name).map_or(0.0, |it| it.usage.subtree_weight);
                let apart: f64 = overriding.iter().chain([&id]).map(|each| held(&subpools[*each].accounts)).sum();
                part = part.min((of_shared - (held(whole) - apart).max(0.0)).max(0.0));
            }
            Arc::make_mut(&mut subpools[id].accounts.settings).groups.set_quota(group, Quota::Static(part));
        }
    }
}

impl DividedQuota {
    fn new(group: &str, parts: Parts, subpools: &[SubpoolSlots<'_>]) -> Self {
        let mut of_shared = 0.0;
        let mut overriding = Vec::new();
        for subpool in subpools.iter().filter(|each| each.settings.subpool.accounting == Accounting::Shared) {
            let settings = subpool.settings;
            if settings.groups.named(group).is_some_and(|id| settings.subpool.own_quotas.contains(&id)) {
                overriding.push(subpool.id);
            } else {
                of_shared += parts[subpool.id];
            }
        }
        Self { group: group.to_owned(), parts, of_shared, overriding }
    }
}

/// For each of the `quotas`, parts that add up to it, in proportion to their parent's `room` in each subpool.
///
/// They are whole numbers where they can be, since a quota of half a slot in each of many subpools would start no job.
/// A part is rounded up where the parent has room left and rounding has given least so far, and among equals first in `order`.
fn divide_siblings(quotas: &[f64], room: &Parts, order: &[SubpoolId]) -> Vec<Parts> {
    let total: f64 = order.iter().map(|id| room[*id]).sum();
    let exact =
        |quota: f64, id: SubpoolId| if total > 0.0 && total.is_finite() { quota * room[id] / total } else { 0.0 };
    let rounded_down = |quota: &f64| room.keys().map(|id| exact(*quota, id).floor()).collect();
    let mut all: Vec<Parts> = quotas.iter().map(rounded_down).collect();
    let mut room_left: Parts = room.keys().map(|id| room[id] - all.iter().map(|it| it[id]).sum::<f64>()).collect();
    let mut owed: Parts = room.iter().map(|_| 0.0).collect();
    for (quota, parts) in quotas.iter().zip(&mut all) {
        for id in room.keys() {
            owed[id] += exact(*quota, id).fract();
        }
        let mut order: Vec<SubpoolId> = order.iter().copied().filter(|id| room[*id] > 0.0).collect();
        let is_full = |id: SubpoolId| room_left[id] < 1.0 - TOLERANCE;
        order.sort_by(|a, b| is_full(*a).cmp(&is_full(*b)).then(owed[*b].total_cmp(&owed[*a])));
        let mut left = quota - parts.iter().sum::<f64>();
        for id in order {
            let more = left.clamp(0.0, 1.0);
            parts[id] += more;
            room_left[id] -= more;
            owed[id] -= more;
            left -= more;
        }
    }
    all
}
