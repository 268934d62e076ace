//! What an agent's reading leaves behind: a record of what it saw, and marks on its run.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::{Observer, PathNode, View};
use crate::call::reasons;
use crate::guard::{Case, MAX_TEXT_BYTES};
use crate::trees::versions;
use ctxfs_core::blocking;
use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::Marks;
use ctxfs_core::node::{Entry, Handle, Kind, OpenMode, Opened};
use ctxfs_core::record::{Read, RecordPath, hex};

const MAX_HASHED_BYTES: u64 = 16 << 20;

impl View {
    /// A listing that the agent asked for, so that it sees the names.
    pub fn browse(&self, folder: &PathNode) -> Result<Vec<Entry>> {
        let entries = self.list(folder)?;
        if folder.path.starts_with("knowledge") && !entries.is_empty() {
            self.observer.mark(self.observer.marks_at(&folder.path)?, &folder.path);
        }
        let policy = self.policy();
        let versioned = folder.path.strip_prefix(versions::FOLDER);
        let above = versioned.map_or(folder.path.to_path_buf(), |it| Path::new("memory").join(it));
        // The config names the sources and their actions.
        let has_own_names = ["memory", "pad"].iter().any(|root| above.starts_with(root))
            || above.starts_with("knowledge") && above.iter().count() > 1;
        for entry in &entries {
            let added =
                has_own_names.then(|| policy.guard().added_by_name(&above.join(&entry.name)));
            let marks = entry.marks | added.unwrap_or_default();
            if !marks.is_empty() {
                self.observer.mark(marks, folder.path.join(&entry.name));
            }
        }
        Ok(entries)
    }

    /// A file must not shed the marks of a pattern by leaving it, so its mover gets them, as by a copy.
    pub(super) fn observe_new_name(&self, old: &Path, new: &Path) {
        let lost = self.policy().guard().lost_by_move(old, new);
        if !lost.is_empty() {
            self.observer.mark(lost, old);
        }
    }

    /// The same for an entry of a folder, and all that lies below it.
    pub(super) fn observe_rename(
        &self,
        (folder, name): (&PathNode, &OsStr),
        new: &Path,
    ) -> Result<()> {
        let policy = self.policy();
        let mut todo = vec![(folder.node.clone(), folder.path.join(name), new.to_owned())];
        while let Some((folder, old, new)) = todo.pop() {
            if !policy.guard().may_add_within(&old) {
                continue;
            }
            let node = folder.lookup(old.file_name().unwrap_or_default())?;
            self.observe_new_name(&old, &new);
            if node.attr()?.kind == Kind::Folder {
                let child = |it: Entry| (node.clone(), old.join(&it.name), new.join(&it.name));
                todo.extend(node.list()?.into_iter().map(child));
            }
        }
        Ok(())
    }

    /// The names in a template's path go to its server, as a call's arguments do.
    pub(super) fn guard_read(&self, place: &PathNode) -> Result<()> {
        let (observer, marks) = (&self.observer, self.observer.marks());
        if !marks.has(Marks::UNTRUSTED)
            || !observer.is_guarded()
            || !observer.is_remote(&place.path)
        {
            return Ok(());
        }
        let mut folder = self.root();
        let mut names = Vec::new();
        for name in place.path.iter() {
            if !self.list(&folder)?.iter().any(|entry| entry.name == name) {
                names.push(
                    percent_decode_str(&name.to_string_lossy()).decode_utf8_lossy().into_owned(),
                );
            }
            folder = self.lookup(&folder, name)?;
        }
        match &observer.judge(Case::of_resource(&place.path, names, self.policy().guard(), marks))[..]
        {
            [] => Ok(()),
            holds => {
                Err(Error::denied(format!("the guard refuses it, because {}", reasons(holds))))
            }
        }
    }

    /// For a file that is open for reading.
    pub(super) fn observe(
        &self,
        place: &PathNode,
        mode: OpenMode,
        opened: Opened,
    ) -> Result<Opened> {
        let (observer, path) = (&self.observer, &place.path);
        if ["knowledge", "memory"].iter().any(|root| path.starts_with(root)) {
            self.note_seen(path, &place.stored().map(|file| file.sources()).unwrap_or_default());
        }
        if path.starts_with("knowledge") {
            return self.observe_document(place, opened);
        }
        if !["memory", "pad", "history"].iter().any(|root| path.starts_with(root)) {
            // To run an action is not to read its help.
            if path.starts_with("tools") && !mode.run && observer.is_guarded() {
                observer.provenance.seen.note_file(path, Marks::NONE);
            }
            return Ok(opened);
        }
        let watched = |handle| Watched { handle, place: place.clone(), observer: observer.clone() };
        let (watched, stamp) = match opened {
            Opened::Cached { handle, stamp } => (watched(handle), Some(stamp)),
            Opened::Direct(handle) => (watched(handle), None),
            other => return Ok(other),
        };
        if !mode.truncate {
            self.note_opened(place, watched.mark()?, stamp.unwrap_or(0))?;
        }
        let handle = Arc::new(watched);
        Ok(match stamp {
            Some(stamp) => Opened::Cached { handle, stamp },
            None => Opened::Direct(handle),
        })
    }

