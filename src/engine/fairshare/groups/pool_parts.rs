//! The groups' parts of the pool, for display. Quotas and caps do not add up to the pool, since quotas may be
//! oversubscribed and surplus counts for both lender and borrower. These parts do.

use super::quotas::{GroupQuota, quotas};
use super::tree::GroupTree;
use crate::fairshare::exact::level::{Demand, divide};
use crate::pool::{GroupId, IdVec};

struct Division<'a> {
    tree: &'a GroupTree,
    /// Scaled down so that they add up.
    quotas: IdVec<GroupId, GroupQuota>,
    demand: &'a IdVec<GroupId, f64>,
    /// What each group and its descendants can use.
    usable: IdVec<GroupId, f64>,
    parts: IdVec<GroupId, f64>,
}

impl GroupTree {
    /// Divides all of `total` among the groups' own submitters, by quota. What a group has no `demand` for goes to those
    /// that may take it, and otherwise stays the group's.
    pub(crate) fn pool_parts(
        &self,
        total: f64,
        oversubscribe: bool,
        demand: &IdVec<GroupId, f64>,
    ) -> IdVec<GroupId, f64> {
        let in_force = quotas(self, total, oversubscribe);
        let mut usable = demand.clone();
        // A group's id is greater than its parent's.
        for (group, parent) in self.ids().rev().filter_map(|group| Some((group, self.parent(group)?))) {
            let settings = self.get(group);
            if !settings.accept_surplus && !settings.autoregroup {
                usable[group] = usable[group].min(in_force[group].subtree);
            }
            let below = usable[group];
            usable[parent] += below;
        }
        let parts = self.ids().map(|_| 0.0).collect();
        let mut division = Division { tree: self, quotas: quotas(self, total, false), demand, usable, parts };
        division.hand_down(GroupId::ROOT, total);
        division.parts
    }
}

impl Division<'_> {
    fn hand_down(&mut self, group: GroupId, amount: f64) {
        let children = self.tree.children(group);
        let of_child =
            |&child: &GroupId| Demand { weight: self.quotas[child].subtree, least: 0.0, most: self.usable[child] };
        let own = Demand { weight: self.quotas[group].own, least: 0.0, most: self.demand[group] };
        let demands: Vec<Demand> = children.iter().map(of_child).chain([own]).collect();
        let mut parts = divide(amount, &demands);

        let unused: Vec<f64> =
            demands.iter().zip(&parts).map(|(demand, part)| (demand.weight - part).max(0.0)).collect();
        let all_unused: f64 = unused.iter().sum();
        let left = (amount - parts.iter().sum::<f64>()).max(0.0);
        for (part, unused) in parts.iter_mut().zip(unused).filter(|(_, unused)| *unused > 0.0) {
            *part += left * unused / all_unused;
        }

        self.parts[group] = parts[children.len()];
        for (&child, part) in children.iter().zip(parts) {
            self.hand_down(child, part);
        }
    }
}
