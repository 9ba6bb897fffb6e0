//! Laying out paragraphs and tables.

use std::fmt;

use crate::words::{printable, rounded};

/// Blocks of lines, with a blank line between them.
pub(super) struct Page {
    lines: Vec<String>,
    /// The reader has asked for the clauses that pass too.
    pub is_verbose: bool,
}

impl Page {
    pub fn new(sentence: &str, is_verbose: bool) -> Self {
        Self { lines: vec![sentence.to_owned()], is_verbose }
    }

    /// Begins a block.
    pub fn paragraph(&mut self, text: impl AsRef<str>) {
        self.lines.push(String::new());
        self.line(text);
    }

    pub fn line(&mut self, text: impl AsRef<str>) {
        self.lines.push(printable(text.as_ref()));
    }

    /// `alignment` has `<` or `>` for each column.
    pub fn table(&mut self, alignment: &str, rows: &[Vec<String>]) {
        let width =
            |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
        let columns: Vec<(char, usize)> =
            alignment.chars().zip((0..).map(|column| width(column).unwrap_or(0))).collect();
        for row in rows {
            let padded = |(cell, &(side, width)): (&String, &(char, usize))| {
                let room = " ".repeat(width - cell.chars().count());
                if side == '>' { format!("  {room}{cell}") } else { format!("  {cell}{room}") }
            };
            self.line(row.iter().zip(&columns).map(padded).collect::<String>().trim_end());
        }
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

pub(super) fn row<const N: usize>(cells: [&dyn fmt::Display; N]) -> Vec<String> {
    cells.iter().map(ToString::to_string).collect()
}

/// With at most two decimals.
pub(super) fn amount(number: f64) -> String {
    rounded(number, 2)
}
