//! With slot weights off, allocations are whole numbers, and the fractions are pooled and dealt out in turns.

use super::allocation::{Allocation, Claimant};
use super::tree::GroupId;
use crate::pool::stock_sort;

impl Allocation<'_> {
    /// Rounds a subtree's allocations down, deals out the fractions, and returns what is left of them.
    pub fn make_whole(&mut self, group: GroupId) -> f64 {
        let tree = self.tree;
        let portion = &mut self.portions[group];
        let mut surplus = portion.allocated - portion.allocated.floor();
        portion.allocated = portion.allocated.floor();
        portion.unmet = (0.5 + (portion.unmet + surplus)).floor();
        portion.subtree_unmet = portion.unmet;
        portion.subtree_served_at = if portion.unmet > 0.0 { portion.served_at } else { i64::MAX };
        if tree.children(group).is_empty() {
            return surplus;
        }
        for &child in tree.children(group) {
            surplus += self.make_whole(child);
            let below = self.portions[child];
            if tree.get(child).accept_surplus {
                let portion = &mut self.portions[group];
                portion.subtree_unmet += below.subtree_unmet;
                if below.subtree_unmet > 0.0 {
                    portion.subtree_served_at = portion.subtree_served_at.min(below.subtree_served_at);
                }
            }
        }
        self.deal(group, surplus)
    }

    /// Deals whole slots within a subtree, to those first who have waited longest, and returns the rest.
    fn deal(&mut self, group: GroupId, mut surplus: f64) -> f64 {
        let mut unmet = self.portions[group].subtree_unmet;
        if unmet <= 0.0 || surplus < 1.0 {
            return surplus;
        }
        let mut claimants = self.claimants(group);
        let key = |claimant: &Claimant| (claimant.served_at, -claimant.quota, -claimant.unmet);
        stock_sort(&mut claimants, |a, b| key(a) < key(b));
        let is_wanting = |claimant: &Claimant| claimant.wants > 0.0;
        let mut wanting = claimants.iter().filter(|claimant| is_wanting(claimant)).count();
        while surplus >= 1.0 && unmet > 0.0 && claimants.iter().any(is_wanting) {
            let hand = (surplus / wanting as f64).floor().max(1.0);
            // As in stock, a pass that ends early counts only those whom it reached.
            wanting = 0;
            for claimant in claimants.iter_mut().filter(|claimant| is_wanting(claimant)) {
                let amount = claimant.wants.min(hand);
                claimant.win(amount);
                surplus -= amount;
                unmet -= amount;
                self.portions[claimant.group].dealt = true;
                wanting += usize::from(is_wanting(claimant));
                if surplus < hand {
                    break;
                }
            }
        }
        self.pay(group, &claimants, unmet, Self::deal);
        surplus
    }
}
