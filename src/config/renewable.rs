//! The secrets of a source that come from files and programs, and may change while it is in use.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::credentials::{secret_lines, token_after_scheme};
use super::files::read_text;
use super::secret_command::SecretCommand;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::secret::Secrets;

/// Clones share what has been read.
#[derive(Clone, Default)]
pub struct Renewable {
    /// Each with the text that stands for it in the settings: what a file held when they were made,
    /// or a placeholder for what a program will print.
    origins: Vec<(Origin, String)>,
    /// What each is now, as far as is known.
    latest: Arc<Mutex<Vec<String>>>,
    /// Held while programs run, so that a burst of calls runs each once.
    asking: Arc<tokio::sync::Mutex<()>>,
    is_doubted: Arc<AtomicBool>,
    secrets: Secrets,
}

#[derive(Clone, PartialEq)]
pub(super) enum Origin {
    File(PathBuf),
    Command(SecretCommand),
}

impl PartialEq for Renewable {
    fn eq(&self, other: &Self) -> bool {
        self.origins == other.origins
    }
}

impl Renewable {
    pub(super) fn new(origins: Vec<(Origin, String)>, secrets: &Secrets) -> Self {
        let latest = Mutex::new(origins.iter().map(|(_, value)| value.clone()).collect()).into();
        Self {
            origins,
            latest,
            asking: Arc::default(),
            is_doubted: Arc::default(),
            secrets: secrets.clone(),
        }
    }

    /// Each text in the settings that is out of date, with the one to use in its place.
    pub fn changes(&self) -> Vec<(String, String)> {
        let first = self.origins.iter().map(|(_, value)| value.clone());
        first.zip(self.latest.lock().clone()).filter(|(old, new)| old != new).collect()
    }

    /// A text from the settings, with each secret as it is now.
    pub fn current(&self, text: &str) -> String {
        self.changes().iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    }

    /// Runs the programs that have not given their secret yet. It comes before any use.
    pub async fn fetch(&self) -> Result<()> {
        if self.is_doubted.swap(false, Ordering::Relaxed) {
            self.renew().await;
        }
        for (index, (origin, placeholder)) in self.origins.iter().enumerate() {
            let Origin::Command(command) = origin else { continue };
            let _one_at_a_time = self.asking.lock().await;
            if self.latest.lock()[index] == *placeholder {
                self.keep(index, command.run().await?);
            }
        }
        Ok(())
    }

    /// Headers or variables, with each secret as it is now.
    pub async fn fill_in(&self, entries: &[(String, String)]) -> Result<Vec<(String, String)>> {
        self.fetch().await?;
        Ok(entries.iter().map(|(name, text)| (name.clone(), self.current(text))).collect())
    }

    /// Reads the files and runs the programs again. One that fails keeps its value.
    pub async fn renew(&self) {
        let before = self.latest.lock().clone();
        let _one_at_a_time = self.asking.lock().await;
        if *self.latest.lock() != before {
            return;
        }
        for (index, (origin, first)) in self.origins.iter().enumerate() {
            let value = match origin.clone() {
                Origin::Command(_) if before[index] == *first => continue,
                Origin::File(path) => ctxfs_core::blocking::run(move || read_secret(&path)).await,
                Origin::Command(command) => command.run().await,
            };
            value.into_iter().for_each(|value| self.keep(index, value));
        }
    }

    /// Has the next use renew them.
    pub fn doubt(&self) {
        self.is_doubted.store(true, Ordering::Relaxed);
    }

    fn keep(&self, index: usize, value: String) {
        self.register_secret(value.trim());
        self.latest.lock()[index] = value;
    }

    /// For a secret that was made from a new value.
    pub fn register_secret(&self, secret: &str) {
        let parts = [token_after_scheme(secret), secret.split_once(':').map(|it| it.1)];
        parts
            .into_iter()
            .flatten()
            .chain(secret_lines(secret))
            .chain([secret])
            .for_each(|part| self.secrets.add(part));
    }
}

pub(super) fn read_secret(path: &Path) -> Result<String> {
    let text = read_text(path).context(|| format!("cannot read {}", path.display()))?;
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("{} is empty; put the value in it", path.display())));
    }
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}
