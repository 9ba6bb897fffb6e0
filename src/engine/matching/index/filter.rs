//! The clauses of both `Requirements`, which rule rows out.

use classad::Residual;

use super::attributes::{Attributes, Job};
use super::excluded::{self, Clause, Effort, Excluded, fails};
use super::formula;
use super::memo::Memo;
use super::row_set::RowSet;
use super::rows::{Members, RowId, Table};
use super::shapes::{Shape, Shapes};
use crate::matching::ListedSlot;

const REMEMBERED_CLAUSES: usize = 1024;

/// One pass over a request's clauses.
pub(super) struct Narrowing<'a> {
    pub rows: &'a mut RowSet,
    pub effort: Effort,
    pub attributes: &'a mut Attributes,
    pub table: Table<'a>,
    /// Some row has failed a probe.
    pub has_failed: bool,
}

impl Narrowing<'_> {
    /// Whether no further clause need be looked at.
    pub fn is_done(&self) -> bool {
        self.rows.is_empty() || self.has_failed && matches!(self.effort, Effort::Refused(_))
    }
}

/// The clauses of jobs' `Requirements`.
#[derive(Debug)]
pub(super) struct JobClauses(Memo<Residual, Excluded>);

impl Default for JobClauses {
    fn default() -> Self {
        Self(Memo::keeping(REMEMBERED_CLAUSES))
    }
}

impl JobClauses {
    /// Removes rows that fail one of `clauses`.
    pub fn narrow(&mut self, pass: &mut Narrowing<'_>, clauses: &[Residual]) {
        for formula in clauses {
            if pass.is_done() {
                return;
            }
            let clause = JobClause { formula, attributes: pass.attributes, table: pass.table };
            pass.has_failed |= excluded::narrow(pass.rows, &mut self.0, clause, pass.effort, pass.table);
        }
    }
}

struct JobClause<'a> {
    formula: &'a Residual,
    attributes: &'a mut Attributes,
    table: Table<'a>,
}

impl Clause for JobClause<'_> {
    type Key = Residual;

    fn key(&self) -> &Residual {
        self.formula
    }

    fn formula(&self) -> &Residual {
        self.formula
    }

    fn variety(&mut self) -> usize {
        self.attributes.prepare(self.formula, self.table)
    }

    fn fails_on(&mut self, row: RowId) -> bool {
        self.attributes.evaluate(self.formula, &Members::only(row), self.table).to_vec(1, fails)[0]
    }

    fn complete(&mut self, excluded: &mut Excluded) {
        let rows = Members::Run(self.table.after(excluded.covered));
        let values = self.attributes.evaluate(self.formula, &rows, self.table);
        excluded.extend(rows, &values, self.table.len());
    }
}

/// The clauses of one expression of the slots.
#[derive(Debug, Default)]
pub(super) struct SlotClauses {
    shapes: Shapes,
    /// Parallel to the shapes.
    memos: Vec<Memo<Vec<Residual>, Excluded>>,
    cheapest_first: Vec<usize>,
    /// For remembered results, which all cost the same: those that last left no row come first.
    decisive_first: Vec<usize>,
}

impl SlotClauses {
    /// Takes in new rows. `formula_of` gives nothing for a slot that the expression does not concern.
    pub fn extend(&mut self, table: Table<'_>, formula_of: impl Fn(&ListedSlot) -> Option<Residual> + Sync) {
        if self.shapes.extend(table, |listed, _| formula_of(listed).map(formula::clauses).unwrap_or_default()) {
            let shapes = &self.shapes.all;
            self.memos.resize_with(shapes.len(), || Memo::keeping(REMEMBERED_CLAUSES));
            self.cheapest_first = (0..shapes.len()).collect();
            self.cheapest_first.sort_by_key(|number| shapes[*number].variety());
            self.decisive_first.extend(self.decisive_first.len()..shapes.len());
        }
    }

    /// Removes rows with a clause that `job` fails.
    pub fn narrow(&mut self, pass: &mut Narrowing<'_>, job: Job<'_>) {
        if pass.is_done() {
            return;
        }
        let is_remembered = pass.effort == Effort::Remembered;
        if !is_remembered {
            Memo::trim(&mut self.memos);
        }
        let mut inputs = Vec::new();
        let order = if is_remembered { &self.decisive_first } else { &self.cheapest_first };
        for (place, number) in order.iter().enumerate() {
            let shape = &self.shapes.all[*number];
            job.read(&shape.inputs, &mut inputs);
            let clause = SlotClause { shape, inputs: &inputs, attributes: pass.attributes, table: pass.table };
            pass.has_failed |= excluded::narrow(pass.rows, &mut self.memos[*number], clause, pass.effort, pass.table);
            if pass.is_done() {
                if is_remembered {
                    self.decisive_first[..=place].rotate_right(1);
                }
                return;
            }
        }
    }
}

struct SlotClause<'a> {
    shape: &'a Shape,
    inputs: &'a Vec<Residual>,
    attributes: &'a mut Attributes,
    table: Table<'a>,
}

impl Clause for SlotClause<'_> {
    type Key = Vec<Residual>;

    fn key(&self) -> &Vec<Residual> {
        self.inputs
    }

    fn formula(&self) -> &Residual {
        &self.shape.formula
    }

    fn variety(&mut self) -> usize {
        self.shape.variety()
    }

    fn fails_on(&mut self, row: RowId) -> bool {
        let members = self.shape.members_among(usize::from(row)..usize::from(row) + 1);
        let inputs = self.attributes.evaluate_each(self.inputs, &self.shape.rows_of(members.clone()), self.table);
        self.shape.evaluate(members.clone(), inputs, self.table.lasting).to_vec(members.len(), fails).contains(&true)
    }

    fn complete(&mut self, excluded: &mut Excluded) {
        let members = self.shape.members_among(self.table.after(excluded.covered));
        let rows = self.shape.rows_of(members.clone());
        let inputs = self.attributes.evaluate_each(self.inputs, &rows, self.table);
        match self.shape.evaluate(members, inputs, self.table.lasting) {
            values if excluded.covered == 0 && values.as_same().is_some_and(fails) => {
                excluded.rows = self.shape.row_set.clone();
            }
            values => excluded.extend(rows, &values, self.table.len()),
        }
    }
}
