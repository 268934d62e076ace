//! Copies of downloaded descriptions and schemas, for when their server is away.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use url::Url;

use ctxfs_core::record::hex;
use ctxfs_net::http::without_secrets;

pub struct Download {
    /// Where the redirects ended.
    pub url: Url,
    pub bytes: Vec<u8>,
}

/// A file for each URL: a line that says where its redirects ended, then the bytes.
pub struct Cache(PathBuf);

impl Cache {
    pub fn new(data_dir: &Path) -> Self {
        Self(data_dir.join("descriptions"))
    }

    pub fn has(&self, url: &Url) -> bool {
        self.path(url).exists()
    }

    pub fn get(&self, url: &Url) -> Option<Download> {
        let mut bytes = fs::read(self.path(url)).ok()?;
        let end = bytes.iter().position(|&byte| byte == b'\n')?;
        let mut source: Url = str::from_utf8(&bytes[..end]).ok()?.parse().ok()?;
        bytes.drain(..=end);
        if source.origin() == url.origin() && source.path() == url.path() {
            source = url.clone();
        }
        Some(Download { url: source, bytes })
    }

    pub fn put(&self, url: &Url, download: &Download) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        // Two sources may load the same URL at once.
        let mut draft = NamedTempFile::new_in(&self.0)?;
        writeln!(draft, "{}", without_secrets(&download.url))?;
        draft.write_all(&download.bytes)?;
        draft.persist(self.path(url))?;
        Ok(())
    }

    fn path(&self, url: &Url) -> PathBuf {
        self.0.join(hex(&Sha256::digest(url.as_str())[..16]))
    }
}
