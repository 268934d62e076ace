//! Turns a document's bytes into Markdown that says what the document says.
//!
//! It opens no file, and trusts its caller to run it in a process that may crash. Each reader puts
//! `marks` into its text for what plain text would lose, and those are written out at the end.

mod css;
mod grid;
mod html;
mod mail;
mod marks;
mod notebook;
mod numbering;
mod office;
mod pdf;

use std::path::Path;

/// Why a document, or a part of one, has no text: in words about the file.
pub type Cause = String;

const ENCRYPTED: &str = "it is encrypted; save a copy without a password";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Pdf,
    Html,
    Mail,
    Outlook,
    Notebook,
    Office(anydoc::Format),
}

#[derive(Default)]
pub struct Converted {
    pub text: String,
    /// What the text lacks.
    pub gaps: Vec<Cause>,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        use anydoc::Format::{Doc, Docx, Epub, Excel, Odp, Ods, Odt, Pptx, Rtf};
        Some(match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "pdf" => Self::Pdf,
            "html" | "htm" => Self::Html,
            "eml" => Self::Mail,
            "msg" => Self::Outlook,
            "ipynb" => Self::Notebook,
            "docx" | "docm" => Self::Office(Docx),
            "doc" => Self::Office(Doc),
            "odt" => Self::Office(Odt),
            "rtf" => Self::Office(Rtf),
            "xlsx" | "xlsm" | "xls" => Self::Office(Excel),
            "ods" => Self::Office(Ods),
            "pptx" | "pptm" | "ppsx" => Self::Office(Pptx),
            "odp" => Self::Office(Odp),
            "epub" => Self::Office(Epub),
            _ => return None,
        })
    }

    pub fn convert(self, bytes: &[u8]) -> Result<Converted, Cause> {
        let Converted { text, gaps } = match self {
            Self::Pdf => pdf::convert(bytes)?,
            Self::Html => html::convert(bytes)?.into(),
            Self::Mail => mail::convert(bytes)?.into(),
            Self::Outlook => mail::outlook::convert(bytes)?,
            Self::Notebook => notebook::convert(bytes)?.into(),
            Self::Office(named) => office::convert(bytes, named)?,
        };
        // Nobody types a soft hyphen or a no-break space into `grep`.
        let text = marks::write_out(&text).replace(['\0', '\u{ad}'], "").replace('\u{a0}', " ");
        let mut text = text.replace('\u{2011}', "-").trim_matches('\n').trim_end().to_owned();
        if !text.is_empty() {
            text.push('\n');
        }
        Ok(Converted { text, gaps })
    }
}

impl From<String> for Converted {
    fn from(text: String) -> Self {
        Self { text, gaps: Vec::new() }
    }
}

fn damaged(why: impl std::fmt::Display) -> Cause {
    format!("it is damaged: {why}")
}

/// A code block that nothing in `text` can end.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// Keeps a line of text from passing for a heading, a code block or the mark of a page.
fn plain_line(line: &str) -> String {
    let is_markup = ["# ", "##", "```", "<!--"].iter().any(|start| line.starts_with(start));
    if is_markup { format!("\\{line}") } else { line.to_owned() }
}
