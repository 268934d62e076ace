//! `ls`, `cat` and `call` through a view that is not mounted.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncRead, AsyncWrite};

use super::Service;
use super::configure::Trigger;
use super::items::Items;
use super::loading::Patience;
use super::registry::ViewHandle;
use ctxfs_core::blocking;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::node::{Handle, Kind, OpenMode, Opened};
use ctxfs_fuse::Mount;
use ctxfs_protocol::{CallAction, ListFolder, ReadFile, ViewPath};
use ctxfs_store::MarkScope;
use ctxfs_vfs::call;
use ctxfs_vfs::trees::tools::BUILT_IN;
use ctxfs_vfs::view::{Marking, View, ViewOptions};

pub(super) const PATH: &str = "/context";
const READ_BYTES: usize = 256 << 10;

/// A view that waits for one call.
pub struct PendingCall(ViewHandle);

impl PendingCall {
    /// `channel` speaks as a mount's call channel does.
    pub async fn serve(self, channel: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        call::serve(self.0.caller.clone(), channel).await;
    }
}

impl Service {
    pub async fn list_folder(self: &Arc<Self>, request: ListFolder) -> Result<Vec<OsString>> {
        let (view, path) = self.open_path(request.0, Trigger::Browse).await?;
        blocking::run(move || list(&view, &path).context(|| path.display())).await
    }

    pub async fn read_file(self: &Arc<Self>, request: ReadFile) -> Result<Items<Bytes>> {
        let (view, path) = self.open_path(request.0, Trigger::Browse).await?;
        let file = open(Arc::clone(&view), path.clone()).await.context(|| path.display())?;
        // A reader that stalls holds no thread.
        let next = move |(offset, file, view): (u64, Arc<dyn Handle>, ViewHandle)| {
            let path = path.clone();
            blocking::run(move || {
                let chunk = file.read(offset, READ_BYTES).context(|| path.display())?;
                let end = offset + chunk.len() as u64;
                Ok((end > offset).then_some((chunk, (end, file, view))))
            })
        };
        Ok(stream::try_unfold((0, file, view), next).boxed())
    }

    /// Also gives the action's path from the root.
    pub async fn call_action(
        self: &Arc<Self>,
        request: CallAction,
    ) -> Result<(String, PendingCall)> {
        let (view, path) = self.open_path(request.0, Trigger::Call).await?;
        blocking::run(move || {
            // The call path has the words for what is not an action.
            let action = view.seek(&path).map_or(path, |place| place.path.to_path_buf());
            Ok((action.to_string_lossy().into_owned(), PendingCall(view)))
        })
        .await
    }

    /// Gives a view that is not mounted, and the path within it.
    pub(super) async fn open_path(
        self: &Arc<Self>,
        ViewPath { setup, agent, path }: ViewPath,
        trigger: Trigger,
    ) -> Result<(ViewHandle, PathBuf)> {
        let marking = Marking::Continued(MarkScope::Lines);
        let options = |policy| Ok(ViewOptions { marking, ..ViewOptions::new(policy, PATH.into()) });
        let path = Path::new(&path);
        // A path under one of the mounts can be pasted into a command too.
        let within = self.mount_holding(path).and_then(|it| path.strip_prefix(&it.point).ok());
        let path = within.unwrap_or(path);
        let (view, _) = self.open_view(setup, &agent, trigger, patience_for(path), options).await?;
        Ok((view, path.to_owned()))
    }

    /// A run's view is mounted only inside its sandbox, so no path on the host leads there.
    pub(super) fn mount_holding(&self, path: &Path) -> Option<Arc<Mount>> {
        let mut mounts = self.views.mounts().into_iter();
        mounts.find(|mount| !mount.is_confined && path.starts_with(&mount.point))
    }
}

/// By what the path shows of the sources.
pub(super) fn patience_for(path: &Path) -> Patience {
    let path = path.strip_prefix(PATH).unwrap_or(path);
    let names: Option<Vec<_>> =
        path.iter().filter(|name| *name != ".").map(OsStr::to_str).collect();
    match names.as_deref().filter(|names| !names.contains(&"..")) {
        Some(["history" | "memory" | "pad", ..]) => Patience::None,
        Some([] | ["tools", BUILT_IN, ..]) => Patience::Brief,
        Some(["tools" | "knowledge", source, ..]) if *source != "README.md" => {
            Patience::For((*source).to_owned())
        }
        _ => Patience::Full,
    }
}

fn list(view: &View, path: &Path) -> Result<Vec<OsString>> {
    let place = view.seek(path)?;
    if view.attr(&place)?.kind != Kind::Folder {
        return Ok(vec![path.into()]);
    }
    let mut names: Vec<_> = view.browse(&place)?.into_iter().map(|entry| entry.name).collect();
    names.sort();
    Ok(names)
}

async fn open(view: Arc<View>, path: PathBuf) -> Result<Arc<dyn Handle>> {
    match blocking::run(move || view.open(&view.seek(&path)?, OpenMode::READ)).await? {
        Opened::Cached { handle, .. } | Opened::Direct(handle) => Ok(handle),
        Opened::Fetched(content) => Ok(Arc::new(content.await?)),
        Opened::Stream(_) => Err(Error::plain(libc::EINVAL)),
    }
}
