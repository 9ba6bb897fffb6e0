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
mod devices;
mod excluded;
mod filter;
mod formula;
mod limit_lists;
mod memo;
mod order;
mod preemption;
mod query;
mod ranks;
mod row_set;
mod rows;
mod scores;
mod shapes;
mod stand_ins;
#[cfg(test)]
#[path = "../../../../tests/unit/engine/matching/index/tests.rs"]
mod tests;
mod vector;

use std::sync::Arc;

use classad::{Context, Residual};

pub(super) use formula::clauses;
pub(super) use limit_lists::LimitLists;
pub(super) use order::{Ranks, Walk};
pub(super) use query::Query;
pub(super) use row_set::RowSet;
pub(super) use rows::{IndexedSlots, Row, RowId};
pub(super) use scores::Scores;

use super::listed_slot::Position;
use super::{Environment, ListedSlot, Mark, Settings};
use crate::pool::{SlotId, SlotMap};
use attributes::Attributes;
use consumption::AssetIndex;
use filter::{JobClauses, SlotClauses};
use memo::Memo;
use order::Orders;
use preemption::PreemptionPolicy;
use query::{Held, RankComparisons};
use ranks::{JobScores, SlotScores};
use rows::{Rows, Table};

const REMEMBERED_LIMIT_LISTS: usize = 16;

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
    rank_comparisons: RankComparisons,
    of_cycle: CycleResults,
}

/// What depends on priorities, on usage or on the slots' positions, and so lasts for one cycle.
#[derive(Debug)]
struct CycleResults {
    preemption_requirements: PreemptionPolicy,
    preemption_rank: SlotScores,
    weights: Scores,
    held: Held,
    limit_lists: Memo<Residual, Arc<LimitLists>>,
    orders: Orders,
}

impl Default for CycleResults {
    fn default() -> Self {
        Self {
            preemption_requirements: PreemptionPolicy::default(),
            preemption_rank: SlotScores::default(),
            weights: Scores::default(),
            held: Held::default(),
            limit_lists: Memo::keeping(REMEMBERED_LIMIT_LISTS),
            orders: Orders::default(),
        }
    }
}

impl Results {
    /// Has the rows draw new numbers for `random()` in ranks.
    fn draw_again(&mut self) {
        if self.attributes.forget_draws() {
            self.job_rank.forget();
            let of_cycle = &mut self.of_cycle;
            for rank in
                [&mut self.slot_rank, &mut self.pre_job_rank, &mut self.post_job_rank, &mut of_cycle.preemption_rank]
            {
                rank.forget();
            }
            of_cycle.orders = Orders::default();
        }
    }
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
        // Were the others to keep their losing numbers, the slot would go on winning.
        self.results.draw_again();
    }

    /// No clause or rank depends on a slot's mark, so it keeps its row.
    pub fn set_mark(&mut self, id: SlotId, mark: &Mark) {
        let Some(row) = self.rows.listed_row_of(id) else { return };
        let before = self.rows.all[row];
        self.rows.refresh(row, Row { readiness: mark.readiness, is_restricted: mark.restriction.is_some(), ..before });
        if before.readiness != mark.readiness {
            self.results.of_cycle.orders = Orders::default();
        }
    }

    /// Moves on to a new cycle's `slots`. Returns those that need a new row.
    pub fn carry_over<'s>(
        &mut self,
        slots: impl Iterator<Item = (&'s SlotId, &'s ListedSlot)>,
        keeps_its_row: impl Fn(SlotId, &ListedSlot) -> bool,
        settings: &Settings,
        cx: &dyn Context,
    ) -> Vec<SlotId> {
        if self.has_read_clock || self.results.attributes.is_crowded() {
            *self = Self::default();
        }
        self.results.of_cycle = CycleResults::default();
        self.results.pre_job_rank.end_cycle();
        self.results.post_job_rank.end_cycle();
        self.results.slot_rank.end_cycle();
        self.results.rank_comparisons.end_cycle();
        for asset in &mut self.results.assets {
            asset.end_cycle();
        }
        self.results.draw_again();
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

    /// For working out results. `lasting` must give no usage.
    pub fn query<'a>(&'a mut self, slots: &'a SlotMap<ListedSlot>, lasting: &'a Environment<'a>) -> Query<'a> {
        Query {
            results: &mut self.results,
            table: Table { rows: &self.rows, slots, lasting },
            plain_clauses: None,
            consumed_clauses: None,
        }
    }
}
