//! Downloads a model from Hugging Face into the cache that its own clients use.

use std::env;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use reqwest::{Method, Response, StatusCode};
use tokio::runtime::Runtime;
use url::Url;

use super::OnDownload;
use ctxfs_config::{Config, callers_model_cache};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::secret::Secrets;
use ctxfs_net::http::{Pools, cause};
use ctxfs_protocol::{Reporter, variables};
use ctxfs_search::models::cache::{self, Repository, Writer};
use ctxfs_search::models::{CONFIG, Role, check_architecture};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

pub struct Hub<'a> {
    name: &'a str,
    endpoint: Url,
    token: Option<String>,
    pools: Pools,
    /// How long the server may be silent.
    timeout: Duration,
    reporter: &'a dyn Reporter,
    on_download: OnDownload<'a>,
}

/// What the hub says of a file.
#[derive(Default)]
struct Entry {
    commit: Option<String>,
    checksum: Option<String>,
}

impl Entry {
    /// The first word counts, since a redirect may lead to a plain file server.
    fn learn(&mut self, response: &Response) {
        let commit = header(response, "x-repo-commit").filter(|commit| cache::is_commit(commit));
        let own_tag = header(response, "etag").filter(|_| response.status().is_success());
        let tag = header(response, "x-linked-etag").or(own_tag);
        let tag = tag.map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
        let checksum = tag.filter(|tag| cache::is_checksum(tag));
        self.commit = self.commit.take().or(commit.map(String::from));
        self.checksum = self.checksum.take().or(checksum.map(String::from));
    }
}

impl<'a> Hub<'a> {
    /// Sends nothing if the model is cached and undamaged.
    pub fn fetch(
        config: &Config,
        name: &'a str,
        role: Role,
        reporter: &'a dyn Reporter,
        on_download: OnDownload<'a>,
    ) -> Result<()> {
        let fetch = || {
            let nowhere = || Error::invalid("there is no home folder, and no HF_HOME");
            let cache = callers_model_cache().ok_or_else(nowhere)?;
            if Repository::new(&cache, name).is_intact(role) {
                return Ok(());
            }
            Runtime::new()?
                .block_on(Self::new(config, name, reporter, on_download)?.fill(&cache, role))
        };
        fetch().map_err(|why| {
            let key = role.key();
            Error::io(format!(
                "cannot get the model {name}: {why}. Run `ctxfs index` to try again, \
                 or set `{key}` under [search] to another name, to \"./a-folder\" or to false"
            ))
        })
    }

    fn new(
        config: &Config,
        name: &'a str,
        reporter: &'a dyn Reporter,
        on_download: OnDownload<'a>,
    ) -> Result<Self> {
        let offline = setting("HF_HUB_OFFLINE").unwrap_or_default().to_ascii_lowercase();
        if ["1", "on", "yes", "true"].contains(&offline.as_str()) {
            return Err(Error::invalid("it is not whole in the cache, and HF_HUB_OFFLINE is set"));
        }
        let endpoint = Url::parse(setting("HF_ENDPOINT").as_deref().unwrap_or(DEFAULT_ENDPOINT));
        let endpoint = endpoint.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let seconds = setting("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
        Ok(Self {
            name,
            endpoint: endpoint.ok_or_else(|| Error::invalid("HF_ENDPOINT is not an HTTP URL"))?,
            token: setting("HF_TOKEN"),
            pools: Pools::new(&config.callers_network(&variables(config), &Secrets::default())?)?,
            timeout: seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs),
            reporter,
            on_download,
        })
    }

    async fn fill(&self, cache: &Path, role: Role) -> Result<()> {
        let repository = Repository::new(cache, self.name);
        let say_why = || self.reporter.warn(&format!("another ctxfs is fetching {}", self.name));
        let writer = repository.writer(say_why);
        let writer = writer.context(|| format!("cannot write to {}", cache.display()))?;
        if repository.is_intact(role) {
            return Ok(());
        }
        self.reporter.warn(&format!("fetching {} into {}", self.name, cache.display()));

        // All else is asked for by commit, so that the files belong together.
        let entry = self.look_up("main", CONFIG).await?.ok_or_else(|| self.lacks(CONFIG))?;
        let commit = entry.commit.ok_or_else(|| Error::io("the server names no commit"))?;
        let snapshot = repository.snapshot(&commit);
        for &file in role.files() {
            if !cache::is_intact(&snapshot.join(file)) {
                match self.look_up(&commit, file).await? {
                    Some(Entry { checksum, .. }) => {
                        let blob = self.save(&commit, file, checksum, &writer).await?;
                        writer.link(&commit, file, &blob)?;
                    }
                    None if role.requires(file) => return Err(self.lacks(file)),
                    None => writer.note_absence(&commit, file)?,
                }
            }
            if file == CONFIG {
                check_architecture(&snapshot)?;
            }
        }
        Ok(writer.set_main(&commit)?)
    }

