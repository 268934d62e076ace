//! What has become of one task, kept in the data folder as lines of `EVENT RUN`.
//!
//! Whoever works on the task holds the lock on its journal. The task's own run shares that lock,
//! and notes that it is done, so neither depends on the batch's staying alive.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;

use ctxfs_core::error::{Context, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Started,
    Done,
    /// A batch has given it up.
    Failed,
}

impl Event {
    fn word(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Done => "done",
            Self::Failed => "failed",
        }
    }
}

pub struct Journal(File);

/// Each event with its run, the oldest first.
#[derive(Default)]
pub struct Entries(Vec<(Event, String)>);

impl Journal {
    /// `None` while another batch has it.
    pub fn claim(path: &Path) -> Result<Option<Self>> {
        let claim = || {
            let file = File::options().read(true).append(true).create(true).open(path)?;
            match file.try_lock() {
                Ok(()) => Ok(Some(Self(file))),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        claim().context(|| format!("cannot use {}", path.display()))
    }

    /// To be a run's stdin.
    pub fn share(&self) -> Result<File> {
        Ok(self.0.try_clone()?)
    }

    /// The run's side of [`Self::share`]. It leaves an empty stdin for the command.
    pub fn from_stdin() -> Result<Self> {
        let file = io::stdin().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        Ok(Self(file.into()))
    }

    pub fn note(&self, event: Event, run: &str) -> Result<()> {
        // The first newline ends a line that a full disk has cut short.
        let written = (&self.0).write_all(format!("\n{} {run}\n", event.word()).as_bytes());
        written.and_then(|()| self.0.sync_all()).context(|| "cannot note how the task stands")
    }

    pub fn entries(&self) -> Result<Entries> {
        (&self.0).rewind()?;
        Entries::read(&self.0)
    }
}

impl Entries {
    /// Without its lock.
    pub fn at(path: &Path) -> Result<Self> {
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            file => Self::read(&file.context(|| format!("cannot read {}", path.display()))?),
        }
    }

    fn read(mut file: &File) -> Result<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let entry = |line: &str| {
            let (word, run) = line.split_once(' ')?;
            let mut events = [Event::Started, Event::Done, Event::Failed].into_iter();
            Some((events.find(|event| event.word() == word)?, run.to_owned()))
        };
        Ok(Self(String::from_utf8_lossy(&bytes).lines().filter_map(entry).collect()))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The newest run with that event, leaving out the first `known` entries.
    pub fn run_with(&self, event: Event, known: usize) -> Option<&str> {
        self.0.iter().skip(known).rfind(|(it, _)| *it == event).map(|(_, run)| &**run)
    }
}
