//! Where a call that is sent comes from, and how it ends.

use std::sync::Arc;

use super::caller::Caller;
use ctxfs_core::action::Failure;
use ctxfs_core::marks::Marks;
use ctxfs_core::policy::Cap;

/// What a shell reports after Ctrl-C.
pub const CANCELLED: u8 = 130;

/// Whose call it is, and of which action.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub caller: &'a Arc<dyn Caller>,
    pub path: &'a str,
    /// The file whose reading makes the call.
    pub resource: Option<&'a str>,
    /// What each further page counts towards, and whether that may refuse it.
    pub caps: &'a [(Cap, bool)],
    /// Those that its result gives.
    pub marks: Marks,
}

pub enum Ending {
    Answered(Result<(), Failure>),
    TimedOut,
    Cancelled,
    Panicked,
}
