//! One value for each row, stored by distinct value and, while they are all of one numeric type, as numbers too.

use std::ops::Range;

use foldhash::HashMap;

use super::vector::{Cell, NumberType, Vector};

/// An operation on a distinct cell costs about as much as on this many rows of numbers.
const ROWS_PER_CELL: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Column {
    /// For each row, the place of its value in `cells`.
    codes: Vec<u32>,
    /// The distinct values.
    cells: Vec<Cell>,
    code_of: HashMap<Cell, u32>,
    numbers: Option<(NumberType, Vec<f64>)>,
}

impl Column {
    pub fn len(&self) -> usize {
        self.codes.len()
    }

    pub fn distinct(&self) -> usize {
        self.cells.len()
    }

    pub fn push(&mut self, cell: Cell) {
        match (NumberType::of(&cell), &mut self.numbers) {
            (Some((kind, number)), Some((so_far, numbers))) if kind == *so_far => numbers.push(number),
            (Some((kind, number)), None) if self.codes.is_empty() => self.numbers = Some((kind, vec![number])),
            _ => self.numbers = None,
        }
        let code = *self.code_of.entry(cell).or_insert_with_key(|cell| {
            self.cells.push(cell.clone());
            self.cells.len() as u32 - 1
        });
        self.codes.push(code);
    }

    /// Adds an outdated row, which nobody reads. It repeats a value, since each distinct one costs time.
    pub fn push_filler(&mut self) {
        self.push(self.cells.first().cloned().flatten());
    }

    /// The given rows, in the form that is cheapest to compute with.
    pub fn vector(&self, rows: Range<usize>) -> Vector<'_> {
        let codes = &self.codes[rows.clone()];
        match (&self.cells[..], &self.numbers) {
            ([only], _) => Vector::Same(only.clone()),
            (cells, Some((kind, numbers))) if cells.len() * ROWS_PER_CELL > codes.len() => {
                Vector::Numbers(*kind, numbers[rows].into())
            }
            (cells, _) if cells.len() > codes.len() => {
                Vector::from_cells(codes.iter().map(|code| cells[*code as usize].clone()).collect())
            }
            (cells, _) => Vector::Coded { codes: codes.into(), cells: cells.into() },
        }
    }
}
