//! The index's rows: one for each state that an offer has been in.
//!
//! Rows are only added, never changed. An offer that changes gets a new row and its old one dies, so a remembered
//! result stays right for the rows that it covers and needs only to be extended.

use std::ops::Range;

use classad::Context;
use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use crate::matching::{Offer, Policy, charged_weight};

/// What a search reads of every row, kept small.
#[derive(Debug, Clone, Copy)]
pub struct Row {
    /// The offer's place in the matcher.
    pub offer: u32,
    /// Its place in the slot list, which breaks ties.
    pub position: u32,
    /// Who would be preempted, if preemption is considered.
    pub occupant: Option<u32>,
    /// What a match costs; `None` with a consumption policy, where that depends on the job.
    pub weight: Option<f64>,
}

#[derive(Debug, Default)]
pub(super) struct Rows {
    pub all: Vec<Row>,
    pub live: FixedBitSet,
    pub occupied: FixedBitSet,
    pub consuming: FixedBitSet,
    pub occupants: HashMap<String, u32>,
    row_of: HashMap<u32, usize>,
}

impl Rows {
    pub fn push(&mut self, id: u32, position: u32, offer: &Offer, policy: &Policy, cx: &dyn Context) {
        let row = self.all.len();
        let occupant = offer.occupant.as_ref().filter(|_| policy.consider_preemption).map(|name| {
            let next = self.occupants.len() as u32;
            self.occupants.get(name).copied().unwrap_or_else(|| *self.occupants.entry(name.clone()).or_insert(next))
        });
        let weight = (!offer.has_consumption_policy())
            .then(|| charged_weight(offer.ad.evaluate("SlotWeight", None, cx).as_number(), policy.use_slot_weights));
        let sets =
            [(&mut self.live, true), (&mut self.occupied, occupant.is_some()), (&mut self.consuming, weight.is_none())];
        for (set, member) in sets {
            set.grow(row + 1);
            set.set(row, member);
        }
        self.all.push(Row { offer: id, position, occupant, weight });
        self.row_of.insert(id, row);
    }

    pub fn row_of(&self, offer: u32) -> Option<usize> {
        self.row_of.get(&offer).copied()
    }

    pub fn retire(&mut self, offer: u32) {
        if let Some(row) = self.row_of.remove(&offer) {
            self.live.remove(row);
        }
    }
}

/// The rows together with the offers behind them.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    pub rows: &'a Rows,
    pub offers: &'a [Offer],
    /// A context that gives no usage, so that what is worked out from a row holds for the whole cycle.
    pub lasting: &'a dyn Context,
}

impl Table<'_> {
    pub fn len(&self) -> usize {
        self.rows.all.len()
    }

    /// The rows that a result covering the first `covered` lacks.
    pub fn after(&self, covered: usize) -> Range<usize> {
        covered..self.len()
    }

    pub fn offer(&self, row: usize) -> &Offer {
        &self.offers[self.rows.all[row].offer as usize]
    }
}
