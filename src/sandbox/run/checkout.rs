//! `run --checkout`: a private clone as the workspace, and what becomes of the work in it.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::after::MAX_CHANGED;
use super::confined::{Ended, Event, Plan};
use crate::autorun::runs_by_itself;
use crate::checkout::{GATHER, IGNORED, PARTIAL, Repository, SALVAGED, Withheld};
use crate::confinement::{Access, Bind, Layout, Stdio};
use crate::held::checkout_folder;
use crate::removal::remove;
use crate::signals::Signals;
use ctxfs_config::Ledger;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::run::{CLONE, Kind, RunSummary};
use ctxfs_core::wording::shell_word;
use ctxfs_protocol::{Client, Project, variables};

const GATHER_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_PATH_BYTES: u64 = 64 << 10;
const MAX_COMPLAINT_BYTES: u64 = 2 << 10;

/// Dropping it never removes a clone that an agent may have had.
pub struct Checkout {
    client: Client,
    repository: Repository,
    remote: Option<String>,
    agent: String,
    run: String,
    branch: String,
    base: String,
    /// Holds the clone and, beyond the agent's reach, the bundle.
    folder: PathBuf,
    stage: Stage,
}

enum Stage {
    Unused,
    Given,
    Finished,
}

/// What [`GATHER`] found.
struct Gathered {
    changed: Vec<PathBuf>,
    has_commits: bool,
    has_ignored_files: bool,
    unfinished: Option<&'static str>,
}

impl Checkout {
    /// Makes the clone, as the plan's workspace.
    pub fn new(client: &Client, plan: &mut Plan, named: &Path, push: bool) -> Result<Self> {
        let project = &client.project;
        let config = project.load()?;
        let withheld = Withheld::new(&plan.agent, &config, &variables(&config), &project.data)?;
        let failing = || format!("cannot check out {}", named.display());
        let repository = open(project, named).context(failing)?;
        let agent = plan.agent.clone();
        let run = plan.name.to_string();
        let folder = checkout_folder(&project.data, &agent, &run);
        let mut checkout = Self {
            remote: push.then(|| repository.remote()).transpose().context(failing)?,
            branch: format!("ctxfs/{agent}/{run}"),
            base: String::new(),
            stage: Stage::Unused,
            client: client.clone(),
            repository,
            agent,
            run,
            folder,
        };
        checkout.repository.check_can_have(&checkout.branch).context(failing)?;
        project.make_data_dir()?;
        checkout.base = checkout.make_clone(&withheld).context(failing)?;
        plan.workspace = Some(checkout.clone_path());
        Ok(checkout)
    }

