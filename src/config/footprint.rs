//! The host's files that a config depends on. One value that cannot be expanded hides no other.

use std::path::{Path, PathBuf};

use super::credentials::is_credential_name;
use super::inputs::Input;
use super::template::Template;
use super::{Config, McpCommand, ServerSandbox, Variables, import};
use crate::encoding::decode;
use crate::secret::Secrets;

/// Paths as the config has them.
#[derive(Clone, Default)]
pub struct NamedFiles {
    pub secrets: Vec<Template>,
    pub authorities: Vec<Template>,
}

#[derive(Default)]
pub struct Footprint {
    /// Files whose content is secret.
    pub secrets: Vec<PathBuf>,
    /// Files that say which servers to trust.
    pub authorities: Vec<PathBuf>,
    /// Folders with the models that rank every agent's searches.
    pub models: Vec<PathBuf>,
    pub programs: Vec<Program>,
    /// The first file of each local OpenAPI description.
    pub descriptions: Vec<PathBuf>,
    /// GraphQL schemas and OpenAPI overlays, which refer to no other file.
    pub schemas: Vec<PathBuf>,
}

/// A command that the daemon runs outside every agent's sandbox.
pub struct Program {
    /// As in "the server `git`".
    pub title: String,
    /// Set if it is an MCP server.
    pub source: Option<String>,
    pub command: McpCommand,
    pub sandbox: Option<ServerSandbox>,
    /// What to do about a workspace that it depends on. `None` if it trusts workspaces.
    pub advice: Option<String>,
}

impl Footprint {
    pub(super) fn add_program(&mut self, program: Program) {
        let McpCommand { command, env, cwd } = &program.command;
        let is_credential = |name: &str| is_credential_name(name.trim_end_matches("_FILE"));
        let named = env.iter().filter(|(name, _)| is_credential(name));
        self.secrets.extend(named.map(|(_, value)| cwd.join(value)).filter(|file| file.is_file()));
        self.secrets.extend(env_files(command).map(|file| cwd.join(file)));
        self.programs.push(program);
    }
}

/// As Node, Deno, uv and Docker are given them.
fn env_files(command: &[String]) -> impl Iterator<Item = &str> {
    let words = command.iter().flat_map(|argument| argument.splitn(2, '='));
    let pairs = words.clone().zip(words.skip(1));
    pairs.filter(|(flag, _)| flag.starts_with("--env-file")).map(|(_, file)| file)
}

/// The key at which a config or import has a credential written out.
pub fn credential_in(file: &[u8]) -> Option<String> {
    import::literal_credential(&import::parse_any(&decode(file).ok()?)?)
}

impl Config {
    pub fn footprint(&self, variables: &Variables) -> Footprint {
        let secrets = Secrets::default();
        let unset = self.variable_names().into_iter().map(|name| (name, String::new()));
        let variables = &unset.chain(variables.clone()).collect();
        let expander = self.expander(variables, &secrets);
        let paths =
            |files: &[Template]| files.iter().filter_map(|file| expander.path(file).ok()).collect();
        let mut footprint = Footprint {
            secrets: paths(&self.named_files.secrets),
            authorities: paths(&self.named_files.authorities),
            models: self.model_folders(variables),
            ..Footprint::default()
        };
        let database = self.database(variables).ok().flatten();
        footprint.authorities.extend(database.and_then(|database| database.ca));
        let commands = [("notify", self.notify_command()), ("inspect", self.inspect_command())];
        footprint.programs.extend(commands.into_iter().filter_map(|(key, command)| {
            let (title, advice) = (format!("the `{key}` command"), Some("move that out".into()));
            Some(Program { title, source: None, command: command?, sandbox: None, advice })
        }));
        for (name, tool) in &self.tools {
            tool.add_footprint(name, &expander, &mut footprint);
        }
        for (name, server) in &self.imports.servers {
            server.add_footprint(name, variables, &mut footprint);
        }
        footprint
    }

    /// The config and its imports.
    pub fn own_files(&self) -> impl Iterator<Item = &Path> {
        [&*self.path].into_iter().chain(self.imports.files.iter().map(|file| &*file.path))
    }

    /// The config or imports that hold a credential just now, each with the key that does.
    pub fn literal_credentials(&self) -> Vec<(&Path, String)> {
        let imported = self.imports.files.iter().map(|file| (&*file.path, &file.text));
        let files = [(&*self.path, &self.text)].into_iter().chain(imported);
        let found = files.filter_map(|(path, served)| {
            let present = Input::present(path).ok()?.bytes;
            let root = decode(&present).ok().and_then(|text| import::parse_any(&text));
            Some((path, import::literal_credential(&root.or_else(|| import::parse_any(served))?)?))
        });
        found.collect()
    }
}
