//! Findings, which are passed on as they are made.

use std::fmt::Display;

use ctxfs_core::error::Result;
use ctxfs_protocol::Reporter;

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Ok,
    Skipped,
    Warning,
    Fault,
}

pub struct Finding {
    pub level: Level,
    pub text: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(text: impl Display) -> Self {
        Self { level: Level::Ok, text: text.to_string(), fix: None }
    }

    /// For what cannot be tried until an earlier finding is mended.
    pub fn skipped(why: impl Display) -> Self {
        Self { level: Level::Skipped, ..Self::ok(why) }
    }

    pub fn warning(text: impl Display, fix: impl Display) -> Self {
        Self { level: Level::Warning, ..Self::fault(text, fix) }
    }

    pub fn fault(text: impl Display, fix: impl Display) -> Self {
        Self { level: Level::Fault, text: text.to_string(), fix: Some(fix.to_string()) }
    }

    /// For a message that may hold its own fix.
    pub fn explained_fault(message: impl Display, otherwise: &str) -> Self {
        let message = message.to_string();
        let (text, advice) = split_advice(&message);
        Self::fault(text, advice.unwrap_or(otherwise))
    }
}

/// An error's first sentence says what went wrong, and any others what to do.
pub fn split_advice(message: &str) -> (&str, Option<&str>) {
    let mut splits =
        message.match_indices(". ").map(|(at, _)| (&message[..at], &message[at + 2..]));
    let split = splits.find(|(_, rest)| rest.starts_with(char::is_uppercase));
    split.map_or((message, None), |(text, advice)| (text, Some(advice)))
}

/// Is given each finding, with its subject, as soon as it is made.
pub type Sink<'a> = &'a mut dyn FnMut(&str, Finding) -> Result<()>;

pub struct Report<'a> {
    pub reporter: &'a dyn Reporter,
    pub sink: Sink<'a>,
}

impl Report<'_> {
    pub fn check(&mut self, subject: &str, check: impl FnOnce() -> Finding) -> Result<()> {
        self.add(subject, self.while_checking(subject, check))
    }

    pub fn add(&mut self, subject: &str, finding: Finding) -> Result<()> {
        (self.sink)(subject, finding)
    }

    pub fn while_checking<T>(&self, subject: &str, work: impl FnOnce() -> T) -> T {
        self.reporter.during(&format!("Checking {subject}"), work)
    }
}
