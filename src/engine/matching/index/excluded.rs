//! One clause's result for one input, as the set of rows for which the clause is surely not true.
//!
//! Many an input, such as a job's own `RequestDisk`, comes up once and rules out nothing that the job would get. So a
//! clause is at first only *probed*: evaluated for one row. It runs down the whole column once its probes in this
//! cycle have cost about as much as that would.

use classad::{Residual, Value};

use super::formula;
use super::memo::{Memo, MemoKey};
use super::row_set::RowSet;
use super::rows::{Members, RowId, Table};
use super::vector::{Cell, Vector};

// Costs are counted in rows of a column of numbers.
const COST_OF_PROBE: usize = 256;
/// A row that fails its probe may have been ranked and judged for nothing.
const COST_OF_FAILED_PROBE: usize = 4096;
pub(super) const COST_OF_RANKING: usize = 8;
pub(super) const COST_OF_JUDGING: usize = 1024;
/// For each distinct value, besides the reading of the arguments.
const COST_OF_CALL: usize = 64;

/// How much work to spend on narrowing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// Only what earlier requests have worked out. That is enough to reject most.
    Remembered,
    /// Each clause is probed on the first row that is left, until one passes.
    FirstRows,
    /// A clause runs down the whole column if that is cheaper than spending this much on each row that is left.
    Saving(usize),
    /// Each clause is probed on this row, which the judge has refused, until one fails.
    Refused(RowId),
}

/// A clause with its input, ready to be evaluated.
pub(super) trait Clause {
    type Key: MemoKey;

    /// What its results are remembered by.
    fn key(&self) -> &Self::Key;
    fn formula(&self) -> &Residual;
    /// The most distinct values among the columns that it reads.
    fn variety(&mut self) -> usize;
    fn fails_on(&mut self, row: RowId) -> bool;
    /// Adds the rows that `excluded` does not cover yet.
    fn complete(&mut self, excluded: &mut Excluded);
}

#[derive(Debug, Default)]
pub(super) struct Excluded {
    /// How many rows it has been worked out for, from the first.
    pub covered: usize,
    /// Those of them that fail the clause.
    pub rows: RowSet,
    /// What its probes have cost since then, in the cycle `probed_in`.
    spent: usize,
    probed_in: usize,
}

/// Whether a clause with this value is surely not true.
pub(super) fn fails(cell: &Cell) -> bool {
    cell.as_ref().is_some_and(|value| Value::as_bool(value) != Some(true))
}

/// Removes from `rows` some of those that fail `clause`, and tells whether a probe has failed.
pub(super) fn narrow<C: Clause>(
    rows: &mut RowSet,
    memo: &mut Memo<C::Key, Excluded>,
    mut clause: C,
    effort: Effort,
    table: Table<'_>,
) -> bool {
    let excluded = match memo.get(clause.key()) {
        Some(known) if effort == Effort::Remembered => {
            rows.remove_all(&known.rows);
            return false;
        }
        None if effort == Effort::Remembered => return false,
        Some(known) if known.covered == table.len() => {
            // It may have been completed for the slots with a consumption policy, and these be the others.
            let explains_refusal = matches!(effort, Effort::Refused(row) if known.rows.contains(row));
            if explains_refusal {
                rows.remove_all(&known.rows);
            }
            return explains_refusal;
        }
        Some(known) => known,
        None => memo.entry(clause.key().clone(), table.len() / 8),
    };
    if std::mem::replace(&mut excluded.probed_in, table.rows.cycle) != table.rows.cycle {
        excluded.spent = 0;
    }
    let price = price_of_column(&mut clause, table.len() - excluded.covered);
    excluded.spent += if let Effort::Saving(for_each_row) = effort { rows.len() * for_each_row } else { COST_OF_PROBE };
    let mut has_failed = false;
    while excluded.spent < price {
        let row = match effort {
            Effort::Refused(row) => Some(row).filter(|_| !has_failed),
            Effort::FirstRows => rows.first(),
            Effort::Remembered | Effort::Saving(_) => None,
        };
        let Some(row) = row.filter(|row| usize::from(*row) >= excluded.covered && clause.fails_on(*row)) else {
            return has_failed;
        };
        has_failed = true;
        excluded.spent += COST_OF_FAILED_PROBE;
        rows.remove(row);
    }
    clause.complete(excluded);
    excluded.covered = table.len();
    excluded.spent = 0;
    rows.remove_all(&excluded.rows);
    has_failed || matches!(effort, Effort::Refused(row) if excluded.rows.contains(row))
}

fn price_of_column(clause: &mut impl Clause, rows: usize) -> usize {
    match formula::count_calls(clause.formula()) {
        0 => rows,
        _ => rows + rows.min(clause.variety()) * (COST_OF_CALL + clause.key().bytes() / 8),
    }
}

impl Excluded {
    /// Adds the results for some `rows`, of `total` in all.
    pub fn extend(&mut self, rows: Members<'_>, values: &Vector<'_>, total: usize) {
        if values.as_same().is_some_and(|cell| !fails(cell)) {
            return;
        }
        self.rows.0.grow(total);
        let words = self.rows.0.as_mut_slice();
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
