//! The one connection that a daemon always keeps. It holds the lock that shows the daemon to be
//! alive, listens to the other daemons, and so knows whether the database is there.

use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_postgres::Client;

use super::dial::{Dialer, Fault, answer};
use super::runtime::Runtime;
use super::{PAUSE, TIMEOUT, life_key, use_key};
use ctxfs_core::error::{Error, Result};

pub const CHANNEL: &str = "ctxfs";
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Its methods run on the listening thread, so they must not use the database.
pub trait NotificationHandler: Send + Sync {
    /// A line that another daemon has sent.
    fn on_notification(&self, line: &str);
    /// The database is back, and any number of lines may have been missed.
    fn on_reconnect(self: Arc<Self>);
}

pub struct Presence {
    runtime: Runtime,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    reconnected: Condvar,
    doubted: Notify,
    handler: OnceLock<Weak<dyn NotificationHandler>>,
}

#[derive(Default)]
struct State {
    client: Option<Arc<Client>>,
    /// Counts the returns.
    era: u64,
    reconnected_at: Option<Instant>,
    outage: Option<Outage>,
}

struct Outage {
    since: Timestamp,
    cause: String,
    /// Until then, operations wait for the database. After it, they fail at once.
    retry_until: Instant,
}

impl Presence {
    pub fn join(dialer: Arc<Dialer>) -> Result<Self> {
        let runtime = Runtime::threaded()?;
        let shared = Arc::<Shared>::default();
        runtime.wait(async {
            let (client, task) = shared.connect(&dialer).await?;
            shared.state.lock().client = Some(Arc::new(client));
            tokio::spawn(shared.clone().stay(dialer, task));
            Ok::<_, Error>(())
        })?;
        Ok(Self { runtime, shared })
    }

    pub fn listen(&self, handler: Weak<dyn NotificationHandler>) {
        self.shared.handler.get_or_init(|| handler);
    }

    /// For an operation that `began` then. Gives the era.
    pub fn await_database(&self, began: Instant) -> Result<u64> {
        let mut state = self.shared.state.lock();
        while let Some(outage) = &state.outage {
            let deadline = outage.retry_until.min(began + TIMEOUT);
            if deadline <= Instant::now() {
                return Err(away(&outage.cause));
            }
            self.shared.reconnected.wait_until(&mut state, deadline);
        }
        Ok(state.era)
    }

    /// The server signals its listeners before it answers a commit, and passes on what a listener
    /// has been signalled before it answers that one's next query.
    pub fn catch_up(&self) -> Result<()> {
        let began = Instant::now();
        loop {
            let era = self.await_database(began)?;
            let client = self.shared.state.lock().client.clone().expect("joining has set it");
            match self.runtime.wait(answer(client.batch_execute(""))) {
                Ok(()) => return Ok(()),
                Err((_, Some(Fault::Lost))) if began.elapsed() < TIMEOUT => thread::sleep(PAUSE),
                Err((error, _)) => return Err(self.give_up(era, &error)),
            }
        }
    }

    /// An operation has waited in vain, so no other need wait until a new connection is made.
    pub fn give_up(&self, era: u64, cause: &Error) -> Error {
        let mut state = self.shared.state.lock();
        if state.era == era {
            if state.outage.is_none() {
                self.shared.doubted.notify_one();
            }
            state.note_outage(cause).retry_until = Instant::now();
            self.shared.reconnected.notify_all();
        }
        away(&cause.to_string())
    }

    pub fn outage(&self) -> Option<(Timestamp, String)> {
        self.shared.state.lock().outage.as_ref().map(|it| (it.since, it.cause.clone()))
    }

    pub fn returned_within(&self, span: Duration) -> bool {
        self.shared.state.lock().reconnected_at.is_some_and(|time| time.elapsed() < span)
    }
}

impl Shared {
    async fn connect(self: &Arc<Self>, dialer: &Dialer) -> Result<(Client, JoinHandle<Error>)> {
        let this = self.clone();
        let own_name = dialer.daemon.clone();
        let on_notification = move |notice: &str| {
            let from_another = notice.split_once(' ').filter(|(sender, _)| *sender != own_name);
            if let Some(((_, lines), handler)) = from_another.zip(this.handler()) {
                lines.lines().for_each(|line| handler.on_notification(line));
            }
        };
        let (client, task) = dialer.connect(on_notification).await.map_err(|(error, _)| error)?;
        let sql = format!(
            "SELECT pg_advisory_lock_shared({}), pg_advisory_lock_shared({}); LISTEN {CHANNEL}",
            use_key(),
            life_key(&dialer.daemon)
        );
        let Err((error, fault)) = answer(client.batch_execute(&sql)).await else {
            return Ok((client, task));
        };
        task.abort();
        let is_migrating = fault == Some(Fault::Busy);
        Err(if is_migrating { Error::io("`ctxfs migrate` is at work on it") } else { error })
    }

    async fn stay(self: Arc<Self>, dialer: Arc<Dialer>, mut task: JoinHandle<Error>) {
        loop {
            tokio::select! {
                Ok(cause) = &mut task => { self.state.lock().note_outage(&cause); }
                () = self.doubted.notified() => {}
            }
            let mut pause = PAUSE;
            let (client, new_task) = loop {
                match self.connect(&dialer).await {
                    Ok(connected) => break connected,
                    Err(cause) => _ = self.state.lock().note_outage(&cause),
                }
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            };
            // Only now, as the old connection may still be what keeps this daemon's locks.
            std::mem::replace(&mut task, new_task).abort();
            let mut state = self.state.lock();
            let client = Some(Arc::new(client));
            let reconnected_at = Some(Instant::now());
            *state = State { client, era: state.era + 1, reconnected_at, outage: None };
            drop(state);
            tracing::info!("the store's database is back");
            self.reconnected.notify_all();
            // No `catch_up` ends before this has, since its answer needs this thread.
            self.handler().into_iter().for_each(NotificationHandler::on_reconnect);
        }
    }

    fn handler(&self) -> Option<Arc<dyn NotificationHandler>> {
        self.handler.get()?.upgrade()
    }
}

impl State {
    fn note_outage(&mut self, cause: &Error) -> &mut Outage {
        let outage = self.outage.get_or_insert_with(|| {
            tracing::warn!("the store's database is away: {cause}");
            let retry_until = Instant::now() + TIMEOUT;
            Outage { since: Timestamp::now(), cause: String::new(), retry_until }
        });
        outage.cause = cause.to_string();
        outage
    }
}

fn away(cause: &str) -> Error {
    Error::io(format!("the store's database is away ({cause}); try again once it is back"))
}
