//! A PDF, page by page. pdf-inspector finds each piece of text and where it stands. Its own
//! Markdown drops lines and guesses at tables, so the pieces are put in order here.

mod columns;
mod edges;
mod layers;
mod lines;
mod prose;
mod scripts;
mod tables;

use std::collections::{BTreeMap, HashSet};

use pdf_inspector::types::ItemType;
use pdf_inspector::{
    OCR_REASON_SUSPECTED_GARBLED_TEXT, OCR_REASON_VECTOR_TEXT, PdfError, TextItem,
};

use self::lines::Line;
use self::prose::Style;
use crate::marks::Mark;
use crate::{Cause, Converted, ENCRYPTED, damaged, plain_line};

/// A page with a picture and less text than this may be a scan with a stamp on it.
const FEW_LETTERS: usize = 200;
/// In square points: a third of a sheet of A4.
const SCAN_AREA: f32 = 165_000.0;
/// The same two, for a picture that fills its page.
const STAMP_LETTERS: usize = 700;
const PAGE_AREA: f32 = 400_000.0;

#[derive(Default)]
struct Page {
    text: Vec<TextItem>,
    /// What stands apart from the lines: turned text, fields, links and comments.
    extras: Vec<String>,
    picture_area: f32,
}

pub fn convert(bytes: &[u8]) -> Result<Converted, Cause> {
    let verdicts = pdf_inspector::extract_pages_markdown_mem(bytes, None).map_err(explain)?.pages;
    let mut layers = layers::Layers::open(bytes);
    let with_boxes = layers.as_mut().and_then(layers::Layers::with_empty_boxes_named);
    let mut pages =
        with_boxes.and_then(|it| read(&it, None).ok()).map_or_else(|| read(bytes, None), Ok)?;
    let may_be_scans =
        pages.iter().filter(|(_, page)| page.picture_area > 0.0 && page.has_little_text());
    let may_be_scans: HashSet<_> = may_be_scans.map(|(number, _)| *number).collect();
    let mut recognised = HashSet::new();
    if let Some(shown) = layers
        .as_mut()
        .filter(|_| !may_be_scans.is_empty())
        .and_then(|it| it.with_hidden_text_shown())
    {
        for (number, page) in read(&shown, Some(&may_be_scans)).unwrap_or_default() {
            if pages.get(&number).is_none_or(|known| known.letters() < page.letters()) {
                recognised.insert(number);
                pages.insert(number, page);
            }
        }
    }
    if let Some((plain, changed)) = layers.as_mut().and_then(layers::Layers::with_plain_scripts) {
        for (number, page) in read(&plain, Some(&changed)).unwrap_or_default() {
            // Rewriting a page must have cost it nothing.
            if pages.get(&number).is_some_and(|known| known.letters() == page.letters()) {
                pages.insert(number, page);
            }
        }
    }
    let mut missing = Vec::new();
    let mut laid_out: Vec<Vec<Line>> = Vec::new();
    let mut extras = Vec::new();
    for (verdict, number) in verdicts.iter().zip(1..) {
        let mut page = pages.remove(&number).unwrap_or_default();
        let is_unreadable = match verdict.ocr_reason.as_deref() {
            _ if recognised.contains(&number) => false,
            Some(OCR_REASON_SUSPECTED_GARBLED_TEXT | OCR_REASON_VECTOR_TEXT) => true,
            _ if page.letters() == 0 => page.picture_area > 0.0,
            _ => page.has_little_text() && page.picture_area > SCAN_AREA,
        };
        missing.extend(is_unreadable.then(|| number.to_string()));
        page.extras.extend(layers.iter().flat_map(|it| it.comments(number)));
        laid_out.push(lines::gather(page.text));
        extras.push(page.extras);
    }
    if laid_out.iter().all(Vec::is_empty) && extras.iter().all(Vec::is_empty) {
        return Err("it has no text; if it is a scan, `convert` can run OCR on it".into());
    }
    edges::drop_repeats(&mut laid_out);
    let style = Style::of(&laid_out);
    let mut blocks = Vec::new();
    let mut headings = None;
    for ((lines, extras), number) in laid_out.into_iter().zip(extras).zip(1..) {
        blocks.push(Mark::Place.around(&format!("page {number}")));
        for column in columns::in_reading_order(lines) {
            blocks.extend(tables::blocks(&column, &style, &mut headings));
        }
        blocks.extend(extras.iter().map(|it| plain_line(it.trim())));
    }
    let gap = format!("these pages are pictures, or their text is garbled: {}", missing.join(", "));
    Ok(Converted {
        text: blocks.join("\n\n"),
        gaps: Vec::from_iter((!missing.is_empty()).then_some(gap)),
    })
}

fn explain(error: PdfError) -> Cause {
    match error {
        PdfError::Encrypted => ENCRYPTED.to_owned(),
        other => damaged(other),
    }
}

fn read(bytes: &[u8], only: Option<&HashSet<u32>>) -> Result<BTreeMap<u32, Page>, Cause> {
    let mut pages = BTreeMap::<u32, Page>::new();
    let mut turned = Vec::new();
    let items = pdf_inspector::extractor::extract_text_with_positions_mem_pages(bytes, only);
    for item in items.map_err(explain)? {
        let page = pages.entry(item.page).or_default();
        match &item.item_type {
            ItemType::Image => page.picture_area += item.width * item.height,
            ItemType::Link(address) => page.extras.push(format!("Link: {address}")),
            _ if item.text.trim().is_empty() => {}
            // A scan is seldom quite straight, but a watermark is far from it.
            ItemType::Text if !(10.0..350.0).contains(&item.rotation) => page.text.push(item),
            ItemType::Text => turned.push(item),
            ItemType::FormField if item.width > 0.0 => page.text.push(on_its_line(item)),
            ItemType::FormField => page.extras.push(item.text),
        }
    }
    for item in &turned {
        let page = pages.entry(item.page).or_default();
        let is_beside =
            |other: &&TextItem| other.page == item.page && (other.y - item.y).abs() < 2.0;
        // Several that rise from one line are the headings of columns.
        if item.rotation <= 100.0 && turned.iter().filter(is_beside).nth(1).is_some() {
            page.text.push(TextItem { rotation: 0.0, width: 1.0, ..item.clone() });
        } else {
            page.extras.push(item.text.clone());
        }
    }
    for page in pages.values_mut() {
        page.extras.dedup_by(|later, earlier| later.starts_with("Link: ") && later == earlier);
    }
    Ok(pages)
}

/// A field has a box and no baseline.
fn on_its_line(field: TextItem) -> TextItem {
    const SIZE: f32 = 10.0;
    let y = field.y + field.height - field.height.min(2.0 * SIZE) / 2.0 - SIZE / 3.0;
    TextItem { y, height: SIZE, font_size: SIZE, ..field }
}

impl Page {
    fn letters(&self) -> usize {
        self.text.iter().flat_map(|item| item.text.chars()).filter(|it| !it.is_whitespace()).count()
    }

    fn has_little_text(&self) -> bool {
        self.letters() < if self.picture_area > PAGE_AREA { STAMP_LETTERS } else { FEW_LETTERS }
    }
}
