//! OpenDocument's texts, spreadsheets and slides.

use std::collections::HashMap;

use anydoc::Format;
use roxmltree::Node;

use super::package::{Edits, Package, all, attribute, child, content_range, escaped, name};
use super::sheets::{self, Sheet};
use super::{page_edges, render};
use crate::marks::{Mark, comment};
use crate::{Cause, ENCRYPTED};

const TEXT: &str = "urn:oasis:names:tc:opendocument:xmlns:text:1.0";
const DRAWING: &str = "urn:oasis:names:tc:opendocument:xmlns:drawing:1.0";
const PRESENTATION: &str = "urn:oasis:names:tc:opendocument:xmlns:presentation:1.0";

pub fn convert(mut package: Package, format: Format) -> Result<String, Cause> {
    if package.text("META-INF/manifest.xml").is_some_and(|it| it.contains(":encryption-data")) {
        return Err(ENCRYPTED.into());
    }
    let mut shifts = HashMap::new();
    // For each kind of page, its headers and its footers.
    let masters = package.read("styles.xml", |root| {
        shifts.extend(all(root, "style").filter_map(shift));
        let edges = |page: Node| {
            let texts = ["header", "footer"].map(|kind| {
                let is_shown = |it: &Node| {
                    name(*it).starts_with(kind) && attribute(*it, "display") != Some("false")
                };
                page.children()
                    .filter(is_shown)
                    .map(|it| plain_text(it, &shifts))
                    .collect::<Vec<_>>()
            });
            (attribute(page, "name").unwrap_or_default().to_owned(), texts)
        };
        all(root, "master-page").map(edges).collect::<Vec<_>>()
    });
    let masters = masters.unwrap_or_default();
    if format == Format::Odp {
        package.edit("content.xml", |root, edits| {
            all(root, "page").for_each(|page| edits.sort_children(page, place))
        })?;
    }
    let mut sheets = Vec::new();
    package.edit("content.xml", |root, edits| {
        shifts.extend(all(root, "style").filter_map(shift));
        let styles: HashMap<_, _> =
            all(root, "style").filter_map(|it| Some((attribute(it, "name")?, it))).collect();
        let style = |node: Node| styles.get(attribute(node, "style-name")?).copied();
        let is_hidden = |node: Node| {
            let hides = |it: Node| {
                attribute(it, "display") == Some("false")
                    || attribute(it, "visibility") == Some("hidden")
            };
            style(node).is_some_and(|style| style.children().any(hides))
        };
        let changes = all(root, "changed-region").filter_map(|it| Some((attribute(it, "id")?, it)));
        let changes = changes.collect();
        root.descendants().for_each(|node| mark(node, &shifts, &changes, edits));
        for (page, number) in all(root, "page").zip(1..) {
            let hidden = if is_hidden(page) { " (hidden)" } else { "" };
            if all(page, "object").next().is_some() {
                log::warn!(target: "anydoc", "skipping a chart or other object on slide {number}");
            }
            let place = paragraph(&Mark::Place.around(&format!("slide {number}{hidden}")));
            // Titles come first.
            let frame = format!(
                "<frame xmlns=\"{DRAWING}\" xmlns:p=\"{PRESENTATION}\" p:class=\"title\">\
                 <text-box>{place}</text-box></frame>"
            );
            edits.wrap_content(page, frame, "");
        }
        sheets.extend(all(root, "table").filter_map(|table| {
            let master = style(table).and_then(|it| attribute(it, "master-page-name"));
            let edges =
                masters.iter().filter(|it| Some(&*it.0) == master).flat_map(|it| it.1.concat());
            let name = attribute(table, "name")?.to_owned();
            Some(Sheet {
                name,
                is_hidden: is_hidden(table),
                edges: edges.collect(),
                notes: Vec::new(),
            })
        }));
    })?;
    let document = package.parse(format)?;
    let [header, footer] = [(0, "Page header"), (1, "Page footer")]
        .map(|(at, label)| page_edges(label, masters.iter().flat_map(|it| it.1[at].clone())));
    Ok(match format {
        Format::Ods => sheets::render(document, &sheets),
        Format::Odp => render::slides(&document),
        _ => format!("{header}{}\n\n{footer}", render::document(&document)),
    })
}

/// The name of a style that marks its text.
fn shift(style: Node) -> Option<(String, Mark)> {
    let property = |name| attribute(child(style, "text-properties")?, name);
    let mark = match property("text-position").and_then(|it| it.split([' ', '%']).next()) {
        _ if property("display") == Some("none") => Mark::Hidden,
        None | Some("0") => {
            property("text-line-through-style").filter(|it| *it != "none").map(|_| Mark::Struck)?
        }
        Some(offset) if offset == "sub" || offset.starts_with('-') => Mark::Subscript,
        Some(_) => Mark::Superscript,
    };
    Some((attribute(style, "name")?.to_owned(), mark))
}

