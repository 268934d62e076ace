//! Text twins: `report.pdf.md` beside `report.pdf`. One is converted when it is first looked at,
//! and kept for as long as its original stays the same.

mod cache;
mod names;
mod node;
mod queue;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::fs::{FileType, OFlags, fstat};
use tokio::sync::oneshot;

pub use self::cache::drop_twins_of_others;
use self::cache::{Header, TwinCache};
pub use self::names::{original_of, twin_name};
pub use self::node::{Gap, Twin, gap_in, is_being_converted, is_twin, twin_id};
use self::queue::Queue;
use super::converter::{Converted, Converter, Failure};
use super::node::stamp;
use super::path::ServedPath;
use crate::SourceContext;
use ctxfs_core::event::{Change, Feed};
use ctxfs_core::health::Unconverted;
use ctxfs_core::node::{Handle, fingerprint};

/// Raise it when the same document would give another text.
const FORMAT_VERSION: u32 = 3;

/// How long a failure that was not the file's fault stands.
const RETRY_AFTER: Duration = Duration::from_secs(300);

/// Changes that come within this time share one sweep.
const SWEEP_DELAY: Duration = Duration::from_secs(1);

pub struct Twins {
    top: Arc<ServedPath>,
    data_dir: PathBuf,
    cache: TwinCache,
    feed: Feed,
    queue: Mutex<Queue>,
    /// By the original's path.
    failures: Mutex<BTreeMap<PathBuf, FailedConversion>>,
    is_sweep_due: AtomicBool,
    is_stopped: AtomicBool,
}

#[derive(Clone)]
struct FailedConversion {
    stamp: u64,
    cause: String,
    retry_at: Option<Instant>,
}

struct Text {
    handle: Arc<dyn Handle>,
    size: u64,
    stamp: u64,
    /// Whether it stays until the original changes.
    is_final: bool,
}

impl Twins {
    pub fn new(top: &Arc<ServedPath>, context: &SourceContext) -> Arc<Self> {
        Arc::new(Self {
            top: top.clone(),
            data_dir: context.data_dir.clone(),
            cache: TwinCache::new(&context.data_dir, &top.root.source),
            feed: context.feed.clone(),
            queue: Mutex::default(),
            failures: Mutex::default(),
            is_sweep_due: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
        })
    }

    pub fn unconverted(&self) -> Vec<Unconverted> {
        let failures = self.failures.lock().clone();
        let top = self.top.root.namespace_path();
        let current = failures.into_iter().filter(|(path, it)| self.is_current(path, it.stamp));
        current.map(|(path, it)| Unconverted { path: top.join(path), cause: it.cause }).collect()
    }

    pub fn drop_if_outdated(&self, original: &Path) {
        if self.cache.get(original).is_some_and(|(it, _)| !self.is_current(original, it.stamp)) {
            self.cache.remove(original);
            self.failures.lock().remove(original);
        }
    }

    /// Drops every twin whose original is gone or changed, in the background.
    pub fn sweep_soon(self: &Arc<Self>) {
        if self.is_sweep_due.swap(true, Ordering::SeqCst) {
            return;
        }
        let twins = Arc::downgrade(self);
        let started = thread::Builder::new().name("twin-sweeper".into()).spawn(move || {
            thread::sleep(SWEEP_DELAY);
            twins.upgrade().inspect(|twins| twins.sweep());
        });
        if started.is_err() {
            self.is_sweep_due.store(false, Ordering::SeqCst);
        }
    }

