//! The six roots, as nodes. Trees know nothing of grants: `view` applies those.

pub mod corpora;
pub mod generated;
pub mod history;
pub mod knowledge;
pub mod memory;
pub mod resources;
pub mod status;
pub mod stored;
pub mod tools;
pub mod versions;
