//! Printing. A closed pipe is an error like any other, not a panic.

use std::fmt::Display;
use std::io::{self, Write};

use super::progress;
use ctxfs_core::error::Result;
use ctxfs_core::wording::{is_unsafe, printable};

pub fn write(bytes: &[u8]) -> Result<()> {
    progress::clear();
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes)?;
    Ok(stdout.flush()?)
}

/// One line, without anything that could steer a terminal.
pub fn line(text: impl Display) -> Result<()> {
    write(printable(&format!("{text}\n")).as_bytes())
}

pub fn complain(text: impl Display) {
    progress::clear();
    let _ = writeln!(io::stderr(), "ctxfs: {}", printable(&text.to_string()));
}

/// Asks on the terminal. Anything but a yes is a no.
pub fn confirm(question: &str) -> Result<bool> {
    write(format!("{question} [y/N] ").as_bytes())?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Rows with their columns lined up.
pub fn table<const N: usize>(rows: &[[String; N]]) -> Result<()> {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    rows.iter().try_for_each(|row| line(padded(row, &widths)))
}

/// A width in `format!` would panic above 65,535, and a cell may hold a server's words.
fn padded(row: &[String], widths: &[usize]) -> String {
    let cells = row.iter().zip(widths);
    let cells = cells.map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()));
    cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
}

pub fn json(value: &serde_json::Value) -> Result<()> {
    line(escaped_json(&format!("{value:#}")))
}

/// The same JSON, with escapes for all that could steer a terminal.
pub fn escaped_json(json: &str) -> String {
    let escape = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_may_be_of_any_width() {
        assert_eq!(padded(&["é".into(), "b".into()], &[3, 70_000]), "é    b");
    }
}
