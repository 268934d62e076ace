//! Gets a description's bytes from a file or a URL.

use std::path::Path;
use std::time::Duration;

use reqwest::Method;
use tokio::io::AsyncReadExt;
use url::Url;

use crate::config::{Location, OpenApiSettings};
use crate::error::{Error, Result};
use crate::sources::http::{self, Client, Request};

const MAX_MIB: usize = 128;
const MAX_BYTES: usize = MAX_MIB << 20;
const ADVICE: &str = "check `openapi` in the config";

pub async fn read(
    settings: &OpenApiSettings,
    client: &Client,
    timeout: Duration,
) -> Result<Vec<u8>> {
    let bytes = match &settings.description {
        Location::File(path) => read_file(path).await.map_err(|error| {
            Error::new(error.errno, format!("{error}; {ADVICE}, which is relative to that file"))
        })?,
        Location::Url(url) => tokio::time::timeout(timeout, download(url, settings, client))
            .await
            .map_err(|_| Error::io(format!("no answer within {timeout:?}; {ADVICE}")))??,
    };
    if bytes.len() > MAX_BYTES {
        return Err(Error::invalid(format!("a description may have at most {MAX_MIB} MiB")));
    }
    Ok(bytes)
}

/// For messages. A URL loses the parts that may hold a secret.
pub fn describe(location: &Location) -> String {
    match location {
        Location::File(path) => path.display().to_string(),
        Location::Url(url) => format!("{}{}", url.origin().ascii_serialization(), url.path()),
    }
}

async fn read_file(path: &Path) -> Result<Vec<u8>> {
    let metadata = tokio::fs::metadata(path).await?;
    if metadata.is_file() && metadata.len() <= MAX_BYTES as u64 {
        return Ok(tokio::fs::read(path).await?);
    }
    let mut bytes = Vec::new();
    tokio::fs::File::open(path).await?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    Ok(bytes)
}

async fn download(url: &Url, settings: &OpenApiSettings, client: &Client) -> Result<Vec<u8>> {
    let mut request = Request::new(Method::GET, url.clone());
    // An API may guard its own description, but a third party's host gets no credential.
    if settings.base_url.as_ref().is_some_and(|base| base.origin() == url.origin()) {
        for (name, value) in &settings.headers {
            request.credentials.add_header(name, value)?;
        }
    }
    let mut response = client.send(request).await.map_err(|failure| {
        Error::io(format!("{} Start the server, or {ADVICE}", failure.message))
    })?;
    if !response.status().is_success() {
        return Err(Error::io(format!("HTTP {}; {ADVICE}", response.status())));
    }
    let cut_short = |error| Error::io(format!("the download broke off: {}", http::cause(error)));
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_BYTES
        && let Some(chunk) = response.chunk().await.map_err(cut_short)?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
