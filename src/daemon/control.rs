//! One conversation on the control socket.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;

use super::Daemon;
use super::protocol::Request;
use crate::descriptors;
use crate::error::{Error, Result};

const MAX_REQUEST_BYTES: u64 = 16 << 20;

pub struct Client(pub BufReader<UnixStream>);

impl Client {
    /// `line` keeps what has been read so far, if this is cancelled.
    pub async fn message<T: DeserializeOwned>(&mut self, line: &mut Vec<u8>) -> Result<T> {
        (&mut self.0).take(MAX_REQUEST_BYTES).read_until(b'\n', line).await?;
        serde_json::from_slice(&std::mem::take(line)).map_err(|_| {
            Error::invalid(
                "the running daemon is from another release of ctxfs; \
                 run `ctxfs stop` and try again",
            )
        })
    }

    pub async fn descriptor(&self) -> Result<OwnedFd> {
        let socket = self.0.get_ref();
        let passed = socket.async_io(Interest::READABLE, || descriptors::receive(socket)).await;
        passed?.pop().ok_or(Error::plain(libc::EBADF))
    }

    pub async fn answer(&mut self, answer: Result<impl Serialize>) -> Result<()> {
        let mut line = serde_json::to_vec(&answer).map_err(|error| Error::io(error.to_string()))?;
        line.push(b'\n');
        Ok(self.0.write_all(&line).await?)
    }

    pub async fn refuse(&mut self, error: Error) -> Result<()> {
        self.answer(Err::<(), _>(error)).await
    }

    /// Returns when the client has closed its end.
    pub async fn left(&mut self) {
        while self.0.read_u8().await.is_ok() {}
    }
}

impl Daemon {
    /// Fails only if the client leaves early.
    pub(super) async fn serve(self: Arc<Self>, stream: UnixStream) -> Result<()> {
        let _busy = self.life.busy();
        let mut client = Client(BufReader::new(stream));
        self.forget_detached();
        match client.message(&mut Vec::new()).await {
            Err(error) => client.refuse(error).await,
            Ok(Request::Status) => client.answer(Ok(self.status())).await,
            Ok(Request::History(request)) => self.history(request, client).await,
            Ok(Request::Approvals) => client.answer(self.services.store.waiting()).await,
            Ok(Request::Decide { id, decision }) => client.answer(self.decide(id, &decision)).await,
            Ok(Request::SignedIn { source }) => {
                self.retry(&source).await;
                client.answer(Ok(())).await
            }
            Ok(Request::Purge { setup, agent, path }) => {
                client.answer(self.purge(setup, &agent, Path::new(&path)).await).await
            }
            Ok(Request::Present { run }) => self.present_lines(&run, client).await,
            Ok(Request::Index { setup }) => self.serve_index(setup, client).await,
            Ok(Request::Stop) => {
                let answered = client.answer(Ok(())).await;
                self.life.stop.cancel();
                client.left().await;
                answered
            }
            Ok(Request::Mount(request)) => self.serve_mount(request, client).await,
            Ok(Request::Run(request)) => self.serve_run(request, client).await,
            Ok(Request::Reload { setup }) => client.answer(self.reload(setup).await).await,
            Ok(Request::Unmount { point }) => {
                client.answer(self.unmount_at(Path::new(&point)).await).await
            }
            Ok(Request::Browse { setup, agent, path, what }) => {
                self.browse(setup, &agent, Path::new(&path), what, client).await
            }
        }
    }
}
