//! The pieces of a sandbox, laid out for bubblewrap on a tmpfs that covers `/tmp` in the outer
//! stage's namespace. The host sees none of it, so there is nothing to clean up.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount, move_mount, open_tree};

use super::bubblewrap::{INSIDE_ID, namespace_advice};
use super::spec::{Access, Bind, HOME, Layout, USER};
use super::{Identity, checked, overlay};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::os::fuse_device::device_advice;
use ctxfs_core::os::walk::{Step, walk};
use ctxfs_core::wording::printable;

const BY_PATH: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Where a piece lies. A bind is named by its index.
pub fn path(piece: impl std::fmt::Display) -> String {
    format!("/tmp/{piece}")
}

pub fn prepare(layout: &Layout) -> Result<()> {
    let Identity { uid, gid, .. } = layout.identity;
    let using = |bind: &Bind| format!("cannot use {}", bind.host.display());
    // Before `/tmp` is covered, since they may lie there.
    let trees = layout.binds.iter().map(|bind| {
        let layer = bind.overlay.as_deref().map(|layer| detached_copy(&open_canonical(layer)?));
        Ok((copy_tree(bind, layout.identity).context(|| using(bind))?, layer.transpose()?))
    });
    let trees = trees.collect::<Result<Vec<_>>>()?;

    cover_tmp(layout.scratch_bytes)?;
    for piece in ["context", "etc", "home", "shm", "tmp"].map(path) {
        fs::create_dir(&piece)?;
        // Whatever the caller's umask is.
        fs::set_permissions(&piece, fs::Permissions::from_mode(0o755))?;
        chown(&piece, Some(uid), Some(gid))?;
    }
    for (name, text) in settings_files() {
        let file = path(format_args!("etc/{name}"));
        fs::write(&file, text)?;
        chown(&file, Some(uid), Some(gid))?;
    }
    for (index, (bind, (tree, layer))) in layout.binds.iter().zip(trees).enumerate() {
        match layer {
            Some(layer) => attach_overlay(&tree, &layer, &path(index), layout.identity),
            None => attach(&tree, &path(index), bind),
        }
        .context(|| using(bind))?;
    }
    Ok(())
}

pub fn cover_tmp(bytes: Option<u64>) -> Result<()> {
    let size = bytes.map(|bytes| format!(",size={bytes}")).unwrap_or_default();
    mount_new("tmpfs", "/tmp", PLAIN, format!("mode=755{size}"))
}

/// Gives its FUSE connection.
pub fn mount_view(point: &str, Identity { uid, gid, .. }: Identity) -> Result<File> {
    let device = open_fuse()?;
    let options = format!("fd={},rootmode=40000,user_id={uid},group_id={gid}", device.as_raw_fd());
    mount_new("fuse.ctxfs", point, PLAIN | MountFlags::NOATIME, options)?;
    Ok(device)
}

