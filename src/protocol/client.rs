//! Sends requests to a project's daemon, and starts it if need be.

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::socket_peercred;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::connection::{Connection, Exchange};
use super::launch;
use super::project::Project;
use super::reporter::Reporter;
use super::requests::Request;
use super::wire::{Opening, with_socket};
use ctxfs_core::error::{Cause, Context, Error, Result};

/// How long to wait for another daemon to finish starting or leaving.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Client {
    pub project: Project,
    pub reporter: Arc<dyn Reporter>,
}

impl Client {
    pub fn request<R: Request>(&self, request: R) -> Result<R::Reply> {
        Ok(self.open(request)?.0)
    }

    /// Also gives the connection, for whatever follows the reply.
    pub fn open<R: Request>(&self, request: R) -> Result<(R::Reply, Connection<R>)> {
        match R::ACTIVITY {
            Some(activity) => self.reporter.during(activity, || self.open_quietly(request)),
            None => self.open_quietly(request),
        }
    }

    fn open_quietly<R: Request>(&self, request: R) -> Result<(R::Reply, Connection<R>)> {
        let opening = Opening::of(request);
        for _ in 0..2 {
            let mut connection = Connection::new(self.connect_or_start()?);
            match connection.exchange(&opening)? {
                Exchange::Replied(reply) => return Ok((reply, connection)),
                // A daemon that was just leaving has done nothing, so the next can be asked.
                Exchange::Unread => {}
                // Asking the next would undo a `ctxfs stop`, and might do the work twice.
                Exchange::Unanswered => break,
            }
        }
        let log = self.project.log_path();
        Err(Error::io(format!("the daemon ended without an answer; see {}", log.display())))
    }

    /// `None` if no daemon is running.
    pub fn request_if_running<R: Request>(&self, request: R) -> Result<Option<R::Reply>> {
        let Some(stream) = self.connect()? else { return Ok(None) };
        Ok(match Connection::<R>::new(stream).exchange(&Opening::of(request))? {
            Exchange::Replied(reply) => Some(reply),
            Exchange::Unread | Exchange::Unanswered => None,
        })
    }

    /// It is the socket's, so it is known even of a daemon that is silent.
    pub fn daemon_pid(&self) -> Result<Option<Pid>> {
        self.connect()?.map(|stream| Ok(socket_peercred(&stream)?.pid)).transpose()
    }

    /// Returns once the daemon, of whatever release, is gone. Says whether one was running.
    pub fn stop_daemon(&self) -> Result<bool> {
        let Some(stream) = self.connect()? else { return Ok(false) };
        let peer = socket_peercred(&stream);
        let process = peer.and_then(|peer| pidfd_open(peer.pid, PidfdFlags::empty()));
        let mut connection = Connection::<()>::new(stream);
        connection.exchange::<()>(&Opening::Stop)?;
        connection.wait_for_close();
        // A process closes its descriptors a moment before it is gone.
        if let Ok(process) = process {
            poll(&mut [PollFd::new(&process, PollFlags::IN)], None)?;
        }
        Ok(true)
    }

    /// `None` if no daemon is running.
    fn connect(&self) -> Result<Option<UnixStream>> {
        let data = &self.project.data;
        match with_socket(data, |socket| UnixStream::connect(socket)) {
            Ok(stream) => Ok(Some(stream)),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
            {
                Ok(None)
            }
            Err(error) => {
                Err(error).context(|| format!("cannot reach the daemon of {}", data.display()))
            }
        }
    }

    fn connect_or_start(&self) -> Result<UnixStream> {
        let began = Instant::now();
        loop {
            if let Some(stream) = self.connect()? {
                return Ok(stream);
            }
            match launch::start(&self.project, &*self.reporter) {
                Err(error)
                    if error.is(Cause::DataFolderLocked) && began.elapsed() < LOCK_TIMEOUT =>
                {
                    thread::sleep(Duration::from_millis(20));
                }
                started => started?,
            }
        }
    }
}
