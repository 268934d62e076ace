//! Notes what a view shows: which marks that gives its run, and what the guard may go by.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use parking_lot::RwLock;

use super::{Recorder, Services, View};
use crate::call::Hold;
use crate::guard::{Case, MAX_TEXT_BYTES, Provenance, documents_at, marks_of_document};
use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::Result;
use ctxfs_core::marks::{Marks, RunMarks};
use ctxfs_core::policy::Policy;
use ctxfs_core::record::Record;
use ctxfs_sources::Documents;
use ctxfs_store::MarkScope;

/// The kernel stamps files by a clock that lags by up to this much.
const CLOCK_LAG: Duration = Duration::from_millis(20);
pub const EARLIER_WORK: &str = "earlier work";

pub struct Observer {
    pub provenance: Arc<Provenance>,
    pub(super) view: Weak<View>,
    pub(super) services: Arc<Services>,
    pub(super) policy: Arc<RwLock<Policy>>,
    pub(super) recorder: Arc<Recorder>,
    /// The marks that this run's records tell of.
    pub(super) recorded: RunMarks,
}

impl Observer {
    pub fn marks(&self) -> Marks {
        self.provenance.marks.get()
    }

    pub fn policy(&self) -> Policy {
        self.policy.read().clone()
    }

    pub fn is_guarded(&self) -> bool {
        self.policy.read().guard().is_on
    }

    /// Whether [`Self::mark`] has anything to do.
    pub fn is_news(&self, marks: Marks) -> bool {
        !self.recorded.get().has(marks) || !self.marks().has(marks) || !self.provenance.is_kept()
    }

    /// Call it before the text is shown. It may wait for the store.
    pub fn mark(&self, marks: Marks, from: impl AsRef<Path>) {
        if !self.is_news(marks) {
            return;
        }
        self.provenance.add(marks);
        let marks = self.recorded.add(marks);
        if !marks.is_empty() {
            let from = from.as_ref().to_string_lossy().into_owned();
            self.recorder.record_soon(Record::Mark { marks, from });
        }
        // A full disk must not stop reading. The daemon has the marks, and tries again.
        if let Err(error) = self.provenance.keep(&self.services.store) {
            tracing::warn!("cannot keep a conversation's marks yet: {error}");
        }
    }

    /// Those that come with a path, whatever its file has. It may wait for the store.
    pub fn marks_at(&self, path: &Path) -> Result<Marks> {
        let policy = self.policy();
        let rules = policy.guard();
        let mut names = path.iter().map(|name| name.to_str().unwrap_or_default());
        Ok(match (names.next(), names.next()) {
            (Some("knowledge"), Some(_)) => marks_of_document(rules, &self.services.sources, path),
            (Some("history"), Some(agent)) => {
                let stored = self.services.store.marks_of(agent, &MarkScope::History)?;
                stored.map(|(marks, _)| marks).unwrap_or_default() | rules.added_at(path)
            }
            (Some("memory"), Some(".versions")) => {
                let rest = path.iter().skip(2);
                rules.added_at(&Path::new("memory").iter().chain(rest).collect::<PathBuf>())
            }
            (Some("memory" | "pad"), _) => rules.added_at(path),
            _ => Marks::NONE,
        })
    }

    /// Whether a server makes the document when it is read.
    pub(super) fn is_remote(&self, path: &Path) -> bool {
        documents_at(&self.services.sources, path) == Some(Documents::Remote)
    }

    /// For a part of a file, as `search` and `pack` show it. `own` are the file's own marks.
    pub fn note_passage(&self, path: &Path, text: &str, own: Marks) -> Result<Marks> {
        let marks = own | self.marks_at(path)?;
        let may_vouch = || {
            path.starts_with("memory")
                || path.starts_with("knowledge") && self.is_older_than_mark(path)
        };
        if self.is_guarded() && (marks.has(Marks::UNTRUSTED) || may_vouch()) {
            self.provenance.seen.note_text(path.to_string_lossy().into_owned(), text, marks);
        }
        self.mark(marks, path);
        Ok(marks)
    }

    /// Why a call or connection has to wait, if it does.
    pub async fn holds(self: &Arc<Self>, mut case: Case) -> Result<Vec<Hold>> {
        self.provenance.seen.settle_quickly(&mut case);
        let Some(view) = self.view.upgrade().filter(|_| !case.is_empty()) else {
            return Ok(self.judge(case));
        };
        self.provenance.results_have_come().await;
        let observer = self.clone();
        view.shares.work.run(move || Ok(observer.judge(case))).await
    }

    /// The same, where it may wait for the disk.
    pub(super) fn judge(&self, case: Case) -> Vec<Hold> {
        self.provenance.seen.judge(case, &|path, marks| {
            let view = self.view.upgrade()?;
            let bytes = view.read_start(&view.resolve(path).ok()?, MAX_TEXT_BYTES).ok()?;
            let counts = marks.has(Marks::UNTRUSTED)
                || !path.starts_with("knowledge")
                || self.is_older_than_mark(path);
            counts.then(|| decode_document(&bytes).map(Into::into))?
        })
    }

    /// A marked run may have written a document itself, through its workspace or a tool.
    fn is_older_than_mark(&self, path: &Path) -> bool {
        let Some(marked) = self.provenance.marked_at() else { return true };
        let changed = || -> Option<SystemTime> {
            Some(self.view.upgrade()?.resolve(path).ok()?.node.attr().ok()?.changed)
        };
        changed().is_some_and(|changed| changed + CLOCK_LAG < marked)
    }
}
