//! Files that hold credentials, as told by their names and their content.

use std::path::Path;

const SAMPLES: [&str; 5] = ["example", "sample", "template", "dist", "md"];
const KEY_STORES: [&str; 5] = ["p12", "pfx", "jks", "keystore", "ppk"];
/// Nobody keeps a key in these, and most files of a large folder are one.
const DOCUMENTS: [&str; 24] = [
    "md", "mdx", "rst", "adoc", "html", "htm", "pdf", "docx", "xlsx", "pptx", "csv", "png", "jpg",
    "svg", "c", "h", "cpp", "go", "java", "js", "ts", "tsx", "py", "rs",
];
const VARIABLE_FILES: [&str; 4] = [".envrc", ".dev.vars", ".flaskenv", "env.local"];
const LOGINS: [&str; 6] = [".netrc", "_netrc", ".git-credentials", ".pgpass", ".npmrc", ".pypirc"];
/// What a ctxfs or MCP config has, whatever its name.
const CONFIG_MARKS: [&str; 4] = ["\"mcpServers\"", "[mcp_servers.", "[tools.", "[agents."];
const CONFIGS: [&str; 4] = ["ctxfs.toml", ".mcp.json", "mcp.json", "claude_desktop_config.json"];

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn has_extension(path: &Path, among: &[&str]) -> bool {
    path.extension().is_some_and(|own| among.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// Such as `.env`, `.env.local`, `prod.env` or `.envrc`, samples included.
pub fn is_env_file(path: &Path) -> bool {
    let name = name_of(path);
    name.ends_with(".env")
        || VARIABLE_FILES.contains(&&*name)
        || ["bak", "old", "orig", "local"].iter().any(|it| name.ends_with(&format!(".env.{it}")))
        || [".env.", ".env-", ".env_", ".env~"].iter().any(|it| name.starts_with(it))
}

pub fn is_sample(path: &Path) -> bool {
    has_extension(path, &SAMPLES)
}

pub fn is_config(path: &Path) -> bool {
    CONFIGS.contains(&&*name_of(path))
}

pub fn is_key_store(path: &Path) -> bool {
    has_extension(path, &KEY_STORES)
}

pub fn is_login_file(path: &Path) -> bool {
    LOGINS.contains(&&*name_of(path))
}

/// Whether its content has to be looked at.
pub fn may_hold_secret(path: &Path) -> bool {
    !has_extension(path, &DOCUMENTS)
}

pub fn reads_like_a_config(text: &str) -> bool {
    CONFIG_MARKS.iter().any(|mark| text.contains(mark))
}

/// In PEM, also as a quoted string. A text that only mentions one has its first line inside a sentence.
pub fn holds_private_key(text: &str) -> bool {
    text.match_indices("-----BEGIN ").any(|(at, mark)| {
        let before = text[..at].trim_end_matches([' ', '\t']);
        let (kind, after) = text[at + mark.len()..].split_once("-----").unwrap_or_default();
        let is_quoted = before.ends_with(['"', '\'']) && after.starts_with(['\\', '\r', '\n']);
        kind.contains("PRIVATE KEY")
            && (before.is_empty() || before.ends_with(['\r', '\n']) || is_quoted)
    })
}
