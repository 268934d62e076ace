//! Every agent's memory and the shared spaces, with their versions.

use std::time::{Duration, Instant};

use maud::{Markup, html};
use serde_json::json;

use crate::fields::{link, number};
use crate::html::{Page, Text, crumbs, excerpt, hunks, listing, run_link, size, time};
use crate::reply::{Notice, Reply, Visit};
use ctxfs_core::blocking;
use ctxfs_core::diff;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::Marks;
use ctxfs_core::policy::OPERATOR;
use ctxfs_protocol::{
    Excerpt, FileVersion, Inspect, Inspected, ListVersions, ReadVersion, RestoreVersion, TrustFile,
};

const ROOT: &str = "memory";
/// After this, a difference is still true, but may be longer than it has to be.
const PATIENCE: Duration = Duration::from_millis(500);

pub async fn browse(visit: &Visit) -> Reply {
    let path = path(visit)?;
    let app = &visit.app;
    // First, so that "Trust it" never names a later version than the one that is shown.
    let versions = app.ask(ListVersions { path: path.into() }).await?;
    let mut present =
        match app.ask(Inspect { setup: None, agent: OPERATOR.into(), path: path.into() }).await {
            Err(_) if !versions.is_empty() => None,
            seen => Some(seen?),
        };
    if let Some(Inspected::Folder { entries, .. }) = present.as_mut().filter(|_| path == ROOT) {
        entries.retain(|entry| entry.name != ".versions");
    }
    let (own, deleted): (Vec<_>, Vec<_>) = versions.iter().partition(|it| it.path == path);
    let body = || {
        html! {
            @match &present {
                Some(Inspected::Folder { entries, more }) => (listing(path, entries, *more, href)),
                Some(Inspected::File(file)) => (excerpt(file)),
                None => p.dim { "This has been deleted or moved. Its versions are kept." },
            }
            @if path == ROOT { p.dim { "Each agent's own files are under " code { "agents/" } ", and shared spaces under " code { "shared/" } ". The rest is the operator's." } }
            @if let Some(marked) = own.first().filter(|it| it.ended.is_none() && !it.marks.is_empty()) { (marks(marked)) }
            @if !own.is_empty() { h2 { "Versions" } (history(path, &own)) }
            @if !deleted.is_empty() {
                h2 { "Deleted" }
                table.list { tbody { @for it in &deleted {
                    tr data-row {
                        td.wide.mono { a href=(href(&it.path)) { (Text(it.path.get(path.len() + 1..).unwrap_or(&it.path))) } }
                        td.dim { @if let Some(ended) = it.ended { (time(ended)) } }
                    }
                } } }
            }
        }
    };
    visit
        .show(&json!({ "present": present, "versions": own, "deleted": deleted }), || {
            page(path, &body())
        })
        .await
}

pub async fn compare(visit: &Visit) -> Reply {
    let path = path(visit)?;
    let read = async |number| visit.app.ask(ReadVersion { path: path.into(), number }).await;
    let to = number(visit.fields.require("to")?)?;
    let from: Option<u64> = visit.fields.number("from")?;
    let old = match from {
        Some(from) => read(from).await?,
        None => Excerpt::default(),
    };
    let new = read(to).await?;
    let omitted = old.omitted.or(new.omitted);
    let compare = move || Ok(diff::hunks(&old.text, &new.text, Instant::now() + PATIENCE));
    let diff = blocking::run(compare).await?;
    let body = || {
        html! {
            h2 { @if let Some(from) = from { "From version " (from) " to " (to) } @else { "Version " (to) } }
            @if !diff.is_empty() { section.file { (hunks(&diff)) } } @else if omitted.is_none() { p.dim { "They have the same text." } }
            @if let Some(why) = &omitted { p.dim { (Text(why)) } }
            p { a href=(href(path)) { "All versions" } }
        }
    };
    visit.show(&json!({ "diff": diff, "omitted": omitted }), || page(path, &body())).await
}

pub async fn restore(visit: &Visit) -> Reply {
    let path = path(visit)?;
    let number = number(visit.fields.require("version")?)?;
    let restored =
        visit.app.ask(RestoreVersion { path: path.into(), number, by: visit.by() }).await;
    visit.done(
        vec![Notice::of(restored.map(|()| format!("Version {number} is back, as a new version.")))],
        &href(path),
    )
}

pub async fn trust(visit: &Visit) -> Reply {
    let path = path(visit)?;
    let request = TrustFile {
        agent: OPERATOR.into(),
        path: path.into(),
        version: Some(number(visit.fields.require("version")?)?),
        recursive: false,
        marks: Marks::UNTRUSTED,
        by: visit.by(),
    };
    let trusted = visit.app.ask(request).await;
    visit.done(vec![Notice::of(trusted.map(|_| "It is trusted now.".to_owned()))], &href(path))
}

fn marks(version: &FileVersion) -> Markup {
    html! {
        form.actions method="post" action="/memory/trust" {
            span { "A marked run wrote this, so whoever reads it is marked " (version.marks) "." }
            @if version.marks.has(Marks::UNTRUSTED) {
                input type="hidden" name="path" value=(version.path);
                button name="version" value=(version.number) { "Trust it" }
            }
        }
    }
}

fn path(visit: &Visit) -> Result<&str> {
    let path = visit.fields.get("path").unwrap_or(ROOT).trim_end_matches('/');
    let is_plain = path.split('/').next() == Some(ROOT)
        && path.split('/').all(|name| !["", ".", ".."].contains(&name));
    is_plain
        .then_some(path)
        .ok_or_else(|| Error::invalid("give a plain path in memory, such as memory/shared/team"))
}

fn href(path: &str) -> String {
    link(&["memory"], &[("path", path)])
}

fn page(path: &str, body: &Markup) -> Page {
    Page::new("/memory", path, html! { h1 { "Memory" } (crumbs(None, path, href)) (body) })
}

/// `versions` has the newest first.
fn history(path: &str, versions: &[&FileVersion]) -> Markup {
    let choice = |name: &str, chosen: usize| {
        html! {
            select name=(name) aria-label=(name) { @for (at, it) in versions.iter().enumerate() { option selected[at == chosen] { (it.number) } } }
        }
    };
    html! {
        table.list { tbody { @for (at, it) in versions.iter().enumerate() {
            @let from = versions.get(at + 1).map(|older| older.number.to_string()).unwrap_or_default();
            tr data-row {
                td { a href=(link(&["memory", "compare"], &[("path", path), ("from", &from), ("to", &it.number.to_string())])) { "Version " (it.number) } }
                td.dim { (time(it.saved)) }
                td.wide { (Text(&it.agent)) @if let Some(run) = it.run.as_ref().filter(|_| it.agent != OPERATOR) { span.extra { " " (run_link(run)) } } @if !it.marks.is_empty() { " " span.tag { (it.marks) } } }
                td.number.dim.extra { (size(it.size)) }
                td.number {
                    @if it.ended.is_none() { span.tag { "current" } } @else {
                        form method="post" action="/memory/restore" {
                            input type="hidden" name="path" value=(path);
                            button.quiet name="version" value=(it.number) { "Restore" }
                        }
                    }
                }
            }
        } } }
        @if versions.len() > 1 {
            form.actions action="/memory/compare" {
                input type="hidden" name="path" value=(path);
                "From" (choice("from", 1)) "to" (choice("to", 0)) button { "Compare" }
            }
        }
    }
}
