//! A source's settings once they are checked: variables are expanded and paths are absolute.
//! They hold secrets, so none of them is `Debug`.

use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use crate::action::Effect;
use crate::policy::Pattern;

#[derive(Clone, PartialEq)]
pub struct ToolSettings {
    pub protocol: Protocol,
    /// Patterns on `[<group>/]<action>`. An empty `include` means every action.
    pub include: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    /// In the config's order; the last match wins.
    pub effects: Vec<(Pattern, Effect)>,
    pub paging: Vec<(Pattern, super::PagingRule)>,
    pub browse: bool,
    pub timeout: Duration,
    pub access: super::Access,
}

#[derive(Clone, PartialEq)]
pub enum Protocol {
    OpenApi(OpenApiSettings),
    GraphQl(GraphQlSettings),
    Mcp(McpSettings),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    File(PathBuf),
    Url(Url),
}

#[derive(Clone, PartialEq)]
pub struct OpenApiSettings {
    pub description: Location,
    pub overlays: Vec<PathBuf>,
    pub base_url: Option<Url>,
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
    /// All agents use one instance of the server.
    pub shared: bool,
    /// An instance that nobody has used for this long is stopped.
    pub idle_timeout: Duration,
}

#[derive(Clone, PartialEq, Hash)]
pub enum McpEndpoint {
    Stdio(McpCommand),
    Remote(McpRemote),
}

#[derive(Clone, PartialEq, Hash)]
pub struct McpCommand {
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

#[derive(Clone, PartialEq)]
pub struct FolderSettings {
    pub dir: PathBuf,
    /// Leave out what git ignores.
    pub gitignore: bool,
}
