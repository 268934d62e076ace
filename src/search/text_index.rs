//! One collection's tantivy index: a tantivy document for each passage.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tantivy::merge_policy::LogMergePolicy;
use tantivy::postings::Postings;
use tantivy::schema::{
    FAST, Field, INDEXED, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions, Value,
};
use tantivy::{
    DocAddress, DocSet, Index, IndexWriter, ReloadPolicy, Searcher, TERMINATED, TantivyDocument,
    TantivyError, Term,
};

use super::corpus::{Annotations, Content, ListedDocument};
use super::dates::first_date;
use super::directory::Folder;
use super::setting::Setting;
use super::words;
use ctxfs_core::error::{Error, Result};

/// Part of the schema. Raise it when passages or words are made differently, and every index is
/// rebuilt.
const ANALYZER: &str = "ctxfs-5";
const WRITER_BYTES: usize = 32 << 20;

/// In the order in which [`schema`] adds them.
const DOCUMENT: Field = Field::from_field_id(0);
const ORDINAL: Field = Field::from_field_id(1);
const WORDS: Field = Field::from_field_id(2);
const TITLE: Field = Field::from_field_id(3);
const TEXT: Field = Field::from_field_id(4);
const GIST: Field = Field::from_field_id(5);
const HEADER: Field = Field::from_field_id(6);
const SETTING: Field = Field::from_field_id(7);
const DETAILS: Field = Field::from_field_id(8);

/// The sets of words that a passage has.
#[derive(Clone, Copy)]
pub enum Zone {
    Whole,
    Title,
    Details,
}

fn schema() -> Schema {
    let indexing = TextFieldIndexing::default()
        .set_tokenizer(ANALYZER)
        .set_index_option(IndexRecordOption::WithFreqs);
    let mut schema = Schema::builder();
    schema.add_u64_field("document", INDEXED | FAST);
    schema.add_u64_field("ordinal", FAST);
    for name in ["words", "title"] {
        schema.add_text_field(name, TextOptions::default().set_indexing_options(indexing.clone()));
    }
    for name in ["text", "gist", "header", "setting"] {
        schema.add_text_field(name, STORED);
    }
    schema.add_text_field("details", TextOptions::default().set_indexing_options(indexing));
    schema.build()
}

/// All that is held in memory about a document. Its first passage stores it.
#[derive(Serialize, Deserialize)]
pub struct Document {
    pub id: u64,
    #[serde(serialize_with = "write_name", deserialize_with = "read_name")]
    pub name: Arc<Path>,
    pub piece: u64,
    pub stamp: u64,
    /// Milliseconds would not tell apart the files that one program writes.
    pub written_ns: u64,
    pub annotations: Annotations,
    pub spans: Vec<Span>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Span {
    pub line: u32,
    pub last_line: u32,
    /// A hash of what the models read.
    pub gist: u64,
    /// How much of its text is questions, in percent and rounded up.
    pub asks: u8,
    /// The first that it names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date: Option<Date>,
}

pub fn hash_of(text: &str) -> u64 {
    u64::from_le_bytes(Sha256::digest(text).as_chunks().0[0])
}

fn share_of_questions(text: &str) -> u8 {
    let (mut asked, mut sentence) = (0, 0);
    for word in text.split_inclusive(char::is_whitespace) {
        sentence += word.len();
        if word.trim_end().ends_with('?') || word.contains('？') {
            asked += std::mem::take(&mut sentence);
        } else if word.ends_with('\n') || word.trim_end().ends_with(['.', '!']) {
            sentence = 0;
        }
    }
    (100 * asked).div_ceil(text.len().max(1)) as u8
}

fn write_name<S: serde::Serializer>(name: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(name.as_os_str().as_encoded_bytes())
}

fn read_name<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Arc<Path>, D::Error> {
    Ok(PathBuf::from(OsString::from_vec(Vec::deserialize(from)?)).into())
}

pub struct TextIndex(Index);

impl TextIndex {
    /// Fails if `folder` holds what is damaged or in another format. Without one, it is in memory.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let index = match folder {
            Some(folder) => {
                fs::create_dir_all(folder)?;
                Index::open_or_create(Folder(folder.into()), schema()).map_err(unusable)?
            }
            None => Index::create_in_ram(schema()),
        };
        if !index.validate_checksum().map_err(unusable)?.is_empty() {
            return Err(Error::io("the search index is damaged"));
        }
        index.tokenizers().register(ANALYZER, words::analyzer());
        Ok(Self(index))
    }

    pub fn writer(&self) -> Result<Writer> {
        let writer = self.0.writer_with_num_threads(1, WRITER_BYTES).map_err(unusable)?;
        let mut merging = LogMergePolicy::default();
        // A search may be waiting for the commit, so small segments are not merged with large ones.
        merging.set_min_layer_size(64);
        merging.set_del_docs_ratio_before_merge(0.3);
        writer.set_merge_policy(Box::new(merging));
        Ok(Writer(writer))
    }

    pub fn reader(&self) -> Result<Reader> {
        let builder = self.0.reader_builder().reload_policy(ReloadPolicy::Manual);
        Ok(Reader(builder.doc_store_cache_num_blocks(2).try_into().map_err(unusable)?.searcher()))
    }
}

pub struct Writer(IndexWriter);

