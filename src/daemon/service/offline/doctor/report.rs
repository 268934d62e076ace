//! Findings, which are passed on as they are made.

use std::fmt::Display;

use ctxfs_core::error::{Error, Result};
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

    /// `otherwise` is the fix for an error that has no advice of its own.
    pub fn explained_fault(error: Error, otherwise: &str) -> Self {
        let (error, advice) = error.split_advice();
        Self::fault(error, advice.as_deref().unwrap_or(otherwise))
    }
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
