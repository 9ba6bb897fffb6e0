//! Tables for people.

use std::io::{self, Write};

/// Prints the rows in columns, and a blank line; or nothing if there are no rows. Control characters are escaped.
pub fn print_table(headings: &[&str], rows: Vec<Vec<String>>, out: &mut dyn Write) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut lines: Vec<Vec<String>> = vec![headings.iter().map(|heading| escaped(heading)).collect()];
    lines.extend(rows.iter().map(|row| row.iter().map(|cell| escaped(cell)).collect()));
    let cells = |column: usize| lines.iter().filter_map(move |line| line.get(column));
    let width = |column| cells(column).map(|cell| cell.chars().count()).max().unwrap_or(0).min(80);
    let widths: Vec<usize> = (0..headings.len()).map(width).collect();
    for line in &lines {
        let cells: Vec<String> = line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    writeln!(out)
}

/// Names come from users, and must not steer the terminal. A value of several lines shows its `\n`.
pub fn escaped(text: &str) -> String {
    text.chars()
        .map(|each| if each.is_control() { each.escape_default().collect() } else { String::from(each) })
        .collect()
}

#[cfg(test)]
#[path = "../../tests/unit/cli/table.rs"]
mod tests;