    fn make_clone(&self, withheld: &Withheld) -> Result<String> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        // Under this name no agent can be given it, should ctxfs be killed before the check.
        let path = self.folder.join("unchecked");
        let clone = self.repository.clone_to(&path, &self.branch, &self.agent)?;
        withheld.check(&clone, &self.repository.working_trees()?)?;
        let base = clone.hand_over()?;
        fs::rename(path, self.clone_path())?;
        Ok(base)
    }

    /// Comes before the agent starts. Git on the host will obey the repository's settings, so they
    /// must be out of the agent's reach.
    pub fn give(&mut self, layout: &Layout) -> Result<()> {
        let git = self.repository.git_folder()?;
        let reaches = |bind: &&Bind| {
            bind.access != Access::Read
                && [&git, &self.repository.path].iter().any(|path| path.starts_with(&bind.host))
                && git != bind.host.join(".git")
        };
        if let Some(bind) = layout.binds.iter().find(reaches) {
            return Err(Error::denied(format!(
                "cannot check out {}: the agent can write {}, and so choose what git runs there; \
                 take that folder out of `sandbox.write`",
                self.repository.path.display(),
                bind.host.display()
            )));
        }
        self.stage = Stage::Given;
        Ok(())
    }

    /// Whatever fails here, the work stays somewhere, and `summary` says where.
    pub fn finish(mut self, ended: &Ended, summary: &mut RunSummary) {
        let has_succeeded = ended.exit == 0 && ended.stop.is_none() && summary.unfinished.is_none();
        let mut notes = Vec::new();
        let mut is_needed = !has_succeeded;
        let unfinished = match self.gather() {
            Ok(Gathered { changed, has_commits, has_ignored_files, unfinished }) => {
                if has_ignored_files {
                    is_needed = true;
                    notes.push(format!(
                        "the run left files that Git ignores in {}",
                        quoted(&self.clone_path())
                    ));
                }
                let autoruns = changed.iter().filter(|path| runs_by_itself(path));
                summary.autoruns.extend(autoruns.map(|path| path.to_string_lossy().into_owned()));
                summary.changed = changed;
                let mut undelivered = None;
                if !has_commits {
                    notes.push("the run made no commits, so there is no branch".into());
                } else if has_succeeded {
                    undelivered = self.deliver(unfinished.is_none(), summary, &mut notes).err();
                } else {
                    notes.push(self.way_to_fetch());
                }
                undelivered.or(unfinished)
            }
            Err(error) => {
                _ = fs::remove_file(self.bundle());
                notes.push(format!("cannot collect the work: {error}"));
                Some("its work could not be collected from the clone")
            }
        };
        if is_needed || unfinished.is_some() {
            notes.push(self.way_to_clone());
        } else if let Err(error) = remove(&self.folder) {
            notes.push(error.to_string());
        }
        self.stage = Stage::Finished;
        if has_succeeded {
            summary.unfinished = unfinished.map(str::to_owned);
        }
        notes.iter().for_each(|note| self.client.reporter.warn(note));
        summary.notes.extend(notes);
    }

    /// The error is why the run is unfinished.
    fn deliver(
        &self,
        is_whole: bool,
        summary: &mut RunSummary,
        notes: &mut Vec<String>,
    ) -> Result<(), &'static str> {
        let branch = &self.branch;
        let repository = self.repository.path.display();
        let commit = self.repository.receive(&self.bundle(), branch).map_err(|error| {
            notes.push(format!("cannot make the branch {branch} in {repository}: {error}"));
            notes.push(self.way_to_fetch());
            "its commits could not be brought back"
        })?;
        (summary.branch, summary.commit) = (Some(branch.clone()), Some(commit));
        notes.push(format!("the work is on the branch {branch} of {repository}"));
        let Some(remote) = &self.remote else { return Ok(()) };
        if !is_whole {
            notes.push("it was not pushed, as the run is unfinished".into());
        } else if let Err(error) = self.repository.push(remote, branch) {
            notes.push(format!("cannot push it to {remote}: {error}"));
            return Err("its branch could not be pushed");
        } else {
            notes.push(format!("it was pushed to {remote}"));
        }
        Ok(())
    }

    /// Git obeys the clone's hooks and settings, so it runs as confined as the agent did.
    fn gather(&self) -> Result<Gathered> {
        let command = ["bash", "-s", &self.branch, &self.base, &self.run];
        let mut plan =
            Plan::new(Kind::Internal, self.agent.clone(), command.map(Into::into).into());
        plan.workspace = Some(self.clone_path());
        let signals = Signals::catch(&[Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM])?;
        let (input, mut script) = io::pipe()?;
        let (printed, out) = io::pipe()?;
        let (complaints, errors) = io::pipe()?;
        // Bash reads all of a group before it runs any, so no program can eat the script.
        let feeding =
            thread::spawn(move || script.write_all(format!("{{\n{GATHER}\n}}\n").as_bytes()));
        let bundle = File::create(self.bundle())?;
        let saving = thread::spawn(move || save(printed, bundle));
        let listening = thread::spawn(move || first_words(complaints));

        let stdio = Stdio::Pipes([input.into(), out.into(), errors.into()]);
        let mut helper = plan.request(&self.client)?.start(stdio)?;
        let event = helper.next(&[signals.as_fd()], Some(Instant::now() + GATHER_TIMEOUT))?;
        let cut_short = match event {
            Event::Ended => None,
            Event::Readable(_) => signals.take().map(|_| Some("it was interrupted"))?,
            Event::Deadline => Some("it took too long"),
        };
        if cut_short.is_some() {
            helper.sandbox.kill();
        }
        let ended = helper.end()?;
        let exit = ended.exit;
        let stop = ended.stop.clone();
        ended.conclude(RunSummary::default())?;
        if let Some(why) = cut_short.map(str::to_owned).or(stop.map(|stop| stop.why)) {
            return Err(Error::io(why));
        }
        let lost = || Error::io("its output was lost");
        feeding.join().map_err(|_| lost())??;
        let (changed, has_commits) = saving.join().map_err(|_| lost())??;
        let unfinished = match exit & !IGNORED {
            0 => None,
            SALVAGED => {
                Some("it left work that was not committed to its branch, now in a salvage commit")
            }
            PARTIAL => {
                Some("it left what no commit can hold, such as another repository or working tree")
            }
            _ => {
                let said = listening.join().unwrap_or_default();
                return Err(Error::io(format!("git in the sandbox exited {exit}: {said}")));
            }
        };
        if !has_commits {
            fs::remove_file(self.bundle())?;
        }
        Ok(Gathered { changed, has_commits, has_ignored_files: exit & IGNORED != 0, unfinished })
    }

    fn clone_path(&self) -> PathBuf {
        self.folder.join(CLONE)
    }

    fn bundle(&self) -> PathBuf {
        self.folder.join("work.bundle")
    }

    fn way_to_fetch(&self) -> String {
        let repository = quoted(&self.repository.path);
        let bundle = quoted(&self.bundle());
        format!(
            "to get the work: git -C {repository} -c fetch.fsckObjects=true fetch {bundle} {0}:{0}",
            self.branch
        )
    }

    fn way_to_clone(&self) -> String {
        format!(
            "the clone is kept. Run git in it only confined: ctxfs run --agent {} --workspace {}",
            self.agent,
            quoted(&self.clone_path())
        )
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        match self.stage {
            Stage::Unused => _ = remove(&self.folder),
            Stage::Given => self.client.reporter.warn(&self.way_to_clone()),
            Stage::Finished => {}
        }
    }
}

