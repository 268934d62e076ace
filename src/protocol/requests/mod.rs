//! Every request, with the types of all that answers it.

mod approvals;
mod config;
mod console;
mod history;
mod past_runs;
mod provenance;
mod review;
mod runs;
mod status;
mod tokens;
mod undo;
mod views;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::approvals::*;
pub use self::config::*;
pub use self::console::*;
pub use self::history::*;
pub use self::past_runs::*;
pub use self::provenance::*;
pub use self::review::*;
pub use self::runs::*;
pub use self::status::*;
pub use self::tokens::*;
pub use self::undo::*;
pub use self::views::*;

/// The activity of every request that may apply a config.
pub const LOADING: &str = "Loading sources";

pub trait Request: Into<AnyRequest> {
    type Reply: Serialize + DeserializeOwned;
    /// What the daemon is doing, if the reply may take long.
    const ACTIVITY: Option<&str> = None;
}

/// A request whose reply is followed by items.
pub trait Streaming: Request {
    type Item: Serialize + DeserializeOwned;
    /// What the user is told if the daemon goes away before the last.
    const DISCONNECTED: &str = "the daemon has stopped";
}

/// A request after which the client sends messages too.
pub trait Duplex: Streaming {
    type Input: Serialize + DeserializeOwned;
}

macro_rules! any_request {
    ($($request:ident,)*) => {
        #[derive(Serialize, Deserialize)]
        pub enum AnyRequest {
            $($request(Box<$request>),)*
        }

        impl AnyRequest {
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$request(_) => stringify!($request),)*
                }
            }
        }

        $(impl From<$request> for AnyRequest {
            fn from(request: $request) -> Self {
                Self::$request(Box::new(request))
            }
        })*
    };
}

any_request! {
    GetStatus,
    Reload,
    RetrySource,
    SyncMirrors,
    BuildIndex,
    MountView,
    UnmountView,
    ListFolder,
    ReadFile,
    CallAction,
    Purge,
    StartRun,
    PresentLines,
    ListRuns,
    ShowRun,
    GetOutput,
    KillRun,
    DiffRun,
    ApplyRun,
    DiscardRun,
    UndoRun,
    ListApprovals,
    Decide,
    SendHeld,
    ListStanding,
    Revoke,
    ReadHistory,
    RankMisses,
    ExportTraces,
    GetHeads,
    VerifyHistory,
    ArchiveHistory,
    GetBlob,
    DropBlob,
    Redact,
    AnnounceConsole,
    SumRuns,
    ReadTimeline,
    OpenLink,
    CreateToken,
    ListTokens,
    RevokeToken,
    CheckToken,
    ListAgents,
    DescribeAgent,
    Inspect,
    SearchAs,
    ListVersions,
    ReadVersion,
    RestoreVersion,
    TrustFile,
    TrustLines,
    TraceText,
    SuggestPolicy,
    TestPolicy,
}
