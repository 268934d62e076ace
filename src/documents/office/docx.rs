//! Word's DOCX.

use std::collections::HashMap;

use anydoc::Format;
use roxmltree::Node;

use super::package::{
    Edits, Package, all, attribute, child, content_range, element, escaped, name, plain_text,
    run_mark,
};
use super::{charts, page_edges, render, symbols};
use crate::Cause;
use crate::marks::{Mark, comment};

struct Context {
    /// The styles that raise or lower their text, by id.
    shifts: HashMap<String, Mark>,
    comments: HashMap<String, String>,
}

pub fn convert(mut package: Package) -> Result<String, Cause> {
    let main = package.main_part("word/document.xml");
    let mut context = Context { shifts: HashMap::new(), comments: HashMap::new() };
    for part in package.related(&main, "styles") {
        package.read(&part, |root| {
            let shifted = |style| {
                Some((attribute(style, "styleId")?.to_owned(), run_mark(child(style, "rPr")?)??))
            };
            context.shifts.extend(all(root, "style").filter_map(shifted));
        });
    }
    for part in package.related(&main, "comments") {
        package.read(&part, |root| {
            context.comments.extend(all(root, "comment").filter_map(|node| {
                let text = comment(attribute(node, "author").unwrap_or(""), &plain_text(node));
                Some((attribute(node, "id")?.to_owned(), text))
            }));
        });
    }
    let notes = ["footnotes", "endnotes"].map(|kind| package.related(&main, kind));
    for part in notes.iter().flatten().chain([&main]) {
        package.edit(part, |root, edits| {
            root.descendants().for_each(|node| context.mark(node, edits))
        })?;
    }
    charts::prepare(&mut package)?;
    let [header, footer] = ["header", "footer"].map(|kind| {
        let parts = package.related(&main, kind);
        page_edges(
            &format!("Page {kind}"),
            parts.iter().filter_map(|it| package.read(it, plain_text)),
        )
    });
    Ok(format!("{header}{}\n\n{footer}", render::document(&package.parse(Format::Docx)?)))
}

impl Context {
    fn mark(&self, node: Node, edits: &mut Edits) {
        let text = |text: &str| element(node, "t", &escaped(text));
        let run = |content: &str| element(node, "r", &text(content));
        let holds_runs = || all(node, "r").next().is_some();
        match name(node) {
            "noBreakHyphen" => edits.replace(node.range(), text("-")),
            "sym" => {
                let code = attribute(node, "char").and_then(|it| u32::from_str_radix(it, 16).ok());
                let font = attribute(node, "font").unwrap_or("");
                edits.replace(node.range(), text(&symbols::in_font(font, code.unwrap_or(0))));
            }
            "ruby" => {
                let [base, guide] = ["rubyBase", "rt"]
                    .map(|it| child(node, it).map(plain_text).unwrap_or_default());
                edits.replace(node.range(), text(&format!("{base}({guide})")));
            }
            "commentReference" => {
                let found = attribute(node, "id").and_then(|id| self.comments.get(id));
                edits.replace(node.range(), text(found.map_or("", |it| it)));
            }
            "ins" | "moveTo" if holds_runs() => {
                let (open, close) = (Mark::Inserted.open(), Mark::Inserted.close());
                edits.wrap_content(node, run(&open.to_string()), run(&close.to_string()));
            }
            "del" | "moveFrom" if holds_runs() => {
                edits.replace(node.range(), run(&Mark::Deleted.around(&plain_text(node))));
            }
            "checkBox" => {
                let state = child(node, "checked").or(child(node, "default"));
                let is_checked =
                    state.is_some_and(|it| !matches!(attribute(it, "val"), Some("0" | "false")));
                let own_run = node.ancestors().find(|it| name(*it) == "r");
                own_run
                    .inspect(|it| edits.before(*it, run(if is_checked { "[x]" } else { "[ ]" })));
            }
            "altChunk" => {
                log::warn!(target: "anydoc", "skipping an embedded document; open and save it in Word");
            }
            // anydoc looks for rows only right in their table.
            "sdt" | "customXml" if is_among_rows(node) => {
                if let Some(rows) = content_range(child(node, "sdtContent").unwrap_or(node)) {
                    edits.replace(node.range().start..rows.start, "");
                    edits.replace(rows.end..node.range().end, "");
                }
            }
            "t" => self.mark_text(node, edits),
            _ => {}
        }
    }

    fn mark_text(&self, text: Node, edits: &mut Edits) {
        let Some(properties) = text.parent().and_then(|run| child(run, "rPr")) else { return };
        let by_style = || self.shifts.get(attribute(child(properties, "rStyle")?, "val")?).copied();
        if let Some(mark) = run_mark(properties).unwrap_or_else(by_style) {
            edits.wrap_content(text, mark.open(), mark.close());
        }
        let font = child(properties, "rFonts").and_then(|it| attribute(it, "ascii"));
        if let Some((font, range)) =
            font.filter(|it| symbols::is_symbolic(it)).zip(content_range(text))
        {
            let letters = text.text().unwrap_or("").chars();
            let meant: String = letters.map(|it| symbols::in_font(font, it.into())).collect();
            edits.replace(range, escaped(&meant));
        }
    }
}

fn is_among_rows(node: Node) -> bool {
    let mut around = node.ancestors().map(name);
    around.find(|it| !matches!(*it, "sdt" | "sdtContent" | "customXml")) == Some("tbl")
}
