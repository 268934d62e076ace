//! The token store: a private file for each grant, which every process of a data folder shares.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::challenge::Challenge;
use super::grant::Grant;
use ctxfs_core::error::{Context, Result};
use ctxfs_core::secret::Secrets;

/// Where tokens are kept, and the secrets that each joins once it is known.
pub struct TokenStore {
    pub data_dir: PathBuf,
    pub secrets: Secrets,
}

/// It holds secrets, so it is not `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// In seconds since 1970; a little before `expires_at`.
    pub renew_at: Option<i64>,
    pub expires_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
}

impl Tokens {
    pub fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= now())
    }

    pub fn is_expired(&self) -> bool {
        self.expires_at.is_some_and(|time| time <= now())
    }
}

pub fn now() -> i64 {
    Timestamp::now().as_second()
}

#[derive(Clone)]
pub struct Entry {
    folder: PathBuf,
    name: String,
}

/// The right to change an entry, which one task of one process has at a time.
pub struct Locked {
    entry: Entry,
    _lock: File,
}

impl Entry {
    pub fn new(data_dir: &Path, name: String) -> Self {
        Self { folder: data_dir.join("tokens"), name }
    }

    pub fn read(&self) -> Result<Option<Tokens>> {
        self.load("json")
    }

    pub fn challenge(&self) -> Result<Option<Challenge>> {
        self.load("challenge")
    }

    /// A damaged file counts as none, so that signing in again mends it.
    fn load<T: DeserializeOwned>(&self, ending: &str) -> Result<Option<T>> {
        let path = self.path(ending);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => {
                let bytes = read.context(|| format!("cannot read {}", path.display()))?;
                Ok(serde_json::from_slice(&bytes).ok())
            }
        }
    }

    /// Waits for whoever else has it.
    pub fn lock(self) -> Result<Locked> {
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let file = create_private(&self.path("lock"))?;
            file.lock().map(|()| file)
        };
        let lock = lock().context(|| format!("cannot keep tokens in {}", self.folder.display()))?;
        Ok(Locked { entry: self, _lock: lock })
    }

    fn path(&self, ending: &str) -> PathBuf {
        self.folder.join(format!("{}.{ending}", self.name))
    }
}

impl Locked {
    pub fn write(&self, tokens: &Tokens) -> Result<()> {
        self.save("json", tokens)?;
        let is_met = |challenge: Challenge| {
            let is_asked = |scope| tokens.grant.iter().any(|grant| grant.scopes.contains(scope));
            challenge.scopes.iter().all(is_asked)
        };
        if self.entry.challenge()?.is_some_and(is_met) {
            fs::remove_file(self.entry.path("challenge"))?;
        }
        Ok(())
    }

    pub fn write_challenge(&self, challenge: &Challenge) -> Result<()> {
        self.save("challenge", challenge)
    }

    fn save(&self, ending: &str, content: &impl Serialize) -> Result<()> {
        let draft = self.entry.path("new");
        let path = self.entry.path(ending);
        let write = || {
            let mut file = create_private(&draft)?;
            file.write_all(&serde_json::to_vec(content)?)?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.entry.folder)?.sync_all()
        };
        write().context(|| format!("cannot write {}", path.display()))
    }
}

fn create_private(path: &Path) -> std::io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}
