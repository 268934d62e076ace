//! The mounted views.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Daemon;
use super::configure::Occasion;
use super::control::Client;
use super::protocol::MountRequest;
use crate::call::Caller;
use crate::error::{Error, Result};
use crate::event::ViewId;
use crate::fuse::{Mount, MountOptions};
use crate::view::{View, ViewOptions};
use crate::{blocking, mount_table};

impl Daemon {
    pub(super) async fn serve_mount(
        self: Arc<Self>,
        request: MountRequest,
        mut client: Client,
    ) -> Result<()> {
        let attached = request.attached;
        let mounted = self.clone().mount(request).await;
        let answered = client.answer(mounted.clone().map(|_| self.sources())).await;
        if let (Ok(mount), true) = (mounted, attached) {
            tokio::select! {
                () = mount.view().closed() => {}
                () = client.left() => self.unmount(mount.clone()).await?,
            }
        }
        answered
    }

    async fn mount(self: Arc<Self>, request: MountRequest) -> Result<Arc<Mount>> {
        let point = PathBuf::from(request.point);
        let path = request.appears_as.map_or_else(|| point.clone(), PathBuf::from);
        let options = |policy| ViewOptions::new(policy, path);
        let (view, _) =
            self.open_view(request.setup, &request.agent, Occasion::Start, options).await?;
        blocking::run(move || {
            let mut mounts = self.mounts.lock();
            self.check_is_staying()?;
            if let Some(mount) = mounts.iter().find(|mount| mount.is_at(&point)) {
                let other = mount.view();
                let is_same = other.agent() == view.agent()
                    && other.mount_path() == view.mount_path()
                    && !request.attached;
                return if is_same { Ok(mount.clone()) } else { Err(occupied(&point, other)) };
            }
            let ended = self.forgetting(&view);
            let options = MountOptions { allow_other: request.allow_other };
            let mount = Arc::new(Mount::new(view, &point, &options, ended)?);
            mounts.push(mount.clone());
            Ok(mount)
        })
        .await
    }

    /// Serves the connection that a sandbox has mounted for `owner`.
    pub(super) fn mount_confined(
        self: &Arc<Self>,
        view: &Arc<View>,
        device: OwnedFd,
        owner: (u32, u32),
    ) -> Result<()> {
        let mut mounts = self.mounts.lock();
        self.check_is_staying()?;
        let ended = self.forgetting(view);
        mounts.push(Arc::new(Mount::confined(view.clone(), device, owner, ended)?));
        Ok(())
    }

    fn check_is_staying(&self) -> Result<()> {
        if self.life.stop.is_cancelled() {
            return Err(Error::io("the daemon is stopping; try again"));
        }
        Ok(())
    }

    /// What to do when the connection of `view` ends. Until then, the daemon is not idle.
    fn forgetting(self: &Arc<Self>, view: &View) -> impl FnOnce() + Send + use<> {
        let (daemon, id, busy) = (self.clone(), view.id(), self.life.busy());
        move || {
            daemon.forget(id);
            drop(busy);
        }
    }

    pub(super) fn forget(&self, view: ViewId) {
        self.mounts.lock().retain(|mount| mount.view().id() != view);
    }

    /// Says whether there was a view at `point`.
    pub(super) async fn unmount_at(self: &Arc<Self>, point: &Path) -> Result<bool> {
        match self.mounts().into_iter().find(|mount| mount.is_at(point)) {
            Some(mount) => self.unmount(mount).await.map(|()| true),
            None => Ok(false),
        }
    }

    async fn unmount(self: &Arc<Self>, mount: Arc<Mount>) -> Result<()> {
        let daemon = self.clone();
        blocking::run(move || {
            let mut mounts = daemon.mounts.lock();
            // If it is gone already, its folder may hold another view by now.
            if let Some(index) = mounts.iter().position(|other| Arc::ptr_eq(other, &mount)) {
                mount.unmount()?;
                mounts.remove(index);
            }
            Ok(())
        })
        .await
    }

    /// Ends the views that someone else has detached, and that only a process inside keeps alive.
    pub(super) fn forget_detached(&self) {
        let mut mounts = self.mounts.lock();
        let Ok(table) = mount_table::mounts() else { return };
        for mount in mounts.extract_if(.., |mount| {
            !mount.is_confined && !mount_table::is_ctxfs(&table, &mount.point)
        }) {
            mount.view().close();
        }
    }

    pub(super) fn unmount_all(&self) {
        self.forget_detached();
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
