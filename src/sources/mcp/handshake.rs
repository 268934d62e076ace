//! The ways to open a session, and how that can fail.

use rmcp::model::ProtocolVersion;
use rmcp::service::ClientLifecycleMode;

use ctxfs_core::error::Error;

/// How a conversation opens.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub enum Handshake {
    /// `server/discover`, then `initialize` if the server does not know it.
    #[default]
    Probe,
    /// `initialize` alone, for servers that the probe upsets.
    Initialize,
}

impl Handshake {
    pub fn other(self) -> Self {
        match self {
            Self::Probe => Self::Initialize,
            Self::Initialize => Self::Probe,
        }
    }

    pub fn lifecycle(self) -> ClientLifecycleMode {
        match self {
            Self::Probe => ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::LATEST],
                legacy_version: None,
            },
            Self::Initialize => ClientLifecycleMode::Initialize,
        }
    }
}

pub enum OpenError {
    /// The other handshake might work.
    Rejected(Error),
    Fatal(Error),
}
