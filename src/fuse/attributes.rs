//! Attributes as the kernel wants them, and the permissions that follow from them.

use std::time::Duration;

use fuser::{FileAttr, FileType, INodeNo};

use ctxfs_core::node::{Attr, Cache, Kind, NodeId};

const LONG: Duration = Duration::from_secs(60 * 60);
const BRIEF: Duration = Duration::from_millis(900);
const BLOCK_BYTES: u32 = 128 << 10;

/// The user who owns whatever has no owner of its own.
#[derive(Clone, Copy)]
pub struct Mounter {
    pub uid: u32,
    pub gid: u32,
    /// Other users are let in, and the kernel checks everyone's permissions.
    pub allows_others: bool,
}

impl Mounter {
    pub fn present(self, id: NodeId, attr: &Attr) -> FileAttr {
        let owners = attr.mode >> 6 & 0o7;
        let widened = if attr.communal && self.allows_others { owners << 3 | owners } else { 0 };
        FileAttr {
            ino: INodeNo(id.0),
            size: attr.size,
            blocks: attr.size.div_ceil(512),
            atime: attr.accessed,
            mtime: attr.modified,
            ctime: attr.changed,
            crtime: attr.changed,
            kind: file_type(attr.kind),
            perm: (attr.mode | widened) as u16,
            nlink: attr.links,
            uid: attr.uid.unwrap_or(self.uid),
            gid: attr.gid.unwrap_or(self.gid),
            rdev: attr.device,
            blksize: BLOCK_BYTES,
            flags: 0,
        }
    }

    /// The mounter's files stay those of whoever mounts the store next.
    pub fn stored_uid(self, uid: u32) -> Option<u32> {
        Some(uid).filter(|&uid| uid != self.uid)
    }

    pub fn stored_gid(self, gid: u32) -> Option<u32> {
        Some(gid).filter(|&gid| gid != self.gid)
    }

    /// Without other users the kernel checks nothing, so that a refusal reaches the view and can
    /// be explained. The owner's bits are then checked here; they do not bind root.
    pub fn is_checked_here(self) -> bool {
        !self.allows_others && self.uid != 0
    }
}

/// Whether the owner has all of `R_OK`, `W_OK` and `X_OK` that are `wanted`.
pub fn owner_may(attr: &Attr, wanted: i32) -> bool {
    wanted.cast_unsigned() & !(attr.mode >> 6) & 0o7 == 0
}

pub fn time_to_live(cache: Cache) -> Duration {
    match cache {
        Cache::UntilAnnounced => LONG,
        Cache::Briefly => BRIEF,
        Cache::Never => Duration::ZERO,
    }
}

fn file_type(kind: Kind) -> FileType {
    match kind {
        Kind::File => FileType::RegularFile,
        Kind::Folder => FileType::Directory,
        Kind::Symlink => FileType::Symlink,
        Kind::Fifo => FileType::NamedPipe,
        Kind::Socket => FileType::Socket,
        Kind::CharDevice => FileType::CharDevice,
        Kind::BlockDevice => FileType::BlockDevice,
    }
}
