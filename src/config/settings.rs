//! A source's settings once they are checked: variables are expanded and paths are absolute.
//! They hold secrets, so none of them is `Debug`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::access::{Access, Network};
use super::expand::Location;
use super::own_credentials::AgentSet;
use super::paging::PagingRule;
use super::renewable::Renewable;
use ctxfs_core::action::Effect;
use ctxfs_core::error::Result;
use ctxfs_core::policy::Pattern;

#[derive(Clone, PartialEq)]
pub struct ToolSettings {
    pub protocol: Protocol,
    /// Patterns on `[<group>/]<action>`. An empty `include` means every action.
    pub include: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub may_match_nothing: Vec<Pattern>,
    /// In the config's order; the last match wins.
    pub effects: Vec<(Pattern, Effect)>,
    pub paging: Vec<(Pattern, PagingRule)>,
    /// Each of the vendor's words, with the team's words for it.
    pub words: Vec<(String, Vec<String>)>,
    pub browse: bool,
    pub timeout: Duration,
    pub access: Access,
}

impl ToolSettings {
    pub fn renewables(&self) -> impl Iterator<Item = &Renewable> {
        let commands = match &self.protocol {
            Protocol::Commands(all) => &all.commands[..],
            _ => &[],
        };
        commands.iter().map(|it| &it.env_secrets).chain([&self.access.network.renewable])
    }

    /// Runs each `${cmd:...}` now, which otherwise waits for the first call.
    pub async fn fetch_secrets(&self) -> Result<()> {
        for secrets in Vec::from_iter(self.renewables()) {
            secrets.fetch().await?;
        }
        Ok(())
    }
}

#[derive(Clone, PartialEq)]
pub enum Protocol {
    OpenApi(OpenApiSettings),
    GraphQl(GraphQlSettings),
    Mcp(McpSettings),
    Commands(CommandsSettings),
}

/// A source as it is for the agents of one table, which gives them credentials of their own.
#[derive(Clone, PartialEq)]
pub struct Variant {
    /// The table's name under `[agents]`.
    pub table: String,
    pub agents: AgentSet,
    pub settings: Result<ToolSettings>,
}

#[derive(Clone, PartialEq)]
pub struct CommandsSettings {
    pub description: String,
    pub commands: Vec<CommandSettings>,
}

#[derive(Clone, PartialEq)]
pub struct CommandSettings {
    pub name: String,
    pub description: String,
    pub program: String,
    pub words: Vec<Word>,
    /// The JSON Schema of each.
    pub arguments: Map<String, Value>,
    pub effect: Option<Effect>,
    pub env: Vec<(String, Word)>,
    pub env_secrets: Renewable,
    pub cwd: PathBuf,
    pub stdin: Option<Word>,
    pub timeout: Option<Duration>,
    pub sandbox: Option<ServerSandbox>,
}

/// A text of a command, into which a call's arguments go.
pub type Word = Vec<Piece>;

#[derive(Clone, PartialEq)]
pub enum Piece {
    Text(String),
    Argument(String),
}

#[derive(Clone, PartialEq)]
pub struct OpenApiSettings {
    pub description: Location,
    pub overlays: Vec<PathBuf>,
    pub base_url: Option<Url>,
    /// The description's URL gets the headers, whatever its origin.
    pub is_behind_login: bool,
    pub headers: Vec<(String, String)>,
    /// By the name of a security scheme.
    pub auth: Vec<(String, String)>,
}

#[derive(Clone, PartialEq)]
pub struct GraphQlSettings {
    pub endpoint: Url,
    /// Without it, the endpoint is asked.
    pub schema: Option<Location>,
    pub headers: Vec<(String, String)>,
}

#[derive(Clone, PartialEq, Hash)]
pub struct McpSettings {
    pub endpoint: McpEndpoint,
    pub sandbox: Option<ServerSandbox>,
    /// All agents use one instance of the server.
    pub shared: bool,
    /// An instance that nobody has used for this long is stopped.
    pub idle_timeout: Duration,
}

