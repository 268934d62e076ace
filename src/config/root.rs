//! The top of `ctxfs.toml`, and the settings of its sources and host commands.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use url::Url;

use super::access::{AccessConfig, Network};
use super::agents::{self, AgentConfig};
use super::credentials::is_credential_name;
use super::document::{self, Document, Table, duration};
use super::expand::{self, Expander, Variables};
use super::import::{self, CLIENT_FOLDERS, Imports, Server};
use super::inputs::Inputs;
use super::inspect::{self, InspectConfig};
use super::keys::{self, Keys, keys};
use super::knowledge::{self, FolderConfig};
use super::names::source_name;
use super::own_credentials::{self, OwnCredentials};
use super::quota;
use super::repeats::RepeatLimit;
use super::retention::{self, Retention};
use super::search::{self, SearchSettings};
use super::settings::{Invocation, ToolSettings};
use super::store::{Database, StoreConfig};
use super::template::NamedFiles;
use super::tools::ToolConfig;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::health::SourceKind;
use ctxfs_core::secret::Secrets;

pub const ROOT_KEYS: &[Keys] = &[KEYS, inspect::KEYS];
const KEYS: Keys = keys! {
    /// Other clients' MCP configs, whose servers become tool sources.
    import: List(&Either(&Text, &Table(&[import::KEYS]))),
    /// The URL of a PostgreSQL database that several hosts share, in place of SQLite.
    store: Text,
    /// A program and its arguments, run when a request starts to wait for a person.
    notify: List(&Text),
    /// Where people reach `ctxfs serve`, if that is not where it listens. Links to requests begin with it.
    console_url: Text,
    /// How long an untouched file stays in `pad`.
    pad_ttl: Duration = "24h",
    /// How long memory's earlier versions are kept.
    versions: Table(&[retention::KEYS]),
    /// Tool sources, by name. Each has one of `openapi`, `graphql`, `mcp` and `commands`.
    tools: Map(&Tool),
    /// Folders of documents, by name.
    knowledge: Map(&Table(&[knowledge::KEYS, super::access::CERTIFICATE_KEYS])),
    /// What each agent may reach, by its name or a glob such as "worker-*".
    agents: Map(&Table(agents::KEYS)),
    /// Shared spaces under `memory/shared`, by name.
    spaces: Map(&Table(&[quota::SPACE_KEYS])),
    /// The models behind search.
    search: Table(&[search::KEYS]),
};

/// A checked config. Its text may hold secrets, so it is not `Debug`.
#[derive(Clone)]
pub struct Config {
    /// Canonical, but for symlinks that an agent could have made.
    pub path: PathBuf,
    pub text: String,
    /// A program and its arguments; empty if there is none.
    notify: Vec<String>,
    pub console_url: Option<Url>,
    inspect: InspectConfig,
    store: Option<StoreConfig>,
    pub pad_ttl: Duration,
    pub retention: Retention,
    pub search: SearchSettings,
    pub(super) tools: IndexMap<String, ToolConfig>,
    pub(super) imports: Imports,
    pub(super) credentials: Vec<OwnCredentials>,
    /// No tool source has one of these names.
    pub knowledge: IndexMap<String, FolderConfig>,
    pub(super) agents: Vec<AgentConfig>,
    /// For the operator, and for an agent that the config no longer names.
    pub(super) usual_repeat_limit: Option<RepeatLimit>,
    pub(super) space_quotas: IndexMap<String, Option<u64>>,
    variable_names: BTreeSet<String>,
    /// Those that the config's own sources name.
    source_variable_names: BTreeSet<String>,
    pub(super) named_files: NamedFiles,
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

    /// Reads `text`, which is that of `file`, as if it took this config's place.
    pub fn candidate(&self, file: &Path, text: &str, inputs: &Inputs) -> Result<Self> {
        Self::read(&self.path, text, &Document::parse(file, &text.replace("\r\n", "\n"))?, inputs)
    }

    /// Whether it defines sources, and other ones than `other` does.
    pub fn has_other_sources(&self, other: &Self) -> bool {
        let sources = |config: &Self| {
            let table = config.text.parse::<toml::Table>().unwrap_or_default();
            ["tools", "knowledge", "import"].map(|key| table.get(key).cloned())
        };
        let own = sources(self);
        own.iter().any(Option::is_some) && own != sources(other)
    }

    pub(super) fn parse(path: &Path, text: &str, inputs: &Inputs) -> Result<Self> {
        // A script in a multi-line string must be the same however the file ends its lines.
        let plain = text.replace("\r\n", "\n");
        Self::read(path, text, &Document::parse(path, &plain)?, inputs)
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
        let credentials = own_credentials::read_all(&root, &tools)?;
        Ok(Self {
            source_variable_names: document.variables(),
            path: path.to_owned(),
            imports: Imports::read(&root, base, &tool_names, &folder_names, inputs)?,
            credentials,
            text: text.to_owned(),
            notify: root.list("notify", document::text)?,
            console_url: root.optional("console_url", |item| {
                console_url(&document::text(item)?).map_err(|why| item.error(why))
            })?,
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
        for (name, _) in self.tool_sources() {
            _ = self.tool_settings(name, variables, &secrets);
            self.variants(name, variables, &secrets);
        }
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

    pub fn notify_command(&self) -> Option<Invocation> {
        self.host_command(&self.notify)
    }

    pub fn inspects(&self) -> bool {
        !self.inspect.command.is_empty()
    }

    /// Also `None` if its path cannot be worked out.
    pub fn inspect_command(&self) -> Option<Invocation> {
        self.host_command(&self.inspect.command)
    }

    pub fn inspect_timeout(&self) -> Duration {
        self.inspect.timeout
    }

    /// It runs in `/`, since the config's folder may be an agent's workspace.
    pub(super) fn host_command(&self, words: &[String]) -> Option<Invocation> {
        let command = expand::host_command(self.path.parent()?, words).ok()?;
        (!command.is_empty()).then(|| Invocation { command, env: Vec::new(), cwd: "/".into() })
    }

    pub fn has_secret_commands(&self) -> bool {
        !self.named_files.commands.is_empty()
    }

    /// `None` if the store is the data folder's.
    pub fn database(&self, variables: &Variables) -> Result<Option<Database>> {
        let secrets = Secrets::default();
        let expander = self.expander(variables, &secrets);
        self.store.as_ref().map(|store| store.database(&expander)).transpose()
    }

    /// `store` as it is written.
    pub fn store_text(&self) -> Option<&str> {
        self.store.as_ref().map(|store| &*store.text)
    }

    /// The proxies that the caller's own variables name.
    pub fn callers_network(&self, variables: &Variables, secrets: &Secrets) -> Result<Network> {
        Ok(AccessConfig::default()
            .settings(&self.expander(variables, secrets), Vec::new())?
            .network)
    }

    pub(super) fn expander<'a>(
        &'a self,
        variables: &'a Variables,
        secrets: &'a Secrets,
    ) -> Expander<'a> {
        Expander { base: self.path.parent().unwrap_or(&self.path), variables, secrets }
    }

    pub(super) fn lacks(&self, table: &str, name: &str) -> Error {
        Error::invalid(format!("{} has no [{table}.{name}]", self.path.display()))
    }
}

pub fn console_url(text: &str) -> Result<Url, &'static str> {
    let is_origin = |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
    let url =
        Url::parse(text).ok().filter(|url| url.scheme().starts_with("http") && is_origin(url));
    url.ok_or("give a URL without a path, such as https://ctxfs.example.com")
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
