//! The files that a source's credentials came from, which someone may renew while it is in use.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::files::read_text;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::secret::Secrets;

/// Clones share what has been read.
#[derive(Clone, Default)]
pub struct SecretFiles {
    /// Each with what it held when the settings were made.
    files: Vec<(PathBuf, String)>,
    /// What each holds now, as far as is known.
    latest: Arc<Mutex<Vec<String>>>,
    secrets: Secrets,
}

impl PartialEq for SecretFiles {
    fn eq(&self, other: &Self) -> bool {
        self.files == other.files
    }
}

impl SecretFiles {
    pub(super) fn new(files: Vec<(PathBuf, String)>, secrets: &Secrets) -> Self {
        let latest = Mutex::new(files.iter().map(|(_, value)| value.clone()).collect()).into();
        Self { files, latest, secrets: secrets.clone() }
    }

    /// Each value in the settings that is out of date, with the one to use in its place.
    pub fn changes(&self) -> Vec<(String, String)> {
        let first = self.files.iter().map(|(_, value)| value.clone());
        first.zip(self.latest.lock().clone()).filter(|(old, new)| old != new).collect()
    }

    /// Reads the files again. One that cannot be read keeps its value.
    pub async fn reread(&self) {
        for (index, (path, _)) in self.files.iter().enumerate() {
            let path = path.clone();
            if let Ok(value) = ctxfs_core::blocking::run(move || read_secret(&path)).await {
                self.register_secret(value.trim());
                self.latest.lock()[index] = value;
            }
        }
    }

    /// For a secret that was made from a new value.
    pub fn register_secret(&self, secret: &str) {
        let parts =
            [super::credentials::token_after_scheme(secret), secret.split_once(':').map(|it| it.1)];
        parts.into_iter().flatten().chain([secret]).for_each(|part| self.secrets.add(part));
    }
}

pub(super) fn read_secret(path: &Path) -> Result<String> {
    let text = read_text(path).context(|| format!("cannot read {}", path.display()))?;
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("{} is empty; put the value in it", path.display())));
    }
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}
