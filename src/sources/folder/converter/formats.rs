//! The kinds of document that get a twin, and the library that reads each.

use std::ffi::OsStr;
use std::path::Path;

use anydoc::ConvertError;
use pdf_inspector::PdfError;

use super::html;

const ENCRYPTED: &str = "it is encrypted; save a copy without a password";

#[derive(Clone, Copy)]
pub enum Format {
    Pdf,
    Docx,
    Html,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        let all =
            [("pdf", Self::Pdf), ("docx", Self::Docx), ("html", Self::Html), ("htm", Self::Html)];
        all.into_iter().find(|row| extension.eq_ignore_ascii_case(row.0)).map(|row| row.1)
    }

    pub(super) fn flag(self) -> &'static str {
        match self {
            Self::Pdf => "--pdf",
            Self::Docx => "--docx",
            Self::Html => "--html",
        }
    }

    pub(super) fn from_flag(flag: &OsStr) -> Option<Self> {
        [Self::Pdf, Self::Docx, Self::Html].into_iter().find(|format| flag == format.flag())
    }

    /// The error is the cause, in words about the file.
    pub(super) fn to_markdown(self, bytes: &[u8]) -> Result<String, String> {
        let text = match self {
            Self::Pdf => pdf(bytes),
            Self::Docx => docx(bytes),
            Self::Html => html::to_markdown(bytes),
        }?;
        let mut text = greppable(text.trim_end());
        if !text.is_empty() {
            text.push('\n');
        }
        Ok(text)
    }
}

/// Not through anydoc, which refuses a whole document for one scanned page.
fn pdf(bytes: &[u8]) -> Result<String, String> {
    let explain = |error| match error {
        PdfError::Encrypted => ENCRYPTED.to_owned(),
        other => format!("it is damaged: {other}"),
    };
    let whole = pdf_inspector::process_pdf_mem(bytes).map_err(explain)?;
    let text = whole.markdown.filter(|text| !text.trim().is_empty());
    if let Some(text) = text.as_ref().filter(|_| whole.pages_needing_ocr.is_empty()) {
        return Ok(text.clone());
    }
    // The first pass only samples, and takes some pages with pictures for scans.
    let paged = pdf_inspector::extract_pages_markdown_mem(bytes, None).map_err(explain)?;
    let pages: Vec<_> = paged.pages.iter().map(|page| page.markdown.trim()).collect();
    let mut text = text.unwrap_or_else(|| pages.join("\n\n").trim().to_owned());
    if text.is_empty() {
        return Err("it has no text; if it is a scan, run OCR on it".into());
    }
    let scans: Vec<_> = paged.pages_needing_ocr.iter().map(u32::to_string).collect();
    if !scans.is_empty() {
        text += &format!("\n\n<!-- Pages whose text may be missing: {} -->", scans.join(", "));
    }
    Ok(text)
}

fn docx(bytes: &[u8]) -> Result<String, String> {
    // Word opens an older format under this extension too.
    let format = anydoc::Format::from_bytes(bytes).unwrap_or(anydoc::Format::Docx);
    anydoc::to_markdown_bytes(bytes, format).map_err(|error| match error {
        ConvertError::Encrypted => ENCRYPTED.to_owned(),
        ConvertError::ResourceLimit { detail, .. } => format!("it is too large: {detail}"),
        other => format!("it is damaged: {other}"),
    })
}

/// Makes words read as someone would type them into `grep`.
fn greppable(markdown: &str) -> String {
    let mut text = String::with_capacity(markdown.len());
    for (at, letter) in markdown.char_indices() {
        let is_in_word = || text.ends_with(|last: char| last.is_alphanumeric() || last == '_');
        match letter {
            '\\' if markdown[at..].starts_with("\\_") && is_in_word() => {}
            '\0' | '\u{ad}' => {}
            '\u{a0}' => text.push(' '),
            other => text.push(other),
        }
    }
    text
}
