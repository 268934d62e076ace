//! How a result, an error or a panic becomes the answer to a request.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fuser::{Errno, Generation, ReplyEntry};

use super::connection::TimedAttr;
use ctxfs_core::error::Result;

/// No inode number is ever used for a second file.
pub const GENERATION: Generation = Generation(0);

/// Runs `$work`, and answers with its error or as `$then` says. A panic costs this request alone.
macro_rules! answer {
    ($reply:ident, $work:expr, $value:pat => $then:expr) => {
        match $crate::replies::guarded(|| $work) {
            Ok($value) => $then,
            Err(errno) => $reply.error(errno),
        }
    };
    ($reply:ident, $work:expr) => {
        answer!($reply, $work, () => $reply.ok())
    };
}
pub(super) use answer;

pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T, Errno> {
    let result = catch_unwind(AssertUnwindSafe(work)).map_err(|_| Errno::EIO)?;
    result.map_err(|error| {
        if error.errno == libc::EIO {
            tracing::warn!("{error}");
        }
        Errno::from_i32(error.errno)
    })
}

pub fn answer_entry(reply: ReplyEntry, work: impl FnOnce() -> Result<TimedAttr>) {
    answer!(reply, work(), found => reply.entry(&found.ttl, &found.attr, GENERATION));
}
