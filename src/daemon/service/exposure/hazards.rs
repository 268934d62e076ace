//! What a folder must not hold, if an agent is to read or write it.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::knowledge;
use ctxfs_config::secret_names::is_env_file;
use ctxfs_config::{Config, Footprint, Input, Invocation, Ledger, Variables};
use ctxfs_core::encoding::decode_lossy;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::os::mount_table::{canonicalize_outside_ctxfs, ctxfs_points, walk_outside_ctxfs};
use ctxfs_core::os::walk::{Step, walk};
use ctxfs_core::policy::Policy;
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::is_among;

const ARGUMENT: &str = "an argument";
/// These programs' flags say where a server's code is, not what it works on.
const LAUNCHERS: &str = "uv poetry pipenv env npm pnpm yarn bun";
const CODE_FLAGS: &str = "--directory --project --prefix --dir --cwd --chdir -C";
const TARGETS: &str = "dst destination target";

pub struct Hazards<'a> {
    config: &'a Config,
    variables: &'a Variables,
    data_dir: &'a Path,
    pub footprint: Footprint,
    /// Every secret of the config. Finding them expands each source, so it waits for a folder.
    secrets: OnceLock<Secrets>,
    mounts: Vec<PathBuf>,
}

impl<'a> Hazards<'a> {
    pub fn of(config: &'a Config, variables: &'a Variables, data_dir: &'a Path) -> Result<Self> {
        let footprint = config.footprint(variables);
        let mounts = ctxfs_points()?;
        Ok(Self { config, variables, data_dir, footprint, secrets: OnceLock::new(), mounts })
    }

    /// `folder` is canonical. `server` is the source through which the agent reaches it, if any.
    pub fn check(
        &self,
        folder: &Path,
        writable: bool,
        policy: &Policy,
        server: Option<&str>,
    ) -> Result<()> {
        if self.data_dir.starts_with(folder) || folder.starts_with(self.data_dir) {
            return refuse(
                format!(
                    "it overlaps the data folder {}, which has every agent's memory",
                    self.data_dir.display()
                ),
                "move the data folder and name it with --data",
            );
        }
        if let Some(mount) = self.mounts.iter().find(|mount| mount.starts_with(folder)) {
            let why = format!("it holds the view mounted at {}", mount.display());
            return refuse(why, "end that view with `ctxfs unmount`");
        }
        if writable && env::current_exe().is_ok_and(|program| program.starts_with(folder)) {
            return refuse("it holds ctxfs itself".into(), "install ctxfs elsewhere");
        }
        if writable {
            check_git(folder)?;
        }
        self.check_config(folder, writable, policy, server)
    }

    fn check_env_files(&self, folder: &Path) -> Result<()> {
        let secrets = self.secrets.get_or_init(|| self.config.secrets(self.variables));
        let holds_secret = |file: &Path| {
            let bytes = Input::present(file).map(|input| input.bytes).unwrap_or_default();
            let text = decode_lossy(&bytes);
            secrets.mask(&text) != text
        };
        let mut found = (is_env_file(folder) && holds_secret(folder)).then(|| folder.to_owned());
        if !secrets.is_empty() {
            walk(folder, |path, kind| {
                let leads_in = || {
                    canonicalize_outside_ctxfs(&folder.join(path))
                        .is_ok_and(|real| real.starts_with(folder))
                };
                if !kind.is_dir()
                    && is_env_file(path)
                    && leads_in()
                    && holds_secret(&folder.join(path))
                {
                    found = Some(folder.join(path));
                    return Step::Stop;
                }
                if path.ends_with(".git") { Step::Skip } else { Step::Enter }
            });
        }
        found.map_or(Ok(()), |file| {
            refuse(format!("{} holds a secret of the config", file.display()), "move that file out")
        })
    }

    /// With a symlink replaced, the same command would find another config, and so another data
    /// folder, which knows nothing of this run.
    pub fn check_way_to_config(&self, folder: &Path, links: &[PathBuf]) -> Result<()> {
        links.iter().find(|link| link.starts_with(folder)).map_or(Ok(()), |link| {
            refuse(
                format!("it holds {}, a symlink on the way to the config", link.display()),
                &format!("name the config with --config {}", self.config.path.display()),
            )
        })
    }

