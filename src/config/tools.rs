//! `[tools.<name>]`.

use std::time::Duration;

use super::access::{Access, AccessConfig, CERTIFICATE_KEYS, HTTP_KEYS, Network};
use super::commands::{self, CommandsConfig};
use super::document::{Item, Table, boolean, duration, pattern, restriction, template, text};
use super::expand::{Expander, Location};
use super::footprint::Footprint;
use super::keys::{Keys, keys, names};
use super::mcp::{self, McpConfig};
use super::named::{
    Named, expand_each, expand_headers, header, named_credential, one_line, values,
};
use super::own_credentials::Slots;
use super::paging::{self, PagingRule};
use super::settings::{GraphQlSettings, OpenApiSettings, Protocol, ToolSettings};
use super::template::Template;
use ctxfs_core::action::Effect;
use ctxfs_core::error::Result;
use ctxfs_core::health::SourceKind;
use ctxfs_core::policy::Pattern;

const COMMON_KEYS: Keys = keys! {
    /// Patterns on `[group/]action` to mount. By default every action.
    include: List(&Text),
    /// Patterns on `[group/]action` to leave out.
    exclude: List(&Text),
    /// Sets the effect of matching actions: { "repos/merge" = "destructive" }. The last match wins.
    effects: Map(&Word(&["read", "write", "destructive"])),
    /// Those of `exclude` and `effects` that need not match any action.
    may_match_nothing: List(&Text),
    /// The team's words for the vendor's, which search then knows: { charge = "payment, bill" }.
    words: Map(&Either(&Text, &List(&Text))),
    /// How long a call may take.
    timeout: Duration = "60s",
};

const OPENAPI_KEYS: Keys = keys! {
    /// An OpenAPI description, as a path or a URL.
    openapi: Text,
    /// Where an OpenAPI source's requests go. By default the description's servers.
    base_url: Text,
    /// Sends `headers` to the description's URL too, though `base_url` does not have its origin.
    behind_login: Boolean = false,
    /// Also serves an OpenAPI source's GET paths as files.
    browse: Boolean = false,
    /// Credentials by the name of an OpenAPI security scheme: { api_key = "${KEY}" }.
    auth: Map(&Text),
    /// OpenAPI Overlay files that correct the description, applied in order.
    overlay: List(&Text),
    /// How matching actions page, where `--all-pages` cannot tell. The last match wins.
    paging: Map(&Table(&[paging::KEYS])),
};

const GRAPHQL_KEYS: Keys = keys! {
    /// The URL of a GraphQL endpoint.
    graphql: Text,
    /// The GraphQL schema, as a path or a URL. By default the endpoint is asked.
    schema: Text,
};

pub const KINDS: &[Kind] = &[
    Kind {
        key: "openapi",
        keys: &[OPENAPI_KEYS, HTTP_KEYS, CERTIFICATE_KEYS],
        read: OpenApiConfig::read,
    },
    Kind {
        key: "graphql",
        keys: &[GRAPHQL_KEYS, HTTP_KEYS, CERTIFICATE_KEYS],
        read: GraphQlConfig::read,
    },
    Kind {
        key: "mcp",
        keys: mcp::KEYS,
        read: |server, table| McpConfig::read(server, table).map(ProtocolConfig::Mcp),
    },
    Kind {
        key: "commands",
        keys: &[commands::SOURCE_KEYS, mcp::COMMAND_KEYS],
        read: |all, table| CommandsConfig::read(all, table).map(ProtocolConfig::Commands),
    },
];

pub struct Kind {
    /// The key that makes a source this kind.
    pub key: &'static str,
    keys: &'static [Keys],
    read: fn(&Item, &Table) -> Result<ProtocolConfig>,
}

impl Kind {
    pub fn all_keys(&self) -> Vec<Keys> {
        [self.keys, &[COMMON_KEYS]].concat()
    }
}

/// The keys of all kinds, each once.
pub fn every_key() -> Vec<Keys> {
    [&[OPENAPI_KEYS, GRAPHQL_KEYS], mcp::KEYS, &[commands::SOURCE_KEYS, COMMON_KEYS]].concat()
}

