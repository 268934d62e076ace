//! One run: the head of its pages, and its output.

use maud::{Markup, html};
use serde_json::json;

use super::timeline;
use crate::fields::link;
use crate::html::{Page, Text, empty, grouped, run_link, state, tabs, time};
use crate::reply::{Notice, Reply, Visit};
use ctxfs_core::error::Result;
use ctxfs_core::wording::{count, money, one_line, shell_word, took};
use ctxfs_protocol::{GetOutput, KillRun, RunReport, ShowRun};

const MAX_TITLE_BYTES: usize = 120;

pub async fn report(visit: &Visit) -> Result<RunReport> {
    visit.app.ask(ShowRun { run: visit.subject.clone() }).await
}

pub async fn show(visit: &Visit) -> Reply {
    if !visit.is_api {
        return timeline::show(visit).await;
    }
    let report = report(visit).await?;
    visit.show(&report, || page(&report, "", &html! {})).await
}

pub async fn output(visit: &Visit) -> Reply {
    let report = report(visit).await?;
    let output = visit.app.ask(GetOutput { run: report.row.facts.run.clone() }).await;
    let output = output.map(|blob| String::from_utf8_lossy(&blob.0).into_owned());
    let data = if visit.is_api { json!({ "output": output.clone()? }) } else { json!(null) };
    let body = || {
        html! {
            @match output.as_deref() {
                Ok("") => (empty("It has printed nothing", &html! { "The timeline shows what it did." })),
                Ok(text) => pre.box { (Text(text)) },
                Err(error) => (empty("No output to show", &html! { (Text(&error.to_string())) })),
            }
        }
    };
    visit.show(&data, || page(&report, "Output", &body())).await
}

pub async fn kill(visit: &Visit) -> Reply {
    let killed = visit.app.ask(KillRun { run: visit.subject.clone(), by: visit.by() }).await;
    let notice = Notice::of(killed.map(|facts| format!("The run has ended: {}.", facts.outcome)));
    visit.done(vec![notice], &link(&["runs", &visit.subject], &[]))
}

pub fn page(report: &RunReport, tab: &str, body: &Markup) -> Page {
    let facts = &report.row.facts;
    let href = |last| link(&["runs", &facts.run, last], &[]);
    let all = [
        ("Timeline", link(&["runs", &facts.run], &[])),
        ("Output", href("output")),
        ("Memory", href("memory")),
        ("Workspace", href("workspace")),
    ];
    let title = one_line(&facts.task, MAX_TITLE_BYTES);
    let body = html! {
        header.head {
            h1 { (Text(&title)) }
            @if facts.is_live() {
                form method="post" action=(href("kill")) data-confirm="Stop this run?" { button.danger { "Stop" } }
            }
        }
        (summary(report, title != facts.task.trim()))
        (tabs(tab, &all))
        div #tab { (body) }
    };
    Page::new("/runs", &title, body).live(facts.is_live())
}

fn summary(report: &RunReport, is_task_cut: bool) -> Markup {
    let facts = &report.row.facts;
    let command = report.command.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
    let changed = report.memory.items.len();
    html! {
        p.facts {
            (state(&facts.outcome))
            a href=(link(&["agents", &facts.agent], &[])) { (Text(&facts.agent)) }
            span.dim { (time(facts.started)) }
            span { (took(facts.ms)) }
            span { (count(facts.calls as usize, "call")) }
            span { (count(report.outside_writes.items.len() + report.outside_writes.more, "outside write")) }
            @if facts.failures > 0 { span.bad { (facts.failures) " failed" } }
            @if facts.refusals > 0 { span.bad { (facts.refusals) " refused" } }
            @if changed > 0 { span { (count(changed, "path")) @if report.memory.more > 0 { " or more" } " in memory" } }
            @if facts.tokens > 0 { span { (grouped(facts.tokens)) " tokens" } }
            @if let Some(cost) = facts.cost { span { "cost " (money(cost)) } }
            span.dim.mono { (Text(&facts.run)) }
        }
        dl {
            @if let Some(cause) = &report.cause { dt { "Cause" } dd { (Text(cause)) } }
            @if let Some(status) = &report.last_status { dt { "Status" } dd { (Text(status)) } }
            @for (marks, from) in &report.marked_by { dt { "Marked" } dd { (marks) ", from " (Text(from)) } }
            @if let Some(run) = &facts.replay_of { dt { "Replay of" } dd { (run_link(run)) } }
            @if let Some(branch) = &report.branch { dt { "Branch" } dd.mono { (Text(branch)) " at " (Text(report.commit.as_deref().unwrap_or_default())) } }
            @if let Some((undone, by)) = facts.undone().zip(facts.undone_by.as_ref()) { dt { "Memory" } dd { (undone) " by " (Text(by)) } }
            @for request in &report.requests {
                dt { "Needs you" } dd { a href=(format!("/#request-{}", request.id)) { "Request " (request.id) ", from " (Text(&request.path)) } }
            }
            @for id in &report.row.unsent {
                dt { "Needs you" } dd {
                    form method="post" action="/approvals" {
                        "Request " (id) " is approved, but not sent "
                        input type="hidden" name="id" value=(id);
                        button name="decision" value="send" { "Send" }
                    }
                }
            }
            @if report.row.held.is_some() { dt { "Needs you" } dd { a href=(link(&["runs", &facts.run, "workspace"], &[])) { "Its work awaits review" } } }
        }
        details.aside {
            summary { @if is_task_cut { "The whole task, and the command" } @else { "The command" } }
            @if is_task_cut { pre.box { (Text(&facts.task)) } }
            pre.box { (Text(&command)) }
        }
    }
}
