//! `diff`, `apply` and `discard`: the work that a run has left for a person.

use std::process::ExitCode;

use clap::Subcommand;

use super::flags::Format;
use super::output;
use super::terminal::{client, person};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::{count, spelt_out};
use ctxfs_protocol::{
    Applied, ApplyRun, ChangeKind, Content, DiffRun, Difference, DiscardRun, Discarded, Entry,
    EntryKind, FileChange, HeldWork, Obstacle, Project,
};

#[derive(Subcommand)]
pub enum ReviewCommand {
    /// Show the changes that a run with --review holds
    Diff {
        /// A run's name, or `last`
        run: String,
        /// Only these files and folders of the workspace
        #[arg(value_name = "PATH")]
        paths: Vec<String>,
        /// List the changes without their content
        #[arg(long, conflicts_with = "format")]
        names: bool,
        /// How to print them
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Make those changes in the folder
    Apply {
        /// A run's name, or `last`
        run: String,
        /// Only these files and folders of the workspace
        #[arg(value_name = "PATH")]
        paths: Vec<String>,
        /// Replace what has changed on the host meanwhile at each PATH
        #[arg(long, requires = "paths")]
        force: bool,
    },
    /// Throw away what a run has left for review, or its kept clone
    Discard {
        /// A run's name, or `last`
        run: String,
    },
}

pub fn review(project: &Project, command: ReviewCommand) -> Result<ExitCode> {
    let client = client(project);
    match command {
        ReviewCommand::Diff { run, paths, names, format } => {
            let difference = client.request(DiffRun { run, paths })?;
            match format {
                Format::Text => show(&difference, !names)?,
                Format::Json => output::json(&serde_json::json!(difference))?,
            }
            let Difference { run, unlisted, is_live, .. } = difference;
            if is_live {
                output::complain(format_args!("run {run} is going on, and may change more"));
            }
            if unlisted > 0 {
                return Err(Error::invalid(format!(
                    "{} not listed; name folders, as in `ctxfs diff {run} PATH`",
                    count(unlisted, "more change")
                )));
            }
        }
        ReviewCommand::Apply { run, paths, force } => {
            let variables = project.setup()?.variables;
            let request = ApplyRun { run, by: person(), paths, force, variables };
            return report(&client.request(request)?);
        }
        ReviewCommand::Discard { run } => {
            let Discarded { run, work } = client.request(DiscardRun { run, by: person() })?;
            let what = if work == HeldWork::Clone { "clone" } else { "changes" };
            output::line(format_args!("discarded the {what} of run {run}"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn show(difference: &Difference, with_content: bool) -> Result<()> {
    for change in &difference.changes {
        output::line(heading(change))?;
        let obstacle = change.obstacle.iter().map(|obstacle| match obstacle {
            Obstacle::Conflict(why) => format!("conflict: {why}"),
            Obstacle::Withheld(why) => format!("never applied: {why}"),
            Obstacle::Failed(why) => format!("cannot be applied: {why}"),
        });
        let mut remarks = obstacle.chain(change.warnings.iter().cloned());
        remarks.try_for_each(|remark| output::line(format_args!("! {}", spelt_out(&remark))))?;
    }
    if with_content {
        difference.changes.iter().try_for_each(|change| show_content(difference, change))?;
    }
    Ok(())
}

fn show_content(Difference { run, copies, .. }: &Difference, change: &FileChange) -> Result<()> {
    let path = spelt_out(&change.path);
    let (hunks, gap) = match &change.content {
        Content::Same => return Ok(()),
        Content::Text { hunks, is_cut } => {
            (&**hunks, is_cut.then(|| "the rest is not shown".into()))
        }
        Content::Binary => ("", Some("it is binary".into())),
        Content::TooLarge => ("", Some("it is too large to compare".into())),
        Content::LeftOut => {
            ("", Some(format!("not shown; name it, as in `ctxfs diff {run} PATH`")))
        }
        Content::Unreadable { why } => ("", Some(format!("it cannot be read: {why}"))),
    };
    let name = |side: &str, entry: &Option<Entry>| match entry {
        Some(Entry { kind: EntryKind::File, .. }) => format!("{side}/{path}"),
        _ => "/dev/null".into(),
    };
    // In a conflict, the host may have a file where it had none.
    let is_conflict = matches!(change.obstacle, Some(Obstacle::Conflict(_)));
    let old = if is_conflict { format!("a/{path}") } else { name("a", &change.before) };
    let mut text = format!("\n--- {old}\n+++ {}", name("b", &change.after));
    text.extend(hunks.split_terminator('\n').map(|line| format!("\n{}", spelt_out(line))));
    if let Some(gap) = gap {
        text += &format!("\n! {gap}");
        if change.after.is_some() {
            text += &format!("; the run's version is {}/{path}", copies.display());
        }
    }
    output::line(text)
}

/// As in `modified  run.sh (mode 644 -> 755)`.
fn heading(FileChange { path, kind, before, after, .. }: &FileChange) -> String {
    let verb = match kind {
        ChangeKind::Added => "added",
        ChangeKind::Modified => "modified",
        ChangeKind::Deleted => "deleted",
    };
    let what = |entry: &Entry| match (entry.kind, &entry.target) {
        (EntryKind::Symlink, Some(target)) => format!("symlink to {}", spelt_out(target)),
        (EntryKind::Symlink, None) => "symlink".into(),
        (EntryKind::File, _) => "file".into(),
        (EntryKind::Folder, _) => "folder".into(),
        (EntryKind::Special, _) => "special file".into(),
    };
    let is_plain = |entry: &Entry| matches!(entry.kind, EntryKind::File | EntryKind::Folder);
    let mut details = Vec::new();
    match (before, after) {
        (Some(old), Some(new)) if old.kind == new.kind && is_plain(new) => {
            let modes = format!("mode {:o} -> {:o}", old.mode, new.mode);
            details.extend((old.mode != new.mode).then_some(modes));
        }
        (old, new) => {
            let mut sides = old.iter().chain(new);
            if old.is_some() && new.is_some() || !sides.all(is_plain) {
                details.push(old.iter().chain(new).map(what).collect::<Vec<_>>().join(" -> "));
            }
            let usual = |it: &Entry| if it.kind == EntryKind::Folder { 0o755 } else { 0o644 };
            let unusual = new.iter().filter(|it| is_plain(it) && it.mode != usual(it));
            details.extend(unusual.map(|it| format!("mode {:o}", it.mode)));
        }
    }
    let is_folder =
        after.as_ref().or(before.as_ref()).is_some_and(|it| it.kind == EntryKind::Folder);
    let slash = if is_folder { "/" } else { "" };
    let details =
        if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) };
    format!("{verb:<8}  {}{slash}{details}", spelt_out(path))
}

fn report(Applied { run, folder, applied, refused, left, changes }: &Applied) -> Result<ExitCode> {
    let done = || changes.iter().filter(|change| change.obstacle.is_none());
    done().try_for_each(|change| output::line(heading(change)))?;
    let say = |path: &str, what: &str| output::complain(spelt_out(&format!("{path}: {what}")));
    for change in done() {
        change.warnings.iter().for_each(|warning| say(&change.path, warning));
    }
    let mut has_conflict = false;
    for change in changes {
        let Some(obstacle) = &change.obstacle else { continue };
        let (Obstacle::Conflict(why) | Obstacle::Withheld(why) | Obstacle::Failed(why)) = obstacle;
        has_conflict |= matches!(obstacle, Obstacle::Conflict(_));
        say(&change.path, &format!("not applied: {why}"));
    }
    output::line(format_args!("applied {} to {}", count(*applied, "change"), folder.display()))?;
    if *left > 0 {
        let force = format!(", `ctxfs apply {run} --force PATH` replaces the host's version,");
        output::complain(format_args!(
            "{} still held: `ctxfs diff {run}` shows what{} and `ctxfs discard {run}` drops it",
            count(*left, "change"),
            if has_conflict { &force } else { "," }
        ));
    }
    Ok(if *refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
