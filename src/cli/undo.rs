//! `undo`

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::flags::Format;
use super::output;
use super::show::outside_call;
use super::terminal::{client, person};
use ctxfs_core::error::Result;
use ctxfs_core::past_run::UndoVerdict;
use ctxfs_core::wording::{count, spelt_out};
use ctxfs_protocol::{FileUndo, Hunks, MemoryChange, OthersChange, Project, UndoReport, UndoRun};

#[derive(Args)]
pub struct UndoArguments {
    /// Its name, or `last`
    run: String,
    /// Change nothing, and show the differences
    #[arg(long)]
    dry_run: bool,
    /// Also take back the files that someone else has changed
    #[arg(long)]
    force: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn undo(project: &Project, arguments: UndoArguments) -> Result<ExitCode> {
    let UndoArguments { run, dry_run, force, format } = arguments;
    let report = client(project).request(UndoRun { run, by: person(), dry_run, force })?;
    match format {
        Format::Json => output::json(&json!(report))?,
        Format::Text => print(&report)?,
    }
    let left = report.files.iter().filter(|it| it.verdict.is_left_alone()).count();
    if left == 0 {
        return Ok(ExitCode::SUCCESS);
    }
    let advice = match report.files.iter().any(|it| it.verdict == UndoVerdict::Changed) {
        true => "--force also takes back what others have changed",
        false => "change them by hand; `tools/ctx/versions PATH` lists what is still kept",
    };
    let (is, was) = if dry_run { ("would not be", "would be") } else { ("is not", "had to be") };
    let left = count(left, "path");
    output::complain(format_args!("the undo {is} whole, as {left} {was} left alone; {advice}"));
    Ok(ExitCode::FAILURE)
}

fn print(report: &UndoReport) -> Result<()> {
    let UndoReport {
        run,
        agent,
        live,
        dry_run,
        files,
        outside,
        outside_count,
        workspace_count,
        requests,
    } = report;
    for file in files {
        output::line(summary(file, *dry_run))?;
        if let Some(Hunks { text, omitted }) = &file.undo_diff {
            text.split_terminator('\n')
                .try_for_each(|line| output::line(format!("    {}", spelt_out(line))))?;
            omitted.iter().try_for_each(|why| output::line(format!("    ({why})")))?;
        }
    }
    let undone = count(files.iter().filter(|it| it.verdict == UndoVerdict::Undone).count(), "path");
    let run = format!("{run} of {agent}{}", if *live { ", which is still going on" } else { "" });
    output::line(match (files.is_empty(), dry_run) {
        (true, _) => format!("There is nothing to take back in memory for run {run}."),
        (false, true) => format!("{undone} would be taken back for run {run}."),
        (false, false) => format!("Took back {undone} for run {run}."),
    })?;
    if *workspace_count > 0 {
        let files = count(*workspace_count, "file");
        output::line(format!(
            "This does not cover its workspace, where it changed {files}; see `ctxfs show {}`.",
            report.run
        ))?;
    }
    if !requests.is_empty() {
        let calls = count(requests.len(), "held call");
        output::line(format!("Its {calls} can still be sent; see `ctxfs show {}`.", report.run))?;
    }
    if *outside_count == 0 {
        return output::line("It made no outside call but reads.");
    }
    output::line(format!("\n{} cannot be taken back:", count(*outside_count, "outside call")))?;
    outside.iter().try_for_each(|call| output::line(format!("  {}", outside_call(call))))?;
    match outside_count - outside.len() {
        0 => Ok(()),
        more => {
            output::line(format!("  and {more} more; see `ctxfs history --run {}`", report.run))
        }
    }
}

fn summary(file: &FileUndo, dry_run: bool) -> String {
    let mut deed = match file.change {
        MemoryChange::Created => "created".to_owned(),
        MemoryChange::Edited => "edited".to_owned(),
        MemoryChange::Deleted => "deleted".to_owned(),
        MemoryChange::Renamed => {
            format!("renamed from {}", spelt_out(file.renamed_from.as_deref().unwrap_or_default()))
        }
        MemoryChange::Mode | MemoryChange::Unknown => "changed".to_owned(),
    };
    deed.extend(file.modes.iter().map(|(old, new)| format!(", mode {old} to {new}")));
    let why = match file.verdict {
        UndoVerdict::Lost => Some("what it held before the run has expired or was purged"),
        UndoVerdict::Unversioned => Some("it has no versions"),
        UndoVerdict::NotEmpty => Some("it holds something that stays"),
        UndoVerdict::NoFolder => Some("its folder cannot come back"),
        UndoVerdict::OldNameStuck => Some("its old name is left alone"),
        UndoVerdict::Undone
        | UndoVerdict::AlreadyUndone
        | UndoVerdict::Changed
        | UndoVerdict::MovedAway => None,
    };
    let why = why.map(String::from).or_else(|| file.changed_by.as_ref().map(others_change));
    let verdict = match file.verdict {
        UndoVerdict::Undone if dry_run => "would undo",
        UndoVerdict::Undone => "undone",
        UndoVerdict::AlreadyUndone => "already undone",
        _ => "left alone",
    };
    let slash = if file.r#type.as_deref() == Some("folder") { "/" } else { "" };
    let why = why.map(|why| format!(": {why}")).unwrap_or_default();
    format!("{verdict:14}  {}{slash} ({deed}){why}", spelt_out(&file.path))
}

fn others_change(
    OthersChange { agent, run, time, deleted, between, moved_to }: &OthersChange,
) -> String {
    let mut text = match (agent, deleted) {
        (None, false) => "someone else may have changed it".to_owned(),
        (Some(agent), false) if let Some(path) = moved_to => {
            format!("{agent} moved it to {}", spelt_out(path))
        }
        (Some(agent), false) => format!("{agent} changed it"),
        (_, true) => {
            format!("{} removed it or its folder", agent.as_deref().unwrap_or("someone else"))
        }
    };
    text += if *between { " between two of the run's changes" } else { " since" };
    text.extend(run.iter().map(|run| format!(", in run {run}")));
    text.extend(time.iter().map(|time| format!(", at {time}")));
    text
}
