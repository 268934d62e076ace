//! One handler serves a page to a person, and the same data to a script.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Serialize;
use serde_json::json;

use crate::access::{Peer, Person, read_body};
use crate::app::App;
use crate::fields::Fields;
use crate::html::{self, Page, Text};
use ctxfs_core::error::Error;
use ctxfs_protocol::ListApprovals;

const MAX_FORM_BYTES: usize = 256 << 10;
/// The script sets it when it fetches a page again.
const REFRESH_HEADER: &str = "x-refresh";

pub type Reply = Result<Response, Problem>;

pub struct Problem {
    pub status: StatusCode,
    pub message: String,
}

/// What came of something that a person asked for.
#[derive(Clone, Serialize)]
pub struct Notice {
    pub ok: bool,
    pub message: String,
}

/// A request, as a handler needs it.
pub struct Visit {
    pub app: Arc<App>,
    /// Those of the query, and of a posted form.
    pub fields: Fields,
    /// The run, agent or request that its path names.
    pub subject: String,
    pub peer: Option<Peer>,
    pub person: Option<Person>,
    pub is_api: bool,
    is_post: bool,
    is_refresh: bool,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn into_json(self) -> Response {
        let mut response =
            (self.status, json_response(&json!({ "error": self.message }))).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }

    pub fn as_page(&self) -> Page {
        let heading = match self.status {
            StatusCode::NOT_FOUND => "That is not here",
            _ => "That did not work",
        };
        let body = html! {
            section.empty role="alert" {
                h1 { (heading) }
                p { (Text(&self.message)) }
                p.dim { "Go back, or try again. If it goes on, run " code { "ctxfs doctor" } " on the host." }
            }
        };
        Page::new("", heading, body)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.errno {
            libc::ENOENT | libc::ENOTDIR => StatusCode::NOT_FOUND,
            libc::EINVAL | libc::ENAMETOOLONG => StatusCode::BAD_REQUEST,
            libc::EACCES | libc::EPERM => StatusCode::FORBIDDEN,
            libc::EBUSY => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl Notice {
    pub fn of(outcome: Result<String, Error>) -> Self {
        Self { ok: outcome.is_ok(), message: outcome.unwrap_or_else(|error| error.to_string()) }
    }
}

impl FromRequest<Arc<App>> for Visit {
    type Rejection = Response;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let named = RawPathParams::from_request_parts(&mut parts, app).await.ok();
        let subject =
            named.iter().flatten().next().map(|(_, value)| value.to_owned()).unwrap_or_default();
        let is_post = parts.method == Method::POST;
        let mut encoded = parts.uri.query().unwrap_or_default().as_bytes().to_vec();
        if is_post {
            encoded.push(b'&');
            encoded.extend(read_body(body, MAX_FORM_BYTES).await.map_err(Problem::into_json)?);
        }
        Ok(Self {
            app: app.clone(),
            fields: Fields::parse(&encoded),
            is_post,
            subject,
            peer: parts.extensions.remove(),
            person: parts.extensions.remove(),
            is_api: parts.uri.path().starts_with("/api/"),
            is_refresh: parts.headers.contains_key(REFRESH_HEADER),
        })
    }
}

impl Visit {
    /// A page's own filters are sent with empty fields, and show what they were taken as.
    pub fn takes(&self, known: &[&str]) -> Result<(), Problem> {
        if self.is_api || self.is_post {
            self.fields.check(known)?;
        }
        Ok(())
    }

    /// Who decides.
    pub fn by(&self) -> String {
        self.person.as_ref().map_or("link", |person| &person.name).to_owned()
    }

    pub async fn show(&self, data: &(impl Serialize + Sync), page: impl FnOnce() -> Page) -> Reply {
        Ok(if self.is_api { json_response(data) } else { self.page(page()).await })
    }

    /// A browser goes on to `next`, which shows the notices.
    pub fn done(&self, notices: Vec<Notice>, next: &str) -> Reply {
        let Some(session) = self.session().filter(|_| !self.is_api) else {
            let status = if notices.iter().all(|notice| notice.ok) {
                StatusCode::OK
            } else {
                StatusCode::CONFLICT
            };
            return Ok((status, json_response(&notices)).into_response());
        };
        self.app.sessions.swap_notices(session, notices);
        Ok(Redirect::to(next).into_response())
    }

    pub async fn fail(&self, problem: Problem) -> Response {
        if self.is_api {
            problem.into_json()
        } else {
            (problem.status, self.page(problem.as_page()).await).into_response()
        }
    }

    pub fn session(&self) -> Option<&str> {
        self.person.as_ref()?.session.as_deref()
    }

    async fn page(&self, page: Page) -> Response {
        let Some(person) = &self.person else { return html_response(html::alone(&page, &[])) };
        let waiting = self.app.ask(ListApprovals).await.map_or(0, |queue| queue.len());
        let session = self.session().filter(|_| !self.is_refresh);
        let notices =
            session.map(|id| self.app.sessions.swap_notices(id, Vec::new())).unwrap_or_default();
        html_response(html::in_console(&page, &person.name, waiting, &notices))
    }
}

pub fn html_response(markup: Markup) -> Response {
    Html(markup.into_string()).into_response()
}

fn json_response(data: &impl Serialize) -> Response {
    ([(CONTENT_TYPE, "application/json")], format!("{}\n", json!(data))).into_response()
}
