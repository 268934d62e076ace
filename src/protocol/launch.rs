//! Starts the daemon, as a process that outlives the command.

use std::env;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};

use tracing::Level;

use super::project::Project;
use super::reporter::Reporter;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::wording::shown;

/// The line that the daemon prints once it listens.
pub const READY: &str = "ready";
pub const READY_AND_EMPTY: &str = "ready, with an empty store";

const LOG_VARIABLE: &str = "CTXFS_LOG";
const MAX_LOG_BYTES: u64 = 4 << 20;

/// That of the daemon's log, which inherits the variable from the command that starts it.
pub fn log_level() -> Result<Level> {
    let value = env::var_os(LOG_VARIABLE).unwrap_or_default();
    match value.to_ascii_lowercase().as_encoded_bytes() {
        b"error" => Ok(Level::ERROR),
        b"warn" => Ok(Level::WARN),
        b"info" | b"" => Ok(Level::INFO),
        b"debug" => Ok(Level::DEBUG),
        b"trace" => Ok(Level::TRACE),
        _ => Err(Error::invalid(format!(
            "{LOG_VARIABLE} is {}; set it to error, warn, info, debug or trace",
            shown(value.as_encoded_bytes())
        ))),
    }
}

pub fn start(project: &Project, reporter: &dyn Reporter) -> Result<()> {
    log_level()?;
    // A wrong folder should not gain a data folder.
    project.load()?;
    project.make_data_dir()?;
    let log = project.log_path();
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
        if said.trim_end() == READY_AND_EMPTY {
            let notice = format!(
                "starting with an empty store, for the data folder {}; if this project has \
                 another, name it with --data",
                project.data.display()
            );
            reporter.note(&notice);
        }
        if said.starts_with(READY) {
            return Ok(());
        }
        stdout.read_to_string(&mut said)?;
    }
    child.wait()?;
    Err(serde_json::from_str(&said)
        .unwrap_or_else(|_| Error::io(format!("the daemon did not start; see {}", log.display()))))
}
