//! Mounts whose daemon is dead or stuck.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, kill_process, pidfd_open, waitpid};

use super::TIMEOUT;
use super::report::Finding;
use ctxfs_core::error::{Cause, Error, Result};
use ctxfs_core::os::mount_table::{ctxfs_points, noted_points};
use ctxfs_core::wording::{count, shell_word};
use ctxfs_protocol::Project;
use ctxfs_sandbox::signals::readable_by;

pub fn check(project: &Project) -> Vec<Finding> {
    examine(project).unwrap_or_else(|error| {
        vec![Finding::fault(error, "Use Linux 5.6 or later, with /proc mounted")]
    })
}

fn examine(project: &Project) -> Result<Vec<Finding>> {
    let points = BTreeSet::from_iter(ctxfs_points()?);
    let own = noted_points(&project.data)?;
    let probes = points.iter().map(|point| Probe::at(point)).collect::<Result<Vec<_>>>()?;
    let deadline = Instant::now() + TIMEOUT;
    let mut findings = Vec::new();
    for (point, probe) in points.iter().zip(probes) {
        let path = point.to_string_lossy();
        let (what, command) = match probe.answer(deadline) {
            Err(error) if matches!(error.errno, libc::ENOTCONN | libc::ECONNABORTED) => {
                ("is dead: its daemon has gone", "ctxfs unmount")
            }
            // `ctxfs unmount` would wait for that daemon.
            Err(error) if error.is(Cause::NoAnswer) => {
                ("is stuck: its daemon does not answer", "fusermount3 -uz")
            }
            _ => continue,
        };
        let fix = format!("Run `{command} {}`, and mount it again", shell_word(&path));
        findings.push(if own.contains(point) {
            Finding::fault(format_args!("{path} {what}"), fix)
        } else {
            Finding::warning(format_args!("{path}, of another project, {what}"), fix)
        });
    }
    if findings.is_empty() {
        let views = count(points.len(), "view");
        findings.push(Finding::ok(format_args!("no dead view; {views} on this machine")));
    }
    Ok(findings)
}

/// A `statfs`, which the kernel never answers from its cache. It is made by a child process, as a
/// thread that waits for a stuck daemon can keep its whole process from ending.
struct Probe {
    child: Pid,
    ended: OwnedFd,
}

impl Probe {
    fn at(point: &Path) -> Result<Self> {
        let point = CString::new(point.as_os_str().as_bytes()).map_err(io::Error::from)?;
        // SAFETY: the child only makes system calls, on memory that it has a copy of.
        let child = match unsafe { libc::fork() } {
            0 => unsafe {
                // Or whoever reads our output would wait for it.
                _ = [0, 1, 2].map(|stream| libc::close(stream));
                let failed = libc::statfs(point.as_ptr(), MaybeUninit::uninit().as_mut_ptr()) < 0;
                libc::_exit(if failed { *libc::__errno_location() } else { 0 })
            },
            child => Pid::from_raw(child.max(0)).ok_or_else(io::Error::last_os_error)?,
        };
        Ok(Self { child, ended: pidfd_open(child, PidfdFlags::empty())? })
    }

    fn answer(self, deadline: Instant) -> Result<()> {
        readable_by(&[self.ended.as_fd()], Some(deadline))?;
        let Some((_, status)) = waitpid(Some(self.child), WaitOptions::NOHANG)? else {
            kill_process(self.child, Signal::KILL)?;
            return Err(Error::io("it does not answer").because(Cause::NoAnswer));
        };
        match status.exit_status() {
            None | Some(0) => Ok(()),
            Some(errno) => Err(Error::plain(errno)),
        }
    }
}
