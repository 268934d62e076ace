//! The caller's variables that a local MCP server, git or rclone inherits.

/// The rest may hold other sources' secrets. The last four tell `npx` and `uvx` whom to trust.
pub const INHERITED_VARIABLES: [&str; 13] = [
    "HOME",
    "LANG",
    "LC_ALL",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TMPDIR",
    "TZ",
    "USER",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// Whether git or rclone gets this variable too, when it fetches for a mirror.
pub fn is_for_fetchers(name: &str) -> bool {
    const NAMES: [&str; 4] =
        ["GIT_CONFIG_GLOBAL", "GOOGLE_APPLICATION_CREDENTIALS", "SSH_AUTH_SOCK", "XDG_CONFIG_HOME"];
    const PREFIXES: [&str; 5] = ["AWS_", "AZURE_", "GIT_SSH", "GIT_SSL_", "RCLONE_"];
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
