//! Carries a run's changes over to the host. Each arrives whole, and one that is there is passed
//! over, so this can be repeated after a crash.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, Gid, Mode, OFlags, RenameFlags, Uid, chownat, fchmod, mkdirat, openat, renameat,
    renameat_with, symlinkat, syncfs, unlinkat,
};
use rustix::io::Errno;
use rustix::process::geteuid;

use super::change::{Change, Layers, Standing, as_text, how_it_changed};
use super::tree::Stamp;
use super::{DRAFT, Review};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_protocol::{Applied, EntryKind, FileChange, Obstacle};

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

impl Review {
    /// All changes, or those at and below `paths`. With `force`, these replace the host's changes.
    /// `record` gets the number of changes that are about to be made, and none is if it fails.
    pub fn apply(
        &self,
        paths: &[String],
        force: bool,
        record: impl FnOnce(usize) -> Result<()>,
    ) -> Result<Applied> {
        let _alone = self.lock()?;
        let layers = self.layers()?;
        let mut changes = self.sealed(&layers)?;
        let named = self.select(&changes, paths)?;
        let chosen = with_their_folders(&changes, &named);
        let is_forced = |at: usize| force && named[at];
        let goes_ahead = |changes: &[Change], at: usize| match changes[at].standing(&layers) {
            Ok((Standing::Ready, _)) => true,
            Ok((Standing::Blocked(Obstacle::Conflict(_)), _)) => is_forced(at),
            _ => false,
        };
        record(chosen.iter().filter(|&&at| goes_ahead(&changes, at)).count())?;

        // A folder is emptied before it goes, and made before it is filled. Other removals come
        // last, as they may be the halves of renames.
        let (removals, others): (Vec<usize>, Vec<_>) =
            chosen.iter().partition(|&&at| changes[at].after.is_none());
        let replaced: HashSet<_> = others
            .iter()
            .map(|&at| &changes[at])
            .filter(|it| it.replaces_folder())
            .map(|it| &*it.path)
            .collect();
        let is_in_the_way =
            |&at: &usize| changes[at].path.ancestors().any(|it| replaced.contains(it));
        let (first, last): (Vec<_>, Vec<_>) = removals.into_iter().rev().partition(is_in_the_way);
        let is_blocked = |at: &usize| {
            !goes_ahead(&changes, *at)
                && !matches!(changes[*at].standing(&layers), Ok((Standing::Done, _)))
        };
        let mut refused: Vec<_> = others.iter().copied().filter(is_blocked).collect();
        let describer = self.describer(&layers)?;
        let mut outcomes = Vec::new();
        for at in first.into_iter().chain(others).chain(last) {
            // While the host still has what it replaces.
            let outline = describer.outline(&changes[at], None);
            let new_name = refused
                .iter()
                .map(|&other| &changes[other])
                .find(|it| changes[at].may_have_become(it));
            let outcome = match new_name.filter(|_| goes_ahead(&changes, at)) {
                Some(new) => Err(Error::io(format!(
                    "it may have been moved to {}, which was not applied; to delete it all the same, name it alone",
                    as_text(&new.path)
                ))),
                None => self.apply_one(&layers, &changes[at], is_forced(at)),
            };
            let obstacle =
                outcome.unwrap_or_else(|error| Some(Obstacle::Failed(error.to_string())));
            changes[at].is_applied = obstacle.is_none();
            refused.extend((obstacle.is_some() && changes[at].after.is_some()).then_some(at));
            outcomes.push((at, FileChange { obstacle, ..outline }));
        }
        // The run's copies must outlast a power cut until the host's do.
        syncfs(layers.host.folder(Path::new(""))?).context(|| "cannot save the changes")?;

        outcomes.sort_by_key(|(at, _)| *at);
        let mut report = Applied { folder: self.origin.folder.clone(), ..Applied::default() };
        outcomes.into_iter().for_each(|(_, change)| report.add(change));
        report.left = changes.iter().filter(|change| !change.is_applied).count();
        if report.left == 0 { self.remove() } else { self.save(&changes) }?;
        Ok(report)
    }

