//! A connection to the daemon.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{PidfdFlags, pidfd_open};
use serde::de::DeserializeOwned;

use super::project::Project;
use super::{launch, progress};
use crate::daemon::protocol::{HistoryRequest, Request, with_socket};
use crate::error::{Context, Error, Result};

pub struct Client(pub BufReader<UnixStream>);

impl Client {
    /// `None` if no daemon is running.
    pub fn connect(project: &Project) -> Result<Option<Self>> {
        match with_socket(&project.data, |socket| UnixStream::connect(socket)) {
            Ok(stream) => Ok(Some(Self(BufReader::new(stream)))),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
            {
                Ok(None)
            }
            Err(error) => Err(error)
                .context(|| format!("cannot reach the daemon of {}", project.data.display())),
        }
    }

    /// Starts the daemon if need be. The connection is given back for whatever follows the answer.
    pub fn ask<T: DeserializeOwned>(project: &Project, request: &Request) -> Result<(T, Self)> {
        let ask = || Self::ask_quietly(project, request);
        long_work(request).map_or_else(ask, |doing| progress::during(doing, ask))
    }

    fn ask_quietly<T: DeserializeOwned>(project: &Project, request: &Request) -> Result<(T, Self)> {
        // A daemon that was just leaving has done nothing, so the next can be asked.
        for _ in 0..2 {
            let mut client = launch::connect_or_start(project)?;
            if let Some(answer) = client.exchange(request)? {
                return Ok((answer, client));
            }
        }
        Err(Error::io(format!(
            "the daemon ended without an answer; see {}",
            launch::log_path(project).display()
        )))
    }

    /// `None` if no daemon is running.
    pub fn ask_if_running<T: DeserializeOwned>(
        project: &Project,
        request: &Request,
    ) -> Result<Option<T>> {
        Self::connect(project)?.map_or(Ok(None), |mut client| client.exchange(request))
    }

    /// `None` if the daemon went away instead of answering.
    fn exchange<T: DeserializeOwned>(&mut self, request: &Request) -> Result<Option<T>> {
        let line = serde_json::to_string(request).map_err(io::Error::from)? + "\n";
        if self.0.get_mut().write_all(line.as_bytes()).is_err() {
            return Ok(None);
        }
        self.answer()
    }

    /// The next answer; `None` if the daemon went away instead.
    pub fn answer<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut line = String::new();
        if self.0.read_line(&mut line).is_err() || !line.ends_with('\n') {
            return Ok(None);
        }
        let strange =
            |_| Error::io("the running daemon is from another release of ctxfs; run `ctxfs stop`");
        serde_json::from_str::<Result<T>>(&line).map_err(strange)?.map(Some)
    }

    /// Waits for an answer to come, unless the reader of stdout leaves first.
    pub fn wait_while_wanted(&self) -> Result<()> {
        let stdout = io::stdout();
        let mut watched = [
            PollFd::new(self.0.get_ref(), PollFlags::IN),
            PollFd::new(&stdout, PollFlags::empty()),
        ];
        if self.0.buffer().is_empty() {
            retry_on_intr(|| poll(&mut watched, None))?;
        }
        if watched[1].revents().is_empty() { Ok(()) } else { Err(Error::plain(libc::EPIPE)) }
    }

    /// Returns when the daemon has closed its end.
    pub fn wait(&mut self) {
        let _ = io::copy(&mut self.0, &mut io::sink());
    }
}

/// What the daemon is doing, if its answer may take long.
fn long_work(request: &Request) -> Option<&'static str> {
    match request {
        Request::Mount(_)
        | Request::Run(_)
        | Request::Reload { .. }
        | Request::Browse { .. }
        | Request::Index { .. } => Some(progress::LOADING),
        Request::History(HistoryRequest::Verify { .. }) => Some("Verifying the history"),
        Request::History(HistoryRequest::Archive { .. }) => Some("Archiving the history"),
        Request::History(HistoryRequest::Redact { .. }) => Some("Redacting the history"),
        Request::Purge { .. } => Some("Purging"),
        _ => None,
    }
}

/// Says whether a daemon was running.
pub fn stop_daemon(project: &Project) -> Result<bool> {
    let Some(mut client) = Client::connect(project)? else { return Ok(false) };
    let peer = rustix::net::sockopt::socket_peercred(client.0.get_ref());
    let process = peer.and_then(|peer| pidfd_open(peer.pid, PidfdFlags::empty()));
    client.exchange::<()>(&Request::Stop)?;
    client.wait();
    // A process closes its descriptors a moment before it is gone.
    if let Ok(process) = process {
        poll(&mut [PollFd::new(&process, PollFlags::IN)], None)?;
    }
    Ok(true)
}
