//! Reads the host's files as they are now, within bounds.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use ctxfs_core::encoding::decode;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::os::mount_table::canonicalize_outside_ctxfs;

/// More than any reader takes.
const MAX_MIB: u64 = 256;
const MAX_TEXT_MIB: u64 = 16;

pub struct Input {
    pub bytes: Vec<u8>,
    /// Canonical.
    pub real: PathBuf,
}

impl Input {
    /// The file as it is now, accepted or not.
    pub fn present(path: &Path) -> Result<Self> {
        let real = canonicalize_outside_ctxfs(path)?;
        // Opening a pipe would wait for a writer.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&real)?;
        let about = file.metadata()?;
        if about.is_dir() {
            return Err(Error::plain(libc::EISDIR));
        }
        if !about.is_file() {
            return Err(Error::invalid("not a regular file"));
        }
        if about.len() > MAX_MIB << 20 {
            return Err(Error::new(libc::EFBIG, format!("it is larger than {MAX_MIB} MiB")));
        }
        let mut bytes = Vec::with_capacity(about.len() as usize);
        file.take(MAX_MIB << 20).read_to_end(&mut bytes)?;
        Ok(Self { bytes, real })
    }
}

/// Reads a file that a config takes a value from.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take((MAX_TEXT_MIB << 20) + 1).read_to_end(&mut bytes)?;
    text_of(&bytes)
}

pub fn text_of(bytes: &[u8]) -> Result<String> {
    if bytes.len() as u64 > MAX_TEXT_MIB << 20 {
        return Err(Error::invalid(format!("it is larger than {MAX_TEXT_MIB} MiB")));
    }
    Ok(decode(bytes)?.into_owned())
}
