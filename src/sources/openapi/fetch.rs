//! Gets the files of a description from a server, or from its cached copies.

use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;
use tokio::runtime::Handle;
use url::Url;

use super::bundle::Files;
use super::download::Downloader;
use super::syntax::{self, MAX_BYTES, too_large};
use crate::cache::{Cache, Download};
use ctxfs_config::{Location, OpenApiSettings};
use ctxfs_core::error::{Cause, Error, Result};
use ctxfs_net::http::{Client, without_secrets};

pub const ADVICE: &str = "check `openapi` in the config";
const PARALLEL_DOWNLOADS: usize = 8;

/// Its methods block, so it needs a thread of its own.
pub struct Remote<'a> {
    url: &'a Url,
    downloader: Downloader<'a>,
    cache: Cache,
    bytes_read: usize,
    is_offline: bool,
    pub warnings: Vec<String>,
}

impl Files for Remote<'_> {
    fn root(&mut self) -> Result<(Url, Value)> {
        let download = self.downloader.root(self.url, self.cache.has(self.url));
        let fresh = Handle::current().block_on(download).map_err(|error| {
            match error.is(Cause::DescriptionGuarded) {
                true => {
                    error.reworded(format!("{error}; {ADVICE}, and `headers` with `behind_login`"))
                }
                false => Error::io(format!("{error}; {ADVICE}")),
            }
        });
        let found = self.fresh_or_cached(self.url, fresh, syntax::description)?;
        self.is_offline = !self.warnings.is_empty();
        Ok(found)
    }

    fn parts(&mut self, home: &Url, urls: &[Url]) -> Result<Vec<Result<Value>>> {
        let mut parts = Vec::new();
        for urls in urls.chunks(PARALLEL_DOWNLOADS) {
            parts.extend(self.remote_parts(home, urls));
            if self.bytes_read > MAX_BYTES {
                return Err(too_large());
            }
        }
        Ok(parts)
    }
}

impl<'a> Remote<'a> {
    pub fn new(
        url: &'a Url,
        settings: &'a OpenApiSettings,
        client: &'a Client,
        timeout: Duration,
        data_dir: &Path,
    ) -> Self {
        Self {
            url,
            downloader: Downloader::new(settings, client, timeout),
            cache: Cache::new(data_dir),
            bytes_read: 0,
            is_offline: false,
            warnings: Vec::new(),
        }
    }

    fn remote_parts(&mut self, home: &Url, urls: &[Url]) -> Vec<Result<Value>> {
        let is_allowed = |url: &Url| url.scheme() == home.scheme() && url.origin() == home.origin();
        let downloader = &self.downloader;
        let is_offline = self.is_offline;
        let downloads = urls.iter().map(|url| async move {
            if is_allowed(url) && !is_offline { Some(downloader.part(url).await) } else { None }
        });
        let downloads = Handle::current().block_on(join_all(downloads));
        let part = |(url, download)| match download {
            Some(fresh) => Ok(self.fresh_or_cached(url, fresh, syntax::parse)?.1),
            None if is_allowed(url) => {
                let copy =
                    self.cache.get(url).ok_or_else(|| Error::io("there is no cached copy"))?;
                self.bytes_read += copy.bytes.len();
                syntax::parse(&copy.bytes)
            }
            None => Err(Error::denied("a remote description may refer only to its own origin")),
        };
        urls.iter().zip(downloads).map(part).collect()
    }

    /// Only what parses replaces the cached copy, so a server's error page loses nothing.
    fn fresh_or_cached(
        &mut self,
        url: &Url,
        fresh: Result<Download>,
        parse: fn(&[u8]) -> Result<Value>,
    ) -> Result<(Url, Value)> {
        let (download, value) = match fresh.and_then(|fresh| Ok((parse(&fresh.bytes)?, fresh))) {
            Ok((value, fresh)) => {
                if let Err(error) = self.cache.put(url, &fresh) {
                    tracing::warn!("cannot cache {}: {error}", without_secrets(url));
                }
                (fresh, value)
            }
            Err(error) => {
                let Some(copy) = self.cache.get(url) else { return Err(error) };
                let place = without_secrets(url);
                self.warnings.push(format!("using the cached copy of {place}: {error}"));
                let value = parse(&copy.bytes).map_err(|_| error)?;
                (copy, value)
            }
        };
        self.bytes_read += download.bytes.len();
        Ok((download.url, value))
    }
}

/// For messages.
pub fn describe(location: &Location) -> String {
    match location {
        Location::File(path) => path.display().to_string(),
        Location::Url(url) => without_secrets(url),
    }
}
