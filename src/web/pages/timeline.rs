//! A run's timeline, in which writes stand out and reads fold away.

use maud::{Markup, html};
use serde_json::json;

use super::run;
use crate::fields::link;
use crate::html::Text;
use crate::reply::{Reply, Visit};
use ctxfs_core::action::Effect;
use ctxfs_core::record::{CallResult, Denied, Exec, Record, Run};
use ctxfs_core::wording::{count, shell_word, took};
use ctxfs_protocol::{ReadTimeline, TimelineItem, TimelinePage, TimelineStep};

const MAX_GIST_BYTES: usize = 300;

pub async fn show(visit: &Visit) -> Reply {
    let report = run::report(visit).await?;
    let facts = &report.row.facts;
    let until = visit.fields.number("until")?;
    let is_latest = visit.fields.flag("latest")? || facts.is_live() && !visit.is_api;
    let after = visit.fields.number("after")?.or((!is_latest).then_some(0));
    let page = visit.app.ask(ReadTimeline { run: facts.run.clone(), after, until }).await?;
    visit.show(&page, || run::page(&report, "Timeline", &timeline(&facts.run, &page, until))).await
}

fn timeline(run: &str, page: &TimelinePage, until: Option<u64>) -> Markup {
    let href = |query: &[(&str, &str)]| link(&["runs", run], query);
    let stretch = |after: u64, until: u64| {
        href(&[("after", &after.to_string()), ("until", &until.to_string())])
    };
    html! {
        @if page.after > 0 { p.more { a href=(href(&[("after", "0")])) { "From the start" } } }
        div #timeline.timeline {
            @for item in &page.items {
                @match item {
                    TimelineItem::Step(step) => (row(step)),
                    TimelineItem::Folded { after, until } => {
                        @let routine = if until - after == 1 { "read or routine record" } else { "reads and routine records" };
                        (fold(*after, &stretch(*after, *until), &format!("{} {routine}", until - after)))
                    }
                }
            }
            @if let Some((next, until)) = page.next.zip(until) {
                (fold(next, &stretch(next, until), &format!("{} more", count((until - next) as usize, "record"))))
            }
        }
        @if let (Some(next), None) = (page.next, until) {
            p.more { a href=(href(&[("after", &next.to_string())])) { "Later" } " · " a href=(href(&[("latest", "1")])) { "The end" } }
        }
    }
}

/// The script fills it when it is opened.
fn fold(after: u64, href: &str, label: &str) -> Markup {
    html! {
        details.fold id=(format!("fold-{after}")) data-load=(href) {
            summary data-row { (label) }
            div data-own { a href=(href) { "Show them" } }
        }
    }
}

fn row(TimelineStep { place, time, record, result }: &TimelineStep) -> Markup {
    let (label, gist) = gist(record);
    let is_write =
        matches!(record, Record::Call(call) if call.effect != Some(Effect::Read) && !call.replayed);
    let has_failed =
        record.is_failure() || result.clone().is_some_and(|it| Record::Result(it).is_failure());
    let short = &gist[..gist.floor_char_boundary(MAX_GIST_BYTES)];
    html! {
        details.step.write[is_write].bad[has_failed] id=(format!("step-{place}")) {
            summary data-row {
                time.dim datetime=(time) data-clock { (time.get(11..19).unwrap_or_default()) }
                span.label { (label) }
                span.gist.mono { (Text(short)) }
                @if let Some(result) = result { span.end { (ending(result)) } }
            }
            pre.box { (Text(&format!("{:#}", json!(record)))) }
            @if let Some(result) = result { pre.box { (Text(&format!("{:#}", json!(result)))) } }
        }
    }
}

fn ending(result: &CallResult) -> String {
    match result {
        CallResult::Ended { status: Some(status), exit: 0, ms, .. } => {
            format!("{status} · {}", took(*ms))
        }
        CallResult::Ended { status: Some(status), exit, .. } => format!("{status} · exit {exit}"),
        CallResult::Ended { exit, ms, .. } => format!("exit {exit} · {}", took(*ms)),
        CallResult::CutOff { .. } => "cut off".to_owned(),
    }
}

/// What kind of thing happened, and to what.
fn gist(record: &Record) -> (String, String) {
    let word = |value: serde_json::Value| value.as_str().unwrap_or_default().replace('_', " ");
    let (label, gist) = match record {
        Record::Call(call) => {
            let label = if call.replayed {
                "replayed".to_owned()
            } else {
                call.effect.map_or("call".to_owned(), |it| it.to_string())
            };
            return (label, format!("{} {}", call.path, json!(call.arguments.args)));
        }
        Record::Approval(it) => {
            let by = it.by.as_ref().map(|by| format!(", by {by}")).unwrap_or_default();
            let reason = it.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            return (word(json!(it.state)), format!("request {}, {}{by}{reason}", it.id, it.path));
        }
        Record::Result(
            result @ (CallResult::Ended { path, .. } | CallResult::CutOff { path, .. }),
        ) => ("result", format!("{path}: {}", ending(result))),
        Record::Run(Run::Start(_)) => ("started", String::new()),
        Record::Run(Run::End(end)) => {
            ("ended", end.cause.clone().unwrap_or_else(|| word(json!(end.outcome))))
        }
        Record::Write(write) => ("saved", write.path.path.clone()),
        Record::Create { path, .. } => ("created", path.path.clone()),
        Record::Attr { path, mode } => ("mode", format!("{} {mode}", path.path)),
        Record::Rename(it) => ("renamed", format!("{} to {}", it.from, it.path.path)),
        Record::Delete(path) => ("deleted", path.path.clone()),
        Record::Read(read) => ("opened", read.path.path.clone()),
        Record::Mark { marks, from } => ("marked", format!("{marks}, from {from}")),
        Record::Denied(Denied::Call { path, reason, .. }) => {
            ("refused", format!("{path}: {reason}"))
        }
        Record::Denied(Denied::File { path, reason, .. }) => {
            ("refused", format!("{}: {reason}", path.path))
        }
        Record::Connect(it) => {
            (if it.allowed { "connected" } else { "refused" }, format!("{}:{}", it.host, it.port))
        }
        Record::Exec(Exec::Line { line, .. }) => ("line", line.clone()),
        Record::Exec(Exec::Program { program, args, banned, .. }) => {
            let words: Vec<_> =
                [program].into_iter().chain(args).map(|word| shell_word(word)).collect();
            (if banned.is_some() { "banned" } else { "ran" }, words.join(" "))
        }
        Record::Turn(turn) => (
            "model",
            format!(
                "{} tokens in, {} cached, {} out",
                turn.input_tokens, turn.cached_tokens, turn.output_tokens
            ),
        ),
        other => {
            (other.kind().name(), json!(other)["path"].as_str().unwrap_or_default().to_owned())
        }
    };
    (label.to_owned(), gist)
}
