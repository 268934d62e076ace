//! The console's pages, and what their buttons do.

pub mod agents;
pub mod approvals;
pub mod changes;
pub mod link;
pub mod memory;
mod request;
pub mod run;
pub mod runs;
pub mod sign_in;
pub mod sources;
pub mod timeline;
