//! `ctxfs.toml`: reading it, checking it, and expanding its variables.

mod accepted;
mod access;
mod agents;
mod bans;
mod credentials;
mod document;
mod expand;
mod footprint;
mod import;
mod inputs;
mod inspect;
mod keys;
mod knowledge;
mod limits;
mod mcp;
mod model;
mod named;
mod names;
mod network;
mod paging;
#[cfg(test)]
mod properties;
mod quota;
mod repeats;
mod retention;
mod sandbox;
#[cfg(test)]
mod schema;
mod search;
mod secret_files;
pub mod secret_names;
mod settings;
mod store;
mod supervision;
mod template;
#[cfg(test)]
mod tests;
mod tokens;
mod tools;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;

pub use self::accepted::{Ledger, symlinks_to};
pub use self::access::{
    Access, CERTIFICATE_VARIABLES, Flow, Network, OAuthSettings, proxy_variables,
};
use self::agents::AgentConfig;
pub use self::credentials::{is_credential_name, random_values};
use self::document::{Document, Table, duration};
use self::expand::Expander;
pub use self::expand::{Variables, expand_home};
use self::footprint::NamedFiles;
pub use self::footprint::{Footprint, Program, credential_in};
pub use self::import::{CLIENT_FOLDERS, Preview, tool_pattern, usual_paths};
use self::import::{Imports, Server};
pub use self::inputs::{Input, Inputs, Proposal};
use self::inspect::InspectConfig;
use self::keys::{Keys, keys};
pub use self::knowledge::FolderConfig;
pub use self::model::ModelSettings;
use self::names::{check_name, source_name};
pub use self::network::{Endpoint, HostGrant};
pub use self::paging::{PagingRule, Whereabouts};
pub use self::repeats::RepeatLimit;
pub use self::retention::Retention;
pub use self::sandbox::{GrantedFolder, SandboxSettings};
#[cfg(test)]
pub use self::schema::schema;
pub use self::search::{MODEL_CACHE, ModelSource, Prefixes, SearchSettings, callers_model_cache};
pub use self::secret_files::SecretFiles;
pub use self::settings::*;
pub use self::store::Database;
use self::store::StoreConfig;
pub use self::template::literal;
use self::tools::ToolConfig;
use crate::encoding::decode;
use crate::error::{Context, Error, Result};
use crate::health::SourceKind;
use crate::mount_table::canonicalize_outside_ctxfs;
use crate::policy::{Grants, OPERATOR, Policy};
use crate::secret::Secrets;

const ROOT_KEYS: &[Keys] = &[KEYS, inspect::KEYS];
const KEYS: Keys = keys! {
    /// Other clients' MCP configs, whose servers become tool sources.
    import: List(&Either(&Text, &Table(&[import::KEYS]))),
    /// The URL of a PostgreSQL database that several hosts share, in place of SQLite.
    store: Text,
    /// A program and its arguments, run when a request starts to wait for a person.
    notify: List(&Text),
    /// How long an untouched file stays in `pad`.
    pad_ttl: Duration = "24h",
    /// How long memory's earlier versions are kept.
    versions: Table(&[retention::KEYS]),
    /// Tool sources, by name. Each has one of `openapi`, `graphql` and `mcp`.
    tools: Map(&Tool),
    /// Folders of documents, by name.
    knowledge: Map(&Table(&[knowledge::KEYS])),
    /// What each agent may reach, by its name or a glob such as "worker-*".
    agents: Map(&Table(agents::KEYS)),
    /// Shared spaces under `memory/shared`, by name.
    spaces: Map(&Table(&[quota::SPACE_KEYS])),
    /// The models behind search.
    search: Table(&[search::KEYS]),
};
const MAX_FILE_MIB: u64 = 16;

/// A checked config. Its text may hold secrets, so it is not `Debug`.
#[derive(Clone)]
pub struct Config {
    /// Canonical, but for symlinks that an agent could have made.
    pub path: PathBuf,
    pub text: String,
    /// A program and its arguments; empty if there is none.
    notify: Vec<String>,
    inspect: InspectConfig,
    store: Option<StoreConfig>,
    pub pad_ttl: Duration,
    pub retention: Retention,
    pub search: SearchSettings,
    tools: IndexMap<String, ToolConfig>,
    imports: Imports,
    /// No tool source has one of these names.
    pub knowledge: IndexMap<String, FolderConfig>,
    agents: Vec<AgentConfig>,
    /// For the operator, and for an agent that the config no longer names.
    usual_repeat_limit: Option<RepeatLimit>,
    space_quotas: IndexMap<String, Option<u64>>,
    variable_names: BTreeSet<String>,
    /// Those that the config's own sources name.
    source_variable_names: BTreeSet<String>,
    named_files: NamedFiles,
}

impl Config {
    /// `path` is absolute.
    pub fn load(path: &Path, inputs: &Inputs) -> Result<Self> {
        Self::parse(path, &config_text(path, inputs)?, inputs)
    }

