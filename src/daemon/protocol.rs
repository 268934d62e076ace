//! The control socket's messages: one line of JSON asks, and one line answers.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::{SandboxSettings, Variables};
use crate::media::Image;
use crate::run;
use crate::sources::Health;
use crate::store::{Head, Redacted, Selection};
use crate::wording::printable;

const SOCKET: &str = "control.sock";

/// Calls `work` with a path to the socket that is short, however long the data folder's is.
pub fn with_socket<T>(data_dir: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(data_dir)?;
    work(Path::new(&format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd())))
}

/// Each variant names what its answer holds. `Status` and `Stop` are the same in every release.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// [`Status`]
    Status,
    /// Nothing. The connection then ends when the daemon does.
    Stop,
    /// The [`Health`] of each source.
    Mount(MountRequest),
    /// [`RunGranted`]. The client then passes the view's FUSE connection, which is answered with
    /// nothing. [`RunNews`] and [`RunOrder`]s follow.
    Run(RunRequest),
    /// [`Reloaded`]
    Reload {
        setup: Setup,
    },
    /// Whether the daemon had a view there.
    Unmount {
        point: OsString,
    },
    Browse {
        setup: Setup,
        agent: String,
        path: OsString,
        what: Browse,
    },
    /// Nothing, once the source has had another try at loading.
    SignedIn {
        source: String,
    },
    /// Nothing. Each [`FinishedLine`] that follows is answered with [`Presented`].
    Present {
        run: String,
    },
    History(HistoryRequest),
    /// [`crate::search::Progress`], again and again until all is done.
    Index {
        setup: Setup,
    },
    /// [`PurgeReport`]
    Purge {
        setup: Setup,
        agent: String,
        path: OsString,
    },
    /// Each [`crate::approval::Waiting`].
    Approvals,
    /// Nothing.
    Decide {
        id: u64,
        decision: Decision,
    },
}

#[derive(Serialize, Deserialize)]
pub enum HistoryRequest {
    /// Nothing. Further answers hold pages of lines, until an empty one.
    Read { selection: Selection, last: Option<usize>, follow: bool },
    /// Each [`Head`].
    Heads,
    /// [`crate::store::Findings`]
    Verify { against: Vec<Head> },
    /// Each [`crate::store::Archived`].
    Archive { before: Timestamp },
    /// The bytes, in Base64.
    Blob { sha256: String },
    /// Nothing.
    Drop { sha256: String },
    /// [`Redacted`], and the index of each text that was not found.
    Redact { texts: Vec<String> },
}

#[derive(Serialize, Deserialize)]
pub enum Decision {
    Approve,
    Deny,
    Answer(String),
}

/// The bytes of its stdout and stderr follow it.
#[derive(Serialize, Deserialize)]
pub struct FinishedLine {
    pub line: String,
    pub exit: u8,
    pub ms: u64,
    pub notes: Vec<String>,
    pub lengths: [usize; 2],
}

impl FinishedLine {
    /// How every result ends.
    pub fn footer(&self) -> String {
        let notes: String = self.notes.iter().map(|note| format!("[{note}]\n")).collect();
        format!("{}[exit:{} | {}ms]", printable(&notes), self.exit, self.ms)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Presented {
    pub exit: u8,
    pub text: String,
    pub images: Vec<Image>,
}

#[derive(Serialize, Deserialize)]
pub struct Reloaded {
    pub sources: Vec<Health>,
    /// What live views have lost until the config is corrected, and why.
    pub withheld: Vec<String>,
    /// The variables that now have another value in the live views.
    pub changed: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct PurgeReport {
    /// Each with the number of versions that it lost.
    pub paths: Vec<(String, usize)>,
    /// Where some of the content still is.
    pub survivors: Vec<String>,
    /// Other files that once had the name.
    pub namesakes: Vec<String>,
    pub redacted: Redacted,
    /// Agents whose records hold the text, though they could not read the file.
    pub also_held_by: Vec<String>,
}

/// The caller's config, and its values of the variables that the config names.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub config: OsString,
    pub variables: Variables,
}

#[derive(Serialize, Deserialize)]
pub struct MountRequest {
    pub setup: Setup,
    pub agent: String,
    /// A canonical path.
    pub point: OsString,
    pub appears_as: Option<OsString>,
    pub allow_other: bool,
    /// The view and the connection end together.
    pub attached: bool,
}

#[derive(Serialize, Deserialize)]
pub struct RunRequest {
    pub setup: Setup,
    pub kind: run::Kind,
    pub name: String,
    pub task: Option<String>,
    pub timeouts: run::Timeouts,
    pub agent: String,
    /// A canonical path.
    pub workspace: Option<PathBuf>,
    /// The symlinks by which the caller came to the config.
    pub config_links: Vec<PathBuf>,
    pub appears_as: PathBuf,
    /// The user and group that the sandbox is to the host.
    pub owner: (u32, u32),
    pub command: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RunGranted {
    pub sandbox: SandboxSettings,
    /// What the agent can write through local MCP servers.
    pub server_folders: Vec<PathBuf>,
    /// If set, a socket that listens there in the sandbox is passed before any news.
    pub proxy_port: Option<u16>,
    pub sources: Vec<Health>,
}

/// From a run's client.
#[derive(Serialize, Deserialize)]
pub enum RunNews {
    /// There was output.
    Active,
    /// Answered with [`RunOrder::Closed`].
    Exited(u8),
    /// Answered with the [`run::Conclusion`].
    Left(run::Aftermath),
}

/// To a run's client.
#[derive(Serialize, Deserialize)]
pub enum RunOrder {
    Stop(run::Stop),
    Closed,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Browse {
    /// The names in a folder.
    List,
    /// Nothing; the channel's `stdout`, `error` and `end` frames follow.
    Read,
    /// The action's path from the root; a call follows, as on the channel.
    Call,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    /// `None` if no daemon is running.
    pub pid: Option<u32>,
    pub config: String,
    pub data: String,
    pub views: Vec<ViewStatus>,
    #[serde(default)]
    pub runs: Vec<RunStatus>,
    pub sources: Vec<Health>,
    pub store: Option<crate::store::Health>,
}

#[derive(Serialize, Deserialize)]
pub struct RunStatus {
    pub run: String,
    pub agent: String,
    pub kind: run::Kind,
    pub seconds: u64,
    pub tokens: u64,
    pub waiting_for_person: bool,
    /// The last line of its `state/status`.
    pub status: String,
}

#[derive(Serialize, Deserialize)]
pub struct ViewStatus {
    pub agent: String,
    pub path: String,
    /// The last line of its `state/status`.
    #[serde(default)]
    pub status: String,
}
