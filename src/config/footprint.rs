//! The host's files and programs that a config depends on.

use std::path::PathBuf;

use super::credentials::is_credential_name;
use super::settings::{Invocation, ServerSandbox};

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
    /// Set if it is an MCP server, or a source's command.
    pub source: Option<String>,
    /// An agent may ask it for anything in the folders that its arguments name.
    pub serves_its_folders: bool,
    pub command: Invocation,
    pub sandbox: Option<ServerSandbox>,
    /// What to do about a workspace that it depends on. `None` if it trusts workspaces.
    pub advice: Option<String>,
}

impl Footprint {
    pub(super) fn add_program(&mut self, program: Program) {
        let Invocation { command, env, cwd } = &program.command;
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
