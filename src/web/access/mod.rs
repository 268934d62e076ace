//! Who is let in. Every route stands behind [`screen`], and behind one of the checks that follow it.

mod headers;
mod sessions;
mod site;
mod throttle;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, ORIGIN};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

pub use self::sessions::Sessions;
pub use self::site::Site;
pub use self::throttle::Throttle;
use crate::app::App;
use crate::pages::sign_in;
use crate::reply::Problem;
use ctxfs_core::policy::OPERATOR;
use ctxfs_core::token::{self, Token};
use ctxfs_protocol::CheckToken;

const MAX_MCP_BYTES: usize = 16 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Peer {
    pub remote: IpAddr,
    /// Our own end.
    pub local: IpAddr,
}

/// An operator who has been let in.
#[derive(Clone)]
pub struct Person {
    /// For the record of a decision.
    pub name: String,
    /// Set for a browser.
    pub session: Option<String>,
}

/// Refuses a request that is meant for another host, or that another site has had a browser send.
pub async fn screen(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let peer = request.extensions().get::<Peer>().copied();
    let mut response = match peer.map_or(Ok(()), |peer| app.site.check(request.headers(), peer)) {
        Ok(()) => next.run(request).await,
        Err(why) => (StatusCode::FORBIDDEN, format!("{why}\n")).into_response(),
    };
    headers::secure(response.headers_mut());
    response
}

/// Lets an operator's token or session through.
pub async fn operators_only(
    State(app): State<Arc<App>>,
    mut request: Request,
    next: Next,
) -> Response {
    let peer = request.extensions().get::<Peer>().copied();
    let path = request.uri().path();
    let is_page = !path.starts_with("/api") && path != "/metrics";
    match person(&app, request.method(), request.headers(), peer).await {
        Ok(person) => {
            request.extensions_mut().insert(person);
            next.run(request).await
        }
        Err(problem) if is_page && problem.status == StatusCode::UNAUTHORIZED => {
            sign_in::form(None)
        }
        Err(problem) => problem.into_json(),
    }
}

async fn person(
    app: &App,
    method: &Method,
    headers: &HeaderMap,
    peer: Option<Peer>,
) -> Result<Person, Problem> {
    if let Some(text) = bearer(headers) {
        return Ok(Person { name: operators_token(app, text, peer).await?.1.name, session: None });
    }
    let (id, session) = app.sessions.find(headers, &app.site).ok_or_else(unknown)?;
    if let Some(hash) = session.token
        && app.ask(CheckToken { hash }).await?.is_none()
    {
        app.sessions.end(&id);
        return Err(unknown());
    }
    // A browser sends its cookie unasked. It names the origin of whatever may change something.
    if !method.is_safe() && !headers.contains_key(ORIGIN) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "this request has no Origin; a script needs a token",
        ));
    }
    Ok(Person { name: session.name, session: Some(id) })
}

/// Any agent's token will do here, and no browser's session.
pub async fn mcp(State(app): State<Arc<App>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let peer = parts.extensions.get::<Peer>().copied();
    let handle = async {
        let (hash, token) =
            check_token(&app, bearer(&parts.headers).ok_or_else(unknown)?, peer).await?;
        let body = read_body(body, MAX_MCP_BYTES).await?;
        Ok(app.remote.handle(&hash, &token, parts, body).await)
    };
    handle.await.unwrap_or_else(Problem::into_json)
}

pub async fn read_body(body: axum::body::Body, most: usize) -> Result<Bytes, Problem> {
    let read = tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, most)).await;
    let read =
        read.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?;
    read.map_err(|_| {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a body holds at most {} KiB here", most >> 10),
        )
    })
}

/// Also gives its hash.
pub async fn operators_token(
    app: &App,
    text: &str,
    peer: Option<Peer>,
) -> Result<(String, Token), Problem> {
    let (hash, token) = check_token(app, text, peer).await?;
    if token.agent != OPERATOR {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "an agent's token opens /mcp alone; this needs an operator's",
        ));
    }
    Ok((hash, token))
}

async fn check_token(
    app: &App,
    text: &str,
    peer: Option<Peer>,
) -> Result<(String, Token), Problem> {
    let hash = token::hash(text.trim());
    let check = app.ask(CheckToken { hash: hash.clone() });
    let token = app.throttle.attempt(peer, &hash, check).await?.ok_or_else(unknown)?;
    Ok((hash, token))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, text) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(text)
}

fn unknown() -> Problem {
    Problem::new(
        StatusCode::UNAUTHORIZED,
        "this needs a valid token; `ctxfs token create` makes one",
    )
}