/// In points, from the slide's top left.
fn place(shape: Node) -> Option<[f32; 2]> {
    let units = [("cm", 28.35), ("mm", 2.835), ("in", 72.0), ("pt", 1.0)];
    let points = |name| {
        let length = attribute(shape, name)?;
        units.iter().find_map(|(unit, points)| {
            Some(length.strip_suffix(unit)?.parse::<f32>().ok()? * points)
        })
    };
    Some([points("x")?, points("y")?])
}

fn mark(
    node: Node,
    shifts: &HashMap<String, Mark>,
    changes: &HashMap<&str, Node>,
    edits: &mut Edits,
) {
    let change = |kind| child(*changes.get(attribute(node, "change-id")?)?, kind);
    let parent = node.parent().map_or("", name);
    // Between paragraphs, only another paragraph is read.
    let fitting = |text: &str| {
        if matches!(parent, "p" | "h" | "span" | "a") { escaped(text) } else { paragraph(text) }
    };
    match name(node) {
        "span" => {
            let mark = attribute(node, "style-name").and_then(|style| shifts.get(style));
            // anydoc strikes out a span by itself, but no cell.
            let mark = mark.filter(|it| **it != Mark::Struck);
            mark.inspect(|mark| edits.wrap_content(node, mark.open(), mark.close()));
        }
        "p" if parent == "table-cell" => {
            let value = node.parent().and_then(|cell| attribute(cell, "value"));
            // Only its colour says that it is negative.
            if value.is_some_and(|it| it.starts_with('-'))
                && !plain_text(node, shifts).contains(['-', '−', '('])
            {
                edits.wrap_content(node, "-", "");
            }
            let mark = node.parent().and_then(|cell| shifts.get(attribute(cell, "style-name")?));
            mark.inspect(|mark| edits.wrap_content(node, mark.open(), mark.close()));
        }
        "annotation" => {
            let author = child(node, "creator").and_then(|it| it.text()).unwrap_or("");
            let text = fitting(&comment(author, &plain_text(node, shifts)));
            edits.replace(node.range(), "");
            // In a cell it comes before the value.
            match node.parent().filter(|_| parent == "table-cell").and_then(content_range) {
                Some(cell) => edits.replace(cell.end..cell.end, text),
                None => edits.after(node, text),
            }
        }
        "change-start" if change("insertion").is_some() => {
            edits.before(node, fitting(&Mark::Inserted.open().to_string()))
        }
        "change-end" if change("insertion").is_some() => {
            edits.before(node, fitting(&Mark::Inserted.close().to_string()))
        }
        "change" => {
            change("deletion").inspect(|it| {
                edits.before(node, fitting(&Mark::Deleted.around(&plain_text(*it, shifts))))
            });
        }
        // It holds a stand-in for the number.
        "frame" if attribute(node, "class") == Some("page-number") => {
            edits.replace(node.range(), "")
        }
        // One that is anchored to the page.
        "frame" | "custom-shape" if parent == "text" => {
            edits.before(node, format!("<t:p xmlns:t=\"{TEXT}\">"));
            edits.after(node, "</t:p>");
        }
        // anydoc runs the paragraphs of a shape together.
        "p" if parent == "custom-shape" => edits.wrap_content(node, " ", " "),
        _ => {}
    }
}

fn paragraph(text: &str) -> String {
    format!("<p xmlns=\"{TEXT}\">{}</p>", escaped(text))
}

/// The text of the paragraphs in it, on one line.
fn plain_text(node: Node, shifts: &HashMap<String, Mark>) -> String {
    let is_paragraph = |node: &Node| matches!(name(*node), "p" | "h");
    let paragraphs = node.descendants().filter(is_paragraph).map(|paragraph| {
        let pieces = paragraph.descendants().filter_map(|node| {
            let parent = node.parent()?;
            // A spreadsheet's fields hold stand-ins.
            let is_field = matches!(name(parent), "sheet-name" | "page-number" | "page-count");
            let text = match name(node) {
                "s" | "tab" | "line-break" => Some(" "),
                _ => node.text().filter(|_| node.is_text() && !is_field),
            }?;
            let mark = attribute(parent, "style-name").and_then(|style| shifts.get(style));
            Some(mark.map_or(text.to_owned(), |mark| mark.around(text)))
        });
        pieces.collect::<String>()
    });
    paragraphs.collect::<Vec<_>>().join(" ")
}
