//! Ranks and conditions, worked out as a number for each row and remembered by their inputs.

use classad::{Context, Name, Residual, Value};

use super::attributes::{Attributes, Job};
use super::memo::{Memo, MemoKey};
use super::rows::{Members, Row, Table};
use super::scores::Scores;
use super::shapes::{Shape, Shapes};
use crate::matching::ListedSlot;

const REMEMBERED_SCORES: usize = 128;

/// The `Rank`s of jobs.
#[derive(Debug)]
pub(super) struct JobScores(Memo<Residual, Scores>);

impl Default for JobScores {
    fn default() -> Self {
        Self(Memo::keeping(REMEMBERED_SCORES))
    }
}

impl JobScores {
    pub fn forget(&mut self) {
        self.0.clear();
    }

    pub fn of(
        &mut self,
        formula: &Residual,
        score: impl Fn(&Value) -> f64,
        attributes: &mut Attributes,
        table: Table<'_>,
    ) -> Scores {
        remembered(&mut self.0, formula, table, |scores| {
            let new_rows = Members::Run(table.after(scores.len()));
            let values = attributes.evaluate(formula, &new_rows, table);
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
    memo: Memo<Vec<Residual>, Scores>,
    /// Some shape holds the time, so they all last for this cycle only.
    has_read_clock: bool,
}

impl Default for SlotScores {
    fn default() -> Self {
        Self {
            shapes: Shapes::default(),
            inputs: Vec::new(),
            memo: Memo::keeping(REMEMBERED_SCORES),
            has_read_clock: false,
        }
    }
}

impl SlotScores {
    /// Takes in new rows. `formula_of` gives nothing for a slot that the expression does not concern.
    pub fn extend(
        &mut self,
        table: Table<'_>,
        formula_of: impl Fn(&ListedSlot, &Row, &dyn Context) -> Option<Residual> + Sync,
    ) -> &mut Self {
        let known = self.shapes.all.len();
        let cx = table.lasting.afresh();
        self.shapes.extend(table, |listed, row| formula_of(listed, row, &cx).into_iter().collect());
        self.has_read_clock |= cx.has_read_what_changes();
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
        let reads_usage = self.shapes.all.iter().any(Shape::reads_usage);
        let cx = if reads_usage { job.cx } else { table.lasting };
        let mut complete = |scores: &mut Vec<f64>| {
            let new_rows = table.after(scores.len());
            scores.resize(table.len(), f64::NAN);
            let mut inputs = Vec::new();
            for shape in &self.shapes.all {
                job.read(&shape.inputs, &mut inputs);
                let members = shape.members_among(new_rows.clone());
                let rows = shape.rows_of(members.clone());
                let values = shape.evaluate(members, attributes.evaluate_each(&inputs, &rows, table), cx);
                let numbers = values.to_vec(rows.len(), |cell| cell.as_ref().map_or(f64::NAN, &score));
                match rows {
                    Members::Run(rows) => scores[rows].copy_from_slice(&numbers),
                    Members::Listed(rows) => {
                        rows.iter().zip(numbers).for_each(|(row, score)| scores[*row as usize] = score)
                    }
                }
            }
        };
        if reads_usage {
            return Scores::default().extended(complete);
        }
        let mut key = Vec::new();
        job.read(&self.inputs, &mut key);
        remembered(&mut self.memo, &key, table, &mut complete)
    }

    /// Drops what does not hold in the next cycle.
    pub fn end_cycle(&mut self) {
        if self.has_read_clock {
            *self = Self::default();
        }
    }

    /// Forgets the results, but not the shapes.
    pub fn forget(&mut self) {
        self.memo.clear();
    }
}

/// The scores that `memo` has for `key`, after `complete` has added those of any new rows.
fn remembered<K: MemoKey>(
    memo: &mut Memo<K, Scores>,
    key: &K,
    table: Table<'_>,
    complete: impl FnOnce(&mut Vec<f64>),
) -> Scores {
    if let Some(scores) = memo.get(key).filter(|scores| scores.len() == table.len()) {
        return scores.clone();
    }
    let size = table.len() * size_of::<f64>();
    let earlier = std::mem::take(memo.entry(key.clone(), size));
    let new = earlier.extended(complete);
    let scores = memo.results().find_map(|known| known.in_place_of(&new)).unwrap_or(new);
    *memo.entry(key.clone(), size) = scores.clone();
    scores
}
