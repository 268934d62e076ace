//! The daemon's side of a run: its view and its supervision, from the grant to the conclusion.
//! It goes from [`GrantedRun`] through [`ActiveRun`] to [`ClosedRun`].

mod activity;
mod ending;
mod episode;
mod programs;
mod replay;
mod sessions;

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use self::activity::RunRecords;
use self::ending::Ending;
pub(super) use self::sessions::Sessions;
use super::Service;
use super::configure::Trigger;
use super::exposure::{Exposure, written_through_servers};
use super::lifecycle::CountGuard;
use super::loading::Patience;
use super::registry::ViewHandle;
use crate::proxy::{self, Proxy};
use ctxfs_config::{SandboxSettings, Variables};
use ctxfs_core::blocking;
use ctxfs_core::error::{Context, Result};
use ctxfs_core::marks::Marks;
use ctxfs_core::policy::{Policy, WORKSPACE};
use ctxfs_core::record::{Record, Run, RunStart};
use ctxfs_core::run::{Conclusion, Kind, Past, RunSummary, Stop, Timeouts};
use ctxfs_protocol::{RunGranted, StartRun};
use ctxfs_store::{MarkScope, Session};
use ctxfs_vfs::call::remember_passwords;
use ctxfs_vfs::run_state::RunState;
use ctxfs_vfs::view::{EARLIER_WORK, Marking, Services, View, ViewOptions};

const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(1);

/// It waits for its sandbox to mount the view.
pub struct GrantedRun {
    service: Arc<Service>,
    view: ViewHandle,
    proxy: Option<Arc<Proxy>>,
    exposure: Arc<Exposure>,
    kind: Kind,
    session: Option<Session>,
    command: Vec<String>,
    owner: (u32, u32),
    timeouts: Timeouts,
    /// The marks of the episode that it is given.
    inherited: Marks,
    /// Whether it is given any of the host's.
    has_folders: bool,
}

/// Its start is recorded, so it must be closed and concluded.
pub struct ActiveRun {
    granted: GrantedRun,
    started: Timestamp,
    began: Instant,
    records: Option<Arc<Mutex<RunRecords>>>,
    /// To its output.
    listening: Mutex<Option<JoinHandle<()>>>,
    unconcluded: CountGuard,
}

/// Its view is closed.
pub struct ClosedRun {
    services: Arc<Services>,
    view: Arc<View>,
    ending: Ending,
    listening: Option<JoinHandle<()>>,
    unconcluded: CountGuard,
}

impl Service {
    pub async fn start_run(
        self: &Arc<Self>,
        request: StartRun,
    ) -> Result<(RunGranted, GrantedRun)> {
        let StartRun {
            setup,
            kind,
            name,
            task,
            session,
            replay,
            past,
            timeouts: given,
            agent,
            workspace,
            config_links,
            appears_as,
            owner,
            command,
        } = request;
        let callers = setup.variables.clone();
        let service = self.clone();
        let (found, mut session_found) = oneshot::channel();
        let inherited = if let Past::Episode(marks) = past { marks } else { Marks::NONE };
        let options = move |policy: Policy| {
            let Services { store, secrets, .. } = &*service.services;
            let session =
                session.map(|it| store.session(policy.agent(), &it, &name)).transpose()?;
            let run = session.as_ref().map_or(&name, |it| &it.run).as_str().into();
            let marking = match (&session, past) {
                (Some(session), _) => {
                    Marking::Continued(MarkScope::Conversation(session.run.clone()))
                }
                (None, Past::Conversation(name)) => {
                    Marking::Inherited(MarkScope::Conversation(name))
                }
                (None, Past::Lines) => Marking::Inherited(MarkScope::Lines),
                (None, Past::Nothing | Past::Episode(_)) => Marking::Own,
            };
            _ = found.send(session);
            let replay = replay.map(|run| service.prepare_replay(&run, &policy)).transpose()?;
            let task = task.or_else(|| replay.as_ref()?.recording.task.clone());
            let mut run_state = RunState::new(Some(kind), task.map(|task| secrets.mask(&task)));
            run_state.replay = replay;
            Ok(ViewOptions { policy, path: appears_as, run, run_state: run_state.into(), marking })
        };
        let (view, mut shared) =
            self.open_view(setup, &agent, Trigger::Start, Patience::Brief, options).await?;
        let names = self.config().source_variable_names();
        shared.retain(|name, _| names.contains(name));
        let mut variables = callers.clone();
        variables.extend(shared);
        let served = Arc::clone(&view);
        let grant = move |service: &Arc<Self>| service.grant(&served, workspace, variables);
        let (granted, proxy) = self.blocking(grant).await?;
        let exposure =
            self.expose(granted.sandbox.exposed(), config_links, view.policy(), callers).await?;
        let supervision = self.config().supervision(&agent);
        // A server's client decides when it has work, and when it is done.
        let usual = if kind == Kind::Program { supervision.timeouts } else { Timeouts::default() };
        let timeouts =
            Timeouts { total: given.total.or(usual.total), idle: given.idle.or(usual.idle) };
        let service = self.clone();
        let session = session_found.try_recv().ok().flatten();
        let SandboxSettings { workspace, folders, home, .. } = &granted.sandbox;
        let has_folders = workspace.is_some() || home.is_some() || !folders.is_empty();
        Ok((
            granted,
            GrantedRun {
                service,
                view,
                proxy,
                exposure,
                kind,
                session,
                command,
                owner,
                timeouts,
                inherited,
                has_folders,
            },
        ))
    }

