//! `state/errors.log`: why file operations were refused, since an errno says little.

use std::collections::VecDeque;
use std::path::Path;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::View;
use crate::call::Caller;
use crate::error::{Error, Result};
use crate::record::{Denied, Record, RecordPath};

const KEPT_LINES: usize = 100;

#[derive(Default)]
pub struct Refusals {
    lines: Mutex<VecDeque<String>>,
}

impl View {
    pub(super) fn attempt<T>(
        &self,
        verb: &str,
        path: &Path,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        work().inspect_err(|error| self.note_failure(verb, path, error))
    }

    /// Logs an error that has words of its own. A refusal also goes into the history.
    pub fn note_failure(&self, verb: &str, path: &Path, error: &Error) {
        self.log_failure(verb, path, error);
        if error.is_explained() && error.errno == libc::EACCES && !path.starts_with("pad") {
            let record = Record::Denied(Denied::File {
                path: RecordPath::new(path),
                operation: verb.to_owned(),
                reason: error.to_string(),
            });
            if let Err(error) = self.record(record) {
                tracing::warn!("cannot record a refusal: {error}");
            }
        }
    }

    /// Without a record, for what programs try in passing.
    pub(super) fn log_failure(&self, verb: &str, path: &Path, error: &Error) {
        if error.is_explained() {
            self.log(&format!("cannot {verb} {}: {error}", path.to_string_lossy().escape_debug()));
        }
    }

    pub(super) fn log(&self, text: &str) {
        let line = self.secrets().mask(&format!("{:.0} {text}\n", Timestamp::now()));
        let mut lines = self.refusals.lines.lock();
        if lines.len() == KEPT_LINES {
            lines.pop_front();
        }
        lines.push_back(line);
    }

    pub fn errors_log(&self) -> String {
        self.refusals.lines.lock().iter().map(String::as_str).collect()
    }
}
