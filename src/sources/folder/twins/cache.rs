//! Finished conversions, under `twins/<source>/` in the data folder. Each is a file with one line
//! of JSON about it, and then its text.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::folder::node::OpenFile;
use ctxfs_core::os::prune;
use ctxfs_core::record::hex;

const FOLDER: &str = "twins";
const MAX_HEADER_BYTES: u64 = 64 << 10;
/// An unreadable file that is younger than this may still be being written.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

pub struct TwinCache(PathBuf);

#[derive(Serialize, Deserialize)]
pub struct Header {
    /// The original's, from the top of the folder.
    pub path: OsString,
    pub stamp: u64,
    pub size: u64,
    /// Why its text is missing, or with `is_partial` a part of it.
    pub failure: Option<String>,
    #[serde(default)]
    pub is_partial: bool,
}

impl TwinCache {
    pub fn new(data_dir: &Path, source: &str) -> Self {
        Self(data_dir.join(FOLDER).join(source))
    }

    pub fn get(&self, original: &Path) -> Option<(Header, OpenFile)> {
        open(&self.file_of(original))
    }

    pub fn put(&self, header: &Header, text: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let mut draft = NamedTempFile::new_in(&self.0)?;
        draft.write_all((serde_json::to_string(header)? + "\n").as_bytes())?;
        draft.write_all(text)?;
        draft.persist(self.file_of(header.path.as_ref()))?;
        Ok(())
    }

    pub fn remove(&self, original: &Path) {
        _ = fs::remove_file(self.file_of(original));
    }

    /// Also removes what is damaged.
    pub fn retain(&self, is_wanted: impl Fn(&Header) -> bool) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            let stays = match open(&entry.path()) {
                Some((header, _)) => is_wanted(&header),
                None => age().is_none_or(|age| age < ABANDONED_AFTER),
            };
            if !stays {
                _ = fs::remove_file(entry.path());
            }
        }
    }

    fn file_of(&self, original: &Path) -> PathBuf {
        let digest = Sha256::digest(original.as_os_str().as_bytes());
        self.0.join(hex(&digest[..16]))
    }
}

/// Removes the twins of folders that the config no longer has.
pub fn drop_twins_of_others(data_dir: &Path, is_configured: impl Fn(&str) -> bool) {
    prune::folders(&data_dir.join(FOLDER), is_configured);
}

fn open(path: &Path) -> Option<(Header, OpenFile)> {
    let file = File::open(path).ok()?;
    let mut line = Vec::new();
    BufReader::new((&file).take(MAX_HEADER_BYTES)).read_until(b'\n', &mut line).ok()?;
    let header: Header = serde_json::from_slice(&line).ok()?;
    let start = line.len() as u64;
    // A power cut may have cut it short.
    let is_whole = file.metadata().ok()?.len().checked_sub(start) == Some(header.size);
    is_whole.then_some((header, OpenFile { file, start }))
}