    /// The settings come from the config in force here, which the caller's file may be ahead of.
    fn grant(
        &self,
        view: &Arc<View>,
        workspace: Option<PathBuf>,
        variables: Variables,
    ) -> Result<(RunGranted, Option<Arc<Proxy>>)> {
        let config = self.config();
        let services = &self.services;
        let mut sandbox =
            config.sandbox_settings(view.agent(), workspace, &services.data_dir, &variables)?;
        if let Some(home) = &sandbox.home {
            fs::create_dir_all(home).context(|| format!("cannot make {}", home.display()))?;
        }
        let server_folders =
            written_through_servers(&config, &variables, &services.sources, &view.policy());
        let proxy = Proxy::for_run(view, services.config.clone(), variables, &mut sandbox.env)?;
        let proxy_port = proxy.is_some().then_some(proxy::PORT);
        let sources = self.source_health_for(&view.policy());
        Ok((RunGranted { view: view.id(), sandbox, server_folders, proxy_port, sources }, proxy))
    }

    /// The view of a run that is going on.
    pub(super) fn view_of_run(&self, name: &str) -> Option<Arc<View>> {
        let mounts = self.views.mounts();
        mounts.iter().map(|mount| mount.view()).find(|view| view.run() == name).cloned()
    }
}

impl GrantedRun {
    fn note_what_it_is_given(&self) {
        let observer = &self.view.observer;
        observer.mark(observer.marks() | self.inherited, EARLIER_WORK);
        let of_folders = self.view.policy().guard().added_at(WORKSPACE.as_ref());
        observer.mark(of_folders.when(self.has_folders), WORKSPACE);
        if let Some(task) = self.view.run_state.task.as_deref() {
            observer.provenance.note_task(task);
            if observer.is_guarded() {
                observer.provenance.seen.note_task(task);
            }
        }
    }

