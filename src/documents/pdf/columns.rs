//! Finds where a page's prose stands in columns, which are read one after the other. What could be a
//! table stays as it is.

use super::lines::{Cell, Line};

const MIN_LINES: usize = 4;
/// In points: how far the starts of a column's lines may differ.
const SLACK: f32 = 2.0;

pub fn in_reading_order(lines: Vec<Line>) -> Vec<Vec<Line>> {
    let found =
        starts(&lines).into_iter().find_map(|start| Some((start, beside_gutter(&lines, start)?)));
    let Some((start, [from, to])) = found else { return vec![lines] };
    let [left, right] = sides(&lines[from..to], start);
    [lines[..from].to_vec(), left, right, lines[to..].to_vec()]
        .into_iter()
        .flat_map(in_reading_order)
        .collect()
}

/// Just left of where several cells begin, from left to right.
fn starts(lines: &[Line]) -> Vec<f32> {
    let mut all: Vec<_> = lines.iter().flat_map(|line| &line.cells).map(|cell| cell.left).collect();
    all.sort_by(f32::total_cmp);
    let groups = all.chunk_by(|one, next| next - one < SLACK).skip(1);
    groups.filter(|group| group.len() >= MIN_LINES).map(|group| group[0] - 1.0).collect()
}

/// The first stretch of lines that leave `gutter` free, and have prose on both sides of it.
fn beside_gutter(lines: &[Line], gutter: f32) -> Option<[usize; 2]> {
    let is_free =
        |line: &Line| !line.cells.iter().any(|cell| cell.left < gutter && gutter < cell.right);
    let mut from = 0;
    for stretch in
        lines.chunk_by(|one, next| is_free(one) && is_free(next) && next.below(one) < 4.0)
    {
        if stretch.len() >= MIN_LINES && are_columns(&sides(stretch, gutter)) {
            return Some([from, from + stretch.len()]);
        }
        from += stretch.len();
    }
    None
}

fn sides(lines: &[Line], gutter: f32) -> [Vec<Line>; 2] {
    [true, false].map(|is_left| {
        let side = |line: &Line| {
            let cells = line.cells.iter().filter(|cell| (cell.left < gutter) == is_left);
            Some(Line::new(line.y, cells.cloned().collect())).filter(|line| !line.cells.is_empty())
        };
        lines.iter().filter_map(side).collect()
    })
}

fn are_columns([left, right]: &[Vec<Line>; 2]) -> bool {
    let widths = prose_width(left).zip(prose_width(right));
    // In a table with long cells, both sides begin anew at each row.
    let breaks = |side: &[Line]| {
        let least = side.windows(2).map(|pair| pair[1].below(&pair[0])).fold(f32::MAX, f32::min);
        let after_gaps = side.windows(2).filter(|pair| pair[1].below(&pair[0]) > 1.2 * least);
        after_gaps.map(|pair| pair[1].y).collect::<Vec<_>>()
    };
    let (own, others) = (breaks(left), breaks(right));
    let is_in_step = !own.is_empty() && own == others;
    widths.is_some_and(|(one, other)| one.min(other) > 0.7 * one.max(other)) && !is_in_step
}

/// Prose has many words in a line, fills most lines, and often goes on in mid-sentence.
fn prose_width(side: &[Line]) -> Option<f32> {
    let cells: Vec<&Cell> = side.iter().map(|line| &line.cells[0]).collect();
    let mut widths: Vec<_> = cells.iter().map(|cell| cell.right - cell.left).collect();
    widths.sort_by(f32::total_cmp);
    let width = *widths.get(widths.len() * 9 / 10)?;
    let share = |holds: &dyn Fn(&Cell) -> bool| {
        cells.iter().filter(|it| holds(it)).count() as f32 / cells.len() as f32
    };
    let is_prose = cells.len() >= MIN_LINES - 1
        && share(&|cell| cell.text.len() > 22 && cell.right - cell.left > 0.75 * width) >= 0.5
        && share(&|cell| {
            cell.text.starts_with(|it: char| it.is_alphabetic() && !it.is_uppercase())
        }) >= 0.3;
    is_prose.then_some(width)
}
