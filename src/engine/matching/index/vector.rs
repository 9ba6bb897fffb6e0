//! An expression's values over many slots at once.

use std::borrow::Cow;
use std::mem::ManuallyDrop;

use classad::Value;

/// A value, or `None` where only the plain evaluator can tell.
pub(super) type Cell = Option<Value>;

/// Integers up to this size are exact as `f64`.
pub(super) const EXACT_LIMIT: f64 = (1u64 << 53) as f64;

/// The type that all of a run of numbers have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NumberType {
    Boolean,
    Integer,
    Real,
}

impl NumberType {
    /// A cell as a number, if it is finite and loses nothing as an `f64`.
    pub fn of(cell: &Cell) -> Option<(Self, f64)> {
        match *cell.as_ref()? {
            Value::Boolean(truth) => Some((Self::Boolean, f64::from(u8::from(truth)))),
            Value::Integer(whole) if (whole as f64).abs() < EXACT_LIMIT => Some((Self::Integer, whole as f64)),
            Value::Real(real) if real.is_finite() => Some((Self::Real, real)),
            _ => None,
        }
    }

    fn cell(self, number: f64) -> Cell {
        Some(match self {
            Self::Boolean => Value::Boolean(number != 0.0),
            Self::Integer => Value::Integer(number as i64),
            Self::Real => Value::Real(number),
        })
    }
}

/// One cell for each of a run of rows.
#[derive(Debug, Clone)]
pub(super) enum Vector<'a> {
    /// The same in every row.
    Same(Cell),
    /// Row `i` holds `cells[codes[i]]`, so an operation is done once for each distinct input.
    Coded { codes: Cow<'a, [u32]>, cells: Cow<'a, [Cell]> },
    /// Numbers of one type, for loops that vectorise.
    Numbers(NumberType, Cow<'a, [f64]>),
}

impl<'a> Vector<'a> {
    /// Collapses to [`Self::Same`] if it can, which lets later operators skip their other operand.
    fn coded(codes: Cow<'a, [u32]>, mut cells: Vec<Cell>) -> Self {
        if cells.windows(2).all(|pair| pair[0] == pair[1]) {
            Self::Same(cells.pop().flatten())
        } else {
            Self::Coded { codes, cells: cells.into() }
        }
    }

    /// A cell for each row.
    pub fn from_cells(cells: Vec<Cell>) -> Self {
        Self::coded((0..cells.len() as u32).collect(), cells)
    }

    /// The cell that all rows have, if that is known.
    pub fn as_same(&self) -> Option<&Cell> {
        if let Self::Same(cell) = self { Some(cell) } else { None }
    }

    /// The rows as numbers of one type, if that is what they are.
    pub fn numbers(&self) -> Option<(NumberType, Cow<'_, [f64]>)> {
        match self {
            Self::Same(_) => None,
            Self::Numbers(kind, numbers) => Some((*kind, Cow::Borrowed(numbers))),
            Self::Coded { codes, cells } => {
                let (kind, _) = NumberType::of(cells.first()?)?;
                let number = |cell| NumberType::of(cell).filter(|(other, _)| *other == kind).map(|(_, number)| number);
                let distinct: Vec<f64> = cells.iter().map(number).collect::<Option<_>>()?;
                Some((kind, codes.iter().map(|code| distinct[*code as usize]).collect()))
            }
        }
    }

    /// Applies `convert` once to each distinct cell, and gives the results for `len` rows.
    pub fn to_vec<T: Clone>(&self, len: usize, convert: impl Fn(&Cell) -> T) -> Vec<T> {
        match self {
            Self::Same(cell) => vec![convert(cell); len],
            Self::Coded { codes, cells } => {
                let distinct: Vec<T> = cells.iter().map(convert).collect();
                codes.iter().map(|code| distinct[*code as usize].clone()).collect()
            }
            Self::Numbers(NumberType::Boolean, numbers) => {
                let [no, yes] = [false, true].map(|truth| convert(&Some(Value::Boolean(truth))));
                numbers.iter().map(|number| if *number != 0.0 { yes.clone() } else { no.clone() }).collect()
            }
            // Naming the type outside the loop lets the compiler do without the cells.
            Self::Numbers(NumberType::Real, numbers) => {
                numbers.iter().map(|number| convert(&ManuallyDrop::new(Some(Value::Real(*number))))).collect()
            }
            Self::Numbers(kind, numbers) => numbers.iter().map(|number| convert(&kind.cell(*number))).collect(),
        }
    }

    /// Codes and cells; no codes if all rows are the same.
    fn into_parts(self) -> (Option<Cow<'a, [u32]>>, Cow<'a, [Cell]>) {
        match self {
            Self::Same(cell) => (None, vec![cell].into()),
            Self::Coded { codes, cells } => (Some(codes), cells),
            Self::Numbers(kind @ NumberType::Boolean, numbers) => (
                Some(numbers.iter().map(|number| *number as u32).collect()),
                vec![kind.cell(0.0), kind.cell(1.0)].into(),
            ),
            Self::Numbers(kind, numbers) => {
                (Some((0..numbers.len() as u32).collect()), numbers.iter().map(|number| kind.cell(*number)).collect())
            }
        }
    }

    /// Applies `operation` across `operands`: once per combination of distinct cells, or per row if that is fewer.
    pub fn combine(operands: Vec<Self>, len: usize, operation: impl Fn(&[&Cell]) -> Cell) -> Self {
        if let Some(cells) = operands.iter().map(Self::as_same).collect::<Option<Vec<&Cell>>>() {
            return Self::Same(operation(&cells));
        }
        let (codes, cells): (Vec<_>, Vec<_>) = operands.into_iter().map(Self::into_parts).unzip();
        let combinations = cells.iter().fold(1usize, |product, cells| product.saturating_mul(cells.len()));
        let mut inputs: Vec<&Cell> = Vec::with_capacity(cells.len());
        if combinations > len {
            let results = (0..len).map(|row| {
                inputs.clear();
                let code = |codes: &Option<Cow<'_, [u32]>>| codes.as_ref().map_or(0, |codes| codes[row] as usize);
                inputs.extend(codes.iter().zip(&cells).map(|(codes, cells)| &cells[code(codes)]));
                operation(&inputs)
            });
            return Self::from_cells(results.collect());
        }
        let results = (0..combinations).map(|mut combination| {
            inputs.clear();
            for cells in &cells {
                inputs.push(&cells[combination % cells.len()]);
                combination /= cells.len();
            }
            operation(&inputs)
        });
        let results: Vec<Cell> = results.collect();
        // A combination's number has the first operand as its lowest digit.
        let digits =
            codes.into_iter().zip(&cells).rev().filter_map(|(codes, cells)| Some((codes?, cells.len() as u32)));
        let combined = digits.fold(None, |higher: Option<Cow<'a, [u32]>>, (codes, radix)| match higher {
            None => Some(codes),
            Some(higher) => Some(higher.iter().zip(codes.iter()).map(|(high, low)| high * radix + low).collect()),
        });
        Self::coded(combined.unwrap_or_default(), results)
    }
}
