//! An imported server. It becomes a `[tools.NAME]` table, and is checked as any other is.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::client::Client;
use super::entry::Server;
use super::env_file;
use super::translate::{Translation, translate};
use crate::credentials::secrets_of_variable;
use crate::document::Document;
use crate::expand::{Expander, resolve, word_at_home};
use crate::footprint::{Footprint, Program};
use crate::template::literal;
use crate::tokens::credentials_in;
use crate::tools::ToolConfig;
use crate::{Invocation, ToolSettings, Variables};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::secret::Secrets;

impl Server {
    pub fn variable_names(&self) -> BTreeSet<String> {
        translate(self, &Variables::new()).variable_names
    }

    pub fn settings(&self, variables: &Variables, secrets: &Secrets) -> Result<ToolSettings> {
        let settings = self.expand(variables, secrets);
        settings.context(|| format!("{}: server {:?}", self.origin.path.display(), self.name))
    }

    pub fn add_footprint(&self, name: &str, variables: &Variables, to: &mut Footprint) {
        let mut known = self.client_variables().unwrap_or_default();
        for (name, value) in variables {
            if !value.is_empty() || !known.contains_key(name) {
                known.insert(name.clone(), value.clone());
            }
        }
        let server = translate(self, &known);
        let workspace = &self.origin.workspace;
        let path = |named: Option<String>| resolve(workspace, &named?).ok();
        to.secrets.extend(self.client_env_files().into_iter().chain(path(server.env_file)));
        if server.url.is_some() {
            return;
        }
        to.add_program(Program {
            serves_its_folders: true,
            title: format!("the server `{name}`"),
            source: Some(name.into()),
            sandbox: None,
            command: Invocation {
                command: server.command.iter().map(|word| word_at_home(word)).collect(),
                env: server.env.into_iter().collect(),
                cwd: path(server.cwd).unwrap_or_else(|| workspace.clone()),
            },
            advice: (!self.trusts_workspace).then(|| {
                format!(
                    "write it as [tools.{name}] with its `cwd` elsewhere, import it with \
                     {{ path = {:?}, trust_workspace = true }}",
                    self.origin.path.to_string_lossy()
                )
            }),
        });
    }

    fn expand(&self, variables: &Variables, secrets: &Secrets) -> Result<ToolSettings> {
        let mut known = self.client_variables()?;
        known.extend(variables.clone());
        let mut server = translate(self, &known);
        if !server.problems.is_empty() {
            return Err(Error::invalid(server.problems.join("; ")));
        }
        let workspace = &self.origin.workspace;
        if let Some(path) = &server.env_file {
            for (name, value) in env_file::read(&resolve(workspace, path)?)? {
                secrets_of_variable(&name, &value).iter().for_each(|secret| secrets.add(secret));
                server.env.entry(name).or_insert(value);
            }
        }
        if self.origin.client == Client::ClaudeCode {
            let project = workspace.to_string_lossy().into();
            server.env.entry("CLAUDE_PROJECT_DIR".into()).or_insert(project);
        }
        register_secrets(&server, secrets);

        let cwd = server.cwd.as_deref().filter(|cwd| !cwd.is_empty());
        let base = &resolve(workspace, cwd.unwrap_or("."))?;
        let text = toml::to_string(&json!({ "entry": table(&server) }));
        let text = text.map_err(|why| Error::invalid(why.to_string()))?;
        let document = Document::generated(&text)?;
        let tool = document.root().optional("entry", ToolConfig::read)?;
        let tool = tool.ok_or_else(|| Error::invalid("the entry is empty"))?;
        let settings = tool.settings(&Expander { base, variables, secrets })?;
        // A client's denials outlive the tools that they name.
        Ok(ToolSettings { may_match_nothing: settings.exclude.clone(), ..settings })
    }

    /// Gemini takes the variables that the shell lacks from the first `.env` that it finds.
    fn client_variables(&self) -> Result<Variables> {
        let first = self.client_env_files().into_iter().find(|file| file.is_file());
        first.map_or(Ok(Variables::new()), |file| env_file::read(&file))
    }

    fn client_env_files(&self) -> Vec<PathBuf> {
        if self.origin.client != Client::Gemini || self.variable_names().is_empty() {
            return Vec::new();
        }
        let folders = [self.origin.workspace.clone()].into_iter().chain(env::home_dir());
        folders.flat_map(|folder| [".gemini/.env", ".env"].map(|name| folder.join(name))).collect()
    }
}

fn register_secrets(server: &Translation, secrets: &Secrets) {
    server.secrets.iter().for_each(|secret| secrets.add(secret));
    let arguments = server.command.windows(2).flat_map(|pair| credentials_in(&pair[1], &pair[0]));
    let values = server.env.values().chain(server.headers.values()).chain(&server.url);
    let inside = values.flat_map(|value| credentials_in(value, ""));
    arguments.chain(inside).for_each(|secret| secrets.add(secret));
}

fn table(server: &Translation) -> Value {
    let literals = |values: &BTreeMap<String, String>| -> Value {
        values.iter().map(|(name, value)| (name.clone(), literal(value))).collect()
    };
    let mut table = json!({ "include": server.include, "exclude": server.exclude });
    if let Some(timeout) = server.timeout {
        table["timeout"] = format!("{}ms", timeout.as_millis()).into();
    }
    let Some(url) = &server.url else {
        table["mcp"] = server.command.iter().map(|word| literal(word)).collect();
        table["env"] = literals(&server.env);
        return table;
    };
    table["mcp"] = literal(url).into();
    table["headers"] = literals(&server.headers);
    if server.is_sse {
        table["transport"] = "sse".into();
    }
    if let Some(id) = &server.client_id {
        table["oauth"] = json!({ "client_id": literal(id), "scopes": server.scopes });
        if let Some(url) = &server.redirect_url {
            table["oauth"]["redirect_url"] = literal(url).into();
        }
        if let Some(secret) = &server.client_secret {
            table["oauth"]["client_secret"] = literal(secret).into();
        }
    }
    table
}
