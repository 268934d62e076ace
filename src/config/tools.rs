//! `[tools.<name>]`. A new key goes in its list, its struct, `read` and `settings`.

use std::time::Duration;

use super::access::AccessConfig;
use super::document::{Item, Table, boolean, duration, pattern, template};
use super::expand::Expander;
use super::footprint::{Footprint, Program};
use super::settings::{
    GraphQlSettings, Location, McpCommand, McpEndpoint, McpRemote, McpSettings, McpTransport,
    OpenApiSettings, Protocol, ToolSettings,
};
use super::template::Template;
use crate::action::Effect;
use crate::error::Result;
use crate::policy::Pattern;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

const COMMON_KEYS: &[&str] = &["include", "exclude", "effects", "timeout"];

const KINDS: &[Kind] = &[
    Kind {
        key: "openapi",
        keys: &[
            "base_url",
            "browse",
            "headers",
            "auth",
            "oauth",
            "ca_file",
            "client_cert",
            "client_key",
        ],
        read: OpenApiConfig::read,
    },
    Kind {
        key: "graphql",
        keys: &["schema", "headers", "oauth", "ca_file", "client_cert", "client_key"],
        read: GraphQlConfig::read,
    },
    Kind {
        key: "mcp",
        keys: &[
            "env",
            "cwd",
            "trust_workspace",
            "shared",
            "idle_timeout",
            "headers",
            "transport",
            "oauth",
            "ca_file",
            "client_cert",
            "client_key",
        ],
        read: McpConfig::read,
    },
];

struct Kind {
    /// The key that makes a source this kind.
    key: &'static str,
    /// The further keys that it takes.
    keys: &'static [&'static str],
    read: fn(&Item, &Table) -> Result<ProtocolConfig>,
}

/// A tool source as it was written, with its variables still to be expanded.
#[derive(Clone)]
pub struct ToolConfig {
    kind: &'static str,
    protocol: ProtocolConfig,
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
    effects: Vec<(Pattern, Effect)>,
    browse: bool,
    timeout: Duration,
    access: AccessConfig,
}

#[derive(Clone)]
enum ProtocolConfig {
    OpenApi(OpenApiConfig),
    GraphQl(GraphQlConfig),
    Mcp(McpConfig),
}

impl ToolConfig {
    /// `openapi`, `graphql` or `mcp`.
    pub fn kind(&self) -> &'static str {
        self.kind
    }

    pub(super) fn read(item: &Item) -> Result<Self> {
        let table = item.table()?;
        let (kind, value) = find_kind(item, &table)?;
        Ok(Self {
            kind: kind.key,
            protocol: (kind.read)(value, &table)?,
            include: table.list("include", pattern)?,
            exclude: table.list("exclude", pattern)?,
            effects: table.entries("effects", effect)?,
            browse: table.optional("browse", boolean)?.unwrap_or(false),
            timeout: table.optional("timeout", duration)?.unwrap_or(DEFAULT_TIMEOUT),
            access: AccessConfig::read(&table)?,
        })
    }

    pub(super) fn add_footprint(&self, name: &str, expander: &Expander, to: &mut Footprint) {
        let local = |template: &Template| match expander.location(template) {
            Ok(Location::File(path)) => Some(path),
            _ => None,
        };
        match &self.protocol {
            ProtocolConfig::OpenApi(api) => to.descriptions.extend(local(&api.description)),
            ProtocolConfig::GraphQl(api) => to.schemas.extend(api.schema.as_ref().and_then(local)),
            ProtocolConfig::Mcp(server) if server.url.is_none() => to.add_program(Program {
                title: format!("the server `{name}`"),
                command: server.command_so_far(expander),
                advice: (!server.trusts_workspace).then(|| {
                    format!(
                        "keep the server and its `cwd` elsewhere, set `trust_workspace = true` in \
                 [tools.{name}]"
                    )
                }),
            }),
            ProtocolConfig::Mcp(_) => {}
        }
    }

    pub(super) fn settings(&self, expander: &Expander) -> Result<ToolSettings> {
        Ok(ToolSettings {
            protocol: match &self.protocol {
                ProtocolConfig::OpenApi(config) => Protocol::OpenApi(config.settings(expander)?),
                ProtocolConfig::GraphQl(config) => Protocol::GraphQl(config.settings(expander)?),
                ProtocolConfig::Mcp(config) => Protocol::Mcp(config.settings(expander)?),
            },
            include: self.include.clone(),
            exclude: self.exclude.clone(),
            effects: self.effects.clone(),
            browse: self.browse,
            timeout: self.timeout,
            access: match &self.protocol {
                // A changed proxy is no reason to restart a program.
                ProtocolConfig::Mcp(McpConfig { url: None, .. }) => Default::default(),
                _ => self.access.settings(expander)?,
            },
        })
    }
}