    /// The part that another config can change.
    pub fn check_config(
        &self,
        folder: &Path,
        writable: bool,
        policy: &Policy,
        server: Option<&str>,
    ) -> Result<()> {
        let Footprint { secrets, authorities, models, programs, .. } = &self.footprint;
        if let Some(file) = secrets.iter().find(|file| reaches(folder, writable, file)) {
            let why = format!("it holds the secret file {}, or the way to it", file.display());
            return refuse(why, "move that file out");
        }
        for (file, key) in self.config.literal_credentials() {
            if reaches(folder, false, file) {
                return refuse(
                    format!("{} has a credential written out, at `{key}`", file.display()),
                    "put it in a variable and write ${NAME} there",
                );
            }
        }
        self.check_env_files(folder)?;
        let folders = Vec::from_iter(writable.then(|| folder.to_owned()));
        let ledger = Ledger { folders, ..Ledger::default() };
        for name in self.config.knowledge.keys() {
            let Ok(Some(path)) = self.config.knowledge_path(name, self.variables) else { continue };
            // A path that leads nowhere fails its own source, and shows nothing.
            if canonicalize_outside_ctxfs(&path).is_err() {
                continue;
            }
            let dir = ledger.resolve(&path)?;
            if let Some(hidden) = knowledge::hidden_part(name, &dir, folder, policy) {
                return refuse(
                    format!(
                        "it shows files of knowledge/{name} ({}) that {} is not granted: {hidden}",
                        dir.display(),
                        policy.agent()
                    ),
                    "grant all of that folder, move the hidden files out",
                );
            }
        }
        if !writable {
            return Ok(());
        }
        if let Some(file) = authorities.iter().find(|file| reaches(folder, true, file)) {
            let why = format!("it holds {}, which says what servers to trust", file.display());
            return refuse(why, "move that file out");
        }
        if let Some(dir) = models.iter().find(|dir| reaches(folder, true, dir)) {
            let why =
                format!("it holds {}, whose model ranks every agent's searches", dir.display());
            return refuse(why, "move that out");
        }
        for program in programs {
            let Some(advice) = &program.advice else { continue };
            let mut parts = parts_of(&program.command, self.variables);
            // What a server is given to work on is not its code.
            if program.source.as_deref().is_some_and(|own| Some(own) == server)
                || program.sandbox.is_some()
            {
                let given = folders_in(&program.command);
                parts.retain(|(part, path)| *part != ARGUMENT || !given.contains(path));
            }
            check_parts(folder, &parts, &program.title, advice)?;
        }
        Ok(())
    }
}

/// The sandbox makes the folder's own `.git` read-only, but cannot follow it elsewhere.
fn check_git(folder: &Path) -> Result<()> {
    if folder.iter().any(|name| name == ".git") {
        return refuse("Git on the host runs what .git tells it to".into(), "grant it read-only");
    }
    let Ok(pointer) = Input::present(&folder.join(".git")) else { return Ok(()) };
    let Some(target) = pointer.bytes.trim_ascii_end().strip_prefix(b"gitdir: ") else {
        return Ok(());
    };
    let target = folder.join(OsStr::from_bytes(target));
    if reaches(folder, true, &target) {
        let why = format!("it holds {}, the repository that its .git names", target.display());
        return refuse(why, "move that out, or make it the .git folder");
    }
    Ok(())
}

fn check_parts(folder: &Path, parts: &[(&str, PathBuf)], title: &str, advice: &str) -> Result<()> {
    let Some((part, path)) = parts.iter().find(|(_, path)| reaches(folder, true, path)) else {
        return Ok(());
    };
    let why = format!(
        "it holds {part} of {title} ({}), which runs outside the agent's sandbox and so would run what \
         the agent writes",
        path.display()
    );
    refuse(why, advice)
}

fn refuse(why: String, advice: &str) -> Result<()> {
    Err(Error::denied(format!("{why}; {advice}, or give the agent a folder without it")))
}

