//! The flags of `add`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use ctxfs_core::health::SourceKind;

#[derive(Args)]
#[command(
    override_usage = "ctxfs add [OPTIONS] <NAME> <FILE|URL|DIR>\n       \
                      ctxfs add [OPTIONS] <NAME> -- <CMD>...",
    after_help = "In a URL, and in the values of --header, --auth and --env, '${VAR}' is saved as \
                  it is and expanded whenever the source loads. Give it in single quotes."
)]
pub struct AddArguments {
    /// The source appears as tools/NAME, or as knowledge/NAME if it has documents
    pub name: String,
    /// An OpenAPI description, the URL of a GraphQL endpoint or an MCP server; or a folder, a
    /// document, a Git repository, an rclone remote or a website
    #[arg(value_name = "FILE|URL|DIR", required_unless_present = "command")]
    pub target: Option<String>,
    /// What it is, where ctxfs cannot tell
    #[arg(long, value_enum)]
    pub kind: Option<Kind>,
    /// Send this with each call, such as 'Authorization: Bearer ${TOKEN}'
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
    pub headers: Vec<String>,
    /// Send calls here, and not to the OpenAPI description's server
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The credential for an OpenAPI security scheme, such as 'api_key=${KEY}'
    #[arg(long, value_name = "SCHEME=VALUE")]
    pub auth: Vec<String>,
    /// The schema of a GraphQL endpoint that has no introspection
    #[arg(long, value_name = "FILE|URL")]
    pub schema: Option<String>,
    /// A Git repository's branch, tag or commit
    #[arg(long = "ref", value_name = "REF")]
    pub reference: Option<String>,
    /// The folder of a Git repository to serve
    #[arg(long, value_name = "DIR")]
    pub path: Option<String>,
    /// Set a variable for the command; NAME alone passes on yours
    #[arg(long, short, value_name = "NAME[=VALUE]", conflicts_with = "target")]
    pub env: Vec<String>,
    /// Run the command in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "target")]
    pub cwd: Option<PathBuf>,
    /// Let the command take code from a folder that an agent can write
    #[arg(long, conflicts_with = "target")]
    pub trust_workspace: bool,
    /// Write the source without loading it; a URL then needs --kind
    #[arg(long)]
    pub no_check: bool,
    /// An MCP server's program and arguments
    #[arg(
        last = true,
        value_name = "CMD",
        conflicts_with_all = ["target", "kind", "headers", "base_url", "auth", "schema", "reference", "path"]
    )]
    pub command: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Openapi,
    Graphql,
    Mcp,
    Git,
    Rclone,
    Web,
    File,
}

impl From<Kind> for SourceKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Openapi => Self::OpenApi,
            Kind::Graphql => Self::GraphQl,
            Kind::Mcp => Self::Mcp,
            Kind::Git => Self::Git,
            Kind::Rclone => Self::Rclone,
            Kind::Web => Self::Web,
            Kind::File => Self::Folder,
        }
    }
}

impl AddArguments {
    /// The kind that the flags name or imply.
    pub fn stated_kind(&self) -> Option<SourceKind> {
        let is_openapi = self.base_url.is_some() || !self.auth.is_empty();
        let implied = self.schema.as_ref().map(|_| SourceKind::GraphQl);
        let implied =
            implied.or(self.reference.as_ref().or(self.path.as_ref()).map(|_| SourceKind::Git));
        self.kind.map(Into::into).or(implied).or(is_openapi.then_some(SourceKind::OpenApi))
    }
}
