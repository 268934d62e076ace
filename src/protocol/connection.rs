//! The client's end of a connection. What can be sent and received on it depends on its request.

use std::io::{self, BufRead, BufReader, Write};
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use serde::de::DeserializeOwned;

use super::requests::{
    CallAction, Duplex, FinishedLine, PresentLines, Presented, ReadFile, RunEvent, RunUpdate,
    StartRun, Streaming,
};
use super::wire::{Opening, encode, other_release};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::os::descriptors;
use ctxfs_core::run::{Conclusion, RunSummary, Stop};
use ctxfs_runner::frame;

pub struct Connection<R> {
    stream: BufReader<UnixStream>,
    request: PhantomData<fn(R)>,
}

/// What became of a connection's first message.
pub(super) enum Exchange<T> {
    Replied(T),
    /// The daemon left without reading it.
    Unread,
    /// The daemon read it, and was stopped or died.
    Unanswered,
}

impl<R> Connection<R> {
    pub(super) fn new(stream: UnixStream) -> Self {
        Self { stream: BufReader::new(stream), request: PhantomData }
    }

    pub(super) fn exchange<T: DeserializeOwned>(
        &mut self,
        opening: &Opening,
    ) -> Result<Exchange<T>> {
        if self.stream.get_mut().write_all(&encode(opening)?).is_err() || self.is_reset() {
            return Ok(Exchange::Unread);
        }
        Ok(self.receive()?.map_or(Exchange::Unanswered, Exchange::Replied))
    }

    /// Waits for the reply. The kernel resets a connection that is closed with a message unread.
    fn is_reset(&mut self) -> bool {
        self.stream.fill_buf().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionReset)
    }

    /// `None` if the daemon went away.
    fn receive<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut line = String::new();
        if self.stream.read_line(&mut line).is_err() || !line.ends_with('\n') {
            return Ok(None);
        }
        serde_json::from_str::<Result<T>>(&line).map_err(|_| other_release())?.map(Some)
    }

    /// Returns when the daemon has closed its end.
    pub fn wait_for_close(&mut self) {
        let _ = io::copy(&mut self.stream, &mut io::sink());
    }
}

impl<R: Streaming> Connection<R> {
    /// `None` at the stream's end. A stream that breaks off is an error.
    pub fn next_item(&mut self) -> Result<Option<R::Item>> {
        self.receive()?.ok_or_else(disconnected::<R>)
    }

    /// Whether an item has arrived that polling the descriptor would not show.
    pub fn has_buffered_item(&self) -> bool {
        !self.stream.buffer().is_empty()
    }

    /// Fails with `EPIPE` if the reader of `output` leaves before an item comes.
    pub fn wait_for_item(&self, output: impl AsFd) -> Result<()> {
        let mut watched =
            [PollFd::new(self, PollFlags::IN), PollFd::new(&output, PollFlags::empty())];
        if !self.has_buffered_item() {
            retry_on_intr(|| poll(&mut watched, None))?;
        }
        if watched[1].revents().is_empty() { Ok(()) } else { Err(Error::plain(libc::EPIPE)) }
    }

    /// For where the stream must go on.
    pub fn expect_item(&mut self) -> Result<R::Item> {
        self.next_item()?.ok_or_else(disconnected::<R>)
    }
}

impl<R> AsFd for Connection<R> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.get_ref().as_fd()
    }
}

fn send<R: Duplex>(mut stream: &UnixStream, input: &R::Input) -> Result<()> {
    stream.write_all(&encode(input)?).map_err(|_| disconnected::<R>())
}

fn disconnected<R: Streaming>() -> Error {
    Error::io(R::DISCONNECTED)
}

impl Connection<ReadFile> {
    /// `None` at the file's end.
    pub fn next_chunk(&mut self) -> Result<Option<Vec<u8>>> {
        match frame::read(&mut self.stream).context(|| "the daemon went away")? {
            (frame::Kind::Stdout, data) => Ok(Some(data)),
            (frame::Kind::End, _) => Ok(None),
            (_, why) => Err(Error::io(String::from_utf8_lossy(&why))),
        }
    }
}

impl Connection<CallAction> {
    /// It now speaks as a mount's call channel does.
    pub fn into_channel(self) -> UnixStream {
        self.stream.into_inner()
    }
}

impl Connection<PresentLines> {
    /// `output` is the line's stdout and stderr, of the lengths that `line` states.
    pub fn present(&mut self, line: &FinishedLine, output: &[Vec<u8>; 2]) -> Result<Presented> {
        send::<PresentLines>(self.stream.get_ref(), line)?;
        for bytes in output {
            self.stream.get_mut().write_all(bytes).map_err(|_| disconnected::<PresentLines>())?;
        }
        self.expect_item()
    }
}

/// The steps of a run, in their order.
impl Connection<StartRun> {
    /// Returns once the daemon serves the view on this FUSE connection.
    pub fn serve_view(&mut self, device: BorrowedFd) -> Result<()> {
        self.pass(device)?;
        let RunUpdate::Mounted = self.expect_item()? else { return Err(other_release()) };
        Ok(())
    }

    /// On these the daemon judges each program, stops the command, hears its output, and serves
    /// the proxy.
    pub fn pass_sockets(
        &self,
        programs: BorrowedFd,
        brake: BorrowedFd,
        output: BorrowedFd,
        proxy: Option<BorrowedFd>,
    ) -> Result<()> {
        [programs, brake, output].into_iter().chain(proxy).try_for_each(|socket| self.pass(socket))
    }

    /// While the command runs, the daemon sends nothing else, unless it is itself stopping.
    pub fn receive_stop(&mut self) -> Result<Stop> {
        match self.expect_item()? {
            RunUpdate::Stop(stop) => Ok(stop),
            _ => Err(disconnected::<StartRun>()),
        }
    }

    /// Returns once the view is closed, with any order to stop that crossed this message.
    pub fn report_exit(&mut self, exit: u8) -> Result<Option<Stop>> {
        send::<StartRun>(self.stream.get_ref(), &RunEvent::Exited(exit))?;
        let mut stop = None;
        while let RunUpdate::Stop(late) = self.expect_item()? {
            stop = Some(late);
        }
        Ok(stop)
    }

    pub fn conclude(mut self, report: RunSummary) -> Result<Conclusion> {
        send::<StartRun>(self.stream.get_ref(), &RunEvent::Report(report))?;
        let RunUpdate::Concluded(end) = self.expect_item()? else { return Err(other_release()) };
        Ok(end)
    }

    fn pass(&self, descriptor: BorrowedFd) -> Result<()> {
        descriptors::send(self, &[descriptor]).map_err(|_| disconnected::<StartRun>())
    }
}
