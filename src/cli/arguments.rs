//! The commands and their flags.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Args, Parser, Subcommand};

use super::add::AddArguments;
use super::approvals::ApprovalCommand;
use super::flags::{Format, duration, host_path};
use super::history::HistoryArguments;
use super::policy::PolicyCommand;
use super::review::ReviewCommand;
use super::run::RunArguments;
use super::runs::RunsArguments;
use super::serve::ServeArguments;
use super::show::ShowArguments;
use super::token::TokenCommand;
use super::trace::TraceArguments;
use super::trust::TrustArguments;
use super::undo::UndoArguments;
use ctxfs_core::error::Result;
use ctxfs_core::policy::OPERATOR;
use ctxfs_protocol::Project;

const DEFAULT_MOUNT: &str = "/context";

/// Gives an AI agent its tools, knowledge, memory and history as files.
#[derive(Parser)]
#[command(name = "ctxfs", version)]
pub struct Arguments {
    /// The config
    #[arg(
        long,
        global = true,
        env = "CTXFS_CONFIG",
        default_value = "ctxfs.toml",
        value_name = "FILE",
        value_parser = host_path()
    )]
    pub config: PathBuf,
    /// Where memory and history are kept [default: a folder for this config, under ~/.local/state/ctxfs]
    #[arg(long, global = true, env = "CTXFS_DATA", value_name = "DIR", value_parser = host_path())]
    pub data: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a config, offering the MCP configs of other clients
    Init {
        /// Import every config that is found, without asking
        #[arg(long, short)]
        yes: bool,
    },
    /// Add a source to the config: an OpenAPI description, a GraphQL or MCP URL, a folder or a command
    Add(AddArguments),
    /// Load the config and every source, and report every problem
    Check {
        /// Also print what this agent can see, write and run
        #[arg(long)]
        agent: Option<String>,
    },
    /// Mount an agent's view
    Mount(MountArguments),
    /// Run a command confined, with an agent's view at /context
    Run(RunArguments),
    /// Run one line of bash confined, and present its result for a model
    Exec(ExecArguments),
    /// Serve `exec` as a single MCP tool over stdio
    Mcp(Confinement),
    /// Serve the console, its API, metrics, and `exec` as an MCP tool over HTTP
    Serve(ServeArguments),
    /// Make, list and revoke the bearer tokens of `serve`
    #[command(subcommand)]
    Token(TokenCommand),
    /// List past and live runs, the newest first
    Runs(RunsArguments),
    /// Tell what one run did, and what it still needs
    Show(ShowArguments),
    /// Stop a run, on whichever host it is
    Kill {
        /// Its name, or `last`
        run: String,
    },
    /// Take back a run's changes to memory and shared spaces
    Undo(UndoArguments),
    /// Tell where a memory came from, and where a document or a run's work went
    Trace(TraceArguments),
    /// Clear the mark of a file that you have read
    Trust(TrustArguments),
    /// Suggest a policy from an agent's past, or test one against it
    #[command(subcommand)]
    Policy(PolicyCommand),
    #[command(flatten)]
    Review(ReviewCommand),
    /// End one view
    Unmount {
        #[arg(default_value = DEFAULT_MOUNT, value_parser = host_path())]
        dir: PathBuf,
    },
    /// Download the search models, and wait until everything is indexed
    Index {
        /// Stop once the models are downloaded
        #[arg(long)]
        fetch_only: bool,
    },
    /// Fetch what has changed in the sources that have `git`, `rclone` or `web`
    Sync {
        /// Only these sources
        #[arg(value_name = "NAME")]
        sources: Vec<String>,
    },
    /// Apply the config as it is now to the live views
    Reload {
        /// Also take the changes to files that an agent could have written
        #[arg(long)]
        accept: bool,
    },
    /// End all views and the daemon
    Stop,
    /// Show the daemon, its views and its sources
    Status {
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Copy memory and history to a new file, even while agents write
    Backup {
        #[arg(value_parser = host_path())]
        file: PathBuf,
        /// Bring FILE back instead, setting the present store aside
        #[arg(long)]
        restore: bool,
    },
    /// Move memory and history to PostgreSQL, or back, and verify the copy
    Migrate {
        /// A postgres:// URL; `postgres` for the config's `store`; or `sqlite`, to move that back
        #[arg(long, value_name = "URL")]
        to: String,
    },
    /// Sign in to a source that uses OAuth
    Login {
        source: String,
        /// Enter a code on another device, if the server offers that
        #[arg(long)]
        device: bool,
    },
    /// List a folder of a view, without a mount
    Ls {
        #[command(flatten)]
        agent: Agent,
        #[arg(default_value = ".")]
        path: OsString,
    },
    /// Print files of a view, without a mount
    Cat {
        #[command(flatten)]
        agent: Agent,
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<OsString>,
    },
    /// Run an action, without a mount
    Call {
        #[command(flatten)]
        agent: Agent,
        /// The action's path. All that follows it goes to the action
        #[arg(required = true, trailing_var_arg = true, num_args = 1..)]
        #[arg(value_names = ["PATH", "ARGS"])]
        words: Vec<OsString>,
    },
    /// Read, check, export and archive what the agents did
    History(HistoryArguments),
    /// Remove a file or folder in memory for good, with all its versions
    Purge {
        #[command(flatten)]
        agent: NamedAgent,
        /// As the agent sees it, such as memory/notes.md
        path: OsString,
    },
    #[command(flatten)]
    Approval(ApprovalCommand),
    /// Check this machine, the store, the sources and the models, and say how to mend each fault
    Doctor,
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    /// Print the config's JSON Schema, for editors
    Schema,
    /// Be the daemon; the other commands start it when they need it
    #[command(hide = true)]
    Daemon,
}

