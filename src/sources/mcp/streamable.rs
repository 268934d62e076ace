//! Streamable HTTP. rmcp keeps the session and resumes streams; the requests are made here.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, ErrorData, ServerJsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse as Answer,
};
use serde::Deserialize;

use super::malformed;
use super::pace::Pace;
use super::remote::{self, Events, Remote, TransportFailure};
use ctxfs_net::http::Request;

const SESSION_ID: &str = "mcp-session-id";
const MAX_CALLS_AT_ONCE: usize = 256;
/// The pauses double from a second, so a stream is given up after about half a minute.
const MAX_RECONNECTIONS: usize = 5;
/// Only a server of the stateless revision answers with these.
const STATELESS_ERRORS: [ErrorCode; 3] = [
    ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
    ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
    ErrorCode::HEADER_MISMATCH,
];

pub type Error = StreamableHttpError<TransportFailure>;
type Headers = HashMap<HeaderName, HeaderValue>;

impl From<TransportFailure> for Error {
    fn from(fault: TransportFailure) -> Self {
        Self::Client(fault)
    }
}

#[derive(Clone)]
pub struct Streamable(Arc<Remote>);

pub fn transport(remote: &Arc<Remote>) -> StreamableHttpClientTransport<Streamable> {
    let mut backoff = ExponentialBackoff::default();
    backoff.max_times = Some(MAX_RECONNECTIONS);
    // rmcp is not told the URL, which may hold a key.
    let mut config = StreamableHttpClientTransportConfig::default();
    config.retry_config = Arc::new(backoff);
    config.max_concurrent_requests = MAX_CALLS_AT_ONCE;
    config.allow_stateless = true;
    config.reinit_on_expired_session = true;
    StreamableHttpClientTransport::with_client(Streamable(remote.clone()), config)
}

impl Streamable {
    async fn send(
        &self,
        mut request: Request,
        session: Option<&str>,
        headers: Headers,
    ) -> Result<Response, Error> {
        request.headers.extend(headers);
        if let Some(id) = session {
            request.headers.insert(SESSION_ID, id.try_into().map_err(TransportFailure::unusable)?);
        }
        let response = self.0.send(request).await?;
        if session.is_some() && response.status() == StatusCode::NOT_FOUND {
            return Err(Error::SessionExpired);
        }
        Ok(response)
    }

    async fn refusal(
        &self,
        message: &ClientJsonRpcMessage,
        has_session: bool,
        response: Response,
    ) -> Result<Answer, Error> {
        #[derive(Deserialize)]
        struct Reply {
            error: ErrorData,
        }
        let status = response.status();
        let body = remote::body(response).await.unwrap_or_default();
        let is_about_the_message =
            status.is_client_error() && !matches!(status.as_u16(), 401 | 403 | 408 | 429);
        let (ClientJsonRpcMessage::Request(sent), true) = (message, is_about_the_message) else {
            return Err(self.0.refusal(status, &body).into());
        };
        let error = serde_json::from_slice::<Reply>(&body).ok().map(|reply| reply.error);
        let error = match (sent.request.method(), error) {
            (_, Some(error)) if STATELESS_ERRORS.contains(&error.code) => error,
            ("server/discover", _) => ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "unknown", None),
            (_, Some(error)) if has_session && says_session_is_unknown(&error) => {
                return Err(Error::SessionExpired);
            }
            ("initialize", _) | (_, None) => return Err(self.0.refusal(status, &body).into()),
            (_, Some(error)) => error,
        };
        // Such errors often come without the request's id.
        Ok(Answer::Json(ServerJsonRpcMessage::error(error, Some(sent.id.clone())), None))
    }
}

/// Servers modelled on the TypeScript SDK's example say this with a 400, where 404 is prescribed.
fn says_session_is_unknown(error: &ErrorData) -> bool {
    error.message.contains("No valid session ID")
}

impl StreamableHttpClient for Streamable {
    type Error = TransportFailure;

    async fn post_message(
        &self,
        _uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Answer, Error> {
        let request = remote::post(&self.0.url, &message)?;
        let response = self.send(request, session.as_deref(), headers).await?;
        if !response.status().is_success() {
            return self.refusal(&message, session.is_some(), response).await;
        }
        let awaits_answer = matches!(message, ClientJsonRpcMessage::Request(_));
        if !awaits_answer || response.status() == StatusCode::ACCEPTED {
            return Ok(Answer::Accepted);
        }
        let session = response.headers().get(SESSION_ID).and_then(|id| id.to_str().ok());
        let session = session.map(str::to_owned);
        if remote::is_event_stream(&response) {
            return Ok(Answer::Sse(self.0.events(response), session));
        }
        let body = remote::body(response).await?;
        let replacement = |error| {
            serde_json::from_str(&malformed::replacement(&body, &mut Pace::new()).ok_or(error)?)
        };
        let answer = serde_json::from_slice(&body).or_else(replacement).map_err(|error| {
            TransportFailure::unusable(format!("the answer is not MCP ({error})"))
        })?;
        Ok(Answer::Json(answer, session))
    }

    async fn delete_session(
        &self,
        _uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let request = Request::new(Method::DELETE, self.0.url.clone());
        // A server that refuses lets the session expire.
        self.send(request, Some(&session), headers).await.ok();
        Ok(())
    }

    async fn get_stream(
        &self,
        _uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Events, Error> {
        let mut request = remote::listen(&self.0.url);
        if let Some(id) = last_event {
            request
                .headers
                .insert("last-event-id", id.try_into().map_err(TransportFailure::unusable)?);
        }
        let response = self.send(request, session.as_deref(), headers).await?;
        if response.status().is_server_error() {
            return Err(self.0.refusal(response.status(), &[]).into());
        }
        if !response.status().is_success() || !remote::is_event_stream(&response) {
            return Err(Error::ServerDoesNotSupportSse);
        }
        Ok(self.0.events(response))
    }
}