fn settings_files() -> [(&'static str, String); 3] {
    let users = format!(
        "{USER}:x:{INSIDE_ID}:{INSIDE_ID}::{HOME}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n"
    );
    [
        ("passwd", users),
        ("group", format!("{USER}:x:{INSIDE_ID}:\nnogroup:x:65534:\n")),
        ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".to_owned()),
    ]
}

fn mount_new(kind: &str, point: &str, flags: MountFlags, options: String) -> Result<()> {
    let options = CString::new(options).map_err(std::io::Error::from)?;
    mount("ctxfs", point, kind, flags, options.as_c_str()).map_err(|error| {
        Error::io(format!("cannot mount {kind}: {}", Error::from(error)))
            .with_advice(namespace_advice())
    })
}

fn open_fuse() -> Result<File> {
    File::options()
        .read(true)
        .write(true)
        .open("/dev/fuse")
        .map_err(|error| Error::io(device_advice(error.kind())))
}

/// The path was checked in its canonical form, so a symlink in it has been put there since.
fn open_canonical(path: &Path) -> Result<OwnedFd> {
    Ok(openat2(CWD, path, BY_PATH, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn copy_tree(bind: &Bind, identity: Identity) -> Result<OwnedFd> {
    let source = open_canonical(&bind.host)?;
    let tree = detached_copy(&source)?;
    let status = fstat(&source)?;
    let for_all = if FileType::from_raw_mode(status.st_mode).is_dir() { 0o5 } else { 0o4 };
    // What anyone may read needs no owner's rights, which would open its private files too.
    let is_public = bind.access == Access::Read && status.st_mode & for_all == for_all;
    if identity.is_borrowed && !is_public {
        let owner = identity.standing_in_for(status.st_uid, status.st_gid).map_err(|error| {
            Error::io(format!("cannot make a user namespace: {error}"))
                .with_advice(namespace_advice())
        })?;
        set_attribute(&tree, libc::MOUNT_ATTR_IDMAP, Some(&owner)).context(|| {
            "root's runs need an id-mapped mount of it; move it to a filesystem that has \
             them (ext4, XFS, Btrfs), or run as an ordinary user"
        })?;
    }
    Ok(tree)
}

fn attach(tree: &OwnedFd, point: &str, bind: &Bind) -> Result<()> {
    let is_folder = FileType::from_raw_mode(fstat(tree)?.st_mode).is_dir();
    if is_folder { fs::create_dir(point) } else { fs::write(point, "") }?;
    move_mount(tree, "", CWD, point, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    if is_folder && bind.access == Access::WriteExceptGit {
        protect_repositories(tree, point.as_ref(), &bind.host)
    } else {
        Ok(())
    }
}

/// No change to any `.git` is applied, so none needs to be searched for. The folder's own is
/// read-only all the same, or an agent would take its commits there for kept.
fn attach_overlay(lower: &OwnedFd, layer: &OwnedFd, point: &str, identity: Identity) -> Result<()> {
    set_attribute(lower, libc::MOUNT_ATTR_RDONLY, None)?;
    overlay::attach(lower, layer, point, identity)?;
    make_read_only(&open_canonical(point.as_ref())?, ".git".as_ref())
}

/// Makes every `.git` read-only, and each repository in the folder that one of them names.
fn protect_repositories(folder: &OwnedFd, point: &Path, host: &Path) -> Result<()> {
    let mut found = BTreeSet::new();
    walk(point, |path, _| {
        if !path.ends_with(".git") {
            return Step::Enter;
        }
        found.insert(path.to_owned());
        Step::Skip
    });
    let named = found.iter().filter_map(|git| {
        let git = point.join(git);
        let named = named_repository(&git)?;
        // An absolute path is the host's, and the folder lies elsewhere here.
        let here = named.strip_prefix(host).map_or(git.with_file_name(&named), |it| point.join(it));
        Some(here.canonicalize().ok()?.strip_prefix(point).ok()?.to_owned())
    });
    let named: Vec<_> = named.collect();
    found.extend(named.into_iter().filter(|path| path.iter().all(|name| name != ".git")));
    found.iter().try_for_each(|path| make_read_only(folder, path))
}

fn named_repository(git: &Path) -> Option<PathBuf> {
    git.symlink_metadata().ok().filter(|file| file.is_file() && file.len() < 8 << 10)?;
    let text = fs::read_to_string(git).ok()?;
    text.trim_end().strip_prefix("gitdir: ").map(PathBuf::from)
}

fn make_read_only(folder: &OwnedFd, path: &Path) -> Result<()> {
    let confined = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    let git = match openat2(folder, path, BY_PATH | OFlags::NOFOLLOW, Mode::empty(), confined) {
        Err(Errno::NOENT) => return Ok(()),
        other => other?,
    };
    if FileType::from_raw_mode(fstat(&git)?.st_mode).is_symlink() {
        return Err(Error::invalid(format!(
            "its {} is a symlink, which cannot be made read-only; replace it with a file that \
             says `gitdir: PATH`, with a PATH outside this folder",
            printable(&path.to_string_lossy())
        )));
    }
    let copy = detached_copy(&git)?;
    set_attribute(&copy, libc::MOUNT_ATTR_RDONLY, None)?;
    let in_place =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(&copy, "", &git, "", in_place)?)
}

fn detached_copy(source: &OwnedFd) -> Result<OwnedFd> {
    let whole = OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE;
    Ok(open_tree(
        source,
        "",
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | whole,
    )?)
}

fn set_attribute(tree: &OwnedFd, attribute: u64, owner: Option<&OwnedFd>) -> Result<()> {
    let userns_fd = owner.map_or(0, |owner| owner.as_raw_fd().cast_unsigned().into());
    let change = libc::mount_attr { attr_set: attribute, attr_clr: 0, propagation: 0, userns_fd };
    let whole = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: both pointers outlive the call, and the size is that of the structure.
    Ok(checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            whole,
            &raw const change,
            size_of_val(&change),
        )
    })?)
}
