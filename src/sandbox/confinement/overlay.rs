//! Mounts a folder under a layer that takes all writes.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::chown;

use rustix::fs::CWD;
use rustix::mount::{MountFlags, MoveMountFlags, mount, move_mount};

use super::Identity;
use ctxfs_core::error::{Error, Result};

/// In the folder that [`super::Bind::overlay`] names.
pub const UPPER: &str = "upper";
const WORK: &str = "work";

/// `lower` and `layer` are detached mounts. They get plain names beside `point`, since overlayfs
/// gives commas, colons and backslashes in its options a meaning.
pub fn attach(lower: &OwnedFd, layer: &OwnedFd, point: &str, identity: Identity) -> Result<()> {
    let (below, above) = (format!("{point}-lower"), format!("{point}-layer"));
    for (tree, at) in [(lower, &below), (layer, &above)] {
        fs::create_dir(at)?;
        move_mount(tree, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    }
    let (upper, work) = (format!("{above}/{UPPER}"), format!("{above}/{WORK}"));
    fs::create_dir(&work)?;
    fs::create_dir(point)?;
    if identity.is_borrowed {
        chown(&upper, Some(identity.uid), Some(identity.gid))?;
    }
    // `userxattr` also rules out redirects and copies of metadata alone, so the upper layer holds
    // each changed file whole, under its present name.
    let options = format!("userxattr,index=off,lowerdir={below},upperdir={upper},workdir={work}");
    let options = std::ffi::CString::new(options).map_err(std::io::Error::from)?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    mount("ctxfs", point, "overlay", flags, options.as_c_str()).map_err(|error| {
        Error::io(format!("cannot mount an overlay: {}", Error::from(error))).with_advice(
            "--review needs overlayfs, as root in Linux 5.19 or later, and a data folder on a \
             filesystem such as ext4, XFS or Btrfs; name one with --data, or use --checkout",
        )
    })?;
    // Without extended attributes it mounts all the same, but cannot replace a folder.
    let probe = "user.ctxfs";
    rustix::fs::setxattr(&work, probe, b"", rustix::fs::XattrFlags::empty()).map_err(|error| {
        Error::io(format!("the data folder takes no extended attributes: {}", Error::from(error)))
            .with_advice("Name one on ext4, XFS or Btrfs with --data, or use --checkout")
    })
}
