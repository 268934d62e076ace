//! The data folder's memory of what agents could write, and of the copies that stand in for it.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::files::Input;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::os::mount_table::walk_outside_ctxfs;
use ctxfs_core::record::hex;

const FOLDER: &str = "accepted";
const LEDGER: &str = "ledger.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// Every host folder that an agent has been able to write. Canonical.
    pub folders: Vec<PathBuf>,
    /// By the path that the config gives. `None` stands for a file that was missing.
    pub files: BTreeMap<PathBuf, Option<Version>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Also the name of its copy.
    pub sha256: String,
    /// Where the path led.
    pub real: PathBuf,
}

impl Ledger {
    pub fn path(data_dir: &Path) -> PathBuf {
        data_dir.join(FOLDER).join(LEDGER)
    }

    pub fn read(data_dir: &Path) -> Result<Self> {
        let path = Self::path(data_dir);
        let read = match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(Into::into),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(Self::default())
            }
            Err(error) => Err(error),
        };
        read.context(|| format!("cannot read {}", path.display()))
    }

    /// The first folder on the way to `path` that an agent could write.
    pub fn entry(&self, path: &Path) -> Option<&Path> {
        if self.folders.is_empty() {
            return None;
        }
        let mut entry = None;
        // A walk that fails has still shown all that it passed.
        let _ = walk_outside_ctxfs(path, |at, rest| {
            entry = entry.or_else(|| self.folders.iter().find(|dir| is_inside(at, rest, dir)));
        });
        entry.map(PathBuf::as_path)
    }

    /// Whether an agent could have made or replaced what has this name in its canonical folder.
    pub fn could_replace(&self, name: &Path) -> bool {
        self.folders.iter().any(|folder| is_below(name, folder))
    }

    /// Where a folder's path leads. A symlink that an agent could have made must not lead out of
    /// what that agent could write.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let mut writable = Vec::new();
        let real = walk_outside_ctxfs(path, |at, _| {
            let around = self.folders.iter().filter(|folder| is_below(at, folder));
            writable.extend(around.filter(|_| at.is_symlink()).map(|to| (at.to_owned(), to)));
        })?;
        match writable.iter().find(|(_, folder)| !real.starts_with(folder)) {
            None => Ok(real),
            Some((link, folder)) => Err(Error::denied(format!(
                "the symlink {} leads out of {}, where an agent can change it; if you mean {}, \
                 name it by that path",
                link.display(),
                folder.display(),
                real.display()
            ))),
        }
    }

    /// Where a config or import really is. Its path is canonical, unless it passes a symlink that
    /// was accepted with it.
    pub fn real_path<'a>(&'a self, path: &'a Path) -> &'a Path {
        self.version(path).map_or(path, |version| &version.real)
    }

    /// `None` also for a file that was missing.
    pub fn version(&self, path: &Path) -> Option<&Version> {
        self.files.get(path)?.as_ref()
    }

    /// The same, once the config has moved from `from` to `to`, with any folders around it.
    pub fn moved(&self, from: &Path, to: &Path) -> Self {
        let pairs: Vec<_> = from.ancestors().zip(to.ancestors()).collect();
        let follow = |path: &PathBuf| {
            let (depth, rest, new) = (0..)
                .zip(&pairs)
                .find_map(|(depth, (old, new))| Some((depth, path.strip_prefix(old).ok()?, new)))?;
            let new: PathBuf = new.iter().chain(rest).collect();
            // What lies outside the project's own folder may have stayed behind.
            (depth <= 1 || !path.exists() && new.exists()).then_some(new)
        };
        let follow = |path: &PathBuf| follow(path).unwrap_or_else(|| path.clone());
        let file = |(path, version): (&PathBuf, &Option<Version>)| {
            (follow(path), version.clone().map(|it| Version { real: follow(&it.real), ..it }))
        };
        Self {
            folders: self.folders.iter().map(follow).collect(),
            files: self.files.iter().map(file).collect(),
        }
    }

    /// Puts `bytes` in force as the version of `path`, and gives the ledger that says so.
    pub fn accept(&self, path: &Path, bytes: &[u8], data_dir: &Path) -> Result<Self> {
        let input = Input { bytes: bytes.to_vec(), real: self.real_path(path).to_owned() };
        let mut new = self.clone();
        let version = input.version();
        let contents = [(version.sha256.clone(), input.bytes)].into();
        new.files.insert(path.to_owned(), Some(version));
        new.replace(self, &contents, data_dir)?;
        Ok(new)
    }

    /// Takes the place of `old`. `contents` has the new versions, by hash.
    pub fn replace(
        &self,
        old: &Self,
        contents: &BTreeMap<String, Vec<u8>>,
        data_dir: &Path,
    ) -> Result<()> {
        let folder = data_dir.join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        if Self::read(data_dir)? != *old {
            let why = "another command has just changed what is accepted; try again";
            return Err(Error::new(libc::EBUSY, why));
        }
        for (sha256, bytes) in contents {
            save(&folder, sha256, bytes)?;
        }
        let text = serde_json::to_vec_pretty(self);
        save(&folder, LEDGER, &text.map_err(|why| Error::invalid(why.to_string()))?)?;
        lock.sync_all()?;
        // The old copies stay for one more round: they may be in use, or be wanted back.
        let versions = self.files.values().chain(old.files.values()).flatten();
        let kept: HashSet<_> = versions.map(|version| &*version.sha256).chain([LEDGER]).collect();
        for entry in fs::read_dir(&folder)?.flatten() {
            if !kept.contains(&*entry.file_name().to_string_lossy()) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

impl Input {
    pub fn version(&self) -> Version {
        Version { sha256: hex(&Sha256::digest(&self.bytes)), real: self.real.clone() }
    }
}

impl Version {
    pub fn content(&self, data_dir: &Path) -> Result<Vec<u8>> {
        let path = data_dir.join(FOLDER).join(&self.sha256);
        let lost = |why| Error::io(format!("cannot read its copy {}: {why}", path.display()));
        fs::read(&path).map_err(lost)
    }
}

/// Each symlink on the way to `path`, with the path as it is spelt from there on.
pub fn symlinks_to(path: &Path) -> Vec<(PathBuf, PathBuf)> {
    let mut links = Vec::new();
    let _ = walk_outside_ctxfs(path, |at, rest| {
        links.extend(at.is_symlink().then(|| (at.to_owned(), join_as_spelt(at, rest))));
    });
    links
}

fn is_below(path: &Path, folder: &Path) -> bool {
    path != folder && path.starts_with(folder)
}

/// Passing through a real folder and out again, as `../other` does, is not entering it.
fn is_inside(at: &Path, rest: &Path, folder: &Path) -> bool {
    at.starts_with(folder) && (at.is_symlink() || join_as_spelt(at, rest).starts_with(folder))
}

fn join_as_spelt(start: &Path, rest: &Path) -> PathBuf {
    let mut path = start.to_owned();
    for step in rest.components() {
        match step {
            Component::ParentDir => _ = path.pop(),
            Component::CurDir => {}
            name => path.push(name),
        }
    }
    path
}

fn save(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(folder.join(name)).map_err(|failure| failure.error)?;
    Ok(())
}
