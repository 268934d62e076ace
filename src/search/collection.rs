//! Keeps one corpus's index in line with it.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use parking_lot::{Mutex, RwLock};

use super::background::Alarm;
use super::corpus::{Content, Corpus, Listed, Survey};
use super::lexicon::{Document, Lexicon, Writer};
use super::snapshot::Snapshot;
use crate::error::{Error, Result};

/// A long update shows what it has so far this often.
const COMMIT_EVERY: Duration = Duration::from_secs(3);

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
    new_passages: Arc<Alarm>,
}

struct Index {
    lexicon: Lexicon,
    /// By name and piece. Those without passages are not on disk.
    documents: BTreeMap<(Arc<Path>, u64), Arc<Document>>,
    next_id: u64,
}

impl Collection {
    pub(super) fn new(
        key: Key,
        base: &Path,
        corpus: Box<dyn Corpus>,
        new_passages: Arc<Alarm>,
    ) -> Arc<Self> {
        let folder = key.folder().map(|folder| base.join(folder));
        let (index, snapshot, is_damaged) = Default::default();
        Arc::new(Self { key, corpus, folder, index, snapshot, is_damaged, new_passages })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().clone()
    }

    /// Says whether the snapshot now holds every change so far. If not, the work goes on.
    pub fn catch_up(self: &Arc<Self>, deadline: Instant) -> Result<bool> {
        while self.update_by(deadline)? {
            match self.corpus.incomplete_since() {
                None => return Ok(true),
                Some(since) if Instant::now() > deadline.min(since + BRIEF_DELAY) => break,
                Some(_) => thread::sleep(LOOK_EVERY),
            }
        }
        Ok(false)
    }

    fn update_by(self: &Arc<Self>, deadline: Instant) -> Result<bool> {
        match self.index.try_lock_until(deadline) {
            None => return Ok(false),
            Some(index) if !self.is_behind(&index) => return Ok(true),
            Some(_) => {}
        }
        let (collection, (done, outcome)) = (self.clone(), mpsc::channel());
        thread::Builder::new()
            .name("indexer".into())
            .spawn(move || done.send(collection.update()))?;
        let patience = deadline.saturating_duration_since(Instant::now());
        outcome.recv_timeout(patience).map_or(Ok(false), |outcome| outcome.map(|()| true))
    }

    fn is_behind(&self, index: &Option<Index>) -> bool {
        index.is_none() || self.is_damaged.load(Ordering::Relaxed) || self.corpus.has_news()
    }

    /// The next update starts afresh.
    pub fn distrust(&self) {
        self.is_damaged.store(true, Ordering::Relaxed);
    }

    pub(super) fn rebuild(&self) -> Result<()> {
        self.distrust();
        self.update()
    }

    pub(super) fn update(&self) -> Result<()> {
        let mut index = self.index.lock();
        if !self.is_behind(&index) {
            return Ok(());
        }
        let old = index.take();
        if !self.is_damaged.swap(false, Ordering::Relaxed) {
            // tantivy may panic on what is damaged.
            match catch_unwind(AssertUnwindSafe(|| self.updated(old))) {
                Ok(Ok(updated)) => *index = Some(updated),
                Ok(Err(error)) => tracing::warn!("rebuilding the index of {:?}: {error}", self.key),
                Err(_) => {}
            }
        }
        if index.is_none() {
            self.erase().inspect_err(|_| self.distrust())?;
            *index = Some(self.updated(None)?);
        }
        Ok(())
    }

    fn erase(&self) -> Result<()> {
        *self.snapshot.write() = Arc::default();
        let Some(folder) = &self.folder else { return Ok(()) };
        match fs::remove_dir_all(folder) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::from(error)),
            _ => Ok(()),
        }
    }

    fn updated(&self, index: Option<Index>) -> Result<Index> {
        let is_new = index.is_none();
        let mut index = index.map_or_else(|| Index::open(self.folder.as_deref()), Ok)?;
        let (mut gone, mut unread) = (Vec::new(), Vec::new());
        for survey in self.corpus.survey(is_new)? {
            index.compare(survey, &mut gone, &mut unread);
        }
        if is_new && gone.is_empty() {
            self.publish(&index)?;
        }
        let mut unread = unread.into_iter().peekable();
        while !gone.is_empty() || unread.peek().is_some() {
            let (writer, start) = (index.lexicon.writer()?, Instant::now());
            gone.drain(..).for_each(|document| writer.remove(&document));
            while let Some(listed) = unread.next_if(|_| start.elapsed() < COMMIT_EVERY) {
                match self.corpus.read(&listed) {
                    Ok(content) => index.add(&writer, listed, content)?,
                    Err(error) if error.is_not_found() => {}
                    Err(error) => tracing::warn!("cannot index {:?}: {error}", listed.name),
                }
            }
            writer.commit()?;
            self.publish(&index)?;
        }
        Ok(index)
    }

    fn publish(&self, index: &Index) -> Result<()> {
        let documents = index.documents.values().filter(|document| !document.spans.is_empty());
        let snapshot = Snapshot::new(index.lexicon.reader()?, documents.cloned().collect())?;
        let _old = std::mem::replace(&mut *self.snapshot.write(), Arc::new(snapshot));
        self.new_passages.ring();
        Ok(())
    }
}

impl Index {
    fn open(folder: Option<&Path>) -> Result<Self> {
        let lexicon = Lexicon::open(folder)?;
        let documents = lexicon.reader()?.documents()?;
        let next_id = documents.iter().map(|document| document.id + 1).max().unwrap_or(0);
        let keyed = |it: Document| ((it.name.clone(), it.piece), Arc::new(it));
        Ok(Self { lexicon, documents: documents.into_iter().map(keyed).collect(), next_id })
    }

    /// Takes out the documents that are gone or changed, and notes those that have to be read.
    fn compare(&mut self, survey: Survey, gone: &mut Vec<Arc<Document>>, unread: &mut Vec<Listed>) {
        let mut unchanged = HashSet::new();
        for listed in survey.documents {
            match self.documents.get(&(listed.name.clone(), listed.piece)) {
                Some(known) if known.stamp == listed.stamp => _ = unchanged.insert(known.id),
                _ => unread.push(listed),
            }
        }
        let below = self.documents.range((survey.top.clone(), 0)..);
        let outdated: Vec<_> = below
            .take_while(|((name, _), _)| name.starts_with(&survey.top))
            .filter(|(_, document)| !unchanged.contains(&document.id))
            .map(|(key, _)| key.clone())
            .collect();
        gone.extend(outdated.iter().filter_map(|key| self.documents.remove(key)));
    }

    fn add(&mut self, writer: &Writer, listed: Listed, content: Content) -> Result<()> {
        let document = writer.add(self.next_id, listed, content)?;
        self.next_id += 1;
        self.documents.insert((document.name.clone(), document.piece), Arc::new(document));
        Ok(())
    }
}
