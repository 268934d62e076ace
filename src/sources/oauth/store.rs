//! The token store: a private file for each grant, which every process of a data folder shares.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};

/// It holds secrets, so it is not `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// In seconds since 1970; a little before `expires_at`.
    pub renew_at: Option<i64>,
    pub expires_at: Option<i64>,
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

    /// A damaged file counts as none, so that signing in again mends it.
    pub fn read(&self) -> Result<Option<Tokens>> {
        let path = self.path("json");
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
        let (draft, path) = (self.entry.path("new"), self.entry.path("json"));
        let write = || {
            let mut file = create_private(&draft)?;
            file.write_all(&serde_json::to_vec(tokens)?)?;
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
