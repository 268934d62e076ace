//! Files that tools on the host run by themselves, and which of them a run has made or changed.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ctxfs_core::os::walk::{Step, walk};

/// Each is run, or names what to run, on entering or opening a folder or on a Git command.
const FILES: &str = ".envrc .mise.toml mise.toml .mise.local.toml mise.local.toml .dir-locals.el \
    .exrc .nvim.lua .nvimrc .lvimrc .mcp.json .pre-commit-config.yaml lefthook.yml .lefthook.yml \
    .devcontainer.json ctxfs.toml rust-toolchain.toml .cargo/config.toml .vscode/tasks.json \
    .vscode/settings.json .vscode/launch.json .vscode/mcp.json .zed/tasks.json .zed/settings.json \
    .cursor/mcp.json .cursor/hooks.json .claude/settings.json .claude/settings.local.json \
    .codex/config.toml .gemini/settings.json";
/// The same for all that they hold.
const FOLDERS: &str = ".husky .githooks .devcontainer .idea .run .claude/hooks";
/// How the names of Git's hooks begin.
const HOOKS: &str = "pre- post- prepare-commit-msg commit-msg update reference-transaction";

pub fn runs_by_itself(path: &Path) -> bool {
    let is_among =
        |path: &Path, names: &str| names.split_whitespace().any(|name| path.ends_with(name));
    is_among(path, FILES)
        || path.extension().is_some_and(|extension| extension == "code-workspace")
        || is_hook(path)
        || path.ancestors().any(|folder| is_among(folder, FOLDERS))
}

/// `core.hooksPath` may name any folder, and a bare repository has any name.
fn is_hook(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    !name.contains(&b'.')
        && HOOKS.split(' ').any(|start| name.starts_with(start.as_bytes()))
        && path.parent().and_then(Path::to_str).is_some_and(|it| it.ends_with("hooks"))
}

/// Each such file in some folders, with its inode and its change time.
pub struct Autoruns {
    folders: Vec<PathBuf>,
    /// Written through a server, for which a `.git` need not be read-only.
    served: Vec<PathBuf>,
    found: BTreeMap<PathBuf, (u64, i64, i64)>,
}

impl Autoruns {
    pub fn of(folders: Vec<PathBuf>, served: Vec<PathBuf>) -> Self {
        let mut found = BTreeMap::new();
        for folder in folders.iter().chain(&served).collect::<BTreeSet<_>>() {
            walk(folder, |path, kind| {
                let is_git = path.ends_with(".git");
                // Tools follow a symlink, to files of any name.
                let leads_on = kind.is_symlink() && is_settings_folder(path);
                let is_wanted =
                    is_git || leads_on || !kind.is_dir() && may_run(path) && runs_by_itself(path);
                if is_wanted && let Ok(it) = folder.join(path).symlink_metadata() {
                    let it = if kind.is_symlink() {
                        folder.join(path).metadata().unwrap_or(it)
                    } else {
                        it
                    };
                    // One that was there is read-only, so only the host's own Git has changed it.
                    let changed = if is_git { (0, 0) } else { (it.ctime(), it.ctime_nsec()) };
                    found.insert(folder.join(path), (it.ino(), changed.0, changed.1));
                }
                if is_git && served.contains(folder) {
                    let git = folder.join(path);
                    let hooks = git.join("hooks").read_dir().into_iter().flatten().flatten();
                    for file in hooks.map(|hook| hook.path()).chain([git.join("config")]) {
                        let stamp =
                            file.metadata().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()));
                        found.extend(stamp.map(|stamp| (file, stamp)));
                    }
                }
                if is_git { Step::Skip } else { Step::Enter }
            });
        }
        Self { folders, served, found }
    }

    /// Those that are new or changed by now.
    pub fn changes(self) -> Vec<PathBuf> {
        let now = Self::of(self.folders, self.served).found.into_iter();
        now.filter(|(path, stamp)| self.found.get(path) != Some(stamp))
            .map(|(path, _)| path)
            .collect()
    }
}

pub fn is_settings_folder(path: &Path) -> bool {
    let folders = FILES.split_whitespace().filter_map(|file| Some(file.split_once('/')?.0));
    folders.into_iter().any(|folder| path.ends_with(folder))
}

/// A quick look, since most files of a large folder are none.
fn may_run(path: &Path) -> bool {
    path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
        || is_hook(path)
        || path
            .extension()
            .is_some_and(|it| ["toml", "yml", "code-workspace"].iter().any(|known| it == *known))
}
