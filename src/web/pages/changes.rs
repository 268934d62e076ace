//! What a run changed in memory and in its workspace, and what a person does about it.

use maud::{Markup, html};
use serde_json::json;

use super::run;
use crate::fields::link;
use crate::html::{Text, empty, hunks};
use crate::reply::{Notice, Reply, Visit};
use ctxfs_core::error::Error;
use ctxfs_core::past_run::UndoVerdict;
use ctxfs_core::wording::{count, spelt_out};
use ctxfs_protocol::{
    ApplyRun, Content, DiffRun, Difference, DiscardRun, Entry, EntryKind, FileChange, FileUndo,
    HeldWork, Obstacle, RunReport, UndoReport, UndoRun,
};

const MAX_SHOWN: usize = 300;

pub async fn in_memory(visit: &Visit) -> Reply {
    let report = run::report(visit).await?;
    let run = report.row.facts.run.clone();
    let undo = visit.app.ask(UndoRun { run, by: visit.by(), dry_run: true, force: false }).await?;
    visit.show(&undo, || run::page(&report, "Memory", &memory(&undo)).live(false)).await
}

pub async fn undo(visit: &Visit) -> Reply {
    let request = UndoRun {
        run: visit.subject.clone(),
        by: visit.by(),
        dry_run: false,
        force: visit.fields.flag("force")?,
    };
    let outcome = visit.app.ask(request).await.and_then(|report| {
        let undone = report.files.iter().filter(|it| it.verdict == UndoVerdict::Undone).count();
        let mut told = format!("Took back {}.", count(undone, "path"));
        if report.workspace_count > 0 {
            told += " That does not cover its workspace.";
        }
        if !report.requests.is_empty() {
            told +=
                &format!(" Its {} can still be sent.", count(report.requests.len(), "held call"));
        }
        if report.outside_count > 0 {
            told +=
                &format!(" {} cannot be taken back.", count(report.outside_count, "outside call"));
        }
        match report.files.iter().filter(|it| it.verdict.is_left_alone()).count() {
            0 => Ok(told),
            left => Err(Error::io(format!("{told} {} had to be left alone.", count(left, "path")))),
        }
    });
    visit.done(vec![Notice::of(outcome)], &link(&["runs", &visit.subject, "memory"], &[]))
}

fn memory(undo: &UndoReport) -> Markup {
    let has = |verdict| undo.files.iter().any(|it| it.verdict == verdict);
    html! {
        @if undo.files.is_empty() {
            (empty("It changed nothing in memory", &html! { "So there is nothing to undo." }))
        } @else if undo.live {
            p.dim { "The run is going on. Stop it to undo this." }
        } @else if has(UndoVerdict::Undone) || has(UndoVerdict::Changed) {
            form.actions method="post" action=(link(&["runs", &undo.run, "undo"], &[])) data-confirm="Take back this run's changes to memory?" {
                button.danger { "Undo" }
                @if has(UndoVerdict::Changed) { label { input type="checkbox" name="force"; " Also where others have changed a file since" } }
                @if undo.outside_count > 0 { span.dim { (count(undo.outside_count, "outside call")) " cannot be taken back; the timeline lists each." } }
            }
        }
        @for file in undo.files.iter().take(MAX_SHOWN) { (memory_file(file)) }
        @if undo.files.len() > MAX_SHOWN { p.dim { "And " (undo.files.len() - MAX_SHOWN) " more, which " code { "ctxfs undo --dry-run" } " lists." } }
    }
}

fn memory_file(file: &FileUndo) -> Markup {
    let word = |value: serde_json::Value| value.as_str().unwrap_or_default().replace('_', " ");
    html! {
        section.file {
            header data-row {
                span.tag { (word(json!(file.change))) }
                span.mono { @if let Some(from) = &file.renamed_from { (Text(from)) " → " } (Text(&file.path)) }
                @if let Some((old, new)) = &file.modes { span.dim { "mode " (old) " → " (new) } }
                @match (file.verdict, &file.changed_by) {
                    (UndoVerdict::Undone, _) => {}
                    (UndoVerdict::AlreadyUndone, _) => span.tag.push { "already undone" },
                    (_, Some(other)) => span.tag.warn.push { "changed since by " (Text(other.agent.as_deref().unwrap_or("someone else"))) },
                    (verdict, None) => span.tag.warn.push { "cannot be undone: " (word(json!(verdict))) },
                }
            }
            @if let Some(diff) = &file.diff {
                @if !diff.text.is_empty() { (hunks(&diff.text)) }
                @if let Some(why) = &diff.omitted { p.dim { (Text(why)) } }
            }
        }
    }
}

pub async fn in_workspace(visit: &Visit) -> Reply {
    let report = run::report(visit).await?;
    let facts = &report.row.facts;
    let request = DiffRun { run: facts.run.clone(), paths: Vec::new() };
    let difference = match report.row.held {
        Some(HeldWork::Review) => Some(visit.app.ask(request).await?),
        None if facts.is_live() => visit.app.ask(request).await.ok(),
        _ => None,
    };
    let data =
        json!({ "held": report.row.held, "changed": report.workspace, "difference": difference });
    let body = || difference.as_ref().map_or_else(|| unheld(&report), held);
    visit.show(&data, || run::page(&report, "Workspace", &body()).live(false)).await
}

