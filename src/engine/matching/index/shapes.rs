//! The slots' side: their formulas grouped by shape, with the constants in which they differ as columns.
//!
//! `TARGET.RequestMemory <= 2048` and `TARGET.RequestMemory <= 512` are one shape, evaluated once for a job down a
//! column of 2048, 512 and so on.

use std::ops::Range;

use classad::{Context, Name, Residual, Value};
use foldhash::HashMap;
use rayon::prelude::*;

use super::column::Column;
use super::formula::{self, Leaves};
use super::row_set::RowSet;
use super::rows::{Members, Row, Table};
use super::stand_ins;
use super::vector::Vector;
use crate::matching::ListedSlot;

/// Rows specialised at a time: enough to share among cores, few enough to keep memory flat.
const BATCH: usize = 512;
/// Each shape costs every request time and memory. Formulas of further shapes are left to the judge.
const MOST_SHAPES: usize = 4096;

/// The formulas that differ only in their constants.
#[derive(Debug)]
pub(super) struct Shape {
    /// Each constant stands for the column of that number.
    pub formula: Residual,
    /// The job attributes that it reads.
    pub inputs: Vec<Name>,
    rows: Vec<u32>,
    pub row_set: RowSet,
    /// Some row has this shape more than once.
    repeats: bool,
    columns: Vec<Column>,
}

impl Shape {
    /// The row of each member.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// Its members among `rows`, as offsets in its columns.
    pub fn members_among(&self, rows: Range<usize>) -> Range<usize> {
        let first_from = |first: usize| self.rows.partition_point(|row| (*row as usize) < first);
        first_from(rows.start)..first_from(rows.end)
    }

    /// The rows of these `members`.
    pub fn rows_of(&self, members: Range<usize>) -> Members<'_> {
        match &self.rows[members] {
            rows @ [first, .., last] if self.repeats || (last - first) as usize >= rows.len() => Members::Listed(rows),
            rows => {
                let first = rows.first().map_or(0, |first| *first as usize);
                Members::Run(first..first + rows.len())
            }
        }
    }

    /// The values of `members` for a job with these `inputs`.
    pub fn evaluate<'a>(&'a self, members: Range<usize>, inputs: Vec<Vector<'a>>, cx: &dyn Context) -> Vector<'a> {
        if members.is_empty() {
            return Vector::Same(None);
        }
        let len = members.len();
        formula::evaluate(&self.formula, &SlotLeaves { shape: self, inputs, members: Members::Run(members) }, len, cx)
    }

    /// Whether it asks for users' usage, so that its inputs alone do not settle its values.
    pub fn reads_usage(&self) -> bool {
        self.inputs.iter().any(|name| stand_ins::usage_function(name).is_some())
    }

    /// Roughly what an evaluation costs.
    pub fn variety(&self) -> usize {
        self.columns.iter().map(Column::distinct).max().unwrap_or(0)
    }
}

struct SlotLeaves<'a> {
    shape: &'a Shape,
    inputs: Vec<Vector<'a>>,
    members: Members<'a>,
}

impl<'a> Leaves<'a> for SlotLeaves<'a> {
    fn constant(&self, number: &Value) -> Vector<'a> {
        let column = number.as_integer().and_then(|number| self.shape.columns.get(number as usize));
        column.map_or(Vector::Same(None), |column| column.vector(&self.members))
    }

    fn other(&self, name: &Name) -> Vector<'a> {
        let mut inputs = self.shape.inputs.iter().zip(&self.inputs);
        inputs.find(|(input, _)| *input == name).map_or(Vector::Same(None), |(_, values)| values.clone())
    }
}

/// The shapes that one expression takes across the slots.
#[derive(Debug, Default)]
pub(super) struct Shapes {
    pub all: Vec<Shape>,
    by_formula: HashMap<Residual, usize>,
    covered: usize,
}

impl Shapes {
    /// Takes in the rows added since the last call, each with the formulas that `formulas_of` gives for its slot.
    /// Returns whether there were any.
    pub fn extend(
        &mut self,
        table: Table<'_>,
        formulas_of: impl Fn(&ListedSlot, &Row) -> Vec<Residual> + Sync,
    ) -> bool {
        let new_rows = table.after(self.covered);
        self.covered = new_rows.end;
        for first in new_rows.clone().step_by(BATCH) {
            let batch = first..new_rows.end.min(first + BATCH);
            let lift_all = |row: usize| {
                let formulas = table.slot_at(row).map(|listed| formulas_of(listed, &table.rows.all.raw[row]));
                formulas.into_iter().flatten().map(lift).collect::<Vec<_>>()
            };
            let lifted: Vec<_> = batch.clone().into_par_iter().with_min_len(BATCH / 8).map(lift_all).collect();
            for (row, formulas) in batch.zip(lifted) {
                for (formula, constants) in formulas {
                    self.add_lifted(row, formula, constants);
                }
            }
        }
        !new_rows.is_empty()
    }

    /// Gives a `row`, which must not lie before any that was added earlier, one formula.
    pub fn add(&mut self, row: usize, formula: Residual) {
        let (formula, constants) = lift(formula);
        self.add_lifted(row, formula, constants);
    }

    fn add_lifted(&mut self, row: usize, formula: Residual, constants: Vec<Value>) {
        if self.all.len() >= MOST_SHAPES && !self.by_formula.contains_key(&formula) {
            return;
        }
        let number = *self.by_formula.entry(formula).or_insert_with_key(|formula| {
            let columns = constants.iter().map(|_| Column::default()).collect();
            let inputs = formula::names_read(formula);
            let row_set = RowSet::default();
            self.all.push(Shape {
                formula: formula.clone(),
                inputs,
                rows: Vec::new(),
                row_set,
                repeats: false,
                columns,
            });
            self.all.len() - 1
        });
        let shape = &mut self.all[number];
        shape.repeats |= shape.rows.last() == Some(&(row as u32));
        shape.rows.push(row as u32);
        shape.row_set.set(row.into(), true);
        for (column, constant) in shape.columns.iter_mut().zip(constants) {
            column.push(Some(constant));
        }
    }
}

/// Takes the constants out of `formula`, leaving their numbers in their place.
fn lift(mut formula: Residual) -> (Residual, Vec<Value>) {
    let mut constants = Vec::new();
    formula::for_each_constant(&mut formula, &mut |constant| {
        let number = Value::Integer(constants.len() as i64);
        constants.push(std::mem::replace(constant, number));
    });
    (formula, constants)
}
