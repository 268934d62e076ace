//! What every tree is made of. A [`Node`] is a file's identity and a [`Handle`] is one opening
//! of it. The defaults describe something read-only, so a tree implements only what it offers.

use std::any::Any;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::io::DuplexStream;

use crate::error::{Error, Result};
use crate::marks::Marks;

pub const MAX_NAME_BYTES: usize = 255;
/// From a mount's root. Each version and record of a file repeats its path.
pub const MAX_PATH_BYTES: usize = 4095;

/// For a path that is about to be made.
pub fn check_path(path: &Path) -> Result<()> {
    if path.as_os_str().len() <= MAX_PATH_BYTES {
        return Ok(());
    }
    let message = format!("a path can have at most {MAX_PATH_BYTES} bytes; use fewer folders");
    Err(Error::new(libc::ENAMETOOLONG, message))
}

pub type NodeRef = Arc<dyn Node>;

/// A node's inode number. It is the same in every view and across restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub u64);

impl NodeId {
    pub const ROOT: Self = Self(1);

    /// The id of a node outside the store, from whatever tells it apart, such as its path.
    /// Bit 62 keeps it clear of the store's inode numbers.
    pub fn of(key: impl Hash) -> Self {
        Self(fingerprint(key) >> 2 | 1 << 62)
    }

    /// That of a folder which ctxfs makes up, by its path from the mount's root.
    pub fn of_folder(path: &Path) -> Self {
        if path.as_os_str().is_empty() { Self::ROOT } else { Self::of((path, Kind::Folder)) }
    }
}

/// A 64-bit hash that does not vary between runs.
pub fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    File,
    Folder,
    Symlink,
    Fifo,
    Socket,
    CharDevice,
    BlockDevice,
}

impl Kind {
    const TABLE: [(Self, u32, &str); 7] = [
        (Self::File, libc::S_IFREG, "file"),
        (Self::Folder, libc::S_IFDIR, "folder"),
        (Self::Symlink, libc::S_IFLNK, "symlink"),
        (Self::Fifo, libc::S_IFIFO, "fifo"),
        (Self::Socket, libc::S_IFSOCK, "socket"),
        (Self::CharDevice, libc::S_IFCHR, "character device"),
        (Self::BlockDevice, libc::S_IFBLK, "block device"),
    ];

    /// From an `st_mode`.
    pub fn from_mode(mode: u32) -> Self {
        Self::TABLE.iter().find(|row| row.1 == mode & libc::S_IFMT).map_or(Self::File, |row| row.0)
    }

    pub fn mode_bits(self) -> u32 {
        Self::TABLE[self as usize].1
    }

    pub fn name(self) -> &'static str {
        Self::TABLE[self as usize].2
    }
}

/// How long the kernel may trust what it was told about a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    /// For long. Safe when every change is announced on the [`crate::event::Feed`].
    UntilAnnounced,
    /// For under a second, for changes that nothing announces.
    Briefly,
    /// Not at all, like `/proc`.
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attr {
    pub kind: Kind,
    /// Permission bits.
    pub mode: u32,
    pub size: u64,
    pub links: u32,
    /// `None` stands for whoever mounted the view.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    /// Under `--allow-other`, every user gets the owner's permissions.
    pub communal: bool,
    pub device: u32,
    pub accessed: SystemTime,
    pub modified: SystemTime,
    pub changed: SystemTime,
    /// Differs whenever the content has changed other than through this view's handles.
    pub stamp: u64,
    pub cache: Cache,
}

impl Attr {
    pub fn read_only_file(size: u64, time: SystemTime) -> Self {
        Self {
            kind: Kind::File,
            mode: 0o444,
            size,
            links: 1,
            uid: None,
            gid: None,
            communal: false,
            device: 0,
            accessed: time,
            modified: time,
            changed: time,
            stamp: 0,
            cache: Cache::UntilAnnounced,
        }
    }

    /// Its link count stays 1, which means "unknown": a true one would count hidden folders.
    pub fn read_only_folder(time: SystemTime) -> Self {
        Self { kind: Kind::Folder, mode: 0o555, ..Self::read_only_file(0, time) }
    }
}

/// One name in a folder's listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: OsString,
    pub kind: Kind,
    /// Those of the run that chose the name.
    pub marks: Marks,
}

impl Entry {
    pub fn new(name: impl Into<OsString>, kind: Kind) -> Self {
        Self { name: name.into(), kind, marks: Marks::NONE }
    }
}

#[derive(Clone, Debug)]
pub struct NewNode {
    pub kind: Kind,
    pub mode: u32,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub device: u32,
    /// Where a symlink points.
    pub target: Option<PathBuf>,
}

impl NewNode {
    pub fn new(kind: Kind, mode: u32) -> Self {
        Self { kind, mode, uid: None, gid: None, device: 0, target: None }
    }
}

