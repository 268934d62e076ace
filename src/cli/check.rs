//! `check`

use std::process::ExitCode;

use super::{output, progress};
use ctxfs_core::error::Result;
use ctxfs_core::health::Unconverted;
use ctxfs_core::wording::{count, printable, shown};
use ctxfs_daemon::offline::{
    self, AgentAccess, CheckReport, Problem, SourceReport, source_summary,
};
use ctxfs_protocol::{LOADING, Project};

pub fn check(project: &Project, agent: Option<&str>) -> Result<ExitCode> {
    let report = progress::during(LOADING, || offline::check(project, agent))?;
    print(&report)?;
    Ok(if report.errors() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(report: &CheckReport) -> Result<()> {
    match &report.store {
        Some(Ok(name)) => output::line(format_args!("store: {name}"))?,
        Some(Err(why)) => output::line(format_args!("error: {why}"))?,
        None => {}
    }
    report.sources.iter().try_for_each(print_source)?;
    report.access.iter().try_for_each(print_access)?;
    report.problems.iter().try_for_each(|problem| output::line(labelled(problem)))?;
    let totals = [
        count(report.sources.len(), "source"),
        count(report.actions(), "action"),
        count(report.errors(), "error"),
        count(report.warnings(), "warning"),
    ];
    output::line(totals.join(", "))
}

fn print_source(report: &SourceReport) -> Result<()> {
    let SourceReport { health, problems, left_out, flaws, unconverted_so_far } = report;
    output::line(format_args!("{} ({}): {}", health.name, health.kind, source_summary(health)))?;
    problems
        .iter()
        .try_for_each(|problem| output::line(format_args!("  {}", labelled(problem))))?;
    for (path, what) in left_out {
        let path = shown(path.as_os_str().as_encoded_bytes());
        output::line(format_args!("  left out: {path}, {what}; `serve_secrets` brings it back"))?;
    }
    print_unread(&health.unconverted)?;
    if *unconverted_so_far > 0 {
        let documents = count(*unconverted_so_far, "document");
        output::line(format_args!(
            "  {documents} still to be converted; run `ctxfs index`, and check again"
        ))?;
    }
    flaws.iter().try_for_each(|flaw| output::line(format_args!("  warning: {flaw}")))
}

fn print_unread(files: &[Unconverted]) -> Result<()> {
    const MAX_NAMED: usize = 20;
    if !files.is_empty() {
        output::line(format_args!("  {} cannot be read in full:", count(files.len(), "file")))?;
    }
    for Unconverted { path, cause } in files.iter().take(MAX_NAMED) {
        output::line(format_args!(
            "    {}: {}",
            shown(path.as_os_str().as_encoded_bytes()),
            printable(cause)
        ))?;
    }
    if files.len() > MAX_NAMED {
        output::line("    `ctxfs cat state/sources.json` names the rest, once they are indexed")?;
    }
    Ok(())
}

fn print_access(access: &AgentAccess) -> Result<()> {
    section(&format!("{} can see", access.agent), &access.visible)?;
    section("except", &access.hidden)?;
    section("can write", &access.writable)?;
    section("can run", &access.runnable)?;
    section("`read` leaves out", &access.left_out_by_read)?;
    for (pattern, effects) in &access.limits {
        section(&format!("limit on {pattern}"), effects)?;
    }
    section("guard", &access.guard)?;
    section("can reach", &access.reachable)?;
    access.model_error.iter().try_for_each(|error| output::line(format_args!("error: {error}")))
}

fn labelled(problem: &Problem) -> String {
    match problem {
        Problem::Error(text) => format!("error: {text}"),
        Problem::Warning(text) => format!("warning: {text}"),
    }
}

fn section(title: &str, lines: &[String]) -> Result<()> {
    let lines: String = lines.iter().map(|line| format!("\n  {line}")).collect();
    if lines.is_empty() { Ok(()) } else { output::line(format_args!("{title}:{lines}")) }
}
