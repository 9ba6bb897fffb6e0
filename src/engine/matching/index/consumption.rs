//! Consumption policies in the index: which slots have too little left, and what a match would cost.

use classad::{Ad, BinaryOp, Context, Residual, Value};

use super::attributes::{Attributes, Job, residual_of};
use super::filter::{Narrowing, SlotClauses};
use super::ranks::SlotScores;
use super::rows::Table;
use super::scores::Scores;
use crate::matching::ListedSlot;
use crate::matching::consumption::Asset;
use crate::matching::listed_slot::UNKNOWABLE;
use crate::pool::attributes::slot_ad;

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

    /// Drops what does not hold in the next cycle.
    pub fn end_cycle(&mut self) {
        self.cost.end_cycle();
    }

    /// Hides the job's request for this asset, which each slot replaces with its own consumption.
    pub fn mask(&self, job: &mut Ad) {
        if job.get(&self.asset.request).is_some() {
            job.set(&self.asset.request, UNKNOWABLE.clone());
            job.set(&self.asset.original_request, UNKNOWABLE.clone());
        }
    }

    /// Removes the rows that have too little left. A broken policy stays, for the judge to warn of.
    pub fn narrow(&mut self, pass: &mut Narrowing<'_>, job: Job<'_>) {
        let table = pass.table;
        let binary = |op, left, right| Residual::Binary(op, Box::new(left), Box::new(right));
        self.enough.extend(table, |listed| {
            let (consumption, left) = consumption_and_amount(listed, &self.asset, table.lasting)?;
            let too_much = binary(BinaryOp::Greater, consumption, Residual::Constant(left));
            Some(binary(BinaryOp::Isnt, too_much, Residual::Constant(Value::Boolean(true))))
        });
        let view = self.asset.view(job.ad, job.cx);
        self.enough.narrow(pass, Job { ad: &view, ..job });
    }

    /// The cost of a match on each slot whose weight is simply its whole-numbered amount of this asset.
    pub fn costs(&mut self, job: Job<'_>, attributes: &mut Attributes, table: Table<'_>) -> Scores {
        let cost = self.cost.extend(table, |listed, _, cx| {
            let weight = slot_ad::SLOT_WEIGHT.get(&listed.ad)?.text();
            if !weight.eq_ignore_ascii_case(self.asset.name.as_str().as_bytes()) {
                return None;
            }
            let (consumption, left) = consumption_and_amount(listed, &self.asset, cx)?;
            is_small_integer(&left).then_some(consumption)
        });
        // In `Scores`, NaN is unknown.
        let exactly = |amount: &Value| amount.as_number().filter(|_| is_small_integer(amount)).unwrap_or(f64::NAN);
        let view = self.asset.view(job.ad, job.cx);
        cost.of(Job { ad: &view, ..job }, exactly, attributes, table)
    }
}

fn is_small_integer(value: &Value) -> bool {
    matches!(value, Value::Integer(whole) if whole.unsigned_abs() < 1 << 52)
}

fn consumption_and_amount(listed: &ListedSlot, asset: &Asset, cx: &dyn Context) -> Option<(Residual, Value)> {
    if !listed.consumption.as_ref()?.assets.contains(asset) {
        return None;
    }
    let ad = listed.lasting_ad();
    let Residual::Constant(left) = residual_of(&ad, &asset.name, cx) else { return None };
    Some((residual_of(&ad, &asset.consumption, cx), left))
}
