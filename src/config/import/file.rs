//! One client's config: which servers it has, and which of them it turns off.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde_json::{Map, Value};

use super::client::{Client, project_of, up_to_repository};
use super::entry::{Origin, Server};
use crate::Inputs;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::wording::pasting_hint;

/// Where Claude Code keeps a project's choices about its servers.
const CLAUDE_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
/// The variables that say where Claude Code and Codex keep the user's settings.
pub const CLIENT_FOLDERS: [&str; 2] = ["CLAUDE_CONFIG_DIR", "CODEX_HOME"];
const CLAUDE_MANAGED: &str = "/etc/claude-code/managed-settings.json";

/// A file that `import` read. Its text may hold secrets, so it is not `Debug`.
#[derive(Clone, PartialEq)]
pub struct ImportedFile {
    pub path: PathBuf,
    pub text: String,
}

pub struct ClientConfig {
    pub client: Client,
    pub files: Vec<ImportedFile>,
    pub servers: Vec<Server>,
}

impl ClientConfig {
    /// `base` stands in as the project of a config that belongs to none.
    pub fn read(path: &Path, client: Option<Client>, base: &Path, inputs: &Inputs) -> Result<Self> {
        let is_toml = path.extension().is_some_and(|extension| extension == "toml");
        let client = client.or(is_toml.then_some(Client::Codex));
        let mut files = Vec::new();
        let root = load(path, client == Some(Client::Codex), inputs, &mut files)?;
        let client = client.unwrap_or_else(|| Client::of_json(path, &root));
        let workspace = project_of(path).unwrap_or(base);
        // VS Code's settings.json holds under `mcp` what its mcp.json holds at the top.
        let is_nested = client == Client::VsCode && root["servers"].is_null();
        let root = if is_nested { &root["mcp"] } else { &root };

        let key = match client {
            Client::VsCode => "servers",
            Client::Codex => "mcp_servers",
            _ => "mcpServers",
        };
        let mut entries = table(path, root, key)?;
        let mut switches = Switches::default();
        let mut optional = |path: PathBuf| {
            let absent = [libc::ENOENT, libc::ENOTDIR, libc::EISDIR];
            match load(&path, client == Client::Codex, inputs, &mut files) {
                Err(error) if absent.contains(&error.errno) => Ok(Value::Null),
                settings => settings,
            }
        };
        let mut users = Vec::new();
        for file in users_settings(client, inputs).into_iter().filter(|file| file != path) {
            users.push(optional(file)?);
        }
        match client {
            Client::Gemini => {
                let all = || [root].into_iter().chain(&users);
                switches.allowed = all().find_map(|it| it["mcp"].get("allowed")).map(strings);
                switches.off = all().flat_map(|it| strings(&it["mcp"]["excluded"])).collect();
                users.iter().for_each(|user| add_denials(&mut entries, &user[key], "excludeTools"));
            }
            Client::Codex => {
                users
                    .iter()
                    .for_each(|user| add_denials(&mut entries, &user[key], "disabled_tools"));
            }
            Client::ClaudeCode => {
                let project = claude_project(root, workspace);
                entries.extend(table(path, project, key)?);
                switches.off = strings(&project["disabledMcpServers"]);
                for name in CLAUDE_SETTINGS {
                    users.push(optional(workspace.join(name))?);
                }
                for settings in &users {
                    switches.denied.extend(strings(&settings["permissions"]["deny"]));
                    if path.ends_with(".mcp.json") {
                        switches.off.extend(strings(&settings["disabledMcpjsonServers"]));
                    }
                }
            }
            _ => {}
        }

        let path = path.into();
        let workspace = workspace.into();
        let inputs = root["inputs"].clone();
        let origin = Arc::new(Origin { client, path, workspace, inputs });
        let servers = entries.into_iter().map(|(name, entry)| Server {
            is_enabled: switches.permit(&name)
                && entry["enabled"] != false
                && entry["disabled"] != true,
            denied_tools: switches.denied_tools(&name),
            origin: origin.clone(),
            trusts_workspace: false,
            name,
            entry,
        });
        Ok(Self { client, files, servers: servers.collect() })
    }
}