    /// `None` if there is no such file. Some mirrors give these headers only to a HEAD.
    async fn look_up(&self, revision: &str, file: &str) -> Result<Option<Entry>> {
        let mut entry = Entry::default();
        // Large files lie on other hosts, whose ETags are no checksums.
        let follows = |response: &Response, next: &Url| {
            entry.learn(response);
            self.is_own(next)
        };
        let response = self.request(Method::HEAD, revision, file, follows).await?;
        entry.learn(&response);
        match response.status() {
            status if status.is_success() || status.is_redirection() => Ok(Some(entry)),
            StatusCode::NOT_FOUND => Ok(None),
            status => Err(refusal(status, file)),
        }
    }

    async fn request(
        &self,
        method: Method,
        revision: &str,
        file: &str,
        mut follows: impl FnMut(&Response, &Url) -> bool,
    ) -> Result<Response> {
        let mut url = self.endpoint.clone();
        let base = self.endpoint.path().trim_end_matches('/');
        url.set_path(&format!("{base}/{}/resolve/{revision}/{file}", self.name));
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(method.clone(), &url).await?;
            let location = header(&response, "location");
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                return Ok(response);
            };
            let is_safe = |to: &Url| to.scheme() == "https" || to.scheme() == url.scheme();
            let next = url.join(location).ok().filter(is_safe);
            url =
                next.ok_or_else(|| Error::io(format!("{file} redirects to an unsafe address")))?;
            if !follows(&response, &url) {
                return Ok(response);
            }
        }
        Err(Error::io(format!("{file} redirects without end")))
    }

    async fn send(&self, method: Method, url: &Url) -> Result<Response> {
        let client = self.pools.own(url).await.map_err(|failure| Error::io(failure.message))?;
        let mut request = client.request(method, url.clone());
        if let Some(token) = self.token.as_ref().filter(|_| self.is_own(url)) {
            request = request.bearer_auth(token);
        }
        let host = url.host_str().unwrap_or_default();
        self.wait_for(request.send()).await.context(|| format!("cannot reach {host}"))
    }

    fn is_own(&self, url: &Url) -> bool {
        url.origin() == self.endpoint.origin()
    }

    /// Gives the name of the blob.
    async fn save(
        &self,
        commit: &str,
        file: &str,
        checksum: Option<String>,
        writer: &Writer<'_>,
    ) -> Result<String> {
        if let Some(known) = checksum.as_ref().filter(|checksum| writer.has_blob(checksum)) {
            return Ok(known.clone());
        }
        let mut response = self.request(Method::GET, commit, file, |_, _| true).await?;
        if response.status() != StatusCode::OK {
            return Err(refusal(response.status(), file));
        }
        let cannot_save = || format!("cannot save {file}");
        let mut blob = writer.begin_blob().context(cannot_save)?;
        let advance = (self.on_download)(file, response.content_length().unwrap_or(0));
        let broke_off = || format!("{file} broke off");
        while let Some(chunk) = self.wait_for(response.chunk()).await.context(broke_off)? {
            blob.write_all(&chunk).context(cannot_save)?;
            advance(chunk.len() as u64);
        }
        let name = writer.finish_blob(blob, checksum).context(cannot_save)?;
        name.ok_or_else(|| Error::io(format!("{file} does not match its checksum")))
    }

    async fn wait_for<T>(&self, work: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
        let silent = |_| Error::io(format!("nothing came for {:?}", self.timeout));
        let result = tokio::time::timeout(self.timeout, work).await.map_err(silent)?;
        result.map_err(|error| Error::io(cause(error)))
    }

    fn lacks(&self, file: &str) -> Error {
        let host = self.endpoint.host_str().unwrap_or_default();
        Error::io(format!("{host} has no {file} under that name"))
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn refusal(status: StatusCode, file: &str) -> Error {
    let hint = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "; the name is wrong, or the model needs an HF_TOKEN with access"
        }
        _ => "",
    };
    Error::io(format!("HTTP {status} for {file}{hint}"))
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
