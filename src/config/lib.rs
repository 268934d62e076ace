//! Reads and checks `ctxfs.toml`, and the configs of other clients that it imports.
//!
//! A [`Config`] holds what was written. The settings that it gives for a source or a sandbox have
//! their variables expanded, and their secrets registered for masking. Nothing here reaches a
//! server, and only a [`Renewable`] that is asked for its secrets starts a program.

mod accepted;
mod access;
mod agents;
mod bans;
mod command_checks;
mod command_word;
mod commands;
mod credentials;
mod document;
mod expand;
mod files;
mod footprint;
mod guard;
mod host_files;
mod import;
mod inputs;
mod inspect;
mod keys;
mod knowledge;
mod limits;
mod mcp;
mod model;
mod named;
mod names;
mod network;
mod own_credentials;
mod paging;
mod patterns;
mod per_agent;
mod position;
mod prices;
#[cfg(test)]
mod properties;
mod quota;
mod renewable;
mod repeats;
mod retention;
mod root;
mod sandbox;
#[cfg(test)]
mod schema;
mod search;
mod secret_command;
pub mod secret_names;
mod settings;
mod spelling;
mod store;
mod supervision;
mod telemetry;
mod template;
#[cfg(test)]
mod tests;
mod tokens;
mod tools;

pub use self::accepted::{Ledger, symlinks_to};
pub use self::access::{
    Access, CERTIFICATE_VARIABLES, Flow, Network, OAuthSettings, proxy_variables,
};
pub use self::credentials::{is_credential_name, random_values};
pub use self::expand::{Location, Variables, expand_home};
pub use self::files::Input;
pub use self::footprint::{Footprint, Program};
pub use self::host_files::credential_in;
pub use self::import::{CLIENT_FOLDERS, Preview, tool_pattern, usual_paths};
pub use self::inputs::{Inputs, Proposal};
pub use self::model::ModelSettings;
pub use self::network::{Endpoint, HostGrant};
pub use self::own_credentials::AgentSet;
pub use self::paging::{AnswerField, PagingRule};
pub use self::prices::{Price, Prices};
pub use self::renewable::Renewable;
pub use self::repeats::RepeatLimit;
pub use self::root::Config;
pub use self::sandbox::{GrantedFolder, SandboxSettings};
pub use self::search::{MODEL_CACHE, ModelSource, Prefixes, callers_model_cache};
pub use self::settings::*;
pub use self::store::Database;
pub use self::template::literal;
pub use root::console_url;
pub use telemetry::Telemetry;
