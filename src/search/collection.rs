//! Keeps one corpus's index in line with it.

use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use parking_lot::{Mutex, RwLock};

use super::background::Alarms;
use super::corpus::{Content, Corpus, Listed, Survey};
use super::directory::make_folder;
use super::lexicon::{Document, Lexicon, Writer};
use super::snapshot::Snapshot;
use crate::error::Result;

/// A long update shows what it has so far, and looks for newer changes, this often.
const ROUND: Duration = Duration::from_secs(1);

/// Documents that are on their way are waited for until they have taken this long.
const BRIEF_DELAY: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// The variants are in the order in which they are embedded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Memory(Arc<str>),
    Shared(Arc<str>),
    /// `agent` is set where a source offers each agent its own actions.
    Tools {
        source: Arc<str>,
        agent: Option<Arc<str>>,
    },
    Knowledge(Arc<str>),
    History(Arc<str>),
}

impl Key {
    /// History grows with every step, so it is indexed only when asked for, and never embedded.
    pub(super) fn is_standing(&self) -> bool {
        !matches!(self, Self::History(_))
    }

    pub fn is_memory(&self) -> bool {
        matches!(self, Self::Memory(_) | Self::Shared(_))
    }

    /// Actions are in memory anyway, and indexing them again is quick.
    fn folder(&self) -> Option<PathBuf> {
        let (kind, name) = match self {
            Self::Memory(name) => ("memory", name),
            Self::Shared(name) => ("shared", name),
            Self::Knowledge(name) => ("knowledge", name),
            Self::History(name) => ("history", name),
            Self::Tools { .. } => return None,
        };
        Some(Path::new(kind).join(&**name))
    }
}

pub struct Collection {
    pub key: Key,
    pub(super) corpus: Box<dyn Corpus>,
    folder: Option<PathBuf>,
    /// `None` until it is opened, and after a failure.
    index: Mutex<Option<Index>>,
    snapshot: RwLock<Arc<Snapshot>>,
    is_damaged: AtomicBool,
    alarms: Arc<Alarms>,
}

struct Index {
    lexicon: Lexicon,
    /// By name and piece. Those without passages are not on disk.
    documents: BTreeMap<(Arc<Path>, u64), Arc<Document>>,
    /// The newest is read first, from the end, so that a backlog holds up no fresh change.
    unread: Vec<Listed>,
    next_id: u64,
}

impl Collection {
    pub(super) fn new(
        key: Key,
        base: &Path,
        corpus: Box<dyn Corpus>,
        alarms: Arc<Alarms>,
    ) -> Arc<Self> {
        let folder = key.folder().map(|folder| base.join(folder));
        let (index, snapshot, is_damaged) = Default::default();
        Arc::new(Self { key, corpus, folder, index, snapshot, is_damaged, alarms })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().clone()
    }

    /// Says whether the snapshot now holds every change so far to the documents that `matter`.
    pub fn catch_up(
        self: &Arc<Self>,
        deadline: Instant,
        matters: &dyn Fn(&Path) -> bool,
    ) -> Result<bool> {
        while self.read_by(deadline, matters)? {
            match self.corpus.awaited_since(matters) {
                None => return Ok(true),
                Some(since) if Instant::now() > deadline.min(since + BRIEF_DELAY) => break,
                Some(_) => thread::sleep(LOOK_EVERY),
            }
        }
        Ok(false)
    }

