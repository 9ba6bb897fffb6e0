//! The job's side: slot attributes as columns, and a job's formulas evaluated down them.

use std::borrow::Cow;
use std::ops::Range;

use classad::{Ad, Context, Name, Residual, Value};
use foldhash::HashMap;

use super::column::Column;
use super::formula::{self, Leaves};
use super::rows::Table;
use super::vector::{Cell, Vector};
use crate::matching::ListedSlot;

/// Jobs may name ever new attributes. Beyond this many, the further ones are unknown and left to the judge.
const MOST_COLUMNS: usize = 1024;

/// A request's ad, with the context in which its own attributes are evaluated. Unlike the table's, that gives usage.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub ad: &'a Ad,
    pub cx: &'a dyn Context,
}

/// A column for each slot attribute that some job has read.
#[derive(Debug, Default)]
pub(super) struct Attributes(HashMap<Name, Column>);

impl Attributes {
    /// Whether it is time to start afresh, so that the next cycle has room for what is still read.
    pub fn is_crowded(&self) -> bool {
        self.0.len() > MOST_COLUMNS / 4
    }

    /// Evaluates a job's `formula` for `rows`.
    pub fn evaluate(&mut self, formula: &Residual, table: Table<'_>, rows: Range<usize>) -> Vector<'_> {
        for name in formula::names_read(formula) {
            if self.0.len() >= MOST_COLUMNS && !self.0.contains_key(&name) {
                continue;
            }
            let column = self.0.entry(name.clone()).or_default();
            for row in table.after(column.len()) {
                match table.slot_at(row) {
                    Some(listed) => column.push(cell_of(listed, &name, table.lasting)),
                    None => column.push_filler(),
                }
            }
        }
        formula::evaluate(formula, &JobLeaves { columns: &self.0, rows: rows.clone() }, rows.len(), table.lasting)
    }

    /// A job's attribute as every slot sees it; unknown if they might see it differently.
    pub fn job_input(&mut self, job: Job<'_>, name: &Name, table: Table<'_>) -> Cell {
        match residual_of(job.ad, name, job.cx) {
            Residual::Constant(value) => Some(value),
            // The default RequestMemory asks for MemoryUsage, which falls through to slots that all lack it.
            formula => match self.evaluate(&formula, table, table.after(0)) {
                Vector::Same(cell) => cell,
                _ => None,
            },
        }
    }
}

fn cell_of(listed: &ListedSlot, name: &Name, cx: &dyn Context) -> Cell {
    let is_plain =
        listed.ad.get(name).is_none_or(|attribute| attribute.is_constant()) && !listed.changes_each_cycle(name);
    let ad = if is_plain { Cow::Borrowed(&listed.ad) } else { listed.lasting_ad() };
    if let Residual::Constant(value) = residual_of(&ad, name, cx) { Some(value) } else { None }
}

/// What is left of the attribute `name` once its own ad is known.
pub(super) fn residual_of(ad: &Ad, name: &Name, cx: &dyn Context) -> Residual {
    let Some(attribute) = ad.get(name) else { return Residual::Constant(Value::Undefined) };
    match attribute.expr().as_literal() {
        Some(value) => Residual::Constant(value.clone()),
        // Going through the name, not the text, lets an attribute that refers to itself be seen as a cycle.
        None => classad::specialize(&classad::Expr::reference(name.clone()), ad, cx),
    }
}

struct JobLeaves<'a> {
    columns: &'a HashMap<Name, Column>,
    rows: Range<usize>,
}

impl<'a> Leaves<'a> for JobLeaves<'a> {
    fn constant(&self, value: &Value) -> Vector<'a> {
        Vector::Same(Some(value.clone()))
    }

    fn other(&self, name: &Name) -> Vector<'a> {
        self.columns.get(name).map_or(Vector::Same(None), |column| column.vector(self.rows.clone()))
    }
}

#[cfg(test)]
mod tests {
    use classad::At;

    use super::*;

    #[test]
    fn jobs_cannot_make_columns_without_end() {
        let mut attributes = Attributes::default();
        let rows = Default::default();
        for number in 0..2 * MOST_COLUMNS {
            let formula = Residual::Other(format!("Key{number}").into());
            attributes.evaluate(&formula, Table { rows: &rows, slots: &Default::default(), lasting: &At(0) }, 0..0);
        }
        assert_eq!((attributes.0.len(), attributes.is_crowded()), (MOST_COLUMNS, true));
    }
}
