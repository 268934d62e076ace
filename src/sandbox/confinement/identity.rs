//! Who a sandbox's processes are to the host.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::ptr;

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{Pid, WaitOptions, getegid, geteuid, waitpid};
use serde::{Deserialize, Serialize};

use super::bubblewrap::namespace_advice;
use super::checked;
use ctxfs_core::error::{Error, Result};

/// From here on lie ids that neither accounts nor containers are given (systemd's `UIDS-GIDS.md`).
const FIRST_UNUSED: u32 = 0x7000_0000;
const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    /// It is not the caller's own, as the caller is root.
    pub is_borrowed: bool,
}

impl Identity {
    /// Root's runs get an id that no other process has, or in a container with few ids, `nobody`.
    pub fn for_caller() -> Result<Self> {
        if !geteuid().is_root() {
            let uid = geteuid().as_raw();
            let gid = getegid().as_raw();
            return Ok(Self { uid, gid, is_borrowed: false });
        }
        let id = [FIRST_UNUSED + std::process::id(), NOBODY]
            .into_iter()
            .find(|&id| exists("uid_map", id) && exists("gid_map", id))
            .ok_or_else(|| {
                Error::io(
                    "cannot confine the command: root is the only user in this user namespace",
                )
                .with_advice(
                    "Give the container 65536 ids (/etc/subuid), or run as an ordinary user",
                )
            })?;
        Ok(Self { uid: id, gid: id, is_borrowed: true })
    }

    /// Gives this process a mount namespace, and the right to mount there.
    pub(super) fn enter_namespace(self) -> Result<()> {
        // Private, so that nothing that the host mounts from now on shows inside.
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        self.unshare().and_then(|()| Ok(mount_change("/", private)?)).map_err(|error| {
            Error::io(format!("cannot make a namespace: {error}")).with_advice(namespace_advice())
        })
    }

    fn unshare(self) -> Result<()> {
        let user = if self.is_borrowed { 0 } else { libc::CLONE_NEWUSER };
        // SAFETY: these flags touch no memory and no descriptor.
        checked(unsafe { libc::unshare(libc::CLONE_NEWNS | user) })?;
        if !self.is_borrowed {
            fs::write("/proc/self/setgroups", "deny")?;
            self.map("self", self.uid, self.gid)?;
        }
        Ok(())
    }

    /// Gives up root for good.
    pub(super) fn assume(self) -> Result<()> {
        let Self { uid, gid, is_borrowed } = self;
        if is_borrowed {
            // SAFETY: an empty list is not read, and the other calls take only numbers.
            unsafe {
                checked(libc::setgroups(0, ptr::null()))?;
                checked(libc::setresgid(gid, gid, gid))?;
                checked(libc::setresuid(uid, uid, uid))?;
            }
        }
        Ok(())
    }

    /// A user namespace for a mount that shows the files of `uid` and `gid` as this identity's.
    /// Only a process can make one, so a child lives for as long as it takes to open it.
    pub(super) fn standing_in_for(self, uid: u32, gid: u32) -> Result<OwnedFd> {
        let (mut until_opened, opening) = io::pipe()?;
        // SAFETY: without a stack this is `fork`, and the outer stage has one thread.
        let child = unsafe {
            libc::syscall(
                libc::SYS_clone,
                libc::CLONE_NEWUSER | libc::SIGCHLD,
                0_usize,
                0_usize,
                0_usize,
                0_usize,
            )
        };
        checked(child)?;
        let Some(pid) = i32::try_from(child).ok().and_then(Pid::from_raw) else {
            drop(opening);
            let _ = until_opened.read(&mut [0]);
            // SAFETY: it ends the child without running anything of the parent's.
            unsafe { libc::_exit(0) }
        };
        let mapped = self.map(&child.to_string(), uid, gid);
        let namespace = mapped.and_then(|()| File::open(format!("/proc/{child}/ns/user")));
        drop(opening);
        waitpid(Some(pid), WaitOptions::empty())?;
        namespace.map(OwnedFd::from).map_err(Error::from)
    }

    fn map(self, process: &str, uid: u32, gid: u32) -> io::Result<()> {
        fs::write(format!("/proc/{process}/uid_map"), format!("{uid} {} 1", self.uid))?;
        fs::write(format!("/proc/{process}/gid_map"), format!("{gid} {} 1", self.gid))
    }
}

fn exists(map: &str, id: u32) -> bool {
    fs::read_to_string(format!("/proc/self/{map}")).unwrap_or_default().lines().any(|line| {
        let numbers: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
        matches!(numbers[..], [first, _, count] if (first..first + count).contains(&id.into()))
    })
}
