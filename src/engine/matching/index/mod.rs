//! Clauses and ranks, evaluated over all offers at once and shared between requests and cycles.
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
pub(super) use rows::{Place, Row};
pub(super) use scores::Scores;

use super::{Offer, Policy};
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
    /// Some result depends on the time, so none outlives this cycle.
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
    /// Adds a row for an offer as it now stands.
    pub fn add(&mut self, place: Place, offer: &Offer, policy: &Policy, cx: &dyn Context) {
        self.rows.put(None, place, offer, policy, cx);
        for asset in offer.consumption.iter().flat_map(|policy| policy.assets.iter()) {
            if !self.results.assets.iter().any(|known| known.asset == *asset) {
                self.results.assets.push(AssetIndex::new(asset.clone()));
            }
        }
    }

    /// Takes off the list an offer that has `changed`, or else has just left it.
    pub fn retire(&mut self, id: u32, changed: bool) {
        self.rows.retire(id, changed);
    }

    /// Moves on to a new cycle's `offers`, keeping the row of each that continues the `earlier` offer of that number.
    /// Returns those that need a new row.
    pub fn carry_over(
        &mut self,
        offers: &[Offer],
        earlier: impl Fn(&Offer) -> Option<u32>,
        policy: &Policy,
        cx: &dyn Context,
    ) -> Vec<u32> {
        if self.has_read_clock || self.results.attributes.is_crowded() {
            *self = Self::default();
        }
        (self.results.preemption_rank, self.results.preemption_requirements) = Default::default();
        let mut rows = self.rows.release();
        let mut new = Vec::new();
        for (id, offer) in (0..).zip(offers) {
            match earlier(offer).and_then(|earlier| rows.get_mut(earlier as usize)?.take()) {
                Some(row) => self.rows.put(Some(row), Place { id, position: id }, offer, policy, cx),
                None => new.push(id),
            }
        }
        new
    }

    /// All rows, the dead ones too.
    pub fn rows(&self) -> &[Row] {
        &self.rows.all
    }

    /// The live row of an offer.
    pub fn row_of(&self, id: u32) -> Option<usize> {
        self.rows.live_row_of(id)
    }

    /// `lasting` must give no usage.
    pub fn query<'a>(&'a mut self, offers: &'a [Offer], lasting: &'a dyn Context) -> Query<'a> {
        Query { results: &mut self.results, table: Table { rows: &self.rows, offers, lasting } }
    }
}
