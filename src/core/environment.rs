//! The caller's variables that a local MCP server inherits.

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
