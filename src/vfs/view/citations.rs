//! Notes a memory's sources when it is saved, and tells a reader what has become of them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::{Versions, View};
use crate::front_matter::{FrontMatter, for_reader};
use crate::guard::documents_at;
use ctxfs_core::citation::{Citation, Noted, Source, SourceState};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Kind, fingerprint, reading};
use ctxfs_core::policy::Access;
use ctxfs_sources::Documents;
use ctxfs_sources::folder::{has_twin, original_of};
use ctxfs_store::Basis;

const MAX_READ_TIMES: usize = 100_000;
/// A file that changed so lately may change again and keep its times.
const UNSETTLED: Duration = Duration::from_secs(2);

/// When a run last opened each file that it may cite.
#[derive(Default)]
pub struct ReadTimes(Mutex<HashMap<Arc<Path>, SystemTime>>);

/// What a source holds.
struct Content {
    sha256: String,
    /// When, unless this run did it.
    changed: Option<SystemTime>,
}

impl View {
    /// A mount lasts too long to say that what it once read is what it writes from.
    pub(super) fn note_read_time(&self, path: &Arc<Path>) {
        let mut times = self.read_times.0.lock();
        if self.run_state.kind.is_some()
            && (times.len() < MAX_READ_TIMES || times.contains_key(path))
        {
            times.insert(path.clone(), SystemTime::now());
        }
    }

    /// For a memory that begins with `start`. It locks no stored file, as its caller may hold one.
    pub fn note_basis(&self, start: &[u8]) -> Basis {
        let Some(matter) = FrontMatter::of(start) else { return Basis::default() };
        let mut sources = matter.sources(self.agent(), &self.path);
        for source in sources.iter_mut().filter(|source| source.noted == Noted::Nothing) {
            let cited = for_reader(&source.path, self.agent());
            let path = self.original(&cited);
            if path != cited {
                source.path = path.to_string_lossy().into_owned();
            }
            source.noted = match self.content_of(&path) {
                Ok(it) if self.last_read(&path).is_some_and(|read| Some(read) < it.changed) => {
                    Noted::Outdated
                }
                Ok(it) => Noted::Sha256(it.sha256),
                Err(error) if error.is_not_found() => Noted::Missing,
                Err(_) => Noted::Unreadable,
            };
        }
        let expires = matter.expires().and_then(|time| time.try_into().ok());
        Basis::new(&sources, expires.filter(|time| *time > SystemTime::now()))
    }

    /// Fails unless a memory's source at `path` could be followed.
    pub fn check_citable(&self, path: &Path) -> Result<()> {
        self.content_of(&self.original(path)).map(drop)
    }

    /// Leaves out those that the agent cannot see, so that it learns nothing of them.
    pub fn sources_now(&self, cited: &[Citation]) -> Vec<Source> {
        let follow = |Citation { path, noted }: &Citation| {
            let path = for_reader(path, self.agent());
            let state = match (noted, || self.content_of(&path)) {
                (Noted::Foreign, _) => return None,
                (Noted::Malformed, _) => SourceState::Malformed,
                // These two are told alike of a hidden path and of one that is not there.
                (Noted::Nothing, _) => SourceState::NotNoted,
                (Noted::Missing, now) if now().is_err() => SourceState::Missing,
                _ if self.access(&path) < Access::Read => return None,
                (_, now) => match now() {
                    Ok(now) if *noted == Noted::Sha256(now.sha256.clone()) => SourceState::Fresh,
                    Ok(_) if *noted == Noted::Unreadable => SourceState::NotNoted,
                    Ok(_) => SourceState::Changed,
                    Err(error) if error.is_not_found() && self.is_served(&path) => {
                        SourceState::Gone
                    }
                    Err(_) => SourceState::Unavailable,
                },
            };
            Some(Source { path, state })
        };
        cited.iter().filter_map(follow).collect()
    }

    /// The document itself, where `path` is its twin.
    pub fn original(&self, path: &Path) -> PathBuf {
        let original = original_of(path).filter(|_| path.starts_with("knowledge"));
        let is_real = |it: &&Path| self.resolve(it).is_ok_and(|place| has_twin(&*place.node));
        original.filter(is_real).unwrap_or(path).to_owned()
    }

    /// False where a server makes each document when it is read.
    pub fn has_files_at(&self, path: &Path) -> bool {
        let documents = documents_at(&self.services.sources, path);
        !matches!(documents, Some(Documents::Remote | Documents::FetchedByCalls))
    }

    fn last_read(&self, path: &Path) -> Option<SystemTime> {
        let times = self.read_times.0.lock();
        times.get(path).max(times.get(&*path.with_added_extension("md"))).copied()
    }

    /// A source that has failed, or that only another host has, has not lost its documents.
    fn is_served(&self, path: &Path) -> bool {
        let Ok(within) = path.strip_prefix("knowledge") else { return true };
        let name = within.iter().next().and_then(|name| name.to_str()).unwrap_or_default();
        let top = self.services.sources.documents(name, self.agent());
        top.is_some_and(|top| top.attr().is_ok())
    }

    fn content_of(&self, path: &Path) -> Result<Content> {
        self.admit(path)?;
        if path.starts_with("memory") {
            return self.content_of_memory(path);
        }
        if !self.has_files_at(path) {
            return Err(Error::invalid("a server makes it, so no change to it would be seen"));
        }
        let node = self.resolve(path)?.node;
        let attr =
            node.attr().ok().filter(|attr| attr.kind == Kind::File).ok_or(Error::not_found())?;
        let is_settled = attr.changed.elapsed().is_ok_and(|age| age > UNSETTLED);
        let key =
            is_settled.then(|| (node.id(), fingerprint((attr.size, attr.modified, attr.changed))));
        let sha256 = self.services.digests.known_or(key, |hash| {
            reading(node, |file| hash(attr.size, &|offset, length| file.read(offset, length)))
        })?;
        Ok(Content { sha256, changed: Some(attr.changed) })
    }

    fn content_of_memory(&self, path: &Path) -> Result<Content> {
        let (space, within) = Versions(self).locate(path).map_err(|_| Error::not_found())?;
        let version = self.files.present_version(&space, &within)?;
        let is_file = |kind| kind == Kind::File && self.access(path) >= Access::Read;
        let version = version.filter(|it| is_file(it.kind)).ok_or(Error::not_found())?;
        let content = version.content;
        let key = Some((content.inode.into(), fingerprint((content.number, version.saved))));
        let read = |offset, length| {
            let mut bytes = vec![0; length];
            self.files.read(content, offset, &mut bytes).map(|()| bytes.into())
        };
        let sha256 = self.services.digests.known_or(key, |hash| hash(content.size, &read))?;
        let changed = (version.run.as_deref() != Some(self.run())).then_some(version.saved);
        Ok(Content { sha256, changed })
    }
}
