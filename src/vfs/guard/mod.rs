//! Holds a call whose values only untrusted text has given. `docs/reference/guard.md` has the rules.
//!
//! Nothing here knows a view, so that `policy test` judges the past with the same code.

mod arguments;
mod case;
mod links;
mod marking;
mod provenance;
mod seen;
mod whole;

pub use self::case::Case;
pub use self::marking::{
    documents_at, host_path, marks_of_document, marks_of_host, marks_of_result,
};
pub use self::provenance::{Provenance, Provenances};
pub use self::seen::{MAX_TEXT_BYTES, ReadFile, Seen};
