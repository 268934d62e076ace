//! Connects a confined command to this process's standard streams.
//!
//! None is handed in as it is. Through `/proc/self/fd`, a file could be opened again for writing,
//! a folder would lead out, a terminal would give away what is typed later, and a pipe from which
//! the caller's shell reads its script could be fed more lines.

use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::fstat;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::getpgrp;
use rustix::termios::{self, OptionalActions, Termios};

use super::confinement::Stdio;
use ctxfs_core::error::{Context, Result};

/// Dropping it waits for the last output and restores the terminal, so end the sandbox first.
#[derive(Default)]
pub struct Streams {
    /// Each from where to where. They begin with [`Self::relay`].
    input: Option<(OwnedFd, OwnedFd)>,
    outputs: Vec<(OwnedFd, OwnedFd)>,
    relays: Vec<JoinHandle<Result<(), Errno>>>,
    /// The sandbox's terminal, and the settings that ours had.
    terminal: Option<(OwnedFd, Termios)>,
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && !is_in_background(io::stdin())
}

/// Reading or setting the terminal would then stop this process.
fn is_in_background(terminal: impl AsFd) -> bool {
    termios::tcgetpgrp(terminal).is_ok_and(|foreground| foreground != getpgrp())
}

impl Streams {
    /// Also gives the ends that go into the sandbox.
    pub fn new() -> Result<(Self, Stdio)> {
        let mut streams = Self::default();
        let stdin = io::stdin();
        let stdout = io::stdout();
        let stderr = io::stderr();
        if is_interactive() {
            let errors = (!stderr.is_terminal()).then(|| streams.output(stderr.as_fd()));
            let size = termios::tcgetwinsize(&stdin)?;
            let rows = size.ws_row;
            let columns = size.ws_col;
            return Ok((streams, Stdio::Terminal { rows, columns, stderr: errors.transpose()? }));
        }
        let output = streams.output(stdout.as_fd())?;
        let identity = |stream: BorrowedFd| fstat(stream).map(|file| (file.st_dev, file.st_ino));
        // One pipe for both keeps their order.
        let errors = if identity(stdout.as_fd())? == identity(stderr.as_fd())? {
            output.try_clone()?
        } else {
            streams.output(stderr.as_fd())?
        };
        let input = streams.input(stdin.as_fd())?;
        Ok((streams, Stdio::Pipes([input, output, errors])))
    }

    fn input(&mut self, ours: BorrowedFd) -> Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        self.input = Some((ours.try_clone_to_owned()?, writer.into()));
        Ok(reader.into())
    }

    fn output(&mut self, ours: BorrowedFd) -> Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        self.outputs.push((reader.into(), ours.try_clone_to_owned()?));
        Ok(writer.into())
    }

    /// `witness` gets a copy of all that the command prints.
    pub fn relay(&mut self, terminal: Option<OwnedFd>, witness: Option<PipeWriter>) -> Result<()> {
        if let Some(terminal) = terminal {
            self.input = Some((io::stdin().as_fd().try_clone_to_owned()?, terminal.try_clone()?));
            self.outputs.push((terminal.try_clone()?, io::stdout().as_fd().try_clone_to_owned()?));
            let usual = termios::tcgetattr(io::stdin())?;
            let mut raw = usual.clone();
            raw.make_raw();
            termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
            self.terminal = Some((terminal, usual));
        }
        // Nobody waits for the input, which may never end.
        if let Some((from, to)) = self.input.take() {
            thread::Builder::new().spawn(move || copy(&from, &to, await_turn, |_| ()))?;
        }
        let note = Arc::new(move |printed: &[u8]| {
            // If the daemon has gone, the run is ending, and says so.
            _ = witness.as_ref().map(|mut witness| witness.write_all(printed));
        });
        // A failure closes both ends, which is how the command learns of it.
        let start = |(from, to)| {
            let note = note.clone();
            thread::Builder::new().spawn(move || copy(&from, &to, |_| (), &*note))
        };
        self.relays = self.outputs.drain(..).map(start).collect::<io::Result<_>>()?;
        Ok(())
    }

    /// Waits for the last output, and fails if some was lost other than to a reader that left.
    /// What a reader has not taken by `deadline` is dropped.
    pub fn finish(&mut self, deadline: Option<Instant>) -> Result<()> {
        if let Some(deadline) = deadline {
            while Instant::now() < deadline && !self.relays.iter().all(JoinHandle::is_finished) {
                thread::sleep(Duration::from_millis(5));
            }
            self.relays.retain(JoinHandle::is_finished);
        }
        let endings: Vec<_> = self.relays.drain(..).flat_map(JoinHandle::join).collect();
        match endings.into_iter().filter_map(Result::err).find(|error| *error != Errno::PIPE) {
            Some(error) => Err(error).context(|| "cannot write the command's output"),
            None => Ok(()),
        }
    }

    /// Gives the sandbox's terminal the size of ours.
    pub fn resize(&self) {
        if let (Some((terminal, _)), Ok(size)) =
            (&self.terminal, termios::tcgetwinsize(io::stdin()))
        {
            let _ = termios::tcsetwinsize(terminal, size);
        }
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        for relay in self.relays.drain(..) {
            let _ = relay.join();
        }
        if let Some((_, usual)) = &self.terminal {
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, usual);
        }
    }
}

/// What is typed while this is a background job is the shell's.
fn await_turn(input: &OwnedFd) {
    if !input.is_terminal() {
        return;
    }
    loop {
        _ = retry_on_intr(|| poll(&mut [PollFd::new(input, PollFlags::IN)], None));
        if !is_in_background(input) {
            return;
        }
        thread::sleep(Duration::from_millis(100));
    }
}

/// `io::copy` would splice, which keeps the pipe locked while it waits for the other side.
fn copy(
    from: &OwnedFd,
    to: &OwnedFd,
    before_reading: fn(&OwnedFd),
    after_reading: impl Fn(&[u8]),
) -> Result<(), Errno> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        before_reading(from);
        let read = patiently(from, PollFlags::IN, || rustix::io::read(from, &mut buffer[..]));
        // A terminal ends with an error.
        let Ok(length @ 1..) = read else { return Ok(()) };
        let mut rest = &buffer[..length];
        after_reading(rest);
        while !rest.is_empty() {
            let written = patiently(to, PollFlags::OUT, || rustix::io::write(to, rest))?;
            rest = &rest[written..];
        }
    }
}

/// Whoever shares a stream may have made it non-blocking.
fn patiently(
    stream: &OwnedFd,
    ready: PollFlags,
    mut transfer: impl FnMut() -> Result<usize, Errno>,
) -> Result<usize, Errno> {
    loop {
        match retry_on_intr(&mut transfer) {
            Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(stream, ready)], None),
            other => return other,
        }
    }
}
