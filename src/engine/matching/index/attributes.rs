//! The job's side: slot attributes as columns, and a job's formulas evaluated down them.

use std::borrow::Cow;

use classad::{Ad, Context, Expr, Name, RecordCall, Residual, Value};
use foldhash::HashMap;

use super::column::Column;
use super::devices::Kinds;
use super::formula::{self, Leaves};
use super::rows::{Members, Table};
use super::stand_ins::{self, Draws};
use super::vector::{Cell, Vector};
use crate::matching::ListedSlot;

/// Jobs may name ever new attributes. Beyond this many, the further ones are unknown and left to the judge.
const MOST_COLUMNS: usize = 1024;
/// The same for the sets of devices' properties that they ask about.
const MOST_RECORD_CALLS: usize = 64;

/// A request's ad, with the context in which its own attributes are evaluated. Unlike the table's, that gives usage.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub ad: &'a Ad,
    pub cx: &'a dyn Context,
}

impl Job<'_> {
    /// The job's attributes as the slots' formulas read them. Most are constants, but one may read the slot in turn.
    pub fn read(&self, names: &[Name], inputs: &mut Vec<Residual>) {
        let input = |name: &Name| match stand_ins::is_draw(name) {
            true => Residual::Other(name.clone()),
            false => residual_of(self.ad, name, self.cx),
        };
        inputs.clear();
        inputs.extend(names.iter().map(input));
    }
}

/// A column for each slot attribute that some job has read.
#[derive(Debug, Default)]
pub(super) struct Attributes {
    columns: HashMap<Name, Column>,
    kinds: HashMap<RecordCall, Kinds>,
}

impl Attributes {
    /// Whether it is time to start afresh, so that the next cycle has room for what is still read.
    pub fn is_crowded(&self) -> bool {
        self.columns.len() > MOST_COLUMNS / 4 || self.kinds.len() > MOST_RECORD_CALLS / 2
    }

    /// Forgets the rows' random numbers, and tells whether there were any.
    pub fn forget_draws(&mut self) -> bool {
        self.columns.extract_if(|name, _| stand_ins::is_draw(name)).count() > 0
    }

    /// What is left of one of the job's expressions. `draws` is for a rank.
    pub fn specialize(&mut self, expr: &Expr, job: Job<'_>, mut draws: Option<Draws>, table: Table<'_>) -> Residual {
        classad::specialize_with(expr, job.ad, job.cx, &mut |call| {
            let draw = draws.as_mut().and_then(|draws| draws.stand_in(call, job.ad, job.cx));
            draw.or_else(|| self.by_kind_of_slot(call, job.ad, table))
        })
    }

    fn by_kind_of_slot(&mut self, call: &Expr, job: &Ad, table: Table<'_>) -> Option<Residual> {
        let reads = RecordCall::of(call, job)?;
        let count = self.kinds.len();
        if count >= MOST_RECORD_CALLS && !self.kinds.contains_key(&reads) {
            return None;
        }
        let kinds = self.kinds.entry(reads.clone()).or_insert_with(|| Kinds::new(count));
        kinds.extend(&reads, self.columns.entry(kinds.column.clone()).or_default(), table);
        kinds.stand_in(call, &reads, job, table.lasting)
    }

    /// Fills the columns that a job's `formula` reads. Returns the most distinct values that one of them has.
    pub fn prepare(&mut self, formula: &Residual, table: Table<'_>) -> usize {
        let mut variety = 0;
        for name in formula::names_read(formula) {
            if self.columns.len() >= MOST_COLUMNS && !self.columns.contains_key(&name) {
                continue;
            }
            let column = self.columns.entry(name.clone()).or_default();
            for row in table.after(column.len()) {
                match table.slot_at(row) {
                    Some(_) if stand_ins::is_draw(&name) => column.push(Some(fastrand::f64().into())),
                    Some(listed) => column.push(cell_of(listed, &name, table.lasting)),
                    None => column.push_filler(),
                }
            }
            variety = variety.max(column.distinct());
        }
        variety
    }

    /// Evaluates a job's `formula` for `rows`.
    pub fn evaluate(&mut self, formula: &Residual, rows: &Members<'_>, table: Table<'_>) -> Vector<'_> {
        self.prepare(formula, table);
        self.evaluate_prepared(formula, rows, table)
    }

    /// The same for each of `formulas`.
    pub fn evaluate_each(&mut self, formulas: &[Residual], rows: &Members<'_>, table: Table<'_>) -> Vec<Vector<'_>> {
        for formula in formulas {
            self.prepare(formula, table);
        }
        formulas.iter().map(|formula| self.evaluate_prepared(formula, rows, table)).collect()
    }

    fn evaluate_prepared(&self, formula: &Residual, rows: &Members<'_>, table: Table<'_>) -> Vector<'_> {
        match formula {
            Residual::Constant(value) => Vector::Same(Some(value.clone())),
            _ => formula::evaluate(formula, &JobLeaves { columns: &self.columns, rows }, rows.len(), table.lasting),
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
        None => classad::specialize(&Expr::reference(name.clone()), ad, cx),
    }
}

struct JobLeaves<'a, 'r> {
    columns: &'a HashMap<Name, Column>,
    rows: &'r Members<'r>,
}

impl<'a> Leaves<'a> for JobLeaves<'a, '_> {
    fn constant(&self, value: &Value) -> Vector<'a> {
        Vector::Same(Some(value.clone()))
    }

    fn other(&self, name: &Name) -> Vector<'a> {
        self.columns.get(name).map_or(Vector::Same(None), |column| column.vector(self.rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matching::{Environment, ExpressionSettings};

    #[test]
    fn jobs_cannot_make_columns_without_end() {
        let mut attributes = Attributes::default();
        let rows = Default::default();
        let settings = ExpressionSettings::default();
        let lasting = &Environment::new(0, &settings, None);
        for number in 0..2 * MOST_COLUMNS {
            let formula = Residual::Other(format!("Key{number}").into());
            attributes.prepare(&formula, Table { rows: &rows, slots: &Default::default(), lasting });
        }
        assert_eq!((attributes.columns.len(), attributes.is_crowded()), (MOST_COLUMNS, true));
    }
}
