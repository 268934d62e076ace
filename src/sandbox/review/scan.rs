//! Reads an overlay's upper layer as a list of changes, each folder before what it holds.

use std::collections::BTreeSet;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, chmodat, fgetxattr};
use rustix::io::Errno;

use super::baseline::Baseline;
use super::change::{Change, Layers, SET_ID, how_it_changed};
use super::tree::{Stamp, Time, entries};
use super::{DRAFT, Origin};
use ctxfs_core::error::{Error, Result};
use ctxfs_protocol::{EntryKind, Obstacle};

const MAX_DEPTH: usize = 100;
const MAX_PATH_BYTES: usize = 3 << 10;
/// The daemon holds them all in memory.
const MAX_CHANGES: usize = 500_000;

/// What the host had at a path when the run began.
#[derive(Clone, Copy, PartialEq)]
enum Past {
    /// What it has now; for a folder, perhaps with other files in it.
    Same,
    Nothing,
    /// Something else, for all that is known.
    Other,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    path: &'a Path,
    before: Option<Stamp>,
    after: Option<Stamp>,
    past: Past,
    /// The run no longer saw what the host has in it.
    hides_host: bool,
}

struct Scan<'a> {
    layers: &'a Layers,
    baseline: &'a Baseline,
    began: Time,
    is_over: bool,
    changes: Vec<Change>,
}

/// If the run `is_over`, what it has made unreadable is opened to its owner.
pub fn scan(
    layers: &Layers,
    origin: &Origin,
    baseline: &Baseline,
    is_over: bool,
) -> Result<Vec<Change>> {
    let mut scan = Scan { layers, baseline, began: origin.began, is_over, changes: Vec::new() };
    let path = Path::new("");
    let before = layers.host.stamp(path)?;
    let is_same = before.is_some_and(|it| it.inode == origin.inode);
    let past = if is_same { Past::Same } else { Past::Other };
    let after = layers.upper.stamp(path)?;
    scan.enter(Place { path, before, after, past, hides_host: false })?;
    Ok(scan.changes)
}

impl Scan<'_> {
    fn enter(&mut self, mut folder: Place) -> Result<()> {
        let Layers { host, upper } = self.layers;
        let mut names = BTreeSet::new();
        if is_folder(folder.after) {
            let opened = upper.folder(folder.path)?;
            let mut value = [0];
            folder.hides_host |= match fgetxattr(&opened, "user.overlay.opaque", &mut value) {
                Err(Errno::NODATA) => false,
                other => other.map(|_| value == *b"y")?,
            };
            names.extend(entries(&opened)?.into_iter().map(|(name, _)| name));
        } else {
            folder.hides_host = true;
        }
        if folder.hides_host && is_folder(folder.before) {
            names.extend(entries(&host.folder(folder.path)?)?.into_iter().map(|(name, _)| name));
        }
        for name in names {
            let path = folder.path.join(name);
            let mut change = Change {
                path: path.clone(),
                before: None,
                after: None,
                obstacle: None,
                needs_folder: is_folder(folder.before) && is_folder(folder.after),
                is_applied: false,
            };
            let at = self.changes.len();
            let differs = self.visit(&path, folder, &mut change).unwrap_or_else(|error| {
                change.obstacle = Some(Obstacle::Withheld(format!("it cannot be read: {error}")));
                true
            });
            if self.changes.len() >= MAX_CHANGES {
                return Err(Error::invalid(format!("it has over {MAX_CHANGES} changes")));
            }
            if differs {
                self.changes.insert(at, change);
            }
        }
        Ok(())
    }

    /// Fills in `change`, and says whether it is one.
    fn visit(&mut self, path: &Path, folder: Place, change: &mut Change) -> Result<bool> {
        let Layers { host, upper } = self.layers;
        let after = upper.stamp(path)?.filter(|it| !it.is_whiteout);
        change.after = after;
        let before = host.stamp(path)?;
        change.before = before;
        if before.is_none() && after.is_none() {
            return Ok(false);
        }
        if let Some(closed) = after.filter(|it| it.permissions() != it.mode & 0o777)
            && self.is_over
        {
            chmodat(upper, path, Mode::from_raw_mode(closed.permissions()), AtFlags::empty())?;
        }
        if let Some(why) = self.why_withheld(path, before, after) {
            change.obstacle = Some(Obstacle::Withheld(why.into()));
            return Ok(true);
        }
        let past = self.past(path, before, folder);
        if is_folder(before) || is_folder(after) {
            self.enter(Place { path, before, after, past, hides_host: folder.hides_host })?;
        }
        let is_touched = before.is_some_and(|it| !it.is_older_than(self.began));
        let why = match past {
            Past::Nothing => before.map(|_| how_it_changed(false, true)),
            // Of two modes of a folder, the newer may be the host's.
            Past::Same => (is_touched && is_folder(after)).then(|| how_it_changed(true, true)),
            Past::Other if is_touched && !is_folder(before) => Some(how_it_changed(true, true)),
            Past::Other => Some("the host may have removed or replaced it since the run began"),
        };
        change.obstacle = why.map(|why| Obstacle::Conflict(why.into()));
        let had = before.map_or(0, |it| it.mode);
        let gains_set_id =
            after.is_some_and(|it| it.kind == EntryKind::File && it.mode & SET_ID & !had != 0);
        Ok(gains_set_id || !self.layers.agree(path, before, after))
    }

    fn past(&self, path: &Path, now: Option<Stamp>, folder: Place) -> Past {
        let has_same_names = folder.before.is_some_and(|it| it.is_older_than(self.began));
        let is_same_folder = |it: Stamp| {
            it.is_folder() && (has_same_names || self.baseline.inode_of(path) == Some(it.inode))
        };
        match now {
            _ if folder.past != Past::Same => folder.past,
            Some(it) if it.is_older_than(self.began) || is_same_folder(it) => Past::Same,
            None if has_same_names => Past::Nothing,
            _ if self.baseline.lacked(path) => Past::Nothing,
            _ => Past::Other,
        }
    }

    fn why_withheld(
        &self,
        path: &Path,
        before: Option<Stamp>,
        after: Option<Stamp>,
    ) -> Option<&'static str> {
        let name = path.file_name().unwrap_or_default();
        let Layers { host, upper } = self.layers;
        let holds =
            |name| [host, upper].iter().any(|it| matches!(it.stamp(&path.join(name)), Ok(Some(_))));
        // A `.git` file may name a repository of any name.
        let is_repository = (is_folder(before) || is_folder(after))
            && holds("HEAD")
            && (holds("objects") || holds("commondir"));
        if name.eq_ignore_ascii_case(".git") || is_repository {
            Some("Git on the host would run what a repository's own files tell it to")
        } else if after.is_some_and(|it| it.kind == EntryKind::Special) {
            Some("it is a pipe, a socket or a device")
        } else if path.iter().count() > MAX_DEPTH || path.as_os_str().len() > MAX_PATH_BYTES {
            Some("it lies too deep")
        } else {
            name.as_encoded_bytes().starts_with(DRAFT.as_bytes()).then_some("ctxfs uses that name")
        }
    }
}

fn is_folder(stamp: Option<Stamp>) -> bool {
    stamp.is_some_and(|it| it.is_folder())
}
