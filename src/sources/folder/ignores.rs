//! What git ignores in each folder, by `.gitignore` files and `.git/info/exclude`.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use super::path::{CONFINED, ServedPath, left_out};
use super::watches::Watches;
use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::Cache;
use ctxfs_core::os::mount_table::canonicalize_outside_ctxfs;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// How long the rules of a folder that cannot be watched are trusted.
const UNWATCHED_TTL: Duration = Duration::from_millis(500);

pub struct Ignores {
    watches: Arc<Watches>,
    /// By the folder's path. Locked while rules are read, so that none outlives a `forget`.
    known: Mutex<Cached>,
}

type Cached = HashMap<OsString, (Rules, Option<Instant>)>;

/// The rules for the names in one folder.
#[derive(Clone, Default)]
pub enum Rules {
    #[default]
    Nothing,
    /// The host's path of the folder, and the files that apply to it. The last to match decides.
    Matching(Arc<Path>, Arc<[Arc<Gitignore>]>),
    /// The folder is ignored itself, though someone still holds it.
    Everything,
    /// The source is this one file.
    AllBut(OsString),
}

impl Rules {
    pub fn ignore(&self, name: &OsStr, is_folder: bool) -> bool {
        match self {
            Self::Nothing => false,
            Self::Matching(folder, files) => is_ignored(files, &folder.join(name), is_folder),
            Self::Everything => true,
            Self::AllBut(only) => is_folder || name != only,
        }
    }
}

impl Ignores {
    pub fn new(watches: Arc<Watches>) -> Self {
        Self { watches, known: Mutex::default() }
    }

    pub fn rules(&self, folder: &Arc<ServedPath>) -> Result<Rules> {
        self.recall(&mut self.known.lock(), folder)
    }

    pub fn forget(&self) {
        self.known.lock().clear();
    }

    fn recall(&self, known: &mut Cached, folder: &Arc<ServedPath>) -> Result<Rules> {
        if let Some((rules, until)) = known.get(folder.path.as_os_str())
            && until.is_none_or(|until| Instant::now() < until)
        {
            return Ok(rules.clone());
        }
        let is_watched = self.watches.ensure(folder) == Cache::UntilAnnounced;
        let rules = self.read(known, folder)?;
        let until = (!is_watched).then(|| Instant::now() + UNWATCHED_TTL);
        known.insert(folder.path.clone().into(), (rules.clone(), until));
        Ok(rules)
    }

    fn read(&self, known: &mut Cached, folder: &Arc<ServedPath>) -> Result<Rules> {
        let path: PathBuf = folder.root.path.iter().chain(&folder.path).collect();
        let mut files = match &folder.parent {
            None => self.files_above(&path)?,
            Some(parent) => match self.recall(known, parent)? {
                Rules::Nothing => Vec::new(),
                Rules::Matching(_, files) if !is_ignored(&files, &path, true) => files.to_vec(),
                _ => return Ok(Rules::Everything),
            },
        };
        self.add_own(&mut files, &folder.pin().map_err(left_out)?, &path)?;
        Ok(if files.is_empty() {
            Rules::Nothing
        } else {
            Rules::Matching(path.into(), files.into())
        })
    }

    /// Those of the repository around the served folder. None apply if they ignore the folder
    /// itself, since the config asks for it by name.
    fn files_above(&self, top: &Path) -> Result<Vec<Arc<Gitignore>>> {
        let mut way = Vec::new();
        for path in top.ancestors() {
            let Some(folder) = open_folder(path)? else { break };
            let is_repository = has_git(&folder)?;
            way.push((path, folder));
            if !is_repository {
                continue;
            }
            let mut files = Vec::new();
            for ((path, folder), (inner, _)) in way.iter().skip(1).zip(&way).rev() {
                self.watches.ensure_for_rules(folder);
                self.add_own(&mut files, folder, path)?;
                if is_ignored(&files, inner, true) {
                    return Ok(Vec::new());
                }
            }
            return Ok(files);
        }
        Ok(Vec::new())
    }

    fn add_own(&self, files: &mut Vec<Arc<Gitignore>>, folder: &OwnedFd, at: &Path) -> Result<()> {
        if has_git(folder)? {
            // Another repository's rules end here.
            files.clear();
            files.extend(self.read_exclude(folder, at)?.and_then(|text| compile(at, &text)));
        }
        files.extend(read_text(folder, ".gitignore")?.and_then(|text| compile(at, &text)));
        Ok(())
    }

