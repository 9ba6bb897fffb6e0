//! With slot weights off, allocations are whole numbers, and the fractions are pooled and handed out in turns.

use super::allocation::{Allocation, Demand};
use crate::pool::{GroupId, stock_sort};

impl Allocation<'_> {
    /// Rounds a subtree's allocations down, hands out the fractions, and returns what is left of them.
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
        self.hand_out(group, surplus)
    }

    /// Hands out whole slots within a subtree, to those first who have waited longest, and returns the rest.
    fn hand_out(&mut self, group: GroupId, mut surplus: f64) -> f64 {
        let mut unmet = self.portions[group].subtree_unmet;
        if unmet <= 0.0 || surplus < 1.0 {
            return surplus;
        }
        let mut demands = self.demands(group);
        let key = |demand: &Demand| (demand.served_at, -demand.quota, -demand.unmet);
        stock_sort(&mut demands, |a, b| key(a) < key(b));
        let is_wanting = |demand: &Demand| demand.wants > 0.0;
        let mut wanting = demands.iter().filter(|demand| is_wanting(demand)).count();
        while surplus >= 1.0 && unmet > 0.0 && demands.iter().any(is_wanting) {
            let each = (surplus / wanting as f64).floor().max(1.0);
            // As in stock, a pass that ends early counts only those whom it reached.
            wanting = 0;
            for demand in demands.iter_mut().filter(|demand| is_wanting(demand)) {
                let amount = demand.wants.min(each);
                demand.grant(amount);
                surplus -= amount;
                unmet -= amount;
                self.portions[demand.group].got_leftover = true;
                wanting += usize::from(is_wanting(demand));
                if surplus < each {
                    break;
                }
            }
        }
        self.pass_on(group, &demands, unmet, Self::hand_out);
        surplus
    }
}
