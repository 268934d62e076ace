//! "Needs you": all that waits for a person.

use maud::{Markup, html};
use serde_json::json;

use super::request::{SEVERAL, card, carry_out, lasting};
use crate::fields::{link, number};
use crate::html::{Page, Text, empty, state, time};
use crate::reply::{Notice, Reply, Visit};
use ctxfs_core::approval::{Standing, Waiting};
use ctxfs_core::error::{Error, Result};
use ctxfs_protocol::{HeldWork, ListApprovals, ListRuns, ListStanding, Revoke, RunRow};

pub async fn list(visit: &Visit) -> Reply {
    let app = &visit.app;
    let requests = app.ask(ListApprovals).await?;
    let standing = app.ask(ListStanding).await?;
    let mut held = app.ask(ListRuns { waiting: true, ..ListRuns::default() }).await?.runs;
    held.retain(|row| row.held.is_some());
    let data = json!({ "requests": requests, "held": held, "standing": standing });
    visit
        .show(&data, || Page::new("/", "Needs you", page(&requests, &held, &standing)).live(true))
        .await
}

pub async fn decide(visit: &Visit) -> Reply {
    let lasting = lasting(visit)?;
    let mut notices = Vec::new();
    for id in ids(visit)? {
        notices.push(Notice::of(carry_out(visit, id, lasting).await));
    }
    visit.done(notices, "/")
}

pub async fn revoke(visit: &Visit) -> Reply {
    let mut notices = Vec::new();
    for id in ids(visit)? {
        let revoked = visit.app.ask(Revoke { id, by: visit.by() }).await;
        notices.push(Notice::of(revoked.map(|()| format!("Approval {id} is withdrawn."))));
    }
    visit.done(notices, "/")
}

fn ids(visit: &Visit) -> Result<Vec<u64>> {
    let ids = visit.fields.all("id");
    if ids.is_empty() {
        return Err(Error::invalid("no request was selected; tick some, or give `id`"));
    }
    ids.iter().map(|id| number(id)).collect()
}

fn page(requests: &[Waiting], held: &[RunRow], standing: &[Standing]) -> Markup {
    html! {
        h1 { "Needs you" }
        div #queue data-queue { @for request in requests { (card(request, None)) } }
        div #calm hidden[!requests.is_empty()] {
            (empty("No request is waiting", &html! {
                "A call that needs approval, or an agent's question, appears here by itself. Meanwhile, see "
                a href="/runs" { "what the runs did" } "."
            }))
        }
        form.actions id=(SEVERAL) method="post" action="/approvals" hidden[requests.len() < 2] {
            // The first button is the one that Enter presses.
            button name="decision" value="deny" hidden {}
            label { input type="checkbox" data-all; " All" }
            button name="decision" value="approve" { "Approve selected" }
            button name="decision" value="send" { "Send selected" }
            div.grow {
                input name="reason" aria-label="Reason for the selected" placeholder="Why not?" maxlength="500";
                button.danger name="decision" value="deny" { "Deny selected" }
            }
        }
        section #held hidden[held.is_empty()] {
            h2 { "Work that awaits review" }
            table.list { tbody {
                @for RunRow { facts, held, .. } in held {
                    tr id=(format!("held-{}", facts.run)) data-row {
                        td { (state(&facts.outcome)) }
                        td.wide.clip { a href=(link(&["runs", &facts.run, "workspace"], &[])) { (Text(&facts.task)) } }
                        td { (Text(&facts.agent)) }
                        td.extra { span.tag { @if *held == Some(HeldWork::Clone) { "clone" } @else { "changes" } } }
                        td.dim.extra { (time(facts.started)) }
                    }
                }
            } }
        }
        section #standing hidden[standing.is_empty()] {
            h2 { "Standing approvals" }
            table.list { tbody {
                @for it in standing {
                    tr id=(format!("standing-{}", it.id)) {
                        td.wide { (Text(&it.agent)) span.dim { " may call " } span.mono { (Text(&it.path)) } span.dim { " until " (time(it.until)) @if let Some(by) = &it.by { ", by " (Text(by)) } @else { ", once, as it asked" } } }
                        td { form method="post" action="/approvals/revoke" { button name="id" value=(it.id) { "Withdraw" } } }
                            td { @if it.once { form method="post" action="/approvals" { input type="hidden" name="id" value=(it.id); button name="decision" value="send" { "Send" } } } }
                    }
                }
            } }
        }
    }
}
