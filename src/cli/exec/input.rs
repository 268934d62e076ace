//! Lends this process's stdin to a line. Only what the line reads is taken from it, so that a loop
//! such as `while read line; do ctxfs exec "$line"; done` keeps its input.

use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, fstat, tell};
use rustix::io::{ioctl_fionread, pread, read, retry_on_intr};
use rustix::net::{RecvFlags, recv};
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, tee};

use ctxfs_core::error::Result;

/// A pipe of this size can be written only when it is empty.
const PAGE: usize = 4096;

/// Gives the line's stdin, and a thread that ends once that is closed. A terminal is not lent.
pub fn lend() -> Result<(OwnedFd, Option<JoinHandle<Result<()>>>)> {
    let (reader, writer) = io::pipe()?;
    if io::stdin().is_terminal() {
        return Ok((reader.into(), None));
    }
    fcntl_setpipe_size(&writer, PAGE)?;
    let thread = thread::Builder::new().spawn(move || relay(io::stdin().as_fd(), &writer))?;
    Ok((reader.into(), Some(thread)))
}

fn relay(stdin: BorrowedFd, mut pipe: &PipeWriter) -> Result<()> {
    let kind = FileType::from_raw_mode(fstat(stdin)?.st_mode);
    let mut page = [0; PAGE];
    loop {
        let mut watched =
            [PollFd::new(pipe, PollFlags::empty()), PollFd::new(&stdin, PollFlags::IN)];
        retry_on_intr(|| poll(&mut watched, None))?;
        if !watched[0].revents().is_empty() {
            return Ok(());
        }
        let offered = match kind {
            FileType::Fifo => tee(stdin, pipe, PAGE, SpliceFlags::empty())?,
            FileType::RegularFile => pread(stdin, &mut page, tell(stdin)?)?,
            FileType::Socket => recv(stdin, &mut page, RecvFlags::PEEK)?.0,
            _ => read(stdin, &mut page)?,
        };
        if offered == 0 {
            return Ok(());
        }
        if kind != FileType::Fifo {
            pipe.write_all(&page[..offered])?;
        }
        retry_on_intr(|| poll(&mut [PollFd::new(pipe, PollFlags::OUT)], None))?;
        let taken = offered.saturating_sub(ioctl_fionread(pipe)? as usize);
        if taken > 0 && matches!(kind, FileType::Fifo | FileType::RegularFile | FileType::Socket) {
            read(stdin, &mut page[..taken])?;
        }
    }
}
