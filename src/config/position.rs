//! Where in a config a value was written, for its errors to say.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use ctxfs_core::error::Error;

#[derive(Clone)]
pub struct Position {
    pub file: Option<Arc<Path>>,
    pub line: usize,
    pub key: String,
    /// The user did not write the key, so errors leave it out.
    pub is_placeholder: bool,
}

impl Position {
    pub fn error(&self, message: impl Display) -> Error {
        let line = self.file.as_ref().map(|file| format!("{}:{}: ", file.display(), self.line));
        let key = if self.is_placeholder { String::new() } else { format!("{}: ", self.key) };
        Error::invalid(format!("{}{key}{message}", line.unwrap_or_default()))
    }

    /// The same for another error, whose cause it keeps.
    pub fn wrap(&self, error: Error) -> Error {
        let located = self.error(&error);
        match error.cause() {
            Some(cause) => located.because(cause),
            None => located,
        }
    }
}