/// All that a confined server gets of the host.
#[derive(Clone, PartialEq, Hash, Serialize, Deserialize)]
pub struct ServerSandbox {
    /// As the config has them, each with whether it is writable.
    pub folders: Vec<(PathBuf, bool)>,
    /// Each is a [`super::HostGrant`].
    pub network: Vec<String>,
    /// The operator's `http_proxy`, `https_proxy` and `no_proxy`.
    pub proxies: [Option<String>; 3],
    pub config_folder: PathBuf,
}

impl ServerSandbox {
    /// Each `.git` that is granted by name beside its folder, and so is not made read-only.
    pub fn repositories(&self) -> impl Iterator<Item = &(PathBuf, bool)> {
        self.folders.iter().filter(|(path, is_writable)| {
            *is_writable
                && path.ends_with(".git")
                && self.folders.iter().any(|(other, _)| Some(&**other) == path.parent())
        })
    }

    /// All the others.
    pub fn outer_folders(&self) -> impl Iterator<Item = &(PathBuf, bool)> {
        self.folders.iter().filter(|folder| self.repositories().all(|git| git != *folder))
    }
}

/// What the daemon tells the process that confines a server, in the variable [`Self::VARIABLE`].
#[derive(Clone, Serialize, Deserialize)]
pub struct ServerLaunch {
    pub source: String,
    pub sandbox: ServerSandbox,
    pub data_dir: PathBuf,
}

impl ServerLaunch {
    /// The first argument of that process. The server's command follows.
    pub const STAGE: &str = "sandbox-server-stage";
    pub const VARIABLE: &str = "CTXFS_SERVER_LAUNCH";
}

#[derive(Clone, PartialEq, Hash)]
pub enum McpEndpoint {
    Stdio(Invocation),
    Remote(McpRemote),
}

#[derive(Clone, PartialEq, Hash)]
pub struct Invocation {
    /// The program and its arguments; never empty.
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
}

#[derive(Clone, PartialEq, Hash)]
pub struct McpRemote {
    pub url: Url,
    pub headers: Vec<(String, String)>,
    /// Without it, both are tried.
    pub transport: Option<McpTransport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum McpTransport {
    /// Streamable HTTP.
    Http,
    /// The older HTTP+SSE.
    Sse,
}

#[derive(Clone, Default, PartialEq)]
pub struct FolderSettings {
    pub dir: PathBuf,
    /// The one file in it that is served, if it is not all.
    pub only: Option<OsString>,
    /// It lies in the data folder, which no other may.
    pub is_mirror: bool,
    /// Patterns on paths within the folder, in the config's order.
    pub convert: Vec<(Pattern, ConverterProgram)>,
    /// Leave out what git ignores.
    pub gitignore: bool,
    /// These three are on paths within the folder.
    pub serve_secrets: Vec<Pattern>,
    pub secret_files: Vec<PathBuf>,
    /// The config and its imports.
    pub configs: Vec<PathBuf>,
}

/// A program that prints a file's text.
#[derive(Clone, PartialEq, Hash, Serialize, Deserialize)]
pub struct ConverterProgram {
    /// Never empty. `{}` stands for the file.
    pub command: Vec<String>,
    pub readable: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
    pub timeout: Duration,
    pub config_folder: PathBuf,
}

/// What the daemon tells the process that confines one, in the variable [`Self::VARIABLE`].
#[derive(Serialize, Deserialize)]
pub struct ConverterLaunch {
    pub program: ConverterProgram,
    /// What the program's copy of the file is called.
    pub name: String,
    pub data_dir: PathBuf,
}

impl ConverterLaunch {
    /// The first argument of that process.
    pub const STAGE: &str = "sandbox-converter-stage";
    pub const VARIABLE: &str = "CTXFS_CONVERTER_LAUNCH";
}

#[derive(Clone, PartialEq)]
pub struct MirrorSettings {
    pub origin: Origin,
    pub refresh: Duration,
    pub max_size: u64,
    pub headers: Vec<(String, String)>,
    pub env: Vec<(String, String)>,
    pub env_secrets: Renewable,
    pub network: Network,
    /// How its copy is served.
    pub folder: FolderSettings,
}

#[derive(Clone, PartialEq)]
pub enum Origin {
    Git { url: String, reference: Option<String>, path: PathBuf },
    Rclone { remote: String },
    Web { url: Url, max_pages: u64 },
}
