//! From quotas and demand to allocations.

use super::tree::GroupTree;
use crate::pool::{GroupId, IdVec};

/// A group's figures during one cycle.
#[derive(Debug, Clone, Copy, Default)]
pub struct Portion {
    pub quota: f64,
    pub subtree_quota: f64,
    pub allocated: f64,
    /// Its own demand beyond `allocated`.
    pub unmet: f64,
    /// The same, with that of the descendants that may take surplus from here.
    pub subtree_unmet: f64,
    pub served_at: i64,
    /// The earliest `served_at` among those in `subtree_unmet`.
    pub subtree_served_at: i64,
    /// Whether it got a left-over slot in this round.
    pub got_leftover: bool,
}

/// A demand for a group's surplus: each child's for its subtree, and last the group's own.
#[derive(Debug, Clone, Copy)]
pub struct Demand {
    pub group: GroupId,
    pub quota: f64,
    pub served_at: i64,
    pub unmet: f64,
    /// What it may still be given; 0 if it accepts no surplus.
    pub wants: f64,
    pub granted: f64,
}

impl Demand {
    pub fn grant(&mut self, amount: f64) {
        self.granted += amount;
        self.wants -= amount;
    }
}

/// Every group's portion.
pub struct Allocation<'a> {
    pub tree: &'a GroupTree,
    pub portions: IdVec<GroupId, Portion>,
}

impl Allocation<'_> {
    /// Meets a subtree's demand from its quotas, from the leaves up, and returns the quota that nobody there can use.
    pub fn allocate(&mut self, group: GroupId) -> f64 {
        let tree = self.tree;
        let portion = &mut self.portions[group];
        portion.got_leftover = false;
        portion.allocated = portion.unmet.min(portion.quota);
        portion.unmet -= portion.allocated;
        portion.subtree_unmet = portion.unmet;
        let mut surplus = portion.quota - portion.allocated;
        if tree.children(group).is_empty() {
            return surplus;
        }
        for &child in tree.children(group) {
            surplus += self.allocate(child);
            if tree.get(child).accept_surplus {
                self.portions[group].subtree_unmet += self.portions[child].subtree_unmet;
            }
        }
        self.share_surplus(group, surplus)
    }

    /// Divides surplus within a subtree, and returns the rest.
    fn share_surplus(&mut self, group: GroupId, mut surplus: f64) -> f64 {
        let mut unmet = self.portions[group].subtree_unmet;
        if surplus <= 0.0 || unmet <= 0.0 {
            return surplus.max(0.0);
        }
        let mut demands = self.demands(group);
        if surplus >= unmet {
            for demand in &mut demands {
                demand.grant(demand.wants);
            }
            surplus -= unmet;
            unmet = 0.0;
        } else {
            divide_by_weight(&mut demands, &mut surplus, &mut unmet, |demand| demand.quota);
            divide_by_weight(&mut demands, &mut surplus, &mut unmet, |_| 1.0);
        }
        self.pass_on(group, &demands, unmet, Self::share_surplus);
        surplus
    }

    pub fn demands(&self, group: GroupId) -> Vec<Demand> {
        let demand = |group, quota, served_at, unmet: f64, accepts| Demand {
            group,
            quota,
            served_at,
            unmet,
            wants: if accepts { unmet.max(0.0) } else { 0.0 },
            granted: 0.0,
        };
        let children = self.tree.children(group).iter().map(|&child| {
            let Portion { subtree_quota, subtree_served_at, subtree_unmet, .. } = self.portions[child];
            demand(child, subtree_quota, subtree_served_at, subtree_unmet, self.tree.get(child).accept_surplus)
        });
        let own = self.portions[group];
        children.chain([demand(group, own.quota, own.served_at, own.unmet, true)]).collect()
    }

    /// Passes on what was granted to a group's demands. A child's part is divided further by `divide`.
    pub fn pass_on(
        &mut self,
        group: GroupId,
        demands: &[Demand],
        still_unmet: f64,
        divide: fn(&mut Self, GroupId, f64) -> f64,
    ) {
        for demand in demands.iter().filter(|demand| demand.granted > 0.0) {
            if demand.group == group {
                self.portions[group].allocated += demand.granted;
                self.portions[group].unmet -= demand.granted;
            } else {
                divide(self, demand.group, demand.granted);
            }
        }
        self.portions[group].subtree_unmet = still_unmet;
    }
}

/// Divides `surplus` by `weight`, and again whatever is more than a demand wants.
fn divide_by_weight(demands: &mut [Demand], surplus: &mut f64, unmet: &mut f64, weight: fn(&Demand) -> f64) {
    while *surplus > 0.0 {
        let total: f64 = demands.iter().filter(|demand| demand.wants > 0.0).map(weight).sum();
        if total <= 0.0 {
            return;
        }
        let mut given = 0.0;
        let mut overflowed = false;
        for demand in demands.iter_mut().filter(|demand| demand.wants > 0.0) {
            let part = *surplus * (weight(demand) / total);
            overflowed |= part > demand.wants;
            let amount = part.min(demand.wants);
            demand.grant(amount);
            given += amount;
        }
        *unmet -= given;
        // If all was taken, what seems to be left is rounding error.
        *surplus = if overflowed { (*surplus - given).max(0.0) } else { 0.0 };
    }
}
