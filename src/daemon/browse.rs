//! `ls`, `cat` and `call` through a view that is not mounted.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;

use super::Daemon;
use super::configure::Occasion;
use super::control::Client;
use super::protocol::{Browse, Setup};
use crate::error::{Context, Error, Result};
use crate::fuse::Mount;
use crate::node::{Handle, Kind, OpenMode, Opened};
use crate::runner::frame;
use crate::view::{View, ViewOptions};
use crate::{blocking, call};

const PATH: &str = "/context";
const READ_BYTES: usize = 256 << 10;

impl Daemon {
    pub(super) async fn browse(
        &self,
        setup: Setup,
        agent: &str,
        path: &Path,
        what: Browse,
        mut client: Client,
    ) -> Result<()> {
        let occasion = if matches!(what, Browse::Call) { Occasion::Call } else { Occasion::Look };
        let view = match self.unmounted_view(setup, agent, occasion).await {
            Ok(view) => view,
            Err(error) => return client.refuse(error).await,
        };
        let path = self.without_mount_point(path);
        let served = match what {
            Browse::List => client.answer(list(&view, path).context(|| path.display())).await,
            Browse::Read => read(&view, path, client).await,
            Browse::Call => call(&view, path, client).await,
        };
        view.close();
        served
    }

    /// A path under one of the mounts can be pasted into a command too.
    pub(super) fn without_mount_point<'a>(&self, path: &'a Path) -> &'a Path {
        let mount = self.mount_holding(path);
        mount.and_then(|mount| path.strip_prefix(&mount.point).ok()).unwrap_or(path)
    }

    /// A run's view is mounted only inside its sandbox, so no path on the host leads there.
    pub(super) fn mount_holding(&self, path: &Path) -> Option<Arc<Mount>> {
        self.mounts().into_iter().find(|mount| !mount.is_confined && path.starts_with(&mount.point))
    }

    pub(super) async fn unmounted_view(
        &self,
        setup: Setup,
        agent: &str,
        occasion: Occasion,
    ) -> Result<Arc<View>> {
        let options = |policy| ViewOptions::new(policy, PATH.into());
        Ok(self.open_view(setup, agent, occasion, options).await?.0)
    }
}

fn list(view: &View, path: &Path) -> Result<Vec<OsString>> {
    let place = view.seek(path)?;
    if view.attr(&place)?.kind != Kind::Folder {
        return Ok(vec![path.into()]);
    }
    let mut names: Vec<_> = view.list(&place)?.into_iter().map(|entry| entry.name).collect();
    names.sort();
    Ok(names)
}

async fn call(view: &Arc<View>, path: &Path, mut client: Client) -> Result<()> {
    // The call path has the words for what is not an action.
    let action = view.seek(path).map_or_else(|_| path.to_owned(), |place| place.path.to_path_buf());
    client.answer(Ok(action.to_string_lossy())).await?;
    call::serve(view.clone(), client.0).await;
    Ok(())
}

async fn read(view: &View, path: &Path, mut client: Client) -> Result<()> {
    let file = open(view, path).await.context(|| path.display());
    client.answer(file.as_ref().map(drop).map_err(Error::clone)).await?;
    let Ok(file) = file else { return Ok(()) };
    let mut offset = 0;
    loop {
        let (file, mut frames) = (file.clone(), Vec::new());
        let part = blocking::run(move || file.read(offset, READ_BYTES)).await;
        let part = part.context(|| path.display());
        match &part {
            Ok(data) if data.is_empty() => frame::encode(&mut frames, frame::Kind::End, b""),
            Ok(data) => frame::encode(&mut frames, frame::Kind::Stdout, data),
            Err(error) => {
                frame::encode(&mut frames, frame::Kind::Error, error.to_string().as_bytes())
            }
        }
        client.0.write_all(&frames).await?;
        match part {
            Ok(data) if !data.is_empty() => offset += data.len() as u64,
            _ => return Ok(()),
        }
    }
}

async fn open(view: &View, path: &Path) -> Result<Arc<dyn Handle>> {
    match view.open(&view.seek(path)?, OpenMode::READ)? {
        Opened::Cached { handle, .. } | Opened::Direct(handle) => Ok(handle),
        Opened::Fetched(content) => Ok(Arc::new(content.await?)),
        Opened::Stream(_) => Err(Error::plain(libc::EINVAL)),
    }
}
