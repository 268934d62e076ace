//! The trees as search reads them: whole, whatever any agent was granted.

mod actions;
mod files;
mod past;
mod records;
mod text;

pub use self::actions::Actions;
pub use self::files::{Files, is_backup};
pub use self::past::Past;
pub use self::records::Records;
