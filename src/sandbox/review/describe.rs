//! A run's changes as a person is shown them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Review;
use super::change::{Change, Layers, Standing, as_text};
use super::tree::{Stamp, Tree};
use ctxfs_config::Ledger;
use ctxfs_core::diff;
use ctxfs_core::error::Result;
use ctxfs_core::wording::bytes_as_text;
use ctxfs_protocol::{
    Content, Difference, Entry, EntryKind, FileChange, MAX_LISTED_CHANGES, Obstacle,
};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_HUNKS_BYTES: usize = 256 << 10;
const MAX_TOTAL_BYTES: usize = 4 << 20;
/// After this, a diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Describer<'a> {
    layers: &'a Layers,
    /// Within the folder.
    config_files: Vec<PathBuf>,
}

impl Review {
    /// The changes that wait, or those at and below `paths`. `mask` gets the text of each file.
    pub fn diff(&self, paths: &[String], mask: impl Fn(&str) -> String) -> Result<Difference> {
        let layers = self.layers()?;
        let changes = self.so_far(&layers)?;
        let named = self.select(&changes, paths)?;
        let describer = self.describer(&layers)?;
        let deadline = Instant::now() + PATIENCE;
        let mut room = MAX_TOTAL_BYTES;
        let mut difference = Difference {
            folder: self.origin.folder.clone(),
            copies: self.upper(),
            ..Difference::default()
        };
        for (change, _) in changes.iter().zip(named).filter(|(it, named)| *named && !it.is_applied)
        {
            if difference.changes.len() == MAX_LISTED_CHANGES {
                difference.unlisted += 1;
                continue;
            }
            let (obstacle, now) = match change.standing(&layers) {
                Ok((Standing::Blocked(obstacle), now)) => (Some(obstacle), now),
                Ok((_, now)) => (None, now),
                Err(error) => (Some(Obstacle::Failed(error.to_string())), None),
            };
            let mut described = describer.outline(change, obstacle);
            let texts = || -> Result<_> {
                let old = text_of(&layers.host, &change.path, now)?;
                Ok((old, text_of(&layers.upper, &change.path, change.after)?))
            };
            let has_file =
                [now, change.after].iter().flatten().any(|it| it.kind == EntryKind::File);
            described.content = match has_file.then(|| (room > 0).then(texts)) {
                None => Content::Same,
                Some(None) => Content::LeftOut,
                Some(Some(Err(error))) => Content::Unreadable { why: error.to_string() },
                Some(Some(Ok((Ok(old), Ok(new))))) => hunks(&old, &new, &mask, deadline, &mut room),
                Some(Some(Ok((Err(content), _) | (_, Err(content))))) => {
                    let is_same = layers.host.has_content_of(&layers.upper, &change.path);
                    if is_same == Ok(true) { Content::Same } else { content }
                }
            };
            difference.changes.push(described);
        }
        Ok(difference)
    }

    pub(super) fn describer<'a>(&self, layers: &'a Layers) -> Result<Describer<'a>> {
        let ledger = Ledger::read(&self.data_dir)?;
        let all = ledger.files.keys().flat_map(|path| [&**path, ledger.real_path(path)]);
        let within = all.filter_map(|path| path.strip_prefix(&self.origin.folder).ok());
        Ok(Describer { layers, config_files: within.map(Into::into).collect() })
    }
}

impl Describer<'_> {
    /// All but its content.
    pub fn outline(&self, change: &Change, obstacle: Option<Obstacle>) -> FileChange {
        let Layers { host, upper } = self.layers;
        let entry = |tree: &Tree, it: Stamp| Entry {
            kind: it.kind,
            mode: it.permissions(),
            size: it.size,
            target: (it.kind == EntryKind::Symlink)
                .then(|| tree.target(&change.path).ok().map(|target| as_text(&target)))
                .flatten(),
        };
        let mut warnings = change.warnings(upper);
        if self.config_files.contains(&change.path) {
            let warning = "it is part of the config, and counts only after `ctxfs reload --accept`";
            warnings.push(warning.into());
        }
        FileChange {
            path: as_text(&change.path),
            kind: change.kind(),
            before: change.before.map(|it| entry(host, it)),
            after: change.after.map(|it| entry(upper, it)),
            obstacle,
            warnings,
            content: Content::LeftOut,
        }
    }
}

/// Empty for what is no file. The inner error is why it has no text to show.
fn text_of(tree: &Tree, path: &Path, stamp: Option<Stamp>) -> Result<Result<String, Content>> {
    let mut bytes = Vec::new();
    if stamp.is_some_and(|it| it.kind == EntryKind::File) {
        tree.file(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Ok(Err(Content::TooLarge));
    }
    // One stray byte must not hide what a script says, so only many make a file binary.
    let is_stray = |piece: std::str::Utf8Chunk| {
        piece.invalid().len() + piece.valid().bytes().filter(|&byte| byte == 0).count()
    };
    let strays: usize = bytes.utf8_chunks().map(is_stray).sum();
    if strays * 10 > bytes.len() {
        return Ok(Err(Content::Binary));
    }
    Ok(Ok(bytes_as_text(&bytes)))
}

fn hunks(
    old: &str,
    new: &str,
    mask: impl Fn(&str) -> String,
    deadline: Instant,
    room: &mut usize,
) -> Content {
    if old == new {
        return Content::Same;
    }
    let mut hunks = diff::hunks(&mask(old), &mask(new), deadline);
    let limit = MAX_HUNKS_BYTES.min(*room);
    let is_cut = hunks.len() > limit;
    *room -= hunks.len().min(limit);
    hunks.truncate(hunks.floor_char_boundary(limit));
    Content::Text { hunks, is_cut }
}
