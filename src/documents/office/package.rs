//! A ZIP archive of XML parts, some of which are rewritten before anydoc reads it.

use std::collections::HashMap;
use std::io::{Cursor, Read, Write};
use std::ops::Range;

use anydoc::Format;
use roxmltree::{Document, Node, ParsingOptions};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::marks::Mark;
use crate::{Cause, damaged};
use ctxfs_core::encoding::decode;

/// anydoc refuses a larger one, and says so.
const MAX_PART_BYTES: u64 = 128 << 20;

pub struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    replaced: HashMap<String, String>,
}

/// Changes to the text of a part. One that lies within another is ignored.
#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

pub struct Relationship {
    pub id: String,
    /// The last word of its type.
    pub kind: String,
    pub part: String,
    /// As it is written, which for a link is its address.
    pub target: String,
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, Cause> {
        let archive = ZipArchive::new(Cursor::new(bytes)).map_err(|why| {
            // An encrypted one is no ZIP archive, and anydoc can tell.
            super::parse(bytes, Format::Docx).err().unwrap_or_else(|| damaged(why))
        })?;
        Ok(Self { archive, replaced: HashMap::new() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.archive.index_for_name(name).is_some()
    }

    pub fn names(&self) -> Vec<String> {
        self.archive.file_names().map(Into::into).collect()
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        if let Some(text) = self.replaced.get(name) {
            return Some(text.clone());
        }
        let mut bytes = Vec::new();
        self.archive.by_name(name).ok()?.take(MAX_PART_BYTES + 1).read_to_end(&mut bytes).ok()?;
        let text = decode(&bytes).ok().filter(|_| bytes.len() as u64 <= MAX_PART_BYTES)?;
        Some(text.replacen("encoding=\"UTF-16\"", "encoding=\"UTF-8\"", 1))
    }

    pub fn replace(&mut self, name: &str, text: String) {
        self.replaced.insert(name.to_owned(), text);
    }

    /// `None` for a part that is missing or damaged.
    pub fn read<T>(&mut self, name: &str, work: impl FnOnce(Node) -> T) -> Option<T> {
        let text = self.text(name)?;
        Some(work(parse_xml(&text).ok()?.root_element()))
    }

    /// A part that is missing is left to anydoc. A damaged one would be read without its marks.
    pub fn edit(&mut self, name: &str, work: impl FnOnce(Node, &mut Edits)) -> Result<(), Cause> {
        let Some(text) = self.text(name) else { return Ok(()) };
        let mut edits = Edits::default();
        let tree = parse_xml(&text).map_err(|why| damaged(format!("{name}: {why}")))?;
        work(tree.root_element(), &mut edits);
        if !edits.0.is_empty() {
            self.replace(name, edits.apply(&text));
        }
        Ok(())
    }

    /// Those of a part, or with the empty name of the package.
    pub fn relationships(&mut self, name: &str) -> Vec<Relationship> {
        let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
        let list = format!("{folder}/_rels/{file}.rels");
        let read = |node: Node| {
            let target = attribute(node, "Target")?;
            let start = if target.starts_with('/') { "" } else { folder };
            let mut part = Vec::new();
            for name in
                start.split('/').chain(target.split('/')).filter(|it| !matches!(*it, "" | "."))
            {
                if name == ".." { _ = part.pop() } else { part.push(name) }
            }
            let kind = attribute(node, "Type")?.rsplit('/').next()?.to_owned();
            Some(Relationship {
                id: attribute(node, "Id")?.to_owned(),
                kind,
                part: part.join("/"),
                target: target.to_owned(),
            })
        };
        let all = self
            .read(list.trim_start_matches('/'), |root| root.children().filter_map(read).collect());
        all.unwrap_or_default()
    }

    pub fn related(&mut self, name: &str, kind: &str) -> Vec<String> {
        self.relationships(name)
            .into_iter()
            .filter(|it| it.kind == kind)
            .map(|it| it.part)
            .collect()
    }

    pub fn main_part(&mut self, usual: &str) -> String {
        self.related("", "officeDocument").pop().unwrap_or_else(|| usual.to_owned())
    }

    pub fn parse(mut self, format: Format) -> Result<anydoc::model::Document, Cause> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        for index in 0..self.archive.len() {
            let file = self.archive.by_index_raw(index).map_err(damaged)?;
            match self.replaced.remove(file.name()) {
                Some(text) => {
                    writer.start_file(file.name(), stored).map_err(damaged)?;
                    writer.write_all(text.as_bytes()).map_err(damaged)?;
                }
                None => writer.raw_copy_file(file).map_err(damaged)?,
            }
        }
        super::parse(&writer.finish().map_err(damaged)?.into_inner(), format)
    }
}

impl Edits {
    pub fn replace(&mut self, range: Range<usize>, with: impl Into<String>) {
        self.0.push((range, with.into()));
    }

    pub fn before(&mut self, node: Node, text: impl Into<String>) {
        self.replace(node.range().start..node.range().start, text);
    }

    pub fn after(&mut self, node: Node, text: impl Into<String>) {
        self.replace(node.range().end..node.range().end, text);
    }