fn open(project: &Project, named: &Path) -> Result<Repository> {
    if named.to_string_lossy().contains("://") {
        return Err(Error::invalid("it is not a folder; clone it first, and name that clone"));
    }
    let path = Ledger::read(&project.data)?.resolve(named)?;
    if path.starts_with(&project.data) {
        return Err(Error::denied(
            "it lies in the data folder, where an agent may have written what git would run; to go \
             on in a kept clone, name it with --workspace",
        ));
    }
    Repository::open(path)
}

/// Gives the changed paths, and whether a bundle followed them.
fn save(printed: PipeReader, mut bundle: File) -> io::Result<(Vec<PathBuf>, bool)> {
    let mut printed = BufReader::new(printed);
    let mut changed = Vec::new();
    loop {
        let mut path = Vec::new();
        (&mut printed).take(MAX_PATH_BYTES).read_until(0, &mut path)?;
        let Some(path @ [_, ..]) = path.strip_suffix(&[0]) else { break };
        if changed.len() < MAX_CHANGED {
            changed.push(OsStr::from_bytes(path).into());
        }
    }
    Ok((changed, io::copy(&mut printed, &mut bundle)? > 0))
}

fn first_words(mut complaints: PipeReader) -> String {
    let mut said = Vec::new();
    _ = (&mut complaints).take(MAX_COMPLAINT_BYTES).read_to_end(&mut said);
    _ = io::copy(&mut complaints, &mut io::sink());
    String::from_utf8_lossy(&said).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// As one word for a shell.
fn quoted(path: &Path) -> String {
    shell_word(&path.to_string_lossy()).into_owned()
}
