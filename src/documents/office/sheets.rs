//! A workbook: each sheet under its name, with its titles apart from its tables.

use anydoc::model::{Block, Document, inlines_to_plain_text};

use super::page_edges;
use super::render::cells;
use crate::grid::{Grid, heads_figures, is_blank};
use crate::marks::Mark;
use crate::plain_line;

#[derive(Default)]
pub struct Sheet {
    pub name: String,
    pub is_hidden: bool,
    /// What is printed above and below it.
    pub edges: Vec<String>,
    /// Each with its cell's row and column. If there are any, the table begins at A1.
    pub notes: Vec<((usize, usize), Note)>,
}

pub enum Note {
    Comment(String),
    Struck,
}

pub fn render(document: Document, sheets: &[Sheet]) -> String {
    let mut blocks = Vec::new();
    // anydoc names no sheet that is the only one.
    let mut name = sheets.first().map_or("1".to_owned(), |sheet| sheet.name.clone());
    for block in document.blocks {
        let table = match block {
            Block::Table(table) => table,
            Block::Heading { content, .. } => {
                name = inlines_to_plain_text(&content);
                continue;
            }
            _ => continue,
        };
        let sheet = sheets.iter().find(|sheet| sheet.name == name);
        let hidden = if sheet.is_some_and(|it| it.is_hidden) { " (hidden)" } else { "" };
        blocks.push(Mark::Place.around(&format!("sheet {name}{hidden}")));
        blocks.push(format!("## {name}"));
        let edges = sheet.iter().flat_map(|it| it.edges.clone());
        blocks.push(page_edges("Page header or footer", edges).trim_end().to_owned());
        let mut rows = cells(&table);
        let mut strays = Vec::new();
        for ((row, column), note) in sheet.iter().flat_map(|sheet| &sheet.notes) {
            match (rows.get_mut(*row).and_then(|row| row.get_mut(*column)), note) {
                (Some(cell), Note::Struck) => *cell = Mark::Struck.around(cell),
                (Some(cell), Note::Comment(text)) => *cell += text,
                (None, Note::Comment(text)) => strays.push(text.trim().to_owned()),
                (None, Note::Struck) => {}
            }
        }
        blocks.extend(tables(&rows).into_iter().flat_map(with_titles).chain(strays));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

/// The one text of a row that has no other, as a title does.
fn lone_text(row: &[String]) -> Option<&str> {
    let mut filled = row.iter().filter(|cell| !is_blank(cell));
    let first = filled.next().map_or("", |it| it);
    filled.all(|other| other == first).then_some(first)
}

/// Another table begins after an empty row, if headings follow that.
fn tables(rows: &[Vec<String>]) -> Vec<&[Vec<String>]> {
    let mut tables = Vec::new();
    let mut start = 0;
    let mut gap = None;
    for (at, row) in rows.iter().enumerate() {
        match lone_text(row) {
            Some("") => gap = gap.or(Some(at)),
            Some(_) => {}
            None => {
                if let Some(gap) = gap.take().filter(|_| heads_figures(row, &rows[at + 1..])) {
                    tables.push(&rows[start..gap]);
                    start = gap;
                }
            }
        }
    }
    tables.push(&rows[start..]);
    tables
}

fn with_titles(rows: &[Vec<String>]) -> Vec<String> {
    let column = |row: &Vec<String>| row.iter().position(|cell| !is_blank(cell));
    let left = rows.iter().filter_map(column).min();
    // A lone text further right heads the columns below it.
    let is_title = |row: &&Vec<String>| {
        lone_text(row).is_some() && column(row).is_none_or(|at| Some(at) == left)
    };
    let (titles, table) = rows.split_at(rows.iter().take_while(is_title).count());
    let titles = titles.iter().filter_map(|row| lone_text(row)).filter(|it| !it.is_empty());
    let titles = titles.map(plain_line).collect::<Vec<_>>().join("\n");
    let (facts, table) = table.split_at(facts_above(table));
    let facts = Grid { rows: facts.to_vec(), header_rows: 0 };
    vec![titles, facts.to_markdown(), Grid::with_guessed_header(table.to_vec(), true).to_markdown()]
}

/// How many rows are only a label and its value, above the headings of a wider table.
fn facts_above(rows: &[Vec<String>]) -> usize {
    let count = rows.iter().take_while(|row| row.iter().skip(2).all(|cell| is_blank(cell))).count();
    let are_headings =
        |row: &Vec<String>| !is_blank(&row[0]) && heads_figures(row, &rows[count + 1..]);
    if rows.get(count).is_some_and(are_headings) { count } else { 0 }
}

/// Excel's page header or footer without its codes, such as `&C` for the centre.
pub fn edge_text(coded: &str) -> String {
    let plain = |part: &str| {
        let mut parts = part.split('&');
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |text, part| {
            let rest = match part.chars().next() {
                Some('"') => part.splitn(3, '"').nth(2),
                Some('K') => part.get(7..),
                Some('0'..='9') => Some(part.trim_start_matches(|it: char| it.is_ascii_digit())),
                _ => part.get(1..),
            };
            format!("{text} {}", rest.unwrap_or_default())
        })
    };
    coded.split("&&").map(plain).collect::<Vec<_>>().join("&")
}

/// A number format with a minus sign, if it shows that a number is negative only by its colour.
pub fn with_sign(format: &str) -> Option<String> {
    let (positive, rest) = format.split_once(';')?;
    let (colour, rest) = rest.strip_prefix('[')?.split_once(']')?;
    let is_colour = colour.chars().all(char::is_alphanumeric);
    (is_colour && rest.split(';').next() == Some(positive)).then(|| format!("{positive};-{rest}"))
}
