//! Starting the daemon, from both sides of the `exec`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::client::Client;
use super::project::Project;
use super::{output, progress};
use crate::error::{Context, Error, Result};
use crate::{allocator, daemon};

/// How long to wait for another daemon to finish starting or leaving.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_LOG_BYTES: u64 = 4 << 20;

pub fn log_path(project: &Project) -> PathBuf {
    project.data.join("daemon.log")
}

pub fn connect_or_start(project: &Project) -> Result<Client> {
    let began = Instant::now();
    loop {
        if let Some(client) = Client::connect(project)? {
            return Ok(client);
        }
        match start(project) {
            Err(error) if error.errno == libc::EBUSY && began.elapsed() < PATIENCE => {
                thread::sleep(Duration::from_millis(20));
            }
            started => started?,
        }
    }
}

fn start(project: &Project) -> Result<()> {
    // A wrong folder should not gain a data folder.
    project.load()?;
    project.make_data_dir()?;
    let log = log_path(project);
    if log.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        fs::rename(&log, log.with_extension("log.old"))?;
    }
    let log_file = File::options().append(true).create(true).mode(0o600).open(&log);
    let mut command = Command::new(env::current_exe()?);
    command.arg("daemon").arg("--config").arg(&project.config).arg("--data").arg(&project.data);
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped());
    command.stderr(log_file.context(|| format!("cannot write {}", log.display()))?);
    let mut child = command.spawn().context(|| "cannot start the daemon")?;

    let mut said = String::new();
    if let Some(mut stdout) = child.stdout.take().map(BufReader::new) {
        stdout.read_line(&mut said)?;
        if said.trim_end() == daemon::READY_AND_EMPTY {
            let notice = format!(
                "starting with an empty store, for the data folder {}; if this project has \
                 another, name it with --data",
                project.data.display()
            );
            progress::pause(|| output::complain(notice));
        }
        if said.starts_with(daemon::READY) {
            return Ok(());
        }
        stdout.read_to_string(&mut said)?;
    }
    child.wait()?;
    Err(serde_json::from_str(&said)
        .unwrap_or_else(|_| Error::io(format!("the daemon did not start; see {}", log.display()))))
}

pub fn become_daemon(project: &Project) -> Result<()> {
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

    // Other crates' logs could hold secrets.
    let ours = Targets::new().with_target("ctxfs", Level::INFO);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(io::stderr))
        .with(ours)
        .init();

    project.make_data_dir()?;
    daemon::run(&project.data, &project.config).inspect_err(|error| {
        let _ = writeln!(io::stdout(), "{}", serde_json::json!(error));
    })
}