    fn note_opened(&self, place: &PathNode, marks: Marks, stamp: u64) -> Result<()> {
        let PathNode { path, .. } = place;
        let seen = &self.observer.provenance.seen;
        if self.observer.is_guarded() {
            if marks.has(Marks::UNTRUSTED) {
                seen.note_file(path, marks);
            } else if let Some(file) = place.stored() {
                // Now, since the run may go on to write to it.
                let (bytes, own) = file.saved_start(MAX_TEXT_BYTES)?;
                let origin = path.to_string_lossy().into_owned();
                decode_document(&bytes).inspect(|text| seen.note_text(origin, text, marks | own));
            }
        }
        let is_from_another_run = !marks.is_empty()
            && self.run_state.kind.is_some()
            && place.stored().is_none_or(|file| !file.is_own_work());
        if (path.starts_with("memory") || is_from_another_run)
            && self.recorder.is_new_read(path, stamp)
        {
            let version = place.stored().and_then(|file| file.version_at(path).ok()?);
            self.recorder.note_read(Read { version, ..read_now(path, marks) });
        }
        Ok(())
    }

    /// `None` for a large file.
    fn digest_of(&self, place: &PathNode, file: &dyn Handle, stamp: u64) -> Option<String> {
        let digest = self.services.digests.known_or(Some((place.node.id(), stamp)), |hash| {
            match place.node.attr()?.size {
                size @ ..=MAX_HASHED_BYTES => {
                    hash(size, &|offset, length| file.read(offset, length))
                }
                _ => Err(Error::plain(libc::EFBIG)),
            }
        });
        digest.ok()
    }

    fn observe_document(&self, place: &PathNode, opened: Opened) -> Result<Opened> {
        let (observer, path) = (self.observer.clone(), place.path.clone());
        let marks = observer.marks_at(&path)?;
        let run_marks = observer.marks();
        let is_remote = observer.is_remote(&path);
        if observer.is_guarded() && !is_remote {
            observer.provenance.seen.note_file(&path, marks);
        }
        observer.mark(marks, &path);
        let recorder = self.recorder.clone();
        let (handle, stamp) = match &opened {
            Opened::Cached { handle, stamp } => (Some(handle), *stamp),
            _ => (None, 0),
        };
        let Opened::Fetched(content) = opened else {
            if recorder.is_new_read(&path, stamp) {
                let sha256 = handle.and_then(|it| self.digest_of(place, &**it, stamp));
                recorder.note_read(Read { sha256, ..read_now(&path, marks) });
            }
            return Ok(opened);
        };
        Ok(Opened::Fetched(Box::pin(async move {
            let content = content.await;
            let bytes = content.as_ref().ok();
            blocking::if_large(bytes.map_or(0, Bytes::len), || {
                let sha256 = bytes.map(|bytes| hex(&Sha256::digest(bytes)));
                if recorder.is_new_read(&path, ctxfs_core::node::fingerprint(&sha256)) {
                    recorder.note_read(Read { sha256, ..read_now(&path, marks) });
                }
                let text = bytes
                    .filter(|_| is_remote && observer.is_guarded())
                    .and_then(|it| decode_document(it));
                if let Some(text) = text {
                    let origin = || path.to_string_lossy().into_owned();
                    observer.provenance.seen.note_answer(origin(), &text, marks, origin, run_marks);
                }
            });
            content
        })))
    }
}

fn read_now(path: &Path, marks: Marks) -> Read {
    Read {
        opened: Some(format!("{:.3}", Timestamp::now())),
        marks,
        ..Read::new(RecordPath::new(path))
    }
}

/// A marked run may write to a file while another has it open.
struct Watched {
    handle: Arc<dyn Handle>,
    place: PathNode,
    observer: Arc<Observer>,
}

impl Watched {
    fn mark(&self) -> Result<Marks> {
        let marks = self.place.node.marks()? | self.observer.marks_at(&self.place.path)?;
        self.observer.mark(marks, &self.place.path);
        Ok(marks)
    }
}

// A method that is left to its default would silently differ from the file's.
#[deny(clippy::missing_trait_methods)]
impl Handle for Watched {
    fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        let bytes = self.handle.read(offset, length)?;
        self.mark().map(|_| bytes)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.handle.write(offset, data)
    }

    fn write_pages(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.handle.write_pages(offset, data)
    }

    fn extend(&self, size: u64) -> Result<()> {
        self.handle.extend(size)
    }

    fn flush(&self) -> Result<()> {
        self.handle.flush()
    }

    fn sync(&self) -> Result<()> {
        self.handle.sync()
    }

    fn release(&self) -> Result<()> {
        self.handle.release()
    }
}
