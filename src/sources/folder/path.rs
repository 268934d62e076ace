//! Paths inside the folder, and what is served at each. The kernel resolves every one with
//! `openat2`, so that no symlink or mount can lead the daemon elsewhere, however they change.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use rustix::fs::{
    Access, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat, accessat, fstat, openat2,
};
use rustix::io::Errno;

use super::credentials::withheld;
use super::ignores::Rules;
use super::root::Root;
use super::symlinks;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Kind, NodeId};
use ctxfs_core::os::mount_table::{is_ctxfs, mounts};

pub const CONFINED: ResolveFlags = ResolveFlags::BENEATH.union(ResolveFlags::NO_SYMLINKS);

pub struct ServedPath {
    pub root: Arc<Root>,
    pub parent: Option<Arc<ServedPath>>,
    /// From the top of the folder.
    pub path: PathBuf,
    base: Arc<Base>,
    /// From the base, with no mount point on the way.
    below: PathBuf,
}

/// The top of the folder, or of a filesystem that is mounted inside it.
struct Base {
    descriptor: RwLock<OwnedFd>,
    /// Tells a mounted filesystem's nodes from those that it covers.
    device: Option<u64>,
}

/// Something that is served, as it was just now.
pub struct Resolved {
    pub served: Arc<ServedPath>,
    pub kind: Kind,
    pub stat: Stat,
    /// Where a symlink points, as it is served.
    pub target: Option<PathBuf>,
}

impl Resolved {
    pub fn id(&self) -> NodeId {
        match self.kind {
            Kind::Folder => self.served.folder_id(),
            kind => NodeId::of((self.served.key(), kind, self.stat.st_ino, &self.target)),
        }
    }
}

impl ServedPath {
    pub fn top(root: Root) -> Result<Arc<Self>> {
        let base = Arc::new(Base { descriptor: RwLock::new(root.open()?), device: None });
        Ok(Arc::new(Self {
            root: Arc::new(root),
            parent: None,
            path: Default::default(),
            base,
            below: Default::default(),
        }))
    }

    /// Moves the top on to a folder that has taken its name.
    pub fn reopen_top(&self) -> Result<()> {
        let descriptor = self.root.open()?;
        *self.base.descriptor.write() = descriptor;
        Ok(())
    }

    pub fn folder_id(&self) -> NodeId {
        NodeId::of((self.key(), Kind::Folder))
    }

    fn key(&self) -> (&str, &str, &[u8], Option<u64>) {
        ("folder", &self.root.source, self.path.as_os_str().as_bytes(), self.base.device)
    }

    /// What is served under this name in this folder.
    pub fn find(self: &Arc<Self>, name: &OsStr) -> Result<Resolved> {
        self.find_unfollowed(name).and_then(symlinks::unless_dead_end)
    }

    /// As [`Self::find`], but it does not ask what is at a symlink's end.
    pub fn find_unfollowed(self: &Arc<Self>, name: &OsStr) -> Result<Resolved> {
        if !is_served_name(name) {
            return Err(Error::not_found());
        }
        let child = self.named(name);
        let found = match child.pin() {
            Err(Errno::XDEV) => self.enter_mount(name)?.probe(),
            pinned => child.examine(&pinned.map_err(left_out)?),
        }?;
        if self.rules()?.ignore(name, found.kind == Kind::Folder) {
            return Err(Error::not_found());
        }
        Ok(found)
    }

    /// What is served at a path below this folder. It follows no symlink.
    pub fn find_below(self: &Arc<Self>, path: &Path) -> Result<Resolved> {
        path.iter().try_fold(self.probe()?, |folder, name| match folder.kind {
            Kind::Folder => folder.served.find(name),
            _ => Err(Error::not_found()),
        })
    }

    /// What git ignores in this folder.
    pub fn rules(self: &Arc<Self>) -> Result<Rules> {
        if let Some(only) = &self.root.settings.only {
            return Ok(Rules::AllBut(only.clone()));
        }
        self.root.ignores.as_ref().map_or_else(|| Ok(Rules::default()), |all| all.rules(self))
    }

