//! The caller's variables that the programs which the daemon runs inherit.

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

/// Whether a `${cmd:...}` gets this variable too. Secret managers find their server and login by it.
pub fn is_for_vaults(name: &str) -> bool {
    const NAMES: [&str; 4] =
        ["DBUS_SESSION_BUS_ADDRESS", "GNUPGHOME", "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG"];
    const PREFIXES: &str = "AWS_ AZURE_ BAO_ BW_ BWS_ CLOUDSDK_ DOPPLER_ GH_ INFISICAL_ OP_ \
        PASSWORD_STORE_ SOPS_ VAULT_ XDG_";
    NAMES.contains(&name) || PREFIXES.split_whitespace().any(|prefix| name.starts_with(prefix))
}
