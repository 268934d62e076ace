//! The mounted views.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Daemon;
use super::control::Client;
use super::protocol::{MountRequest, ViewStatus};
use crate::blocking;
use crate::call::Caller;
use crate::error::{Error, Result};
use crate::fuse::{Mount, MountOptions};
use crate::sources::Failed;
use crate::view::{View, ViewOptions};

pub fn describe(mount: &Mount) -> ViewStatus {
    ViewStatus { agent: mount.view().agent().to_string(), path: mount.point.display().to_string() }
}

impl Daemon {
    pub(super) async fn serve_mount(
        self: Arc<Self>,
        request: MountRequest,
        mut client: Client,
    ) -> Result<()> {
        let (attached, point) = (request.attached, PathBuf::from(&request.point));
        let ended = CancellationToken::new();
        let mounted = self.clone().mount(request, ended.clone()).await;
        let is_held = attached && mounted.is_ok();
        let answered = client.answer(mounted.map(|()| self.sources())).await;
        if is_held {
            tokio::select! {
                () = ended.cancelled() => {}
                () = client.left() => drop(self.unmount(&point).await?),
            }
        }
        answered
    }

    async fn mount(self: Arc<Self>, request: MountRequest, ended: CancellationToken) -> Result<()> {
        let policy = self.apply(request.setup, &request.agent, Failed::Retry).await?;
        let point = PathBuf::from(request.point);
        let path = request.appears_as.map_or_else(|| point.clone(), PathBuf::from);
        blocking::run(move || {
            let mut mounts = self.mounts.lock();
            if self.life.stop.is_cancelled() {
                return Err(Error::io("the daemon is stopping; try again"));
            }
            if let Some(view) =
                mounts.iter().find(|mount| mount.point == point).map(|mount| mount.view())
            {
                let is_same = view.agent() == policy.agent()
                    && view.mount_path() == path
                    && !request.attached;
                return if is_same { Ok(()) } else { Err(occupied(&point, view)) };
            }
            let view = View::new(self.services.clone(), ViewOptions { policy, path })?;
            let (daemon, id, busy) = (self.clone(), view.id(), self.life.busy());
            let options = MountOptions { allow_other: request.allow_other };
            let mount = Mount::new(view, &point, &options, move || {
                daemon.mounts.lock().retain(|mount| mount.view().id() != id);
                ended.cancel();
                drop(busy);
            })?;
            mounts.push(Arc::new(mount));
            Ok(())
        })
        .await
    }

    /// Says whether there was a view at `point`.
    pub(super) async fn unmount(self: &Arc<Self>, point: &Path) -> Result<bool> {
        let Some(mount) = self.mounts().into_iter().find(|mount| mount.point == point) else {
            return Ok(false);
        };
        let daemon = self.clone();
        blocking::run(move || {
            mount.unmount()?;
            daemon.mounts.lock().retain(|other| !Arc::ptr_eq(other, &mount));
            Ok(true)
        })
        .await
    }

    pub(super) fn unmount_all(&self) {
        let mounts = std::mem::take(&mut *self.mounts.lock());
        for mount in mounts.iter().rev() {
            if let Err(error) = mount.unmount() {
                tracing::warn!("{error}");
            }
            mount.save_open_files();
        }
    }
}

fn occupied(point: &Path, view: &View) -> Error {
    let (point, agent) = (point.display(), view.agent());
    Error::new(
        libc::EBUSY,
        format!("{point} already holds a view of {agent}; run `ctxfs unmount` on it first"),
    )
}
