//! One path that a run has changed, and how it stands against the host now.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::tree::{Stamp, Tree};
use crate::autorun::{is_settings_folder, runs_by_itself};
use ctxfs_core::error::Result;
use ctxfs_core::wording::bytes_as_text;
use ctxfs_protocol::{ChangeKind, EntryKind, Obstacle};

pub const SET_ID: u32 = 0o6000;

/// The folder that was reviewed, and what the run laid over it.
pub struct Layers {
    pub host: Tree,
    pub upper: Tree,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// The host's, when the run had ended.
    pub before: Option<Stamp>,
    pub after: Option<Stamp>,
    /// What was known to be in the way by then.
    pub obstacle: Option<Obstacle>,
    /// The host had its folder, and the run has left that in place.
    pub needs_folder: bool,
    pub is_applied: bool,
}

pub enum Standing {
    /// The host has it.
    Done,
    Ready,
    Blocked(Obstacle),
}

impl Layers {
    /// Whether applying `after` would leave the host's `now` as it is.
    pub fn agree(&self, path: &Path, now: Option<Stamp>, after: Option<Stamp>) -> bool {
        let (Some(now), Some(after)) = (now, after) else { return now == after };
        now.kind == after.kind
            && now.permissions() == after.permissions()
            && match after.kind {
                EntryKind::Folder => true,
                EntryKind::Special => false,
                EntryKind::Symlink => {
                    self.host.target(path).is_ok_and(|it| self.upper.target(path) == Ok(it))
                }
                EntryKind::File => {
                    now.size == after.size
                        && self.host.has_content_of(&self.upper, path).unwrap_or(false)
                }
            }
    }
}

impl Change {
    pub fn kind(&self) -> ChangeKind {
        match (self.before, self.after) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Whether other changes can be applied only after it.
    pub fn makes_folder(&self) -> bool {
        self.after.is_some_and(|it| it.is_folder()) && !self.before.is_some_and(|it| it.is_folder())
    }

    pub fn replaces_folder(&self) -> bool {
        self.before.is_some_and(|it| it.is_folder()) && self.after.is_some_and(|it| !it.is_folder())
    }

    /// Whether this deletes a file whose content may live on in `other`. A run can edit what it
    /// moves, so any new name counts, but those in a `.git`.
    pub fn may_have_become(&self, other: &Self) -> bool {
        let (Some(old), None, Some(new)) = (self.before, self.after, other.after) else {
            return false;
        };
        let is_of_git = other.path.iter().any(|name| name == ".git");
        !old.is_folder() && !is_of_git && (other.before.is_none() || old.size == new.size)
    }

    /// Also gives what the host has at its path.
    pub fn standing(&self, layers: &Layers) -> Result<(Standing, Option<Stamp>)> {
        let now = layers.host.stamp(&self.path)?;
        let has_folder =
            || matches!(layers.host.stamp(self.folder()), Ok(Some(it)) if it.is_folder());
        let conflict = |why: &str| Standing::Blocked(Obstacle::Conflict(why.into()));
        let standing = match &self.obstacle {
            Some(withheld @ Obstacle::Withheld(_)) => Standing::Blocked(withheld.clone()),
            _ if self.needs_folder && now.is_none() && !has_folder() => {
                conflict("its folder was removed or replaced on the host")
            }
            _ if layers.agree(&self.path, now, self.after) => Standing::Done,
            Some(obstacle) => Standing::Blocked(obstacle.clone()),
            None if self.expects(now) => Standing::Ready,
            None => conflict(how_it_changed(self.before.is_some(), now.is_some())),
        };
        Ok((standing, now))
    }

    fn expects(&self, now: Option<Stamp>) -> bool {
        let stays_folder = self.after.is_some_and(|it| it.is_folder());
        match (self.before, now) {
            (None, now) => now.is_none(),
            // A file and a folder trade places in two steps, and a crash may have come between.
            (Some(before), None) => before.is_folder() != stays_folder,
            // Only an empty one is removed, so what it holds is judged by itself.
            (Some(before), Some(now)) if before.is_folder() && now.is_folder() => {
                before.inode == now.inode && (!stays_folder || before.mode == now.mode)
            }
            (Some(before), Some(now)) => before.is_still(&now),
        }
    }

    pub fn runs_by_itself(&self) -> bool {
        self.after.is_some_and(|after| {
            !after.is_folder() && runs_by_itself(&self.path)
                || after.kind == EntryKind::Symlink && is_settings_folder(&self.path)
        })
    }

    /// What a person should know before it is applied, and after.
    pub fn warnings(&self, upper: &Tree) -> Vec<String> {
        let Some(after) = self.after else { return Vec::new() };
        let leads_out = after.kind == EntryKind::Symlink
            && upper.target(&self.path).is_ok_and(|target| may_lead_out(self.folder(), &target));
        let had = self.before.map_or(0, |it| it.mode);
        let is_set_id = after.kind == EntryKind::File && (after.mode | had) & SET_ID != 0;
        [
            (self.runs_by_itself(), "tools on the host run it by themselves; read it first"),
            (leads_out, "it is a symlink that may lead out of the folder"),
            (is_set_id, "it is applied without a setuid or setgid bit"),
        ]
        .into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, warning)| warning.to_owned())
        .collect()
    }
}

pub fn how_it_changed(was_there: bool, is_there: bool) -> &'static str {
    match (was_there, is_there) {
        (false, _) => "it was made on the host since the run began",
        (_, false) => "it was removed on the host since the run began",
        _ => "it has changed on the host since the run began",
    }
}

/// A `..` after a name counts, as that name may be a symlink too.
fn may_lead_out(folder: &Path, target: &Path) -> bool {
    let is_up = |step: &Component| *step == Component::ParentDir;
    let steps = || target.components().filter(|step| *step != Component::CurDir);
    let climbs = steps().take_while(is_up).count();
    target.is_absolute()
        || climbs > folder.iter().count()
        || steps().skip(climbs).any(|it| is_up(&it))
}

pub fn as_text(path: &Path) -> String {
    bytes_as_text(path.as_os_str().as_bytes())
}

/// JSON takes only UTF-8, so any other path is kept as its bytes.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Kept {
        Text(PathBuf),
        Bytes(OsString),
    }

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(to),
            None => path.as_os_str().serialize(to),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        Ok(match Kept::deserialize(from)? {
            Kept::Text(path) => path,
            Kept::Bytes(bytes) => bytes.into(),
        })
    }
}
