//! What an agent tried and did not find, and which of that is worth a record.

use std::path::{Path, PathBuf};

use ctxfs_core::record::{self, Missing, Record, RecordPath};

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
    pub(super) fn is_notable(&self) -> bool {
        !self.is_routine() && !self.is_overlong()
    }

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

    pub(super) fn record(&self) -> Record {
        let (path, what, name) = match self {
            Self::Path(path) => (Some(RecordPath::new(path)), Missing::Path, None),
            Self::Flag { action, flag } => {
                (Some(RecordPath::new(action)), Missing::Flag, Some(flag))
            }
            Self::Command(name) => (None, Missing::Command, Some(name)),
        };
        Record::Miss(record::Miss { path, what, name: name.cloned() })
    }
}
