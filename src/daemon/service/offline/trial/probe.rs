//! Tells what a URL is from how it answers.
//!
//! A GET comes first, and a URL that serves a document gets nothing else. The two POSTs only read.
//! Credentials go out only once the server has asked for them, as it may be a third party's.

use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use ctxfs_config::Network;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::health::SourceKind;
use ctxfs_net::http::{Client, Credentials, Request};
use ctxfs_net::oauth::Challenge;

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
/// As much of an answer as is looked at.
const HEAD_BYTES: usize = 64 << 10;
const ACCEPTED: &str = "application/json, text/event-stream, */*;q=0.5";

pub async fn identify(
    url: &Url,
    headers: &[(String, String)],
    network: &Network,
) -> Result<SourceKind> {
    let mut probe =
        Probe { url, client: Client::new(network)?, credentials: Credentials::default() };
    let mut verdict = probe.look().await?;
    if verdict.as_ref().is_err_and(|last| is_guarded(last.status)) && !headers.is_empty() {
        headers.iter().try_for_each(|(name, value)| probe.credentials.add_header(name, value))?;
        verdict = probe.look().await?;
    }
    let Answer { status, names_oauth_metadata, .. } = match verdict {
        Ok(kind) => return Ok(kind),
        Err(last) => last,
    };
    let advice = match is_guarded(status) {
        true if names_oauth_metadata || probe.has_oauth_metadata().await => {
            return Ok(SourceKind::Mcp);
        }
        true => "give valid credentials with --header",
        false => "check the URL",
    };
    Err(Error::invalid(format!(
        "cannot tell what the URL is, as it answers HTTP {status}; {advice}, or say what it is \
         with --kind openapi, graphql, mcp, git or web"
    )))
}

fn is_guarded(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

struct Probe<'a> {
    url: &'a Url,
    client: Client,
    credentials: Credentials,
}

struct Answer {
    status: StatusCode,
    media_type: String,
    names_oauth_metadata: bool,
    /// The start of the body, in lower case.
    head: String,
    /// Null unless the body is short and JSON.
    json: Value,
}

impl Probe<'_> {
    /// The kind, or else the answer that says the most about why it is unknown.
    async fn look(&self) -> Result<Result<SourceKind, Answer>> {
        let page = self.ask(self.url, None).await?;
        let is_description = page.is_description() && !page.is_web_page();
        let by_answer = page.kind().or(is_description.then_some(SourceKind::OpenApi));
        if let Some(kind) = by_answer.or_else(|| by_name(self.url)) {
            return Ok(Ok(kind));
        }
        let may_be_repository =
            page.is_web_page() || page.status.is_client_error() && !is_guarded(page.status);
        if may_be_repository && self.is_repository().await {
            return Ok(Ok(SourceKind::Git));
        }
        // A page that shows an API's description is not what its user means to add.
        let is_api_console =
            ["swagger-ui", "swaggerui", "<redoc"].iter().any(|it| page.head.contains(it));
        if page.is_document() && page.is_web_page() && !is_api_console {
            return Ok(Ok(SourceKind::Web));
        }
        if page.is_document() {
            // A description may state its version last. Loading it says what else is wrong.
            return Ok(Ok(SourceKind::OpenApi));
        }
        let questions = [
            json!({"query": "{ __typename }"}),
            json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}),
        ];
        let mut last = page;
        for question in questions {
            if is_guarded(last.status) {
                break;
            }
            let Ok(answer) = self.ask(self.url, Some(question)).await else { continue };
            let has_query_errors = answer.status.is_success() && answer.has_errors();
            if let Some(kind) = answer.kind().or(has_query_errors.then_some(SourceKind::GraphQl)) {
                return Ok(Ok(kind));
            }
            last = answer;
        }
        Ok(Err(last))
    }

    async fn is_repository(&self) -> bool {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/info/refs", self.url.path().trim_end_matches('/')));
        url.set_query(Some("service=git-upload-pack"));
        self.ask(&url, None).await.is_ok_and(|it| it.media_type.starts_with("application/x-git-"))
    }

    /// An MCP server that wants OAuth publishes this (RFC 9728), and few others do.
    async fn has_oauth_metadata(&self) -> bool {
        for path in [self.url.path().trim_end_matches('/'), ""] {
            let mut url = self.url.clone();
            url.set_path(&format!("/.well-known/oauth-protected-resource{path}"));
            url.set_query(None);
            if self.ask(&url, None).await.is_ok_and(|answer| answer.json["resource"].is_string()) {
                return true;
            }
        }
        false
    }

    async fn ask(&self, url: &Url, question: Option<Value>) -> Result<Answer> {
        let mut request = Request::new(Method::GET, url.clone());
        request.credentials = self.credentials.clone();
        request.headers.insert(ACCEPT, HeaderValue::from_static(ACCEPTED));
        if let Some(question) = question {
            request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            request.method = Method::POST;
            request.is_read = false;
            request.body = Some(question.to_string().into());
        }
        let late = |_| Error::io(format!("no answer within {PROBE_TIMEOUT:?}; check the URL"));
        timeout(PROBE_TIMEOUT, self.exchange(request)).await.map_err(late)?
    }

    async fn exchange(&self, request: Request) -> Result<Answer> {
        let sent = self.client.send(request).await;
        let mut response = sent.map_err(|failure| Error::io(failure.message))?;
        let media_type = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let media_type = media_type.unwrap_or_default().to_ascii_lowercase();
        let mut head = Vec::new();
        while head.len() < HEAD_BYTES
            && !is_event_stream(&media_type)
            && let Ok(Some(chunk)) = response.chunk().await
        {
            head.extend_from_slice(&chunk);
        }
        Ok(Answer {
            status: response.status(),
            media_type,
            names_oauth_metadata: Challenge::read(response.headers()).metadata_url.is_some(),
            json: serde_json::from_slice(&head).unwrap_or_default(),
            head: String::from_utf8_lossy(&head).to_ascii_lowercase(),
        })
    }
}

