//! Word's binary DOC (MS-DOC). Text cannot be added to one, so anydoc reads altered copies: one in
//! which all that is raised is struck out instead, and so on, and others whose main text runs on
//! into the headers and comments.

use std::io::{Cursor, Read, Write};
use std::ops::Range;

use anydoc::Format;
use anydoc::model::{Block, CellSlot, Document, Inline, Style};
use cfb::CompoundFile;

use super::{number, page_edges, parse, render};
use crate::Cause;
use crate::marks::Mark;

const STREAM: &str = "WordDocument";
/// Where the file's header has the lengths of its stories, which follow each other in this order:
/// the main text, footnotes, headers, macros, comments, endnotes, text boxes, and those of headers.
const STORIES_AT: usize = 0x4C;
const STORIES: usize = 8;
const LABELS: [(usize, &str); 4] =
    [(2, "Page header or footer"), (4, "Comment"), (6, "Text box"), (7, "Page header or footer")];
/// Where it says where the list of the pages with character properties is.
const PAGE_LIST_AT: usize = 0xFA;
const PAGE_BYTES: usize = 512;
const STRIKE: [u8; 3] = [0x37, 0x08, 1];
/// Each property's code, and the values that turn it on.
const PROPERTIES: [(Mark, u16, [u8; 2]); 6] = [
    (Mark::Struck, 0x2A53, [1, 1]),
    (Mark::Hidden, 0x083C, [1, 0x81]),
    (Mark::Superscript, 0x2A48, [1, 1]),
    (Mark::Subscript, 0x2A48, [2, 2]),
    (Mark::Inserted, 0x0801, [1, 0x81]),
    (Mark::Deleted, 0x0800, [1, 0x81]),
];

/// This one raises or lowers text by so many half points.
const POSITION: usize = 0x4845;

pub fn convert(bytes: &[u8]) -> Result<String, Cause> {
    // First, since it tells why a file cannot be read.
    parse(bytes, Format::Doc)?;
    let stream = read(bytes, STREAM).filter(|it| number(it, 2, 2) >= Some(0xC1));
    let stream = stream.ok_or("it is older than Word 97; save it as .docx")?;
    let document = with_marks(bytes, &stream)?;
    let mut text = render::document(&document) + "\n\n";
    for (story, label) in LABELS {
        if number(&stream, STORIES_AT + 4 * story, 4) > Some(2) {
            let before = lines_up_to(bytes, &stream, story)?.len();
            text += &page_edges(
                label,
                lines_up_to(bytes, &stream, story + 1)?.into_iter().skip(before),
            );
        }
    }
    Ok(text)
}

fn with_marks(bytes: &[u8], stream: &[u8]) -> Result<Document, Cause> {
    let mut document = parse_with(bytes, stream)?;
    let properties = properties(bytes, stream).unwrap_or_default();
    let struck = strikes(&mut document);
    let mut marked = Vec::new();
    for (mark, code, values) in PROPERTIES {
        let mut altered = stream.to_vec();
        for &(at, ref list) in &properties {
            let shift = number(stream, at + 2, 2).map_or(0, |it| it as i16);
            let is_shifted =
                mark == Mark::Superscript && shift > 3 || mark == Mark::Subscript && shift < -3;
            if number(stream, at, 2) == Some(POSITION) && is_shifted && at + 4 <= list.end {
                altered[at..list.end - 1]
                    .copy_from_slice(&[&STRIKE, &stream[at + 4..list.end]].concat());
                altered[list.start] = stream[list.start] - 1;
            }
            if number(stream, at, 2) == Some(code.into()) && values.contains(&stream[at + 2]) {
                altered[at..at + 3].copy_from_slice(&STRIKE);
            }
        }
        if altered != stream {
            marked.push((mark, strikes(&mut parse_with(bytes, &altered)?)));
        }
    }
    let mut letters = 0..;
    each_text(&mut document, &mut |text, _| {
        let mut marks = Vec::new();
        let with_marks = text.chars().map(|letter| {
            if !letter.is_whitespace() {
                let at = letters.next().unwrap_or_default();
                let has = |it: &&(Mark, Vec<bool>)| it.1.get(at) == Some(&true) && !struck[at];
                marks = marked.iter().filter(has).map(|it| it.0).collect();
            } else {
                marks.retain(|mark| !matches!(mark, Mark::Superscript | Mark::Subscript));
            }
            marks.iter().fold(letter.to_string(), |text, mark| mark.around(&text))
        });
        *text = with_marks.collect();
    });
    Ok(document)
}

