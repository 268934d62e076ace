//! Notes a memory's sources when it is saved, and tells a reader what has become of them.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{PathNode, Versions, View};
use crate::front_matter::{FrontMatter, for_anyone, for_reader};
use crate::guard::documents_at;
use crate::trees::stored::Stored;
use ctxfs_core::citation::{Citation, Noted, Source, SourceState};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Kind, fingerprint, reading};
use ctxfs_core::policy::Access;
use ctxfs_sources::Documents;
use ctxfs_sources::folder::{has_twin, original_of, twin_name};
use ctxfs_store::Basis;

/// A file that changed so lately may change again and keep its times.
const UNSETTLED: Duration = Duration::from_secs(2);

/// What a source holds.
struct Content {
    sha256: String,
    /// When, unless this run did it.
    changed: Option<SystemTime>,
}

impl View {
    /// For a file of which the agent is shown all or a part, with what was noted of its own sources.
    pub fn note_seen(&self, path: &Path, cited: &[Citation]) {
        self.observer.provenance.sightings.add(path, cited);
    }

    /// For a memory that begins with `start`. It locks no stored file, as its caller may hold one.
    pub fn note_basis(&self, start: &[u8]) -> Basis {
        let Some(matter) = FrontMatter::of(start) else { return Basis::default() };
        let mut sources = matter.sources(self.agent(), &self.path);
        for source in sources.iter_mut().filter(|source| source.noted == Noted::Nothing) {
            let (path, content) = self.cited_by(&for_reader(&source.path, self.agent()));
            source.path = for_anyone(&path, self.agent());
            let sightings = &self.observer.provenance.sightings;
            let twin = path.file_name().and_then(twin_name).map(|name| path.with_file_name(name));
            let seen = sightings.time_of(&path).max(twin.and_then(|it| sightings.time_of(&it)));
            let has_seen = |content: &Content| seen >= content.changed;
            source.noted = match (content, sightings.note_on(&source.path)) {
                (Ok(content), _) if has_seen(&content) => Noted::Sha256(content.sha256),
                // As with `cp` or `sed -i`, its text is from a memory, and no fresher than that was.
                (_, Some(inherited)) => inherited,
                // A mount lasts too long to say that what it once read is what it writes from.
                (Ok(_), None) if seen.is_some() && self.run_state.kind.is_some() => Noted::Outdated,
                (Ok(content), None) => Noted::Sha256(content.sha256),
                (Err(error), None) if error.is_not_found() => {
                    Noted::Missing { writer: self.agent().to_string() }
                }
                (Err(_), None) => Noted::Unreadable,
            };
        }
        sources.dedup();
        let expires = matter.expires().and_then(|time| time.try_into().ok());
        Basis::new(&sources, expires.filter(|time| *time > SystemTime::now()))
    }

    /// Fails unless a memory's source at `path` could be followed.
    pub fn check_citable(&self, path: &Path) -> Result<()> {
        self.cited_by(path).1.map(drop)
    }

    /// The file that a citation means, which may end in `:LINE` or `#HEADING`.
    fn cited_by(&self, given: &Path) -> (PathBuf, Result<Content>) {
        let text = given.to_string_lossy();
        let is_lines =
            |(_, place): &(&str, &str)| place.chars().all(|c| c.is_ascii_digit() || c == '-');
        let shorter =
            [text.rsplit_once(':').filter(is_lines), text.rsplit_once('#')].into_iter().flatten();
        let look = |path: &Path| {
            let path = self.original(path);
            let content = self.content_of(&path);
            (path, content)
        };
        let whole = look(given);
        let mut others = shorter.filter(|_| whole.1.is_err()).map(|(file, _)| look(file.as_ref()));
        others.find(|(_, content)| content.is_ok()).unwrap_or(whole)
    }

    /// Those of a memory as it was last saved. Any other file has none.
    pub fn sources_of(&self, file: &PathNode) -> Result<Vec<Source>> {
        let row = file.stored().map(Stored::row).transpose()?;
        Ok(row.map(|row| self.sources_now(&row.basis.sources())).unwrap_or_default())
    }

    /// Leaves out those that the agent cannot see, so that it learns nothing of them.
    pub fn sources_now(&self, cited: &[Citation]) -> Vec<Source> {
        let follow = |Citation { path, noted }: &Citation| {
            let path = for_reader(path, self.agent());
            let state = match (noted, || self.content_of(&path)) {
                (Noted::Foreign, _) => return None,
                (Noted::Malformed, _) => SourceState::Malformed,
                (Noted::Nothing, _) => SourceState::NotNoted,
                // Its writer must not be able to tell a hidden path from one that is not there.
                (Noted::Missing { writer }, now)
                    if (*writer == **self.agent() || self.access(&path) >= Access::Read)
                        && now().is_err() =>
                {
                    SourceState::Missing
                }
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

    /// Whether a source is a knowledge folder, loaded or not.
    pub fn has_folder(&self, name: &str) -> bool {
        self.services
            .sources
            .all()
            .iter()
            .any(|it| *it.name == *name && it.capabilities.has_local_files())
    }

    /// False where a server makes each document when it is read.
    pub fn has_files_at(&self, path: &Path) -> bool {
        let documents = documents_at(&self.services.sources, path);
        !matches!(documents, Some(Documents::Remote | Documents::FetchedByCalls))
    }

    /// A source that has failed, is yet to be fetched, or that only another host has, has not lost
    /// its documents.
    pub fn is_served(&self, path: &Path) -> bool {
        let Some(name) = path.iter().nth(1).filter(|_| path.starts_with("knowledge")) else {
            return true;
        };
        let registry = &self.services.sources;
        registry.all().iter().filter(|slot| name == &*slot.name).any(|slot| {
            registry.documents(&slot.name, self.agent()).is_some_and(|top| top.attr().is_ok())
                && registry.health(slot).freshness.is_none_or(|it| it.synced.is_some())
        })
    }

    fn content_of(&self, path: &Path) -> Result<Content> {
        self.admit(path)?;
        if path.starts_with("memory") {
            return self.content_of_memory(path);
        }
        if !self.has_files_at(path) {
            return Err(Error::invalid("a server makes it, so no change to it would be seen"));
        }
        // A symlink in a knowledge folder never leads out of it.
        let node = self.find(path)?.node;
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