impl Writer {
    pub fn add(&self, id: u64, listed: ListedDocument, content: Content) -> Result<Document> {
        let Content { passages, annotations } = content;
        let ListedDocument { name, piece, stamp, written } = listed;
        let spans = passages.iter().map(|passage| Span {
            line: passage.line,
            last_line: passage.last_line,
            gist: hash_of(&passage.gist),
            date: first_date(&passage.gist),
            asks: share_of_questions(&passage.text),
        });
        let written_ns =
            written.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        let document =
            Document { id, name, piece, stamp, written_ns, annotations, spans: spans.collect() };
        for (ordinal, passage) in passages.into_iter().enumerate() {
            let mut fields = TantivyDocument::new();
            fields.add_u64(DOCUMENT, id);
            fields.add_u64(ORDINAL, ordinal as u64);
            fields.add_text(WORDS, words::split(&passage.indexed_text));
            fields.add_text(TITLE, words::split(&passage.title));
            fields.add_text(DETAILS, words::split(&passage.details));
            fields.add_text(TEXT, passage.text);
            fields.add_text(GIST, passage.gist);
            if passage.setting != Setting::default() {
                fields.add_text(SETTING, serde_json::to_string(&passage.setting).map_err(damaged)?);
            }
            if ordinal == 0 {
                fields.add_text(HEADER, serde_json::to_string(&document).map_err(damaged)?);
            }
            self.0.add_document(fields).map_err(unusable)?;
        }
        Ok(document)
    }

    pub fn remove(&self, document: &Document) {
        self.0.delete_term(Term::from_field_u64(DOCUMENT, document.id));
    }

    pub fn commit(mut self) -> Result<()> {
        self.0.commit().map_err(unusable)?;
        self.0.wait_merging_threads().map_err(unusable)
    }
}

/// The index as it was at one commit.
pub struct Reader(Searcher);

/// Where a passage is in the index.
pub struct Location {
    pub address: DocAddress,
    pub document: u64,
    pub ordinal: usize,
    /// tantivy's code for the number of words in each [`Zone`].
    pub lengths: [u8; 3],
}

impl Reader {
    /// How many addresses each segment has.
    pub fn segment_sizes(&self) -> impl Iterator<Item = usize> {
        self.0.segment_readers().iter().map(|segment| segment.max_doc() as usize)
    }

    pub fn locations(&self) -> Result<Vec<Location>> {
        let mut locations = Vec::new();
        for (number, segment) in self.0.segment_readers().iter().enumerate() {
            let documents = segment.fast_fields().u64("document").map_err(unusable)?;
            let ordinals = segment.fast_fields().u64("ordinal").map_err(unusable)?;
            let lengths = [
                segment.get_fieldnorms_reader(WORDS).map_err(unusable)?,
                segment.get_fieldnorms_reader(TITLE).map_err(unusable)?,
                segment.get_fieldnorms_reader(DETAILS).map_err(unusable)?,
            ];
            locations.extend(segment.doc_ids_alive().filter_map(|doc| {
                Some(Location {
                    address: DocAddress::new(number as u32, doc),
                    document: documents.first(doc)?,
                    ordinal: ordinals.first(doc)? as usize,
                    lengths: lengths.each_ref().map(|lengths| lengths.fieldnorm_id(doc)),
                })
            }));
        }
        Ok(locations)
    }

    pub fn documents(&self) -> Result<Vec<Document>> {
        let firsts = self.locations()?.into_iter().filter(|location| location.ordinal == 0);
        let header = |first: Location| {
            serde_json::from_str(&self.stored(first.address, HEADER)?).map_err(damaged)
        };
        firsts.map(header).collect()
    }

    pub fn text(&self, address: DocAddress) -> Result<String> {
        self.stored(address, TEXT)
    }

    pub fn setting(&self, address: DocAddress) -> Result<Setting> {
        Ok(serde_json::from_str(&self.stored(address, SETTING)?).unwrap_or_default())
    }

    pub fn gist(&self, address: DocAddress) -> Result<String> {
        self.stored(address, GIST)
    }

    fn stored(&self, address: DocAddress, field: Field) -> Result<String> {
        let fields: TantivyDocument = self.0.doc(address).map_err(unusable)?;
        Ok(fields.get_first(field).and_then(|value| value.as_str()).unwrap_or_default().to_owned())
    }

    /// Gives each passage that has the term, and how often. Some may have been removed since.
    pub fn occurrences(
        &self,
        zone: Zone,
        term: &str,
        mut each: impl FnMut(DocAddress, u32),
    ) -> Result<()> {
        let term = Term::from_field_text([WORDS, TITLE, DETAILS][zone as usize], term);
        for (number, segment) in self.0.segment_readers().iter().enumerate() {
            let words = segment.inverted_index(term.field()).map_err(unusable)?;
            let Some(mut postings) = words.read_postings(&term, IndexRecordOption::WithFreqs)?
            else {
                continue;
            };
            while postings.doc() != TERMINATED {
                each(DocAddress::new(number as u32, postings.doc()), postings.term_freq());
                postings.advance();
            }
        }
        Ok(())
    }
}

fn unusable(error: TantivyError) -> Error {
    // Its words name the host's paths, which are not for agents.
    tracing::warn!("the search index failed: {error}");
    Error::io("the search index cannot be used; is the data folder's disk full?")
}

fn damaged(error: serde_json::Error) -> Error {
    Error::io(format!("the search index is damaged: {error}"))
}
