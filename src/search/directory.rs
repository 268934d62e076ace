//! The files of one tantivy index.
//!
//! tantivy's own directory maps them, so that truncating one would kill the daemon, and syncs
//! each commit. An index that checks itself and can be rebuilt needs neither.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tantivy::HasLen;
use tantivy::directory::error::{DeleteError, LockError, OpenReadError, OpenWriteError};
use tantivy::directory::{
    AntiCallToken, Directory, DirectoryLock, FileHandle, Lock, OwnedBytes, TerminatingWrite,
    WatchCallback, WatchHandle, WritePtr,
};

/// A file up to this size is held in memory, which spares a descriptor.
const SMALL_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

impl Directory for Folder {
    fn get_file_handle(&self, name: &Path) -> Result<Arc<dyn FileHandle>, OpenReadError> {
        open(&self.0.join(name)).map_err(|error| unreadable(error, name))
    }

    fn delete(&self, name: &Path) -> Result<(), DeleteError> {
        fs::remove_file(self.0.join(name)).map_err(|error| match error.kind() {
            ErrorKind::NotFound => DeleteError::FileDoesNotExist(name.into()),
            _ => DeleteError::IoError { io_error: error.into(), filepath: name.into() },
        })
    }

    fn exists(&self, name: &Path) -> Result<bool, OpenReadError> {
        self.0.join(name).try_exists().map_err(|error| unreadable(error, name))
    }

    fn open_write(&self, name: &Path) -> Result<WritePtr, OpenWriteError> {
        let file = File::create_new(self.0.join(name))
            .map_err(|error| OpenWriteError::wrap_io_error(error, name.into()))?;
        Ok(BufWriter::new(Box::new(UnsyncedFile(file))))
    }

    fn atomic_read(&self, name: &Path) -> Result<Vec<u8>, OpenReadError> {
        fs::read(self.0.join(name)).map_err(|error| unreadable(error, name))
    }

    fn atomic_write(&self, name: &Path, data: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(data)?;
        file.persist(self.0.join(name))?;
        Ok(())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    /// One daemon has the data folder, and one of its threads at a time opens or changes an index.
    fn acquire_lock(&self, _lock: &Lock) -> Result<DirectoryLock, LockError> {
        Ok(Box::new(()).into())
    }

    fn watch(&self, _callback: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }
}

/// Makes one of the index's folders. A file that stands in its place, or in that of one of the
/// two above it, is damage like any other.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    for file in folder.ancestors().take(3).filter(|path| path.is_file()) {
        fs::remove_file(file)?;
    }
    fs::create_dir_all(folder)
}

fn unreadable(error: io::Error, name: &Path) -> OpenReadError {
    match error.kind() {
        ErrorKind::NotFound => OpenReadError::FileDoesNotExist(name.into()),
        _ => OpenReadError::wrap_io_error(error, name.into()),
    }
}

fn open(path: &Path) -> io::Result<Arc<dyn FileHandle>> {
    let mut file = File::open(path)?;
    let opened = file.metadata()?;
    if opened.len() > SMALL_BYTES {
        return Ok(Arc::new(LargeFile { file, opened }));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Arc::new(OwnedBytes::new(bytes)))
}

#[derive(Debug)]
struct LargeFile {
    file: File,
    opened: Metadata,
}

impl HasLen for LargeFile {
    fn len(&self) -> usize {
        self.opened.len() as usize
    }
}

impl FileHandle for LargeFile {
    fn read_bytes(&self, range: Range<usize>) -> io::Result<OwnedBytes> {
        if self.file.metadata()?.modified()? != self.opened.modified()? {
            return Err(io::Error::other("a file of the index was overwritten"));
        }
        let mut bytes = vec![0; range.len()];
        self.file.read_exact_at(&mut bytes, range.start as u64)?;
        Ok(OwnedBytes::new(bytes))
    }
}

struct UnsyncedFile(File);

impl Write for UnsyncedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl TerminatingWrite for UnsyncedFile {
    fn terminate_ref(&mut self, _: AntiCallToken) -> io::Result<()> {
        Ok(())
    }
}
