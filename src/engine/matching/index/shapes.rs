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
use super::rows::Table;
use super::vector::{Cell, Vector};
use crate::matching::ListedSlot;

/// Rows specialised at a time: enough to share among cores, few enough to keep memory flat.
const BATCH: usize = 512;
/// Each shape costs every request time and memory. Formulas of further shapes are left to the judge.
const MOST_SHAPES: usize = 4096;

/// Some rows, in order.
pub(super) enum Members<'a> {
    /// All of a range, which is the usual case and the quicker.
    Run(Range<usize>),
    Listed(&'a [u32]),
}

impl Members<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Run(rows) => rows.len(),
            Self::Listed(rows) => rows.len(),
        }
    }
}

/// The formulas that differ only in their constants.
#[derive(Debug)]
pub(super) struct Shape {
    /// Each constant stands for the column of that number.
    formula: Residual,
    /// The job attributes that it reads.
    pub inputs: Vec<Name>,
    rows: Vec<u32>,
    /// Some row has this shape more than once.
    repeats: bool,
    columns: Vec<Column>,
}

impl Shape {
    /// The rows from `first` on that have this shape, and their values for a job with these `inputs`.
    pub fn evaluate<'a>(&'a self, first: usize, inputs: &'a [Cell], cx: &dyn Context) -> (Members<'a>, Vector<'a>) {
        let members = self.rows.partition_point(|row| (*row as usize) < first)..self.rows.len();
        let rows = &self.rows[members.clone()];
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else {
            return (Members::Listed(rows), Vector::Same(None));
        };
        let values = formula::evaluate(&self.formula, &SlotLeaves { shape: self, inputs, members }, rows.len(), cx);
        let run = *first as usize..*last as usize + 1;
        (if run.len() == rows.len() && !self.repeats { Members::Run(run) } else { Members::Listed(rows) }, values)
    }

    /// Roughly what an evaluation costs.
    pub fn variety(&self) -> usize {
        self.columns.iter().map(Column::distinct).max().unwrap_or(0)
    }
}

struct SlotLeaves<'a> {
    shape: &'a Shape,
    inputs: &'a [Cell],
    members: Range<usize>,
}

impl<'a> Leaves<'a> for SlotLeaves<'a> {
    fn constant(&self, number: &Value) -> Vector<'a> {
        let column = number.as_integer().and_then(|number| self.shape.columns.get(number as usize));
        column.map_or(Vector::Same(None), |column| column.vector(self.members.clone()))
    }

    fn other(&self, name: &Name) -> Vector<'a> {
        let mut inputs = self.shape.inputs.iter().zip(self.inputs);
        Vector::Same(inputs.find(|(input, _)| *input == name).and_then(|(_, cell)| cell.clone()))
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
    pub fn extend(&mut self, table: Table<'_>, formulas_of: impl Fn(&ListedSlot) -> Vec<Residual> + Sync) -> bool {
        let new_rows = table.after(self.covered);
        self.covered = new_rows.end;
        for first in new_rows.clone().step_by(BATCH) {
            let batch = first..new_rows.end.min(first + BATCH);
            let lift_all = |row: usize| {
                let formulas = table.slot_at(row).map(&formulas_of).unwrap_or_default();
                formulas.into_iter().map(lift).collect::<Vec<_>>()
            };
            let lifted: Vec<_> = batch.clone().into_par_iter().with_min_len(BATCH / 8).map(lift_all).collect();
            for (row, formulas) in batch.zip(lifted) {
                for (formula, constants) in formulas {
                    self.add(row, formula, constants);
                }
            }
        }
        !new_rows.is_empty()
    }

    fn add(&mut self, row: usize, formula: Residual, constants: Vec<Value>) {
        if self.all.len() >= MOST_SHAPES && !self.by_formula.contains_key(&formula) {
            return;
        }
        let number = *self.by_formula.entry(formula).or_insert_with_key(|formula| {
            let columns = constants.iter().map(|_| Column::default()).collect();
            let inputs = formula::names_read(formula);
            self.all.push(Shape { formula: formula.clone(), inputs, rows: Vec::new(), repeats: false, columns });
            self.all.len() - 1
        });
        let shape = &mut self.all[number];
        shape.repeats |= shape.rows.last() == Some(&(row as u32));
        shape.rows.push(row as u32);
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