/// The attributes to set; `None` leaves one as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AttrChange {
    pub mode: Option<u32>,
    pub uid: Option<Option<u32>>,
    pub gid: Option<Option<u32>>,
    pub size: Option<u64>,
    pub accessed: Option<SystemTime>,
    pub modified: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RenameMode {
    Replace,
    NoReplace,
    Exchange,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpenMode {
    pub read: bool,
    pub write: bool,
    pub append: bool,
    pub truncate: bool,
    /// The kernel is about to run it.
    pub run: bool,
}

impl OpenMode {
    pub const READ: Self =
        Self { read: true, write: false, append: false, truncate: false, run: false };

    pub fn changes(self) -> bool {
        self.write || self.truncate
    }
}

pub enum Opened {
    /// Served through the kernel's page cache, which is kept for as long as
    /// [`Attr::stamp`] stays the same.
    Cached { handle: Arc<dyn Handle>, stamp: u64 },
    /// Every read and write reaches the handle.
    Direct(Arc<dyn Handle>),
    /// Content that has to be fetched first. The wait can be interrupted.
    Fetched(BoxFuture<'static, Result<Bytes>>),
    /// One end of a conversation, with no offsets. Closing the file drops it.
    Stream(DuplexStream),
}

/// Methods run on a FUSE thread: they may wait for the disk or the store, but for no other server.
pub trait Node: Any + Send + Sync {
    fn id(&self) -> NodeId;

    fn attr(&self) -> Result<Attr>;

    /// Set while `attr` cannot tell the size yet. A `stat` waits for it.
    fn size_to_come(&self) -> Option<BoxFuture<'static, ()>> {
        None
    }

    /// Also finds unlisted names.
    fn lookup(&self, _name: &OsStr) -> Result<NodeRef> {
        Err(Error::plain(libc::ENOTDIR))
    }

    fn list(&self) -> Result<Vec<Entry>> {
        Err(Error::plain(libc::ENOTDIR))
    }

    /// Those of a stored file. Asked after a read, they cover what that gave.
    fn marks(&self) -> Result<Marks> {
        Ok(Marks::NONE)
    }

    fn read_link(&self) -> Result<PathBuf> {
        Err(Error::plain(libc::EINVAL))
    }

    fn open(self: Arc<Self>, _mode: OpenMode) -> Result<Opened> {
        Err(Error::plain(libc::EISDIR))
    }

    fn set_attr(&self, _change: AttrChange) -> Result<()> {
        Err(read_only())
    }

    fn make(&self, _name: &OsStr, _new: NewNode) -> Result<NodeRef> {
        Err(read_only())
    }

    fn link(&self, _name: &OsStr, _existing: &dyn Node) -> Result<()> {
        Err(read_only())
    }

    /// `rmdir` if `folder` is set, and otherwise `unlink`.
    fn remove(&self, _name: &OsStr, _folder: bool) -> Result<()> {
        Err(read_only())
    }

    fn rename(&self, _name: &OsStr, _to: &dyn Node, _as: &OsStr, _mode: RenameMode) -> Result<()> {
        Err(read_only())
    }

    /// Makes a folder's entries survive a power cut.
    fn sync(&self) -> Result<()> {
        Ok(())
    }
}

pub trait Handle: Send + Sync {
    /// Gives fewer than `length` bytes only at the end of the file.
    fn read(&self, offset: u64, length: usize) -> Result<Bytes>;

    fn write(&self, _offset: u64, _data: &[u8]) -> Result<()> {
        Err(Error::plain(libc::EBADF))
    }

    /// A write of whole pages of a mapping.
    fn write_pages(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.write(offset, data)
    }

    /// Adds zeros, if the file is shorter than `size`.
    fn extend(&self, _size: u64) -> Result<()> {
        Err(Error::plain(libc::EBADF))
    }

    /// Comes with every `close` of every duplicate of the descriptor.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    /// Comes once, after the last `close`.
    fn release(&self) -> Result<()> {
        Ok(())
    }
}

/// Content that was settled when the file was opened.
impl Handle for Bytes {
    fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        let start = offset.min(self.len() as u64) as usize;
        Ok(self.slice(start..start.saturating_add(length).min(self.len())))
    }
}

impl Handle for File {
    fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        let mut bytes = vec![0; length];
        let mut filled = 0;
        while filled < length {
            match self.read_at(&mut bytes[filled..], offset.saturating_add(filled as u64))? {
                0 => break,
                count => filled += count,
            }
        }
        bytes.truncate(filled);
        Ok(bytes.into())
    }
}

/// Opens a file for as long as `work` takes. What would have to be fetched counts as missing.
pub fn reading<T>(file: NodeRef, work: impl FnOnce(&dyn Handle) -> Result<T>) -> Result<T> {
    match file.open(OpenMode::READ)? {
        Opened::Cached { handle, .. } | Opened::Direct(handle) => {
            let outcome = work(&*handle);
            handle.release().and(outcome)
        }
        Opened::Fetched(_) | Opened::Stream(_) => Err(Error::not_found()),
    }
}

pub fn read_only() -> Error {
    Error::denied("this is read-only; write under memory/ to keep a file, or pad/ for scratch")
}
