//! A tool source with `mcp`.

use std::time::Duration;

use super::HostGrant;
use super::access::{AccessConfig, CERTIFICATE_KEYS, HTTP_KEYS};
use super::document::{Item, Table, boolean, duration, template, text};
use super::expand::Expander;
use super::footprint::Program;
use super::keys::{Keys, keys, names};
use super::named::{Named, expand_each, expand_headers, header, source_variable};
use super::settings::{
    Invocation, McpEndpoint, McpRemote, McpSettings, McpTransport, ServerSandbox,
};
use super::template::Template;
use ctxfs_core::error::Result;

pub const KEYS: &[Keys] = &[OWN_KEYS, COMMAND_KEYS, TRANSPORT_KEYS, HTTP_KEYS, CERTIFICATE_KEYS];
pub const URL_KEYS: &[Keys] = &[TRANSPORT_KEYS, HTTP_KEYS, CERTIFICATE_KEYS];

const OWN_KEYS: Keys = keys! {
    /// An MCP server: its URL, or its program and arguments as a list. No shell is involved.
    mcp: Either(&Text, &List(&Text)),
    /// Whether all agents use one instance of the MCP server.
    shared: Boolean = false,
    /// How long an instance of the MCP server may go unused before it is stopped.
    idle_timeout: Duration = "30m",
};

pub const COMMAND_KEYS: Keys = keys! {
    /// Variables to set for the program.
    env: Map(&Text),
    /// The working folder of the program. By default the config's folder.
    cwd: Text,
    /// Lets an agent write a folder that the program takes code from.
    trust_workspace: Boolean = false,
    /// Confines the program as an agent is confined.
    sandbox: Table(&[SANDBOX_KEYS]),
};

pub const SANDBOX_KEYS: Keys = keys! {
    /// Folders or files that the program may read, at their paths on the host.
    read: List(&Text),
    /// Folders or files that it may write.
    write: List(&Text),
    /// The hosts that it may reach, such as "*.example.com" or "localhost:8080".
    network: List(&Text),
};

#[derive(Clone)]
pub struct SandboxConfig {
    read: Vec<Template>,
    write: Vec<Template>,
    network: Vec<String>,
}

impl SandboxConfig {
    pub fn read(item: &Item) -> Result<Self> {
        let table = item.table_of(&[SANDBOX_KEYS])?;
        Ok(Self {
            read: table.list("read", template)?,
            write: table.list("write", template)?,
            network: table
                .list("network", |item| HostGrant::read(item).and_then(|_| text(item)))?,
        })
    }

    pub fn settings(&self, expander: &Expander) -> Result<ServerSandbox> {
        let read = self.read.iter().map(|path| Ok((expander.path(path)?, false)));
        let write = self.write.iter().map(|path| Ok((expander.path(path)?, true)));
        let upstream = AccessConfig::default().settings(expander, Vec::new())?.network;
        Ok(ServerSandbox {
            folders: read.chain(write).collect::<Result<_>>()?,
            network: self.network.clone(),
            proxies: [upstream.http_proxy, upstream.https_proxy, upstream.no_proxy],
            config_folder: expander.base.into(),
        })
    }
}

const TRANSPORT_KEYS: Keys = keys! {
    /// How to reach an MCP server by its URL. By default both are tried.
    transport: Word(&["http", "sse"]),
};

#[derive(Clone)]
pub struct McpConfig {
    /// A server has either this or a command.
    url: Option<Template>,
    pub headers: Vec<Named>,
    transport: Option<McpTransport>,
    command: Vec<Template>,
    pub env: Vec<Named>,
    cwd: Option<Template>,
    trusts_workspace: bool,
    sandbox: Option<SandboxConfig>,
    shared: bool,
    idle_timeout: Duration,
}

impl McpConfig {
    pub fn read(server: &Item, table: &Table) -> Result<Self> {
        let is_url = match server.string() {
            Ok(text) if text.contains("://") || text.starts_with("${") => true,
            Err(_) if !server.list(|_| Ok(()))?.is_empty() => false,
            _ => {
                return Err(
                    server.error(r#"expected a URL, or a command, as in ["program", "argument"]"#)
                );
            }
        };
        let (foreign, owner) =
            if is_url { (names(&[COMMAND_KEYS]), "a command") } else { (names(URL_KEYS), "a URL") };
        if let Some(stray) = foreign.iter().find_map(|key| table.get(key)) {
            return Err(
                stray.error(format_args!("this key applies only when `mcp` is {owner}; remove it"))
            );
        }
        Ok(Self {
            url: is_url.then(|| template(server)).transpose()?,
            headers: table.entries("headers", header)?,
            transport: table.optional("transport", transport)?,
            command: if is_url { Vec::new() } else { server.list(template)? },
            env: table.entries("env", source_variable)?,
            cwd: table.optional("cwd", template)?,
            trusts_workspace: table.or_default(COMMAND_KEYS, "trust_workspace", boolean)?,
            sandbox: table.optional("sandbox", SandboxConfig::read)?,
            shared: table.or_default(OWN_KEYS, "shared", boolean)?,
            idle_timeout: table.or_default(OWN_KEYS, "idle_timeout", duration)?,
        })
    }

    pub fn is_command(&self) -> bool {
        self.url.is_none()
    }

    pub fn program(&self, name: &str, expander: &Expander) -> Program {
        let advice = format!(
            "keep the server and its `cwd` elsewhere, set `trust_workspace = true` in \
             [tools.{name}]"
        );
        Program {
            title: format!("the server `{name}`"),
            source: Some(name.into()),
            serves_its_folders: true,
            command: self.command_so_far(expander),
            sandbox: self.sandbox.as_ref().and_then(|sandbox| sandbox.settings(expander).ok()),
            advice: (!self.trusts_workspace).then_some(advice),
        }
    }

    /// Without the values that cannot be expanded.
    fn command_so_far(&self, expander: &Expander) -> Invocation {
        let words = || self.command.iter().filter_map(|word| expander.text(word).ok()).collect();
        let variable = |(name, value): &Named| Some((name.clone(), expander.text(value).ok()?));
        let cwd = self.cwd.as_ref().and_then(|cwd| expander.path(cwd).ok());
        Invocation {
            command: expander.command(&self.command).unwrap_or_else(|_| words()),
            env: self.env.iter().filter_map(variable).collect(),
            cwd: cwd.unwrap_or_else(|| expander.base.into()),
        }
    }

    pub fn settings(&self, expander: &Expander) -> Result<McpSettings> {
        let endpoint = match &self.url {
            Some(url) => McpEndpoint::Remote(McpRemote {
                url: expander.url(url)?,
                headers: expand_headers(&self.headers, expander)?,
                transport: self.transport,
            }),
            None => McpEndpoint::Stdio(Invocation {
                command: expander.command(&self.command)?,
                env: expand_each(&self.env, |name, value| expander.named_value(name, value))?,
                cwd: self
                    .cwd
                    .as_ref()
                    .map_or(Ok(expander.base.into()), |cwd| expander.path(cwd))?,
            }),
        };
        let sandbox =
            self.sandbox.as_ref().map(|sandbox| sandbox.settings(expander)).transpose()?;
        Ok(McpSettings { endpoint, sandbox, shared: self.shared, idle_timeout: self.idle_timeout })
    }
}

fn transport(item: &Item) -> Result<McpTransport> {
    match item.string()? {
        "http" => Ok(McpTransport::Http),
        "sse" => Ok(McpTransport::Sse),
        _ => Err(item.error(r#"expected "http" or "sse""#)),
    }
}