    /// The same for an entry that `add` has yet to write, so that no error names a line. Nor does
    /// any name `placeholder`, a dotted key that stands in for one that is not known yet.
    pub fn load_unwritten(path: &Path, inputs: &Inputs, placeholder: Option<&str>) -> Result<Self> {
        let text = config_text(path, inputs)?;
        let document = Document::generated(&text)?.with_placeholder(placeholder);
        Self::read(path, &text, &document, inputs)
    }

    fn parse(path: &Path, text: &str, inputs: &Inputs) -> Result<Self> {
        Self::read(path, text, &Document::parse(path, text)?, inputs)
    }

    fn read(path: &Path, text: &str, document: &Document, inputs: &Inputs) -> Result<Self> {
        let root = document.root();
        root.refuse_unknown(&keys::names(ROOT_KEYS))?;
        let tools: IndexMap<_, _> =
            root.entries("tools", |item| Ok((source_name(item)?, ToolConfig::read(item)?)))?;
        let knowledge: IndexMap<_, _> = root.entries("knowledge", |item| {
            if tools.contains_key(item.name) {
                return Err(item.error("a source under [tools] has this name; choose another"));
            }
            Ok((source_name(item)?, FolderConfig::read(item)?))
        })?;
        let tool_names: Vec<_> = tools.keys().map(String::as_str).collect();
        let folder_names: Vec<_> = knowledge.keys().map(String::as_str).collect();
        let base = path.parent().unwrap_or(path);
        Ok(Self {
            source_variable_names: document.variables(),
            path: path.to_owned(),
            imports: Imports::read(&root, base, &tool_names, &folder_names, inputs)?,
            text: text.to_owned(),
            notify: root.list("notify", document::text)?,
            inspect: InspectConfig::read(&root)?,
            store: root.optional("store", StoreConfig::read)?,
            pad_ttl: root.or_default(KEYS, "pad_ttl", duration)?,
            retention: Retention::read(&root)?,
            search: SearchSettings::read(&root, base)?,
            tools,
            knowledge,
            agents: root.entries("agents", AgentConfig::read)?,
            usual_repeat_limit: RepeatLimit::read(&Table::default())?,
            space_quotas: root.entries("spaces", quota::space)?,
            variable_names: document.variables(),
            named_files: document.named_files(),
        })
    }

    /// Every variable that the config or an imported server names.
    pub fn variable_names(&self) -> BTreeSet<String> {
        let imported = self.imports.servers.values().flat_map(Server::variable_names);
        imported.chain(self.variable_names.clone()).collect()
    }

    /// Those of them that every view shares. The rest, such as a model's key, are each run's own.
    pub fn source_variable_names(&self) -> BTreeSet<String> {
        let imported = self.imports.servers.values().flat_map(Server::variable_names);
        let clients = CLIENT_FOLDERS.into_iter().filter(|_| !self.imports.files.is_empty());
        imported
            .chain(clients.map(String::from))
            .chain(self.source_variable_names.clone())
            .collect()
    }

    pub fn store_variable_names(&self) -> Vec<String> {
        let text = self.store_text().unwrap_or_default();
        let is_named = |name: &&String| {
            ["}", ":-"].iter().any(|end| text.contains(&format!("${{{name}{end}")))
        };
        self.variable_names.iter().filter(is_named).cloned().collect()
    }

    pub fn has_agents(&self) -> bool {
        !self.agents.is_empty()
    }

