//! One value for each row, stored by distinct value and, while they are all of one numeric type, as numbers too.

use std::borrow::Cow;

use foldhash::HashMap;

use super::rows::Members;
use super::vector::{Cell, NumberType, Vector};

/// An operation on a distinct cell costs about as much as on this many rows of numbers.
const ROWS_PER_CELL: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Column {
    len: usize,
    /// For each row, the place of its value in `cells`. Most columns have one value, and then this stays empty.
    codes: Vec<u32>,
    /// The distinct values.
    cells: Vec<Cell>,
    code_of: HashMap<Cell, u32>,
    numbers: Option<(NumberType, Vec<f64>)>,
}

impl Column {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn distinct(&self) -> usize {
        self.cells.len()
    }

    pub fn push(&mut self, cell: Cell) {
        let earlier = self.len;
        self.len += 1;
        match &self.cells[..] {
            [] => return self.cells.push(cell),
            [only] if *only == cell => return,
            [only] => {
                self.codes = vec![0; earlier];
                self.code_of.insert(only.clone(), 0);
                self.numbers = NumberType::of(only).map(|(kind, number)| (kind, vec![number; earlier]));
            }
            _ => {}
        }
        match (NumberType::of(&cell), &mut self.numbers) {
            (Some((kind, number)), Some((so_far, numbers))) if kind == *so_far => numbers.push(number),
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
    pub fn vector(&self, rows: &Members<'_>) -> Vector<'_> {
        if let [only] = &self.cells[..] {
            return Vector::Same(only.clone());
        }
        let cell = |code: &u32| self.cells[*code as usize].clone();
        match &self.numbers {
            Some((kind, numbers)) if rows.len() > 1 && self.cells.len() * ROWS_PER_CELL > rows.len() => {
                Vector::Numbers(*kind, select(numbers, rows))
            }
            _ => match select(&self.codes, rows) {
                codes if codes.len() == 1 => Vector::Same(cell(&codes[0])),
                codes if codes.len() < self.cells.len() => Vector::from_cells(codes.iter().map(cell).collect()),
                codes => Vector::Coded { codes, cells: Cow::Borrowed(&self.cells) },
            },
        }
    }
}

fn select<'a, T: Copy>(all: &'a [T], rows: &Members<'_>) -> Cow<'a, [T]> {
    match rows {
        Members::Run(rows) => Cow::Borrowed(&all[rows.clone()]),
        Members::Listed(rows) => rows.iter().map(|row| all[*row as usize]).collect(),
    }
}