#[derive(Args)]
pub struct Agent {
    /// Whose view to use
    #[arg(long = "agent", default_value = OPERATOR)]
    pub name: String,
}

/// For the commands at which a forgotten flag would do harm.
#[derive(Args)]
pub struct NamedAgent {
    /// Whose view to use. Once the config has agents, it must be given; `operator` sees everything
    #[arg(long = "agent", value_name = "NAME")]
    given: Option<String>,
}

impl NamedAgent {
    pub fn or(self, agent: String) -> String {
        self.given.unwrap_or(agent)
    }

    /// Exits, as for any flag that is missing, if the config leaves a choice.
    pub fn name(self, project: &Project) -> Result<String> {
        if self.given.is_none() && project.load()?.has_agents() {
            let message = "this config has agents, so say whose view to use: put `--agent NAME` \
                before any command, or `--agent operator` for the view that sees everything\n";
            clap::Error::raw(ErrorKind::MissingRequiredArgument, message).exit();
        }
        Ok(self.given.unwrap_or_else(|| OPERATOR.into()))
    }
}

#[derive(Args)]
pub struct Confinement {
    #[command(flatten)]
    pub agent: NamedAgent,
    /// A folder that lines may change, at /workspace
    #[arg(long, value_name = "DIR", value_parser = host_path())]
    pub workspace: Option<PathBuf>,
    /// A file that says what to do, shown as state/task.md. The guard trusts its values
    #[arg(long, value_name = "FILE", value_parser = host_path().try_map(not_stdin))]
    pub task: Option<PathBuf>,
}

#[derive(Args)]
pub struct ExecArguments {
    #[command(flatten)]
    pub confinement: Confinement,
    /// Stop the line after this long, such as 30s or 5m [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Make all lines with this name one run, with one episode
    #[arg(long, value_name = "NAME", value_parser = session_name)]
    pub session: Option<String>,
    /// The line, quoted as one word
    pub line: String,
}

#[derive(Args)]
pub struct MountArguments {
    #[command(flatten)]
    pub agent: Agent,
    /// An empty folder, which is made if it is missing
    #[arg(default_value = DEFAULT_MOUNT, value_parser = host_path())]
    pub dir: PathBuf,
    /// Stay until the view ends, and end it when interrupted
    #[arg(long)]
    pub foreground: bool,
    /// Let every user of this machine use the view, as this agent
    #[arg(long)]
    pub allow_other: bool,
    /// Where the view will appear, such as in a container
    #[arg(long = "as", value_name = "PATH")]
    pub appears_as: Option<PathBuf>,
}

fn not_stdin(path: PathBuf) -> Result<PathBuf, &'static str> {
    (path.as_os_str() != "-").then_some(path).ok_or("stdin is in use here; name a file")
}

fn session_name(text: &str) -> Result<String, &'static str> {
    let is_plain = (1..=200).contains(&text.len()) && !text.contains(char::is_control);
    is_plain.then(|| text.to_owned()).ok_or("give a name of 1 to 200 bytes, on one line")
}
