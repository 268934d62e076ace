//! The one error type: an errno for the kernel, and words for whoever has to act on it.

use std::fmt::{self, Display};
use std::io;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub errno: i32,
    /// What went wrong and what to do next. Empty where the errno says it all.
    message: String,
}

impl Error {
    pub fn new(errno: i32, message: impl Into<String>) -> Self {
        Self { errno, message: message.into() }
    }

    /// An everyday outcome that needs no explanation, such as `ENOTEMPTY`.
    pub const fn plain(errno: i32) -> Self {
        Self { errno, message: String::new() }
    }

    /// Carries no words, so that a hidden path cannot be told from a missing one.
    pub const fn not_found() -> Self {
        Self::plain(libc::ENOENT)
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(libc::EACCES, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(libc::EINVAL, message)
    }

    pub fn io(message: impl Into<String>) -> Self {
        Self::new(libc::EIO, message)
    }

    pub fn is_not_found(&self) -> bool {
        self.errno == libc::ENOENT
    }

    pub fn is_explained(&self) -> bool {
        !self.message.is_empty()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_explained() {
            return f.write_str(&self.message);
        }
        let text = io::Error::from_raw_os_error(self.errno).to_string();
        f.write_str(text.split(" (os error").next().unwrap_or(&text))
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(errno) => Self::plain(errno),
            None => Self::io(error.to_string()),
        }
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::plain(errno.raw_os_error())
    }
}

/// Puts what was being done in front of an error's own words.
pub trait Context<T> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error::new(error.errno, format!("{}: {error}", doing()))
        })
    }
}