impl Answer {
    /// The protocol that it is unmistakably in.
    fn kind(&self) -> Option<SourceKind> {
        if self.json["jsonrpc"].is_string() || is_event_stream(&self.media_type) {
            return Some(SourceKind::Mcp);
        }
        let is_graphql = self.json["data"]["__typename"].is_string()
            || self.media_type.starts_with("application/graphql-response");
        is_graphql.then_some(SourceKind::GraphQl)
    }

    fn has_errors(&self) -> bool {
        self.json["errors"][0]["message"].is_string()
    }

    /// Not an endpoint's complaint about a GET, nor its console for a browser.
    fn is_document(&self) -> bool {
        let is_console = self.head.trim_start().starts_with('<')
            && ["graphql", "graphiql"].iter().any(|word| self.head.contains(word));
        self.status.is_success() && !self.has_errors() && !is_console
    }

    fn is_web_page(&self) -> bool {
        self.media_type.starts_with("text/html")
            && self
                .head
                .trim_start_matches(|it| it != '<' && it != '{' && it != ':')
                .starts_with('<')
    }

    fn is_description(&self) -> bool {
        let keys = ["\"openapi\"", "\"swagger\"", "openapi:", "swagger:"];
        self.is_document() && keys.iter().any(|key| self.head.contains(key))
    }
}

fn is_event_stream(media_type: &str) -> bool {
    media_type.starts_with("text/event-stream")
}

/// The customary names, which spare a server the POSTs and a stranger's host the credentials.
fn by_name(url: &Url) -> Option<SourceKind> {
    let last = url.path().trim_end_matches('/').rsplit('/').next()?.to_ascii_lowercase();
    match (last.as_str(), last.rsplit_once('.')) {
        ("graphql" | "graphql.json" | "gql", _) => Some(SourceKind::GraphQl),
        ("mcp" | "sse", _) => Some(SourceKind::Mcp),
        (_, Some((_, "json" | "yaml" | "yml"))) => Some(SourceKind::OpenApi),
        _ => url.domain()?.starts_with("mcp.").then_some(SourceKind::Mcp),
    }
}
