//! The index's rows: one for each state that an offer has been in.
//!
//! Rows are only added, never changed. An offer that changes gets a new row and its old one dies, so a remembered
//! result stays right for the rows that it covers and needs only to be extended.

use std::ops::Range;

use classad::Context;
use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use crate::matching::{Offer, Policy, charged_weight};

/// Where an offer is.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    /// In the matcher.
    pub id: u32,
    /// In the slot list.
    pub position: u32,
}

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
    /// The rows that describe an offer as it stands.
    pub current: FixedBitSet,
    /// Those of them that are still on the list.
    pub live: FixedBitSet,
    pub occupied: FixedBitSet,
    pub consuming: FixedBitSet,
    pub occupants: HashMap<String, u32>,
    /// Each offer's current row.
    row_of: Vec<Option<u32>>,
}

impl Rows {
    /// Describes an offer in a new row, or in the `row` that it had in the last cycle.
    pub fn put(&mut self, row: Option<u32>, place: Place, offer: &Offer, policy: &Policy, cx: &dyn Context) {
        let occupant = offer.occupant.as_ref().filter(|_| policy.consider_preemption).map(|name| {
            let next = self.occupants.len() as u32;
            self.occupants.get(name).copied().unwrap_or_else(|| *self.occupants.entry(name.clone()).or_insert(next))
        });
        let weight = (!offer.has_consumption_policy())
            .then(|| charged_weight(offer.ad.evaluate("SlotWeight", None, cx).as_number(), policy.use_slot_weights));
        let described = Row { offer: place.id, position: place.position, occupant, weight };
        let row = row.map_or(self.all.len(), |row| row as usize);
        match self.all.get_mut(row) {
            Some(earlier) => *earlier = described,
            None => self.all.push(described),
        }
        let sets = [&mut self.current, &mut self.live, &mut self.occupied, &mut self.consuming];
        for (set, member) in sets.into_iter().zip([true, true, occupant.is_some(), weight.is_none()]) {
            set.grow(row + 1);
            set.set(row, member);
        }
        self.row_of.resize(self.row_of.len().max(place.id as usize + 1), None);
        self.row_of[place.id as usize] = Some(row as u32);
    }

    pub fn live_row_of(&self, offer: u32) -> Option<usize> {
        Some((*self.row_of.get(offer as usize)?)? as usize).filter(|row| self.live.contains(*row))
    }

    /// Takes an offer off the list; unless it has `changed`, its row can serve again in the next cycle.
    pub fn retire(&mut self, offer: u32, changed: bool) {
        if let Some(row) = self.live_row_of(offer) {
            self.live.remove(row);
            if changed {
                self.current.remove(row);
                self.row_of[offer as usize] = None;
            }
        }
    }

    /// Parts all rows from their offers, and returns each offer's.
    pub fn release(&mut self) -> Vec<Option<u32>> {
        self.current.clear();
        self.live.clear();
        std::mem::take(&mut self.row_of)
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

    /// The offer that a row describes, unless that has changed or gone since.
    pub fn offer(&self, row: usize) -> Option<&Offer> {
        self.rows.current.contains(row).then(|| &self.offers[self.rows.all[row].offer as usize])
    }
}