/// A tool source as it was written, with its variables still to be expanded.
#[derive(Clone)]
pub struct ToolConfig {
    protocol: ProtocolConfig,
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
    may_match_nothing: Vec<Pattern>,
    effects: Vec<(Pattern, Effect)>,
    paging: Vec<(Pattern, PagingRule)>,
    words: Vec<(String, Vec<String>)>,
    browse: bool,
    timeout: Duration,
    access: AccessConfig,
}

#[derive(Clone)]
enum ProtocolConfig {
    OpenApi(OpenApiConfig),
    GraphQl(GraphQlConfig),
    Mcp(McpConfig),
    Commands(CommandsConfig),
}

impl ProtocolConfig {
    /// The values that go with each request.
    fn credentials(&self) -> Vec<&Template> {
        let lists: &[&[Named]] = match self {
            Self::OpenApi(api) => &[&api.headers, &api.auth],
            Self::GraphQl(api) => &[&api.headers],
            Self::Mcp(server) => &[&server.headers],
            Self::Commands(_) => &[],
        };
        lists.iter().copied().flatten().map(|(_, value)| value).collect()
    }
}

impl ToolConfig {
    pub fn kind(&self) -> SourceKind {
        match self.protocol {
            ProtocolConfig::OpenApi(_) => SourceKind::OpenApi,
            ProtocolConfig::GraphQl(_) => SourceKind::GraphQl,
            ProtocolConfig::Mcp(_) => SourceKind::Mcp,
            ProtocolConfig::Commands(_) => SourceKind::Commands,
        }
    }

    pub(super) fn slots(&mut self) -> Slots<'_> {
        let none = Slots::default();
        match &mut self.protocol {
            ProtocolConfig::OpenApi(api) => {
                Slots { headers: Some(&mut api.headers), auth: Some(&mut api.auth), ..none }
            }
            ProtocolConfig::GraphQl(api) => Slots { headers: Some(&mut api.headers), ..none },
            ProtocolConfig::Mcp(server) => match server.is_command() {
                true => Slots { env: vec![&mut server.env], ..none },
                false => Slots { headers: Some(&mut server.headers), ..none },
            },
            ProtocolConfig::Commands(all) => {
                Slots { env: all.commands.iter_mut().map(|it| &mut it.env).collect(), ..none }
            }
        }
    }

    pub(super) fn drop_sign_in(&mut self) {
        self.access = self.access.without_sign_in();
    }

    pub(super) fn read(item: &Item) -> Result<Self> {
        let table = item.table()?;
        let (kind, value) = find_kind(item, &table)?;
        Ok(Self {
            protocol: (kind.read)(value, &table)?,
            include: table.list("include", pattern)?,
            exclude: table.list("exclude", restriction)?,
            may_match_nothing: table.list("may_match_nothing", pattern)?,
            effects: table.entries("effects", effect_override)?,
            words: table.entries("words", team_words)?,
            paging: table.entries("paging", paging::read)?,
            browse: table.or_default(OPENAPI_KEYS, "browse", boolean)?,
            timeout: table.or_default(COMMON_KEYS, "timeout", duration)?,
            access: AccessConfig::read(&table)?,
        })
    }

    pub(super) fn add_footprint(&self, name: &str, expander: &Expander, to: &mut Footprint) {
        let local = |template: &Template| match expander.location(template) {
            Ok(Location::File(path)) => Some(path),
            _ => None,
        };
        match &self.protocol {
            ProtocolConfig::OpenApi(api) => {
                to.descriptions.extend(local(&api.description));
                to.schemas.extend(api.overlays.iter().filter_map(|file| expander.path(file).ok()));
            }
            ProtocolConfig::GraphQl(api) => to.schemas.extend(api.schema.as_ref().and_then(local)),
            ProtocolConfig::Mcp(server) if server.is_command() => {
                to.add_program(server.program(name, expander))
            }
            ProtocolConfig::Mcp(_) => {}
            ProtocolConfig::Commands(all) => {
                all.commands.iter().for_each(|it| to.add_program(it.program(name, expander)));
            }
        }
    }

    pub(super) fn settings(&self, expander: &Expander) -> Result<ToolSettings> {
        Ok(ToolSettings {
            protocol: match &self.protocol {
                ProtocolConfig::OpenApi(config) => Protocol::OpenApi(config.settings(expander)?),
                ProtocolConfig::GraphQl(config) => Protocol::GraphQl(config.settings(expander)?),
                ProtocolConfig::Mcp(config) => Protocol::Mcp(config.settings(expander)?),
                ProtocolConfig::Commands(all) => Protocol::Commands(all.settings(expander)?),
            },
            include: self.include.clone(),
            exclude: self.exclude.clone(),
            may_match_nothing: self.may_match_nothing.clone(),
            effects: self.effects.clone(),
            paging: self.paging.clone(),
            words: self.words.clone(),
            browse: self.browse,
            timeout: self.timeout,
            access: match &self.protocol {
                // A changed proxy is no reason to restart a program.
                ProtocolConfig::Mcp(server) if server.is_command() => {
                    let renewable = expander.renewable(values(&server.env), false)?;
                    Access {
                        network: Network { renewable, ..Network::default() },
                        ..Access::default()
                    }
                }
                ProtocolConfig::Commands(_) => Access::default(),
                _ => self.access.settings(expander, self.protocol.credentials())?,
            },
        })
    }
}

