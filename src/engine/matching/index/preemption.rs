//! `PREEMPTION_REQUIREMENTS` over all claims, for one cycle.
//!
//! It usually reads priorities or usage, so its inputs change with every submitter or match, and remembered results
//! would be of no use. But claims with the same occupant mostly leave the same formula, and form a *class*. Each class
//! is evaluated once for a request, and only the rows of a class whose result has changed are touched.

use classad::{Ad, Context, Expr, Residual, Value};
use foldhash::HashMap;
use rayon::prelude::*;

use super::attributes::{Attributes, Job};
use super::row_set::RowSet;
use super::rows::{Members, RowId, Table};
use super::shapes::Shapes;
use super::stand_ins;
use super::vector::Vector;
use crate::matching::tiers::PARALLEL_SHARE;

#[derive(Debug, Default)]
pub(super) struct PreemptionPolicy {
    /// Their members are classes, not rows.
    shapes: Shapes,
    /// Parallel to the shapes: what each was last evaluated for, unless rows have been added since.
    last_inputs: Vec<Option<Vec<Residual>>>,
    class_of: HashMap<Residual, usize>,
    classes: Vec<Class>,
    verdicts: Verdicts,
}

#[derive(Debug, Default)]
struct Class {
    /// A row has one claim, unless it stands for a partitionable slot with all its dynamic slots.
    rows: Vec<RowId>,
    /// `None` where only the plain evaluator can tell.
    holds: Option<bool>,
}

/// What the expression says of each row's claims.
#[derive(Debug, Default)]
pub struct Verdicts {
    /// The rows with a claim for which it is true.
    pub holding: RowSet,
    /// Those, and the rows with a claim for which it may be.
    pub possible: RowSet,
    counts: Vec<Counts>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Counts {
    holding: i32,
    possible: i32,
}

impl Verdicts {
    /// Counts one of a row's claims in, or with a `change` of -1 out.
    fn count(&mut self, row: RowId, holds: Option<bool>, change: i32) {
        let counts = &mut self.counts[usize::from(row)];
        counts.holding += if holds == Some(true) { change } else { 0 };
        counts.possible += if holds == Some(false) { 0 } else { change };
        self.holding.set(row, counts.holding > 0);
        self.possible.set(row, counts.possible > 0);
    }
}

impl PreemptionPolicy {
    /// Takes in new rows. `claims_of` gives the ads in which `expr` is evaluated for a row. `cx` gives no usage.
    pub fn extend<'a>(
        &mut self,
        expr: &Expr,
        table: Table<'_>,
        cx: &dyn Context,
        claims_of: impl Fn(RowId) -> Vec<&'a Ad> + Sync,
    ) {
        let new_rows = table.after(self.verdicts.counts.len());
        if new_rows.is_empty() {
            return;
        }
        self.verdicts.counts.resize(table.len(), Counts::default());
        let formulas_of = |row: usize| {
            let claims = claims_of(row.into()).into_iter();
            claims.map(move |claim| (row, stand_ins::with_usage(expr, claim, cx)))
        };
        let rows = new_rows.into_par_iter().with_min_len(PARALLEL_SHARE);
        for (row, formula) in rows.flat_map_iter(formulas_of).collect::<Vec<_>>() {
            let number = *self.class_of.entry(formula).or_insert_with_key(|formula| {
                self.shapes.add(self.classes.len(), formula.clone());
                self.classes.push(Class::default());
                self.classes.len() - 1
            });
            let class = &mut self.classes[number];
            class.rows.push(row.into());
            self.verdicts.count(row.into(), class.holds, 1);
        }
        self.last_inputs = vec![None; self.shapes.all.len()];
    }

    /// The verdicts for `job`, with usage as it stands.
    pub fn verdicts(&mut self, job: Job<'_>, attributes: &mut Attributes, table: Table<'_>) -> &Verdicts {
        let mut inputs = Vec::new();
        for (shape, last_inputs) in self.shapes.all.iter().zip(&mut self.last_inputs) {
            job.read(&shape.inputs, &mut inputs);
            if !shape.reads_usage() && last_inputs.as_ref() == Some(&inputs) {
                continue;
            }
            // An input that differs from row to row has no one value for a class.
            let by_row = attributes.evaluate_each(&inputs, &Members::Run(table.after(0)), table);
            let by_class = by_row.iter().map(|values| Vector::Same(values.as_same().cloned().flatten())).collect();
            let members = shape.members_among(0..self.classes.len());
            let cx = if shape.reads_usage() { job.cx } else { table.lasting };
            let values = shape.evaluate(members.clone(), by_class, cx);
            let results =
                values.to_vec(members.len(), |cell| cell.as_ref().map(|value| *value == Value::Boolean(true)));
            for (number, holds) in shape.rows()[members].iter().zip(results) {
                let class = &mut self.classes[*number as usize];
                let before = std::mem::replace(&mut class.holds, holds);
                if before != holds {
                    for row in &class.rows {
                        self.verdicts.count(*row, before, -1);
                        self.verdicts.count(*row, holds, 1);
                    }
                }
            }
            *last_inputs = Some(inputs.clone());
        }
        &self.verdicts
    }
}
