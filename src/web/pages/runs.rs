//! The list of runs, and their plots.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::http::header::LINK;
use jiff::Timestamp;
use maud::{Markup, html};

use crate::fields::{Fields, link};
use crate::html::{Page, Text, chart, empty, grouped, state, time};
use crate::reply::{Reply, Visit};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::past_run::{RUNNING, RunFilter, RunTotals};
use ctxfs_core::record::Outcome;
use ctxfs_core::wording::{count, money, took};
use ctxfs_protocol::{HeldWork, ListAgents, ListRuns, RunList, RunRow, SumRuns};

const PAGE: usize = 50;
/// Each with its bars, and the minutes of one.
const RANGES: [(&str, i64, i64); 3] = [("24h", 48, 30), ("7d", 42, 240), ("30d", 30, 1440)];

pub async fn list(visit: &Visit) -> Reply {
    let fields = &visit.fields;
    let request = ListRuns {
        filter: filter(fields)?,
        waiting: fields.flag("waiting")?,
        before: fields.get("before").map(Into::into),
        most: fields.number("n")?.or((!visit.is_api).then_some(PAGE)),
        reindex: false,
    };
    let is_filtered = request.waiting || request.filter != RunFilter::default();
    let list = visit.app.ask(request).await?;
    if visit.is_api && list.unread_days > 0 {
        return Err(Error::io(unread(&list)).into());
    }
    let older =
        list.runs.last().filter(|_| list.has_more).map(|row| fields.with("before", &row.facts.run));
    let totals = if visit.is_api { Vec::new() } else { stretches(visit).await? };
    // The runs can be read while the config is broken, and outlast their agents.
    let mut agents = BTreeSet::from_iter(fields.all("agent"));
    if !visit.is_api
        && let Ok(setup) = visit.app.setup().await
    {
        agents.extend(visit.app.ask(ListAgents(setup)).await.unwrap_or_default());
    }
    agents.extend(list.runs.iter().map(|row| row.facts.agent.clone()));
    let body = || {
        html! {
            h1 { "Runs" }
            (form(fields, &agents))
            (plots(&totals))
            @if list.unread_days > 0 { p.notice.bad { (unread(&list)) } }
            (table(&list.runs, is_filtered))
            @if let Some(older) = &older { p.more { a href=(older) { "Older runs" } } }
        }
    };
    let mut response =
        visit.show(&list.runs, || Page::new("/runs", "Runs", body()).live(true)).await?;
    if let Some(next) = older.and_then(|older| format!("<{older}>; rel=\"next\"").parse().ok()) {
        response.headers_mut().insert(LINK, next);
    }
    Ok(response)
}

pub async fn totals(visit: &Visit) -> Reply {
    let totals = stretches(visit).await?;
    visit.show(&totals, || Page::new("/runs", "Totals", plots(&totals))).await
}

fn unread(list: &RunList) -> String {
    let days = count(list.unread_days as usize, "archived day");
    format!(
        "Runs may be missing, as {days} could not be read. Put the archives back, and run `ctxfs runs --reindex`."
    )
}

fn outcomes() -> impl Iterator<Item = &'static str> {
    [RUNNING].into_iter().chain(Outcome::all().iter().map(|outcome| outcome.name()))
}

fn filter(fields: &Fields) -> Result<RunFilter> {
    let time = |name: &str| {
        let unfit = |_| Error::invalid(format!("`{name}` is a time, such as 2026-01-31T09:30:00Z"));
        fields.get(name).map(|text| text.parse().map_err(unfit)).transpose()
    };
    let wanted = fields.all("outcome");
    if !wanted.iter().all(|name| outcomes().any(|known| known == name)) {
        return Err(Error::invalid(format!(
            "`outcome` is one of {}",
            outcomes().collect::<Vec<_>>().join(", ")
        )));
    }
    Ok(RunFilter {
        agents: fields.all("agent"),
        task: fields.get("task").map(Into::into),
        outcomes: wanted,
        since: time("since")?,
        until: time("until")?,
        min_writes: fields.flag("writes")?.into(),
        ..RunFilter::default()
    })
}