/// Whether `folder` lets an agent read what is at `path`, or else choose what is there.
fn reaches(folder: &Path, writable: bool, path: &Path) -> bool {
    let mut is_on_the_way = false;
    let real =
        walk_outside_ctxfs(path, |at, _| is_on_the_way |= at != folder && at.starts_with(folder));
    writable && is_on_the_way
        || real.is_ok_and(|real| real.starts_with(folder) && (writable || real.exists()))
}

fn is_folder(path: &Path) -> bool {
    canonicalize_outside_ctxfs(path).is_ok_and(|real| real.is_dir())
}

/// An argument may be `--script=FILE`, or a whole line for a shell.
fn is_break(c: char) -> bool {
    c.is_whitespace() || "=\"';".contains(c)
}

/// The folders that a command's arguments give it to work on.
pub fn folders_in(Invocation { command, cwd, .. }: &Invocation) -> Vec<PathBuf> {
    let program = command.first().and_then(|it| it.rsplit('/').next()).unwrap_or_default();
    let mut words = BTreeSet::new();
    for (at, pair) in command.windows(2).enumerate() {
        let before = &*pair[0];
        let argument = &*pair[1];
        let flag = argument.split_once('=').map_or(before, |(flag, _)| flag);
        if at < 4 && is_among(program, LAUNCHERS) && is_among(flag, CODE_FLAGS) {
            continue;
        }
        words.extend([argument].into_iter().chain(argument.split_once('=').map(|it| it.1)));
        // In a container's mounts, only the first path of each is the host's.
        let is_inside = |it: &&str| it.split_once('=').is_some_and(|it| is_among(it.0, TARGETS));
        let parts = argument.split([',', ' ']).filter(|part| !is_inside(part));
        let parts = parts.flat_map(|part| part.split(is_break));
        words.extend(parts.filter_map(|it| it.trim_start_matches("file://").split(':').next()));
    }
    let words = words.into_iter().map(|word| word.trim_start_matches("file://"));
    let paths: BTreeSet<_> = words.filter(|it| !it.is_empty()).map(|it| cwd.join(it)).collect();
    paths.into_iter().filter(|path| is_folder(path)).collect()
}

/// `app.server:main` is `app/server` to Python or Java.
fn module_path(word: &str) -> Option<PathBuf> {
    let module = word.split(':').next()?;
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    module.split('.').all(is_name).then(|| module.split('.').collect())
}

/// Every path that a command may take code from, whether or not anything is there yet.
fn parts_of(command: &Invocation, variables: &Variables) -> Vec<(&'static str, PathBuf)> {
    let Invocation { command, env, cwd } = command;
    let mut parts = Vec::new();
    let inherited = variables.get("PATH").filter(|_| env.iter().all(|(name, _)| name != "PATH"));
    let lists = env.iter().filter(|(name, _)| name.ends_with("PATH")).map(|(_, list)| list);
    let searched: Vec<_> =
        lists.chain(inherited).flat_map(env::split_paths).map(|dir| cwd.join(dir)).collect();
    match command.first() {
        Some(program) if program.contains('/') => parts.push(("the program", cwd.join(program))),
        Some(program) => {
            let found = searched.iter().map(|dir| dir.join(program));
            parts.extend(
                found
                    .filter(|file| file.is_symlink() || file.exists())
                    .map(|file| ("the program", file)),
            );
        }
        None => {}
    }
    parts.push(("the working folder", cwd.clone()));
    for argument in command.iter().skip(1) {
        let words = [&**argument].into_iter().chain(argument.split(is_break));
        parts.extend(words.map(|word| (ARGUMENT, cwd.join(word.trim_start_matches("file://")))));
    }
    let words = command.iter().skip(1).flat_map(|argument| argument.split(is_break));
    let modules = words.filter(|word| !cwd.join(word).exists()).filter_map(module_path);
    parts.extend(modules.map(|path| ("a module", cwd.join(path))));
    parts.extend(searched.into_iter().map(|dir| ("a folder on the search path", dir)));
    parts
}