    /// Whether both were read from the same text.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.text == other.text && self.imports.files == other.imports.files
    }

    /// The name and the kind of each tool source, imported ones too.
    pub fn tool_sources(&self) -> impl Iterator<Item = (&String, SourceKind)> {
        let own = self.tools.iter().map(|(name, tool)| (name, tool.kind()));
        own.chain(self.imports.servers.keys().map(|name| (name, SourceKind::Mcp)))
    }

    /// Expands one tool source, and adds its secrets to `secrets`.
    pub fn tool_settings(
        &self,
        name: &str,
        variables: &Variables,
        secrets: &Secrets,
    ) -> Result<ToolSettings> {
        if let Some(server) = self.imports.servers.get(name) {
            return server.settings(variables, secrets);
        }
        let tool = self.tools.get(name).ok_or_else(|| self.lacks("tools", name))?;
        tool.settings(&self.expander(variables, secrets))
    }

    /// Those of every source and model that can be expanded.
    pub fn secrets(&self, variables: &Variables) -> Secrets {
        let secrets = Secrets::default();
        self.tool_sources().for_each(|(name, _)| _ = self.tool_settings(name, variables, &secrets));
        self.agents.iter().filter_map(|agent| agent.model.as_ref()).for_each(|model| {
            _ = model.settings(&self.expander(variables, &secrets));
        });
        // One missing variable must not hide the others.
        for (name, value) in variables {
            if self.variable_names.contains(name) && is_credential_name(name) {
                secrets.add(value);
            }
        }
        secrets
    }

    pub fn folder_settings(&self, name: &str, variables: &Variables) -> Result<FolderSettings> {
        let folder = self.knowledge.get(name).ok_or_else(|| self.lacks("knowledge", name))?;
        let real = |path: &Path| canonicalize_outside_ctxfs(path).unwrap_or_else(|_| path.into());
        let settings = folder.settings(&self.expander(variables, &Secrets::default()))?;
        let top = real(&settings.dir);
        let inside = |path: &Path| Some(real(path).strip_prefix(&top).ok()?.to_owned());
        Ok(FolderSettings {
            secret_files: self
                .footprint(variables)
                .secrets
                .iter()
                .filter_map(|it| inside(it))
                .collect(),
            configs: self.own_files().filter_map(inside).collect(),
            ..settings
        })
    }

    pub fn policy(&self, agent: &str) -> Result<Policy> {
        if agent == OPERATOR {
            return Ok(Policy::operator());
        }
        Ok(Policy::new(agent, self.agent(agent)?.grants.clone()))
    }

    pub fn notify_command(&self) -> Option<McpCommand> {
        self.host_command(&self.notify)
    }

    /// It runs in `/`, since the config's folder may be an agent's workspace.
    fn host_command(&self, words: &[String]) -> Option<McpCommand> {
        let mut command: Vec<_> = words.iter().map(|word| expand::word_at_home(word)).collect();
        let program = command.first_mut()?;
        if program.contains('/') {
            let path = expand::resolve(self.path.parent()?, program).ok()?;
            *program = path.to_string_lossy().into_owned();
        }
        Some(McpCommand { command, env: Vec::new(), cwd: "/".into() })
    }

    /// Each table under `[agents]`, by its name or glob.
    pub fn agent_grants(&self) -> impl Iterator<Item = (&str, &Grants)> {
        self.agents.iter().map(|agent| (agent.name.as_str(), &agent.grants))
    }

    /// The agents that are named without a wildcard. The operator is not among them.
    pub fn agent_names(&self) -> Vec<String> {
        let exact = self.agents.iter().filter(|agent| agent.glob.is_none());
        exact.map(|agent| agent.name.clone()).collect()
    }

    /// The spaces under `[spaces]`, and those that some grant names without a wildcard.
    pub fn shared_spaces(&self) -> BTreeSet<String> {
        let granted = self.agents.iter().flat_map(|agent| agent.grants.shared_spaces());
        granted.map(Into::into).chain(self.space_quotas.keys().cloned()).collect()
    }

    pub fn agent_quota(&self, agent: &str) -> Option<u64> {
        self.agent(agent).ok()?.quota
    }

    pub fn space_quota(&self, space: &str) -> Option<u64> {
        *self.space_quotas.get(space)?
    }

    fn agent(&self, name: &str) -> Result<&AgentConfig> {
        check_name(name).map_err(Error::invalid)?;
        if let Some(exact) = self.agents.iter().find(|agent| agent.name == name) {
            return Ok(exact);
        }
        // The operator cannot be configured, not even by `*`.
        let matches = |agent: &&AgentConfig| {
            name != OPERATOR && agent.glob.as_ref().is_some_and(|glob| glob.covers(name))
        };
        let mut matching = self.agents.iter().filter(matches);
        let why = match (matching.next(), matching.next()) {
            (Some(only), None) => return Ok(only),
            (Some(first), Some(second)) => {
                format!("the agent `{name}` matches both `{}` and `{}`", first.name, second.name)
            }
            (None, _) => {
                let configured = self.agents.iter().map(|agent| agent.name.as_str());
                let known: Vec<_> = [OPERATOR].into_iter().chain(configured).collect();
                format!("there is no agent `{name}` (known: {})", known.join(", "))
            }
        };
        Err(Error::invalid(format!("{}: {why}; add [agents.{name:?}]", self.path.display())))
    }

    fn expander<'a>(&'a self, variables: &'a Variables, secrets: &'a Secrets) -> Expander<'a> {
        Expander { base: self.path.parent().unwrap_or(&self.path), variables, secrets }
    }

    fn lacks(&self, table: &str, name: &str) -> Error {
        Error::invalid(format!("{} has no [{table}.{name}]", self.path.display()))
    }
}

fn config_text(path: &Path, inputs: &Inputs) -> Result<String> {
    match inputs.text(path).context(|| format!("cannot read the config {}", path.display())) {
        Err(error) if error.is_not_found() => Err(no_config(path)),
        text => text,
    }
}

fn no_config(path: &Path) -> Error {
    let message = format!(
        "there is no config at {}. Run `ctxfs init` to write one, \
         or point at one with --config FILE or CTXFS_CONFIG",
        path.display()
    );
    Error::new(libc::ENOENT, message)
}

/// Reads a file that a config takes a value from.
fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes)?;
    text_of(&bytes)
}

fn text_of(bytes: &[u8]) -> Result<String> {
    if bytes.len() as u64 > MAX_FILE_MIB << 20 {
        return Err(Error::invalid(format!("it is larger than {MAX_FILE_MIB} MiB")));
    }
    Ok(decode(bytes)?.into_owned())
}
