//! A caller's file on its way into a request, held so that its size never weighs on memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::record::hex;

/// Smaller files stay in memory.
pub const IN_MEMORY: usize = 1 << 20;
const CHUNK: u64 = 256 << 10;
/// Unlike `/tmp`, it is seldom backed by memory.
const SPOOL_FOLDER: &str = "/var/tmp";

/// It is taken in whole before the call, so it can be recorded first, and sent more than once.
#[derive(Clone)]
pub struct Upload {
    /// The last part of the caller's path; none for stdin.
    pub name: Option<String>,
    pub size: u64,
    sha256: String,
    contents: Contents,
}

#[derive(Clone)]
enum Contents {
    Memory(Bytes),
    Disk(Arc<File>),
}

impl Upload {
    /// What stands for it among a call's arguments, in a dry run and in the history.
    pub fn label(&self) -> String {
        let name = self.name.as_deref().unwrap_or("stdin");
        format!("<file {name}: {} bytes, sha256 {}>", self.size, self.sha256)
    }

    /// All its bytes, if they are few.
    pub fn in_memory(&self) -> Option<&[u8]> {
        match &self.contents {
            Contents::Memory(bytes) => Some(bytes),
            Contents::Disk(_) => None,
        }
    }

    /// Some of the bytes from `offset` on; at least one, if `offset` is below the size.
    pub async fn read(&self, offset: u64) -> io::Result<Bytes> {
        let file = match &self.contents {
            Contents::Memory(bytes) => return Ok(bytes.slice(offset as usize..)),
            Contents::Disk(file) => file.clone(),
        };
        let mut chunk = vec![0; CHUNK.min(self.size - offset) as usize];
        let read = move || file.read_exact_at(&mut chunk, offset).map(|()| chunk.into());
        tokio::task::spawn_blocking(read).await?
    }
}

/// Collects an [`Upload`]. Its file on disk has no name, so it cannot outlive the call.
#[derive(Default)]
pub struct Spool {
    pending: Vec<u8>,
    size: u64,
    hasher: Sha256,
    file: Option<File>,
}

impl Spool {
    pub async fn add(mut self, bytes: &[u8]) -> io::Result<Self> {
        self.pending.extend_from_slice(bytes);
        self.size += bytes.len() as u64;
        if self.pending.len() < IN_MEMORY { Ok(self) } else { self.spill().await }
    }

    pub async fn finish(mut self, name: Option<String>) -> io::Result<Upload> {
        if self.file.is_some() {
            self = self.spill().await?;
        }
        let sha256 = hex(&self.hasher.chain_update(&self.pending).finalize());
        let contents = match self.file {
            Some(file) => Contents::Disk(file.into()),
            None => Contents::Memory(self.pending.into()),
        };
        Ok(Upload { name, size: self.size, sha256, contents })
    }

    async fn spill(mut self) -> io::Result<Self> {
        let write = move || {
            let mut file = match self.file.take() {
                Some(file) => file,
                None => tempfile::tempfile_in(SPOOL_FOLDER).or_else(|_| tempfile::tempfile())?,
            };
            // An endless file must not fill the disk.
            let disk = rustix::fs::fstatvfs(&file)?;
            if self.size > disk.f_bavail.saturating_mul(disk.f_frsize) {
                return Err(io::Error::other("it takes over half of the free temporary space"));
            }
            file.write_all(&self.pending)?;
            self.hasher.update(&self.pending);
            self.pending.clear();
            Ok(Self { file: Some(file), ..self })
        };
        tokio::task::spawn_blocking(write).await?
    }
}
