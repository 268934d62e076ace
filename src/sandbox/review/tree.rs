//! A folder whose files are reached through no symlink and no mount.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Dir, Mode, OFlags, ResolveFlags, openat2, readlinkat};
use serde::{Deserialize, Serialize};

use ctxfs_core::error::{Error, Result};
use ctxfs_protocol::EntryKind;

const WITHIN: ResolveFlags =
    ResolveFlags::BENEATH.union(ResolveFlags::NO_SYMLINKS).union(ResolveFlags::NO_XDEV);

/// Seconds and nanoseconds since 1970.
pub type Time = (i64, i64);

pub struct Tree(OwnedFd);

/// Enough of a file's status to tell later whether it has changed.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub kind: EntryKind,
    pub mode: u32,
    pub inode: u64,
    pub size: u64,
    pub owner: (u32, u32),
    links: u64,
    modified: Time,
    changed: Time,
    /// How overlayfs notes a removal.
    #[serde(skip)]
    pub is_whiteout: bool,
}

impl Stamp {
    pub fn of(file: &File) -> Result<Self> {
        let it = file.metadata()?;
        let kind = match it.file_type() {
            kind if kind.is_file() => EntryKind::File,
            kind if kind.is_dir() => EntryKind::Folder,
            kind if kind.is_symlink() => EntryKind::Symlink,
            _ => EntryKind::Special,
        };
        Ok(Self {
            kind,
            mode: it.mode() & 0o7777,
            inode: it.ino(),
            size: it.size(),
            owner: (it.uid(), it.gid()),
            links: it.nlink(),
            modified: (it.mtime(), it.mtime_nsec()),
            changed: (it.ctime(), it.ctime_nsec()),
            is_whiteout: it.file_type().is_char_device() && it.rdev() == 0,
        })
    }

    pub fn is_folder(&self) -> bool {
        self.kind == EntryKind::Folder
    }

    /// The bits that are applied. Its owner can always read a file, and use a folder.
    pub fn permissions(&self) -> u32 {
        self.mode & 0o777 | if self.is_folder() { 0o700 } else { 0o400 }
    }

    /// Whether it has been neither changed nor moved since then. For a folder, that covers the
    /// names in it.
    pub fn is_older_than(&self, time: Time) -> bool {
        match self.changed {
            // Some filesystems keep whole seconds, or every other one.
            (seconds, 0) => seconds + 2 <= time.0,
            changed => changed < time,
        }
    }

    pub fn is_still(&self, now: &Self) -> bool {
        // Replacing one name of a file moves the change time of its others.
        let changed = if now.links < self.links { self.changed } else { now.changed };
        *self == Self { changed, links: self.links, ..*now }
    }
}

impl Tree {
    /// `path` is canonical.
    pub fn open(path: &Path) -> Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?))
    }

    fn reach(&self, path: &Path, flags: OFlags) -> Result<File> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(openat2(&self.0, path, flags, Mode::empty(), WITHIN)?.into())
    }

    /// `None` also if the way to it is not all folders.
    pub fn stamp(&self, path: &Path) -> Result<Option<Stamp>> {
        match self.reach(path, OFlags::PATH) {
            Ok(file) => Stamp::of(&file).map(Some),
            Err(error) if matches!(error.errno, libc::ENOENT | libc::ENOTDIR | libc::ELOOP) => {
                Ok(None)
            }
            Err(error) if error.errno == libc::EXDEV => {
                Err(error.reworded("another filesystem is mounted there"))
            }
            Err(error) => Err(error),
        }
    }

    pub fn folder(&self, path: &Path) -> Result<File> {
        self.reach(path, OFlags::DIRECTORY)
    }

    pub fn file(&self, path: &Path) -> Result<File> {
        // A named pipe may have taken its place.
        let file = self.reach(path, OFlags::NONBLOCK | OFlags::NOCTTY)?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(Error::io("it is no longer a file")) }
    }

    pub fn target(&self, link: &Path) -> Result<PathBuf> {
        let target = readlinkat(self.reach(link, OFlags::PATH)?, "", Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// Whether both have the same bytes at `path`.
    pub fn has_content_of(&self, other: &Self, path: &Path) -> Result<bool> {
        let mut ours = BufReader::with_capacity(64 << 10, self.file(path)?);
        let mut theirs = other.file(path)?;
        let mut buffer = Vec::new();
        loop {
            let piece = ours.fill_buf()?;
            let length = piece.len();
            buffer.clear();
            (&mut theirs).take(length.max(1) as u64).read_to_end(&mut buffer)?;
            if piece != buffer || length == 0 {
                return Ok(piece == buffer);
            }
            ours.consume(length);
        }
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Each name in a folder, and whether it may be a folder itself.
pub fn entries(folder: &File) -> Result<Vec<(OsString, bool)>> {
    use rustix::fs::FileType::{Directory, Unknown};
    let mut found = Vec::new();
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            found.push((name.to_owned(), matches!(entry.file_type(), Directory | Unknown)));
        }
    }
    Ok(found)
}
