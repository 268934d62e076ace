//! Each agent's namespace as it sees it, its limits, and what it looked for in vain.

use std::time::Duration;

use jiff::Timestamp;
use maud::{Markup, html};
use serde_json::{Value, json};

use crate::fields::link;
use crate::html::{Page, Text, crumbs, empty, excerpt, listing, size, state, tabs, time};
use crate::reply::{Reply, Visit};
use ctxfs_core::past_run::RunFilter;
use ctxfs_core::wording::money;
use ctxfs_protocol::{
    AgentReport, DescribeAgent, Found, Inspect, Inspected, ListAgents, ListRuns, RankMisses,
    SearchAs,
};

const MISSES_OF: Duration = Duration::from_hours(7 * 24);
const MAX_MISSES: usize = 200;

pub async fn list(visit: &Visit) -> Reply {
    let app = &visit.app;
    let mut agents = Vec::new();
    for name in app.ask(ListAgents(app.setup().await?)).await? {
        let filter = RunFilter { agents: vec![name.clone()], ..RunFilter::default() };
        let last =
            app.ask(ListRuns { filter, most: Some(1), ..ListRuns::default() }).await?.runs.pop();
        agents.push((name, last.map(|row| row.facts)));
    }
    let data: Vec<_> =
        agents.iter().map(|(name, last)| json!({ "agent": name, "last_run": last })).collect();
    let body = || {
        html! {
            h1 { "Agents" }
            table.list {
                thead { tr { th { "Agent" } th { "Last run" } th {} th.extra {} } }
                tbody { @for (name, last) in &agents {
                    tr data-row {
                        td { a href=(link(&["agents", name], &[])) { strong { (Text(name)) } } }
                        @if let Some(last) = last {
                            td { (state(&last.outcome)) }
                            td.wide.clip { a href=(link(&["runs", &last.run], &[])) { (Text(&last.task)) } }
                            td.dim.extra { (time(last.started)) }
                        } @else { td.dim.wide colspan="3" { "None yet" } }
                    }
                } }
            }
            @if agents.len() < 2 { p.dim { "Add an " code { "[agents.NAME]" } " table to the config to give an agent less than everything." } }
        }
    };
    visit.show(&data, || Page::new("/agents", "Agents", body())).await
}

pub async fn files(visit: &Visit) -> Reply {
    let path = visit.fields.get("path").unwrap_or_default().trim_matches('/');
    let request = Inspect {
        setup: Some(visit.app.setup().await?),
        agent: visit.subject.clone(),
        path: path.into(),
    };
    let seen = visit.app.ask(request).await?;
    let href = |path: &str| file_link(visit, path);
    let body = || {
        html! {
            (crumbs(Some("/context"), path, href))
            @match &seen {
                Inspected::Folder { entries, more } => (listing(path, entries, *more, href)),
                Inspected::File(file) => (excerpt(file)),
            }
        }
    };
    visit.show(&seen, || page(visit, "Files", &body())).await
}

pub async fn search(visit: &Visit) -> Reply {
    let query = visit.fields.require("q")?.to_owned();
    let found = visit
        .app
        .ask(SearchAs { setup: visit.app.setup().await?, agent: visit.subject.clone(), query })
        .await?;
    let Found { hits, notes } = &found;
    let body = || {
        html! {
            @if hits.is_empty() { (empty("It would find nothing", &html! { "Try other words, or see what it is granted under Files." })) }
            @for hit in hits {
                section.file data-row {
                    header { a.mono href=(file_link(visit, &hit.path)) { (Text(&hit.path)) } span.dim { "line " (hit.line) }
                        @if let Some(written) = &hit.written { span.dim { (Text(written)) } }
                        @if let Some(stale) = &hit.stale { span.tag.warn { (Text(stale)) } }
                        @if !hit.marks.is_empty() { span.tag.warn { (hit.marks) } }
                    }
                    p { (Text(&hit.text)) }
                }
            }
            @for note in notes { p.dim { (Text(note)) } }
        }
    };
    visit.show(&found, || page(visit, "", &body())).await
}

pub async fn limits(visit: &Visit) -> Reply {
    let report = visit
        .app
        .ask(DescribeAgent { setup: visit.app.setup().await?, agent: visit.subject.clone() })
        .await?;
    visit.show(&report, || page(visit, "Limits", &terms(&report))).await
}

