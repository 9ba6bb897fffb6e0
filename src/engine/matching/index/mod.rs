//! Clauses and ranks, evaluated over all slots at once and shared between requests and cycles.
//!
//! Each side's expression is specialised with its own ad, which leaves a formula over the other ad's attributes. A
//! job's formula runs down columns of slot attributes; the slots' formulas are grouped by shape and run down columns
//! of their constants. Results are remembered by their inputs. What cannot be analysed comes out as unknown, and is
//! left to the plain evaluator: the index never excludes a slot that the judge would accept.

mod arithmetic;
mod attributes;
mod calls;
mod column;
mod consumption;
mod filter;
mod formula;
mod memo;
mod query;
mod rows;
mod scores;
mod shapes;
#[cfg(test)]
#[path = "../../../../tests/unit/engine/matching/index/tests.rs"]
mod tests;
mod vector;

use classad::Context;

pub(super) use query::{Conditions, Query, Ranks};
pub(super) use rows::{IndexedSlots, Row, RowId, RowSet};
pub(super) use scores::Scores;

use super::listed_slot::Position;
use super::{ListedSlot, Readiness, Settings};
use crate::pool::{SlotId, SlotMap};
use attributes::Attributes;
use consumption::AssetIndex;
use filter::{JobClauses, SlotClauses};
use rows::{Rows, Table};
use scores::{JobScores, SlotScores};

/// Everything is worked out when a request first needs it.
#[derive(Debug, Default)]
pub(super) struct Index {
    rows: Rows,
    results: Results,
    /// Some result depends on the time or on `random()`, so none outlives this cycle.
    pub has_read_clock: bool,
}

#[derive(Debug, Default)]
struct Results {
    attributes: Attributes,
    job_requirements: JobClauses,
    slot_requirements: SlotClauses,
    /// Apart from the others, because slots with a consumption policy see the job differently.
    consuming_requirements: SlotClauses,
    assets: Vec<AssetIndex>,
    job_rank: JobScores,
    slot_rank: SlotScores,
    pre_job_rank: SlotScores,
    post_job_rank: SlotScores,
    ranks_higher: SlotScores,
    ranks_no_lower: SlotScores,
    /// These two usually read the occupant's priority, so they alone are worked out from each cycle's own ads.
    preemption_requirements: SlotScores,
    preemption_rank: SlotScores,
}

impl Index {
    /// Adds a row for a slot as it now stands.
    pub fn add(&mut self, id: SlotId, position: Position, listed: &ListedSlot, settings: &Settings, cx: &dyn Context) {
        let row = self.rows.describe(id, position, listed, settings, cx);
        self.rows.add(row);
        for asset in listed.consumption.iter().flat_map(|policy| policy.assets.iter()) {
            if !self.results.assets.iter().any(|known| known.asset == *asset) {
                self.results.assets.push(AssetIndex::new(asset.clone()));
            }
        }
    }

    /// The slot has left the list.
    pub fn unlist(&mut self, id: SlotId) {
        self.rows.unlist(id);
    }

    /// A match has changed the slot's ad, so it needs a new row.
    pub fn outdate(&mut self, id: SlotId) {
        self.rows.outdate(id);
    }

    /// No result depends on a slot's readiness, so it keeps its row.
    pub fn set_readiness(&mut self, id: SlotId, readiness: Readiness) {
        if let Some(row) = self.rows.listed_row_of(id) {
            self.rows.all[row].readiness = readiness;
        }
    }

    /// Moves on to a new cycle's `slots`. Returns those that need a new row.
    pub fn carry_over(
        &mut self,
        slots: &SlotMap<ListedSlot>,
        keeps_its_row: impl Fn(SlotId, &ListedSlot) -> bool,
        settings: &Settings,
        cx: &dyn Context,
    ) -> Vec<SlotId> {
        if self.has_read_clock || self.results.attributes.is_crowded() {
            *self = Self::default();
        }
        self.results.preemption_rank = SlotScores::default();
        self.results.preemption_requirements = SlotScores::default();
        let earlier_rows = self.rows.outdate_all();
        let mut without_row = Vec::new();
        for (&id, listed) in slots {
            if let Some(&row) = earlier_rows.get(&id)
                && let Ok(position) = listed.position()
                && keeps_its_row(id, listed)
            {
                let described = self.rows.describe(id, position, listed, settings, cx);
                self.rows.refresh(row, described);
            } else {
                without_row.push(id);
            }
        }
        without_row
    }

    /// How many rows there are, outdated ones included.
    pub fn row_count(&self) -> usize {
        self.rows.all.len()
    }

    /// The row of a slot that is on the list.
    pub fn listed_row_of(&self, id: SlotId) -> Option<RowId> {
        self.rows.listed_row_of(id)
    }

    /// For reading rows and their slots.
    pub fn with_slots<'a>(&'a self, slots: &'a SlotMap<ListedSlot>) -> IndexedSlots<'a> {
        IndexedSlots { rows: &self.rows, slots }
    }

    /// For working out results. `lasting` must give no usage.
    pub fn query<'a>(&'a mut self, slots: &'a SlotMap<ListedSlot>, lasting: &'a dyn Context) -> Query<'a> {
        Query { results: &mut self.results, table: Table { rows: &self.rows, slots, lasting } }
    }
}
