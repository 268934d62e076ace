//! The kernel's requests, one method each. What is missing here is answered with `ENOSYS`.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use fuser::{
    AccessFlags, BsdFileFlags, Errno, FileHandle, Filesystem, INodeNo, InitFlags, KernelConfig,
    LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyLock, ReplyOpen, ReplyStatfs, ReplyWrite,
    Request, RequestId, TimeOrNow, WriteFlags,
};
use futures_util::FutureExt;
use tokio::task::block_in_place;

use super::connection::{Connection, TimedAttr};
use super::files::Content;
use super::locks::LockRequest;
use super::opening::Opening;
use super::replies::{GENERATION, answer, answer_entry, guarded};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{AttrChange, Kind, MAX_NAME_BYTES, NewNode, NodeId, RenameMode};
use ctxfs_core::policy::Access;
use ctxfs_vfs::view::locks::Family;

pub const MAX_WRITE_BYTES: u32 = 1 << 20;

/// A write to a call may have to wait, and takes no more than this meanwhile.
const MAX_WAITING_BYTES: usize = 128 << 10;

pub struct Adapter(pub Arc<Connection>);

fn id(inode: INodeNo) -> NodeId {
    NodeId(inode.0)
}

impl Adapter {
    fn new_node(&self, kind: Kind, mode: u32, owner: Owner) -> NewNode {
        let uid = self.0.mounter.stored_uid(owner.uid);
        let gid = self.0.mounter.stored_gid(owner.gid);
        NewNode { uid, gid, ..NewNode::new(kind, mode & 0o7777) }
    }

    /// After a panic, dropping the reply answers `EIO`.
    fn set_lock(&self, request: &Request, asked: &LockRequest, reply: ReplyEmpty) {
        let _ =
            catch_unwind(AssertUnwindSafe(|| self.0.set_lock(request.request_id(), asked, reply)));
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let needed = InitFlags::FUSE_ATOMIC_O_TRUNC
            | InitFlags::FUSE_DO_READDIRPLUS
            | InitFlags::FUSE_POSIX_LOCKS
            | InitFlags::FUSE_FLOCK_LOCKS
            | InitFlags::FUSE_NO_OPENDIR_SUPPORT;
        let welcome = InitFlags::FUSE_PARALLEL_DIROPS & config.capabilities();
        config
            .add_capabilities(needed | welcome)
            .map_err(|_| io::Error::other("ctxfs needs Linux 5.6 or later"))?;
        config
            .set_max_write(MAX_WRITE_BYTES)
            .map_err(|_| io::Error::other("the write size was refused"))?;
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        // `EAGAIN` has fuser try again for as long as the request is unanswered.
        if self.0.waits.interrupt(request) { Ok(()) } else { Err(Errno::EAGAIN) }
    }

    fn lookup(&self, request: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEntry) {
        if let Some(load) = self.0.load_for(id(folder), name) {
            let connection = self.0.clone();
            let name = name.to_owned();
            return self.0.waits.answer_when_done(request.request_id(), load, move |loaded| {
                let lookup = || block_in_place(|| connection.lookup(id(folder), &name));
                answer_entry(reply, || loaded.and_then(|()| lookup()));
            });
        }
        let _turn = self.0.polling.turn();
        // An `open` that is being retried ends here, if the name is gone.
        answer_entry(reply, || {
            self.0.lookup(id(folder), name).inspect_err(|_| _ = self.0.retries.end(request.pid()))
        });
    }

    fn forget(&self, _: &Request, inode: INodeNo, lookups: u64) {
        self.0.inodes.lock().forget(id(inode), lookups);
    }

    fn getattr(&self, request: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        // Unlike a lookup or a listing, this holds no folder's lock in the kernel, so it may wait.
        if let Some(size) = self.0.place(id(inode)).ok().and_then(|it| it.node.size_to_come()) {
            let connection = self.0.clone();
            let busy = connection.view.run_state.busy();
            return self.0.waits.answer_when_done(
                request.request_id(),
                size.map(Ok),
                move |known| {
                    let attr = known.and_then(|()| block_in_place(|| connection.attr(id(inode))));
                    answer!(reply, attr, found => reply.attr(&found.ttl, &found.attr));
                    drop(busy);
                },
            );
        }
        let _turn = self.0.polling.turn();
        answer!(reply, self.0.attr(id(inode)), found => reply.attr(&found.ttl, &found.attr));
    }