    fn read_exclude(&self, repository: &OwnedFd, at: &Path) -> Result<Option<String>> {
        // In a submodule or a linked worktree, `.git` is a file that names the real folder.
        let pointer = read_text(repository, ".git")?.unwrap_or_default();
        let mut path = at.join(pointer.strip_prefix("gitdir:").map_or(".git", str::trim));
        let Some(git) = open_folder(&path)? else { return Ok(None) };
        path.extend(read_text(&git, "commondir")?.as_deref().map(str::trim));
        let Some(info) = open_folder(&path.join("info"))? else {
            self.watches.ensure_for_rules(&git);
            return Ok(None);
        };
        self.watches.ensure_for_rules(&info);
        read_text(&info, "exclude")
    }
}

fn is_ignored(files: &[Arc<Gitignore>], path: &Path, is_folder: bool) -> bool {
    let mut matches = files.iter().rev().map(|file| file.matched(path, is_folder));
    matches.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
}

fn compile(folder: &Path, text: &str) -> Option<Arc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(folder);
    for line in text.lines() {
        // Git too passes over a pattern that makes no sense.
        _ = builder.add_line(None, &with_literal_braces(line));
    }
    let warn =
        |why: &_| tracing::warn!("cannot use the ignore rules of {}: {why}", folder.display());
    builder.build().inspect_err(warn).ok().filter(|file| !file.is_empty()).map(Arc::new)
}

/// Git knows no `{a,b}`, but the matcher does.
fn with_literal_braces(pattern: &str) -> String {
    let mut escaped = String::new();
    let mut rest = pattern;
    while let Some(letter) = rest.chars().next() {
        let length = match letter {
            '\\' => rest.ceil_char_boundary(2),
            // In a class, a backslash would be one more member.
            '[' => class_length(rest).unwrap_or(1),
            _ => letter.len_utf8(),
        };
        if matches!(letter, '{' | '}') {
            escaped.push('\\');
        }
        escaped += &rest[..length];
        rest = &rest[length..];
    }
    escaped
}

fn class_length(pattern: &str) -> Option<usize> {
    // The first member may be a `]`.
    let second = if pattern[1..].starts_with(['!', '^']) { 3 } else { 2 };
    Some(second + pattern.as_bytes().get(second..)?.iter().position(|&byte| byte == b']')? + 1)
}

fn has_git(folder: &OwnedFd) -> Result<bool> {
    Ok(open_in(folder, ".git", OFlags::PATH | OFlags::NOFOLLOW)?.is_some())
}

fn read_text(folder: &OwnedFd, name: &str) -> Result<Option<String>> {
    let file = open_in(folder, name, OFlags::NONBLOCK | OFlags::NOCTTY)?.map(File::from);
    let is_regular = |file: &File| file.metadata().is_ok_and(|about| about.is_file());
    let Some(file) = file.filter(is_regular) else { return Ok(None) };
    let mut bytes = Vec::new();
    // To follow only a part of the rules would serve what the rest leave out.
    if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        let why = format!("{name} is over 1 MiB; shorten it, or set `gitignore = false`");
        return Err(Error::new(libc::EFBIG, why));
    }
    Ok(decode_document(&bytes).map(Into::into))
}

fn open_in(folder: &OwnedFd, name: &str, flags: OFlags) -> Result<Option<OwnedFd>> {
    let confined = CONFINED | ResolveFlags::NO_XDEV;
    if_there(openat2(folder, name, flags | OFlags::CLOEXEC, Mode::empty(), confined))
}

fn open_folder(path: &Path) -> Result<Option<OwnedFd>> {
    let Ok(path) = canonicalize_outside_ctxfs(path) else { return Ok(None) };
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    if_there(openat2(rustix::fs::CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS))
}

/// A passing fault must not be remembered as "no rules".
fn if_there(opened: rustix::io::Result<OwnedFd>) -> Result<Option<OwnedFd>> {
    match opened.map_err(left_out) {
        Err(error) if error.is_not_found() => Ok(None),
        opened => opened.map(Some),
    }
}
