//! What a mount needs of the machine.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::Access;
use rustix::process::geteuid;

use super::report::Finding;
use super::{TRIAL_TIMEOUT, within};
use ctxfs_core::error::Error;
use ctxfs_core::os::fuse_device::device_advice;
use ctxfs_core::os::mount_table::canonicalize_outside_ctxfs;
use ctxfs_sandbox::confinement::trial;

const RELEASE: &str = "/proc/sys/kernel/osrelease";
const DEVICE: &str = "/dev/fuse";

pub fn version() -> Finding {
    let Ok(release) = fs::read_to_string(RELEASE) else {
        let fix = "Mount /proc: `sudo mount -t proc proc /proc`";
        return Finding::fault(format_args!("cannot read {RELEASE}"), fix);
    };
    let numbers = release.split(|c: char| !c.is_ascii_digit()).take(2).flat_map(str::parse);
    let numbers: Vec<u32> = numbers.collect();
    let linux = format!("Linux {}", release.trim());
    let fix = "Boot Linux 5.14 or later";
    if numbers[..] < [5, 6][..] {
        Finding::fault(format_args!("{linux}, and ctxfs needs 5.6"), fix)
    } else if numbers[..] < [5, 14][..] {
        Finding::warning(format_args!("{linux}, and `run`, `exec` and `mcp` need 5.14"), fix)
    } else {
        Finding::ok(linux)
    }
}

pub fn fuse() -> Finding {
    if let Err(error) = File::options().read(true).write(true).open(DEVICE) {
        let is_private = fs::metadata(DEVICE).is_ok_and(|device| device.mode() & 0o6 != 0o6);
        let fix = match error.kind() {
            ErrorKind::PermissionDenied if is_private => "Run `sudo chmod 666 /dev/fuse`",
            ErrorKind::NotFound => device_advice(ErrorKind::NotFound),
            _ => "Run `sudo modprobe fuse`, or give a container `--device /dev/fuse`",
        };
        return Finding::fault(format_args!("cannot open {DEVICE}: {}", Error::from(error)), fix);
    }
    if !geteuid().is_root() {
        return Finding::ok(format_args!("{DEVICE} opens"));
    }
    match within(TRIAL_TIMEOUT, trial::mount_as_root) {
        Ok(()) => Finding::ok(format_args!("{DEVICE} opens, and root can mount it")),
        Err(error) => Finding::fault(
            format_args!("{DEVICE} opens, but root {}", error.split_advice().0),
            "Give the container `--cap-add SYS_ADMIN --security-opt apparmor=unconfined`",
        ),
    }
}

pub fn fusermount() -> Finding {
    let is_root = geteuid().is_root();
    let Some(program) = on_path("fusermount3") else {
        let fix = "Install it: `sudo apt install fuse3`";
        return if is_root {
            Finding::warning("it is not on the PATH, so only root can mount", fix)
        } else {
            Finding::fault("it is not on the PATH, and only root can mount without it", fix)
        };
    };
    let is_setuid = program.metadata().is_ok_and(|file| file.mode() & libc::S_ISUID != 0);
    let has_capabilities = rustix::fs::getxattr(&program, "security.capability", &mut [0; 64]);
    let path = program.to_string_lossy();
    if is_root {
        Finding::ok(path)
    } else if !is_setuid && has_capabilities.is_err() {
        Finding::fault(
            format_args!("{path} is not setuid root, so it cannot mount"),
            "Install the system's package afresh: `sudo apt install --reinstall fuse3`",
        )
    } else if rustix::thread::no_new_privs().unwrap_or(false) {
        Finding::fault(
            format_args!("{path} cannot become root, as no_new_privs is set"),
            "Drop systemd's `NoNewPrivileges` or Docker's `no-new-privileges`, or use `ctxfs run`",
        )
    } else {
        Finding::ok(path)
    }
}

/// It keeps out of the views that `PATH` names, as one may be stuck.
fn on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places = std::env::split_paths(&path)
        .filter_map(|folder| canonicalize_outside_ctxfs(&folder.join(name)).ok());
    places.find(|place| place.is_file() && rustix::fs::access(place, Access::EXEC_OK).is_ok())
}
