//! A mirror's folder in the data folder: `files` as they are served, a list of their versions, and
//! `incoming`, where a refresh gathers what has changed.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use ctxfs_config::Origin;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::health::Synced;
use ctxfs_core::media::size;
use ctxfs_core::node::MAX_NAME_BYTES;
use ctxfs_core::os::prune;
use ctxfs_core::os::walk::{Step, walk};
use ctxfs_core::record::hex;
use ctxfs_core::secret::Secrets;
use ctxfs_net::http::without_secrets;

const FOLDER: &str = "mirrors";
const STATUS: &str = "status.json";
const MANIFEST: &str = "manifest.json";
const POLL: Duration = Duration::from_millis(50);
const MAX_PATH_BYTES: usize = 2048;

pub struct Copy {
    pub home: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Status {
    /// When the last refresh that succeeded began.
    pub synced: Option<Timestamp>,
    /// Why the last one failed.
    pub error: Option<String>,
    /// What the copy lacks: each path, and why.
    pub gaps: Vec<(String, String)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    /// It differs whenever the content does.
    pub version: String,
    pub size: u64,
    /// Whatever else its fetcher wants to know the next time.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub memo: serde_json::Value,
}

/// By path.
pub type Manifest = BTreeMap<String, Entry>;

/// A refresh under way.
pub struct Update {
    pub home: PathBuf,
    pub incoming: PathBuf,
    pub before: Manifest,
    pub gaps: Vec<(String, String)>,
    after: Manifest,
    bytes: u64,
    max_bytes: u64,
    began: Timestamp,
}

/// Removes the mirrors that the config no longer has.
pub fn drop_mirrors_of_others(data_dir: &Path, is_configured: impl Fn(&str) -> bool) {
    prune::folders(&data_dir.join(FOLDER), is_configured);
}

impl Copy {
    /// A copy of another origin is dropped. A new password makes it no other.
    pub fn open(data_dir: &Path, source: &str, origin: &Origin) -> Result<Self> {
        let public = |url: &str| url.parse().map_or(url.to_owned(), |url| without_secrets(&url));
        let identity = match origin {
            Origin::Git { url, reference, path } => {
                format!("git {} {reference:?} {path:?}", public(url))
            }
            Origin::Rclone { remote } => format!("rclone {remote}"),
            Origin::Web { url, .. } => format!("web {}", without_secrets(url)),
        };
        let name = hex(&Sha256::digest(identity)[..8]);
        let all = data_dir.join(FOLDER).join(source);
        prune::folders(&all, |other| other == name);
        let copy = Self { home: all.join(name) };
        if !copy.files().exists() {
            _ = fs::remove_file(copy.home.join(STATUS));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(copy.files())?;
        Ok(copy)
    }

    pub fn files(&self) -> PathBuf {
        self.home.join("files")
    }

    pub fn status(&self) -> Status {
        self.read(STATUS)
    }

    /// One refresh runs at a time, in whatever process, for as long as this is held.
    pub async fn await_turn(&self) -> Result<File> {
        let lock = File::create(self.home.join("lock"))?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(fs::TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
                Err(fs::TryLockError::Error(error)) => return Err(error.into()),
            }
        }
    }

    pub fn begin(&self, max_bytes: u64) -> Result<Update> {
        let incoming = self.home.join("incoming");
        _ = fs::remove_dir_all(&incoming);
        fs::create_dir(&incoming)?;
        let mut before: Manifest = self.read(MANIFEST);
        let files = self.files();
        before.retain(|path, _| files.join(path).symlink_metadata().is_ok());
        let (home, after, began) = (self.home.clone(), Manifest::new(), Timestamp::now());
        Ok(Update { home, incoming, before, gaps: Vec::new(), after, bytes: 0, max_bytes, began })
    }

    pub fn publish(&self, update: Update, secrets: &Secrets) -> Result<Synced> {
        let Update { incoming, before, after, gaps, began, .. } = update;
        let is_same = |path: &String| {
            before.get(path).map(|it| &it.version) == after.get(path).map(|it| &it.version)
        };
        let changed: Vec<_> = after.keys().filter(|path| !is_same(path)).collect();
        if let Some(path) =
            changed.iter().find(|path| incoming.join(path).symlink_metadata().is_err())
        {
            return Err(Error::io(format!("{path} was listed, but did not arrive")));
        }
        if after.len() != before.len() || !changed.is_empty() {
            // So that a crash leaves no file of one version listed as another, nor one that is empty.
            self.write(
                MANIFEST,
                &before.iter().filter(|(path, _)| is_same(path)).collect::<BTreeMap<_, _>>(),
            )?;
            rustix::fs::syncfs(File::open(&incoming)?)?;
        }
        let files = self.files();
        let removed = remove_unlisted(&files, &after)?;
        for path in &changed {
            let to = files.join(path);
            fs::create_dir_all(to.parent().unwrap_or(&files))?;
            fs::rename(incoming.join(path), to).context(|| format!("cannot save {path}"))?;
        }
        _ = fs::remove_dir_all(incoming);
        self.write(MANIFEST, &after)?;
        let gaps = gaps.into_iter().map(|(path, why)| (path, secrets.mask(&why))).collect();
        self.write(STATUS, &Status { synced: Some(began), error: None, gaps })?;
        Ok(Synced { files: after.len(), fetched: changed.len(), removed })
    }

