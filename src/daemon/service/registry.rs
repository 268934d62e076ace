//! Every view of the daemon, mounted or not. Its lock is held only to look at the list or change
//! it. Slow work is announced instead: a view by a [`Reservation`], a mount by a [`PointClaim`].

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use ctxfs_core::error::Result;
use ctxfs_core::policy::Policy;
use ctxfs_fuse::Mount;
use ctxfs_vfs::view::{OpenViews, View};

pub struct ViewRegistry {
    state: Mutex<State>,
    claim_released: Notify,
    runtime: Handle,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    last_key: u64,
    /// `None` stands for a mount in a sandbox, which competes with no other.
    claims: Vec<Option<PathBuf>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ViewKey(u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// It is mounted, or is about to be.
    Mount,
    /// It serves one request.
    Request,
}

struct Entry {
    key: ViewKey,
    usage: Usage,
    /// The latest, which a view that is still being made will get.
    policy: Policy,
    view: Option<Arc<View>>,
    mount: Option<Arc<Mount>>,
}

impl Entry {
    fn is_live(&self) -> bool {
        self.view.as_ref().is_none_or(|view| !view.is_closed())
    }

    fn holds(&self, mount: &Arc<Mount>) -> bool {
        self.mount.as_ref().is_some_and(|own| Arc::ptr_eq(own, mount))
    }
}

impl State {
    fn entry(&mut self, key: ViewKey) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.key == key)
    }

    fn take(&mut self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.entries.extract_if(.., |entry| is_wanted(entry)).collect()
    }
}

impl ViewRegistry {
    pub fn new(runtime: Handle) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), claim_released: Notify::new(), runtime })
    }

    /// From now on the view counts as live, and no change of its agent's grants passes it by.
    pub fn reserve(self: &Arc<Self>, policy: Policy, usage: Usage) -> Reservation {
        let mut state = self.state.lock();
        state.last_key += 1;
        let key = ViewKey(state.last_key);
        state.entries.push(Entry { key, usage, policy: policy.clone(), view: None, mount: None });
        Reservation { registry: self.clone(), key, policy }
    }

    pub fn has_live_views(&self) -> bool {
        self.state.lock().entries.iter().any(Entry::is_live)
    }

    /// Also counts a view that is about to be mounted.
    pub fn has_mounts(&self) -> bool {
        self.state.lock().entries.iter().any(|entry| entry.usage == Usage::Mount)
    }

    /// Those that have a live view, in order.
    pub fn live_agents(&self) -> Vec<Arc<str>> {
        let state = self.state.lock();
        let live = state.entries.iter().filter(|entry| entry.is_live());
        let mut agents: Vec<_> = live.map(|entry| entry.policy.agent().clone()).collect();
        agents.sort();
        agents.dedup();
        agents
    }

    /// Gives it to every live view of its agent. Calls must not overlap.
    pub fn set_policy(&self, policy: &Policy) {
        let mut views = Vec::new();
        for entry in &mut self.state.lock().entries {
            if entry.is_live() && entry.policy.agent() == policy.agent() {
                entry.policy = policy.clone();
                views.extend(entry.view.clone());
            }
        }
        views.iter().for_each(|view| view.set_policy(policy.clone()));
    }

    pub fn mounts(&self) -> Vec<Arc<Mount>> {
        self.state.lock().entries.iter().filter_map(|entry| entry.mount.clone()).collect()
    }

    pub fn mount_at(&self, point: &Path) -> Option<Arc<Mount>> {
        self.mounts().into_iter().find(|mount| mount.is_at(point))
    }

    /// The view then stays until it is removed. If that has happened already, it stays removed.
    pub fn set_mount(&self, _claim: &PointClaim, key: ViewKey, mount: &Arc<Mount>) {
        if let Some(entry) = self.state.lock().entry(key) {
            entry.mount = Some(mount.clone());
        }
    }

    pub fn remove(&self, key: ViewKey) {
        self.take(|entry| entry.key == key);
    }

    /// Says whether it was still there.
    pub fn remove_mount(&self, mount: &Arc<Mount>) -> bool {
        !self.take(|entry| entry.holds(mount)).is_empty()
    }

    /// Waits until nothing is being mounted or unmounted, and then removes every mount.
    pub async fn take_mounts(&self) -> Vec<Arc<Mount>> {
        let take = |state: &mut State| {
            state.claims.is_empty().then(|| state.take(|entry| entry.mount.is_some()))
        };
        let entries = self.wait_for(take).await;
        entries.iter().for_each(log_end);
        entries.into_iter().filter_map(|entry| entry.mount).collect()
    }

    /// Waits for whoever else is mounting or unmounting there. `None` is a point in a sandbox.
    pub async fn claim(self: &Arc<Self>, point: Option<PathBuf>) -> PointClaim {
        let claim = |state: &mut State| {
            let is_free = point.is_none() || !state.claims.contains(&point);
            is_free.then(|| state.claims.push(point.clone()))
        };
        self.wait_for(claim).await;
        PointClaim { registry: self.clone(), point }
    }

    async fn wait_for<T>(&self, mut attempt: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let released = self.claim_released.notified();
            if let Some(outcome) = attempt(&mut self.state.lock()) {
                return outcome;
            }
            released.await;
        }
    }

    /// The entries outlive the lock, since dropping a view may reach the store.
    fn take(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let entries = self.state.lock().take(is_wanted);
        entries.iter().for_each(log_end);
        entries
    }
}

impl OpenViews for ViewRegistry {
    fn open_views(&self) -> Vec<Arc<View>> {
        let state = self.state.lock();
        state.entries.iter().filter(|it| it.is_live()).filter_map(|it| it.view.clone()).collect()
    }
}

fn log_end(entry: &Entry) {
    if entry.view.is_some() {
        tracing::debug!("view {} of {} ended", entry.key.0, entry.policy.agent());
    }
}

/// A view's place in the registry. Dropping it ends the view, unless that is mounted.
pub struct Reservation {
    registry: Arc<ViewRegistry>,
    key: ViewKey,
    policy: Policy,
}

impl Reservation {
    /// `make` may wait for the store, so this is not for an async worker.
    pub fn open(self, make: impl FnOnce(Policy) -> Result<Arc<View>>) -> Result<ViewHandle> {
        let view = make(self.policy.clone())?;
        if let Some(entry) = self.registry.state.lock().entry(self.key) {
            view.set_policy(entry.policy.clone());
            entry.view = Some(view.clone());
        }
        tracing::debug!("view {} of {} started", self.key.0, self.policy.agent());
        Ok(ViewHandle { view, reservation: self })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let ended = self.registry.take(|entry| entry.key == self.key && entry.mount.is_none());
        for view in ended.into_iter().filter_map(|entry| entry.view) {
            self.registry.runtime.spawn_blocking(move || view.close());
        }
    }
}

/// Keeps a view open while it is not mounted.
pub struct ViewHandle {
    view: Arc<View>,
    reservation: Reservation,
}

impl ViewHandle {
    pub fn key(&self) -> ViewKey {
        self.reservation.key
    }
}

impl Deref for ViewHandle {
    type Target = Arc<View>;

    fn deref(&self) -> &Arc<View> {
        &self.view
    }
}

/// The right to mount or unmount at one point.
pub struct PointClaim {
    registry: Arc<ViewRegistry>,
    point: Option<PathBuf>,
}

impl Drop for PointClaim {
    fn drop(&mut self) {
        let mut state = self.registry.state.lock();
        if let Some(index) = state.claims.iter().position(|point| *point == self.point) {
            state.claims.swap_remove(index);
        }
        self.registry.claim_released.notify_waiters();
    }
}
