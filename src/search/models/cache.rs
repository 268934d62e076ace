//! One model's part of the Hugging Face cache, laid out as `huggingface_hub` does it.
//!
//! `refs/main` names a commit, `snapshots/<commit>/<file>` is a symlink to `blobs/<checksum>`, and
//! `.no_exist/<commit>/<file>` says that the model has no such file.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

use super::files::{MODULES, POOLING, Role};
use ctxfs_core::record::hex;

/// In hex digits.
const SHA1_LENGTH: usize = 40;
const SHA256_LENGTH: usize = 64;

pub struct Repository {
    folder: PathBuf,
    lock: PathBuf,
}

impl Repository {
    pub fn new(cache: &Path, name: &str) -> Self {
        let name = format!("models--{}", name.replace('/', "--"));
        Self { lock: cache.join(".locks").join(&name).join("ctxfs.lock"), folder: cache.join(name) }
    }

    /// The folder with the model's files, if none is still to be fetched.
    pub fn complete_snapshot(&self, role: Role) -> Option<PathBuf> {
        let commit = fs::read_to_string(self.folder.join("refs/main")).ok()?;
        let commit = Some(commit.trim()).filter(|commit| is_commit(commit))?;
        let snapshot = self.snapshot(commit);
        let has = |file| snapshot.join(file).exists();
        // Other clients do not mark every file that a model lacks, so only the telling ones count.
        let matters = |file| file == MODULES || file == POOLING && has(MODULES);
        let is_settled = |&file| {
            has(file)
                || !role.requires(file) && (!matters(file) || self.absence(commit, file).exists())
        };
        role.files().iter().all(is_settled).then_some(snapshot)
    }

    /// Whether the snapshot is complete and every file matches its checksum. It reads them all.
    pub fn is_intact(&self, role: Role) -> bool {
        self.complete_snapshot(role).is_some_and(|snapshot| {
            let files = role.files().iter().map(|file| snapshot.join(file));
            files.filter(|file| file.is_symlink()).all(|file| is_intact(&file))
        })
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// Waits until no other ctxfs writes to this model.
    pub fn writer(&self, on_wait: impl FnOnce()) -> io::Result<Writer<'_>> {
        let lock = File::options().append(true).create(true).open(with_folder(&self.lock)?)?;
        if lock.try_lock().is_err() {
            on_wait();
            lock.lock()?;
        }
        Ok(Writer {
            repository: self,
            scratch: self.folder.join("blobs/ctxfs.incomplete"),
            _lock: lock,
        })
    }

    fn absence(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(file)
    }
}

/// Everything is made under one scratch name and then renamed, so readers see it whole or not at
/// all, and the next writer clears what a killed one left.
pub struct Writer<'a> {
    repository: &'a Repository,
    scratch: PathBuf,
    _lock: File,
}

impl Writer<'_> {
    pub fn has_blob(&self, checksum: &str) -> bool {
        matches(&self.blob(checksum), checksum)
    }

    pub fn begin_blob(&self) -> io::Result<File> {
        File::create_new(self.fresh_scratch()?)
    }

    /// Gives the blob's name, or `None` if it is not what `checksum` promised.
    pub fn finish_blob(&self, blob: File, checksum: Option<String>) -> io::Result<Option<String>> {
        blob.sync_all()?;
        let name = match checksum {
            Some(checksum) if matches(&self.scratch, &checksum) => checksum,
            Some(_) => return Ok(None),
            None => sha256(&self.scratch)?,
        };
        self.publish(&self.blob(&name))?;
        Ok(Some(name))
    }

    pub fn link(&self, commit: &str, file: &str, blob: &str) -> io::Result<()> {
        let up = "../".repeat(2 + file.matches('/').count());
        symlink(format!("{up}blobs/{blob}"), self.fresh_scratch()?)?;
        self.publish(&self.repository.snapshot(commit).join(file))
    }

    pub fn note_absence(&self, commit: &str, file: &str) -> io::Result<()> {
        fs::write(with_folder(&self.repository.absence(commit, file))?, "")
    }

    pub fn set_main(&self, commit: &str) -> io::Result<()> {
        fs::write(self.fresh_scratch()?, commit)?;
        self.publish(&self.repository.folder.join("refs/main"))
    }

    fn blob(&self, name: &str) -> PathBuf {
        self.repository.folder.join("blobs").join(name)
    }

    fn fresh_scratch(&self) -> io::Result<&Path> {
        let _ = fs::remove_file(&self.scratch);
        with_folder(&self.scratch)
    }

    fn publish(&self, path: &Path) -> io::Result<()> {
        fs::rename(&self.scratch, with_folder(path)?)
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.scratch);
    }
}

fn with_folder(path: &Path) -> io::Result<&Path> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(path)
}

pub fn is_commit(text: &str) -> bool {
    text.len() == SHA1_LENGTH && is_checksum(text)
}

/// The hub gives a SHA-256 for large files, and Git's object name for small ones.
pub fn is_checksum(text: &str) -> bool {
    [SHA1_LENGTH, SHA256_LENGTH].contains(&text.len())
        && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

/// A snapshot's file. One that has no checksum need only exist.
pub fn is_intact(file: &Path) -> bool {
    named_checksum(file).map_or_else(|| file.exists(), |checksum| matches(file, &checksum))
}

/// A checksum of any file. One in the cache need not be read for it.
pub(super) fn checksum(file: &Path) -> io::Result<String> {
    named_checksum(file).map_or_else(|| sha256(file), Ok)
}

fn named_checksum(file: &Path) -> Option<String> {
    let blob = fs::read_link(file).ok()?;
    blob.file_name()?.to_str().filter(|name| is_checksum(name)).map(String::from)
}

fn matches(file: &Path, checksum: &str) -> bool {
    let actual = if checksum.len() == SHA1_LENGTH { git_name(file) } else { sha256(file) };
    actual.is_ok_and(|actual| actual == checksum)
}

fn sha256(file: &Path) -> io::Result<String> {
    digest(Context::new(&SHA256), file)
}

fn git_name(file: &Path) -> io::Result<String> {
    let mut context = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    context.update(format!("blob {}\0", file.metadata()?.len()).as_bytes());
    digest(context, file)
}

fn digest(mut context: Context, file: &Path) -> io::Result<String> {
    let mut file = File::open(file)?;
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex(context.finish().as_ref())),
            length => context.update(&buffer[..length]),
        }
    }
}
