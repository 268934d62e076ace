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
    /// What to do next, where a caller shows that apart from the message.
    advice: Option<Box<str>>,
    cause: Option<Cause>,
}

/// A failure that some caller treats in a way of its own, and that no errno means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// A source shows nothing until somebody runs `ctxfs login`.
    SignInRequired,
    /// The server of a description wants credentials for it.
    DescriptionGuarded,
    /// A file of the config was within an agent's reach, and its change has not been accepted.
    NotAccepted,
    /// Another daemon, or a restore, has the data folder.
    DataFolderLocked,
    /// The daemon, or a mount, did not answer in time.
    NoAnswer,
    /// A commit may have taken effect. After any other error of the store, nothing was changed.
    CommitInDoubt,
    /// The disk has room, but not for this agent.
    OverShare,
    StoreCorrupt,
    /// The store was written by a later release.
    StoreTooNew,
}

impl Error {
    pub fn new(errno: i32, message: impl Into<String>) -> Self {
        Self { errno, message: message.into(), advice: None, cause: None }
    }

    /// An everyday outcome that needs no explanation, such as `ENOTEMPTY`.
    pub const fn plain(errno: i32) -> Self {
        Self { errno, message: String::new(), advice: None, cause: None }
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

    pub fn because(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// It is shown as a sentence of its own, after the message.
    pub fn with_advice(self, advice: impl Into<Box<str>>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    /// The error without its advice, and the advice.
    pub fn split_advice(mut self) -> (Self, Option<Box<str>>) {
        let advice = self.advice.take();
        (self, advice)
    }

    pub fn cause(&self) -> Option<Cause> {
        self.cause
    }

    pub fn is(&self, cause: Cause) -> bool {
        self.cause == Some(cause)
    }

    /// The same failure in other words.
    pub fn reworded(&self, message: impl Into<String>) -> Self {
        Self { errno: self.errno, message: message.into(), advice: None, cause: self.cause }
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
            f.write_str(&self.message)?;
        } else {
            let text = io::Error::from_raw_os_error(self.errno).to_string();
            f.write_str(text.split(" (os error").next().unwrap_or(&text))?;
        }
        self.advice.iter().try_for_each(|advice| write!(f, ". {advice}"))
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
            let (error, advice) = error.into().split_advice();
            Error { advice, ..error.reworded(format!("{}: {error}", doing())) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_follows_the_message_and_stays_apart_under_a_context() {
        let failed: Result<()> = Err(Error::io("it is in St. Ives").with_advice("Go there"));
        let error = failed.context(|| "cannot find it").unwrap_err();
        assert_eq!(error.to_string(), "cannot find it: it is in St. Ives. Go there");
        let (error, advice) = error.split_advice();
        assert_eq!(error.to_string(), "cannot find it: it is in St. Ives");
        assert_eq!(advice.as_deref(), Some("Go there"));
    }
}
