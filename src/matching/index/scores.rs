//! Ranks and conditions as a number for each row.

use std::sync::Arc;

use classad::{Ad, Context, Name, Residual, Value};

use super::attributes::Attributes;
use super::memo::Memo;
use super::rows::Table;
use super::shapes::{Members, Shapes};
use super::vector::Cell;
use crate::matching::Offer;

const REMEMBERED_SCORES: usize = 8;

/// A number for each row, where the index can tell.
#[derive(Debug, Clone, Default)]
pub struct Scores(Arc<Vec<f64>>);

impl Scores {
    pub fn get(&self, row: usize) -> Option<f64> {
        self.0.get(row).copied().filter(|number| !number.is_nan())
    }

    /// For a condition: whether it is true.
    pub fn holds(&self, row: usize) -> Option<bool> {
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
    /// Takes in new rows. `formula_of` gives nothing for an offer that the expression does not concern.
    pub fn extend(&mut self, table: Table<'_>, formula_of: impl Fn(&Offer) -> Option<Residual> + Sync) -> &mut Self {
        let known = self.shapes.all.len();
        self.shapes.extend(table, |offer| formula_of(offer).into_iter().collect());
        for name in self.shapes.all[known..].iter().flat_map(|shape| &shape.inputs) {
            if !self.inputs.contains(name) {
                self.inputs.push(name.clone());
            }
        }
        self
    }

    pub fn of(
        &mut self,
        (job, cx): (&Ad, &dyn Context),
        score: impl Fn(&Value) -> f64,
        attributes: &mut Attributes,
        table: Table<'_>,
    ) -> Scores {
        let mut read = |names: &[Name]| -> Vec<Cell> {
            names.iter().map(|name| attributes.job_input(job, name, table, cx)).collect()
        };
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
fn remembered<K: std::hash::Hash + Eq + Clone>(
    memo: &mut Memo<K, Scores>,
    key: &K,
    table: Table<'_>,
    complete: impl FnOnce(&mut Vec<f64>),
) -> Scores {
    if let Some(scores) = memo.get(key).filter(|scores| scores.0.len() == table.len()) {
        return scores.clone();
    }
    let scores = memo.entry(key.clone(), table.len() * size_of::<f64>());
    complete(Arc::make_mut(&mut scores.0));
    scores.clone()
}
