//! How a source is doing, as plain data for `state/sources.json` and the control socket.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use crate::error::Cause;
use crate::wording::duration;

/// One entry of `state/sources.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Health {
    pub name: String,
    pub kind: SourceKind,
    pub state: SourceState,
    pub actions: usize,
    pub error: Option<String>,
    /// That of `error`. It is known only in the process that loaded the source.
    #[serde(skip)]
    pub cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unconverted: Vec<Unconverted>,
    /// Set for a mirror.
    #[serde(rename = "mirror", default, skip_serializing_if = "Option::is_none")]
    pub freshness: Option<Freshness>,
}

impl Health {
    pub fn is_refused(&self) -> bool {
        self.state == SourceState::Refused
    }
}

/// It is for showing. To decide anything, ask for the kind's `Capabilities`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceKind {
    OpenApi,
    GraphQl,
    Mcp,
    Commands,
    Folder,
    Git,
    Rclone,
    Web,
}

impl SourceKind {
    pub const fn name(self) -> &'static str {
        match self {
            Self::OpenApi => "openapi",
            Self::GraphQl => "graphql",
            Self::Mcp => "mcp",
            Self::Commands => "commands",
            Self::Folder => "folder",
            Self::Git => "git",
            Self::Rclone => "rclone",
            Self::Web => "web",
        }
    }
}

impl Display for SourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceState {
    Ok,
    Failed,
    /// It has neither loaded nor failed yet.
    Loading,
    /// Its server refuses its credential.
    Refused,
}

impl Display for SourceState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Loading => "loading",
            Self::Refused => "refused",
        })
    }
}

/// How old a mirror's copy is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Freshness {
    /// When its last good refresh began, if there has been one.
    pub synced: Option<Timestamp>,
    pub age_seconds: Option<u64>,
    /// Why the last refresh failed.
    pub failure: Option<String>,
}

impl Freshness {
    pub fn new(synced: Option<Timestamp>, failure: Option<String>) -> Self {
        let age = |time| Timestamp::now().duration_since(time).as_secs().max(0).cast_unsigned();
        Self { synced, age_seconds: synced.map(age), failure }
    }

    pub fn is_doubtful(&self) -> bool {
        self.synced.is_none() || self.failure.is_some()
    }
}

/// What follows the source's name in a sentence.
impl Display for Freshness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.age_seconds {
            Some(age) => {
                let age = Duration::from_secs(if age < 60 { age } else { age / 60 * 60 });
                write!(f, "is a copy from {} ago", duration(age))?;
            }
            None => f.write_str("has not been fetched yet")?,
        }
        self.failure.iter().try_for_each(|why| write!(f, "; its last refresh failed: {why}"))
    }
}

/// What a mirror's refresh did, in files.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Synced {
    pub files: usize,
    pub fetched: usize,
    pub removed: usize,
}

/// A file whose text is missing, in whole or in part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unconverted {
    /// From the mount's root.
    #[serde(serialize_with = "lossily")]
    pub path: PathBuf,
    pub cause: String,
}

fn lossily<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kinds_and_states_are_written_as_they_are_shown() {
        use SourceKind::*;
        for kind in [OpenApi, GraphQl, Mcp, Folder] {
            assert_eq!(json!(kind), kind.to_string());
        }
        for state in
            [SourceState::Ok, SourceState::Failed, SourceState::Loading, SourceState::Refused]
        {
            assert_eq!(json!(state), state.to_string());
        }
    }

    #[test]
    fn the_cause_is_not_written() {
        let health = Health {
            name: "api".into(),
            kind: SourceKind::GraphQl,
            state: SourceState::Failed,
            actions: 0,
            error: Some("nobody is signed in".into()),
            cause: Some(Cause::SignInRequired),
            unconverted: Vec::new(),
            freshness: None,
        };
        assert_eq!(
            json!(health).to_string(),
            r#"{"name":"api","kind":"graphql","state":"failed","actions":0,"error":"nobody is signed in"}"#
        );
    }
}