/// Tells which kind of source a table describes, and refuses the keys that do not belong to it.
fn find_kind<'t, 'd>(item: &Item, table: &'t Table<'d>) -> Result<(&'static Kind, &'t Item<'d>)> {
    if let Some(dir) = table.get("dir") {
        return Err(dir.error(format_args!("a folder goes under [knowledge.{}]", item.name)));
    }
    let Some((kind, value)) = KINDS.iter().find_map(|kind| Some((kind, table.get(kind.key)?)))
    else {
        table.refuse_unknown(&names(&every_key()))?;
        return Err(item.error(
            r#"add `openapi = "FILE or URL"`, `graphql = "URL"`, `mcp = ["COMMAND", ...]` or `commands`"#,
        ));
    };
    let keys = names(&kind.all_keys());
    for other in KINDS {
        let foreign = names(other.keys).into_iter().filter(|key| !keys.contains(key));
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

#[derive(Clone)]
struct OpenApiConfig {
    description: Template,
    overlays: Vec<Template>,
    base_url: Option<Template>,
    is_behind_login: bool,
    headers: Vec<Named>,
    auth: Vec<Named>,
}

impl OpenApiConfig {
    fn read(description: &Item, table: &Table) -> Result<ProtocolConfig> {
        Ok(ProtocolConfig::OpenApi(Self {
            description: template(description)?,
            overlays: table.list("overlay", template)?,
            base_url: table.optional("base_url", template)?,
            is_behind_login: table.or_default(OPENAPI_KEYS, "behind_login", boolean)?,
            headers: table.entries("headers", header)?,
            auth: table.entries("auth", named_credential)?,
        }))
    }

    fn settings(&self, expander: &Expander) -> Result<OpenApiSettings> {
        Ok(OpenApiSettings {
            description: expander.location(&self.description)?,
            overlays: self
                .overlays
                .iter()
                .map(|file| expander.path(file))
                .collect::<Result<_>>()?,
            base_url: self.base_url.as_ref().map(|url| expander.url(url)).transpose()?,
            is_behind_login: self.is_behind_login,
            headers: expand_headers(&self.headers, expander)?,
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
            headers: expand_headers(&self.headers, expander)?,
        })
    }
}

pub fn effect(item: &Item) -> Result<Effect> {
    match item.string()? {
        "read" => Ok(Effect::Read),
        "write" => Ok(Effect::Write),
        "destructive" => Ok(Effect::Destructive),
        _ => Err(item.error(r#"expected "read", "write" or "destructive""#)),
    }
}

fn team_words(item: &Item) -> Result<(String, Vec<String>)> {
    let lists = text(item).map(|one| vec![one]).or_else(|_| item.list(text))?;
    let is_word = |word: &&str| word.contains(char::is_alphanumeric);
    let words = lists.iter().flat_map(|list| list.split(',')).map(str::trim).filter(is_word);
    let words: Vec<_> = words.map(String::from).collect();
    if words.is_empty() || !is_word(&item.name) {
        return Err(item.error(
            r#"expected the team's words for the vendor's, as in charge = "payment, bill""#,
        ));
    }
    Ok((item.name.to_owned(), words))
}

fn effect_override(item: &Item) -> Result<(Pattern, Effect)> {
    let effect = effect(item)?;
    let parse = if effect == Effect::Read { Pattern::new } else { Pattern::restriction };
    Ok((parse(item.name).map_err(|why| item.error(why))?, effect))
}
