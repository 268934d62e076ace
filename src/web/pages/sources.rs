//! The sources, the store, the history's chains, and the metrics.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use jiff::Timestamp;
use maud::{Markup, html};
use serde_json::json;

use crate::html::{Page, Text, empty, grouped, state, time};
use crate::reply::{Notice, Reply, Visit};
use ctxfs_core::error::Error;
use ctxfs_core::health::{Health, SourceState};
use ctxfs_core::policy::OPERATOR;
use ctxfs_core::reports::{Findings, Head};
use ctxfs_core::wording::count;
use ctxfs_protocol::{Excerpt, GetHeads, GetStatus, Inspect, Inspected, VerifyHistory};

const MAX_UNREAD: usize = 200;

pub async fn show(visit: &Visit) -> Reply {
    let app = &visit.app;
    // A look at the root loads the sources, if nothing has yet.
    let loaded = async {
        app.ask(Inspect {
            setup: Some(app.setup().await?),
            agent: OPERATOR.into(),
            path: String::new(),
        })
        .await
    };
    let fault = loaded.await.err().map(|error| error.to_string());
    let status = app.ask(GetStatus).await?;
    let heads = app.ask(GetHeads).await;
    let (verified, verdict) = {
        let verified = app.verified.lock();
        (
            json!(
                verified
                    .as_ref()
                    .map(|(time, findings)| json!({ "time": time, "findings": findings }))
            ),
            verification(verified.as_ref()),
        )
    };
    let data = json!({ "sources": status.sources, "config_error": fault, "store": status.store, "chains": heads.as_ref().ok(), "verified": verified });
    let body = || {
        html! {
            h1 { "Sources" }
            @if let Some(fault) = &fault { p.notice.bad { (Text(fault)) } }
            @if status.sources.is_empty() { (empty("There is no source", &html! { "Add an API, an MCP server or a folder with " code { "ctxfs add" } "." })) }
            @for source in &status.sources { (card(source)) }
            header.head {
                h2 { "History" }
                form method="post" action="/sources/verify" { button { "Verify now" } }
            }
            @if let Some(store) = &status.store {
                p.facts { (state(if store.available { "ok" } else { "away" })) span { "The store is on " (store.engine) } @if let Some(error) = &store.error { span.bad { (Text(error)) } } }
            }
            (verdict)
            @match &heads { Ok(heads) => (chains(heads)), Err(error) => p.notice.bad { (Text(&error.to_string())) } }
        }
    };
    let is_loading = status.sources.iter().any(|it| it.state == SourceState::Loading);
    visit.show(&data, || Page::new("/sources", "Sources", body()).live(is_loading)).await
}

pub async fn verify(visit: &Visit) -> Reply {
    let findings = visit.app.ask(VerifyHistory { against: Vec::new() }).await?;
    let notice = match findings.problems.len() + findings.unlisted_problems {
        0 => Notice { ok: true, message: "The history agrees with itself.".into() },
        problems => Notice {
            ok: false,
            message: format!("The history has {}.", count(problems, "problem")),
        },
    };
    *visit.app.verified.lock() = Some((Timestamp::now(), findings));
    visit.done(vec![notice], "/sources")
}

pub async fn metrics(visit: &Visit) -> Reply {
    match visit
        .app
        .ask(Inspect { setup: None, agent: OPERATOR.into(), path: "state/metrics".into() })
        .await?
    {
        Inspected::File(Excerpt { text, omitted: None, .. }) => {
            Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
        }
        _ => {
            Err(Error::io("the metrics cannot be read whole; see `ctxfs cat state/metrics`").into())
        }
    }
}

fn card(source: &Health) -> Markup {
    let unread = &source.unconverted;
    html! {
        section.file {
            header data-row {
                (state(&source.state.to_string()))
                strong { (Text(&source.name)) }
                span.tag { (source.kind) }
                span.dim.push {
                    @if source.actions > 0 { (count(source.actions, "action")) }
                    @if let Some(freshness) = &source.freshness { "It " (Text(&freshness.to_string())) }
                }
            }
            @if let Some(error) = &source.error { p.bad { (Text(error)) } p.dim { "Mend that, and run " code { "ctxfs reload" } "." } }
            @if !unread.is_empty() {
                details.aside {
                    summary.warn { (count(unread.len(), "document")) " that cannot be read" }
                    @for it in unread.iter().take(MAX_UNREAD) { p { span.mono { (Text(&it.path.to_string_lossy())) } span.dim { ": " (Text(&it.cause)) } } }
                    @if unread.len() > MAX_UNREAD { p.dim { code { "ctxfs check" } " lists the rest." } }
                }
            }
        }
    }
}

fn verification(verified: Option<&(Timestamp, Findings)>) -> Markup {
    html! {
        @if let Some((when, findings)) = verified {
            p.facts {
                (state(if findings.problems.is_empty() { "ok" } else { "damaged" }))
                span { (grouped(findings.records as u64)) " records in " (count(findings.agents, "chain")) ", verified " (time(*when)) }
                @if !findings.redactions.is_empty() { span { (count(findings.redactions.len(), "redaction")) } }
            }
            @for problem in &findings.problems { p.bad { (Text(problem)) } }
        } @else {
            p.dim { "The chains have not been verified since this server started. That reads every record." }
        }
    }
}

fn chains(heads: &[Head]) -> Markup {
    html! {
        @if !heads.is_empty() {
            table.list {
                thead { tr { th { "Chain" } th.number { "Records" } th { "Head" } } }
                tbody { @for head in heads { tr { td { (Text(&head.agent)) } td.number { (grouped(head.seq)) } td.wide.clip.mono.dim { (head.sha256) } } } }
            }
        }
    }
}
