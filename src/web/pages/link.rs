//! The page that a link of `notify` opens: one request, for someone who has not signed in.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use maud::html;

use super::request::{card, carry_out};
use crate::html::{self, Page, empty};
use crate::reply::{Notice, Problem, Reply, Visit, html_response};
use ctxfs_core::approval::Waiting;
use ctxfs_core::token::hash;
use ctxfs_protocol::OpenLink;

pub async fn show(visit: &Visit) -> Reply {
    let (request, key) = open(visit).await?;
    Ok(html_response(html::alone(&Page::new("", "A request", card(&request, Some(key))), &[])))
}

pub async fn decide(visit: &Visit) -> Reply {
    let (request, key) = open(visit).await?;
    let notice = Notice::of(carry_out(visit, request.id, None).await);
    let still_waiting = visit.app.ask(OpenLink { id: request.id, signature: key.into() }).await?;
    let body = match still_waiting {
        Some(request) => card(&request, Some(key)),
        None => empty("That is decided", &html! { "You can close this page." }),
    };
    let status = if notice.ok { StatusCode::OK } else { StatusCode::CONFLICT };
    Ok((status, html_response(html::alone(&Page::new("", "A request", body), &[notice])))
        .into_response())
}

async fn open(visit: &Visit) -> Result<(Waiting, &str), Problem> {
    let key = visit.fields.get("key").unwrap_or_default();
    let id = visit.subject.parse().unwrap_or_default();
    let check = visit.app.ask(OpenLink { id, signature: key.into() });
    let request = visit.app.throttle.attempt(visit.peer, &hash(key), check).await?;
    let over = || {
        Problem::new(
            StatusCode::FORBIDDEN,
            "This link opens nothing: its request has been decided or has expired, or the link is not whole.",
        )
    };
    Ok((request.ok_or_else(over)?, key))
}
