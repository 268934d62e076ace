//! A web page as Markdown.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use htmd::element_handler::{Element, HandlerResult, Handlers};
use htmd::node::Node;

use crate::css::Classes;
use crate::grid::{Grid, is_blank, spanned};
use crate::marks::Mark;
use crate::numbering::ordered_list;
use crate::{Cause, damaged};
use ctxfs_core::encoding::decode_document;

/// How far into a page its `<meta charset>` is looked for.
const HEAD_BYTES: usize = 16 << 10;
/// As in browsers.
const MAX_COLUMN_SPAN: usize = 1000;

pub fn convert(bytes: &[u8]) -> Result<String, Cause> {
    from_text(&decode(bytes).ok_or_else(|| damaged("it holds binary data, not HTML"))?)
}

pub fn from_text(page: &str) -> Result<String, Cause> {
    let converter = HtmlToMarkdown::builder()
        .skip_tags(vec!["script", "style", "template", "iframe"])
        .add_handler(vec!["table"], table)
        .add_handler(vec!["ol"], ordered_list)
        .add_handler(vec!["sup", "sub", "ins", "del", "s", "strike"], marked)
        .add_handler(vec!["option", "button", "label", "legend", "rt", "text"], spaced)
        .scripting_enabled(false)
        .build();
    let mut classes = Classes::default();
    classes.read_page(page);
    let text = converter.convert(classes.applied(page)).map_err(damaged)?;
    Ok(unescaped(&without_embedded_files(&text)))
}

fn marked(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let mark = match element.tag {
        "ins" => Mark::Inserted,
        "del" => Mark::Deleted,
        "sup" => Mark::Superscript,
        "sub" => Mark::Subscript,
        _ => Mark::Struck,
    };
    let content = handlers.walk_children_content(element.node, element.context);
    let (start, end) = (content.len() - content.trim_start().len(), content.trim_end().len());
    let inner = content.get(start..end).map(|inner| mark.around(inner));
    Some(
        inner
            .map_or(content.clone(), |it| [&content[..start], &it, &content[end..]].concat())
            .into(),
    )
}

/// What a browser draws apart from its neighbours, though no space stands between them.
fn spaced(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    Some(format!(" {} ", content.trim()).into())
}

fn table(handlers: &dyn Handlers, table: &Element) -> Option<HandlerResult> {
    let content =
        |node: &Node| handlers.walk_children_content(node, table.context).trim().to_owned();
    let mut blocks = Vec::new();
    let mut grid = Grid::default();
    let mut cells = Vec::new();
    // A footer is drawn last, wherever it is written.
    let children = table.node.children();
    let mut groups: Vec<_> = children.iter().collect();
    groups.sort_by_key(|group| group.tag_name() == Some("tfoot"));
    for group in groups {
        if group.tag_name() == Some("caption") {
            blocks.push(content(&group));
        }
        let children = group.children();
        let rows: Vec<_> = children.iter().filter(|it| it.tag_name() == Some("tr")).collect();
        let mut placed = vec![Vec::<Option<String>>::new(); rows.len()];
        for (at, row) in rows.iter().enumerate() {
            let mut column = 0;
            let mut has_data = false;
            for cell in
                row.children().iter().filter(|it| matches!(it.tag_name(), Some("td" | "th")))
            {
                while placed[at].get(column).is_some_and(Option::is_some) {
                    column += 1;
                }
                let span = |name| cell.attr(name).and_then(|it| it.trim().parse::<usize>().ok());
                let end = column + span("colspan").unwrap_or(1).clamp(1, MAX_COLUMN_SPAN);
                let height = span("rowspan").map_or(1, |it| if it == 0 { usize::MAX } else { it });
                let text = content(&cell);
                let lines: Vec<_> =
                    text.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
                for row in placed[at..].iter_mut().take(height) {
                    row.resize(row.len().max(end), None);
                    row[column..end].fill(Some(spanned(&lines.join("\n"))));
                }
                placed[at][column] = Some(lines.join("\n"));
                has_data |= cell.tag_name() == Some("td") && !is_blank(&text);
                column = end;
                cells.push(text);
            }
            let is_header = !has_data || group.tag_name() == Some("thead");
            if is_header && grid.header_rows == grid.rows.len() + at {
                grid.header_rows += 1;
            }
        }
        let filled =
            |row: Vec<Option<String>>| row.into_iter().map(Option::unwrap_or_default).collect();
        grid.rows.extend(placed.into_iter().map(filled));
    }
    // A table may only lay out the page, and then its cells hold headings and other tables.
    let holds_structure =
        |cell: &String| cell.lines().any(|it| it.starts_with(['#', '|']) && it.contains(' '));
    let is_narrow = grid.rows.iter().all(|row| row.windows(2).all(|pair| pair[0] == pair[1]));
    let is_layout = grid.header_rows == 0
        && (is_narrow && cells.len() == grid.rows.len() || cells.iter().any(holds_structure));
    if is_layout {
        blocks.extend(cells);
    } else if grid.header_rows == 0 || grid.header_rows == grid.rows.len() {
        blocks.push(Grid::with_guessed_header(grid.rows, false).to_markdown());
    } else {
        blocks.push(grid.to_markdown());
    }
    // The library has escaped a cell's bars already.
    Some(format!("\n\n{}\n\n", blocks.join("\n\n").replace("\\\\|", "\\|")).into())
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
pub fn without_embedded_files(markdown: &str) -> String {
    let mut parts = markdown.split("](data:");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        text += "](";
        text += &part[part.find([')', '\n']).unwrap_or(0)..];
    }
    text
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
                    if (is_first && ("#`".contains(next) || rest.starts_with("<!--")))
                        || (next == '|' && line.starts_with('|'))
                    {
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
    #[test]
    fn names_and_code_read_as_they_were_written() {
        let page =
            r"<p>__init__ in C:\a_b~1, <code>x\_y</code> a_b<pre><code>\\ \_</code></pre>c_d";
        let text = "__init__ in C:\\a_b~1, `x\\_y` a_b\n\n```\n\\\\ \\_\n```\n\nc_d\n";
        assert_eq!(crate::Format::Html.convert(page.as_bytes()).unwrap().text, text);
    }
}
