//! A collection at one moment, laid out for ranking.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use tantivy::DocAddress;

use super::corpus::Annotations;
use super::links;
use super::setting::Setting;
use super::text_index::{Document, Reader, Span, Zone};
use ctxfs_core::error::{Error, Result};

#[derive(Default)]
pub struct Snapshot {
    /// No other snapshot with documents has the same.
    pub serial: u64,
    reader: Option<Reader>,
    /// By name.
    pub(super) documents: Vec<Arc<Document>>,
    /// Those that are not indexed in full, with or without passages.
    unread: Vec<Arc<Document>>,
    /// The passages of each document in turn.
    pub(super) rows: Vec<Row>,
    first_rows: Vec<usize>,
    /// By segment and address.
    row_at: Vec<Vec<Option<u32>>>,
    by_time: OnceLock<Vec<usize>>,
    by_stem: OnceLock<HashMap<String, Vec<usize>>>,
    links_by_stem: OnceLock<HashMap<String, Vec<(usize, usize)>>>,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub document: usize,
    pub gist: u64,
    pub asks: u8,
    pub lengths: [u8; 3],
    address: DocAddress,
}

impl Snapshot {
    pub(super) fn new(reader: Reader, mut documents: Vec<Arc<Document>>) -> Result<Self> {
        let unread =
            documents.iter().filter(|it| it.annotations.unread.is_some()).cloned().collect();
        documents.retain(|document| !document.spans.is_empty());
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let mut rows = Vec::new();
        let mut first_rows = Vec::with_capacity(documents.len());
        let mut by_id = HashMap::with_capacity(documents.len());
        for (number, document) in documents.iter().enumerate() {
            by_id.insert(document.id, rows.len()..rows.len() + document.spans.len());
            first_rows.push(rows.len());
            let address = DocAddress::new(0, 0);
            let row = |span: &Span| Row {
                document: number,
                gist: span.gist,
                asks: span.asks,
                lengths: [0; 3],
                address,
            };
            rows.extend(document.spans.iter().map(row));
        }
        let mismatch = || Error::io("the search index does not match its own list of files");
        let locations = reader.locations()?;
        if locations.len() != rows.len() {
            return Err(mismatch());
        }
        let mut row_at: Vec<_> = reader.segment_sizes().map(|size| vec![None; size]).collect();
        for location in locations {
            let own = by_id.get(&location.document).cloned();
            let row = own.and_then(|mut own| own.nth(location.ordinal)).ok_or_else(mismatch)?;
            let DocAddress { segment_ord, doc_id } = location.address;
            row_at[segment_ord as usize][doc_id as usize] = Some(row as u32);
            rows[row].address = location.address;
            rows[row].lengths = location.lengths;
        }
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let reader = Some(reader);
        Ok(Self { serial, reader, documents, unread, rows, first_rows, row_at, ..Self::default() })
    }

    pub fn names(&self) -> impl Iterator<Item = &Path> {
        self.documents.iter().map(|document| &*document.name)
    }

    /// For each of [`Self::names`].
    pub fn annotations(&self) -> impl Iterator<Item = &Annotations> {
        self.documents.iter().map(|document| &document.annotations)
    }

    /// Each with why.
    pub fn unread(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.unread.iter().filter_map(|it| Some((&*it.name, it.annotations.unread.as_deref()?)))
    }

    /// The documents at or below a path.
    pub(super) fn below(&self, top: &Path) -> Range<usize> {
        let start = self.documents.partition_point(|document| *document.name < *top);
        let after = &self.documents[start..];
        start..start + after.partition_point(|document| document.name.starts_with(top))
    }

    pub(super) fn rows_of(&self, document: usize) -> Range<usize> {
        self.first_rows[document]..*self.first_rows.get(document + 1).unwrap_or(&self.rows.len())
    }

    pub(super) fn span(&self, row: usize) -> Span {
        let document = self.rows[row].document;
        self.documents[document].spans[row - self.first_rows[document]]
    }

    /// The hash and the text of an action's second vector.
    pub(super) fn headline(&self, row: &Row) -> Option<(u64, &str)> {
        let facts = self.documents[row.document].annotations.action.as_ref()?;
        Some((facts.headline_hash, &facts.headline))
    }

    /// Of all that is embedded for a passage.
    pub(super) fn hashes(&self, row: &Row) -> impl Iterator<Item = u64> + use<> {
        [row.gist].into_iter().chain(self.headline(row).map(|(hash, _)| hash))
    }

    pub(super) fn text(&self, row: usize) -> Result<String> {
        self.reader.as_ref().ok_or(Error::not_found())?.text(self.rows[row].address)
    }

    pub(super) fn setting(&self, row: usize) -> Result<Setting> {
        self.reader.as_ref().ok_or(Error::not_found())?.setting(self.rows[row].address)
    }

    pub(super) fn gist(&self, row: usize) -> Result<String> {
        self.reader.as_ref().ok_or(Error::not_found())?.gist(self.rows[row].address)
    }

    /// Gives each row that has the term, and how often.
    pub(super) fn occurrences(
        &self,
        zone: Zone,
        term: &str,
        mut each: impl FnMut(usize, u32),
    ) -> Result<()> {
        let Some(reader) = &self.reader else { return Ok(()) };
        reader.occurrences(zone, term, |DocAddress { segment_ord, doc_id }, count| {
            if let Some(Some(row)) = self.row_at[segment_ord as usize].get(doc_id as usize) {
                each(*row as usize, count);
            }
        })
    }

    /// The documents, oldest first.
    pub(super) fn by_time(&self) -> &[usize] {
        self.by_time.get_or_init(|| {
            let mut order: Vec<_> = (0..self.documents.len()).collect();
            order.sort_by_cached_key(|&document| self.documents[document].written_ns);
            order
        })
    }

    pub(super) fn with_stem(&self, stem: &str) -> &[usize] {
        let by_stem = self.by_stem.get_or_init(|| {
            let mut by_stem = HashMap::<_, Vec<_>>::new();
            for (number, name) in self.names().enumerate() {
                by_stem.entry(links::stem(name)).or_default().push(number);
            }
            by_stem
        });
        by_stem.get(stem).map_or(&[], Vec::as_slice)
    }

    /// The links that may lead to a name with this stem: each a document, and its number there.
    pub(super) fn links_to_stem(&self, stem: &str) -> &[(usize, usize)] {
        let by_stem = self.links_by_stem.get_or_init(|| {
            let mut by_stem = HashMap::<_, Vec<_>>::new();
            for (document, links) in
                self.documents.iter().map(|it| &it.annotations.links).enumerate()
            {
                for (number, link) in links.iter().enumerate() {
                    by_stem.entry(links::stem(&link.target)).or_default().push((document, number));
                }
            }
            by_stem
        });
        by_stem.get(stem).map_or(&[], Vec::as_slice)
    }
}
