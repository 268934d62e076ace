//! `doctor`

use std::process::ExitCode;

use super::output;
use super::terminal::client;
use ctxfs_core::error::Result;
use ctxfs_core::wording::count;
use ctxfs_daemon::offline::{self, Finding, Level};
use ctxfs_protocol::Project;

const LEVEL_WIDTH: usize = 8;
const SUBJECT_WIDTH: usize = 12;

pub fn doctor(project: &Project) -> Result<ExitCode> {
    let mut faults = 0;
    let mut warnings = 0;
    offline::diagnose(&client(project), &mut |subject, finding| {
        faults += usize::from(finding.level == Level::Fault);
        warnings += usize::from(finding.level == Level::Warning);
        print(subject, finding)
    })?;
    output::line(format_args!("{}, {}", count(faults, "fault"), count(warnings, "warning")))?;
    Ok(if faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(subject: &str, Finding { level, text, fix }: Finding) -> Result<()> {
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