    fn apply_one(&self, layers: &Layers, change: &Change, force: bool) -> Result<Option<Obstacle>> {
        let now = match change.standing(layers)? {
            (Standing::Done, _) => return Ok(None),
            (Standing::Ready, now) => now,
            (Standing::Blocked(Obstacle::Conflict(_)), now) if force => now,
            (Standing::Blocked(obstacle), _) => return Ok(Some(obstacle)),
        };
        let folder = layers.host.folder(change.folder()).map_err(|error| match error.errno {
            libc::ENOENT | libc::ENOTDIR | libc::ELOOP => {
                error.reworded("the host has no real folder to put it in")
            }
            _ => error,
        })?;
        let name = change.path.file_name().ok_or(Error::plain(libc::EINVAL))?;
        let Some(after) = change.after else {
            return now.map_or(Ok(()), |now| remove(&folder, name, now)).map(|()| None);
        };
        if let Some(now) = now.filter(|now| now.is_folder() && after.is_folder()) {
            let mode = now.mode & !0o777 | after.permissions();
            fchmod(layers.host.folder(&change.path)?, Mode::from_raw_mode(mode))?;
            return Ok(None);
        }
        let draft = Draft::new(&folder, self.draft_name());
        draft.fill(layers, &change.path, after, now)?;
        // Copying may have taken long.
        let latest = layers.host.stamp(&change.path)?;
        if latest != now {
            let why = how_it_changed(now.is_some(), latest.is_some());
            return Ok(Some(Obstacle::Conflict(why.into())));
        }
        match now {
            Some(now) if now.is_folder() || after.is_folder() => remove(&folder, name, now)?,
            Some(_) => return Ok(renameat(&folder, &draft.name, &folder, name).map(|()| None)?),
            None => {}
        }
        match renameat_with(&folder, &draft.name, &folder, name, RenameFlags::NOREPLACE) {
            // NFS has no such flag.
            Err(Errno::INVAL) => renameat(&folder, &draft.name, &folder, name)?,
            other => other?,
        }
        Ok(None)
    }

    fn draft_name(&self) -> String {
        format!("{DRAFT}{}", self.run())
    }

    /// Removes what an `apply` that crashed may have left on the host.
    pub(super) fn clear_drafts(&self, changes: &[Change]) {
        // The host's folder may be gone.
        let Ok(layers) = self.layers() else { return };
        let folders: HashSet<_> = changes.iter().map(Change::folder).collect();
        for folder in folders.into_iter().flat_map(|path| layers.host.folder(path)) {
            drop(Draft::new(&folder, self.draft_name()));
        }
    }
}

/// The indices of the named changes that still wait, and of the new folders that they go in.
fn with_their_folders(changes: &[Change], named: &[bool]) -> Vec<usize> {
    let made =
        changes.iter().zip(named).filter(|(change, named)| **named && change.after.is_some());
    let needed: HashSet<&Path> = made.flat_map(|(change, _)| change.path.ancestors()).collect();
    let is_needed = |change: &Change| change.makes_folder() && needed.contains(&*change.path);
    let all = 0..changes.len();
    all.filter(|&at| !changes[at].is_applied && (named[at] || is_needed(&changes[at]))).collect()
}

fn remove(folder: &File, name: &OsStr, now: Stamp) -> Result<()> {
    let flags = if now.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    match unlinkat(folder, name, flags) {
        Err(Errno::NOTEMPTY) => Err(Error::io("the host's folder still holds files")),
        other => Ok(other?),
    }
}

/// A file, folder or symlink that is not yet under its name. It is removed when dropped.
struct Draft<'a> {
    folder: &'a File,
    name: PathBuf,
}

impl<'a> Draft<'a> {
    fn new(folder: &'a File, name: String) -> Self {
        Self { folder, name: name.into() }
    }

    fn clear(&self) {
        if unlinkat(self.folder, &self.name, AtFlags::empty()) == Err(Errno::ISDIR) {
            _ = unlinkat(self.folder, &self.name, AtFlags::REMOVEDIR);
        }
    }

    /// Root gives it to the workspace's owner, whom the agent stood in for.
    fn fill(&self, layers: &Layers, path: &Path, after: Stamp, now: Option<Stamp>) -> Result<()> {
        let Self { folder, name } = self;
        self.clear();
        let (uid, gid) = layers.host.stamp(Path::new(""))?.ok_or(Error::not_found())?.owner;
        let is_root = geteuid().is_root();
        let made: File = match after.kind {
            EntryKind::Symlink => {
                symlinkat(layers.upper.target(path)?, folder, name)?;
                if is_root {
                    let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
                    chownat(folder, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
                }
                return Ok(());
            }
            EntryKind::Folder => {
                mkdirat(folder, name, Mode::RWXU)?;
                openat(folder, name, FOLDER, Mode::empty())?.into()
            }
            EntryKind::File | EntryKind::Special => {
                let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(openat(folder, name, new, Mode::RUSR | Mode::WUSR)?);
                io::copy(&mut layers.upper.file(path)?, &mut file)?;
                file
            }
        };
        if is_root {
            fchown(&made, Some(uid), Some(gid))?;
        } else if let Some(now) = now {
            // It fails for a group that this user is not in, as it would for an editor.
            _ = fchown(&made, None, Some(now.owner.1));
        }
        // A folder keeps the setgid bit that it has from its parent.
        let inherited = Stamp::of(&made)?.mode & !0o777;
        Ok(fchmod(&made, Mode::from_raw_mode(inherited | after.permissions()))?)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        self.clear();
    }
}
