//! What names a collection.

use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The variants are in the order in which they are embedded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Memory(Arc<str>),
    Shared(Arc<str>),
    /// A copy of a space that will be thrown away. `owner` tells whose copy it is.
    Copy {
        owner: u64,
        space: Arc<Key>,
    },
    /// `agent` is set where a source offers each agent its own actions.
    Tools {
        source: Arc<str>,
        agent: Option<Arc<str>>,
    },
    Knowledge(Arc<str>),
    History(Arc<str>),
}

impl Key {
    /// History grows with every step, so it is indexed only when asked for, and never embedded.
    pub(super) fn is_eager(&self) -> bool {
        !matches!(self, Self::History(_))
    }

    pub(super) fn tool_source(&self) -> Option<&str> {
        match self {
            Self::Tools { source, .. } => Some(source),
            _ => None,
        }
    }

    pub fn is_memory(&self) -> bool {
        matches!(self, Self::Memory(_) | Self::Shared(_) | Self::Copy { .. })
    }

    /// Actions are in memory anyway, and indexing them again is quick.
    pub(super) fn folder(&self) -> Option<PathBuf> {
        let (kind, name) = match self {
            Self::Memory(name) => ("memory", name),
            Self::Shared(name) => ("shared", name),
            Self::Knowledge(name) => ("knowledge", name),
            Self::History(name) => ("history", name),
            Self::Tools { .. } | Self::Copy { .. } => return None,
        };
        Some(Path::new(kind).join(&**name))
    }
}
