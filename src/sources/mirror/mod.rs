//! Documents that live elsewhere: a copy in the data folder, served as a folder and refreshed in
//! the background.

mod copy;
mod git;
mod program;
mod rclone;
mod web;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::copy::drop_mirrors_of_others;
use self::copy::{Copy, Status};
use self::program::Programs;
use crate::process::Environment;
use crate::{Source, SourceContext, folder};
use ctxfs_config::{FolderSettings, MirrorSettings, Origin};
use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::health::{Freshness, Synced, Unconverted};
use ctxfs_core::node::NodeRef;

/// A first copy that comes this soon is there from the start.
const BRIEFLY: Duration = Duration::from_millis(1500);
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const PLACEHOLDER: (&str, &str) = (
    "NOT-FETCHED-YET.txt",
    "This folder's documents have not been fetched yet. state/sources.json says how that stands.\n",
);

struct Mirror {
    folder: Arc<dyn Source>,
    refresher: Arc<Refresher>,
    /// Set if it serves only the placeholder.
    first_copy: Option<CancellationToken>,
    ended: CancellationToken,
    _ends_refreshing: DropGuard,
}

struct Refresher {
    name: String,
    settings: MirrorSettings,
    context: SourceContext,
    environment: Environment,
    copy: Arc<Copy>,
    /// Cancelled once there is a copy, or the source has ended.
    has_copy: CancellationToken,
}

/// Unless it `stays`, it is for a single look: it fetches only if there is no copy, and waits for that.
pub async fn load(
    name: &str,
    settings: &MirrorSettings,
    context: &SourceContext,
    environment: &Environment,
    stays: bool,
) -> Result<Arc<dyn Source>> {
    let ended = CancellationToken::new();
    let ends_refreshing = ended.clone().drop_guard();
    let refresher = Arc::new(Refresher {
        name: name.to_owned(),
        settings: settings.clone(),
        context: context.clone(),
        environment: environment.clone(),
        copy: Arc::new(Copy::open(&context.data_dir, name, &settings.origin)?),
        has_copy: ended.child_token(),
    });
    let has_copy = || refresher.copy.status().synced.is_some();
    if stays {
        tokio::spawn(ended.clone().run_until_cancelled_owned(refresher.clone().keep_fresh()));
        if !has_copy() {
            _ = tokio::time::timeout(BRIEFLY, refresher.has_copy.cancelled()).await;
        }
    } else if !has_copy() {
        refresher.refresh().await?;
    }
    let first_copy = (!has_copy()).then(|| refresher.has_copy.clone());
    let dir = if first_copy.is_some() {
        placeholder(&refresher.copy.home)?
    } else {
        refresher.copy.files()
    };
    let settings = FolderSettings { dir, is_mirror: true, ..settings.folder.clone() };
    let folder = folder::load(name, &settings, context)?;
    Ok(Arc::new(Mirror { folder, refresher, first_copy, ended, _ends_refreshing: ends_refreshing }))
}

/// An empty folder would pass for a source with no documents.
fn placeholder(home: &Path) -> Result<PathBuf> {
    let folder = home.join("placeholder");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join(PLACEHOLDER.0), PLACEHOLDER.1)?;
    Ok(folder)
}

impl Refresher {
    async fn keep_fresh(self: Arc<Self>) {
        let every = self.settings.refresh;
        let mut pause = FIRST_PAUSE;
        loop {
            let Status { synced, error, .. } = self.copy.status();
            let age = synced.map(|time| Timestamp::now().duration_since(time).unsigned_abs());
            match age.filter(|age| error.is_none() && *age < every) {
                Some(age) => {
                    self.has_copy.cancel();
                    pause = FIRST_PAUSE;
                    tokio::time::sleep(every - age).await;
                }
                None if self.refresh().await.is_ok() => {}
                None => {
                    tokio::time::sleep(pause.min(every)).await;
                    pause = every.min(2 * pause);
                }
            }
        }
    }

    async fn with_fresh_secrets(&self) -> Result<MirrorSettings> {
        let mut settings = self.settings.clone();
        let MirrorSettings { headers, network, env, env_secrets, .. } = &mut settings;
        for (entries, secrets) in [(headers, &network.renewable), (env, env_secrets)] {
            secrets.doubt();
            *entries = secrets.fill_in(entries).await?;
        }
        Ok(settings)
    }

    /// Nothing that is served changes until all has been fetched.
    async fn refresh(&self) -> Result<Synced> {
        let turn = self.copy.await_turn().await?;
        let MirrorSettings { origin, max_size, .. } = &self.settings;
        let fetch = async {
            let settings = self.with_fresh_secrets().await?;
            let programs = Programs::new(&self.environment, &settings);
            let mut update = self.copy.begin(*max_size)?;
            match origin {
                Origin::Git { url, reference, path } => {
                    git::fetch(&mut update, programs, url, reference.as_deref(), path).await?;
                }
                Origin::Rclone { remote } => rclone::fetch(&mut update, programs, remote).await?,
                Origin::Web { url, max_pages } => {
                    web::fetch(&mut update, &settings, url, *max_pages).await?
                }
            }
            Ok::<_, Error>(update)
        };
        let (fetched, copy, secrets) =
            (fetch.await, self.copy.clone(), self.context.secrets.clone());
        let synced = blocking::run(move || {
            let _turn = turn;
            fetched.and_then(|update| copy.publish(update, &secrets)).map_err(|error| {
                let error = error.reworded(secrets.mask(&error.to_string()));
                copy.note_failure(&error);
                error
            })
        })
        .await?;
        if synced.fetched + synced.removed > 0 {
            self.context.announce(&self.name);
        }
        self.has_copy.cancel();
        Ok(synced)
    }
}

#[async_trait]
impl Source for Mirror {
    fn documents(&self, agent: &Arc<str>) -> Option<NodeRef> {
        self.folder.documents(agent)
    }

    fn host_folder(&self) -> Option<&Path> {
        self.folder.host_folder()
    }

    fn has_twin(&self, path: &Path) -> bool {
        self.folder.has_twin(path)
    }

    fn withheld(&self) -> Vec<(PathBuf, &'static str)> {
        self.folder.withheld()
    }

    fn fault(&self) -> Option<Error> {
        self.folder.fault()
    }

    fn unconverted(&self) -> Vec<Unconverted> {
        [self.folder.unconverted(), self.unfetched()].concat()
    }

    fn survey(&self) -> (Vec<Unconverted>, usize) {
        let (found, unknown) = self.folder.survey();
        ([found, self.unfetched()].concat(), unknown)
    }

    fn freshness(&self) -> Option<Freshness> {
        let Status { synced, error, .. } = self.refresher.copy.status();
        Some(Freshness::new(synced.filter(|_| self.first_copy.is_none()), error))
    }

    async fn sync(&self) -> Option<Result<Synced>> {
        let stopped =
            || Err(Error::io("the source was changed or stopped meanwhile; run it again"));
        Some(self.ended.run_until_cancelled(self.refresher.refresh()).await.unwrap_or_else(stopped))
    }

    fn outdating(&self) -> Option<CancellationToken> {
        self.first_copy.clone()
    }

    async fn shut_down(&self) {
        self.ended.cancel();
    }
}

impl Mirror {
    fn unfetched(&self) -> Vec<Unconverted> {
        let top = Path::new("knowledge").join(&self.refresher.name);
        let gaps = self.refresher.copy.status().gaps.into_iter();
        gaps.map(|(path, cause)| Unconverted {
            path: top.iter().chain(Path::new(&path)).collect(),
            cause,
        })
        .collect()
    }
}
