//! What a server said last time, kept on disk so that a mount need not start it.

use std::fs::{self, DirBuilder};
use std::hash::{Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::handshake::Handshake;
use super::lists::Lists;
use super::log::folder;
use crate::SourceContext;
use ctxfs_config::McpSettings;
use ctxfs_core::record::hex;
use ctxfs_core::secret::Secrets;

#[derive(Serialize, Deserialize)]
pub struct Cached {
    /// A digest of the settings, which may hold secrets.
    settings: String,
    /// The one that worked.
    pub handshake: Handshake,
    /// Missing if they quote a secret or have a gap.
    pub lists: Option<Lists>,
}

/// One source's file.
#[derive(Clone)]
pub struct CacheFile {
    folder: PathBuf,
    path: PathBuf,
    settings: String,
    secrets: Secrets,
}

impl CacheFile {
    pub fn new(source: &str, settings: &McpSettings, context: &SourceContext) -> Self {
        let mut digest = Digester::default();
        // What a server lists may depend on what this version of the client can do.
        (env!("CARGO_PKG_VERSION"), settings).hash(&mut digest);
        let folder = folder(&context.data_dir);
        Self {
            path: folder.join(format!("{source}.json")),
            folder,
            settings: hex(&digest.0.finalize()),
            secrets: context.secrets.clone(),
        }
    }

    /// A damaged file is as good as none.
    pub fn read(&self) -> Option<Cached> {
        let cached: Cached = serde_json::from_slice(&fs::read(&self.path).ok()?).ok()?;
        (cached.settings == self.settings).then_some(cached)
    }

    pub fn write(&self, handshake: Handshake, lists: &Lists) -> io::Result<()> {
        let text = serde_json::to_string(lists)?;
        // Masked, a name or a URI would no longer be one that the server knows.
        let is_fit = lists.gaps.is_empty() && self.secrets.mask(&text) == text;
        let lists = is_fit.then(|| lists.clone());
        let bytes =
            serde_json::to_vec(&Cached { settings: self.settings.clone(), handshake, lists })?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut draft = NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&bytes)?;
        draft.persist(&self.path)?;
        Ok(())
    }
}

#[derive(Default)]
struct Digester(Sha256);

impl Hasher for Digester {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.clone().finalize().iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    }
}
