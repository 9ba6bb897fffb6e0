//! Consumption policies in the index: which slots have too little left, and what a match would cost.

use classad::{Ad, BinaryOp, Context, Residual, Value};
use fixedbitset::FixedBitSet;

use super::attributes::{Attributes, residual_of};
use super::filter::{Effort, SlotClauses};
use super::rows::Table;
use super::scores::{Scores, SlotScores};
use crate::matching::Offer;
use crate::matching::consumption::Asset;
use crate::matching::offer::UNKNOWABLE;

/// One asset, across the slots that have it.
#[derive(Debug)]
pub(super) struct AssetIndex {
    pub asset: Asset,
    enough: SlotClauses,
    cost: SlotScores,
}

impl AssetIndex {
    pub fn new(asset: Asset) -> Self {
        Self { asset, enough: SlotClauses::default(), cost: SlotScores::default() }
    }

    /// Hides the job's request for this asset, which each slot replaces with its own consumption.
    pub fn mask(&self, job: &mut Ad) {
        if job.get(&self.asset.request).is_some() {
            job.set(&self.asset.request, UNKNOWABLE.clone());
            job.set(&self.asset.original_request, UNKNOWABLE.clone());
        }
    }

    /// Removes the rows that have too little left. A broken policy stays, for the judge to warn of.
    pub fn narrow(
        &mut self,
        rows: &mut FixedBitSet,
        (job, cx): (&Ad, &dyn Context),
        effort: Effort,
        attributes: &mut Attributes,
        table: Table<'_>,
    ) {
        let binary = |op, left, right| Residual::Binary(op, Box::new(left), Box::new(right));
        self.enough.extend(table, |offer| {
            let (consumption, left) = consumption_and_amount(offer, &self.asset, table.lasting)?;
            let too_much = binary(BinaryOp::Greater, consumption, Residual::Constant(left));
            Some(binary(BinaryOp::Isnt, too_much, Residual::Constant(Value::Boolean(true))))
        });
        self.enough.narrow(rows, (&self.asset.view(job, cx), cx), effort, attributes, table);
    }

    /// The cost of a match on each slot whose weight is simply its whole-numbered amount of this asset.
    pub fn costs(&mut self, (job, cx): (&Ad, &dyn Context), attributes: &mut Attributes, table: Table<'_>) -> Scores {
        let cost = self.cost.extend(table, |offer| {
            let weight = offer.ad.get("SlotWeight")?.text();
            weight.eq_ignore_ascii_case(self.asset.name.as_str().as_bytes()).then_some(())?;
            let (consumption, left) = consumption_and_amount(offer, &self.asset, table.lasting)?;
            is_small_integer(&left).then_some(consumption)
        });
        let exactly = |amount: &Value| amount.as_number().filter(|_| is_small_integer(amount)).unwrap_or(f64::NAN);
        cost.of((&self.asset.view(job, cx), cx), exactly, attributes, table)
    }
}

fn is_small_integer(value: &Value) -> bool {
    matches!(value, Value::Integer(whole) if whole.unsigned_abs() < 1 << 52)
}

fn consumption_and_amount(offer: &Offer, asset: &Asset, cx: &dyn Context) -> Option<(Residual, Value)> {
    offer.consumption.as_ref().filter(|policy| policy.assets.contains(asset))?;
    let ad = offer.lasting_ad();
    let Residual::Constant(left) = residual_of(&ad, &asset.name, cx) else { return None };
    Some((residual_of(&ad, &asset.consumption, cx), left))
}