    /// Around all that is in it, if there is anything.
    pub fn wrap_content(&mut self, node: Node, start: impl Into<String>, end: impl Into<String>) {
        if let Some(content) = content_range(node) {
            self.replace(content.start..content.start, start);
            self.replace(content.end..content.end, end);
        }
    }

    /// Puts the children that have a place in its order: from the top down, then from the left.
    pub fn sort_children(&mut self, parent: Node, place: impl Fn(Node) -> Option<[f32; 2]>) {
        // In points: boxes that were set side by side by eye.
        const LEVEL: f32 = 8.0;
        let slots: Vec<_> =
            parent.children().filter_map(|it| Some((place(it)?, it.range()))).collect();
        let mut sorted = slots.clone();
        sorted.sort_by(|one, other| one.0[1].total_cmp(&other.0[1]));
        for row in sorted.chunk_by_mut(|one, next| next.0[1] - one.0[1] < LEVEL) {
            row.sort_by(|one, other| one.0[0].total_cmp(&other.0[0]));
        }
        for ((_, slot), (_, range)) in slots.into_iter().zip(sorted) {
            self.replace(slot, &parent.document().input_text()[range]);
        }
    }

    fn apply(mut self, text: &str) -> String {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let mut edited = String::with_capacity(text.len());
        let mut done = 0;
        for (range, with) in self.0 {
            if range.start >= done {
                edited.extend([&text[done..range.start], &with]);
                done = range.end;
            }
        }
        edited + &text[done..]
    }
}

/// What lies between an element's tags.
pub fn content_range(node: Node) -> Option<Range<usize>> {
    let end = node.document().input_text()[..node.range().end].rfind('<')?;
    Some(node.first_child()?.range().start..end)
}

fn parse_xml(text: &str) -> Result<Document<'_>, roxmltree::Error> {
    Document::parse_with_options(
        text,
        ParsingOptions { allow_dtd: true, ..ParsingOptions::default() },
    )
}

// These go by local names, since each format has several sets of namespaces.

pub fn name<'a>(node: Node<'a, '_>) -> &'a str {
    node.tag_name().name()
}

pub fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.attributes().find(|it| it.name() == name).map(|it| it.value())
}

pub fn child<'a, 'x>(node: Node<'a, 'x>, wanted: &str) -> Option<Node<'a, 'x>> {
    node.children().find(|it| name(*it) == wanted)
}

pub fn all<'a, 'x>(node: Node<'a, 'x>, wanted: &'a str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.descendants().filter(move |it| name(*it) == wanted)
}

/// The `r:id` by which an element names another part.
pub fn relationship_id<'a>(node: Node<'a, '_>) -> Option<&'a str> {
    node.attributes().find(|it| it.name() == "id" && it.namespace().is_some()).map(|it| it.value())
}

/// An element of the same namespace as `beside`, whatever prefix that has. `content` is XML.
pub fn element(beside: Node, name: &str, content: &str) -> String {
    let namespace = escaped(beside.tag_name().namespace().unwrap_or_default());
    format!("<{name} xmlns=\"{namespace}\">{content}</{name}>")
}

pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}

/// The text of an element of Office Open XML, on one line.
pub fn plain_text(node: Node) -> String {
    let is_shown = |node: &Node| !node.ancestors().any(|it| name(it) == "Fallback");
    let pieces = node.descendants().filter(is_shown).filter_map(|node| {
        let text = match name(node) {
            "t" | "delText" | "text" => node.text(),
            "p" | "tab" | "ptab" | "br" => Some(" "),
            "noBreakHyphen" => Some("-"),
            // A watermark.
            "textpath" => attribute(node, "string"),
            _ => None,
        }?;
        let properties = node.parent().and_then(|run| child(run, "rPr"));
        let struck = || {
            properties
                .is_some_and(|it| is_on(it, "strike") || is_on(it, "dstrike"))
                .then_some(Mark::Struck)
        };
        let mark = properties.and_then(run_mark).flatten().or_else(struck);
        Some(mark.map_or(text.to_owned(), |mark| mark.around(text)))
    });
    pieces.collect()
}

pub fn is_on(properties: Node, switch: &str) -> bool {
    child(properties, switch).is_some_and(|it| !matches!(attribute(it, "val"), Some("0" | "false")))
}

/// What a run's properties do that anydoc passes over. The outer `None` means that they do not say.
pub fn run_mark(properties: Node) -> Option<Option<Mark>> {
    let value = |name| attribute(child(properties, name)?, "val");
    // In half points. Less than this only evens out a line.
    let raised = value("position").and_then(|it| it.parse::<i32>().ok()).filter(|it| it.abs() > 3);
    Some(match (value("vertAlign"), raised) {
        _ if is_on(properties, "vanish") => Some(Mark::Hidden),
        (Some("superscript"), _) | (None, Some(1..)) => Some(Mark::Superscript),
        (Some("subscript"), _) | (None, Some(_)) => Some(Mark::Subscript),
        (Some(_), _) => None,
        (None, None) => return None,
    })
}
