//! Asks one site for pages, as far as its robots.txt allows. No request goes to any other.

use std::borrow::Cow;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use reqwest::StatusCode;
use reqwest::header::{
    CONTENT_TYPE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, LOCATION,
};
use serde::{Deserialize, Serialize};
use texting_robots::Robot;
use url::Url;

use ctxfs_config::MirrorSettings;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_net::http::{Pools, cause, origin, read_body};

const AGENT: &str = "ctxfs";
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PAGE_BYTES: usize = 32 << 20;
const MAX_REDIRECTS: usize = 10;
const MAX_DELAY_SECONDS: f32 = 60.0;

pub struct Site {
    pools: Pools,
    /// With any name and password that the address has.
    start: Url,
    headers: Vec<(String, String)>,
    robots: Option<Robot>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Validators {
    etag: Option<String>,
    modified: Option<String>,
}

pub struct Page {
    /// After redirects.
    pub url: Url,
    /// Whether one of those was only for now, as one to a login is.
    pub is_detour: bool,
    pub bytes: Vec<u8>,
    pub validators: Validators,
    media_type: String,
}

pub enum Answer {
    Page(Page),
    Unchanged,
    Gone,
    /// It is not ours to fetch.
    Barred(String),
}

impl Site {
    pub async fn open(settings: &MirrorSettings, start: &Url) -> Result<Self> {
        let pools = Pools::new(&settings.network)?;
        let mut site =
            Self { pools, start: start.clone(), headers: settings.headers.clone(), robots: None };
        let url = site.own(start.join("/robots.txt").map_err(|why| Error::io(why.to_string()))?);
        if let Some(rules) = site.probe(&url).await? {
            let unreadable = |why| Error::io(format!("its robots.txt cannot be read: {why}"));
            site.robots = Some(Robot::new(AGENT, &rules.bytes).map_err(unreadable)?);
        }
        Ok(site)
    }

    /// Without what must not be kept, or is no part of the page's address.
    pub fn own(&self, mut url: Url) -> Url {
        _ = url.set_password(None).and(url.set_username(""));
        url.set_fragment(None);
        url
    }

    pub fn sitemaps(&self) -> impl Iterator<Item = Url> {
        self.robots.iter().flat_map(|it| &it.sitemaps).filter_map(|it| it.parse().ok())
    }

    /// For a file that a site need not have. Many answer 403 for what they lack.
    pub async fn probe(&self, url: &Url) -> Result<Option<Page>> {
        match self.get(url, None).await {
            Ok(Answer::Page(page)) => Ok(Some(page)),
            Err(error) if error.errno != libc::EACCES => {
                Err(error).context(|| url.path().to_owned())
            }
            _ => Ok(None),
        }
    }

    pub async fn get(&self, url: &Url, known: Option<&Validators>) -> Result<Answer> {
        let mut url = url.clone();
        let mut is_detour = false;
        for _ in 0..MAX_REDIRECTS {
            if url.origin() != self.start.origin() && is_detour {
                return Err(Error::denied(format!(
                    "it leads to {}, perhaps for a login",
                    origin(&url)
                )));
            }
            if url.origin() != self.start.origin() {
                return Ok(Answer::Barred(format!(
                    "it has moved to {}; name that address",
                    origin(&url)
                )));
            }
            if self.robots.as_ref().is_some_and(|robots| !robots.allowed(url.as_str())) {
                return Ok(Answer::Barred("the site's robots.txt forbids fetching it".into()));
            }
            let mut response = self.send(&url, known).await?;
            let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
            match (response.status(), header(LOCATION).and_then(|it| url.join(&it).ok())) {
                (StatusCode::NOT_MODIFIED, _) => return Ok(Answer::Unchanged),
                (StatusCode::NOT_FOUND | StatusCode::GONE, _) => return Ok(Answer::Gone),
                (status, Some(target)) if status.is_redirection() => {
                    is_detour |= !matches!(
                        status,
                        StatusCode::MOVED_PERMANENTLY | StatusCode::PERMANENT_REDIRECT
                    );
                    url = self.own(target);
                }
                (StatusCode::OK, _) => {
                    let validators =
                        Validators { etag: header(ETAG), modified: header(LAST_MODIFIED) };
                    let media_type = header(CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
                    let bytes = read_body(&mut response, MAX_PAGE_BYTES)
                        .await
                        .map_err(|why| Error::io(cause(why)))?;
                    let large = || Error::io(format!("it has over {} MiB", MAX_PAGE_BYTES >> 20));
                    let bytes = in_utf8(bytes.ok_or_else(large)?, &media_type);
                    return Ok(Answer::Page(Page {
                        url,
                        is_detour,
                        bytes,
                        validators,
                        media_type,
                    }));
                }
                (status, _) => {
                    let is_refusal =
                        status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS;
                    let errno = if is_refusal { libc::EACCES } else { libc::EIO };
                    return Err(Error::new(errno, format!("it answers HTTP {status}")));
                }
            }
        }
        Err(Error::denied("it redirects without end"))
    }

    async fn send(&self, url: &Url, known: Option<&Validators>) -> Result<reqwest::Response> {
        if let Some(delay) = self.robots.as_ref().and_then(|it| it.delay).filter(|it| *it > 0.0) {
            tokio::time::sleep(Duration::from_secs_f32(delay.min(MAX_DELAY_SECONDS))).await;
        }
        let pool = self.pools.own(url).await.map_err(|failure| Error::io(failure.message))?;
        let mut url = url.clone();
        _ = url.set_username(self.start.username()).and(url.set_password(self.start.password()));
        let mut request = pool.get(url).timeout(TIMEOUT);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let Validators { etag, modified } = known.cloned().unwrap_or_default();
        let condition =
            etag.map(|it| (IF_NONE_MATCH, it)).or(modified.map(|it| (IF_MODIFIED_SINCE, it)));
        if let Some((name, value)) = condition {
            request = request.header(name, value);
        }
        request.send().await.map_err(|why| {
            Error::io(format!("no answer from {}: {}", origin(&self.start), cause(why)))
        })
    }
}

/// A saved file has no header to say its encoding.
fn in_utf8(bytes: Vec<u8>, media_type: &str) -> Vec<u8> {
    let label = media_type.strip_prefix("text/").and_then(|it| it.split_once("charset="));
    let encoding =
        label.and_then(|(_, it)| Encoding::for_label(it.trim_matches(['"', ' ', ';']).as_bytes()));
    match encoding.filter(|it| *it != UTF_8 && str::from_utf8(&bytes).is_err()) {
        Some(encoding) => encoding.decode(&bytes).0.into_owned().into_bytes(),
        None => bytes,
    }
}

impl Page {
    pub fn is_html(&self) -> bool {
        self.media_type.contains("html")
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}
