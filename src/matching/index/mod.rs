//! Clauses and ranks, evaluated over all offers at once and shared between requests.
//!
//! Each side's expression is specialised with its own ad, which leaves a formula over the other ad's attributes. A
//! job's formula runs down columns of slot attributes; the slots' formulas are grouped by shape and run down columns
//! of their constants. Results are remembered by their inputs. What cannot be analysed comes out as unknown, and is
//! left to the plain evaluator: the index never excludes a slot that the judge would accept.

mod arithmetic;
mod attributes;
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
mod tests;
mod vector;

use classad::Context;

pub(super) use query::{Conditions, Query, Ranks};
pub(super) use rows::Row;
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
    preemption_rank: SlotScores,
    ranks_higher: SlotScores,
    ranks_no_lower: SlotScores,
    preemption_requirements: SlotScores,
}

impl Index {
    /// Adds a row for the offer numbered `id`, as it now stands.
    pub fn add(&mut self, id: u32, position: u32, offer: &Offer, policy: &Policy, cx: &dyn Context) {
        self.rows.push(id, position, offer, policy, cx);
        for asset in offer.consumption.iter().flat_map(|policy| &policy.assets) {
            if !self.results.assets.iter().any(|known| known.asset == *asset) {
                self.results.assets.push(AssetIndex::new(asset.clone()));
            }
        }
    }

    /// Forgets an offer that has changed or left the list.
    pub fn retire(&mut self, id: u32) {
        self.rows.retire(id);
    }

    /// All rows, the dead ones too.
    pub fn rows(&self) -> &[Row] {
        &self.rows.all
    }

    /// The live row of an offer.
    pub fn row_of(&self, id: u32) -> Option<usize> {
        self.rows.row_of(id)
    }

    /// `lasting` must give no usage.
    pub fn query<'a>(&'a mut self, offers: &'a [Offer], lasting: &'a dyn Context) -> Query<'a> {
        Query { results: &mut self.results, table: Table { rows: &self.rows, offers, lasting } }
    }
}
