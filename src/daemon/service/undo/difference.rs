//! The differences that a dry run shows, within bounds.

use std::time::{Duration, Instant};

use ctxfs_core::diff;
use ctxfs_core::node::Kind;
use ctxfs_core::past_run::UndoVerdict;
use ctxfs_core::secret::Secrets;
use ctxfs_protocol::Hunks;
use ctxfs_store::{PathState, PathUndo, Store};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_DIFF_BYTES: usize = 16 << 10;
/// Of all differences together, and of all that is read for them.
const MAX_SHOWN_BYTES: usize = 1 << 20;
const MAX_READ_BYTES: usize = 64 << 20;
/// After this, a difference is still true, but may be longer than it has to be.
const PATIENCE: Duration = Duration::from_millis(50);

pub struct Differences<'a> {
    store: &'a Store,
    secrets: &'a Secrets,
    shown: usize,
    read: usize,
}

impl<'a> Differences<'a> {
    pub fn new(store: &'a Store, secrets: &'a Secrets) -> Self {
        Self { store, secrets, shown: 0, read: 0 }
    }

    /// What the run changed, and what the undo would. A file that only moved has neither.
    pub fn of(&mut self, it: &PathUndo) -> (Option<Hunks>, Option<Hunks>) {
        if it.has_only_moved {
            return (None, None);
        }
        let done = self.between(it.before, it.after);
        let is_undone = it.verdict == UndoVerdict::Undone;
        (done, is_undone.then(|| self.between(it.present, it.before)).flatten())
    }

    fn between(&mut self, old: PathState, new: PathState) -> Option<Hunks> {
        let omitted = |why: &str| Some(Hunks { text: String::new(), omitted: Some(why.into()) });
        match (old, new) {
            (PathState::Unknown, _) | (_, PathState::Unknown) => return None,
            (PathState::Held { content: old, .. }, PathState::Held { content: new, .. })
                if old == new =>
            {
                return None;
            }
            _ => {}
        }
        let (old, new) = match self.text(old).and_then(|old| Ok((old, self.text(new)?))) {
            Ok((old, new)) if old == new => return None,
            Ok(texts) => texts,
            Err(why) => return omitted(&why),
        };
        let mut text = diff::hunks(&old, &new, Instant::now() + PATIENCE);
        let is_long = text.len() > MAX_DIFF_BYTES;
        if is_long {
            text.truncate(
                text[..text.floor_char_boundary(MAX_DIFF_BYTES)].rfind('\n').map_or(0, |at| at + 1),
            );
        }
        self.shown += text.len();
        Some(Hunks { text, omitted: is_long.then(|| "the rest is too long to show".into()) })
    }

    /// The error says why it cannot be shown.
    fn text(&mut self, state: PathState) -> Result<String, String> {
        let (kind, content) = match state {
            PathState::Held { kind: kind @ (Kind::File | Kind::Symlink), content, .. } => {
                (kind, content)
            }
            _ => return Ok(String::new()),
        };
        if self.shown >= MAX_SHOWN_BYTES || self.read >= MAX_READ_BYTES {
            return Err("there are too many differences to show them all".into());
        }
        let unreadable = |error| format!("it cannot be read: {error}");
        if kind == Kind::Symlink {
            let target = self.store.symlink_target(content.inode).map_err(unreadable)?;
            return Ok(self.secrets.mask(&format!("symlink to {}\n", target.display())));
        }
        if content.size > MAX_FILE_BYTES {
            return Err("it is too large to compare".into());
        }
        let mut bytes = vec![0; content.size as usize];
        self.store.read(content, 0, &mut bytes).map_err(unreadable)?;
        self.read += bytes.len();
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        Ok(self.secrets.mask(&text.ok_or("it is not text")?))
    }
}
