//! Signing in, by the link that `serve` prints or by an operator's token, and out.

use axum::http::StatusCode;
use axum::http::header::{SET_COOKIE, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use crate::access::operators_token;
use crate::html::{self, Page};
use crate::reply::{Notice, Problem, Reply, Visit, html_response};
use ctxfs_core::token::hash;

pub async fn by_link(visit: &Visit) -> Reply {
    let Some(code) = visit.fields.get("code") else { return Ok(form(None)) };
    let app = &visit.app;
    match app
        .throttle
        .attempt(visit.peer, &hash(code), async { Ok(app.sessions.redeem(code)) })
        .await?
    {
        Some(name) => enter(visit, name, None),
        None => Ok(form(Some(Problem::new(
            StatusCode::UNAUTHORIZED,
            "That link has been used, or has expired.",
        )))),
    }
}

pub async fn by_token(visit: &Visit) -> Reply {
    match operators_token(&visit.app, visit.fields.get("token").unwrap_or_default(), visit.peer)
        .await
    {
        Ok((hash, token)) => enter(visit, token.name, Some(hash)),
        Err(problem) => Ok(form(Some(problem))),
    }
}

pub async fn sign_out(visit: &Visit) -> Reply {
    visit.session().inspect(|id| visit.app.sessions.end(id));
    Ok(Redirect::to("/").into_response())
}

fn enter(visit: &Visit, name: String, token: Option<String>) -> Reply {
    let cookie = visit.app.sessions.begin(name, token, &visit.app.site)?;
    Ok(([(SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}

pub fn form(problem: Option<Problem>) -> Response {
    let body = html! {
        form.card.narrow method="post" action="/sign-in" {
            h1 { "Sign in" }
            p { "Open the link that " code { "ctxfs serve" } " printed, or paste an operator's token." }
            div.actions {
                input type="password" name="token" aria-label="Token" placeholder="ctxfs_…" required autofocus;
                button.primary { "Sign in" }
            }
            p.dim { "To make one: " code { "ctxfs token create --agent operator --name YOU" } }
        }
    };
    let status = problem.as_ref().map_or(StatusCode::UNAUTHORIZED, |problem| problem.status);
    let notices: Vec<_> =
        problem.map(|it| Notice { ok: false, message: it.message }).into_iter().collect();
    let page = html::alone(&Page::new("", "Sign in", body), &notices);
    (status, [(WWW_AUTHENTICATE, "Bearer")], html_response(page)).into_response()
}