    fn setattr(
        &self,
        _: &Request,
        inode: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let time = |time| match time {
            TimeOrNow::SpecificTime(time) => time,
            TimeOrNow::Now => SystemTime::now(),
        };
        let change = AttrChange {
            mode: mode.map(|mode| mode & 0o7777),
            uid: uid.map(|uid| self.0.mounter.stored_uid(uid)),
            gid: gid.map(|gid| self.0.mounter.stored_gid(gid)),
            size,
            accessed: accessed.map(time),
            modified: modified.map(time),
        };
        answer!(reply, self.0.set_attr(id(inode), change), now => reply.attr(&now.ttl, &now.attr));
    }

    fn access(&self, _: &Request, inode: INodeNo, wanted: AccessFlags, reply: ReplyEmpty) {
        answer!(reply, self.0.access(id(inode), wanted.bits()));
    }

    fn readlink(&self, _: &Request, inode: INodeNo, reply: ReplyData) {
        let read = || self.0.view.read_link(&self.0.place(id(inode))?);
        answer!(reply, read(), target => reply.data(target.as_os_str().as_bytes()));
    }

    fn mknod(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        device: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let new = NewNode { device, ..self.new_node(Kind::from_mode(mode), mode, owner) };
        answer_entry(reply, || self.0.make(id(folder), name, new));
    }

    fn mkdir(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        answer_entry(reply, || {
            self.0.make(id(folder), name, self.new_node(Kind::Folder, mode, owner))
        });
    }

    fn symlink(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        target: &Path,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let new = NewNode {
            target: Some(target.to_owned()),
            ..self.new_node(Kind::Symlink, 0o777, owner)
        };
        answer_entry(reply, || self.0.make(id(folder), name, new));
    }

    fn link(
        &self,
        _: &Request,
        existing: INodeNo,
        folder: INodeNo,
        name: &OsStr,
        reply: ReplyEntry,
    ) {
        answer_entry(reply, || self.0.link(id(existing), id(folder), name));
    }

    fn unlink(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _turn = self.0.polling.turn();
        answer!(reply, self.0.remove(id(folder), name, false));
    }

    fn rmdir(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        answer!(reply, self.0.remove(id(folder), name, true));
    }

    fn rename(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        new_folder: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let mode = match flags.bits() {
            0 => RenameMode::Replace,
            libc::RENAME_NOREPLACE => RenameMode::NoReplace,
            libc::RENAME_EXCHANGE => RenameMode::Exchange,
            _ => return reply.error(Errno::EINVAL),
        };
        answer!(reply, self.0.rename((id(folder), name), (id(new_folder), new_name), mode));
    }

    fn create(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let _turn = self.0.polling.turn();
        let new = self.new_node(Kind::File, mode, owner);
        answer!(reply, self.0.create(id(folder), name, &new, flags), created => match created {
            (entry, Opening::Ready(handle, flags)) => {
                reply.created(&entry.ttl, &entry.attr, GENERATION, FileHandle(handle), flags);
            }
            (_, Opening::Fetching(_)) => reply.error(Errno::EEXIST),
        });
    }

    fn open(&self, request: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let _turn = self.0.polling.turn();
        answer!(reply, self.0.open(id(inode), request.pid(), flags.0), opened => match opened {
            (_, Opening::Ready(handle, flags)) => reply.opened(FileHandle(handle), flags),
            (place, Opening::Fetching(content)) => {
                let connection = self.0.clone();
                self.0.waits.answer_when_done(request.request_id(), content, move |content| {
                    // A refusal is recorded, which may wait for the store.
                    let opened = block_in_place(|| connection.open_fetched(&place, content));
                    answer!(reply, opened, (handle, flags) => {
                        reply.opened(FileHandle(handle), flags);
                    });
                });
            }
        });
    }

    fn read(
        &self,
        request: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let request = request.request_id();
        let length = length as usize;
        answer!(reply, self.0.granted_content(handle.0, Access::Read), content => match content {
            Content::File(file) => {
                answer!(reply, file.read(offset, length), data => reply.data(&data));
                // It must not stay open while this thread stands by.
                drop(file);
                drop(self.0.polling.turn());
            }
            Content::Stream(stream) => {
                self.0.waits.answer_when_done(request, stream.read(length), |data| {
                    answer!(reply, data, data => reply.data(&data));
                });
            }
        });
    }

