//! The daemon's process: its lock, its log, its start and its end.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::service::{Service, lock};
use super::{confined_server, control};
use crate::confined_converter;
use ctxfs_config::ConverterLaunch;
use ctxfs_config::ServerLaunch;
use ctxfs_core::error::{Context, Result};
use ctxfs_core::os::allocator;
use ctxfs_fuse::Watchdog;
use ctxfs_protocol::{Project, READY, READY_AND_EMPTY, log_level};
use ctxfs_sandbox::confinement::allow_only_computing;
use ctxfs_sources::folder::converter;
use ctxfs_sources::process::reaper::{self, Role};

/// Makes this process the project's daemon, until it is told to stop. Whoever started it reads on
/// stdout that it is ready, or why it is not.
pub fn run(project: &Project) -> Result<()> {
    // SAFETY: nothing in this process has opened a descriptor yet, so none that it owns is closed.
    // An inherited one would keep the caller's pipes open for as long as the daemon lives.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    // This fails only where the daemon is run by hand, and then it should stay with its terminal.
    let _ = rustix::process::setsid();
    // Every open document is a descriptor of the daemon's.
    let files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: files.map(|most| most.min(1 << 16)), maximum: files },
    );

    allocator::configure();

    // Other crates' logs could hold secrets. The target is a prefix, which all of ours have.
    let ours = Targets::new().with_target("ctxfs", log_level()?);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(io::stderr))
        .with(ours)
        .init();

    project.make_data_dir()?;
    lock_and_serve(&project.data, &project.config).inspect_err(|error| {
        let _ = writeln!(io::stdout(), "{}", serde_json::json!(error));
    })
}

fn lock_and_serve(data_dir: &Path, config: &Path) -> Result<()> {
    let lock = lock(data_dir)?;
    // SAFETY: the runtime, below, starts the first other thread.
    let _watchdog = unsafe { Watchdog::start() }.context(|| "cannot start the watchdog")?;
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(serve(data_dir, config));
    // Only the process's end may release the lock, or let `stop` return.
    std::mem::forget((lock, runtime));
    served
}

/// It runs on the main thread, which is no worker, and so may wait for the store.
async fn serve(data_dir: &Path, config: &Path) -> Result<()> {
    let service = Service::new(data_dir.to_owned(), config)?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let listener = control::listen(data_dir)?;
    let ready = if service.has_empty_store() { READY_AND_EMPTY } else { READY };
    // Whoever started the daemon may be gone already.
    let _ = writeln!(io::stdout(), "{ready}");
    service.start_maintenance();
    tokio::select! {
        () = control::accept(&service, &listener) => {}
        () = service.lifecycle.stopped_or_idle() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    drop(listener);
    service.shut_down().await
}

/// The daemon runs this program again for some jobs. If this process is one of those, does the job.
pub fn subprocess() -> Option<ExitCode> {
    let mut words = std::env::args_os();
    match words.next()? {
        name if name == Role::Server.name() => Some(reaper::main(Role::Server, words)),
        name if name == Role::Command.name() => Some(reaper::main(Role::Command, words)),
        name if name == converter::NAME => Some(converter::main(words, allow_only_computing)),
        _ => match words.next()? {
            stage if stage == ServerLaunch::STAGE => Some(confined_server::main(words)),
            stage => (stage == ConverterLaunch::STAGE).then(confined_converter::main),
        },
    }
}
