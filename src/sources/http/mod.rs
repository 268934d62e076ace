//! HTTP for every kind of source: pooled connections, and credentials that stay with their origin.

mod credentials;
mod redirect;
mod relay;

use std::error::Error;
use std::fmt::Write;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{CONTENT_LENGTH, HeaderMap};
use reqwest::{Method, Response};
use tokio::sync::OnceCell;
use url::{Host, Url};

pub use self::credentials::{Credentials, append_cookie, append_query, encode};
pub use self::relay::relay;
use crate::action::{Exit, Failure};
use crate::secret::MASK;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const USER_AGENT: &str = concat!("ctxfs/", env!("CARGO_PKG_VERSION"));

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    /// Added as the request leaves, over anything of the same name.
    pub credentials: Credentials,
    /// Whether it changes nothing, so that a lost answer leaves no doubt.
    pub is_read: bool,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        let is_read = method == Method::GET || method == Method::HEAD;
        let (headers, credentials) = Default::default();
        Self { method, url, headers, body: None, credentials, is_read }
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
            let _ = writeln!(text, "\n{}", String::from_utf8_lossy(body));
        }
        text
    }

    fn with(&self, credentials: &Credentials) -> (Url, HeaderMap) {
        let (mut url, mut headers) = (self.url.clone(), self.headers.clone());
        credentials.apply(&mut url, &mut headers);
        (url, headers)
    }
}

/// One source's connections. Nothing is set up before the first request.
#[derive(Default)]
pub struct Client {
    /// For plain HTTP to this machine, which needs neither a proxy nor the system's certificates.
    local: OnceCell<reqwest::Client>,
    remote: OnceCell<reqwest::Client>,
}

impl Client {
    /// Sends `request` and follows its redirects. Any status is an answer.
    pub async fn send(&self, mut request: Request) -> Result<Response, Failure> {
        let is_read = request.is_read;
        for hop in 0..=redirect::MAX_HOPS {
            let pool = self.pool(&request.url).await?;
            let response = pool.execute(outgoing(pool, &request)?).await.map_err(|error| {
                let outcome = match (hop == 0 && error.is_connect(), is_read) {
                    (true, _) => "Nothing was sent.",
                    (false, true) => "The call only reads, so it is safe to repeat.",
                    (false, false) => "The call may have taken effect; check before you repeat it.",
                };
                let (origin, cause) = (origin(&request.url), cause(error));
                Failure::new(
                    Exit::Unreachable,
                    format!("no answer from {origin}: {cause}. {outcome}"),
                )
            })?;
            if !redirect::follow(&mut request, &response)? {
                return Ok(response);
            }
        }
        let message = format!("{} redirects without end", origin(&request.url));
        Err(Failure::new(Exit::Failed, message))
    }

    /// The pool that serves `url`. It follows no redirects.
    pub async fn pool(&self, url: &Url) -> Result<&reqwest::Client, Failure> {
        let is_local = url.scheme() == "http" && is_loopback(url);
        let cell = if is_local { &self.local } else { &self.remote };
        let build = || async move {
            // Reading the system's certificates takes a while.
            let built = tokio::task::spawn_blocking(move || build_pool(is_local)).await;
            built.map_err(|error| error.to_string())?.map_err(cause)
        };
        cell.get_or_try_init(build).await.map_err(|cause| {
            Failure::new(
                Exit::Unreachable,
                format!("cannot set up HTTP: {cause}. Nothing was sent."),
            )
        })
    }
}

fn build_pool(is_local: bool) -> reqwest::Result<reqwest::Client> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster")]
    let provider = rustls::crypto::ring::default_provider();
    // This fails only when a provider is installed already.
    let _ = provider.install_default();
    let builder = || {
        reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
    };
    if is_local {
        return builder().no_proxy().tls_certs_only([]).build();
    }
    builder().build().or_else(|error| {
        tracing::warn!("HTTPS will fail until ca-certificates is installed: {}", cause(error));
        builder().tls_certs_only([]).build()
    })
}

fn outgoing(pool: &reqwest::Client, request: &Request) -> Result<reqwest::Request, Failure> {
    let (url, headers) = request.with(&request.credentials);
    let builder = pool.request(request.method.clone(), url).headers(headers);
    let builder = match (&request.body, &request.method) {
        (Some(body), _) => builder.body(body.clone()),
        // Some servers answer 411 to these without a length.
        (None, &Method::POST | &Method::PUT | &Method::PATCH) => builder.header(CONTENT_LENGTH, 0),
        (None, _) => builder,
    };
    builder.build().map_err(|error| {
        let message = format!("cannot build the request: {}. Nothing was sent.", cause(error));
        Failure::new(Exit::BadArguments, message)
    })
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The part of a URL that holds no secret.
fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// The innermost reason, which says the most. It leaves out the URL, as that may hold a key.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut innermost: &dyn Error = &error;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    innermost.to_string()
}
