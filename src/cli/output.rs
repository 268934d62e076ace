//! Printing. A closed pipe is an error like any other, not a panic.

use std::fmt::Display;
use std::io::{self, Write};

use super::progress;
use crate::error::Result;
use crate::sources::Health;
use crate::wording::{is_unsafe, printable};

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
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        line(cells.collect::<Vec<_>>().join("  ").trim_end())
    })
}

pub fn json(value: &serde_json::Value) -> Result<()> {
    line(escaped_json(&format!("{value:#}")))
}

/// The same JSON, with escapes for all that could steer a terminal.
pub fn escaped_json(json: &str) -> String {
    let escape = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escape).collect()
}

pub fn report_failed(sources: Vec<Health>) {
    for source in sources {
        if let Some(error) = source.error {
            complain(format_args!("the source {} failed: {error}", source.name));
        }
    }
}