/// The client's settings that hold in every project.
fn users_settings(client: Client, inputs: &Inputs) -> Vec<PathBuf> {
    let home = inputs.folder_named_by("HOME").or_else(env::home_dir);
    let folder = |variable: &str, usual: &str| {
        inputs.folder_named_by(variable).or_else(|| Some(home.as_ref()?.join(usual)))
    };
    let [claude, codex] = CLIENT_FOLDERS;
    let own = match client {
        Client::ClaudeCode => folder(claude, ".claude").map(|it| it.join("settings.json")),
        Client::Codex => folder(codex, ".codex").map(|it| it.join("config.toml")),
        Client::Gemini => home.as_ref().map(|home| home.join(".gemini/settings.json")),
        _ => None,
    };
    own.into_iter().chain((client == Client::ClaudeCode).then(|| CLAUDE_MANAGED.into())).collect()
}

/// Adds what the user denies of a server to the project's entry of the same name.
fn add_denials(entries: &mut Map<String, Value>, users: &Value, key: &str) {
    for (name, entry) in entries {
        let (Some(entry), user) = (entry.as_object_mut(), &users[name]) else { continue };
        if user["enabled"] == false {
            entry.entry("enabled").or_insert(false.into());
        }
        if let Value::Array(denied) = entry.entry(key).or_insert(Value::Array(Vec::new())) {
            denied.extend(strings(&user[key]).into_iter().map(Value::from));
        }
    }
}

/// What a client says about its servers outside their entries.
#[derive(Default)]
struct Switches {
    allowed: Option<Vec<String>>,
    off: Vec<String>,
    /// Claude Code's rules: `mcp__SERVER` or `mcp__SERVER__TOOL`.
    denied: Vec<String>,
}

impl Switches {
    fn permit(&self, server: &String) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.contains(server))
            && !self.off.contains(server)
            && !self.denied_tools(server).iter().any(|tool| tool == "*")
    }

    fn denied_tools(&self, server: &str) -> Vec<String> {
        let spelt = server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let tools = self.denied.iter().filter_map(|rule| {
            let rule = rule.strip_prefix("mcp__")?;
            if rule == "*" || rule == spelt {
                return Some("*");
            }
            rule.strip_prefix(&spelt).or_else(|| rule.strip_prefix('*'))?.strip_prefix("__")
        });
        // Claude Code writes `_` for each character that a model's tool cannot have.
        tools.map(|tool| tool.replace('_', "[!a-zA-Z0-9-]")).collect()
    }
}

/// The part of `~/.claude.json` for the nearest project that holds `folder`, within its repository.
fn claude_project<'a>(root: &'a Value, folder: &Path) -> &'a Value {
    let mut folders = up_to_repository(folder);
    folders.find_map(|folder| root["projects"].get(folder.to_str()?)).unwrap_or(&Value::Null)
}

fn table(path: &Path, parent: &Value, key: &str) -> Result<Map<String, Value>> {
    match &parent[key] {
        Value::Null if holds_only_servers(parent) => {
            Err(Error::invalid(format!("{}: its servers must stand under `{key}`", path.display())))
        }
        Value::Null => Ok(Map::new()),
        Value::Object(entries) => Ok(entries.clone()),
        _ => Err(Error::invalid(format!("{}: `{key}` must hold servers by name", path.display()))),
    }
}

/// As the snippet in a server's README does.
fn holds_only_servers(parent: &Value) -> bool {
    let is_server = |entry: &Value| entry["command"].is_string() || entry["url"].is_string();
    parent.as_object().is_some_and(|entries| !entries.is_empty() && entries.values().all(is_server))
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect()
}

fn load(
    path: &Path,
    is_toml: bool,
    inputs: &Inputs,
    files: &mut Vec<ImportedFile>,
) -> Result<Value> {
    let text = inputs.text(path).context(|| format!("cannot read {}", path.display()))?;
    let parsed = if is_toml { parse_toml(&text) } else { parse_json(&text) };
    let root = parsed.map_err(|why| Error::invalid(format!("{}:{why}", path.display())))?;
    files.push(ImportedFile { path: path.into(), text });
    Ok(root)
}

/// A config in either syntax.
pub fn parse_any(text: &str) -> Option<Value> {
    parse_toml(text).or_else(|_| parse_json(text)).ok()
}

fn parse_json(text: &str) -> Result<Value, String> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    match parse_to_serde_value(text, &options) {
        Ok(root @ (Value::Object(_) | Value::Null)) => Ok(root),
        Ok(_) => Err("1: expected an object in {braces}".into()),
        Err(error) => {
            let line = error.line_display();
            Err(format!("{line}: invalid JSON: {}{}", error.kind(), pasting_hint(text, line)))
        }
    }
}

fn parse_toml(text: &str) -> Result<Value, String> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        format!("{line}: invalid TOML: {}{}", error.message(), pasting_hint(text, line))
    })
}
