//! anydoc's model of a document as Markdown. Its own writer escapes punctuation, which `grep` would
//! then miss, and leaves empty the places that a cell spans.

use anydoc::model::{
    Block, CellSlot, Document, Inline, LinkTarget, List, Table, TableKind, checkbox_text,
};

use crate::grid::{Grid, spanned};
use crate::marks::Mark;
use crate::{fenced, plain_line};

pub fn document(document: &Document) -> String {
    let notes = document
        .notes
        .iter()
        .map(|note| format!("\n\n[^{}]: {}", note.id, blocks(&note.blocks).replace("\n\n", " ")));
    blocks(&document.blocks) + &notes.collect::<String>()
}

/// anydoc gives a slide's notes as a quotation.
pub fn slides(document: &Document) -> String {
    let each = document.blocks.iter().map(|it| match it {
        Block::BlockQuote(notes) => indented(&format!("Notes: {}", blocks(notes)), "> ", "> "),
        other => block(other),
    });
    joined(each, "\n\n")
}

fn joined(parts: impl Iterator<Item = String>, between: &str) -> String {
    parts.filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join(between)
}

fn blocks(blocks: &[Block]) -> String {
    joined(blocks.iter().map(block), "\n\n")
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading { level, content, .. } => match inlines(content).replace('\n', " ").trim() {
            text if text.is_empty() || text.starts_with(Mark::Place.open()) => text.to_owned(),
            text => format!("{} {text}", "#".repeat(usize::from(*level).clamp(1, 6))),
        },
        Block::Paragraph(content) => {
            joined(inlines(content).lines().map(|it| plain_line(it.trim())), "\n")
        }
        Block::List(items) => list(items),
        Block::Table(cells) => table(cells),
        Block::BlockQuote(quoted) => indented(&blocks(quoted), "> ", "> "),
        Block::CodeBlock { lang, text } => fenced(lang.as_deref().unwrap_or(""), text),
        Block::Rule => "---".to_owned(),
        Block::Math(formula) => format!("$${formula}$$"),
    }
}

fn indented(text: &str, first: &str, others: &str) -> String {
    let starts = [first].into_iter().chain(std::iter::repeat(others));
    let lines =
        text.lines().zip(starts).map(|(line, start)| [start, line].concat().trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}

fn list(list: &List) -> String {
    let items = list.items.iter().zip(0..).map(|(item, at)| {
        let usual = || list.marker.label(list.start.saturating_add(at));
        let label = item.marker_label.clone().unwrap_or_else(usual) + " ";
        let text = joined(item.blocks.iter().map(block), "\n");
        indented(&text, &label, &" ".repeat(label.chars().count()))
    });
    joined(items, "\n")
}

fn table(table: &Table) -> String {
    if table.kind == TableKind::Layout || table.grid.iter().all(|row| row.len() == 1) {
        let contents = table.grid.iter().flatten().filter_map(|slot| match slot {
            CellSlot::Origin(cell) => Some(blocks(&cell.blocks)),
            CellSlot::Covered { .. } => None,
        });
        if table.grid.iter().all(|row| row.len() == 1) || table.grid.len() == 1 {
            return joined(contents, "\n\n");
        }
    }
    match table.header_rows {
        0 | 1 => {
            let grid = Grid::with_guessed_header(cells(table), false);
            Grid { header_rows: grid.header_rows.max(table.header_rows), ..grid }
        }
        header_rows => Grid { rows: cells(table), header_rows },
    }
    .to_markdown()
}

/// The text at each place of a table.
pub fn cells(table: &Table) -> Vec<Vec<String>> {
    let text = |slot: &CellSlot| {
        let origin = match slot {
            CellSlot::Covered { origin_row, origin_col } => {
                table.grid.get(*origin_row)?.get(*origin_col)?
            }
            own => own,
        };
        let CellSlot::Origin(cell) = origin else { return None };
        let text = joined(cell.blocks.iter().map(block), "\n");
        Some(if matches!(slot, CellSlot::Origin(_)) { text } else { spanned(&text) })
    };
    table
        .grid
        .iter()
        .map(|row| row.iter().map(|it| text(it).unwrap_or_default()).collect())
        .collect()
}

/// Bold and italic are left out: they would only keep `grep` from finding a phrase.
fn inlines(inlines: &[Inline]) -> String {
    let each = inlines.iter().map(|inline| match inline {
        Inline::Text { text, style } if style.strike => Mark::Struck.around(text),
        Inline::Text { text, .. } => text.clone(),
        Inline::Link { content, target: LinkTarget::External(to) | LinkTarget::Relative(to) } => {
            let text = self::inlines(content);
            if text == *to || to.is_empty() { text } else { format!("[{text}]({to})") }
        }
        Inline::Link { content, .. } => self::inlines(content),
        Inline::Image { alt, .. } => format!("![{alt}]()"),
        Inline::Anchor(_) => String::new(),
        Inline::NoteRef(id) => format!("[^{id}]"),
        Inline::LineBreak => "\n".to_owned(),
        Inline::Math(formula) => format!("${formula}$"),
        Inline::Checkbox(is_checked) => checkbox_text(*is_checked).to_owned(),
    });
    each.collect()
}
