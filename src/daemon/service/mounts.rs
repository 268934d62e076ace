//! Mounting views, and taking them away again.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::Service;
use super::configure::Trigger;
use super::loading::Patience;
use super::registry::{PointClaim, ViewHandle};
use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::health::Health;
use ctxfs_core::os::mount_table;
use ctxfs_fuse::{Mount, MountOptions};
use ctxfs_protocol::{MountView, UnmountView};
use ctxfs_vfs::view::{View, ViewOptions};

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(2);

impl Service {
    pub async fn mount(self: &Arc<Self>, request: MountView) -> Result<(Vec<Health>, Arc<Mount>)> {
        let MountView { setup, agent, point, appears_as, allow_other, attached } = request;
        let point = PathBuf::from(point);
        let path = appears_as.map_or_else(|| point.clone(), PathBuf::from);
        let options = |policy| Ok(ViewOptions::new(policy, path));
        let (view, _) =
            self.open_view(setup, &agent, Trigger::Start, Patience::Full, options).await?;
        // The view may be mounted already, with what a source had before it loaded in its cache.
        self.catch_up().await;
        let claim = self.views.claim(Some(point.clone())).await;
        self.blocking(move |service| {
            // After the claim: a stop that begins later waits for it, and then finds the mount.
            service.lifecycle.check_not_stopping()?;
            let mount = match service.views.mount_at(&point) {
                Some(mount) if !attached && is_same(mount.view(), &view) => mount,
                Some(mount) => return Err(occupied(&point, mount.view())),
                None => {
                    let options = MountOptions { allow_other };
                    let ended = service.on_disconnect(&view);
                    let mount = Arc::new(Mount::new(view.clone(), &point, &options, ended)?);
                    service.views.set_mount(&claim, view.key(), &mount);
                    mount
                }
            };
            drop(claim);
            Ok((service.source_health_for(&view.policy()), mount))
        })
        .await
    }

    /// Serves the connection that a sandbox has mounted for `owner`. It blocks.
    pub(super) fn mount_confined(
        &self,
        claim: PointClaim,
        view: &ViewHandle,
        device: OwnedFd,
        owner: (u32, u32),
    ) -> Result<()> {
        self.lifecycle.check_not_stopping()?;
        let mount = Mount::confined(Arc::clone(view), device, owner, self.on_disconnect(view))?;
        self.views.set_mount(&claim, view.key(), &Arc::new(mount));
        Ok(())
    }

    /// What to do when the kernel lets go of `view`. Until then, the daemon is not idle.
    fn on_disconnect(&self, view: &ViewHandle) -> impl FnOnce() + Send + use<> {
        let views = self.views.clone();
        let key = view.key();
        let in_use = self.lifecycle.keep_alive();
        move || {
            views.remove(key);
            drop(in_use);
        }
    }

    /// Unmounts it when `end` comes, and returns sooner if the view ends in another way.
    pub async fn keep_mounted_until(
        self: &Arc<Self>,
        mount: Arc<Mount>,
        end: impl Future<Output = ()>,
    ) -> Result<()> {
        tokio::select! {
            () = mount.view().closed() => Ok(()),
            () = end => self.unmount_if(mount.point.clone(), Some(mount.clone())).await.map(drop),
        }
    }

    pub async fn unmount(self: &Arc<Self>, request: UnmountView) -> Result<bool> {
        self.unmount_if(request.point.into(), None).await
    }

    /// Says whether there was a view at `point`. If `only` is gone, another there is left alone.
    async fn unmount_if(
        self: &Arc<Self>,
        point: PathBuf,
        only: Option<Arc<Mount>>,
    ) -> Result<bool> {
        let claim = self.views.claim(Some(point.clone())).await;
        self.blocking(move |service| {
            let _claim = claim;
            let is_meant = |mount: &Arc<Mount>| only.is_none_or(|only| Arc::ptr_eq(&only, mount));
            let Some(mount) = service.views.mount_at(&point).filter(is_meant) else {
                return Ok(false);
            };
            mount.unmount()?;
            service.views.remove_mount(&mount);
            Ok(true)
        })
        .await
    }

    /// Ends the views that someone else has detached, and that only a process inside keeps alive.
    /// Call it before serving a request.
    pub async fn forget_detached(self: &Arc<Self>) {
        // Listed before the table is read, so that each was in the table unless it was detached.
        let mut mounts = self.views.mounts();
        mounts.retain(|mount| !mount.is_confined);
        if mounts.is_empty() {
            return;
        }
        let forget = move |service: &Arc<Self>| {
            let table = mount_table::mounts()?;
            mounts.retain(|mount| !mount_table::is_ctxfs(&table, &mount.point));
            mounts.retain(|mount| service.views.remove_mount(mount));
            mounts.iter().for_each(|mount| mount.view().close());
            Ok(())
        };
        _ = self.blocking(forget).await;
    }

    /// The daemon must be stopping, or another mount could follow.
    pub(super) async fn unmount_all(self: &Arc<Self>) {
        self.forget_detached().await;
        let mounts = self.views.take_mounts().await;
        let unmount = move || {
            for mount in mounts.iter().rev() {
                if let Err(error) = mount.unmount() {
                    tracing::warn!("{error}");
                }
                mount.save_open_files();
            }
            Ok(())
        };
        _ = blocking::run(unmount).await;
    }

    /// Returns once every kernel has been told of every change so far, but for one that is stuck
    /// behind a request of its own view.
    pub(super) async fn catch_up(&self) {
        let mounts = self.views.mounts();
        let all = join_all(mounts.iter().map(|mount| mount.catch_up()).collect::<Vec<_>>());
        _ = tokio::time::timeout(CATCH_UP_TIMEOUT, all).await;
    }
}

fn is_same(one: &View, other: &View) -> bool {
    one.agent() == other.agent() && one.mount_path() == other.mount_path()
}

fn occupied(point: &Path, view: &View) -> Error {
    let point = point.display();
    let agent = view.agent();
    Error::new(
        libc::EBUSY,
        format!("{point} already holds a view of {agent}; run `ctxfs unmount` on it first"),
    )
}