    fn write(
        &self,
        request: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        data: &[u8],
        flags: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        if let Ok(Content::Stream(stream)) = self.0.files.content(handle.0) {
            let written = stream.write(data[..data.len().min(MAX_WAITING_BYTES)].to_vec());
            return self.0.waits.answer_when_done(request.request_id(), written, |taken| {
                answer!(reply, taken, taken => reply.written(taken as u32));
            });
        }
        let _turn = self.0.polling.turn();
        let write = || {
            self.0.change(handle.0, |file| match flags.contains(WriteFlags::FUSE_WRITE_CACHE) {
                true => file.write_pages(offset, data),
                false => file.write(offset, data),
            })
        };
        answer!(reply, write(), () => reply.written(data.len() as u32));
    }

    fn fallocate(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        if mode != 0 {
            return reply.error(Errno::EOPNOTSUPP);
        }
        answer!(reply, self.0.change(handle.0, |file| file.extend(offset.saturating_add(length))));
    }

    fn flush(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        let _turn = self.0.polling.turn();
        let saved = guarded(|| self.0.save(handle.0, |file| file.flush()));
        answer!(reply, {
            self.0.unlock_at_flush(id(inode), handle.0, owner.0);
            saved.map_err(|errno| Error::plain(errno.code()))
        });
    }

    fn fsync(&self, _: &Request, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        answer!(reply, self.0.save(handle.0, |file| file.sync()));
    }

    fn release(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let _turn = self.0.polling.turn();
        answer!(reply, {
            self.0.unlock_at_release(id(inode), handle.0);
            self.0.release(handle.0)
        });
    }

    fn getlk(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        kind: i32,
        pid: u32,
        reply: ReplyLock,
    ) {
        let file = id(inode);
        let handle = handle.0;
        let owner = owner.0;
        let range = (first, last);
        let asked = LockRequest {
            file,
            handle,
            family: Family::Range,
            owner,
            pid,
            range,
            kind,
            waits: false,
        };
        answer!(reply, self.0.test_lock(&asked), found => match found {
            Some(lock) => {
                let kind = if lock.is_exclusive { libc::F_WRLCK } else { libc::F_RDLCK };
                reply.locked(lock.first, lock.last, kind, lock.pid);
            }
            None => reply.locked(first, last, libc::F_UNLCK, 0),
        });
    }

    fn setlk(
        &self,
        request: &Request,
        inode: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        first: u64,
        last: u64,
        kind: i32,
        pid: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        let file = id(inode);
        let handle = handle.0;
        let owner = owner.0;
        let range = (first, last);
        self.set_lock(
            request,
            &LockRequest { file, handle, family: Family::Range, owner, pid, range, kind, waits },
            reply,
        );
    }

    fn flock(
        &self,
        request: &Request,
        inode: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        kind: i32,
        pid: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        let file = id(inode);
        let handle = handle.0;
        let owner = owner.0;
        let range = (0, u64::MAX);
        self.set_lock(
            request,
            &LockRequest { file, handle, family: Family::Flock, owner, pid, range, kind, waits },
            reply,
        );
    }

    /// This answer has the kernel open folders by itself from now on, and cache their listings.
    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn readdirplus(
        &self,
        _: &Request,
        folder: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        let add = |offset, name: &OsStr, found: &TimedAttr| {
            reply.add(found.attr.ino, offset, name, &found.ttl, &found.attr, GENERATION)
        };
        answer!(reply, self.0.list(id(folder), offset, add));
    }

    fn fsyncdir(&self, _: &Request, folder: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        answer!(reply, self.0.place(id(folder))?.node.sync());
    }

    /// A block is what one name costs, so there is room for as many files as blocks.
    fn statfs(&self, _: &Request, inode: INodeNo, reply: ReplyStatfs) {
        answer!(reply, self.0.capacity(id(inode)), bytes => {
            let total = bytes.total / bytes.block;
            let free = bytes.free / bytes.block;
            let block = bytes.block as u32;
            reply.statfs(total, free, free, total, free, block, MAX_NAME_BYTES as u32, block);
        });
    }
}
