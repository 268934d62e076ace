//! Versions, as far as the agent's grants reach: those of a path come with the path.

use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use super::View;
use crate::trees::versions::FOLDER;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::node::read_only;
use ctxfs_core::policy::Access;
use ctxfs_core::wording::shown;
use ctxfs_store::{NewFile, Restoration, Space, Version, Wanted};

pub struct Versions<'a>(pub &'a View);

impl Versions<'_> {
    /// The versions of a path, and the last one of each path below it. Their paths are the view's.
    pub fn list(&self, given: &Path) -> Result<Vec<Version>> {
        let (space, within) = self.locate(given)?;
        let store = &self.0.files;
        let mut versions = store.versions(&space, &within)?;
        versions.extend(store.last_versions_below(&space, &within)?);
        versions.retain_mut(|version| {
            version.path = self.path_of(&space, &version.path);
            self.0.access(&version.path) >= Access::Read
        });
        for version in &versions {
            self.0
                .observer
                .mark(version.marks.name.when(!given.ends_with(&version.path)), &version.path);
        }
        if versions.is_empty() { Err(no_versions(given)) } else { Ok(versions) }
    }

    /// Gives each path that changed, with its new version unless it was removed.
    pub fn restore(
        &self,
        given: &Path,
        wanted: Wanted,
        exact: bool,
        person: Option<&str>,
    ) -> Result<Vec<(PathBuf, Option<u64>)>> {
        let store = &self.0.files;
        let by = self.0.actor.outside();
        let (space, changed) = self.restoring(given, wanted, exact, |space, what| {
            self.0.attempt("restore", &self.path_of(space, what.path), || {
                store.restore(&by, space, &Restoration { by: person, ..*what })
            })
        })?;
        let numbered = |path: PathBuf| {
            Ok((self.path_of(&space, &path), store.current_version(&space, &path)?))
        };
        changed.into_iter().map(numbered).collect()
    }

    /// Gives each path that would change, and whether it would be removed.
    pub fn preview_restore(
        &self,
        given: &Path,
        wanted: Wanted,
        exact: bool,
    ) -> Result<Vec<(PathBuf, bool)>> {
        let store = &self.0.files;
        let by = self.0.actor.outside();
        let (space, changed) = self.restoring(given, wanted, exact, |space, what| {
            store.preview_restore(&by, space, what)
        })?;
        Ok(changed
            .into_iter()
            .map(|(path, is_removed)| (self.path_of(&space, &path), is_removed))
            .collect())
    }

    fn restoring<T>(
        &self,
        given: &Path,
        wanted: Wanted,
        exact: bool,
        work: impl FnOnce(&Space, &Restoration) -> Result<Option<T>>,
    ) -> Result<(Space, T)> {
        // So that a refusal tells nothing of what the agent cannot see.
        self.list(given)?;
        let (space, path) = self.locate(given)?;
        self.0.check_writable(&self.path_of(&space, &path))?;
        let may_name = |within: &Path| {
            let path = self.path_of(&space, within);
            self.0.check_writable(path.parent().unwrap_or(&path))?;
            self.0.check_may_make(&path)
        };
        let is_visible =
            |within: &Path| self.0.access(&self.path_of(&space, within)) != Access::None;
        let cutoff = SystemTime::now().checked_sub(self.0.services.config.read().retention.max_age);
        let what = Restoration {
            path: &path,
            wanted,
            by: None,
            exact,
            may_name: &may_name,
            is_visible: &is_visible,
            cutoff,
        };
        let changed = work(&space, &what)?.ok_or_else(|| {
            let which = match wanted {
                Wanted::Number(number) => format!("no version {number}"),
                Wanted::At(_) => "no version from that time".to_owned(),
            };
            Error::new(
                libc::ENOENT,
                format!("{} has {which}; tools/ctx/versions lists those it has", named(given)),
            )
        })?;
        Ok((space, changed))
    }

    /// The space of a path in memory that need not exist any more, and the path within it.
    pub fn locate(&self, given: &Path) -> Result<(Space, PathBuf)> {
        let steps = self.0.relative(given)?.components();
        let path: PathBuf = steps.filter(|step| *step != Component::CurDir).collect();
        if !path.starts_with("memory")
            || path.starts_with(FOLDER)
            || path.iter().any(|name| name == "..")
        {
            return Err(Error::invalid(format!(
                "{} is not a plain path in memory; give one from the root, such as memory/notes.md",
                named(given)
            )));
        }
        self.0.admit(&path).map_err(|_| no_versions(given))?;
        self.0.files.locate(&self.0.actor.agent, &path)?.ok_or_else(|| no_versions(given))
    }

    /// Where a path within a space is in this view.
    pub fn path_of(&self, space: &Space, within: &Path) -> PathBuf {
        space.name.path_for(&self.0.actor.agent).iter().chain(within).collect()
    }

    /// The number of a file's present version, unless that was saved after `time`.
    pub fn current_unless_after(&self, path: &Path, time: SystemTime) -> Result<Option<u64>> {
        let Ok((space, within)) = self.locate(path) else { return Ok(None) };
        let store = &self.0.files;
        let Some(number) = store.current_version(&space, &within)? else { return Ok(None) };
        let version = store.version(&space, &within, number)?;
        Ok(version.filter(|version| version.saved <= time).map(|version| version.number))
    }

    /// Removes one file in memory and saves another, in one step.
    pub fn supersede(&self, old: Option<&Path>, new: Option<(&Path, &NewFile)>) -> Result<()> {
        let place = |path: &Path| {
            let is_read_only = |(space, _): (Space, _)| {
                self.0.access(&self.path_of(&space, "".as_ref())) == Access::Read
            };
            let allowed = self.0.check_may_make(path).map_err(|error| {
                if self.locate(path).is_ok_and(is_read_only) { read_only() } else { error }
            });
            allowed.context(|| format!("cannot write {}", path.display()))?;
            self.locate(path)
        };
        let folder = old.and_then(Path::parent);
        folder.map_or(Ok(()), |it| {
            self.0.check_writable(it).context(|| format!("cannot write {}", it.display()))
        })?;
        let Some(subject) = old.or(new.map(|(path, _)| path)) else { return Ok(()) };
        let (old, to) =
            (old.map(place).transpose()?, new.map(|(path, ..)| place(path)).transpose()?);
        let new = to.as_ref().zip(new).map(|(to, (_, file))| (to, file));
        self.0.attempt("change", subject, || {
            self.0.files.supersede(&self.0.actor.outside(), old.as_ref(), new)
        })
    }
}

fn no_versions(given: &Path) -> Error {
    let message = format!("{} has no versions; `ls {FOLDER}` shows what has", named(given));
    Error::new(libc::ENOENT, message)
}

fn named(path: &Path) -> String {
    shown(path.as_os_str().as_encoded_bytes())
}
