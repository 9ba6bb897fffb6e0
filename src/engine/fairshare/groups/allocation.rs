//! From quotas and demand to allocations.

use super::tree::{GroupId, GroupTree};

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
    /// Whether it was dealt a left-over slot in this round.
    pub dealt: bool,
}

/// One who competes for a group's surplus: each child for its subtree, and last the group for itself.
#[derive(Debug, Clone, Copy)]
pub struct Claimant {
    pub group: GroupId,
    pub quota: f64,
    pub served_at: i64,
    pub unmet: f64,
    /// What it may still be given; 0 if it accepts no surplus.
    pub wants: f64,
    pub won: f64,
}

impl Claimant {
    pub fn win(&mut self, amount: f64) {
        self.won += amount;
        self.wants -= amount;
    }
}

/// Every group's portion.
pub struct Allocation<'a> {
    pub tree: &'a GroupTree,
    pub portions: Vec<Portion>,
}

impl Allocation<'_> {
    /// Meets a subtree's demand from its quotas, from the leaves up, and returns the quota that nobody there can use.
    pub fn allocate(&mut self, group: GroupId) -> f64 {
        let tree = self.tree;
        let portion = &mut self.portions[group];
        portion.dealt = false;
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
        let mut claimants = self.claimants(group);
        if surplus >= unmet {
            claimants.iter_mut().for_each(|claimant| claimant.win(claimant.wants));
            surplus -= unmet;
            unmet = 0.0;
        } else {
            water_fill(&mut claimants, &mut surplus, &mut unmet, |claimant| claimant.quota);
            water_fill(&mut claimants, &mut surplus, &mut unmet, |_| 1.0);
        }
        self.pay(group, &claimants, unmet, Self::share_surplus);
        surplus
    }

    pub fn claimants(&self, group: GroupId) -> Vec<Claimant> {
        let claimant = |group, quota, served_at, unmet: f64, accepts| Claimant {
            group,
            quota,
            served_at,
            unmet,
            wants: if accepts { unmet.max(0.0) } else { 0.0 },
            won: 0.0,
        };
        let children = self.tree.children(group).iter().map(|&child| {
            let Portion { subtree_quota, subtree_served_at, subtree_unmet, .. } = self.portions[child];
            claimant(child, subtree_quota, subtree_served_at, subtree_unmet, self.tree.get(child).accept_surplus)
        });
        let own = self.portions[group];
        children.chain([claimant(group, own.quota, own.served_at, own.unmet, true)]).collect()
    }

    /// Hands out what a group's claimants won. A child's winnings are divided further by `divide`.
    pub fn pay(
        &mut self,
        group: GroupId,
        claimants: &[Claimant],
        still_unmet: f64,
        divide: fn(&mut Self, GroupId, f64) -> f64,
    ) {
        for claimant in claimants.iter().filter(|claimant| claimant.won > 0.0) {
            if claimant.group == group {
                self.portions[group].allocated += claimant.won;
                self.portions[group].unmet -= claimant.won;
            } else {
                divide(self, claimant.group, claimant.won);
            }
        }
        self.portions[group].subtree_unmet = still_unmet;
    }
}

/// Divides `surplus` by `weight`, and again whatever is more than a claimant wants.
fn water_fill(claimants: &mut [Claimant], surplus: &mut f64, unmet: &mut f64, weight: fn(&Claimant) -> f64) {
    while *surplus > 0.0 {
        let total: f64 = claimants.iter().filter(|claimant| claimant.wants > 0.0).map(weight).sum();
        if total <= 0.0 {
            return;
        }
        let (mut given, mut overflowed) = (0.0, false);
        for claimant in claimants.iter_mut().filter(|claimant| claimant.wants > 0.0) {
            let offer = *surplus * (weight(claimant) / total);
            overflowed |= offer > claimant.wants;
            let amount = offer.min(claimant.wants);
            claimant.win(amount);
            given += amount;
        }
        *unmet -= given;
        // If all was taken, what seems to be left is rounding error.
        *surplus = if overflowed { (*surplus - given).max(0.0) } else { 0.0 };
    }
}
