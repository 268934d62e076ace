//! Git on the host. It must never be pointed at a clone that an agent has had.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use ctxfs_core::error::{Context, Error, Result};

/// A caller that is itself a git hook has these, and they outrank the folder.
const REDIRECTING: [&str; 8] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_WORK_TREE",
];
const NEEDS_GIT: &str = "cannot run git, which --checkout needs";

pub struct Git(Command);

impl Git {
    pub fn new(folder: &Path, words: &[&str]) -> Self {
        let mut command = Command::new("git");
        command.arg("-C").arg(folder).args(["-c", "core.hooksPath=/dev/null"]).args(words);
        command.env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null());
        for name in REDIRECTING {
            command.env_remove(name);
        }
        Self(command)
    }

    /// Without the user's settings, such as filters that would decrypt or download files.
    pub fn plain(folder: &Path, words: &[&str]) -> Self {
        let mut git = Self::new(folder, words);
        git.0.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        git
    }

    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Self {
        self.0.arg(word);
        self
    }

    pub fn stdin(mut self, input: impl Into<Stdio>) -> Self {
        self.0.stdin(input);
        self
    }

    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let output = self.0.output().context(|| NEEDS_GIT)?;
        if output.status.success() { Ok(output.stdout) } else { Err(failure(&output.stderr)) }
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().to_owned())
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub fn run_within(mut self, limit: Duration) -> Result<()> {
        let mut errors = tempfile::tempfile()?;
        let began = Instant::now();
        self.0.stdout(Stdio::null()).stderr(errors.try_clone()?);
        let mut child = self.0.spawn().context(|| NEEDS_GIT)?;
        while child.try_wait()?.is_none() {
            if began.elapsed() > limit {
                child.kill()?;
                child.wait()?;
                return Err(Error::io(format!("git took over {} seconds", limit.as_secs())));
            }
            sleep(Duration::from_millis(10));
        }
        let mut said = Vec::new();
        errors.rewind()?;
        errors.read_to_end(&mut said)?;
        if child.wait()?.success() { Ok(()) } else { Err(failure(&said)) }
    }
}

fn failure(stderr: &[u8]) -> Error {
    let said = String::from_utf8_lossy(stderr);
    let lines = said.lines().filter(|line| !line.is_empty() && !line.starts_with("hint:"));
    Error::io(format!("git says: {}", lines.take(6).collect::<Vec<_>>().join(" ")))
}
