//! Translates the kernel's requests into a view's operations. One connection serves one view.
//!
//! The kernel caches names, attributes, listings and pages for a long time. Two things keep that
//! true: `invalidate` follows the feed of changes, a moment behind, and `open` checks for itself,
//! so that it does not depend on that.
//!
//! - The inode table's lock is never held while a node is called or the kernel is notified.
//! - Only the invalidator's thread sends notifications that take kernel locks, and no request
//!   waits long for that thread but one for a file lock, which holds no thread and no kernel lock.
//! - No request thread waits for any server but the store's: such replies come from a task,
//!   through `waits`.

mod adapter;
mod attributes;
mod connection;
mod files;
mod inodes;
mod invalidate;
mod listing;
mod locks;
mod mount;
mod opening;
mod polling;
mod replies;
mod waits;
mod watchdog;

pub use self::mount::{Mount, MountOptions, detach};
pub use self::watchdog::Watchdog;
