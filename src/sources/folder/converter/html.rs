//! A web page as Markdown.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use htmd::element_handler::{Element, HandlerResult, Handlers};

use ctxfs_core::encoding::decode_document;

/// How far into a page its `<meta charset>` is looked for.
const HEAD_BYTES: usize = 16 << 10;

pub fn to_markdown(bytes: &[u8]) -> Result<String, String> {
    let page = decode(bytes).ok_or("it is damaged: it holds binary data, not HTML")?;
    let converter = HtmlToMarkdown::builder()
        .skip_tags(vec!["script", "style", "template", "iframe"])
        .add_handler(vec!["tr"], row)
        .scripting_enabled(false)
        .build();
    let markdown = converter.convert(&*page).map_err(|why| format!("it is damaged: {why}"))?;
    Ok(without_embedded_files(&markdown))
}

/// A row of a table without headers, which the library would take apart.
fn row(handlers: &dyn Handlers, row: &Element) -> Option<HandlerResult> {
    let children = row.node.children();
    let cells = children.iter().filter(|child| matches!(child.tag_name(), Some("td" | "th")));
    let cells: Vec<_> = cells
        .map(|cell| handlers.walk_children_content(&cell, row.context).trim().to_owned())
        .collect();
    // Such a table may only lay out the page, and then its cells hold whole blocks.
    let is_layout = cells.len() < 2 || cells.iter().any(|cell| cell.contains("\n\n"));
    Some(HandlerResult::from(if is_layout {
        format!("\n\n{}\n\n", cells.join("\n\n"))
    } else {
        format!("\n| {} |\n", cells.join(" | ").replace('\n', " "))
    }))
}

fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    // An editor that saves a page as UTF-8 leaves its old declaration in place.
    let is_utf8 = !bytes.is_ascii() && str::from_utf8(bytes).is_ok();
    match declared_encoding(bytes) {
        // A byte-order mark overrides it.
        Some(encoding) if encoding != UTF_8 && !is_utf8 => Some(encoding.decode(bytes).0),
        _ => decode_document(bytes),
    }
}

fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]).to_ascii_lowercase();
    head.split("<meta").skip(1).find_map(|tag| {
        let (_, value) = tag.split('>').next()?.split_once("charset")?;
        let value = value.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
        let label = value.split([' ', '"', '\'', ';', '/']).next()?;
        // What could be read as ASCII is not UTF-16, whatever it says.
        Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::output_encoding)
    })
}

/// Empties the `data:` addresses of images and links, which can be megabytes of base64.
fn without_embedded_files(markdown: &str) -> String {
    let mut parts = markdown.split("](data:");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        text += "](";
        text += &part[part.find([')', '\n']).unwrap_or(0)..];
    }
    text
}
