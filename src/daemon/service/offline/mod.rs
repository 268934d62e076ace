//! What needs no running daemon. These functions block, and work in the caller's process, so they
//! serve when no daemon can start, and disturb none that runs.

mod check;
mod doctor;
mod login;
mod models;
mod sources;
mod status;
mod store;
mod trial;

pub use self::check::{AgentAccess, CheckReport, Problem, SourceReport, check};
pub use self::doctor::{Finding, Level, diagnose};
pub use self::login::{Redirects, SignInPrompt, sign_in};
pub use self::models::{get_models, lacks_models};
pub use self::sources::{propose_inputs, source_summary};
pub use self::status::{server_log, status};
pub use self::store::{Destination, back_up, migrate, restore};
pub use self::trial::{Trial, TrialResult, identify_url};
pub use ctxfs_fuse::detach;
pub use ctxfs_sources::Capabilities;
pub use ctxfs_store::Moved;
