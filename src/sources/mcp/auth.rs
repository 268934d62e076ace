//! OAuth for remote MCP servers, which need no `oauth` in the config to use it.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, StatusCode};
use serde_json::json;
use tokio::time::timeout;
use url::Url;

use super::message::JSON_OR_EVENTS;
use crate::SourceContext;
use ctxfs_config::{Access, McpRemote};
use ctxfs_core::error::{Error, Result};
use ctxfs_net::http::{Client, Credentials, Request};
use ctxfs_net::oauth::{Challenge, Resource};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The configured headers, and a token unless these hold an `Authorization` of their own.
pub(crate) fn credentials(
    source: &str,
    remote: &McpRemote,
    access: &Access,
    context: &SourceContext,
) -> Result<(Credentials, Option<Arc<Resource>>)> {
    let mut credentials = headers(remote)?;
    if access.is_agents_own || credentials.has_header("authorization") && access.oauth.is_none() {
        return Ok((credentials, None));
    }
    let resource = Resource::new(source, &remote.url, access, context)?;
    credentials.add_resource(resource.clone())?;
    Ok((credentials, Some(resource)))
}

/// What `login` starts from.
pub async fn ask(
    source: &str,
    remote: &McpRemote,
    access: &Access,
    context: &SourceContext,
) -> Result<(Arc<Resource>, Option<Challenge>)> {
    let resource = credentials(source, remote, access, context)?.1.ok_or_else(|| {
        Error::invalid(format!("to sign in, take `Authorization` out of the `headers` of {source}"))
    })?;
    Ok((resource, challenge(&remote.url, &headers(remote)?, access).await?))
}

fn headers(remote: &McpRemote) -> Result<Credentials> {
    let mut headers = Credentials::default();
    remote.headers.iter().try_for_each(|(name, value)| headers.add_header(name, value))?;
    Ok(headers)
}

/// What the server answers a request without a token with. The GET is for the older HTTP+SSE transport.
async fn challenge(url: &Url, headers: &Credentials, access: &Access) -> Result<Option<Challenge>> {
    let client = Client::new(&access.network)?;
    for method in [Method::POST, Method::GET] {
        let mut request = Request::new(method, url.clone());
        request.credentials = headers.clone();
        request.headers.insert(ACCEPT, HeaderValue::from_static(JSON_OR_EVENTS));
        if request.method == Method::POST {
            request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            let list = json!({"jsonrpc": "2.0", "id": 0, "method": "tools/list"});
            request.body = Some(list.to_string().into());
        }
        let Ok(response) = timeout(TIMEOUT, client.send(request)).await else { break };
        let response = response?;
        if response.status() == StatusCode::UNAUTHORIZED {
            return Ok(Some(Challenge::read(response.headers())));
        }
    }
    Ok(None)
}
