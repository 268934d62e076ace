//! What a memory was made from, and whether that still holds.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// One entry of a memory's `sources`, as it was at the save. The store keeps these as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Citation {
    /// From the mount's root. An agent's own memory is spelt `memory/agents/NAME`.
    pub path: String,
    pub noted: Noted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Noted {
    Sha256(String),
    /// It was no file that the writer could see.
    Missing {
        writer: String,
    },
    /// It had changed since the writer read it.
    Outdated,
    Unreadable,
    /// The file was saved before sources were noted.
    Nothing,
    /// It looks like a path, but is none in knowledge or memory.
    Foreign,
    /// The list could not be read. It has no path.
    Malformed,
}

/// A source, as a reader finds it now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// In the reader's view.
    pub path: PathBuf,
    pub state: SourceState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceState {
    Changed,
    Gone,
    Missing,
    Malformed,
    NotNoted,
    Unavailable,
    Fresh,
}

impl SourceState {
    /// If not, it is fresh, or nobody can tell.
    pub fn is_stale(self) -> bool {
        matches!(self, Self::Changed | Self::Gone | Self::Missing)
    }

    /// What follows the source's path in a sentence.
    pub fn words(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Gone => "is gone",
            Self::Missing => "is no file",
            Self::Malformed => "its `sources` are no list of up to 1000 paths",
            Self::NotNoted => "was not noted at the save",
            Self::Unavailable => "cannot be read now",
            Self::Fresh => "is as it was",
        }
    }
}
