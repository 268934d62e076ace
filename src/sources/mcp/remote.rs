//! What both HTTP transports share. Every request of a session leaves through [`Remote::send`].

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest};
use sse_stream::{Sse, SseStream};
use url::Url;

use super::malformed;
use super::message::{JSON_OR_EVENTS, MAX_MESSAGE_BYTES};
use super::pace::Pace;
use crate::{SourceContext, json};
use ctxfs_config::{Access, McpRemote, McpTransport};
use ctxfs_core::action::{Exit, Failure};
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::{brief, printable};
use ctxfs_net::http::{self, Client, Credentials, Request};
use ctxfs_net::oauth;

const EVENT_STREAM: &str = "text/event-stream";

pub type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

pub struct Remote {
    pub url: Url,
    /// As configured, or else the first that worked.
    pub transport: OnceLock<McpTransport>,
    pub oauth: Option<Arc<oauth::Resource>>,
    /// Why a stream was last given up. rmcp tells the call only that it closed.
    pub excess: Arc<Mutex<Option<String>>>,
    credentials: Credentials,
    pub client: Client,
    secrets: Secrets,
}

impl Remote {
    pub fn new(
        source: &str,
        access: &Access,
        settings: &McpRemote,
        context: &SourceContext,
    ) -> ctxfs_core::error::Result<Self> {
        let (credentials, oauth) = super::auth::credentials(source, settings, access, context)?;
        Ok(Self {
            url: settings.url.clone(),
            transport: settings.transport.map(OnceLock::from).unwrap_or_default(),
            oauth,
            excess: Arc::default(),
            credentials,
            client: Client::new(&access.network)?,
            secrets: context.secrets.clone(),
        })
    }

    /// Any status is an answer.
    pub async fn send(&self, mut request: Request) -> Result<Response, TransportFailure> {
        request.credentials = self.credentials.clone();
        self.client.send(request).await.map_err(TransportFailure)
    }

    /// The fault in an answer whose status is not a success.
    pub fn refusal(&self, status: StatusCode, body: &[u8]) -> TransportFailure {
        // Masked first, since a secret that is cut short would no longer be recognised.
        let said = printable(&self.secrets.mask(&String::from_utf8_lossy(body)));
        let (exit, advice) = match status.as_u16() {
            401 | 403 => (Exit::Failed, "; check `headers` or `oauth` in the config"),
            500.. => (Exit::Unreachable, ". A call may have taken effect"),
            _ => (Exit::Failed, ""),
        };
        let message = format!("HTTP {status}{advice}\n{}", brief(&said, 500));
        TransportFailure(Failure {
            status: Some(status.as_u16()),
            ..Failure::new(exit, message.trim_end())
        })
    }

    /// Passes on a success, and turns any other answer into a fault.
    pub async fn accepted(&self, response: Response) -> Result<Response, TransportFailure> {
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(self.refusal(status, &body(response).await.unwrap_or_default())),
        }
    }

    pub fn events(&self, response: Response) -> Events {
        let unfinished = Arc::new(AtomicUsize::new(0));
        let excess = self.excess.clone();
        let refuse = move |why: String| io::Error::other(excess.lock().insert(why).clone());
        let counted = unfinished.clone();
        let refuse_size = refuse.clone();
        let bytes = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(http::cause(error)))?;
            if counted.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_MESSAGE_BYTES {
                return Err(refuse_size(too_large()));
            }
            Ok(chunk)
        });
        let mut pace = Pace::new();
        SseStream::from_bytes_stream(bytes)
            .then(move |event| {
                unfinished.store(0, Ordering::Relaxed);
                let event = event.and_then(|mut event| {
                    let data = event.data.as_deref().unwrap_or_default().as_bytes();
                    check_count(data).map_err(|why| sse_stream::Error::Body(refuse(why).into()))?;
                    event.data = malformed::replacement(data, &mut pace).or(event.data);
                    Ok(event)
                });
                pace.delayed(event)
            })
            .boxed()
    }
}

/// A failure, in the form that rmcp carries through its transports.
#[derive(Clone, Debug)]
pub struct TransportFailure(pub Failure);

impl TransportFailure {
    pub fn unusable(why: impl fmt::Display) -> Self {
        Self(Failure::new(Exit::Unreachable, format!("{why}. A call may have taken effect")))
    }
}

impl fmt::Display for TransportFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

impl std::error::Error for TransportFailure {}

pub fn post(url: &Url, message: &ClientJsonRpcMessage) -> Result<Request, TransportFailure> {
    let mut request = Request::new(Method::POST, url.clone());
    request.headers.insert(ACCEPT, HeaderValue::from_static(JSON_OR_EVENTS));
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    request.body = Some(serde_json::to_vec(message).map_err(TransportFailure::unusable)?.into());
    request.is_read = matches!(message, ClientJsonRpcMessage::Request(it) if is_read(&it.request));
    Ok(request)
}

/// Only these are repeated after a lost answer. A tool's own hints are not trusted that far.
fn is_read(request: &ClientRequest) -> bool {
    let method = request.method();
    method.ends_with("/list")
        || matches!(method, "server/discover" | "initialize" | "resources/read" | "tasks/get")
}

pub fn listen(url: &Url) -> Request {
    let mut request = Request::new(Method::GET, url.clone());
    request.headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
    request
}

pub fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENT_STREAM))
}

pub async fn body(mut response: Response) -> Result<Vec<u8>, TransportFailure> {
    let broken =
        |error| TransportFailure::unusable(format!("the answer broke off: {}", http::cause(error)));
    let body = http::read_body(&mut response, MAX_MESSAGE_BYTES).await.map_err(broken)?;
    let body = body.ok_or_else(|| TransportFailure::unusable(too_large()))?;
    check_count(&body).map_err(TransportFailure::unusable)?;
    Ok(body)
}

fn check_count(message: &[u8]) -> Result<(), String> {
    json::check_count(message).map_err(|why| format!("the answer {why}; ask for less"))
}

fn too_large() -> String {
    format!("the answer has more than {} MiB; ask for less", MAX_MESSAGE_BYTES >> 20)
}