pub async fn apply(visit: &Visit) -> Reply {
    let request = ApplyRun {
        run: visit.subject.clone(),
        by: visit.by(),
        paths: visit.fields.all("path"),
        force: visit.fields.flag("force")?,
        variables: visit.app.setup().await?.variables,
    };
    let applied = visit.app.ask(request).await?;
    let mut notices = vec![Notice {
        ok: true,
        message: format!(
            "Applied {} to {}.",
            count(applied.applied, "change"),
            applied.folder.display()
        ),
    }];
    for change in applied.changes.iter().filter(|it| it.obstacle.is_none()).take(MAX_SHOWN) {
        notices.extend(
            change
                .warnings
                .iter()
                .map(|warning| Notice { ok: true, message: format!("{}: {warning}", change.path) }),
        );
    }
    if applied.refused > 0 {
        notices.push(Notice {
            ok: false,
            message: format!(
                "{} could not be applied, and still held.",
                count(applied.refused, "change")
            ),
        });
    }
    visit.done(notices, &link(&["runs", &visit.subject, "workspace"], &[]))
}

pub async fn discard(visit: &Visit) -> Reply {
    let discarded = visit.app.ask(DiscardRun { run: visit.subject.clone(), by: visit.by() }).await;
    let notice = Notice::of(discarded.map(|_| "The run's work is discarded.".to_owned()));
    visit.done(vec![notice], &link(&["runs", &visit.subject, "workspace"], &[]))
}

fn discard_button(run: &str) -> Markup {
    html! {
        form method="post" action=(link(&["runs", run, "discard"], &[])) data-confirm="Throw this run's work away, for good?" {
            button.danger { "Discard" }
        }
    }
}

fn unheld(report: &RunReport) -> Markup {
    let changed = &report.workspace;
    html! {
        @if report.row.held == Some(HeldWork::Clone) {
            div.actions { (discard_button(&report.row.facts.run)) span.dim { "Its clone is kept. The run's report says how to get at the work." } }
        } @else if changed.items.is_empty() {
            (empty("It has left no change in a workspace", &html! { "Start a run with " code { "--workspace DIR --review" } " to review its changes here." }))
        } @else {
            p.dim { "It changed these files. None of that is held: it was done in place, or has been applied or discarded." }
        }
        @for path in &changed.items { section.file { header.mono { (Text(path)) } } }
        @if changed.more > 0 { p.dim { "And " (changed.more) " more." } }
    }
}

fn held(difference: &Difference) -> Markup {
    let Difference { run, is_live, folder, changes, unlisted, .. } = difference;
    let apply = link(&["runs", run, "apply"], &[]);
    let unshown = unlisted + changes.len().saturating_sub(MAX_SHOWN);
    html! {
        div.actions {
            @if *is_live { span.dim { "The run is going on, and may change more." } }
            @else {
                form method="post" action=(apply) data-confirm="Apply these changes to the folder?" { button.primary { "Apply all" } }
                (discard_button(run))
            }
            span.dim { (count(changes.len() + unlisted, "change")) " to " span.mono { (Text(&folder.to_string_lossy())) } }
        }
        @if unshown > 0 { p.notice.bad { (unshown) " of them are not shown here; " code { "ctxfs diff" } " lists them." } }
        @for change in changes.iter().take(MAX_SHOWN) { (workspace_file(change, Some(&*apply).filter(|_| !is_live))) }
    }
}

fn workspace_file(change: &FileChange, apply: Option<&str>) -> Markup {
    let what = |entry: &Entry| match (entry.kind, &entry.target) {
        (_, Some(target)) => format!("symlink to {target}"),
        (EntryKind::Folder, _) => format!("folder {:o}", entry.mode),
        (EntryKind::File, _) => format!("file {:o}", entry.mode),
        _ => "special file".to_owned(),
    };
    let mut sides: Vec<_> = change.before.iter().chain(&change.after).map(what).collect();
    sides.dedup();
    let is_conflict = matches!(change.obstacle, Some(Obstacle::Conflict(_)));
    html! {
        section.file {
            header data-row {
                span.tag { (json!(change.kind).as_str().unwrap_or_default()) }
                span.mono { (Text(&change.path)) }
                @if sides != ["file 644"] { span.dim { (Text(&sides.join(" → "))) } }
                @if let Some(apply) = apply.filter(|_| is_conflict || change.obstacle.is_none()) {
                    form.push method="post" action=(apply) data-confirm=[is_conflict.then_some("Lose what was changed on the host?")] {
                        input type="hidden" name="path" value=(spelt_out(&change.path));
                        @if is_conflict { button.danger name="force" value="1" { "Overwrite" } } @else { button.quiet { "Apply" } }
                    }
                }
            }
            @if let Some(Obstacle::Conflict(why) | Obstacle::Withheld(why) | Obstacle::Failed(why)) = &change.obstacle { p.bad { "Not applied: " (Text(why)) } }
            @for warning in &change.warnings { p.warn { (Text(warning)) } }
            @match &change.content {
                Content::Same => {}
                Content::Text { hunks: text, is_cut } => { (hunks(text)) @if *is_cut { p.dim { "The rest is not shown." } } }
                Content::Binary => p.dim { "It is binary." },
                Content::TooLarge | Content::LeftOut => p.dim { "It is too much to show here; see " code { "ctxfs diff" } "." },
                Content::Unreadable { why } => p.bad { "It cannot be read: " (Text(why)) },
            }
        }
    }
}
