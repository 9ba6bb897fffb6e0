//! What ceilings and strict quotas leave, and how a quota's fraction is rounded.

use super::TOLERANCE;
use super::tree::{Node, NodeId, Role, ShareTree};
use crate::fairshare::accounts::Accounts;
use crate::pool::{GroupId, Maximum};

impl ShareTree {
    /// What the node's own ceiling or strict quota leaves, its ancestors' aside; infinite without one.
    pub fn room(&self, id: NodeId) -> f64 {
        let node = &self.nodes[id];
        if !node.is_strict {
            return f64::INFINITY;
        }
        let most = if fraction(node.cap) > 0.0 {
            node.cap.max(whole(node.cap) + self.rounding_up(id))
        } else {
            whole(node.cap)
        };
        (most - node.held).max(0.0)
    }

    /// How much a strict group may hold beyond the whole part of its quota: 1 at most.
    ///
    /// The fractions of siblings' quotas add up to spare slots. With quotas of 2.5 and 2.5, one of the two may hold 3.
    fn rounding_up(&self, id: NodeId) -> f64 {
        let own = &self.nodes[id];
        let parent = self.parent(id);
        let siblings = || parent.children.iter().filter(|each| **each != id).map(|each| &self.nodes[*each]);
        let is_asking = |each: &&Node| each.demand > whole(each.weight);
        let fractions: f64 = siblings().filter(is_asking).chain([own]).map(|each| fraction(each.weight)).sum();
        let rounded_up_above = fraction(1.0 - fraction(parent.weight));
        // Where the fractions make no whole, a quota below 1 is kept on average instead.
        let is_its_turn = own.cap < 1.0 && own.average_usage <= own.cap;
        let spare_slots = whole(fractions + rounded_up_above).max(is_its_turn.into());
        let beyond_whole = |each: &Node| (each.held - whole(each.cap)).clamp(0.0, 1.0);
        let taken: f64 = siblings().filter(|each| each.is_strict && fraction(each.cap) > 0.0).map(beyond_whole).sum();
        (spare_slots - taken).clamp(0.0, 1.0)
    }

    /// The bound on a submitter's matches, where `room` says what it and each of its ancestors leave.
    pub fn maximum(&self, id: NodeId, room: impl Fn(NodeId) -> f64, accounts: &Accounts) -> Maximum {
        let mut maximum = Maximum::of_submitter(room(id));
        for ancestor in self.lineage(id) {
            if let Role::Subtree(group) = self.nodes[ancestor].role
                && group != GroupId::ROOT
            {
                maximum.narrow_to_group(&accounts[group.into()].name, room(ancestor));
            }
        }
        maximum
    }
}

fn whole(weight: f64) -> f64 {
    (weight + TOLERANCE).floor()
}

fn fraction(weight: f64) -> f64 {
    Some(weight - whole(weight)).filter(|fraction| *fraction > TOLERANCE).unwrap_or(0.0)
}
