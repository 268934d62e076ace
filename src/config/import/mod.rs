//! `import`: the MCP configs of other clients, read in place.

mod client;
mod entry;
mod env_file;
mod file;
mod literals;
mod naming;
mod preview;
#[cfg(test)]
mod properties;
mod server;
mod syntax;
mod translate;

use std::path::Path;

use indexmap::IndexMap;

use self::client::Client;
pub use self::client::usual_paths;
pub use self::entry::Server;
use self::file::ClientConfig;
pub use self::file::{CLIENT_FOLDERS, ImportedFile, parse_any};
pub use self::literals::literal_credential;
pub use self::naming::tool_pattern;
pub use self::preview::Preview;
use super::Inputs;
use super::document::{Item, Table, boolean};
use super::expand::resolve;
use super::keys::{Keys, keys, names};
use ctxfs_core::error::Result;

pub const KEYS: Keys = keys! {
    /// The client's config file.
    path: Required(&Text),
    /// Whose file it is. By default this is told from its name and keys.
    client: Word(&["claude-code", "claude-desktop", "cursor", "vscode", "codex", "gemini"]),
    /// Lets an agent write a folder that the file's servers take code from.
    trust_workspace: Boolean = false,
};

#[derive(Clone, Default)]
pub struct Imports {
    pub files: Vec<ImportedFile>,
    /// By source name.
    pub servers: IndexMap<String, Server>,
}

impl Imports {
    /// `tools` and `folders` are the names of the config's own sources.
    pub fn read(
        root: &Table,
        base: &Path,
        tools: &[&str],
        folders: &[&str],
        inputs: &Inputs,
    ) -> Result<Self> {
        let mut files = Vec::new();
        let mut by_name = IndexMap::new();
        for config in root.list("import", |item| read_one(item, base, inputs))? {
            files.extend(config.files);
            for server in config.servers {
                by_name.entry(server.name.clone()).or_insert(server);
            }
        }
        let names = naming::source_names(&Vec::from_iter(by_name.keys().cloned()), folders);
        let named = names.into_iter().zip(by_name.into_values());
        let used = named.filter(|(name, server)| server.is_enabled && !tools.contains(&&**name));
        Ok(Self { files, servers: used.collect() })
    }
}

fn read_one(item: &Item, base: &Path, inputs: &Inputs) -> Result<ClientConfig> {
    let (path, client, trust) = match item.table() {
        Ok(table) => {
            table.refuse_unknown(&names(&[KEYS]))?;
            let path = table.get("path").ok_or_else(|| item.error("add the file's `path`"))?;
            let trust = table.or_default(KEYS, "trust_workspace", boolean)?;
            (path.string()?, table.optional("client", Client::read)?, trust)
        }
        Err(_) => (item.string()?, None, false),
    };
    let config =
        resolve(base, path).and_then(|path| ClientConfig::read(&path, client, base, inputs));
    let mut config = config.map_err(|why| {
        item.position.wrap(why.reworded(format!("{why}; mend it, or take it out of `import`")))
    })?;
    for server in &mut config.servers {
        server.trusts_workspace = trust;
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use crate::Config;

    #[test]
    fn a_config_tells_which_files_and_variables_it_imported() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.json");
        let text = r#"{"mcpServers":{"a":{"url":"${A}"}}}"#;
        std::fs::write(&path, text).unwrap();
        let config = Config::parse(
            &folder.path().join("c.toml"),
            "import = ['a.json']",
            &Default::default(),
        )
        .unwrap();
        assert!(config.imports.files == [super::ImportedFile { path, text: text.into() }]);
        assert_eq!(Vec::from_iter(config.variable_names()), ["A"]);
    }
}