    /// Serves the view on the sandbox's FUSE connection, and records the start.
    pub async fn mount(self, device: OwnedFd) -> Result<ActiveRun> {
        let unconcluded = self.service.lifecycle.count_run();
        let started = Timestamp::now();
        let began = Instant::now();
        let claim = self.service.views.claim(None).await;
        blocking::run(move || {
            let view = &self.view;
            let store = &self.service.services.store;
            let replay_of = view.run_state.replay.as_ref().map(|it| it.recording.of.run.clone());
            let records = match &self.session {
                Some(session) => Some(self.service.sessions.records(store, view.agent(), session)),
                None if self.kind.has_episode() && replay_of.is_none() => {
                    Some(Arc::new(RunRecords::begin(store.clone(), view)?.into()))
                }
                None => None,
            };
            self.service.mount_confined(claim, view, device, self.owner)?;
            remember_passwords(&*view.caller, &self.command);
            if self.kind != Kind::Internal {
                view.recorder.record(Record::Run(Run::Start(RunStart {
                    command: self.command.clone(),
                    task: view.run_state.task.clone(),
                    mode: Some(self.kind),
                    session: self.session.as_ref().map(|session| session.name.clone()),
                    replay_of,
                })))?;
                self.note_what_it_is_given();
            }
            tracing::debug!("run {} of {} started", view.run(), view.agent());
            Ok(ActiveRun {
                granted: self,
                started,
                began,
                records,
                listening: Mutex::default(),
                unconcluded,
            })
        })
        .await
    }
}

impl ActiveRun {
    /// On this socket the sandbox asks about each program that is to start.
    /// The command's own is the first, so the run's clock starts here.
    pub fn judge_programs(&self, socket: OwnedFd) -> io::Result<()> {
        self.granted.view.run_state.start_clock();
        programs::serve(
            self.granted.service.services.clone(),
            Arc::clone(&self.granted.view),
            socket,
        )
    }

    pub fn has_proxy(&self) -> bool {
        self.granted.proxy.is_some()
    }

    /// The socket belongs to the sandbox's network, while what the proxy opens belongs to the host's.
    pub fn serve_proxy(&self, socket: OwnedFd) -> io::Result<()> {
        let Some(proxy) = self.granted.proxy.clone() else { return Ok(()) };
        let listener = std::net::TcpListener::from(socket);
        listener.set_nonblocking(true)?;
        tokio::spawn(proxy.serve(TcpListener::from_std(listener)?));
        Ok(())
    }

    /// The pipe has a copy of all that the command prints, each piece of which is a sign of life.
    pub fn keep_output(&self, pipe: OwnedFd) -> io::Result<()> {
        let mut pipe = pipe::Receiver::from_owned_fd(pipe)?;
        let view = Arc::clone(&self.granted.view);
        *self.listening.lock() = Some(tokio::spawn(async move {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
                view.run_state.touch();
                view.run_state.output.lock().add(&buffer[..length], view.secrets());
            }
        }));
        Ok(())
    }

    /// Returns when the run has to end.
    pub async fn must_stop(&self) -> Stop {
        self.granted.view.run_state.watch(self.granted.timeouts).await.clone()
    }

    /// `exit` is the command's own, if the client lived to tell it.
    pub async fn close(self, exit: Option<u8>) -> ClosedRun {
        let Self { granted, started, began, records, listening, unconcluded } = self;
        let GrantedRun { service, view: handle, exposure, command, session, .. } = granted;
        let took = began.elapsed();
        let view = Arc::clone(&handle);
        let services = service.services.clone();
        let close = move || {
            handle.close();
            service.views.remove(handle.key());
            Ok(())
        };
        _ = blocking::run(close).await;
        drop(exposure);
        let ending = Ending { command, started, took, exit, summary: None, records, session };
        ClosedRun { services, view, ending, listening: listening.into_inner(), unconcluded }
    }
}

impl ClosedRun {
    /// A daemon that is stopping waits a little for the guard, so that the client can be told.
    pub async fn conclude(self, report: Option<RunSummary>) -> (Result<Conclusion>, CountGuard) {
        let Self { services, view, mut ending, listening, unconcluded } = self;
        if let Some(mut listening) = listening {
            // The pipe stays open if the client is still stuck on a reader that has stalled.
            _ = tokio::time::timeout(LAST_OUTPUT_WAIT, &mut listening).await;
            listening.abort();
        }
        ending.summary = report;
        let conclude = move || {
            let conclusion = ending.conclude(&services, &view);
            tracing::debug!("run {} of {} ended", view.run(), view.agent());
            conclusion
        };
        (blocking::run(conclude).await, unconcluded)
    }
}
