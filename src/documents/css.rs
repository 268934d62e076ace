//! Text that only a style raises, lowers or strikes out, as word processors write it into web pages
//! and books.

use std::collections::HashMap;

use crate::marks::Mark;

/// What a list of declarations does to its text.
pub fn mark_of(declarations: &str) -> Option<Mark> {
    let style = format!(";{}", declarations.to_ascii_lowercase().replace(char::is_whitespace, ""));
    let offset = style.split_once(";top:").map(|it| it.1);
    let is_nudged = style.contains("position:relative");
    // In ems. Less than this only evens out a line.
    let offset =
        offset.filter(|_| is_nudged).and_then(|it| it.split_once("em")?.0.parse::<f32>().ok());
    match offset.filter(|it| it.abs() >= 0.15) {
        _ if style.contains("vertical-align:super") => Some(Mark::Superscript),
        _ if style.contains("vertical-align:sub") => Some(Mark::Subscript),
        _ if style.contains("line-through") => Some(Mark::Struck),
        Some(offset) if offset < 0.0 => Some(Mark::Superscript),
        Some(_) => Some(Mark::Subscript),
        None => None,
    }
}

/// The classes that have a mark, from rules whose selector is one class.
#[derive(Default)]
pub struct Classes(HashMap<String, Mark>);

impl Classes {
    pub fn read_sheet(&mut self, sheet: &str) {
        for (selectors, declarations) in sheet.split('}').filter_map(|it| it.rsplit_once('{')) {
            let Some(mark) = mark_of(declarations) else { continue };
            let selectors = selectors.rsplit("*/").next().unwrap_or_default().split(',');
            let names =
                selectors.filter_map(|it| it.trim().trim_start_matches("span").strip_prefix('.'));
            self.0.extend(names.map(|name| (name.to_owned(), mark)));
        }
    }

    pub fn read_page(&mut self, page: &str) {
        let sheets = page
            .split("<style")
            .skip(1)
            .filter_map(|it| it.split_once('>')?.1.split_once("</style"));
        sheets.for_each(|(sheet, _)| self.read_sheet(sheet));
    }

    /// `page` with marks in its spans.
    pub fn applied(&self, page: &str) -> String {
        let mut open = Vec::new();
        let mut marked = String::with_capacity(page.len());
        for piece in page.split_inclusive('>') {
            let (text, tag) = piece.split_at(piece.rfind('<').unwrap_or(piece.len()));
            marked += text;
            if tag == "</span>" {
                marked.extend(open.pop().flatten().map(Mark::close));
            }
            // A browser draws it apart from the text before it.
            let style = attribute(tag, "style=");
            marked.extend((style.contains("block") && !style.contains("inline")).then_some(' '));
            marked += tag;
            if tag.starts_with("<span") && !tag.ends_with("/>") {
                let mut classes = attribute(tag, "class=").split_whitespace();
                let mark =
                    mark_of(style).or_else(|| classes.find_map(|it| self.0.get(it).copied()));
                marked.extend(mark.map(Mark::open));
                open.push(mark);
            }
        }
        marked
    }
}

fn attribute<'a>(tag: &'a str, start: &str) -> &'a str {
    let value = tag.split_once(start).map_or("", |it| it.1);
    match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..].split(quote).next(),
        _ => value.split([' ', '>']).next(),
    }
    .unwrap_or_default()
}
