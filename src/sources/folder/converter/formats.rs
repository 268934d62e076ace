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
            Self::Docx => docx(bytes).map(|text| unescaped(&text)),
            Self::Html => html::to_markdown(bytes).map(|text| unescaped(&text)),
        }?;
        // Nobody types a soft hyphen or a no-break space into `grep`.
        let mut text = text.trim_end().replace(['\0', '\u{ad}'], "").replace('\u{a0}', " ");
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
    let doubtful: Vec<_> =
        whole.pages_needing_ocr.iter().map(|page| page.saturating_sub(1)).collect();
    if let Some(text) = text.as_ref().filter(|_| doubtful.is_empty()) {
        return Ok(text.clone());
    }
    // The first pass only samples, and takes some pages with pictures for scans.
    let again = text.is_some().then_some(&doubtful[..]);
    let paged = pdf_inspector::extract_pages_markdown_mem(bytes, again).map_err(explain)?;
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

/// Takes Markdown's escapes out of the text, so that `grep max_amount` or `AT&T` finds it. Code has
/// none, and its backslashes stay.
fn unescaped(markdown: &str) -> String {
    let mut text = String::with_capacity(markdown.len());
    let mut is_in_block = false;
    for line in markdown.split_inclusive('\n') {
        is_in_block ^= line.trim_start_matches([' ', '>', '*', '-']).starts_with("```");
        let mut rest = line;
        let mut is_code = is_in_block;
        while let Some(letter) = rest.chars().next() {
            let is_first = rest.len() == line.len();
            rest = &rest[letter.len_utf8()..];
            is_code ^= letter == '`' && !is_in_block;
            match (letter, rest.chars().next()) {
                ('\\', Some(next)) if !is_code && next.is_ascii_punctuation() => {
                    // These would make a heading, a code block or one more cell.
                    if (is_first && "#`".contains(next)) || (next == '|' && line.starts_with('|')) {
                        text.push('\\');
                    }
                    text.push(next);
                    rest = &rest[1..];
                }
                ('&', _) if !is_code => {
                    text.push('&');
                    rest = rest.strip_prefix("amp;").unwrap_or(rest);
                }
                _ => text.push(letter),
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_code_read_as_they_were_written() {
        let page =
            r"<p>__init__ in C:\a_b~1, <code>x\_y</code> a_b<pre><code>\\ \_</code></pre>c_d";
        let text = "__init__ in C:\\a_b~1, `x\\_y` a_b\n\n```\n\\\\ \\_\n```\n\nc_d\n";
        assert_eq!(Format::Html.to_markdown(page.as_bytes()).unwrap(), text);
    }
}
