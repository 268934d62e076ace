//! Downloads the files of a description.

use std::time::Duration;

use reqwest::header::LOCATION;
use reqwest::{Method, Response};
use url::Url;

use super::syntax::{MAX_BYTES, too_large};
use crate::cache::Download;
use ctxfs_config::{Location, OpenApiSettings};
use ctxfs_core::error::{Cause, Error, Result};
use ctxfs_net::http::{self, Client, Request};

/// How long a silent server may hold up a start that a cached copy could serve.
const TIMEOUT_WHEN_CACHED: Duration = Duration::from_secs(5);
const MAX_REDIRECTS: usize = 10;

pub struct Downloader<'a> {
    settings: &'a OpenApiSettings,
    client: &'a Client,
    timeout: Duration,
}

impl<'a> Downloader<'a> {
    pub fn new(settings: &'a OpenApiSettings, client: &'a Client, timeout: Duration) -> Self {
        Self { settings, client, timeout }
    }

    /// The URL in the config, which may redirect as any call may.
    pub async fn root(&self, url: &Url, has_copy: bool) -> Result<Download> {
        let mut request = Request::new(Method::GET, url.clone());
        for (name, value) in self.headers_for(url) {
            request.credentials.add_header(name, value)?;
        }
        let limit = if has_copy { self.timeout.min(TIMEOUT_WHEN_CACHED) } else { self.timeout };
        let answer = async {
            let answer = self.client.send(request).await;
            answer.map_err(|failure| Error::io(format!("{} Start the server", failure.message)))
        };
        let response = within(limit, answer).await?;
        within(self.timeout, body(response)).await
    }

    /// A URL that the description chose, so not even a redirect leads to another origin.
    pub async fn part(&self, url: &Url) -> Result<Download> {
        let pool = self.client.pool(url).await?;
        let headers = self.headers_for(url);
        let headers =
            if headers.is_empty() { Vec::new() } else { self.client.fill_in(headers).await? };
        let mut next = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request =
                headers.iter().fold(pool.get(next.clone()), |get, (k, v)| get.header(k, v));
            let answer = async { request.send().await.map_err(|e| Error::io(http::cause(e))) };
            let response = within(self.timeout, answer).await?;
            let location = response.headers().get(LOCATION).and_then(|to| to.to_str().ok());
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                return within(self.timeout, body(response)).await;
            };
            let target = next.join(location).ok().filter(|to| to.origin() == url.origin());
            next = target.ok_or_else(|| Error::denied("it redirects to another origin"))?;
        }
        Err(Error::io("it redirects without end"))
    }

    /// An API may guard its own description, but a third party's host gets no credential.
    fn headers_for(&self, url: &Url) -> &[(String, String)] {
        let OpenApiSettings { base_url, description, is_behind_login, headers, .. } = self.settings;
        let is_here = |other: &Url| other.origin() == url.origin();
        let is_guarded =
            *is_behind_login && matches!(description, Location::Url(it) if is_here(it));
        if is_guarded || base_url.as_ref().is_some_and(is_here) { headers } else { &[] }
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::io(format!("no answer within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

async fn body(mut response: Response) -> Result<Download> {
    if !response.status().is_success() {
        let error = Error::io(format!("HTTP {}", response.status()));
        let is_guarded = matches!(response.status().as_u16(), 401 | 403);
        return Err(if is_guarded { error.because(Cause::DescriptionGuarded) } else { error });
    }
    if response.content_length().is_some_and(|length| length > MAX_BYTES as u64) {
        return Err(too_large());
    }
    let cut_short = |error| Error::io(format!("the download broke off: {}", http::cause(error)));
    let bytes = http::read_body(&mut response, MAX_BYTES).await.map_err(cut_short)?;
    let bytes = bytes.ok_or_else(too_large)?;
    Ok(Download { url: response.url().clone(), bytes })
}
