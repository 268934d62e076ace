//! What an agent tried and did not find, gathered so that recording it does not slow lookups.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Services, View};
use crate::record::Record;
use crate::store::Actor;

/// A name that is made within this time was only being checked.
const GATHER_FOR: Duration = Duration::from_secs(1);
const AGAIN_AFTER: Duration = Duration::from_secs(60);
/// Within [`AGAIN_AFTER`], so that a program that probes without end cannot flood the history.
const MAX_RECENT: usize = 200;
const MAX_NAME_BYTES: usize = 200;

const UNWATCHED: [&str; 3] = ["pad", "state", "history"];
/// A shell looks in these for every command.
const ON_THE_PATH: [&str; 2] = ["tools/ctx", "memory/procedures"];
/// What git, editors, interpreters and agent programs look for wherever they are started.
const PROBED_NAMES: &str = "HEAD 4913 AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md \
    GEMINI.md node_modules package.json tsconfig.json __pycache__ __init__.py pyproject.toml \
    pyvenv.cfg setup.cfg Cargo.toml go.mod glibc-hwcaps autorun.inf";
const PROBED_ENDINGS: [&str; 7] = ["~", "#", ".swp", ".tmp", ".lock", "-journal", "-wal"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Miss {
    /// From the mount's root. A hidden path is missed like any other.
    Path(PathBuf),
    Flag {
        action: String,
        flag: String,
    },
    Command(String),
}

impl Miss {
    fn is_routine(&self) -> bool {
        let Self::Path(path) = self else { return false };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        UNWATCHED.iter().any(|root| path.starts_with(root))
            || ON_THE_PATH.iter().any(|folder| path.parent() == Some(Path::new(folder)))
            || path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
            || PROBED_ENDINGS.iter().any(|ending| name.ends_with(ending))
            || PROBED_NAMES.split(' ').any(|probed| probed == name)
    }

    fn is_overlong(&self) -> bool {
        match self {
            Self::Flag { flag: name, .. } | Self::Command(name) => name.len() > MAX_NAME_BYTES,
            Self::Path(_) => false,
        }
    }

    fn record(&self) -> Record {
        match self {
            Self::Path(path) => Record::about("miss", path).with("what", "path"),
            Self::Flag { action, flag } => {
                Record::about("miss", action).with("what", "flag").with("name", &**flag)
            }
            Self::Command(name) => {
                Record::new("miss").with("what", "command").with("name", &**name)
            }
        }
    }
}

pub struct Misses {
    services: Arc<Services>,
    actor: Actor,
    noted: Mutex<Noted>,
}

#[derive(Default)]
struct Noted {
    recent: HashMap<Miss, Instant>,
    /// Oldest first.
    unrecorded: Vec<(Miss, Instant)>,
    is_flush_due: bool,
}

impl View {
    pub fn note_miss(&self, miss: Miss) {
        if !miss.is_routine() && !miss.is_overlong() {
            self.misses.note(miss);
        }
    }
}

impl Misses {
    pub fn new(services: Arc<Services>, actor: Actor) -> Arc<Self> {
        Arc::new(Self { services, actor, noted: Mutex::default() })
    }

    fn note(self: &Arc<Self>, miss: Miss) {
        let (mut noted, now) = (self.noted.lock(), Instant::now());
        let is_news = match noted.recent.get(&miss) {
            Some(time) => now - *time >= AGAIN_AFTER,
            None => noted.recent.len() < MAX_RECENT,
        };
        if is_news {
            noted.recent.insert(miss.clone(), now);
            noted.unrecorded.push((miss, now));
        }
        if !std::mem::replace(&mut noted.is_flush_due, true) {
            self.services.runtime.spawn(self.clone().flush_until_forgotten());
        }
    }

    /// The kernel looks a name up before it makes it.
    pub fn retract(&self, made: &Path) {
        let Noted { recent, unrecorded, .. } = &mut *self.noted.lock();
        let is_made = |(miss, _): &mut (Miss, _)| matches!(miss, Miss::Path(path) if path == made);
        for (miss, _) in unrecorded.extract_if(.., is_made) {
            recent.remove(&miss);
        }
    }

    async fn flush_until_forgotten(self: Arc<Self>) {
        loop {
            tokio::time::sleep(GATHER_FOR).await;
            let misses = self.clone();
            _ = tokio::task::spawn_blocking(move || misses.flush_older_than(GATHER_FOR)).await;
            let mut noted = self.noted.lock();
            noted.recent.retain(|_, time| time.elapsed() < AGAIN_AFTER);
            if noted.recent.is_empty() && noted.unrecorded.is_empty() {
                noted.is_flush_due = false;
                return;
            }
        }
    }

    pub fn flush(&self) {
        self.flush_older_than(Duration::ZERO);
        self.noted.lock().recent.clear();
    }

    fn flush_older_than(&self, age: Duration) {
        let mut noted = self.noted.lock();
        let ripe = noted.unrecorded.partition_point(|(_, time)| time.elapsed() >= age);
        let misses: Vec<_> = noted.unrecorded.drain(..ripe).collect();
        drop(noted);
        let records = misses.iter().map(|(miss, _)| miss.record());
        if ripe > 0
            && let Err(error) = self.services.store.record(&self.actor, records)
        {
            tracing::warn!("cannot record {ripe} misses: {error}");
        }
    }
}