    fn read_by(
        self: &Arc<Self>,
        deadline: Instant,
        matters: &dyn Fn(&Path) -> bool,
    ) -> Result<bool> {
        let mut has_surveyed = false;
        while let Some(index) = self.index.try_lock_until(deadline) {
            let has_read = |index: &Index| !index.unread.iter().any(|it| matters(&it.name));
            if (has_surveyed || !self.has_news()) && index.as_ref().is_some_and(has_read) {
                return Ok(true);
            }
            drop(index);
            // On a thread of its own, since even one round may outlast the deadline.
            let (collection, (done, outcome)) = (self.clone(), mpsc::channel());
            thread::Builder::new().name("indexer".into()).spawn(move || {
                let is_done = collection.round();
                if is_done == Ok(false) {
                    collection.alarms.changes.ring();
                }
                done.send(is_done)
            })?;
            match outcome.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(outcome) => has_surveyed = outcome.map(|_| true)?,
                Err(_) => break,
            }
        }
        Ok(false)
    }

    fn has_news(&self) -> bool {
        self.is_damaged.load(Ordering::Relaxed) || self.corpus.has_news()
    }

    /// The next round starts afresh.
    pub fn distrust(&self) {
        self.is_damaged.store(true, Ordering::Relaxed);
    }

    pub(super) fn update(&self) -> Result<()> {
        while !self.round()? {}
        Ok(())
    }

    /// Takes up the news, and reads for a while. Says whether that left nothing unread.
    fn round(&self) -> Result<bool> {
        let mut slot = self.index.lock();
        if !self.has_news() && slot.as_ref().is_some_and(|index| index.unread.is_empty()) {
            return Ok(true);
        }
        let old = slot.take();
        let advanced = match self.is_damaged.swap(false, Ordering::Relaxed) {
            true => None,
            // tantivy may panic on what is damaged.
            false => catch_unwind(AssertUnwindSafe(|| self.advance(old))).ok(),
        };
        let index = match advanced {
            Some(Ok(index)) => index,
            failed => {
                if let Some(Err(error)) = failed {
                    tracing::warn!("rebuilding the index of {:?}: {error}", self.key);
                }
                self.erase().inspect_err(|_| self.distrust())?;
                self.advance(None)?
            }
        };
        Ok(slot.insert(index).unread.is_empty())
    }

    fn erase(&self) -> Result<()> {
        *self.snapshot.write() = Arc::default();
        let Some(folder) = &self.folder else { return Ok(()) };
        make_folder(folder)?;
        Ok(fs::remove_dir_all(folder)?)
    }

    fn advance(&self, index: Option<Index>) -> Result<Index> {
        let is_new = index.is_none();
        let mut index = index.map_or_else(|| Index::open(self.folder.as_deref()), Ok)?;
        let gone = index.take_up(self.corpus.survey(is_new)?);
        let has_work = !gone.is_empty() || !index.unread.is_empty();
        if has_work {
            let (writer, start) = (index.lexicon.writer()?, Instant::now());
            gone.iter().for_each(|document| writer.remove(document));
            while let Some(listed) = index.unread.pop_if(|_| start.elapsed() < ROUND) {
                match self.corpus.read(&listed) {
                    Ok(content) => index.add(&writer, listed, content)?,
                    Err(error) if error.is_not_found() => {}
                    Err(error) => tracing::warn!("cannot index {:?}: {error}", listed.name),
                }
            }
            writer.commit()?;
        }
        if has_work || is_new {
            self.publish(&index)?;
        }
        Ok(index)
    }

    fn publish(&self, index: &Index) -> Result<()> {
        let documents = index.documents.values().filter(|document| !document.spans.is_empty());
        let snapshot = Snapshot::new(index.lexicon.reader()?, documents.cloned().collect())?;
        let _old = std::mem::replace(&mut *self.snapshot.write(), Arc::new(snapshot));
        self.alarms.passages.ring();
        Ok(())
    }
}

impl Index {
    fn open(folder: Option<&Path>) -> Result<Self> {
        let lexicon = Lexicon::open(folder)?;
        let documents = lexicon.reader()?.documents()?;
        let next_id = documents.iter().map(|document| document.id + 1).max().unwrap_or(0);
        let keyed = |it: Document| ((it.name.clone(), it.piece), Arc::new(it));
        Ok(Self {
            lexicon,
            documents: documents.into_iter().map(keyed).collect(),
            unread: Vec::new(),
            next_id,
        })
    }

    /// Notes the documents that have to be read, and gives up those that are gone or changed.
    fn take_up(&mut self, surveys: Vec<Survey>) -> Vec<Arc<Document>> {
        let tops: HashSet<&Path> = surveys.iter().map(|survey| &*survey.top).collect();
        self.unread.retain(|listed| !listed.name.ancestors().any(|top| tops.contains(top)));
        let mut gone = Vec::new();
        for Survey { top, documents } in surveys {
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

    fn add(&mut self, writer: &Writer, listed: Listed, content: Content) -> Result<()> {
        let document = writer.add(self.next_id, listed, content)?;
        self.next_id += 1;
        self.documents.insert((document.name.clone(), document.piece), Arc::new(document));
        Ok(())
    }
}
