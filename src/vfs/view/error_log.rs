//! `state/errors.log`: why file operations failed, since an errno says little.

use std::collections::VecDeque;
use std::path::Path;

use jiff::Timestamp;
use parking_lot::Mutex;

use ctxfs_core::error::Error;
use ctxfs_core::secret::Secrets;

const KEPT_LINES: usize = 100;

pub struct ErrorLog {
    secrets: Secrets,
    lines: Mutex<VecDeque<String>>,
}

impl ErrorLog {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, lines: Mutex::default() }
    }

    /// Only an error that has words of its own is worth a line.
    pub fn add_failure(&self, verb: &str, path: &Path, error: &Error) {
        if error.is_explained() {
            self.add(&format!("cannot {verb} {}: {error}", path.to_string_lossy().escape_debug()));
        }
    }

    pub fn add(&self, text: &str) {
        let line = self.secrets.mask(&format!("{:.0} {text}\n", Timestamp::now()));
        let mut lines = self.lines.lock();
        if lines.len() == KEPT_LINES {
            lines.pop_front();
        }
        lines.push_back(line);
    }

    pub fn text(&self) -> String {
        self.lines.lock().iter().map(String::as_str).collect()
    }
}