/// The lines of so many stories.
fn lines_up_to(bytes: &[u8], stream: &[u8], stories: usize) -> Result<Vec<String>, Cause> {
    let length: usize = (0..stories).filter_map(|it| number(stream, STORIES_AT + 4 * it, 4)).sum();
    let mut altered = stream.to_vec();
    if let Some(lengths) = altered.get_mut(STORIES_AT..STORIES_AT + 4 * STORIES) {
        lengths.fill(0);
        lengths[..4].copy_from_slice(&(length as u32).to_le_bytes());
    }
    let document = Document { notes: Vec::new(), ..with_marks(bytes, &altered)? };
    Ok(render::document(&document).lines().filter(|it| !it.is_empty()).map(Into::into).collect())
}

/// Where in the stream each character property lies, and its list, which starts with its length.
fn properties(bytes: &[u8], stream: &[u8]) -> Option<Vec<(usize, Range<usize>)>> {
    let table =
        read(bytes, if number(stream, 0x0A, 2)? & 0x200 == 0 { "0Table" } else { "1Table" })?;
    let list = table
        .get(number(stream, PAGE_LIST_AT, 4)?..)?
        .get(..number(stream, PAGE_LIST_AT + 4, 4)?)?;
    let pages = list.len().checked_sub(4)? / 8;
    let mut found = Vec::new();
    for page in 0..pages {
        let page = (number(list, 4 * (pages + 1 + page), 4)? & 0x3F_FFFF) * PAGE_BYTES;
        let runs = number(stream, page + PAGE_BYTES - 1, 1)?;
        for run in 0..runs {
            let start = page + 2 * number(stream, page + 4 * (runs + 1) + run, 1)?;
            let end = if start == page { start } else { start + 1 + number(stream, start, 1)? };
            let mut at = start + 1;
            while at + 3 <= end.min(stream.len()) {
                let value_bytes = match number(stream, at, 2)? >> 13 {
                    0 | 1 => 1,
                    3 => 4,
                    6 => 1 + number(stream, at + 2, 1)?,
                    7 => 3,
                    _ => 2,
                };
                found.push((at, start..end.min(stream.len())));
                at += 2 + value_bytes;
            }
        }
    }
    Some(found)
}

fn read(bytes: &[u8], name: &str) -> Option<Vec<u8>> {
    let mut stream = Vec::new();
    let mut file = CompoundFile::open(Cursor::new(bytes)).ok()?;
    file.open_stream(name).ok()?.read_to_end(&mut stream).ok().map(|_| stream)
}

fn parse_with(bytes: &[u8], altered: &[u8]) -> Result<Document, Cause> {
    let rewrite = || -> std::io::Result<Vec<u8>> {
        let mut file = CompoundFile::open(Cursor::new(bytes.to_vec()))?;
        let mut stream = file.open_stream(STREAM)?;
        stream.write_all(altered).and_then(|()| stream.flush())?;
        drop(stream);
        Ok(file.into_inner().into_inner())
    };
    parse(&rewrite().map_err(crate::damaged)?, Format::Doc)
}

/// For each letter but the spaces, whether it is struck out.
fn strikes(document: &mut Document) -> Vec<bool> {
    let mut all = Vec::new();
    each_text(document, &mut |text, style| {
        all.extend(text.chars().filter(|it| !it.is_whitespace()).map(|_| style.strike));
    });
    all
}

fn each_text(document: &mut Document, visit: &mut dyn FnMut(&mut String, Style)) {
    in_blocks(&mut document.blocks, visit);
    document.notes.iter_mut().for_each(|note| in_blocks(&mut note.blocks, visit));
}

fn in_blocks(blocks: &mut [Block], visit: &mut dyn FnMut(&mut String, Style)) {
    for block in blocks {
        match block {
            Block::Heading { content, .. } | Block::Paragraph(content) => {
                in_inlines(content, visit)
            }
            Block::List(list) => {
                list.items.iter_mut().for_each(|it| in_blocks(&mut it.blocks, visit))
            }
            Block::BlockQuote(blocks) => in_blocks(blocks, visit),
            Block::Table(table) => {
                for slot in table.grid.iter_mut().flatten() {
                    if let CellSlot::Origin(cell) = slot {
                        in_blocks(&mut cell.blocks, visit);
                    }
                }
            }
            Block::CodeBlock { .. } | Block::Rule | Block::Math(_) => {}
        }
    }
}

fn in_inlines(inlines: &mut [Inline], visit: &mut dyn FnMut(&mut String, Style)) {
    for inline in inlines {
        match inline {
            Inline::Text { text, style } => visit(text, *style),
            Inline::Link { content, .. } => in_inlines(content, visit),
            _ => {}
        }
    }
}
