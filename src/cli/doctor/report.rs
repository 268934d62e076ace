//! Findings, printed as they are made.

use std::fmt::Display;
use std::process::ExitCode;

use crate::cli::{output, progress};
use crate::error::Result;
use crate::wording::count;

const LEVEL_WIDTH: usize = 8;
const SUBJECT_WIDTH: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Ok,
    Skipped,
    Warning,
    Fault,
}

pub struct Finding {
    level: Level,
    text: String,
    fix: Option<String>,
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

#[derive(Default)]
pub struct Report {
    faults: usize,
    warnings: usize,
}

impl Report {
    pub fn check(&mut self, subject: &str, check: impl FnOnce() -> Finding) -> Result<()> {
        self.add(subject, with_spinner(subject, check))
    }

    pub fn add(&mut self, subject: &str, Finding { level, text, fix }: Finding) -> Result<()> {
        self.faults += usize::from(level == Level::Fault);
        self.warnings += usize::from(level == Level::Warning);
        let level = match level {
            Level::Ok => "ok",
            Level::Skipped => "skipped",
            Level::Warning => "warning",
            Level::Fault => "fault",
        };
        // No line of a server's words can pass for a finding.
        let text = text.replace('\n', &format!("\n{:1$}", "", LEVEL_WIDTH + SUBJECT_WIDTH + 2));
        output::line(format_args!("{level:LEVEL_WIDTH$} {subject:SUBJECT_WIDTH$} {text}"))?;
        fix.map_or(Ok(()), |fix| output::line(format_args!("{:LEVEL_WIDTH$} fix: {fix}", "")))
    }

    pub fn conclude(self) -> Result<ExitCode> {
        let (faults, warnings) = (count(self.faults, "fault"), count(self.warnings, "warning"));
        output::line(format_args!("{faults}, {warnings}"))?;
        Ok(if self.faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

pub fn with_spinner<T>(subject: &str, work: impl FnOnce() -> T) -> T {
    progress::during(&format!("Checking {subject}"), work)
}
