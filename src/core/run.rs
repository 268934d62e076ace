//! What the daemon and the command line both know of a run.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::marks::Marks;
use crate::record::Outcome;

/// As `timeout` exits.
pub const TIMED_OUT: u8 = 124;
/// For any other run that ctxfs ended, or does not count as done.
pub const CUT_SHORT: u8 = 125;

/// From asking a command to stop until it is killed.
pub const GRACE: Duration = Duration::from_secs(5);

/// Of a line of `exec` or `mcp`, unless it is given another.
pub const LINE_TIMEOUT: Duration = Duration::from_secs(120);

/// A run's clone is `checkouts/AGENT/RUN/clone` in the data folder.
pub const CHECKOUTS: &str = "checkouts";
pub const CLONE: &str = "clone";

/// It sorts by time, and is safe as the name of a file or a git branch.
pub fn new_name() -> Arc<str> {
    let now = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    format!("{now}-{:06x}", fastrand::u32(..1 << 24)).into()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Mode")]
pub enum Kind {
    /// `ctxfs run`
    Program,
    /// `ctxfs mcp`
    Server,
    /// `ctxfs exec`
    Line,
    /// The agent's `after` command.
    After,
    /// What ctxfs itself runs confined around a run, such as git. It is no run, and no ban applies.
    #[serde(rename = "chore")]
    Internal,
}

impl Kind {
    /// A loop around `ctxfs exec` would push out every other.
    pub fn has_episode(self) -> bool {
        matches!(self, Self::Program | Self::Server)
    }
}

/// What the model behind a run may have seen before the run began.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Past {
    #[default]
    Nothing,
    /// Another run's episode.
    Episode(Marks),
    /// All that its agent has seen in lines without a session, and through `ls`, `cat` and `call`.
    Lines,
    /// All that the runs with this name have seen.
    Conversation(String),
}

impl Past {
    pub fn new_conversation() -> Self {
        Self::Conversation(new_name().to_string())
    }
}

/// Time spent waiting for a person counts towards neither.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Timeouts {
    pub total: Option<Duration>,
    pub idle: Option<Duration>,
}

/// A program that is about to start in a sandbox.
#[derive(Serialize, Deserialize)]
pub struct Start {
    /// Its path, with symlinks as they were given.
    pub program: String,
    /// Its argument zero.
    pub called: String,
    pub args: Vec<String>,
    pub folder: String,
    /// The program that starts it.
    pub by: String,
}

/// Why ctxfs ends a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub cause: Cause,
    /// For people: it completes "the run was stopped: ".
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Timeout,
    Idle,
    Ban,
    Tokens,
    Cost,
    Kill,
}

impl Cause {
    pub fn exit(self) -> u8 {
        match self {
            Self::Timeout | Self::Idle => TIMED_OUT,
            Self::Ban | Self::Tokens | Self::Cost | Self::Kill => CUT_SHORT,
        }
    }

    pub fn outcome(self) -> Outcome {
        match self {
            Self::Timeout => Outcome::Timeout,
            Self::Idle => Outcome::Idle,
            Self::Ban => Outcome::Banned,
            Self::Tokens => Outcome::MaxTokens,
            Self::Cost => Outcome::MaxCost,
            Self::Kill => Outcome::Killed,
        }
    }
}

/// What the command line has learnt by the end of a run.
#[derive(Default, Serialize, Deserialize)]
pub struct RunSummary {
    /// Within the workspace.
    pub changed: Vec<PathBuf>,
    /// The new or changed files that tools on the host run by themselves.
    pub autoruns: Vec<String>,
    /// Why the run is not done, even if its command says so.
    pub unfinished: Option<String>,
    /// For the person who reads the report, such as where a clone was kept.
    pub notes: Vec<String>,
    /// What a checkout came back as.
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// Whether a person was at its terminal, and so needs no notice.
    pub is_attended: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Conclusion {
    pub exit: u8,
    pub report: Option<PathBuf>,
    pub episode: String,
    /// The run's, and so its episode's.
    pub marks: Marks,
    /// The command that is to read the episode; may be empty.
    pub after: Vec<String>,
    pub warnings: Vec<String>,
}
