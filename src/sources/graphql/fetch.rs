//! Gets the schema from a file, a URL or the endpoint itself, or else from its cached copy.

use std::path::Path;
use std::time::Duration;

use reqwest::Method;
use serde_json::Map;
use url::Url;

use super::endpoint::{Answer, Endpoint};
use super::introspection;
use super::schema::Types;
use crate::cache::{Cache, Download};
use ctxfs_config::{Inputs, Location};
use ctxfs_core::blocking;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::wording::brief;
use ctxfs_net::http::{Request, without_secrets};

const MAX_MIB: usize = 64;
/// How long a slow server may hold up a start that a cached copy could serve.
const TIMEOUT_WHEN_CACHED: Duration = Duration::from_secs(10);

/// The schema, and warnings about it.
type Loaded = (Types, Vec<String>);

pub async fn schema(
    location: Option<&Location>,
    endpoint: &Endpoint,
    timeout: Duration,
    data_dir: &Path,
) -> Result<Loaded> {
    let cache = Cache::new(data_dir);
    match location {
        Some(Location::File(path)) => {
            read(path, data_dir).await.context(|| path.display().to_string())
        }
        Some(Location::Url(url)) => {
            fresh_or_cached(url, download(url, endpoint), timeout, cache).await
        }
        None => fresh_or_cached(&endpoint.url, introspect(endpoint), timeout, cache).await,
    }
}

async fn read(path: &Path, data_dir: &Path) -> Result<Loaded> {
    let path = path.to_owned();
    let data_dir = data_dir.to_owned();
    let input = blocking::run(move || Inputs::accepted(&data_dir)?.read(&path)).await;
    let input = input.map_err(|error| {
        let advice = "check `schema` in the config, which is relative to that file";
        error.reworded(format!("{error}; {advice}"))
    })?;
    parse(input.bytes).await
}

async fn parse(bytes: Vec<u8>) -> Result<Loaded> {
    if bytes.len() > MAX_MIB << 20 {
        return Err(Error::invalid(format!("a schema may have at most {MAX_MIB} MiB")));
    }
    blocking::run(move || Types::parse(&bytes)).await
}

/// Only what parses replaces the cached copy.
async fn fresh_or_cached(
    url: &Url,
    fetching: impl Future<Output = Result<String>>,
    timeout: Duration,
    cache: Cache,
) -> Result<Loaded> {
    let limit = if cache.has(url) { timeout.min(TIMEOUT_WHEN_CACHED) } else { timeout };
    let fresh = async {
        let late = |_| Error::io(format!("no answer within {limit:?}"));
        let bytes = tokio::time::timeout(limit, fetching).await.map_err(late)??.into_bytes();
        let loaded = parse(bytes.clone()).await?;
        if let Err(error) = cache.put(url, &Download { url: url.clone(), bytes }) {
            tracing::warn!("cannot cache a schema: {error}");
        }
        Result::<_>::Ok(loaded)
    };
    let error = match fresh.await.context(|| without_secrets(url)) {
        Ok(loaded) => return Ok(loaded),
        Err(error) => error,
    };
    let Some(copy) = cache.get(url) else { return Err(error) };
    let (types, mut warnings) = parse(copy.bytes).await.map_err(|_| error.clone())?;
    warnings.push(format!("using the cached copy of the schema at {error}"));
    Ok((types, warnings))
}

async fn download(url: &Url, endpoint: &Endpoint) -> Result<String> {
    let mut request = Request::new(Method::GET, url.clone());
    if url.origin() == endpoint.url.origin() {
        request.credentials = endpoint.credentials.clone();
    }
    match ask(endpoint, request).await? {
        Answer { status, body, .. } if status.is_success() => Ok(body),
        Answer { status, .. } => {
            Err(Error::io(format!("HTTP {status}; check `schema` in the config")))
        }
    }
}

async fn introspect(endpoint: &Endpoint) -> Result<String> {
    let mut refusal = String::new();
    for query in introspection::queries() {
        let answer = ask(endpoint, endpoint.request(&query, &Map::new(), true)).await?;
        if answer.data(["__schema", "types"]).is_some() {
            return Ok(answer.body);
        }
        refusal = format!("HTTP {}, {}", answer.status, brief(&answer.body, 300));
        if answer.errors().is_none() {
            break;
        }
    }
    Err(Error::io(format!(
        "introspection failed ({refusal}); check `graphql` and `headers`, or set `schema` to a file"
    )))
}

async fn ask(endpoint: &Endpoint, request: Request) -> Result<Answer> {
    let answer = async { Answer::of(endpoint.client.send(request).await?, true).await };
    answer.await.map_err(Error::from)
}
