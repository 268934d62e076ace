//! The daemon's start, its chores and its end.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, RwLock, watch};
use tokio_util::sync::CancellationToken;

use super::Daemon;
use super::protocol::with_socket;
use crate::blocking;
use crate::error::{Context, Error, Result};
use crate::store::Store;

/// The line that the daemon prints once it listens.
pub const READY: &str = "ready";
pub const READY_AND_EMPTY: &str = "ready, with an empty store";

const IDLE_LIMIT: Duration = Duration::from_secs(10 * 60);
/// How long the runs that a stop cuts off get to write their episodes.
const LAST_WORDS: Duration = Duration::from_secs(5);
const LONGEST_EXPIRY_INTERVAL: Duration = Duration::from_secs(60 * 60);

#[derive(Default)]
pub struct Life {
    pub stop: CancellationToken,
    pub config_changed: Notify,
    /// Each run holds it for reading until it is concluded.
    pub runs: RwLock<()>,
    /// How many views and clients there are.
    users: watch::Sender<usize>,
}

/// Keeps the daemon from leaving for being idle.
pub struct Busy(watch::Sender<usize>);

impl Life {
    pub fn busy(&self) -> Busy {
        self.users.send_modify(|users| *users += 1);
        Busy(self.users.clone())
    }

    async fn long_idle(&self) {
        let mut users = self.users.subscribe();
        while users.wait_for(|&users| users == 0).await.is_ok() {
            if tokio::time::timeout(IDLE_LIMIT, users.changed()).await.is_err() {
                return;
            }
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|users| *users -= 1);
    }
}

/// Whoever holds this has the store to itself. `EBUSY` means that another process does.
pub fn lock(data_dir: &Path) -> Result<File> {
    let lock = File::create(data_dir.join("lock"))
        .context(|| format!("cannot use {}", data_dir.display()))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => {
            Error::new(libc::EBUSY, "another daemon, or a restore, has this data folder; try again")
        }
        TryLockError::Error(error) => error.into(),
    })?;
    Ok(lock)
}

/// Serves `data_dir` until told to stop.
pub fn run(data_dir: &Path, config: &Path) -> Result<()> {
    let lock = lock(data_dir)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(async { Daemon::new(data_dir.to_owned(), config)?.live().await });
    // Only the process's end may release the lock, or let `stop` return.
    std::mem::forget((lock, runtime));
    served
}

impl Daemon {
    async fn live(self: Arc<Self>) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let data_dir = &self.services.data_dir;
        let listener = with_socket(data_dir, |socket| {
            // A crash leaves the last one behind.
            let _ = fs::remove_file(socket);
            UnixListener::bind(socket)
        });
        let listener = listener.context(|| format!("cannot listen in {}", data_dir.display()))?;
        let is_empty = self.services.store.spaces().is_ok_and(|spaces| spaces.is_empty());
        // Whoever started the daemon may be gone already.
        let _ = writeln!(io::stdout(), "{}", if is_empty { READY_AND_EMPTY } else { READY });
        tokio::spawn(self.services.store.clone().keep_house());
        tokio::spawn(self.clone().keep_expiring());
        tokio::select! {
            () = self.accept(&listener) => {}
            () = self.life.stop.cancelled() => {}
            () = self.life.long_idle() => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        self.life.stop.cancel();
        drop(listener);
        self.unmount_all();
        _ = tokio::time::timeout(LAST_WORDS, self.life.runs.write()).await;
        self.services.sources.shut_down().await;
        self.services.store.close()
    }

    async fn accept(self: &Arc<Self>, listener: &UnixListener) {
        let owner = rustix::process::geteuid().as_raw();
        loop {
            match listener.accept().await {
                Ok((stream, _))
                    if stream.peer_cred().is_ok_and(|peer| [0, owner].contains(&peer.uid())) =>
                {
                    tokio::spawn(self.clone().serve(stream));
                }
                Ok(_) => tracing::warn!("refused a connection from another user"),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn keep_expiring(self: Arc<Self>) {
        loop {
            let ttl = self.config().pad_ttl;
            self.chore("expire the pads", move |store| store.expire_pads(ttl)).await;
            let keep = self.config().retention;
            let expire = move |store: &Store| store.expire_versions(keep.max_age, keep.max_count);
            self.chore("expire old versions", expire).await;
            let interval = (ttl.min(keep.max_age) / 4)
                .clamp(Duration::from_millis(100), LONGEST_EXPIRY_INTERVAL);
            let _ = tokio::time::timeout(interval, self.life.config_changed.notified()).await;
            self.chore("clear up after other daemons", Store::clear_up).await;
        }
    }

    /// A failure is only logged.
    pub(super) async fn chore<T: Send + 'static>(
        &self,
        what: &str,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) {
        let store = self.services.store.clone();
        if let Err(error) = blocking::run(move || work(&store)).await {
            tracing::warn!("cannot {what}: {error}");
        }
    }
}
