//! Excel's XLSX.

use anydoc::Format;
use roxmltree::Node;

use super::package::{
    Edits, Package, all, attribute, child, content_range, element, escaped, is_on, name,
    plain_text, relationship_id,
};
use super::sheets::{self, Note, Sheet};
use crate::Cause;
use crate::marks::{FILLER, Mark, comment};

pub fn convert(mut package: Package) -> Result<String, Cause> {
    let main = package.main_part("xl/workbook.xml");
    if main.ends_with(".bin") {
        return Err("it is a binary workbook; save it as .xlsx".into());
    }
    let parts = package.relationships(&main);
    let mut found = Vec::new();
    package.edit(&main, |root, edits| {
        for sheet in all(root, "sheet") {
            let is_hidden = matches!(attribute(sheet, "state"), Some("hidden" | "veryHidden"));
            remove_attribute(sheet, "state", edits);
            let part = parts.iter().find(|it| Some(&*it.id) == relationship_id(sheet));
            let name = attribute(sheet, "name").unwrap_or_default().to_owned();
            found.push((Sheet { name, is_hidden, ..Sheet::default() }, part));
        }
    })?;
    let styles = package.related(&main, "styles").pop();
    if let Some(part) = &styles {
        package.edit(part, |root, edits| {
            for code in all(root, "numFmt").filter_map(|it| it.attribute_node("formatCode")) {
                sheets::with_sign(code.value()).inspect(|it| {
                    edits.replace(code.range(), format!("formatCode=\"{}\"", escaped(it)))
                });
            }
        })?;
    }
    let struck = styles.and_then(|part| package.read(&part, struck_styles)).unwrap_or_default();
    for part in package.related(&main, "sharedStrings") {
        package.edit(&part, mark_rich_text)?;
    }
    let mut sheets = Vec::new();
    for (mut sheet, part) in found {
        if let Some(part) = part.filter(|it| it.kind == "worksheet") {
            for comments in package.related(&part.part, "comments") {
                package.read(&comments, |root| {
                    sheet.notes.extend(all(root, "comment").filter_map(read_comment))
                });
            }
            let links = package.relationships(&part.part);
            package.edit(&part.part, |root, edits| {
                let edges = child(root, "headerFooter").into_iter().flat_map(|it| it.children());
                sheet.edges.extend(edges.filter_map(|it| it.text()).map(sheets::edge_text));
                sheet.notes.extend(all(root, "hyperlink").filter_map(|link| {
                    let to = links.iter().find(|it| Some(&*it.id) == relationship_id(link))?;
                    Some((
                        position(attribute(link, "ref")?)?,
                        Note::Comment(format!(" <{}>", to.target)),
                    ))
                }));
                prepare(root, &struck, &mut sheet.notes, edits);
            })?;
        }
        sheets.push(sheet);
    }
    Ok(sheets::render(package.parse(Format::Excel)?, &sheets))
}

fn prepare(
    root: Node,
    struck: &[bool],
    notes: &mut Vec<((usize, usize), Note)>,
    edits: &mut Edits,
) {
    mark_rich_text(root, edits);
    let mut has_corner = false;
    for node in root.descendants() {
        match name(node) {
            // A filter hides rows too.
            "row" | "col" => remove_attribute(node, "hidden", edits),
            "c" => {
                let value =
                    child(node, "v").and_then(|it| it.text()).or(child(node, "is").map(|_| ""));
                let formula = child(node, "f")
                    .filter(|_| value.is_none() && attribute(node, "t") != Some("str"));
                let at = attribute(node, "r");
                // A program that writes a formula may leave it to a spreadsheet to work it out.
                if let Some(formula) = formula {
                    let text = format!("={} (not calculated)", formula.text().unwrap_or("formula"));
                    edits.replace(node.range(), text_cell(node, at, &text));
                }
                let is_filled = value.is_some() || formula.is_some();
                has_corner |= is_filled && at.is_none_or(|at| at == "A1");
                let style =
                    attribute(node, "s").and_then(|it| struck.get(it.parse::<usize>().ok()?));
                if is_filled && style == Some(&true) {
                    notes.extend(at.and_then(position).map(|at| (at, Note::Struck)));
                }
            }
            _ => {}
        }
    }
    // The table then begins at A1, so that the notes find their cells.
    if let Some(rows) = child(root, "sheetData").filter(|_| !notes.is_empty() && !has_corner)
        && let Some(range) = content_range(rows)
    {
        let corner = text_cell(rows, Some("A1"), &FILLER.to_string());
        edits.replace(range.end..range.end, element(rows, "row", &corner));
    }
}

fn text_cell(beside: Node, at: Option<&str>, text: &str) -> String {
    let at = at.map(|at| format!(" r=\"{}\"", escaped(at))).unwrap_or_default();
    let cell = element(beside, "c", &format!("<is><t>{}</t></is>", escaped(text)));
    cell.replacen("<c", &format!("<c t=\"inlineStr\"{at}"), 1)
}

fn remove_attribute(node: Node, name: &str, edits: &mut Edits) {
    node.attribute_node(name).inspect(|it| edits.replace(it.range(), ""));
}

fn mark_rich_text(root: Node, edits: &mut Edits) {
    for text in all(root, "t") {
        let properties = text.parent().and_then(|run| child(run, "rPr"));
        let mark = match properties.and_then(|it| attribute(child(it, "vertAlign")?, "val")) {
            Some("superscript") => Some(Mark::Superscript),
            Some("subscript") => Some(Mark::Subscript),
            _ => properties.is_some_and(is_struck).then_some(Mark::Struck),
        };
        mark.inspect(|mark| edits.wrap_content(text, mark.open(), mark.close()));
    }
}

fn is_struck(font: Node) -> bool {
    is_on(font, "strike")
}

/// For each style of cells, whether it strikes them out.
fn struck_styles(root: Node) -> Vec<bool> {
    let elements =
        |list| child(root, list).into_iter().flat_map(|it| it.children()).filter(Node::is_element);
    let fonts: Vec<_> = elements("fonts").map(is_struck).collect();
    let font_of = |style| fonts.get(attribute(style, "fontId")?.parse::<usize>().ok()?);
    elements("cellXfs").map(|style| font_of(style) == Some(&true)).collect()
}

fn read_comment(node: Node) -> Option<((usize, usize), Note)> {
    Some((position(attribute(node, "ref")?)?, Note::Comment(comment("", &plain_text(node)))))
}

/// The row and column of a name such as `B7`, from 0.
fn position(name: &str) -> Option<(usize, usize)> {
    let (letters, digits) = name.split_at(name.find(|it: char| !it.is_ascii_uppercase())?);
    let column = letters.bytes().take(3).fold(0, |sum, it| sum * 26 + usize::from(it - b'A') + 1);
    Some((digits.parse::<usize>().ok()?.checked_sub(1)?, column.checked_sub(1)?))
}
