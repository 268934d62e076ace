//! Small parts of pages.

use jiff::Timestamp;
use maud::{Markup, html};

use super::Text;
use crate::fields::link;
use ctxfs_core::past_run::RUNNING;
use ctxfs_protocol::{Excerpt, FolderEntry};

/// The script shows it in the reader's zone.
pub fn time(time: Timestamp) -> Markup {
    html! { time datetime=(format!("{time:.0}")) { (time.strftime("%b %-d %H:%M UTC")) } }
}

pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1_048_576.0),
    }
}

/// A run's outcome, or a source's state.
pub fn state(name: &str) -> Markup {
    let tone = match name {
        "done" | "ok" => "good",
        RUNNING | "loading" => "busy",
        _ => "bad",
    };
    html! { span.state.(tone) { (name.replace('_', " ")) } }
}

pub fn run_link(run: &str) -> Markup {
    html! { a.mono href=(link(&["runs", run], &[])) { (Text(run)) } }
}

pub fn empty(heading: &str, advice: &Markup) -> Markup {
    html! { div.empty { h2 { (heading) } p { (advice) } } }
}

/// Each is a name and a link.
pub fn tabs(current: &str, tabs: &[(&str, String)]) -> Markup {
    html! {
        nav.tabs { @for (name, href) in tabs { a href=(href) aria-current=[(*name == current).then_some("page")] { (name) } } }
    }
}

pub fn excerpt(Excerpt { text, omitted, stale }: &Excerpt) -> Markup {
    html! {
        @if let Some(stale) = stale { p.bad { (Text(stale)) } }
        @if !text.is_empty() { pre.box { (Text(text)) } }
        @else if omitted.is_none() { p.dim { "This file is empty." } }
        @if let Some(why) = omitted { p.dim { (Text(why)) } }
    }
}

/// The hunks of a unified diff.
pub fn hunks(text: &str) -> Markup {
    html! {
        pre.diff {
            @for line in text.split_terminator('\n') {
                span.added[line.starts_with('+')].removed[line.starts_with('-')].dim[line.starts_with(['@', '\\'])] { (Text(line)) "\n" }
            }
        }
    }
}

/// `href` gives the link to a path.
pub fn crumbs(root: Option<&str>, path: &str, href: impl Fn(&str) -> String) -> Markup {
    let ends =
        path.match_indices('/').map(|(at, _)| at).chain([path.len()]).filter(|_| !path.is_empty());
    html! {
        nav.crumbs.mono aria-label="Path" {
            @if let Some(root) = root { a href=(href("")) { (root) } }
            @for end in ends { a href=(href(&path[..end])) { (Text(path[..end].rsplit('/').next().unwrap_or_default())) } }
        }
    }
}

pub fn listing(
    path: &str,
    entries: &[FolderEntry],
    more: usize,
    href: impl Fn(&str) -> String,
) -> Markup {
    html! {
        @if entries.is_empty() { p.dim { "This folder is empty." } }
        @else {
            table.list { tbody {
                @for entry in entries {
                    tr data-row {
                        td.mono.wide {
                            a href=(href(format!("{path}/{}", entry.name).trim_start_matches('/'))) {
                                (Text(&entry.name)) @if entry.kind == "folder" { "/" }
                            }
                            @if entry.kind == "symlink" { " " span.tag { "symlink" } }
                            @if !entry.marks.is_empty() { " " span.tag.warn { (entry.marks) } }
                            @if let Some((flag, why)) = entry.stale.as_ref().and_then(|it| it.split_once(": ")) { " " span.tag.warn title=(why) { (Text(flag)) } }
                        }
                        td.number.dim { (entry.size.map(size).unwrap_or_default()) }
                        td.dim.extra { @if let Some(modified) = entry.modified { (time(modified)) } }
                    }
                }
            } }
        }
        @if more > 0 { p.dim { "And " (more) " more, which " code { "ctxfs ls" } " lists." } }
    }
}
