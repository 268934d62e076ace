//! How a source is doing, as plain data for `state/sources.json` and the control socket.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, Serializer};

use crate::error::Cause;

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
    Folder,
}

impl SourceKind {
    pub const fn name(self) -> &'static str {
        match self {
            Self::OpenApi => "openapi",
            Self::GraphQl => "graphql",
            Self::Mcp => "mcp",
            Self::Folder => "folder",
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

/// A document that could not be converted.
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
        };
        assert_eq!(
            json!(health).to_string(),
            r#"{"name":"api","kind":"graphql","state":"failed","actions":0,"error":"nobody is signed in"}"#
        );
    }
}
