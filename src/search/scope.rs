//! The passages that one search may consider. Nothing outside them bears on its result.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use super::snapshot::{Row, Snapshot};
use super::text_index::Span;
use super::{Annotations, Collection, Hit};
use ctxfs_core::error::Result;

/// What a caller sees of one collection.
#[derive(Clone)]
pub struct Part {
    pub collection: Arc<Collection>,
    pub snapshot: Arc<Snapshot>,
    /// Where the caller finds it, from the mount's root.
    pub home: PathBuf,
    /// For each of [`Snapshot::names`].
    pub is_visible: Arc<[bool]>,
    /// The numbers of the actions whose arguments a limit has narrowed, and so hidden in part.
    pub narrowed: Vec<usize>,
    /// The paths in it that were asked for. The empty one is all of it.
    pub within: Vec<PathBuf>,
}

/// It numbers the passages of all its parts in one sequence, hidden ones included.
#[derive(Clone)]
pub struct Scope {
    pub(super) parts: Vec<Part>,
    /// Where the view appears.
    pub(super) mount: PathBuf,
    /// The moment that it shows, from which "yesterday" counts.
    pub time: Timestamp,
    /// The number of each part's first passage.
    starts: Vec<usize>,
    pub(super) includes: Vec<bool>,
}

impl Scope {
    pub fn new(parts: Vec<Part>, mount: &Path) -> Self {
        let mut starts = Vec::new();
        let mut includes = Vec::new();
        for Part { snapshot, is_visible, within, .. } in &parts {
            let start = includes.len();
            starts.push(start);
            includes.resize(start + snapshot.rows.len(), false);
            for document in within.iter().flat_map(|top| snapshot.below(top)) {
                includes[start..][snapshot.rows_of(document)].fill(is_visible[document]);
            }
        }
        Self { parts, mount: mount.into(), time: Timestamp::now(), starts, includes }
    }

    pub(super) fn only_actions(&self) -> Self {
        let parts = self.parts.iter().filter(|part| part.collection.key.tool_source().is_some());
        Self::new(parts.cloned().collect(), &self.mount)
    }

    /// It numbers the passages in the same way.
    pub(super) fn without_narrowed(&self) -> Self {
        let mut scope = self.clone();
        for (start, part) in self.numbered_parts() {
            for document in &part.narrowed {
                scope.includes[start..][part.snapshot.rows_of(*document)].fill(false);
            }
        }
        scope
    }

    pub(super) fn included(&self) -> impl Iterator<Item = usize> {
        (0..self.includes.len()).filter(|passage| self.includes[*passage])
    }

    /// Each part, with the number of its first passage.
    pub(super) fn numbered_parts(&self) -> impl Iterator<Item = (usize, &Part)> {
        self.starts.iter().copied().zip(&self.parts)
    }

    pub(super) fn passages<'a>(
        &'a self,
        (start, part): (usize, &'a Part),
    ) -> impl Iterator<Item = (usize, &'a Row)> {
        (start..).zip(&part.snapshot.rows).filter(|(passage, _)| self.includes[*passage])
    }

    pub(super) fn document_of(&self, passage: usize) -> File<'_> {
        let part = self.starts.partition_point(|&start| start <= passage) - 1;
        let start = self.starts[part];
        let part = &self.parts[part];
        File { start, part, number: part.snapshot.rows[passage - start].document }
    }

    pub(super) fn file<'a>(
        &self,
        (start, part): (usize, &'a Part),
        number: usize,
    ) -> Option<File<'a>> {
        let file = File { start, part, number };
        self.includes[file.passages().start].then_some(file)
    }

    pub(super) fn file_at(&self, path: &Path) -> Option<File<'_>> {
        self.numbered_parts().find_map(|(start, part)| {
            let name = path.strip_prefix(&part.home).ok()?;
            let first = part.snapshot.below(name).next()?;
            self.file((start, part), first).filter(|file| file.name() == name)
        })
    }

    pub(super) fn span(&self, passage: usize) -> Span {
        let File { start, part, .. } = self.document_of(passage);
        part.snapshot.span(passage - start)
    }

    /// Each with its path.
    pub fn documents(&self) -> impl Iterator<Item = (PathBuf, &Annotations)> {
        let files = self.numbered_parts().flat_map(move |part| {
            (0..part.1.snapshot.documents.len()).filter_map(move |number| self.file(part, number))
        });
        files.map(|file| (file.path(), file.annotations()))
    }

    pub(super) fn gist(&self, passage: usize) -> Result<String> {
        let File { start, part, .. } = self.document_of(passage);
        part.checked(part.snapshot.gist(passage - start))
    }

    pub(super) fn hit(&self, passage: usize, score: f32) -> Result<Hit> {
        let file @ File { start, part, .. } = self.document_of(passage);
        let span = part.snapshot.span(passage - start);
        let text = part.checked(part.snapshot.text(passage - start))?;
        let setting = part.checked(part.snapshot.setting(passage - start))?;
        let line = span.line;
        let last_line = span.last_line;
        let ordinal = passage - file.passages().start;
        let Annotations { marks, origin, .. } = file.annotations();
        let (path, marks, origin) = (file.path(), *marks, origin.as_deref().cloned());
        Ok(Hit {
            path,
            line,
            last_line,
            ordinal,
            score,
            text,
            setting,
            marks,
            origin,
            ..Hit::default()
        })
    }

    /// The passages of the pinned files, newest file first.
    pub fn pinned(&self) -> Result<Vec<Hit>> {
        let mut files = Vec::new();
        for (start, part) in self.numbered_parts() {
            let documents = part.snapshot.documents.iter().enumerate();
            for (number, document) in documents.filter(|(_, it)| it.annotations.is_pinned) {
                files.extend(self.file((start, part), number).map(|it| (document.written_ns, it)));
            }
        }
        files.sort_by_key(|(written, _)| std::cmp::Reverse(*written));
        files.iter().flat_map(|(_, file)| file.passages()).map(|it| self.hit(it, 1.0)).collect()
    }
}

impl Part {
    /// An index that cannot be read is rebuilt.
    pub(super) fn checked<T>(&self, read: Result<T>) -> Result<T> {
        read.inspect_err(|_| self.collection.distrust())
    }
}

/// A document in a scope.
#[derive(Clone, Copy)]
pub(super) struct File<'a> {
    start: usize,
    pub part: &'a Part,
    pub number: usize,
}

impl<'a> File<'a> {
    pub fn annotations(&self) -> &'a Annotations {
        &self.part.snapshot.documents[self.number].annotations
    }

    fn name(&self) -> &Path {
        &self.part.snapshot.documents[self.number].name
    }

    pub fn path(&self) -> PathBuf {
        self.part.home.join(self.name())
    }

    pub fn passages(&self) -> Range<usize> {
        let rows = self.part.snapshot.rows_of(self.number);
        self.start + rows.start..self.start + rows.end
    }
}