/// All those of the range, with a run or without.
async fn stretches(visit: &Visit) -> Result<Vec<RunTotals>> {
    let range = visit.fields.get("range").unwrap_or(RANGES[0].0);
    let found = RANGES.into_iter().find(|(name, ..)| *name == range);
    let (_, bars, minutes) = found.ok_or_else(|| Error::invalid("`range` is 24h, 7d or 30d"))?;
    let step = minutes * 60;
    let last = Timestamp::now().as_second() / step;
    let starts: Vec<_> = (last + 1 - bars..=last)
        .filter_map(|bar| Timestamp::from_second(bar * step).ok())
        .collect();
    let mut filter = filter(&visit.fields)?;
    if visit.fields.flag("waiting")? {
        let waiting = visit.app.ask(ListRuns { waiting: true, ..ListRuns::default() }).await?;
        filter.among = Some(waiting.runs.into_iter().map(|row| row.facts.run).collect());
    }
    filter.since = filter.since.max(starts.first().copied());
    let totals =
        visit.app.ask(SumRuns { filter, step: Duration::from_secs(step.unsigned_abs()) }).await?;
    let of = |from| {
        totals
            .iter()
            .find(|it| it.from == from)
            .cloned()
            .unwrap_or(RunTotals { from, ..RunTotals::default() })
    };
    Ok(starts.into_iter().map(of).collect())
}

fn plots(totals: &[RunTotals]) -> Markup {
    let bars = |value: fn(&RunTotals) -> f64| {
        totals.iter().map(|it| (it.from, value(it))).collect::<Vec<_>>()
    };
    let whole = |value: f64| grouped(value as u64);
    html! {
        div.charts {
            (chart("Calls", "", &bars(|it| it.calls as f64), whole))
            (chart("Failed calls", "bad", &bars(|it| it.failures as f64), whole))
            (chart("Cost", "good", &bars(|it| it.cost), money))
        }
    }
}

fn form(fields: &Fields, agents: &BTreeSet<String>) -> Markup {
    let is_set = |name| fields.flag(name).unwrap_or_default();
    html! {
        form.actions.filters action="/runs" data-auto {
            input.grow type="search" name="task" value=[fields.get("task")] placeholder="Filter by task" aria-label="Task";
            select name="agent" aria-label="Agent" {
                option value="" { "Any agent" }
                @for name in agents { option selected[fields.get("agent") == Some(name)] { (name) } }
            }
            select name="outcome" aria-label="Outcome" {
                option value="" { "Any outcome" }
                @for name in outcomes() { option selected[fields.get("outcome") == Some(name)] { (name) } }
            }
            label { input type="checkbox" name="writes" checked[is_set("writes")]; " Wrote" }
            label { input type="checkbox" name="waiting" checked[is_set("waiting")]; " Needs you" }
            select name="range" aria-label="Range of the plots" {
                @for (name, ..) in RANGES { option value=(name) selected[fields.get("range") == Some(name)] { "Plot " (name) } }
            }
            button { "Filter" }
        }
    }
}

fn table(runs: &[RunRow], is_filtered: bool) -> Markup {
    let figure =
        |number: u64| html! { @if number == 0 { span.dim { "–" } } @else { (grouped(number)) } };
    html! {
        @if runs.is_empty() && is_filtered {
            (empty("No run fits", &html! { a href="/runs" { "Clear the filters" } " to see them all." }))
        } @else if runs.is_empty() {
            (empty("There has been no run yet", &html! { "Start one with " code { "ctxfs run --agent NAME -- CMD" } "." }))
        } @else {
            table.list {
                thead { tr {
                    th { "Outcome" } th { "Task" } th { "Agent" } th.extra { "Started" } th.number.extra { "Took" }
                    th.number.extra { "Calls" } th.number.extra { "Writes" } th.number.extra { "Tokens" } th.number.extra { "Cost" }
                } }
                tbody {
                    @for RunRow { facts, waiting, unsent, held } in runs {
                        tr id=(format!("run-{}", facts.run)) data-row {
                            td { (state(&facts.outcome)) }
                            td.wide.clip {
                                @if !waiting.is_empty() { span.tag.warn { "waits" } " " }
                                @if !unsent.is_empty() { span.tag.warn { "not sent" } " " }
                                @if let Some(held) = held { span.tag.warn { @if *held == HeldWork::Clone { "clone" } @else { "review" } } " " }
                                @if let Some(undone) = facts.undone() { span.tag { (undone) } " " }
                                @if facts.replay_of.is_some() { span.tag { "replay" } " " }
                                a href=(link(&["runs", &facts.run], &[])) { (Text(if facts.task.is_empty() { &facts.run } else { &facts.task })) }
                            }
                            td { (Text(&facts.agent)) }
                            td.dim.extra { (time(facts.started)) }
                            td.number.extra { (took(facts.ms)) }
                            td.number.extra { (figure(facts.calls)) }
                            td.number.extra { (figure(facts.writes)) }
                            td.number.extra { (figure(facts.tokens)) }
                            td.number.extra { @match facts.cost { Some(cost) => (money(cost)), None => (figure(0)) } }
                        }
                    }
                }
            }
        }
    }
}
