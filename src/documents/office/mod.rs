//! Texts, workbooks, slides and books, which anydoc reads. It passes over superscripts, tracked
//! changes, comments, page headers and hidden cells, so each format is first rewritten to have those
//! as marked text.

mod charts;
mod doc;
mod docx;
mod odf;
mod package;
mod pptx;
mod render;
mod rtf;
mod sheets;
mod symbols;
mod xls;
mod xlsx;

use anydoc::model::Document;
use anydoc::{ConvertError, Format};
use parking_lot::Mutex;

use self::package::Package;
use crate::css::Classes;
use crate::marks::Mark;
use crate::{Cause, Converted, ENCRYPTED, damaged, html};
use ctxfs_core::encoding::decode_document;
use ctxfs_core::wording::brief;

const COMPOUND_FILE: [u8; 4] = [0xD0, 0xCF, 0x11, 0xE0];
const MAX_GAPS: usize = 3;

/// anydoc tells only its log of the parts that it cannot read.
struct Skipped(Mutex<Vec<String>>);

static SKIPPED: Skipped = Skipped(Mutex::new(Vec::new()));

impl log::Log for Skipped {
    fn enabled(&self, about: &log::Metadata) -> bool {
        about.target().starts_with("anydoc")
    }

    fn log(&self, record: &log::Record) {
        let line = record.args().to_string();
        if let Some(part) =
            line.strip_prefix("skipping ").filter(|_| self.enabled(record.metadata()))
        {
            self.0.lock().push(format!("it has a part that cannot be read: {}", brief(part, 100)));
        }
    }

    fn flush(&self) {}
}

/// A file's content says more about its format than its name does.
pub fn convert(bytes: &[u8], named: Format) -> Result<Converted, Cause> {
    _ = log::set_logger(&SKIPPED).map(|()| log::set_max_level(log::LevelFilter::Warn));
    let format = match Format::from_bytes(bytes) {
        Some(format) => format,
        // Many a program's "export to Excel" or "to Word" writes a web page.
        None if is_page(bytes) => return html::convert(bytes).map(Into::into),
        None => named,
    };
    let text = match format {
        Format::Pdf => return crate::pdf::convert(bytes),
        Format::Doc => doc::convert(bytes)?,
        Format::Rtf => render::document(&parse(&rtf::marked(bytes), format)?),
        Format::Excel if bytes.starts_with(&COMPOUND_FILE) => xls::convert(bytes)?,
        Format::Excel => xlsx::convert(Package::open(bytes)?)?,
        Format::Docx => docx::convert(Package::open(bytes)?)?,
        Format::Pptx => pptx::convert(Package::open(bytes)?)?,
        Format::Odt | Format::Ods | Format::Odp => odf::convert(Package::open(bytes)?, format)?,
        Format::Epub => book(Package::open(bytes)?)?,
        _ => return Err("it is in another format than its name says; save it anew".into()),
    };
    let mut gaps = std::mem::take(&mut *SKIPPED.0.lock());
    gaps.dedup();
    gaps.truncate(MAX_GAPS);
    Ok(Converted { text, gaps })
}

fn is_page(bytes: &[u8]) -> bool {
    let start = decode_document(&bytes[..bytes.len().min(2048)]).unwrap_or_default().to_lowercase();
    start.trim_start().starts_with('<')
        && ["<html", "<table"].iter().any(|tag| start.contains(tag))
        && !start.contains("<workbook")
}

fn parse(bytes: &[u8], format: Format) -> Result<Document, Cause> {
    anydoc::to_document(bytes, format).map_err(|error| match error {
        ConvertError::Encrypted => ENCRYPTED.to_owned(),
        ConvertError::ResourceLimit { detail, .. } => format!("it is too large: {detail}"),
        other => damaged(other),
    })
}

fn book(mut package: Package) -> Result<String, Cause> {
    if package.has("META-INF/rights.xml") {
        return Err("it is locked against copying".into());
    }
    let tags = [
        ("sup", Mark::Superscript),
        ("sub", Mark::Subscript),
        ("ins", Mark::Inserted),
        ("del", Mark::Deleted),
    ];
    let mut classes = Classes::default();
    for name in package.names().into_iter().filter(|it| it.ends_with(".css")) {
        classes.read_sheet(&package.text(&name).unwrap_or_default());
    }
    for name in package.names().into_iter().filter(|it| it.ends_with("html") || it.ends_with("htm"))
    {
        let Some(chapter) = package.text(&name) else { continue };
        classes.read_page(&chapter);
        // anydoc strikes text out by itself.
        let struck = [Mark::Struck.open(), Mark::Struck.close()];
        let mut chapter = classes.applied(&chapter).replace(struck, "");
        for (tag, mark) in tags {
            for start in [format!("<{tag}>"), format!("<{tag} ")] {
                chapter = chapter.replace(&start, &format!("{}{start}", mark.open()));
            }
            chapter = chapter.replace(&format!("</{tag}>"), &format!("</{tag}>{}", mark.close()));
        }
        package.replace(&name, chapter);
    }
    Ok(render::document(&package.parse(Format::Epub)?))
}

/// The texts of page headers or footers, each once, but for those that hold only the page's number.
fn page_edges(label: &str, texts: impl IntoIterator<Item = String>) -> String {
    let mut lines = Vec::new();
    for text in texts {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let line = format!("{label}: {text}\n\n");
        let number = text.trim_start_matches("Page").trim();
        let is_number = number.len() <= 3 && number.chars().all(|it| it.is_ascii_digit());
        if !is_number && !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines.concat()
}

/// As the binary formats store one.
fn number(bytes: &[u8], at: usize, length: usize) -> Option<usize> {
    Some(
        bytes.get(at..at + length)?.iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte)),
    )
}
