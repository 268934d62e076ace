//! The data folder, its daemon and the store.

use std::path::Path;

use indicatif::HumanBytes;
use rustix::fs::Access;

use super::report::Finding;
use super::{TIMEOUT, within};
use ctxfs_config::Config;
use ctxfs_core::error::{Cause, Error, Result};
use ctxfs_core::wording::{count, shell_word};
use ctxfs_protocol::{Client, GetStatus, Project, Status, variables};
use ctxfs_store::{self as store, NEEDED_FREE_BYTES, REPAIR_ADVICE, Store};

const ELSEWHERE: &str = "name another folder with --data";

pub fn folder(project: &Project) -> Finding {
    let data = &project.data;
    let nearest = data.ancestors().find(|path| path.exists()).unwrap_or(data);
    let free = match free_bytes(nearest) {
        Ok(free) => free,
        Err(error) => {
            let fix = match error.errno {
                libc::EACCES if nearest == data => format!("{}, or {ELSEWHERE}", take_back(data)),
                _ => format!("Make {} a folder of yours, or {ELSEWHERE}", data.display()),
            };
            return Finding::fault(
                format_args!("cannot write {}: {error}", nearest.display()),
                fix,
            );
        }
    };
    let state = if nearest == data { "" } else { ", not made yet" };
    let text = format!("{}{state}, {} free", data.display(), HumanBytes(free));
    if free < NEEDED_FREE_BYTES {
        let needed = HumanBytes(NEEDED_FREE_BYTES);
        return Finding::warning(text, format_args!("Keep over {needed} free, or saves may fail"));
    }
    Finding::ok(text)
}

/// Fails unless this user can write the folder.
fn free_bytes(folder: &Path) -> Result<u64> {
    if !folder.is_dir() {
        return Err(Error::plain(libc::ENOTDIR));
    }
    rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK)?;
    let disk = rustix::fs::statvfs(folder)?;
    Ok(disk.f_bavail * disk.f_frsize)
}

fn take_back(data: &Path) -> String {
    let data = data.to_string_lossy();
    format!("Run `sudo chown -R \"$(id -u)\" {0} && chmod -R u+rwX {0}`", shell_word(&data))
}

/// Leaves what a running one says of itself in `status`.
pub fn daemon(client: &Client, status: &mut Option<Status>) -> Finding {
    let project = &client.project;
    if free_bytes(&project.data).is_err() && project.data.exists() {
        return Finding::skipped("needs the data folder");
    }
    let log = project.log_path();
    let (pid, running) = match ask_daemon(client) {
        Ok(None) => return Finding::ok("not running; a command starts it when needed"),
        Ok(Some(answer)) => answer,
        Err(error) => return Finding::fault(error, format_args!("See {}", log.display())),
    };
    let running = match running {
        Ok(running) => status.insert(running),
        Err(error) if error.is(Cause::NoAnswer) => {
            return Finding::fault(
                format_args!("pid {pid}: {error}"),
                format_args!(
                    "If it was paused, run `kill -CONT {pid}`. Otherwise see {}, and run \
                     `kill -KILL {pid}; ctxfs stop`",
                    log.display()
                ),
            );
        }
        Err(error) => {
            return Finding::fault(format_args!("pid {pid}: {error}"), "Run `ctxfs stop`");
        }
    };
    match running.store.as_ref().and_then(|store| store.error.as_ref()) {
        Some(why) => Finding::fault(
            format_args!("pid {pid} has lost its store: {why}"),
            "Bring the database back; the daemon then reconnects by itself",
        ),
        None => Finding::ok(format_args!("pid {pid}, {}", count(running.views.len(), "view"))),
    }
}

fn ask_daemon(client: &Client) -> Result<Option<(i32, Result<Status>)>> {
    let first = client.clone();
    let second = client.clone();
    let Some(pid) = within(TIMEOUT, move || first.daemon_pid())? else { return Ok(None) };
    let pid = pid.as_raw_pid();
    let status = within(TIMEOUT, move || second.request_if_running(GetStatus));
    Ok(status.transpose().map(|status| (pid, status)))
}

pub fn store(project: &Project, config: Option<&Config>) -> Finding {
    if let Some(database) = config.and_then(|it| it.database(&variables(it)).transpose()) {
        return match database.and_then(|database| Store::probe(&database)) {
            Ok(name) => Finding::ok(format_args!("PostgreSQL, {name}")),
            Err(error) => Finding::fault(
                error,
                "Check that the server runs, and `store` in the config; docs/guide/fleet.md has the \
                 setup",
            ),
        };
    }
    match store::examine(&project.data) {
        Ok(Some(bytes)) => Finding::ok(format_args!("SQLite, {}, sound", HumanBytes(bytes))),
        Ok(None) if config.is_none() => Finding::skipped("needs the config"),
        Ok(None) => Finding::ok("SQLite, not made yet"),
        Err(error) => {
            let fix = match error.cause() {
                Some(Cause::StoreCorrupt) => REPAIR_ADVICE.to_owned(),
                _ if error.errno == libc::EACCES => take_back(&project.data),
                Some(Cause::StoreTooNew) => "Install the newer ctxfs".to_owned(),
                _ => format!("Check the data folder and its disk, or {ELSEWHERE}"),
            };
            Finding::fault(format_args!("SQLite in {}: {error}", project.data.display()), fix)
        }
    }
}
