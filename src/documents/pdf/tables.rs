//! Lines that have several cells: a table where its rows and columns are beyond doubt, and
//! otherwise the lines as they are laid out.

use super::lines::{Cell, Line};
use super::prose::Style;
use crate::grid::{Grid, is_amount};
use crate::{fenced, plain_line};

// These are in units of the font's size.
const MAX_ROW_GAP: f32 = 3.5;
/// Lines that are this close may be one cell's.
const WRAPPED: f32 = 1.35;
const LETTER_WIDTH: f32 = 0.5;

/// So many lines of prose may be a page's header or footer, in the middle of a table.
const MAX_EDGE_LINES: usize = 2;

/// The Markdown of one column of a page. `headings` are those of a table that may go on in it.
pub fn blocks(lines: &[Line], style: &Style, headings: &mut Option<Line>) -> Vec<String> {
    let right = lines.iter().map(Line::right).fold(0.0, f32::max);
    let mut blocks = Vec::new();
    let mut rest = lines;
    while !rest.is_empty() {
        let prose;
        (prose, rest) = rest.split_at(rest.iter().take_while(|line| line.cells.len() == 1).count());
        blocks.extend(style.paragraphs(prose, right));
        let table;
        (table, rest) = rest.split_at(table_length(rest, style));
        if prose.len() > MAX_EDGE_LINES || prose.iter().any(|line| style.is_heading(line)) {
            *headings = None;
        }
        let is_first = prose.len() + table.len() + rest.len() == lines.len();
        let again = headings.as_ref().filter(|_| is_first).and_then(|it| repeated(it, table));
        let table: Vec<_> = again.into_iter().chain(table.iter().cloned()).collect();
        blocks.extend(match &table[..] {
            [] => None,
            [only] => Some(plain_line(&only.text())),
            [first, ..] => {
                *headings = Some(first.clone()).filter(|it| !has_figures(it));
                Some(grid(&table).map_or_else(|| laid_out(&table), |grid| grid.to_markdown()))
            }
        });
    }
    blocks
}

fn has_figures(line: &Line) -> bool {
    line.cells.iter().any(|cell| is_amount(&cell.text))
}

/// `headings` set above `rows`, if those have none of their own and each cell is under one.
fn repeated(headings: &Line, rows: &[Line]) -> Option<Line> {
    let is_under_one = |cell: &Cell| {
        let is_above =
            |it: &&Cell| it.left - it.size < cell.right && cell.left < it.right + it.size;
        headings.cells.iter().filter(is_above).count() == 1
    };
    let first = rows.first().filter(|it| has_figures(it))?;
    let pitch = rows.get(1).map_or(1.5 * first.size, |next| first.y - next.y);
    let fits = rows.iter().flat_map(|row| &row.cells).all(is_under_one);
    fits.then(|| Line { y: first.y + pitch, ..headings.clone() })
}

/// A line of one cell belongs to it if it goes on a cell above, or if further rows follow.
fn table_length(lines: &[Line], style: &Style) -> usize {
    let mut length = lines.len().min(1);
    let mut row = 0;
    for (at, line) in lines.iter().enumerate().skip(1) {
        let gap = line.below(&lines[at - 1]);
        let spanned = lines[row]
            .cells
            .iter()
            .filter(|cell| cell.left < line.right() && line.left() < cell.right);
        let is_alone = line.cells.len() == 1;
        if gap > MAX_ROW_GAP
            || is_alone && (spanned.count() > 1 || style.is_heading(line) || at > length + 1)
        {
            break;
        }
        if !is_alone {
            row = at;
        }
        if !is_alone
            || length == at && row > 0 && (gap < WRAPPED || line.left() > lines[row].cells[0].right)
        {
            length = at + 1;
        }
    }
    length
}

fn grid(lines: &[Line]) -> Option<Grid> {
    let mut cells: Vec<&Cell> = lines.iter().flat_map(|line| &line.cells).collect();
    cells.sort_by(|one, other| one.left.total_cmp(&other.left));
    // Where each column ends.
    let mut ends: Vec<f32> = Vec::new();
    for cell in cells {
        match ends.last_mut() {
            Some(end) if cell.left <= *end => *end = end.max(cell.right),
            _ => ends.push(cell.right),
        }
    }
    let mut rows = Vec::new();
    for line in lines {
        let mut row = vec![String::new(); ends.len()];
        for cell in &line.cells {
            let place = row.get_mut(ends.partition_point(|end| *end < cell.left))?;
            Some(()).filter(|()| place.is_empty())?;
            place.clone_from(&cell.text);
        }
        rows.push(row);
    }
    let gaps: Vec<_> = lines.windows(2).map(|pair| pair[1].below(&pair[0])).collect();
    let least = gaps.iter().copied().fold(f32::MAX, f32::min);
    let is_even = gaps[1..].iter().all(|gap| *gap < 1.25 * least);
    let is_full = |cells: &[String]| cells.iter().all(|cell| !cell.is_empty());
    let may_be_wrapped = least < WRAPPED && !rows[1..].iter().all(|row| is_full(row));
    let are_rows = rows[1..].iter().all(|row| !row[0].is_empty()) && is_even && !may_be_wrapped;
    (are_rows && is_full(&rows[0][1..])).then(|| {
        let is_bold = |line: &Line| line.cells.iter().all(|cell| cell.is_bold);
        let grid = Grid::with_guessed_header(rows, false);
        let header_rows =
            usize::from(grid.header_rows > 0 || is_bold(&lines[0]) && !is_bold(&lines[1]));
        Grid { header_rows, ..grid }
    })
}

/// Each cell starts where it does on the page, or further right if its neighbour needs the room.
fn laid_out(lines: &[Line]) -> String {
    let cells = lines
        .iter()
        .enumerate()
        .flat_map(|(at, line)| line.cells.iter().map(move |cell| (at, cell)));
    let mut cells: Vec<_> = cells.collect();
    cells.sort_by(|one, other| one.1.left.total_cmp(&other.1.left));
    let (origin, letter) = (cells[0].1.left, LETTER_WIDTH * lines[0].size);
    let mut texts = vec![String::new(); lines.len()];
    let mut pushed = 0;
    for aligned in cells.chunk_by(|one, next| next.1.left - one.1.left < letter / 2.0) {
        let natural = (((aligned[0].1.left - origin) / letter).round() as usize).min(1000);
        let free =
            aligned.iter().map(|(at, _)| texts[*at].chars().count()).filter(|it| *it > 0).max();
        let start = (natural + pushed).max(free.map_or(0, |end| end + 2));
        pushed = start - natural;
        for (at, cell) in aligned {
            texts[*at] = format!("{:start$}{}", texts[*at], cell.text);
        }
    }
    // An empty line shows where rows part, if their own lines are closer.
    let gaps: Vec<_> = lines.windows(2).map(|pair| pair[1].below(&pair[0])).collect();
    let least = gaps.iter().copied().fold(f32::MAX, f32::min).max(1.0);
    for (text, gap) in texts.iter_mut().zip(gaps) {
        text.extend((gap > 1.25 * least).then_some('\n'));
    }
    fenced("", &texts.join("\n"))
}