/// Tells which kind of source a table describes, and refuses the keys that do not belong to it.
fn find_kind<'t, 'd>(item: &Item, table: &'t Table<'d>) -> Result<(&'static Kind, &'t Item<'d>)> {
    if let Some(dir) = table.get("dir") {
        return Err(dir.error(format_args!("a folder goes under [knowledge.{}]", item.name)));
    }
    let keys_of = |kind: &Kind| [&[kind.key], kind.keys].concat();
    let Some((kind, value)) = KINDS.iter().find_map(|kind| Some((kind, table.get(kind.key)?)))
    else {
        let every_key: Vec<_> = KINDS.iter().flat_map(keys_of).collect();
        table.refuse_unknown(&[&every_key, COMMON_KEYS].concat())?;
        return Err(item.error(
            r#"add `openapi = "FILE or URL"`, `graphql = "URL"` or `mcp = ["COMMAND", ...]`"#,
        ));
    };
    let keys = [&keys_of(kind), COMMON_KEYS].concat();
    for other in KINDS {
        let foreign = keys_of(other).into_iter().filter(|key| !keys.contains(key));
        if let Some(stray) = foreign.filter_map(|key| table.get(key)).next() {
            return Err(stray.error(format_args!(
                "this key is for `{}` sources, and this one has `{}`; remove it",
                other.key, kind.key
            )));
        }
    }
    table.refuse_unknown(&keys)?;
    Ok((kind, value))
}

type Named = (String, Template);

#[derive(Clone)]
struct OpenApiConfig {
    description: Template,
    base_url: Option<Template>,
    headers: Vec<Named>,
    auth: Vec<Named>,
}

impl OpenApiConfig {
    fn read(description: &Item, table: &Table) -> Result<ProtocolConfig> {
        Ok(ProtocolConfig::OpenApi(Self {
            description: template(description)?,
            base_url: table.optional("base_url", template)?,
            headers: table.entries("headers", header)?,
            auth: table.entries("auth", named)?,
        }))
    }

    fn settings(&self, expander: &Expander) -> Result<OpenApiSettings> {
        Ok(OpenApiSettings {
            description: expander.location(&self.description)?,
            base_url: self.base_url.as_ref().map(|url| expander.url(url)).transpose()?,
            headers: expand_each(&self.headers, |name, value| {
                one_line(value, expander.named_value(name, value)?)
            })?,
            auth: expand_each(&self.auth, |_, value| one_line(value, expander.credential(value)?))?,
        })
    }
}

#[derive(Clone)]
struct GraphQlConfig {
    endpoint: Template,
    schema: Option<Template>,
    headers: Vec<Named>,
}

impl GraphQlConfig {
    fn read(endpoint: &Item, table: &Table) -> Result<ProtocolConfig> {
        Ok(ProtocolConfig::GraphQl(Self {
            endpoint: template(endpoint)?,
            schema: table.optional("schema", template)?,
            headers: table.entries("headers", header)?,
        }))
    }

    fn settings(&self, expander: &Expander) -> Result<GraphQlSettings> {
        Ok(GraphQlSettings {
            endpoint: expander.url(&self.endpoint)?,
            schema: self.schema.as_ref().map(|schema| expander.location(schema)).transpose()?,
            headers: expand_each(&self.headers, |name, value| {
                one_line(value, expander.named_value(name, value)?)
            })?,
        })
    }
}

#[derive(Clone)]
struct McpConfig {
    /// A server has either this or a command.
    url: Option<Template>,
    headers: Vec<Named>,
    transport: Option<McpTransport>,
    command: Vec<Template>,
    env: Vec<Named>,
    cwd: Option<Template>,
    trusts_workspace: bool,
    shared: bool,
    idle_timeout: Duration,
}

