//! The host's side of a checkout: a repository, a private clone of it, and the way back.

mod git;
mod withheld;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::git::Git;
pub use self::withheld::Withheld;
use ctxfs_core::error::{Context, Error, Result};

/// Runs confined, in the clone. Its head says what it takes and gives.
pub const GATHER: &str = include_str!("gather.sh");
/// It exits with this if it made a salvage commit.
pub const SALVAGED: u8 = 10;
/// It exits with this if there is work that no bundle can hold.
pub const PARTIAL: u8 = 11;
/// It adds this bit if there are files that Git ignores.
pub const IGNORED: u8 = 32;
const PUSH_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_BUNDLE_HEADER: u64 = 1 << 20;

/// The user's own, whose settings are trusted.
pub struct Repository {
    pub path: PathBuf,
}

/// A clone that no agent has had yet, so that git may still run in it.
pub struct FreshClone<'a> {
    path: &'a Path,
    /// The commit that it starts from.
    base: String,
}

/// A file as some commit has it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    path: PathBuf,
    object: String,
}

impl Repository {
    /// `path` is canonical.
    pub fn open(path: PathBuf) -> Result<Self> {
        let within = Git::new(&path, &["rev-parse", "--show-prefix"]).text()?;
        if !within.is_empty() {
            return Err(Error::invalid(
                "it is only a part of a repository, and a clone holds all of it; name the top \
                 folder",
            ));
        }
        Git::new(&path, &["rev-parse", "--verify", "HEAD^{commit}"])
            .run()
            .map_err(|_| Error::invalid("it has no commit yet; make one first"))?;
        Ok(Self { path })
    }

    /// Git has no branch `a/b` beside a branch `a`.
    pub fn check_can_have(&self, branch: &str) -> Result<()> {
        for (end, _) in branch.match_indices('/') {
            let other = &branch[..end];
            if Git::new(&self.path, &["show-ref", "--verify", &format!("refs/heads/{other}")])
                .run()
                .is_ok()
            {
                return Err(Error::invalid(format!(
                    "its branch `{other}` is in the way of the run's, {branch}; rename it"
                )));
            }
        }
        Ok(())
    }

    /// Where its settings are.
    pub fn git_folder(&self) -> Result<PathBuf> {
        let named = Git::new(&self.path, &["rev-parse", "--git-common-dir"]).bytes()?;
        Ok(self.path.join(OsStr::from_bytes(named.trim_ascii_end())).canonicalize()?)
    }

    /// Every folder in which its files are checked out.
    pub fn working_trees(&self) -> Result<Vec<PathBuf>> {
        let list = Git::new(&self.path, &["worktree", "list", "--porcelain"]).bytes()?;
        let named = list.split(|&byte| byte == b'\n').filter_map(|l| l.strip_prefix(b"worktree "));
        let trees = named.filter_map(|path| fs::canonicalize(OsStr::from_bytes(path)).ok());
        Ok(trees.chain([self.path.clone()]).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// Where `git push` would send the current branch.
    pub fn remote(&self) -> Result<String> {
        let ask = |words: &[&str]| Git::new(&self.path, words).text();
        let remotes = ask(&["remote"])?;
        let remotes: Vec<_> = remotes.lines().collect();
        let branch = ask(&["branch", "--show-current"])?;
        let of_branch = |key| format!("branch.{branch}.{key}");
        let keys = [of_branch("pushRemote"), "remote.pushDefault".into(), of_branch("remote")];
        let configured = keys.iter().filter_map(|key| ask(&["config", "--get", key]).ok());
        let only = remotes.first().filter(|_| remotes.len() == 1).map(ToString::to_string);
        let mut choices = configured.chain(["origin".to_owned()]).chain(only);
        choices.find(|name| remotes.contains(&name.as_str())).ok_or_else(|| {
            Error::invalid("it has no remote to push to; add `origin`, or leave out --push")
        })
    }

    /// Only what HEAD reaches is copied, through git's transport: no file is shared, and no
    /// remote, tag, hook or setting comes along.
    pub fn clone_to<'a>(
        &self,
        path: &'a Path,
        branch: &str,
        agent: &str,
    ) -> Result<FreshClone<'a>> {
        let format = Git::new(&self.path, &["rev-parse", "--show-object-format"]).text()?;
        let head = format!("refs/heads/{branch}");
        fs::create_dir(path)?;
        Git::plain(path, &["init", "--template=", "--object-format", &format, "-b", branch])
            .run()?;
        Git::new(path, &["-c", "core.logAllRefUpdates=false", "-c", "maintenance.auto=false"])
            .arg("fetch")
            .arg("--no-tags")
            .arg("--no-write-fetch-head")
            .arg("--update-shallow")
            .arg("--update-head-ok")
            .arg(&self.path)
            .arg(format!("HEAD:{head}"))
            .run()?;
        Git::plain(path, &["config", "user.name", agent]).run()?;
        Git::plain(path, &["config", "user.email", &format!("{agent}@ctxfs.invalid")]).run()?;
        for usual in [".git/hooks", ".git/info"] {
            fs::create_dir_all(path.join(usual))?;
        }
        Ok(FreshClone { path, base: Git::plain(path, &["rev-parse", "--verify", &head]).text()? })
    }

