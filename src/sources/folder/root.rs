//! The configured folder: where it really is, and whether it may be served.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags, ResolveFlags, Stat, accessat, openat2};
use rustix::io::Errno;

use super::converter::Converter;
use super::ignores::Ignores;
use super::twins::twin_name;
use ctxfs_config::{FolderSettings, Ledger};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::os::mount_table::canonicalize_outside_ctxfs;

pub struct Root {
    pub source: String,
    /// Canonical.
    pub path: PathBuf,
    /// The daemon's user.
    pub user: u32,
    /// `None` if what git ignores is served too.
    pub ignores: Option<Ignores>,
    pub settings: FolderSettings,
    data_dir: Option<Stat>,
}

impl Root {
    pub fn find(
        source: &str,
        settings: &FolderSettings,
        data_dir: &Path,
        ignores: Option<Ignores>,
    ) -> Result<Self> {
        let path = Ledger::read(data_dir)?.resolve(&settings.dir)?;
        if !settings.is_mirror && path.starts_with(canonicalize_outside_ctxfs(data_dir)?) {
            return Err(Error::invalid(format!(
                "it lies in ctxfs's data folder {}; name a folder outside it",
                data_dir.display()
            )));
        }
        Ok(Self {
            source: source.to_owned(),
            path,
            settings: settings.clone(),
            user: rustix::process::geteuid().as_raw(),
            ignores,
            data_dir: rustix::fs::stat(data_dir).ok(),
        })
    }

    /// Opens the folder that is at the path now.
    pub fn open(&self) -> Result<OwnedFd> {
        if canonicalize_outside_ctxfs(&self.path)? != self.path {
            return Err(Error::plain(libc::ELOOP));
        }
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = openat2(CWD, &self.path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
            .map_err(explain)?;
        accessat(CWD, &self.path, Access::READ_OK | Access::EXEC_OK, AtFlags::EACCESS)?;
        Ok(folder)
    }

    /// The name of the twin of the file at `path`, if it has one.
    pub fn twin_name(&self, path: &Path) -> Option<OsString> {
        Converter::of(&self.settings, path).and_then(|_| twin_name(path.file_name()?))
    }

    pub fn is_data_dir(&self, stat: &Stat) -> bool {
        self.data_dir.is_some_and(|data| (data.st_dev, data.st_ino) == (stat.st_dev, stat.st_ino))
    }

    /// Where the folder appears in a view.
    pub fn namespace_path(&self) -> PathBuf {
        Path::new("knowledge").join(&self.source)
    }
}

fn explain(errno: Errno) -> Error {
    let message = match errno {
        Errno::NOENT => "it does not exist; make it, or correct the config",
        Errno::NOTDIR => "it is not a folder; for a single file, write `file`",
        Errno::NOSYS => "this system lacks openat2, which came with Linux 5.6",
        _ => return errno.into(),
    };
    Error::new(errno.raw_os_error(), message)
}