    /// What is served here.
    pub fn probe(self: &Arc<Self>) -> Result<Resolved> {
        self.examine(&self.pin().map_err(left_out)?).and_then(symlinks::unless_dead_end)
    }

    /// A descriptor of whatever is here, a symlink too, that does not open it.
    pub fn pin(&self) -> rustix::io::Result<OwnedFd> {
        self.open(OFlags::PATH | OFlags::NOFOLLOW)
    }

    pub fn open(&self, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let base = self.base.descriptor.read();
        let flags = flags | OFlags::CLOEXEC;
        if self.below.as_os_str().is_empty() {
            // A base may be a mounted file, which has no `.` to open.
            return rustix::fs::open(proc_path(&base), flags - OFlags::NOFOLLOW, Mode::empty());
        }
        openat2(&*base, &self.below, flags, Mode::empty(), CONFINED | ResolveFlags::NO_XDEV)
    }

    /// Whether this folder has the name on the host, served or not.
    pub fn host_has(self: &Arc<Self>, name: &OsStr) -> bool {
        !matches!(self.named(name).pin(), Err(Errno::NOENT))
    }

    /// The path of a name in this folder, served or not.
    pub fn named(self: &Arc<Self>, name: &OsStr) -> Arc<Self> {
        self.child(name, self.base.clone(), self.below.join(name))
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let base = self.base.descriptor.read();
        let path = self.below.join(path);
        openat2(&*base, path, flags, Mode::empty(), CONFINED | ResolveFlags::NO_XDEV).is_ok()
    }

    fn child(self: &Arc<Self>, name: &OsStr, base: Arc<Base>, below: PathBuf) -> Arc<Self> {
        let root = self.root.clone();
        let parent = Some(self.clone());
        Arc::new(Self { root, parent, path: self.path.join(name), base, below })
    }

    fn enter_mount(self: &Arc<Self>, name: &OsStr) -> Result<Arc<Self>> {
        let folder = self.pin().map_err(left_out)?;
        if is_ctxfs(&mounts()?, &std::fs::read_link(proc_path(&folder))?.join(name)) {
            return Err(Error::not_found());
        }
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let top = openat2(&folder, name, flags, Mode::empty(), CONFINED).map_err(left_out)?;
        let device = Some(fstat(&top).map_err(left_out)?.st_dev);
        Ok(self.child(
            name,
            Arc::new(Base { descriptor: RwLock::new(top), device }),
            PathBuf::new(),
        ))
    }

    fn examine(self: &Arc<Self>, pinned: &OwnedFd) -> Result<Resolved> {
        let stat = fstat(pinned).map_err(left_out)?;
        let may = |access| {
            self.plainly_may(access, stat.st_mode, stat.st_uid)
                || accessat(CWD, proc_path(pinned), access, AtFlags::EACCESS).is_ok()
        };
        let (kind, target) = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile
                if may(Access::READ_OK) && withheld(self, stat.st_size as u64).is_none() =>
            {
                (Kind::File, None)
            }
            FileType::Directory
                if !self.root.is_data_dir(&stat) && may(Access::READ_OK | Access::EXEC_OK) =>
            {
                (Kind::Folder, None)
            }
            FileType::Symlink => (Kind::Symlink, Some(symlinks::served_target(self, pinned)?)),
            _ => return Err(Error::not_found()),
        };
        Ok(Resolved { served: self.clone(), kind, stat, target })
    }

    /// Whether the permission bits settle it, which saves asking the kernel.
    pub fn plainly_may(&self, access: Access, mode: u32, owner: u32) -> bool {
        let classes = if owner == self.root.user { 0o100 } else { 0o111 };
        let needed = access.bits() * classes;
        mode & needed == needed
    }
}

pub fn is_served_name(name: &OsStr) -> bool {
    !matches!(name.as_bytes(), b"" | b"." | b".." | b".git") && !name.as_bytes().contains(&b'/')
}

/// A name for what a descriptor holds, for the calls that take no descriptor.
pub fn proc_path(descriptor: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd())
}

/// What the daemon cannot reach does not exist, unless the fault is a passing one.
pub fn left_out(errno: Errno) -> Error {
    match errno {
        Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::IO | Errno::AGAIN => errno.into(),
        _ => Error::not_found(),
    }
}
