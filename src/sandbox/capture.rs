//! Collects a line's stdout and stderr, up to a limit.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::Mode;
use rustix::io::ioctl_fionread;

use super::signals::readable_by;
use ctxfs_core::error::Result;

/// For each stream.
pub(crate) const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// How long output is awaited after the shell has ended, as that of `> >(tee log)` comes late.
const LATE_OUTPUT_WAIT: Duration = Duration::from_millis(30);

pub struct Capture {
    /// Those that have not ended, each with its index in `bytes`.
    pipes: Vec<(usize, PipeReader)>,
    bytes: [Vec<u8>; 2],
    pub is_overrun: bool,
}

impl Capture {
    /// Also gives the ends to write to.
    pub fn new() -> Result<(Self, [OwnedFd; 2])> {
        let (stdout, to_stdout) = io::pipe()?;
        let (stderr, to_stderr) = io::pipe()?;
        let ends = [to_stdout.into(), to_stderr.into()];
        // Another user could not open /dev/stdout. Only its holders can reach a pipe at all.
        ends.iter().try_for_each(|end| rustix::fs::fchmod(end, Mode::from_raw_mode(0o666)))?;
        let pipes = vec![(1, stderr), (0, stdout)];
        Ok((Self { pipes, bytes: Default::default(), is_overrun: false }, ends))
    }

    pub fn watched(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.pipes.iter().map(|(_, pipe)| pipe.as_fd())
    }

    /// Takes what is there. `index` is that of a readable one among [`Self::watched`].
    pub fn read(&mut self, index: usize) -> Result<()> {
        let (stream, pipe) = &self.pipes[index];
        let bytes = &mut self.bytes[*stream];
        let waiting = ioctl_fionread(pipe)?;
        // The line can read its own pipe, so what was waiting may be gone.
        rustix::io::ioctl_fionbio(pipe, true)?;
        match pipe.take(waiting).read_to_end(bytes) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error.into()),
            _ => {}
        }
        if bytes.len() > MAX_OUTPUT_BYTES {
            bytes.truncate(MAX_OUTPUT_BYTES);
            self.is_overrun = true;
        }
        if waiting == 0 {
            self.pipes.remove(index);
        }
        Ok(())
    }

    /// Gives stdout and stderr, and whether either was cut. What background processes write later
    /// is read and dropped, so that they neither block nor die of it.
    pub fn finish(mut self) -> Result<([Vec<u8>; 2], bool)> {
        for index in (0..self.pipes.len()).rev() {
            if ioctl_fionread(&self.pipes[index].1)? > 0 {
                self.read(index)?;
            }
        }
        let deadline = Some(Instant::now() + LATE_OUTPUT_WAIT);
        while !self.pipes.is_empty()
            && let Some(index) = readable_by(&Vec::from_iter(self.watched()), deadline)?
        {
            self.read(index)?;
        }
        for (_, mut pipe) in self.pipes {
            rustix::io::ioctl_fionbio(&pipe, false)?;
            thread::Builder::new().spawn(move || io::copy(&mut pipe, &mut io::sink()))?;
        }
        Ok((self.bytes, self.is_overrun))
    }
}