pub async fn misses(visit: &Visit) -> Reply {
    let since = Timestamp::now().checked_sub(MISSES_OF).ok();
    let misses = visit.app.ask(RankMisses { agents: vec![visit.subject.clone()], since }).await?;
    let body = || {
        html! {
            @if misses.is_empty() {
                (empty("It has missed nothing in seven days", &html! { "A path, flag or command that it tries and does not find is listed here." }))
            } @else {
                p.dim { "What it tried in the last seven days, and did not find. Grant it, or tell the agent of a better way." }
                table.list {
                    thead { tr { th.number { "Times" } th { "No such" } th { "Name" } th.extra { "Last" } } }
                    tbody { @for miss in misses.iter().take(MAX_MISSES) {
                        tr data-row {
                            td.number { (miss.count) }
                            td { (Text(&miss.what)) }
                            td.wide.mono { @for part in miss.path.iter().chain(&miss.name) { (Text(part)) " " } }
                            td.dim.extra { @if let Ok(last) = miss.last.parse() { (time(last)) } }
                        }
                    } }
                }
                @if misses.len() > MAX_MISSES { p.dim { "And more, which " code { "ctxfs history misses" } " lists." } }
            }
        }
    };
    visit.show(&misses, || page(visit, "Misses", &body())).await
}

fn file_link(visit: &Visit, path: &str) -> String {
    link(&["agents", &visit.subject], &[("path", path)])
}

fn page(visit: &Visit, tab: &str, body: &Markup) -> Page {
    let agent = &*visit.subject;
    let href = |last| link(&["agents", agent, last], &[]);
    let all = [
        ("Files", link(&["agents", agent], &[])),
        ("Limits", href("limits")),
        ("Misses", href("misses")),
        ("Runs", link(&["runs"], &[("agent", agent)])),
    ];
    let body = html! {
        header.head {
            h1 { (Text(agent)) }
            form.grow action=(href("search")) role="search" {
                input type="search" name="q" value=[visit.fields.get("q")] required aria-label="Search as this agent" placeholder="Search as this agent does";
            }
        }
        (tabs(tab, &all))
        (body)
    };
    Page::new("/agents", agent, body)
}

fn terms(report: &AgentReport) -> Markup {
    let AgentReport { state, limits, hidden, confirm, ask, reachable, cost, max_cost_per_day } =
        report;
    let list = |value: &Value| {
        value
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let grants =
        state["grants"].as_object().into_iter().flatten().map(|(key, value)| (&**key, list(value)));
    let grants = grants
        .chain([
            ("hide", hidden.clone()),
            ("guard", Vec::from_iter((state["guard"] == true).then(|| "on".to_owned()))),
            ("confirm", confirm.clone()),
            ("ask", ask.clone()),
            ("network", reachable.clone()),
        ])
        .filter(|(_, patterns)| !patterns.is_empty());
    let caps = state["limits"].as_array().into_iter().flatten().flat_map(|limit| {
        let members = limit.as_object().into_iter().flatten();
        members.filter_map(|(name, cap)| {
            Some((limit["under"].as_str()?, name, cap["left"].as_u64()?, cap["limit"].as_u64()?))
        })
    });
    let quota = state["quota"]["used"].as_u64().zip(state["quota"]["limit"].as_u64());
    let caps: Vec<_> = caps.collect();
    html! {
        h2 { "Grants" }
        dl { @for (key, patterns) in grants { dt { (key) } dd.mono { @for pattern in &patterns { div { (Text(pattern)) } } } } }
        h2 { "What is left" }
        @if caps.is_empty() && quota.is_none() && max_cost_per_day.is_none() { p.dim { "Nothing of this agent's is counted. " code { "max_calls" } " in a limit, or " code { "quota" } ", would show here." } }
        table.list { tbody {
            @for (under, name, left, most) in caps {
                tr { td.wide.mono { (Text(under)) " " span.dim { (name) } } td { meter value=(left) max=(most) {} } td.number { (left) " of " (most) } }
            }
            @if let Some(most) = *max_cost_per_day {
                @let left = (most - cost).max(0.0);
                tr { td.wide.mono { "its model " span.dim { "max_cost_per_day" } } td { meter value=(left) max=(most) {} } td.number { (money(left)) " of " (money(most)) } }
            }
            @if let Some((used, most)) = quota {
                @let left = most.saturating_sub(used);
                tr { td.wide.mono { "memory and pad " span.dim { "quota" } } td { meter value=(left) max=(most) {} } td.number { (size(left)) " of " (size(most)) } }
            }
        } }
        h2 { "Limits, and what they hide" }
        @if limits.is_empty() { p.dim { "It has none. A " code { "[[agents.NAME.limits]]" } " table narrows an action's arguments." } }
        @for (pattern, lines) in limits {
            section.file { header.mono { (Text(pattern)) } @for line in lines { p { (Text(line)) } } }
        }
    }
}