    /// Leaves the cache to the source that follows this one.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        self.queue.lock().clear();
    }

    fn sweep(&self) {
        self.is_sweep_due.store(false, Ordering::SeqCst);
        self.cache.retain(|header| {
            self.note(header);
            self.is_stopped.load(Ordering::SeqCst)
                || self.is_current(header.path.as_ref(), header.stamp)
        });
        let mut outdated = self.failures.lock().clone();
        outdated.retain(|path, it| !self.is_current(path, it.stamp));
        let is_outdated =
            |path: &Path, stamp| outdated.get(path).is_some_and(|it| it.stamp == stamp);
        self.failures.lock().retain(|path, it| !is_outdated(path, it.stamp));
    }

    fn is_current(&self, original: &Path, known: u64) -> bool {
        self.top
            .find_below(original)
            .is_ok_and(|now| self.stamp(original, stamp(&now.stat)) == known)
    }

    /// The text for this stamp, if it needs no conversion.
    fn text(&self, original: &Path, stamp: u64) -> Option<Text> {
        if let Some((header, file)) = self.cache.get(original).filter(|it| it.0.stamp == stamp) {
            self.note(&header);
            return Some(Text { handle: Arc::new(file), size: header.size, stamp, is_final: true });
        }
        let failed = self.failures.lock().get(original)?.clone();
        (failed.stamp == stamp && Instant::now() < failed.retry_at?).then(|| {
            let text = failure_notice(&failed.cause);
            let size = text.len() as u64;
            let stamp = fingerprint((stamp, &text));
            Text { handle: Arc::new(text), size, stamp, is_final: false }
        })
    }

    /// What the text for this stamp lacks.
    fn gap(&self, original: &Path, stamp: u64) -> Option<Gap> {
        match self.cache.get(original).filter(|(header, _)| header.stamp == stamp) {
            Some((header, _)) => {
                Some(Gap { cause: header.failure?, is_partial: header.is_partial })
            }
            None => {
                let failed =
                    self.failures.lock().get(original).filter(|it| it.stamp == stamp)?.clone();
                Some(Gap { cause: failed.cause, is_partial: false })
            }
        }
    }

    /// That of the twin, for an original with this one.
    fn stamp(&self, original: &Path, stamp: u64) -> u64 {
        fingerprint((stamp, FORMAT_VERSION, Converter::of(&self.top.root.settings, original)))
    }

    fn note(&self, header: &Header) {
        if let Some(cause) = header.failure.clone() {
            let failed = FailedConversion { stamp: header.stamp, cause, retry_at: None };
            self.failures.lock().insert(header.path.clone().into(), failed);
        }
    }

    fn request(
        self: &Arc<Self>,
        original: &Arc<ServedPath>,
        size: u64,
        reader: Option<oneshot::Sender<Bytes>>,
    ) {
        if !self.queue.lock().add(original, size, reader) {
            return;
        }
        let twins = self.clone();
        if let Err(why) =
            thread::Builder::new().name("twin-worker".into()).spawn(move || twins.work())
        {
            tracing::warn!("cannot start converting documents: {why}");
            self.queue.lock().lose_worker();
        }
    }

    fn work(&self) {
        let mut finished = None;
        loop {
            let Some(job) = self.queue.lock().next(finished.as_deref()) else { return };
            if let Some(text) = self.convert(&job.original) {
                for reader in job.readers {
                    _ = reader.send(text.clone());
                }
            }
            finished = Some(job.original.path.clone());
        }
    }

    /// `None` if the original is gone.
    fn convert(&self, original: &Arc<ServedPath>) -> Option<Bytes> {
        let path = &original.path;
        let file = File::from(original.open(OFlags::NONBLOCK | OFlags::NOCTTY).ok()?);
        let stat = fstat(&file).ok().filter(|it| FileType::from_raw_mode(it.st_mode).is_file())?;
        let stamp = self.stamp(path, stamp(&stat));
        if let Some(text) = self.text(path, stamp) {
            return text.handle.read(0, text.size as usize).ok();
        }
        let text =
            match Converter::of(&self.top.root.settings, path)?.run(path, file, &self.data_dir) {
                Ok(Converted { text, gaps }) => {
                    self.keep(path, stamp, text, gaps.into_iter().next())
                }
                Err(Failure::Permanent(cause)) => {
                    self.keep(path, stamp, String::new(), Some(cause))
                }
                Err(Failure::Transient(cause)) => self.retry_later(path, stamp, cause),
            };
        self.drop_if_outdated(path);
        if let Ok(found) = original.probe() {
            self.feed.announce(&Change::Node(twin_id(found.id())), None);
        }
        Some(text)
    }

    fn keep(&self, original: &Path, stamp: u64, text: String, failure: Option<String>) -> Bytes {
        let is_partial = failure.is_some() && !text.is_empty();
        let text = match &failure {
            Some(cause) if is_partial => format!("{text}\n<!-- Incomplete: {cause} -->\n").into(),
            Some(cause) => failure_notice(cause),
            None => Bytes::from(text),
        };
        let header =
            Header { path: original.into(), stamp, size: text.len() as u64, failure, is_partial };
        self.failures.lock().remove(original);
        self.note(&header);
        match self.cache.put(&header, &text) {
            Ok(()) => text,
            Err(why) => self.retry_later(
                original,
                stamp,
                format!("its text cannot be saved: {}", why.kind()),
            ),
        }
    }

    fn retry_later(&self, original: &Path, stamp: u64, cause: String) -> Bytes {
        let text = failure_notice(&cause);
        let retry_at = Some(Instant::now() + RETRY_AFTER);
        self.failures.lock().insert(original.into(), FailedConversion { stamp, cause, retry_at });
        text
    }
}

/// What the twin holds in place of the text. An empty one would pass for an empty document.
fn failure_notice(cause: &str) -> Bytes {
    format!("<!-- Not converted: {cause} -->\n").into()
}
