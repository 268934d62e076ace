//! What pdf-inspector misses in a PDF: the hidden text of a scan, raised text, empty checkboxes
//! and comments.

use std::collections::{BTreeMap, HashSet};

use lopdf::content::Content;
use lopdf::{Dictionary, Document, Object, ObjectId, Stream, decode_text_string};

use super::scripts;
use crate::marks::comment;

pub struct Layers {
    document: Document,
    pages: BTreeMap<u32, ObjectId>,
}

impl Layers {
    pub fn open(bytes: &[u8]) -> Option<Self> {
        let document = Document::load_mem(bytes).ok()?;
        Some(Self { pages: document.get_pages(), document })
    }

    /// The document with `No` as the value of each empty checkbox, whose label would otherwise read
    /// as a statement. `None` if it has none.
    pub fn with_empty_boxes_named(&mut self) -> Option<Vec<u8>> {
        const RADIO_OR_PUSH_BUTTON: i64 = 0b11 << 15;
        let mut has_any = false;
        for field in self.document.objects.values_mut().filter_map(|it| it.as_dict_mut().ok()) {
            let name = |key: &[u8]| field.get(key).and_then(Object::as_name).ok();
            let flags = field.get(b"Ff").and_then(Object::as_i64).unwrap_or_default();
            // Without a value of its own, it may have its parent's.
            let is_empty = name(b"V") == Some(b"Off") || !field.has(b"V") && !field.has(b"Parent");
            if name(b"FT") == Some(b"Btn") && flags & RADIO_OR_PUSH_BUTTON == 0 && is_empty {
                field.set("V", Object::Name(b"No".into()));
                has_any = true;
            }
        }
        let mut bytes = Vec::new();
        (has_any && self.document.save_to(&mut bytes).is_ok()).then_some(bytes)
    }

    /// OCR lays its text over the picture in a mode that draws nothing, `3 Tr`, which pdf-inspector
    /// passes over. `None` if there is no such text.
    pub fn with_hidden_text_shown(&mut self) -> Option<Vec<u8>> {
        let mut has_any = false;
        for object in self.document.objects.values_mut() {
            let Object::Stream(stream) = object else { continue };
            let kind = stream.dict.get(b"Subtype").and_then(Object::as_name).ok();
            let is_drawing =
                kind.is_none_or(|kind| kind == b"Form") && !stream.dict.has(b"Length1");
            let Some(Ok(mut content)) = is_drawing.then(|| stream.get_plain_content()) else {
                continue;
            };
            let hides = |it: &[u8]| matches!(it, [before, b'3', gap, b'T', b'r'] if before.is_ascii_whitespace() && gap.is_ascii_whitespace());
            content.insert(0, b' ');
            let places: Vec<_> = content
                .windows(5)
                .enumerate()
                .filter(|it| hides(it.1))
                .map(|it| it.0 + 1)
                .collect();
            if !places.is_empty() {
                places.into_iter().for_each(|at| content[at] = b'0');
                stream.set_plain_content(content);
                has_any = true;
            }
        }
        let mut bytes = Vec::new();
        (has_any && self.document.save_to(&mut bytes).is_ok()).then_some(bytes)
    }

    /// The document with its raised and lowered text made plain, and the pages that have any.
    pub fn with_plain_scripts(&mut self) -> Option<(Vec<u8>, HashSet<u32>)> {
        let mut changed = HashSet::new();
        for (number, id) in &self.pages {
            let content = self.document.get_and_decode_page_content(*id).ok();
            let operations = content.and_then(|it| scripts::made_plain(it.operations));
            let Some(Ok(content)) = operations.map(|operations| Content { operations }.encode())
            else {
                continue;
            };
            let stream = self.document.add_object(Stream::new(Dictionary::new(), content));
            self.document.get_dictionary_mut(*id).ok()?.set("Contents", stream);
            changed.insert(*number);
        }
        let mut bytes = Vec::new();
        (!changed.is_empty() && self.document.save_to(&mut bytes).is_ok())
            .then_some((bytes, changed))
    }

    pub fn comments(&self, page: u32) -> Vec<String> {
        let text = |note: &Dictionary, key| {
            decode_text_string(note.get_deref(key, &self.document).ok()?).ok()
        };
        let read = |note: &Dictionary| {
            let content = text(note, b"Contents".as_slice()).unwrap_or_default();
            let content = match note.get(b"Subtype").and_then(Object::as_name).ok()? {
                b"Link" | b"Widget" | b"Popup" => return None,
                b"StrikeOut" => format!("some text on this page is struck out. {content}"),
                _ if content.trim().is_empty() => return None,
                _ => content,
            };
            Some(comment(&text(note, b"T".as_slice()).unwrap_or_default(), &content))
        };
        let notes =
            self.pages.get(&page).and_then(|id| self.document.get_page_annotations(*id).ok());
        notes.into_iter().flatten().filter_map(read).collect()
    }
}
