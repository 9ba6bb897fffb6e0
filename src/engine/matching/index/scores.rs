//! Ranks and conditions as a number for each row.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use classad::{Name, Residual, Value};
use fixedbitset::FixedBitSet;

use super::attributes::{Attributes, Job};
use super::memo::{Memo, MemoKey};
use super::rows::{RowId, RowSet, Table};
use super::shapes::{Members, Shapes};
use super::vector::Cell;
use crate::matching::ListedSlot;

const REMEMBERED_SCORES: usize = 8;
const USES_BEFORE_SORTING: usize = 3;

/// A number for each row, where the index can tell.
#[derive(Debug, Clone, Default)]
pub struct Scores(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// NaN where it is unknown.
    numbers: Vec<f64>,
    uses: AtomicUsize,
    order: OnceLock<Order>,
}

#[derive(Debug)]
struct Order {
    best_first: Vec<RowId>,
    unknown: FixedBitSet,
}

impl Scores {
    pub fn get(&self, row: RowId) -> Option<f64> {
        self.0.numbers.get(usize::from(row)).copied().filter(|number| !number.is_nan())
    }

    /// Whether [`Self::order`] has all of `rows`. Scores are sorted only once they have proved to be shared.
    pub fn orders(&self, rows: &RowSet) -> bool {
        let sort = || {
            let numbers = &self.0.numbers;
            let (unknown, mut known): (Vec<usize>, Vec<usize>) =
                (0..numbers.len()).partition(|row| numbers[*row].is_nan());
            known.sort_by(|a, b| numbers[*b].total_cmp(&numbers[*a]));
            Order { best_first: known.into_iter().map(RowId::from).collect(), unknown: unknown.into_iter().collect() }
        };
        self.0.uses.fetch_add(1, Ordering::Relaxed) >= USES_BEFORE_SORTING
            && self.0.order.get_or_init(sort).unknown.is_disjoint(&rows.0)
    }

    /// The rows that have a number, greatest first.
    pub fn order(&self) -> &[RowId] {
        self.0.order.get().map_or(&[], |order| &order.best_first)
    }

    /// For a condition: whether it is true.
    pub fn holds(&self, row: RowId) -> Option<bool> {
        self.get(row).map(|number| number != 0.0)
    }
}

/// The `Rank`s of jobs.
#[derive(Debug)]
pub(super) struct JobScores(Memo<Residual, Scores>);

impl Default for JobScores {
    fn default() -> Self {
        Self(Memo::keeping(REMEMBERED_SCORES))
    }
}

impl JobScores {
    pub fn of(
        &mut self,
        formula: &Residual,
        score: impl Fn(&Value) -> f64,
        attributes: &mut Attributes,
        table: Table<'_>,
    ) -> Scores {
        remembered(&mut self.0, formula, table, |scores| {
            let new_rows = table.after(scores.len());
            let values = attributes.evaluate(formula, table, new_rows.clone());
            scores.extend(values.to_vec(new_rows.len(), |cell| cell.as_ref().map_or(f64::NAN, &score)));
        })
    }
}

/// One expression that is evaluated in the slots.
#[derive(Debug)]
pub(super) struct SlotScores {
    shapes: Shapes,
    /// The job attributes that any shape reads. With none, the scores are worked out once for all jobs.
    inputs: Vec<Name>,
    memo: Memo<Vec<Cell>, Scores>,
}

impl Default for SlotScores {
    fn default() -> Self {
        Self { shapes: Shapes::default(), inputs: Vec::new(), memo: Memo::keeping(REMEMBERED_SCORES) }
    }
}

impl SlotScores {
    /// Takes in new rows. `formula_of` gives nothing for a slot that the expression does not concern.
    pub fn extend(
        &mut self,
        table: Table<'_>,
        formula_of: impl Fn(&ListedSlot) -> Option<Residual> + Sync,
    ) -> &mut Self {
        let known = self.shapes.all.len();
        self.shapes.extend(table, |listed| formula_of(listed).into_iter().collect());
        for name in self.shapes.all[known..].iter().flat_map(|shape| &shape.inputs) {
            if !self.inputs.contains(name) {
                self.inputs.push(name.clone());
            }
        }
        self
    }

    pub fn of(
        &mut self,
        job: Job<'_>,
        score: impl Fn(&Value) -> f64,
        attributes: &mut Attributes,
        table: Table<'_>,
    ) -> Scores {
        let mut read =
            |names: &[Name]| -> Vec<Cell> { names.iter().map(|name| attributes.job_input(job, name, table)).collect() };
        remembered(&mut self.memo, &read(&self.inputs), table, |scores| {
            let covered = scores.len();
            scores.resize(table.len(), f64::NAN);
            for shape in &self.shapes.all {
                let inputs = read(&shape.inputs);
                let (rows, values) = shape.evaluate(covered, &inputs, table.lasting);
                let numbers = values.to_vec(rows.len(), |cell| cell.as_ref().map_or(f64::NAN, &score));
                match rows {
                    Members::Run(rows) => scores[rows].copy_from_slice(&numbers),
                    Members::Listed(rows) => {
                        rows.iter().zip(numbers).for_each(|(row, score)| scores[*row as usize] = score)
                    }
                }
            }
        })
    }
}

/// The scores that `memo` has for `key`, after `complete` has added those of any new rows.
fn remembered<K: MemoKey>(
    memo: &mut Memo<K, Scores>,
    key: &K,
    table: Table<'_>,
    complete: impl FnOnce(&mut Vec<f64>),
) -> Scores {
    if let Some(scores) = memo.get(key).filter(|scores| scores.0.numbers.len() == table.len()) {
        return scores.clone();
    }
    let scores = memo.entry(key.clone(), table.len() * size_of::<f64>());
    let mut numbers = scores.0.numbers.clone();
    complete(&mut numbers);
    *scores = Scores(Arc::new(Shared { numbers, ..Shared::default() }));
    scores.clone()
}
