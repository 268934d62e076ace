//! What the model behind a view has seen. The views of one conversation share it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Seen;
use crate::sightings::Sightings;
use ctxfs_core::approval::task_hash;
use ctxfs_core::error::Result;
use ctxfs_core::marks::{Marks, RunMarks};
use ctxfs_store::{MarkScope, Store};

/// Of those that no view uses. The others lose their texts, and the store keeps their marks.
const MAX_IDLE: usize = 32;
/// For a trusted result that is still coming, and may vouch for what a pipe has taken from it.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Provenance {
    pub marks: RunMarks,
    pub seen: Seen,
    pub(crate) sightings: Sightings,
    /// Where its marks are kept, if they outlast the view.
    scope: Option<(Arc<str>, MarkScope)>,
    kept: RunMarks,
    /// The hash of the last that a line of its conversation brought.
    task: Mutex<Option<String>>,
    marked_at: OnceLock<SystemTime>,
    news: watch::Sender<()>,
    /// How many trusted results are under way.
    awaited: watch::Sender<usize>,
}

/// Lasts as long as a trusted result is under way.
pub struct Awaited<'a>(&'a watch::Sender<usize>);

impl Provenance {
    pub fn add(&self, marks: Marks) {
        self.add_since(marks, SystemTime::now());
    }

    fn add_since(&self, marks: Marks, time: SystemTime) {
        if marks.has(Marks::UNTRUSTED) {
            self.marked_at.get_or_init(|| time);
        }
        if !self.marks.add(marks).is_empty() {
            self.news.send_replace(());
        }
    }

    /// The hash of a view's `own` task, or else of its conversation's last.
    pub fn task(&self, own: Option<&str>) -> Option<String> {
        own.map(task_hash).or_else(|| self.task.lock().clone())
    }

    pub fn note_task(&self, task: &str) {
        if matches!(self.scope, Some((_, MarkScope::Conversation(_)))) {
            *self.task.lock() = Some(task_hash(task));
        }
    }

    /// When it first saw untrusted text.
    pub fn marked_at(&self) -> Option<SystemTime> {
        self.marked_at.get().copied()
    }

    pub fn is_kept(&self) -> bool {
        self.scope.is_none() || self.kept.get().has(self.marks.get())
    }

    /// It waits for the store.
    pub fn keep(&self, store: &Store) -> Result<()> {
        let marks = self.marks.get();
        if let Some((agent, scope)) = self.scope.as_ref().filter(|_| !self.is_kept()) {
            store.keep_marks(agent, scope, marks)?;
            self.kept.add(marks);
        }
        Ok(())
    }

    /// Changes with each new mark.
    pub fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    pub fn awaiting_result(&self) -> Awaited<'_> {
        self.awaited.send_modify(|count| *count += 1);
        Awaited(&self.awaited)
    }

    pub async fn results_have_come(&self) {
        let mut awaited = self.awaited.subscribe();
        _ = tokio::time::timeout(PATIENCE, awaited.wait_for(|count| *count == 0)).await;
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

type Key = (Arc<str>, MarkScope);

/// Those that several views share, with the last used at the end.
#[derive(Default)]
pub struct Provenances(Mutex<IndexMap<Key, Arc<Provenance>>>);

impl Provenances {
    /// It waits for the store, where another host may have added marks, or a person cleared them.
    pub fn of(&self, store: &Store, agent: &Arc<str>, scope: MarkScope) -> Result<Arc<Provenance>> {
        let key = (agent.clone(), scope);
        // Asked first: marks that are kept while the store is read must not seem to be cleared.
        let was_kept = self.0.lock().get(&key).map(|it| it.kept.get()).unwrap_or_default();
        let (stored, since) =
            store.marks_of(agent, &key.1)?.unwrap_or((Marks::NONE, SystemTime::now()));
        let mut all = self.0.lock();
        let known = all.shift_remove(&key).filter(|_| stored.has(was_kept));
        let new = || Arc::new(Provenance { scope: Some(key.clone()), ..Provenance::default() });
        let provenance = known.unwrap_or_else(new);
        provenance.add_since(stored, since);
        provenance.kept.add(stored);
        all.insert(key, provenance.clone());
        let is_idle = |it: &Arc<Provenance>| Arc::strong_count(it) == 1 && it.is_kept();
        let mut surplus = all.values().filter(|it| is_idle(it)).count().saturating_sub(MAX_IDLE);
        all.retain(|_, it| {
            !is_idle(it) || surplus.checked_sub(1).map(|left| surplus = left).is_none()
        });
        Ok(provenance)
    }

    /// For when text has been purged or redacted. Only the marks stay.
    pub fn forget_texts(&self) {
        self.0.lock().retain(|_, it| Arc::strong_count(it) > 1 || !it.is_kept());
    }
}
