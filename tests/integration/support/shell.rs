//! Lines of bash, run with a timeout, and assertions on what they gave.

use std::fmt::{self, Display};
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use super::comes_true;

pub(super) const TIMEOUT: Duration = Duration::from_secs(45);
pub(super) const FUNCTIONS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/support/functions.sh");

/// Where lines run, and with which variables. A line stops at its first failing command.
#[derive(Clone)]
pub struct Shell {
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
}

impl Shell {
    pub fn at(&self, dir: &Path) -> Self {
        Self { dir: dir.to_owned(), env: self.env.clone() }
    }

    pub fn spawn(&self, line: &str) -> Running {
        // Bash changes directory itself, so that a stuck mount cannot block the spawn. Signals
        // are reset because a test run in the background inherits an ignored SIGINT.
        let mut child = Command::new("env")
            .args(["--default-signal", "bash", "-e", "-o", "pipefail", "-c"])
            .arg(format!("source '{FUNCTIONS}'; cd '{}'\n{line}", self.dir.display()))
            .envs(self.env.iter().cloned())
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("bash starts");
        let streams =
            [collect(child.stdout.take().unwrap()), collect(child.stderr.take().unwrap())];
        Running { line: line.to_owned(), child, streams: Some(streams) }
    }
}

fn collect(mut stream: impl Read + Send + 'static) -> JoinHandle<String> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).ok();
        String::from_utf8_lossy(&bytes).into_owned()
    })
}

/// A line under way, in a process group of its own. Dropping it kills the group.
pub struct Running {
    line: String,
    child: Child,
    /// Stdout and stderr, until they are collected.
    streams: Option<[JoinHandle<String>; 2]>,
}

impl Running {
    /// As a terminal does, to the whole group.
    pub fn signal(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).ok();
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    #[track_caller]
    pub fn wait(self) -> Output {
        self.wait_at_most(TIMEOUT)
    }

    #[track_caller]
    pub fn wait_at_most(mut self, limit: Duration) -> Output {
        match self.finish(limit) {
            Some(output) => output,
            None => {
                panic!("still running, or its pipes still open, after {limit:?}: {}", self.line)
            }
        }
    }

    pub(super) fn finish(&mut self, limit: Duration) -> Option<Output> {
        let is_over =
            || !self.is_running() && self.streams.iter().flatten().all(JoinHandle::is_finished);
        comes_true(limit, is_over).then_some(())?;
        let status = self.child.wait().ok()?;
        let code = status.code().or(status.signal().map(|signal| 128 + signal))?;
        let [stdout, stderr] = self.streams.take()?.map(|stream| stream.join().unwrap_or_default());
        // Every test's first command says this, and one test is about it.
        let is_news = |line: &&str| line.starts_with("ctxfs: starting with an empty store");
        let started_empty_store = stderr.lines().any(|line| is_news(&line));
        let stderr = stderr.split_inclusive('\n').filter(|line| !is_news(line)).collect();
        Some(Output { line: self.line.clone(), code, stdout, stderr, started_empty_store })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.streams.is_some() {
            self.signal(Signal::KILL);
        }
    }
}

/// Assertions chain, and a failed one shows the line and all that it gave.
#[must_use = "assert something about it, if only `.ok()`"]
pub struct Output {
    line: String,
    /// As a shell reports it: 128 and up for a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub started_empty_store: bool,
}

impl Output {
    #[track_caller]
    fn expect(&self, holds: bool, expectation: fmt::Arguments) -> &Self {
        assert!(holds, "expected {expectation}\n{self}");
        self
    }

    #[track_caller]
    pub fn ok(&self) -> &Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        self.expect(self.code == code, format_args!("exit code {code}"))
    }

    /// Succeeded, and printed exactly this.
    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        self.ok().expect(self.stdout == text, format_args!("stdout to be {text:?}"))
    }

    #[track_caller]
    pub fn stdout_has(&self, text: &str) -> &Self {
        self.expect(self.stdout.contains(text), format_args!("{text:?} on stdout"))
    }

    #[track_caller]
    pub fn stderr_has(&self, text: &str) -> &Self {
        self.expect(self.stderr.contains(text), format_args!("{text:?} on stderr"))
    }

    #[track_caller]
    pub fn no_stdout(&self) -> &Self {
        self.expect(self.stdout.is_empty(), format_args!("nothing on stdout"))
    }

    #[track_caller]
    pub fn no_stderr(&self) -> &Self {
        self.expect(self.stderr.is_empty(), format_args!("nothing on stderr"))
    }

    /// On either stream.
    #[track_caller]
    pub fn mentions(&self, text: &str) -> &Self {
        self.expect(self.has(text), format_args!("a mention of {text:?}"))
    }

    #[track_caller]
    pub fn never_mentions(&self, text: &str) -> &Self {
        self.expect(!self.has(text), format_args!("no mention of {text:?}"))
    }

    /// Succeeded, and printed one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        let parsed = serde_json::from_str(&self.ok().stdout);
        self.expect(parsed.is_ok(), format_args!("JSON on stdout"));
        parsed.unwrap()
    }

    fn has(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

impl Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, code, stdout, stderr, .. } = self;
        write!(f, "$ {line}\n--- exit {code}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}