    /// Makes `branch`, which must be new, from an untrusted bundle. This is `git fetch` in its
    /// steps, since that checks the objects of a bundle only from Git 2.46 on. Gives its commit.
    pub fn receive(&self, bundle: &Path, branch: &str) -> Result<String> {
        let head = format!("refs/heads/{branch}");
        let (tip, pack) = open_bundle(bundle, &head).context(|| "cannot read the bundle")?;
        let git = |words: &[&str]| Git::new(&self.path, words);
        git(&["index-pack", "--stdin", "--fix-thin", "--strict"]).stdin(pack).run()?;
        git(&["rev-list", "--quiet", "--objects", &tip, "--not", "--all"]).run()?;
        git(&["update-ref", "-m", "ctxfs run", &head, &tip, ""]).run().map(|()| tip)
    }

    pub fn push(&self, remote: &str, branch: &str) -> Result<()> {
        Git::new(&self.path, &["push", "--no-follow-tags", "--recurse-submodules=no", "--", remote])
            .arg(format!("refs/heads/{branch}:refs/heads/{branch}"))
            .run_within(PUSH_TIMEOUT)
    }
}

/// The commit that `head` names, and the file from where its pack starts.
fn open_bundle(path: &Path, head: &str) -> Result<(String, File)> {
    let mut file = File::open(path)?;
    let mut tip = None;
    let mut length = 0;
    for line in BufReader::new((&file).take(MAX_BUNDLE_HEADER)).split(b'\n') {
        let line = line?;
        length += line.len() as u64 + 1;
        if line.is_empty() {
            break;
        }
        if let Some((id, name)) = String::from_utf8_lossy(&line).split_once(' ')
            && name == head
            && matches!(id.len(), 40 | 64)
            && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            tip = Some(id.to_owned());
        }
    }
    file.seek(SeekFrom::Start(length))?;
    Ok((tip.ok_or_else(|| Error::invalid("it lacks the run's branch"))?, file))
}

impl FreshClone<'_> {
    /// Every file of every commit.
    fn versions(&self) -> Result<BTreeSet<Version>> {
        let words = ["log", "--format=", "--raw", "-z", "-m", "--no-renames", "--no-abbrev"];
        let changes = Git::plain(self.path, &words).bytes()?;
        let mut fields = changes.split(|&byte| byte == 0);
        let mut versions = BTreeSet::new();
        while let (Some(change), Some(path)) = (fields.next(), fields.next()) {
            match String::from_utf8_lossy(change).split(' ').collect::<Vec<_>>()[..] {
                [_, _, _, _, "D"] => {}
                [_, _, _, object, _] => {
                    let path = OsStr::from_bytes(path).into();
                    versions.insert(Version { path, object: object.to_owned() });
                }
                _ => return Err(Error::io("cannot understand git's list of the files")),
            }
        }
        Ok(versions)
    }

    fn content(&self, version: &Version) -> Result<Vec<u8>> {
        Git::plain(self.path, &["cat-file", "blob", &version.object]).bytes()
    }

    /// The name that this content has, or would have, in the clone.
    fn object_of(&self, file: File) -> Result<String> {
        Git::plain(self.path, &["hash-object", "--stdin"]).stdin(file).text()
    }

    /// Writes its files, and gives the commit that it starts from.
    pub fn hand_over(self) -> Result<String> {
        Git::plain(self.path, &["read-tree", "--reset", "-u", "HEAD"]).run()?;
        Ok(self.base)
    }
}
