//! A table as Markdown: one line for each row, with every value under its heading.

use crate::marks::FILLER;

/// A cell that spans several places has its text in each of them.
#[derive(Default)]
pub struct Grid {
    pub rows: Vec<Vec<String>>,
    /// So many of the first rows are headings.
    pub header_rows: usize,
}

pub fn is_blank(cell: &str) -> bool {
    cell.chars().all(|letter| letter.is_whitespace() || letter == FILLER)
}

/// Whether it is an amount, a date or the like, rather than words.
pub fn is_figure(cell: &str) -> bool {
    let digits = cell.chars().filter(char::is_ascii_digit).count();
    digits > cell.chars().filter(|letter| letter.is_alphabetic()).count()
}

pub fn is_amount(cell: &str) -> bool {
    is_figure(cell) && !is_period(cell)
}

/// For the further places that a cell spans. An amount must not be counted twice.
pub fn spanned(cell: &str) -> String {
    if is_amount(cell) { format!("{cell} (merged)") } else { cell.to_owned() }
}

impl Grid {
    pub fn to_markdown(&self) -> String {
        let width = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let is_used =
            |at: &usize| self.rows.iter().any(|row| row.get(*at).is_some_and(|it| !is_blank(it)));
        let columns: Vec<_> = (0..width).filter(is_used).collect();
        let line = |cell: &dyn Fn(usize) -> String| {
            let cells =
                columns.iter().map(|at| cell(*at).replace('|', "\\|").replace('\n', "<br>"));
            format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "))
        };
        let cell = |row: &Vec<String>, at: usize| row.get(at).map_or("", |it| it.trim()).to_owned();
        let (header, body) = self.rows.split_at(self.header_rows.min(self.rows.len()));
        let mut text = String::new();
        if header.iter().flatten().any(|cell| !is_blank(cell)) {
            // Markdown has one row of headings, so those above each other are joined.
            text += &line(&|at| {
                let mut above: Vec<_> = header.iter().map(|row| cell(row, at)).collect();
                above.retain(|cell| !is_blank(cell));
                above.dedup();
                above.join(" / ")
            });
            text += &line(&|_| "---".to_owned());
        }
        // One empty row stays between others, as what follows it may be another table.
        let is_empty = |row: &Vec<String>| row.iter().all(|cell| is_blank(cell));
        let start = body.iter().take_while(|row| is_empty(row)).count();
        for (at, row) in body.iter().enumerate().skip(start) {
            if !is_empty(row) || body.get(at + 1).is_some_and(|next| !is_empty(next)) {
                text += &line(&|at| cell(row, at));
            }
        }
        text.pop();
        text
    }

    /// For a table that does not say which rows are headings. Its first row is, if that has words
    /// where the next ones have figures, or if `unless_figures` and it has hardly any figures.
    pub fn with_guessed_header(rows: Vec<Vec<String>>, unless_figures: bool) -> Self {
        let header_rows = match &rows[..] {
            [first, body @ ..] if !body.is_empty() => {
                let is_worded = first.iter().all(|cell| !is_figure(cell) || is_period(cell));
                let is_header = is_worded && (unless_figures || heads_figures(first, body));
                // A heading that spans columns has their own below it.
                let spans = first.windows(2).any(|pair| pair[0] == pair[1] && !is_blank(&pair[0]));
                let has_two = spans && body.len() > 1 && heads_figures(&body[0], &body[1..]);
                usize::from(is_header) * (1 + usize::from(has_two))
            }
            _ => 0,
        };
        Self { rows, header_rows }
    }
}

/// A year or a date, which heads a column as often as a word does.
fn is_period(cell: &str) -> bool {
    let mut numbers = cell.split(|letter: char| !letter.is_ascii_digit());
    numbers.any(|it| it.len() == 4 && (it.starts_with("19") || it.starts_with("20")))
}

/// Whether `row` has no amounts, and has words above some figure of the next rows.
pub fn heads_figures(row: &[String], below: &[Vec<String>]) -> bool {
    let has_figure =
        |at: usize| below.iter().take(3).any(|row| row.get(at).is_some_and(|it| is_amount(it)));
    let is_word = |cell: &String| !is_blank(cell) && (!is_figure(cell) || is_period(cell));
    row.iter().all(|cell| is_blank(cell) || is_word(cell))
        && row
            .iter()
            .enumerate()
            .any(|(at, cell)| is_word(cell) && !stands_for_figure(cell) && has_figure(at))
}

/// What people write where they have no figure.
fn stands_for_figure(cell: &str) -> bool {
    const WORDS: &str = "na nan tbd tba tbc none nil null pending unknown free x";
    let word = cell.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "");
    word.is_empty() && cell != "#" && cell != "%"
        || cell.starts_with(['#', '=']) && cell.len() > 1
        || WORDS.split(' ').any(|it| it == word)
}
