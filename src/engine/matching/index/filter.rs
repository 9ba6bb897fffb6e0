//! Clauses as bit sets: the rows for which a clause is surely not true.

use classad::{Residual, Value};
use fixedbitset::FixedBitSet;

use super::attributes::{Attributes, Job};
use super::formula;
use super::memo::{Memo, MemoKey};
use super::rows::Table;
use super::shapes::{Members, Shapes};
use super::vector::{Cell, Vector};
use crate::matching::ListedSlot;

const REMEMBERED_CLAUSES: usize = 1024;

/// How much work to spend on narrowing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// Only what earlier requests have worked out. That is enough to reject most.
    Remembered,
    /// Every clause, until no row is left.
    Full,
}

/// One clause's result for one input.
#[derive(Debug, Default)]
struct Excluded {
    /// How many rows it has been worked out for, from the first.
    covered: usize,
    /// Those of them that fail the clause.
    rows: FixedBitSet,
}

impl Excluded {
    /// Adds the results for `rows`, which brings it up to all `total` rows.
    fn extend(&mut self, rows: Members<'_>, values: &Vector<'_>, total: usize) {
        let fails = |cell: &Cell| cell.as_ref().is_some_and(|value| Value::as_bool(value) != Some(true));
        self.covered = total;
        if matches!(values, Vector::Same(cell) if !fails(cell)) {
            return;
        }
        self.rows.grow(total);
        let words = self.rows.as_mut_slice();
        let bits = usize::BITS as usize;
        let failures = values.to_vec(rows.len(), |cell| u8::from(fails(cell)));
        // Neither loop has a branch that depends on the results, which could not be predicted.
        let mut set = |row: usize, failed: u8| words[row / bits] |= usize::from(failed) << (row % bits);
        match rows {
            Members::Listed(rows) => rows.iter().zip(failures).for_each(|(row, failed)| set(*row as usize, failed)),
            // Rows go in singly up to a multiple of 8, then eight at a time, and the last few singly again.
            Members::Run(rows) => {
                let (head, body) = failures.split_at((rows.start.next_multiple_of(8) - rows.start).min(rows.len()));
                let (bytes, tail) = body.as_chunks::<8>();
                let packed =
                    bytes.iter().map(|eight| (u64::from_le_bytes(*eight).wrapping_mul(GATHER_BITS) >> 56) as u8);
                rows.clone().zip(head).for_each(|(row, failed)| set(row, *failed));
                (rows.start + head.len()..).step_by(8).zip(packed).for_each(|(row, eight)| set(row, eight));
                (rows.end - tail.len()..).zip(tail).for_each(|(row, failed)| set(row, *failed));
            }
        }
    }
}

/// Multiplying eight bytes of 0 or 1 by this gathers them, in order, as the bits of the top byte.
const GATHER_BITS: u64 = 0x0102_0408_1020_4080;

/// The clauses of jobs' `Requirements`.
#[derive(Debug)]
pub(super) struct JobClauses(Memo<Residual, Excluded>);

impl Default for JobClauses {
    fn default() -> Self {
        Self(Memo::keeping(REMEMBERED_CLAUSES))
    }
}

impl JobClauses {
    /// Removes from `rows` those that fail one of `clauses`.
    pub fn narrow(
        &mut self,
        rows: &mut FixedBitSet,
        clauses: &[Residual],
        effort: Effort,
        attributes: &mut Attributes,
        table: Table<'_>,
    ) {
        for clause in clauses {
            if rows.is_clear() {
                return;
            }
            exclude(rows, &mut self.0, clause, effort, table, |excluded| {
                let new_rows = table.after(excluded.covered);
                excluded.extend(
                    Members::Run(new_rows.clone()),
                    &attributes.evaluate(clause, table, new_rows),
                    table.len(),
                );
            });
        }
    }
}

/// The clauses of one expression of the slots.
#[derive(Debug, Default)]
pub(super) struct SlotClauses {
    shapes: Shapes,
    /// Parallel to the shapes.
    memos: Vec<Memo<Vec<Cell>, Excluded>>,
    cheapest_first: Vec<usize>,
    /// For remembered results, which all cost the same: those that last left no row come first.
    decisive_first: Vec<usize>,
}

impl SlotClauses {
    /// Takes in new rows. `formula_of` gives nothing for a slot that the expression does not concern.
    pub fn extend(&mut self, table: Table<'_>, formula_of: impl Fn(&ListedSlot) -> Option<Residual> + Sync) {
        if self.shapes.extend(table, |listed| formula_of(listed).map(formula::clauses).unwrap_or_default()) {
            let shapes = &self.shapes.all;
            self.memos.resize_with(shapes.len(), || Memo::keeping(REMEMBERED_CLAUSES));
            self.cheapest_first = (0..shapes.len()).collect();
            self.cheapest_first.sort_by_key(|number| shapes[*number].variety());
            self.decisive_first.extend(self.decisive_first.len()..shapes.len());
        }
    }

    /// Removes from `rows` those with a clause that `job` fails.
    pub fn narrow(
        &mut self,
        rows: &mut FixedBitSet,
        job: Job<'_>,
        effort: Effort,
        attributes: &mut Attributes,
        table: Table<'_>,
    ) {
        if effort == Effort::Full {
            Memo::trim(&mut self.memos);
        }
        let mut inputs = Vec::new();
        let order = if effort == Effort::Full { &self.cheapest_first } else { &self.decisive_first };
        for (place, number) in order.iter().enumerate() {
            let shape = &self.shapes.all[*number];
            let memo = &mut self.memos[*number];
            inputs.clear();
            inputs.extend(shape.inputs.iter().map(|name| attributes.job_input(job, name, table)));
            exclude(rows, memo, &inputs, effort, table, |excluded| {
                let (members, values) = shape.evaluate(excluded.covered, &inputs, table.lasting);
                excluded.extend(members, &values, table.len());
            });
            if rows.is_clear() {
                if effort == Effort::Remembered {
                    self.decisive_first[..=place].rotate_right(1);
                }
                return;
            }
        }
    }
}

/// Removes from `rows` what `memo` excludes for `key`, first having `complete` it if the effort allows.
fn exclude<K: MemoKey>(
    rows: &mut FixedBitSet,
    memo: &mut Memo<K, Excluded>,
    key: &K,
    effort: Effort,
    table: Table<'_>,
    complete: impl FnOnce(&mut Excluded),
) {
    match memo.get(key) {
        Some(known) if effort == Effort::Remembered || known.covered == table.len() => {
            rows.difference_with(&known.rows)
        }
        _ if effort == Effort::Remembered => {}
        _ => {
            let excluded = memo.entry(key.clone(), table.len() / 8);
            complete(excluded);
            rows.difference_with(&excluded.rows);
        }
    }
}
