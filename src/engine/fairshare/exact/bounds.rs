//! What ceilings and strict quotas leave, and how a quota's fraction is rounded.

use super::TOLERANCE;
use super::claimants::{Claimant, ClaimantId, Claimants, Role};
use crate::fairshare::ledger::Ledger;
use crate::pool::Maximum;

impl Claimants {
    /// What a ceiling or a strict quota leaves of its own accord; infinite without one.
    pub fn room(&self, id: ClaimantId) -> f64 {
        let claimant = &self.all[id];
        if !claimant.is_strict {
            return f64::INFINITY;
        }
        let most = match fraction(claimant.cap) > 0.0 {
            true => claimant.cap.max(whole(claimant.cap) + self.loan(id)),
            false => whole(claimant.cap),
        };
        (most - claimant.held).max(0.0)
    }

    /// How much a strict group may hold beyond the whole part of its quota: 1 at most, from the pool of fractions.
    fn loan(&self, id: ClaimantId) -> f64 {
        let (own, parent) = (&self.all[id], self.parent(id));
        let siblings = || parent.children.iter().filter(|each| **each != id).map(|each| &self.all[*each]);
        let is_asking = |each: &&Claimant| each.demand > whole(each.weight);
        let fractions: f64 = siblings().filter(is_asking).chain([own]).map(|each| fraction(each.weight)).sum();
        let rounded_up_above = fraction(1.0 - fraction(parent.weight));
        // Where the fractions make no whole, a quota below 1 is kept on average instead.
        let is_its_turn = own.cap < 1.0 && own.average_usage <= own.cap;
        let pool = whole(fractions + rounded_up_above).max(is_its_turn.into());
        let borrowed = |each: &Claimant| (each.held - whole(each.cap)).clamp(0.0, 1.0);
        let lent: f64 = siblings().filter(|each| each.is_strict && fraction(each.cap) > 0.0).map(borrowed).sum();
        (pool - lent).clamp(0.0, 1.0)
    }

    /// The bound on a submitter's matches, where `room` says what it and each of its ancestors leave.
    pub fn maximum(&self, id: ClaimantId, room: impl Fn(ClaimantId) -> f64, ledger: &Ledger) -> Maximum {
        let own = room(id);
        let mut maximum = Maximum { room: own, room_within_group: own, group_length: 0, whole_up_to: own };
        for ancestor in self.lineage(id) {
            if let Role::Subtree(group @ 1..) = self.all[ancestor].role
                && let left = room(ancestor)
                && left < maximum.room
            {
                let group_length = ledger.accounts[group].name.len() as u32;
                maximum = Maximum { room: left, room_within_group: maximum.room, group_length, whole_up_to: left };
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
