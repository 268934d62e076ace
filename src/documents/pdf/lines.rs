//! A page's pieces of text as lines, each cut into cells where a gap is wider than a space.

use std::ops::Range;

use pdf_inspector::TextItem;
use pdf_inspector::types::TextLine;

use crate::marks::Mark;

// These are in units of the font's size.
const SAME_LINE: f32 = 0.4;
const CELL_GAP: f32 = 0.9;
/// A narrower gap parts cells too, where three lines have it in the same place.
const ALIGNED_GAP: f32 = 0.5;
const MAX_BULLET_GAP: f32 = 4.0;

/// It has at least one cell.
#[derive(Clone)]
pub struct Line {
    /// Its baseline, in points from the page's foot.
    pub y: f32,
    pub size: f32,
    pub cells: Vec<Cell>,
}

#[derive(Clone)]
pub struct Cell {
    pub left: f32,
    pub right: f32,
    pub size: f32,
    pub is_bold: bool,
    pub text: String,
}

/// From the top down.
pub fn gather(mut items: Vec<TextItem>) -> Vec<Line> {
    straighten(&mut items);
    items.sort_by(|one, other| other.line_y().total_cmp(&one.line_y()));
    let mut rows: Vec<Vec<TextItem>> = Vec::new();
    for item in items {
        match rows.last_mut() {
            Some(row)
                if row[0].line_y() - item.line_y()
                    <= SAME_LINE * size(&row[0]).max(size(&item)) =>
            {
                row.push(item)
            }
            _ => rows.push(vec![item]),
        }
    }
    rows.iter_mut().for_each(|row| row.sort_by(|one, other| one.x.total_cmp(&other.x)));
    let gaps: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.windows(2).filter_map(|pair| gap(&pair[0], &pair[1])).collect())
        .collect();
    let lines = rows.into_iter().enumerate().map(|(at, row)| {
        let near = &gaps[at.saturating_sub(3)..gaps.len().min(at + 4)];
        line(row, near)
    });
    lines.collect()
}

/// A scan's lines rise or fall a little.
fn straighten(items: &mut [TextItem]) {
    let mut slopes: Vec<_> = items.iter().map(|it| it.rotation.to_radians().tan()).collect();
    slopes.sort_by(f32::total_cmp);
    let Some(&slope) = slopes.get(slopes.len() / 2) else { return };
    for item in items {
        // Its `y` is that of its lower end.
        item.y -= slope * if slope < 0.0 { item.x + item.width } else { item.x };
    }
}

fn gap(one: &TextItem, next: &TextItem) -> Option<Range<f32>> {
    Some(one.x + one.width..next.x).filter(|it| it.end - it.start > ALIGNED_GAP * size(one))
}

fn size(item: &TextItem) -> f32 {
    item.font_size.max(1.0)
}

/// `near` has the gaps of this line and of those around it.
fn line(mut items: Vec<TextItem>, near: &[Vec<Range<f32>>]) -> Line {
    let y = items[0].line_y();
    // Some programs make text bold by printing it twice.
    items.dedup_by(|later, earlier| {
        later.text == earlier.text && later.x - earlier.x < 0.1 * size(later)
    });
    let is_close = |one: &TextItem, next: &TextItem| {
        gap(one, next).is_none_or(|own| {
            let is_aligned = |other: &Range<f32>| {
                own.end.min(other.end) - own.start.max(other.start) > ALIGNED_GAP * size(one)
            };
            own.end - own.start < CELL_GAP * size(one).max(size(next))
                && near.iter().filter(|gaps| gaps.iter().any(is_aligned)).count() < 3
        })
    };
    let mut cells: Vec<_> = items.chunk_by(is_close).map(cell).collect();
    let mut at = 0;
    while at + 1 < cells.len() {
        let is_label = cells.len() == 2 && is_numbering(&cells[at].text)
            || at == 0 && is_bullet(&cells[at].text);
        if is_label && cells[at + 1].left - cells[at].right < MAX_BULLET_GAP * cells[at + 1].size {
            let label = cells.remove(at);
            cells[at].text = format!("{} {}", label.text, cells[at].text);
            cells[at].left = label.left;
        }
        at += 1;
    }
    Line::new(y, cells)
}

fn cell(items: &[TextItem]) -> Cell {
    let mut items = items.to_vec();
    let left = items[0].x;
    let right = items.iter().map(|it| it.x + it.width).fold(left, f32::max);
    let size = items.iter().max_by_key(|it| (!it.is_script(), it.text.len())).map_or(1.0, size);
    let is_bold = items.iter().all(|it| it.is_bold);
    let is_leftward = |letter: char| matches!(letter, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdcf}' | '\u{fe70}'..='\u{fefc}');
    if 2 * items.iter().filter(|it| it.text.contains(is_leftward)).count() > items.len() {
        items.reverse();
    }
    for item in items.iter_mut().filter(|it| it.is_strikeout) {
        item.text = item.text.replace(item.text.trim(), &Mark::Struck.around(item.text.trim()));
    }
    let (y, page) = (items[0].y, items[0].page);
    let text = TextLine { items, y, page, adaptive_threshold: 0.1 }.text();
    Cell { left, right, size, is_bold, text: text.split_whitespace().collect::<Vec<_>>().join(" ") }
}

pub fn is_bullet(text: &str) -> bool {
    let mut letters = text.chars();
    matches!(
        (letters.next(), letters.next()),
        (Some('•' | '◦' | '▪' | '●' | '■' | '·' | '\u{f000}'..='\u{f0ff}'), None)
    )
}

/// Such as `3.`, `(a)` or `iv)`.
pub fn is_numbering(text: &str) -> bool {
    let inner = text.trim_start_matches('(').strip_suffix(['.', ')']).unwrap_or_default();
    let is_of = |letters: &str| inner.chars().all(|it| letters.contains(it));
    (1..=5).contains(&inner.len()) && (inner.len() == 1 || is_of("0123456789.") || is_of("ivx"))
}

impl Line {
    pub fn new(y: f32, cells: Vec<Cell>) -> Self {
        Self { y, size: cells.iter().map(|cell| cell.size).fold(1.0, f32::max), cells }
    }

    pub fn text(&self) -> String {
        self.cells.iter().map(|cell| cell.text.as_str()).collect::<Vec<_>>().join("   ")
    }

    pub fn left(&self) -> f32 {
        self.cells[0].left
    }

    pub fn right(&self) -> f32 {
        self.cells[self.cells.len() - 1].right
    }

    /// How far below `above` it is, in units of the font's size.
    pub fn below(&self, above: &Self) -> f32 {
        (above.y - self.y) / self.size.max(above.size)
    }
}
