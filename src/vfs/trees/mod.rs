//! The six roots, as nodes. Trees know nothing of grants: `view` applies those.

pub(crate) mod corpora;
pub mod generated;
pub(crate) mod history;
pub(crate) mod knowledge;
pub(crate) mod memory;
pub(crate) mod resources;
pub(crate) mod status;
pub(crate) mod stored;
pub mod tools;
pub(crate) mod versions;