impl McpConfig {
    fn read(server: &Item, table: &Table) -> Result<ProtocolConfig> {
        let is_url = match server.string() {
            Ok(text) if text.contains("://") || text.starts_with("${") => true,
            Err(_) if !server.list(|_| Ok(()))?.is_empty() => false,
            _ => {
                return Err(
                    server.error(r#"expected a URL, or a command, as in ["program", "argument"]"#)
                );
            }
        };
        let (foreign, owner): (&[&str], _) = match is_url {
            true => (&["env", "cwd", "trust_workspace"], "a command"),
            false => (
                &["headers", "transport", "oauth", "ca_file", "client_cert", "client_key"],
                "a URL",
            ),
        };
        if let Some(stray) = foreign.iter().find_map(|key| table.get(key)) {
            return Err(
                stray.error(format_args!("this key applies only when `mcp` is {owner}; remove it"))
            );
        }
        Ok(ProtocolConfig::Mcp(Self {
            url: is_url.then(|| template(server)).transpose()?,
            headers: table.entries("headers", header)?,
            transport: table.optional("transport", transport)?,
            command: if is_url { Vec::new() } else { server.list(template)? },
            env: table.entries("env", variable)?,
            cwd: table.optional("cwd", template)?,
            trusts_workspace: table.optional("trust_workspace", boolean)?.unwrap_or(false),
            shared: table.optional("shared", boolean)?.unwrap_or(false),
            idle_timeout: table.optional("idle_timeout", duration)?.unwrap_or(DEFAULT_IDLE_TIMEOUT),
        }))
    }

    /// Without the values that cannot be expanded.
    fn command_so_far(&self, expander: &Expander) -> McpCommand {
        let words = || self.command.iter().filter_map(|word| expander.text(word).ok()).collect();
        let variable = |(name, value): &Named| Some((name.clone(), expander.text(value).ok()?));
        let cwd = self.cwd.as_ref().and_then(|cwd| expander.path(cwd).ok());
        McpCommand {
            command: expander.command(&self.command).unwrap_or_else(|_| words()),
            env: self.env.iter().filter_map(variable).collect(),
            cwd: cwd.unwrap_or_else(|| expander.base.into()),
        }
    }

    fn settings(&self, expander: &Expander) -> Result<McpSettings> {
        let endpoint = match &self.url {
            Some(url) => McpEndpoint::Remote(McpRemote {
                url: expander.url(url)?,
                headers: expand_each(&self.headers, |name, value| {
                    one_line(value, expander.named_value(name, value)?)
                })?,
                transport: self.transport,
            }),
            None => McpEndpoint::Stdio(McpCommand {
                command: expander.command(&self.command)?,
                env: expand_each(&self.env, |name, value| expander.named_value(name, value))?,
                cwd: self
                    .cwd
                    .as_ref()
                    .map_or(Ok(expander.base.into()), |cwd| expander.path(cwd))?,
            }),
        };
        Ok(McpSettings { endpoint, shared: self.shared, idle_timeout: self.idle_timeout })
    }
}

fn transport(item: &Item) -> Result<McpTransport> {
    match item.string()? {
        "http" => Ok(McpTransport::Http),
        "sse" => Ok(McpTransport::Sse),
        _ => Err(item.error(r#"expected "http" or "sse""#)),
    }
}

fn named(item: &Item) -> Result<Named> {
    Ok((item.name.to_owned(), template(item)?))
}

pub fn header(item: &Item) -> Result<Named> {
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    if item.name.is_empty() || !item.name.chars().all(is_token) {
        return Err(item.error("this cannot be a header's name; use letters, digits and `-`"));
    }
    named(item)
}

fn variable(item: &Item) -> Result<Named> {
    if item.name.is_empty() || item.name.contains(['=', '\0']) {
        return Err(item.error("this cannot be a variable's name; use letters, digits and `_`"));
    }
    named(item)
}

fn effect(item: &Item) -> Result<(Pattern, Effect)> {
    let effect = match item.string()? {
        "read" => Effect::Read,
        "write" => Effect::Write,
        "destructive" => Effect::Destructive,
        _ => return Err(item.error(r#"expected "read", "write" or "destructive""#)),
    };
    Ok((Pattern::new(item.name).map_err(|why| item.error(why))?, effect))
}

pub fn expand_each(
    entries: &[Named],
    expand: impl Fn(&str, &Template) -> Result<String>,
) -> Result<Vec<(String, String)>> {
    entries.iter().map(|(name, value)| Ok((name.clone(), expand(name, value)?))).collect()
}

pub fn one_line(template: &Template, value: String) -> Result<String> {
    if value.contains(|c: char| c.is_ascii_control() && c != '\t') {
        return Err(template.place.error(
            "the value holds a line break or another control character, which HTTP cannot carry",
        ));
    }
    Ok(value)
}
