//! HTTP for every kind of source: pooled connections, and credentials that stay with their origin.

mod bearer;
mod credentials;
mod gzip;
mod payload;
mod redirect;
mod retry;

use std::fmt::Write;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_LENGTH, HeaderMap, HeaderValue, RANGE};
use reqwest::{Method, Response, StatusCode};
use tracing::debug;
use url::Url;

pub use self::credentials::{Credentials, append_cookie, append_query};
pub use self::payload::Payload;
pub use self::redirect::redirect;
pub use self::retry::{IDEMPOTENCY_KEY, wait_for};
pub(crate) use super::address::leads_to_this_machine;
pub use super::address::{encode, is_loopback, origin, without_secrets};
pub use super::pool::Pools;
pub use super::response::{cause, read_body};
use ctxfs_config::{Network, Renewable};
use ctxfs_core::action::{Exit, Failure, repeat_advice};
use ctxfs_core::secret::MASK;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Payload>,
    /// Added as the request leaves, over anything of the same name.
    pub credentials: Credentials,
    /// Whether it changes nothing, so that a lost answer leaves no doubt.
    pub is_read: bool,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        let is_read = method == Method::GET || method == Method::HEAD;
        Self {
            method,
            url,
            headers: Default::default(),
            body: None,
            credentials: Default::default(),
            is_read,
        }
    }

    /// The request as it would be sent, with a mask for each credential.
    pub fn preview(&self) -> String {
        let (mut url, headers) = self.with(&self.credentials.masked());
        if url.password().is_some() {
            let _ = url.set_password(Some(MASK));
        }
        let mut text = format!("{} {url}\n", self.method);
        for (name, value) in &headers {
            let _ = writeln!(text, "{name}: {}", String::from_utf8_lossy(value.as_bytes()));
        }
        if let Some(body) = &self.body {
            let _ = writeln!(text, "\n{}", body.preview());
        }
        text
    }

    fn with(&self, credentials: &Credentials) -> (Url, HeaderMap) {
        let mut url = self.url.clone();
        let mut headers = self.headers.clone();
        credentials.apply(&mut url, &mut headers);
        (url, headers)
    }
}

/// One source's connections. Nothing is set up before the first request.
#[derive(Default)]
pub struct Client {
    pools: Pools,
    renewable: Renewable,
    /// When the server last refused the credentials, if it has accepted none since.
    refused_at: Mutex<Option<Timestamp>>,
}

impl Client {
    pub fn new(network: &Network) -> ctxfs_core::error::Result<Self> {
        let renewable = network.renewable.clone();
        Ok(Self { pools: Pools::new(network)?, renewable, refused_at: Mutex::default() })
    }

    /// Says so if the server is refusing the source's credentials.
    pub fn refusal(&self) -> Option<String> {
        let time = self.refused_at.lock().as_ref()?.strftime("%F %T UTC");
        Some(format!("its credential got HTTP 401 at {time}"))
    }

    /// Sends `request` and follows its redirects. Any status is an answer.
    async fn send_once(&self, mut request: Request) -> Result<Response, Failure> {
        let is_read = request.is_read;
        self.renewable.fetch().await.map_err(|why| Failure::unsent(Exit::Unreachable, why))?;
        bearer::authorize(&mut request).await?;
        let mut is_renewed = false;
        let configured = request.credentials.clone();
        let mut changes = self.renewable.changes();
        request.credentials.substitute(&changes, &self.renewable);
        for hop in 0..=redirect::MAX_HOPS {
            let pool =
                self.pools.for_hop(&request.url, request.credentials.is_cross_origin).await?;
            let method = request.method.as_str();
            let began = Instant::now();
            let mut response = pool.execute(outgoing(pool, &request)?).await.map_err(|error| {
                let is_unsent = hop == 0 && error.is_connect();
                debug!(method, hop, is_unsent, took = ?began.elapsed(), "HTTP request unanswered");
                let why = format!("no answer from {}: {}", origin(&request.url), cause(error));
                if is_unsent {
                    Failure::unsent(Exit::Unreachable, why)
                } else {
                    Failure::new(Exit::Unreachable, format!("{why}. {}", repeat_advice(is_read)))
                }
            })?;
            // No part of the URL is logged: any may hold a key or an argument.
            let status = response.status().as_u16();
            debug!(method, status, hop, took = ?began.elapsed(), "HTTP request answered");
            let is_refused = self.note_refusal(&request, &response);
            // A program may print another token each time.
            if is_refused && !std::mem::replace(&mut is_renewed, true) {
                self.renewable.renew().await;
            }
            if bearer::renew(&mut request, &mut response).await? {
                debug!(why = "a new token", "HTTP request to be repeated");
                continue;
            }
            let latest = self.renewable.changes();
            if is_refused && latest != changes {
                *self.refused_at.lock() = None;
                if !is_read {
                    let message = "HTTP 401 Unauthorized: the credential has been fetched again, \
                        and has changed. Only a read is repeated for you; run it again.";
                    return Err(Failure::new(Exit::Failed, message).with_status(401));
                }
                debug!(why = "a credential changed", "HTTP request to be repeated");
                changes = latest;
                request.credentials.clone_from(&configured);
                request.credentials.substitute(&changes, &self.renewable);
                continue;
            }
            if !redirect::follow(&mut request, &response)? {
                return Ok(gzip::unpacked(response));
            }
        }
        let message = format!("{} redirects without end", origin(&request.url));
        Err(Failure::new(Exit::Failed, message))
    }

    /// Gives whether `response` refuses the credentials that `request` had.
    fn note_refusal(&self, request: &Request, response: &Response) -> bool {
        let is_refused = response.status() == StatusCode::UNAUTHORIZED;
        let has_any = !request.credentials.is_empty();
        if has_any && (is_refused || response.status().is_success()) {
            *self.refused_at.lock() = is_refused.then(Timestamp::now);
        }
        has_any && is_refused
    }

    /// For a request that does not go through [`Self::send`].
    pub async fn fill_in(
        &self,
        headers: &[(String, String)],
    ) -> ctxfs_core::error::Result<Vec<(String, String)>> {
        self.renewable.fill_in(headers).await
    }

    /// The pool that serves `url`. It follows no redirects.
    pub async fn pool(&self, url: &Url) -> Result<&reqwest::Client, Failure> {
        self.pools.own(url).await
    }
}

fn outgoing(pool: &reqwest::Client, request: &Request) -> Result<reqwest::Request, Failure> {
    let (url, mut headers) = request.with(&request.credentials);
    if !headers.contains_key(RANGE) {
        headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
    }
    let builder = pool.request(request.method.clone(), url).headers(headers);
    let builder = match (&request.body, &request.method) {
        (Some(body), _) => builder.header(CONTENT_LENGTH, body.size()).body(body.body()),
        // Some servers answer 411 to these without a length.
        (None, &Method::POST | &Method::PUT | &Method::PATCH) => builder.header(CONTENT_LENGTH, 0),
        (None, _) => builder,
    };
    builder.build().map_err(|error| {
        Failure::unsent(Exit::BadArguments, format!("cannot build the request: {}", cause(error)))
    })
}
