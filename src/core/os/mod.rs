//! What several crates need of the host, and no library gives them.

pub mod allocator;
pub mod descriptors;
pub mod fuse_device;
pub mod mount_table;
pub mod prune;
pub mod tls;
pub mod walk;
