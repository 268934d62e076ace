//! What the call path needs from the view that a call came through.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::streaks::Repeats;
use crate::inspection::{Inspection, Subject};
use crate::replay::Recording;
use crate::shares::Shares;
use crate::view::Observer;
use ctxfs_core::action::Action;
use ctxfs_core::approval::{ApprovalRequest, CodeCheck, HeldCall, Verdict};
use ctxfs_core::error::Result;
use ctxfs_core::policy::{Cap, Left};
use ctxfs_core::record::Record;
use ctxfs_core::secret::Secrets;
use ctxfs_sources::Loading;

pub trait Caller: Send + Sync + 'static {
    fn agent(&self) -> &Arc<str>;

    /// Where the view appears to the caller, for paths in messages.
    fn mount_path(&self) -> &Path;

    fn secrets(&self) -> &Secrets;

    fn shares(&self) -> &Arc<Shares>;

    /// In bytes.
    fn quota(&self) -> Option<u64> {
        None
    }

    /// The load under way of the source that an action's path names.
    fn load_at(&self, _path: &str) -> Option<Loading> {
        None
    }

    /// The action at a path relative to the mount's root, if the caller has one there.
    fn action(&self, path: &str) -> Option<Arc<Action>>;

    /// Why a source that the caller knows of did not load.
    fn failure_of(&self, _source: &str) -> Option<String> {
        None
    }

    /// Whether it may give `--select` to that action.
    fn may_select(&self, _path: &str) -> bool {
        false
    }

    /// Adds to the caller's history and gives the record's `seq`. It may wait for the disk.
    fn record(&self, record: Record) -> Result<u64>;

    /// The same for a call, which it counts towards `caps` in the same step. If one that is
    /// marked as binding is used up, it does neither, and says so.
    fn record_call(&self, record: Record, caps: &[(Cap, bool)]) -> Result<Result<u64, String>>;

    /// The same without a record.
    fn count_call(&self, caps: &[(Cap, bool)]) -> Result<Result<(), String>>;

    /// It may wait for the disk.
    fn calls_left(&self, cap: &Cap) -> Result<Left>;

    /// `path` is within the pad. It may wait for the disk.
    fn save_in_pad(&self, path: &Path, data: &[u8]) -> Result<()>;

    /// Puts a question in the person's queue, and waits.
    fn consult(&self, request: ApprovalRequest) -> BoxFuture<'_, Result<Verdict>>;

    /// The hash of its task, if it has one.
    fn task(&self) -> Option<String> {
        None
    }

    /// This action's calls that a person has sent for it, and whose results it has yet to collect,
    /// by their identities. It may wait for the disk.
    fn sent_for(&self, _path: &str) -> Result<Vec<(String, HeldCall)>> {
        Ok(Vec::new())
    }

    /// Whether a person gets a code for each request.
    fn has_codes(&self) -> bool {
        false
    }

    /// For its waiting request of this identity. It may wait for the disk.
    fn check_code(&self, _identity: &str, _code: &str) -> Result<CodeCheck> {
        Ok(CodeCheck::NoRequest)
    }

    /// Set in a replay, from which no call leaves.
    fn recording(&self) -> Option<&Recording> {
        None
    }

    /// `None` if nothing notes what it sees, so that the guard holds none of its calls.
    fn observer(&self) -> Option<&Arc<Observer>> {
        None
    }

    /// Whether no result may be shown before [`Self::verdict_on`] has passed it.
    fn holds_results_back(&self) -> bool {
        false
    }

    fn verdict_on<'a>(
        &'a self,
        _subject: Subject<'a>,
        _stdout: &'a [u8],
        _stderr: &'a [u8],
    ) -> BoxFuture<'a, Inspection> {
        Box::pin(async { Inspection::Pass })
    }

    /// `None` if it may repeat a failing call at will.
    fn repeats(&self) -> Option<Repeats> {
        None
    }

    /// Keeps it out of the caller's next records.
    fn remember_password(&self, _password: &str) {}

    fn note_unknown_flag(&self, _action: String, _flag: String) {}

    /// Returns once all that was recorded would survive a power cut.
    fn sync_history(&self) -> Result<()>;
}
