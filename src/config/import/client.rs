//! The clients whose configs can be imported, and where they keep them.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::document::Item;
use ctxfs_core::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    VsCode,
    Codex,
    Gemini,
}

/// Each with its value for `client`, and its name.
const CLIENTS: [(Client, &str, &str); 6] = [
    (Client::ClaudeCode, "claude-code", "Claude Code"),
    (Client::ClaudeDesktop, "claude-desktop", "Claude Desktop"),
    (Client::Cursor, "cursor", "Cursor"),
    (Client::VsCode, "vscode", "VS Code"),
    (Client::Codex, "codex", "Codex"),
    (Client::Gemini, "gemini", "Gemini"),
];

const IN_PROJECT: [&str; 5] = [
    ".mcp.json",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".codex/config.toml",
    ".gemini/settings.json",
];

impl Client {
    pub fn read(item: &Item) -> Result<Self> {
        let word = item.string()?;
        let found = CLIENTS.iter().find(|(_, key, _)| *key == word).map(|(client, ..)| *client);
        let keys = CLIENTS.map(|(_, key, _)| key).join(", ");
        found.ok_or_else(|| item.error(format_args!("expected one of {keys}")))
    }

    pub fn name(self) -> &'static str {
        CLIENTS.iter().find(|(client, ..)| *client == self).map_or("", |(.., name)| name)
    }

    /// The writer of a JSON file. Most share one root key, so the path has to tell.
    pub fn of_json(path: &Path, root: &Value) -> Self {
        let has_vs_code_keys = root["servers"].is_object() || root["mcp"]["servers"].is_object();
        if has_vs_code_keys && root["mcpServers"].is_null() {
            Self::VsCode
        } else if path.ends_with("claude_desktop_config.json") {
            Self::ClaudeDesktop
        } else if path.ends_with(".cursor/mcp.json") {
            Self::Cursor
        } else if path.ends_with("settings.json") {
            Self::Gemini
        } else {
            Self::ClaudeCode
        }
    }
}

/// The folder that a config belongs to, if it is a project's and not the user's.
pub fn project_of(path: &Path) -> Option<&Path> {
    let name = IN_PROJECT.iter().find(|name| path.ends_with(name))?;
    let folder = path.ancestors().nth(Path::new(name).iter().count())?;
    let is_home = home().is_some_and(|home| folder.canonicalize().is_ok_and(|own| own == home));
    (!is_home || *name == ".mcp.json").then_some(folder)
}

/// The configs that exist in `base`, above it within its repository, and in the home folder.
/// The nearest come first.
pub fn usual_paths(base: &Path) -> Vec<PathBuf> {
    let nearby = up_to_repository(base).flat_map(|dir| IN_PROJECT.map(|n| dir.join(n)));
    let mut paths = indexmap::IndexSet::<_>::from_iter(nearby);
    if let Some(home) = home() {
        let folder = |variable, default| {
            let moved = env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
            moved.unwrap_or_else(|| home.join(default))
        };
        paths.extend([
            folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
            folder("XDG_CONFIG_HOME", ".config").join("Claude/claude_desktop_config.json"),
            home.join(".cursor/mcp.json"),
            folder("XDG_CONFIG_HOME", ".config").join("Code/User/mcp.json"),
            home.join(".vscode-server/data/User/mcp.json"),
            folder("CODEX_HOME", ".codex").join("config.toml"),
            home.join(".gemini/settings.json"),
        ]);
    }
    paths.into_iter().filter(|path| path.is_file()).collect()
}

/// `folder`, and if it lies in a repository, those above it up to the top of that.
pub fn up_to_repository(folder: &Path) -> impl Iterator<Item = &Path> {
    let top = folder.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    folder.ancestors().take(top + 1)
}

fn home() -> Option<PathBuf> {
    env::home_dir()?.canonicalize().ok()
}
