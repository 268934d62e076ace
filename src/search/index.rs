//! What is indexed of one corpus, and what is still to be read.

use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::corpus::{Content, Corpus, ListedDocument, Listing};
use super::snapshot::Snapshot;
use super::text_index::{Document, TextIndex, Writer};
use ctxfs_core::error::{Error, Result};

/// A long update shows what it has so far, and looks for newer changes, this often.
const ROUND: Duration = Duration::from_secs(1);

pub struct Index {
    text_index: TextIndex,
    /// By name and piece. Those without passages are not on disk.
    documents: BTreeMap<(Arc<Path>, u64), Arc<Document>>,
    /// The newest is read first, from the end, so that a backlog holds up no fresh change.
    unread: Vec<ListedDocument>,
    next_id: u64,
}

impl Index {
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let text_index = TextIndex::open(folder)?;
        let documents = text_index.reader()?.documents()?;
        let next_id = documents.iter().map(|document| document.id + 1).max().unwrap_or(0);
        let keyed = |it: Document| ((it.name.clone(), it.piece), Arc::new(it));
        Ok(Self {
            text_index,
            documents: documents.into_iter().map(keyed).collect(),
            unread: Vec::new(),
            next_id,
        })
    }

    pub fn unread(&self) -> impl Iterator<Item = &Path> {
        self.unread.iter().map(|listed| &*listed.name)
    }

    pub fn is_complete(&self) -> bool {
        self.unread.is_empty()
    }

    /// Surveys the corpus, and reads for one round. Says whether there was anything to do.
    pub fn advance(&mut self, corpus: &dyn Corpus, whole: bool) -> Result<bool> {
        let gone = self.take_up(corpus.list(whole)?);
        if gone.is_empty() && self.is_complete() {
            return Ok(false);
        }
        let writer = self.text_index.writer()?;
        let start = Instant::now();
        gone.iter().for_each(|document| writer.remove(document));
        while let Some(listed) = self.unread.pop_if(|_| start.elapsed() < ROUND) {
            match read(corpus, &listed) {
                Ok(content) => self.add(&writer, listed, content)?,
                Err(error) if error.is_not_found() => {}
                Err(error) => tracing::warn!("cannot index {:?}: {error}", listed.name),
            }
        }
        writer.commit()?;
        Ok(true)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::new(self.text_index.reader()?, self.documents.values().cloned().collect())
    }

    /// Notes the documents that have to be read, and gives up those that are gone or changed.
    fn take_up(&mut self, listings: Vec<Listing>) -> Vec<Arc<Document>> {
        let tops: HashSet<&Path> = listings.iter().map(|listing| &*listing.top).collect();
        self.unread.retain(|listed| !listed.name.ancestors().any(|top| tops.contains(top)));
        let mut gone = Vec::new();
        for Listing { top, documents } in listings {
            let mut unchanged = HashSet::new();
            for listed in documents {
                match self.documents.get(&(listed.name.clone(), listed.piece)) {
                    Some(known) if known.stamp == listed.stamp => _ = unchanged.insert(known.id),
                    _ => self.unread.push(listed),
                }
            }
            let from_top = self.documents.range((top.clone(), 0)..);
            let outdated: Vec<_> = from_top
                .take_while(|((name, _), _)| name.starts_with(&top))
                .filter(|(_, document)| !unchanged.contains(&document.id))
                .map(|(key, _)| key.clone())
                .collect();
            gone.extend(outdated.iter().filter_map(|key| self.documents.remove(key)));
        }
        self.unread.sort_by_key(|listed| listed.written);
        gone
    }

    fn add(&mut self, writer: &Writer, listed: ListedDocument, content: Content) -> Result<()> {
        let document = writer.add(self.next_id, listed, content)?;
        self.next_id += 1;
        self.documents.insert((document.name.clone(), document.piece), Arc::new(document));
        Ok(())
    }
}

/// A panic that went further would be taken for damage, and recur in every rebuilding.
fn read(corpus: &dyn Corpus, document: &ListedDocument) -> Result<Content> {
    catch_unwind(AssertUnwindSafe(|| corpus.read(document)))
        .unwrap_or_else(|_| Err(Error::io("reading it caused a panic")))
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use crate::cut_up;

    struct Poisoned;

    impl Corpus for Poisoned {
        fn has_news(&self) -> bool {
            false
        }

        fn list(&self, _whole: bool) -> Result<Vec<Listing>> {
            let documents = ["good", "poison"].map(|name| ListedDocument {
                name: Path::new(name).into(),
                piece: 0,
                stamp: 0,
                written: SystemTime::UNIX_EPOCH,
            });
            Ok(vec![Listing { top: Path::new("").into(), documents: documents.into() }])
        }

        fn read(&self, document: &ListedDocument) -> Result<Content> {
            assert!(!document.name.ends_with("poison"));
            Ok(cut_up(&document.name, "Tea."))
        }
    }

    #[test]
    fn a_document_that_causes_a_panic_costs_only_itself() {
        let mut index = Index::open(None).unwrap();
        index.advance(&Poisoned, true).unwrap();
        while !index.is_complete() {
            index.advance(&Poisoned, true).unwrap();
        }
        assert!(index.snapshot().unwrap().names().eq([Path::new("good")]));
    }
}
