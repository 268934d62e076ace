//! The trees as search reads them: whole, whatever any agent was granted.

mod actions;
mod files;
mod records;

pub use self::actions::Actions;
pub use self::files::Files;
pub use self::records::Records;
use crate::error::{Error, Result};
use crate::node::{Handle, NodeRef, OpenMode, Opened};

/// Opens a file for as long as `work` takes. What would have to be fetched is not indexed.
fn reading<T>(file: NodeRef, work: impl FnOnce(&dyn Handle) -> Result<T>) -> Result<T> {
    match file.open(OpenMode::READ)? {
        Opened::Cached { handle, .. } | Opened::Direct(handle) => {
            let outcome = work(&*handle);
            handle.release().and(outcome)
        }
        Opened::Fetched(_) | Opened::Stream(_) => Err(Error::not_found()),
    }
}