    pub fn note_failure(&self, error: &Error) {
        _ = fs::remove_dir_all(self.home.join("incoming"));
        if let Err(why) =
            self.write(STATUS, &Status { error: Some(error.to_string()), ..self.status() })
        {
            tracing::warn!("cannot note that a refresh failed with \"{error}\": {why}");
        }
    }

    fn read<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        serde_json::from_slice(&fs::read(self.home.join(name)).unwrap_or_default())
            .unwrap_or_default()
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let draft = NamedTempFile::new_in(&self.home)?;
        fs::write(&draft, serde_json::to_vec(value).map_err(std::io::Error::from)?)?;
        draft.as_file().sync_data()?;
        draft.persist(self.home.join(name)).map(drop).map_err(|failed| failed.error.into())
    }
}

/// Also the folders that this leaves empty. Gives how many files went.
fn remove_unlisted(files: &Path, listed: &Manifest) -> Result<usize> {
    let mut folders = Vec::new();
    let mut unlisted = Vec::new();
    walk(files, |path, kind| {
        if kind.is_dir() {
            folders.push(files.join(path));
        } else if !path.to_str().is_some_and(|path| listed.contains_key(path)) {
            unlisted.push(files.join(path));
        }
        Step::Enter
    });
    unlisted.iter().try_for_each(fs::remove_file)?;
    folders.iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
    Ok(unlisted.len())
}

impl Update {
    /// Lists a file as part of the new copy. If it has to be fetched, this gives where to put it.
    pub fn add(&mut self, path: &str, entry: Entry) -> Result<Option<PathBuf>> {
        if let Some(why) = self.objection_to(path) {
            let path = if why == BAD_NAME { String::new() } else { path.to_owned() };
            self.gaps.push((path, format!("a file was not fetched, since {why}")));
            return Ok(None);
        }
        self.bytes = self.bytes.saturating_add(entry.size);
        self.check_size(self.bytes)?;
        let is_known = self.before.get(path).is_some_and(|known| known.version == entry.version);
        self.after.insert(path.to_owned(), entry);
        if is_known {
            return Ok(None);
        }
        let to = self.incoming.join(path);
        fs::create_dir_all(to.parent().unwrap_or(&self.incoming))?;
        Ok(Some(to))
    }

    /// For a file that was added, and cannot be had. The last good version stays.
    pub fn give_up(&mut self, path: &str, why: &str) {
        match self.before.get(path) {
            Some(old) => self.after.insert(path.to_owned(), old.clone()),
            None => self.after.remove(path),
        };
        self.gaps.push((path.to_owned(), format!("it was not fetched: {why}")));
    }

    pub fn version_of(&self, path: &str) -> Option<&String> {
        self.after.get(path).map(|it| &it.version)
    }

    pub fn is_empty(&self) -> bool {
        self.after.is_empty()
    }

    fn check_size(&self, bytes: u64) -> Result<()> {
        if bytes > self.max_bytes {
            let most = size(self.max_bytes);
            return Err(Error::new(
                libc::EFBIG,
                format!("its files hold over {most}; mirror less of it, or raise `max_size`"),
            ));
        }
        Ok(())
    }

    /// No file lies below another, so none is ever written through a symlink.
    fn objection_to(&self, path: &str) -> Option<&'static str> {
        let is_plain = |name: &str| {
            matches!(Path::new(name).components().next(), Some(Component::Normal(_)))
                && name.len() <= MAX_NAME_BYTES
                && !name.contains('\0')
        };
        if path.len() > MAX_PATH_BYTES || !path.split('/').all(is_plain) {
            return Some(BAD_NAME);
        }
        let below = format!("{path}/");
        let is_taken = self.after.contains_key(path)
            || path.match_indices('/').any(|(end, _)| self.after.contains_key(&path[..end]))
            || self
                .after
                .range(below.clone()..)
                .next()
                .is_some_and(|(other, _)| other.starts_with(&below));
        is_taken.then_some("another has its name")
    }
}

const BAD_NAME: &str = "its name is too long, or no file's";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_out_of_the_copy_or_through_another_file() {
        let data = tempfile::tempdir().unwrap();
        let copy = Copy::open(data.path(), "k", &Origin::Rclone { remote: "r:".into() }).unwrap();
        let mut update = copy.begin(100).unwrap();
        let mut is_taken = |path| update.add(path, Entry::default()).unwrap().is_some();
        assert!(is_taken("a/link") && is_taken("a/link.md"));
        for path in ["../x", "/x", "a/../../x", "a//x", "./x", "", "a/link/x", "a", "a/link"] {
            assert!(!is_taken(path), "{path}");
        }
        assert_eq!(update.gaps.len(), 9);
    }
}
