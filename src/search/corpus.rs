//! What search needs of whatever it indexes.

use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::action::ActionFacts;
use super::links::Link;
use super::setting::Setting;
use ctxfs_core::citation::Citation;
use ctxfs_core::error::Result;
use ctxfs_core::event::Change;
use ctxfs_core::marks::Marks;

/// A set of documents, each named by its path within the set.
pub trait Corpus: Send + Sync {
    /// Runs on the announcer's thread, so it must not block.
    fn changed(&self, _change: &Change) {}

    /// Whether a listing may find something new.
    fn has_news(&self) -> bool;

    /// Lists the parts that may have changed since the last listing, or else the `whole`.
    fn list(&self, whole: bool) -> Result<Vec<Listing>>;

    /// Set while documents that matter are on their way, such as twins that are being converted.
    fn awaited_since(&self, _matters: &dyn Fn(&Path) -> bool) -> Option<Instant> {
        None
    }

    fn read(&self, document: &ListedDocument) -> Result<Content>;
}

/// All the documents at or below one path.
pub struct Listing {
    pub top: Arc<Path>,
    pub documents: Vec<ListedDocument>,
}

pub struct ListedDocument {
    pub name: Arc<Path>,
    /// Tells apart the pieces of a file that is indexed as several documents.
    pub piece: u64,
    /// The same, across restarts too, for as long as the content is.
    pub stamp: u64,
    pub written: SystemTime,
}

#[derive(Default)]
pub struct Content {
    pub passages: Vec<Passage>,
    pub annotations: Annotations,
}

/// What is known of a document besides its text.
#[derive(Default, Serialize, Deserialize)]
pub struct Annotations {
    pub is_pinned: bool,
    pub links: Vec<Link>,
    /// Those of a stored file, as it was indexed.
    #[serde(default, skip_serializing_if = "Marks::is_empty")]
    pub marks: Marks,
    /// That of its front matter, or else of its path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date: Option<Date>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Box<Origin>>,
    /// Why its text, or a part of it, is not indexed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unread: Option<String>,
    /// Actions are indexed in memory alone.
    #[serde(skip)]
    pub action: Option<Box<ActionFacts>>,
}

/// When, by whom and from what a memory was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub written: Timestamp,
    pub agent: Option<String>,
    pub sources: Vec<Citation>,
    pub expires: Option<Timestamp>,
    /// Set for a fact that was restored or saved after its time, and so stays.
    pub expired: Option<Timestamp>,
    /// Set if its path no longer holds it.
    pub version: Option<u64>,
}

pub struct Passage {
    pub line: u32,
    pub last_line: u32,
    /// What is shown.
    pub text: String,
    /// What the models read.
    pub gist: String,
    /// What its words are taken from.
    pub indexed_text: String,
    /// The words that say what it is about, such as its headings. They count extra.
    pub title: String,
    /// Words that count little, such as what an action says of its arguments.
    pub details: String,
    pub setting: Setting,
}
