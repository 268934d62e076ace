//! The daemon's end of a connection. What can be sent and received on it depends on its request.

use std::marker::PhantomData;
use std::os::fd::OwnedFd;

use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;

use crate::service::Items;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::os::descriptors;
use ctxfs_protocol::{Duplex, Opening, Request, Streaming, encode, other_release};

const MAX_MESSAGE_BYTES: u64 = 16 << 20;

/// `R` is `()` until the request is known.
pub struct Connection<R = ()> {
    stream: BufReader<UnixStream>,
    /// What has been read of a message, so that waiting for one can be cancelled.
    line: Vec<u8>,
    request: PhantomData<fn(R)>,
}

impl Connection {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream: BufReader::new(stream), line: Vec::new(), request: PhantomData }
    }

    pub async fn opening(&mut self) -> Result<Opening> {
        self.read_message().await
    }

    /// For an opening that holds no request.
    pub async fn reply_to_opening(&mut self, reply: Result<()>) -> Result<()> {
        self.write_message(reply).await
    }

    pub fn typed<R: Request>(self) -> Connection<R> {
        Connection { stream: self.stream, line: self.line, request: PhantomData }
    }

    /// Serves a request that has one reply.
    pub async fn answer<S, R: Request, F: Future<Output = Result<R::Reply>>>(
        self,
        service: S,
        request: R,
        handler: impl FnOnce(S, R) -> F,
    ) -> Result<()> {
        self.typed::<R>().reply(handler(service, request).await).await
    }

    /// Serves a stream until it ends or fails, or the client leaves.
    pub async fn stream<S, R: Streaming<Reply = ()>, F: Future<Output = Result<Items<R::Item>>>>(
        self,
        service: S,
        request: R,
        handler: impl FnOnce(S, R) -> F,
    ) -> Result<()> {
        let mut client = self.typed::<R>();
        let mut items = match handler(service, request).await {
            Ok(items) => items,
            Err(error) => return client.reply(Err(error)).await,
        };
        client.reply(Ok(())).await?;
        loop {
            let item = tokio::select! {
                item = items.next() => item.transpose(),
                () = client.closed() => return Ok(()),
            };
            let is_last = !matches!(item, Ok(Some(_)));
            client.write_message(item).await?;
            if is_last {
                return Ok(());
            }
        }
    }
}

impl<R> Connection<R> {
    /// Returns when the client has closed its end.
    pub async fn closed(&mut self) {
        while self.stream.read_u8().await.is_ok() {}
    }

    pub async fn descriptor(&self) -> Result<OwnedFd> {
        let socket = self.stream.get_ref();
        let passed = socket.async_io(Interest::READABLE, || descriptors::receive(socket)).await;
        passed?.pop().ok_or(Error::plain(libc::EBADF))
    }

    /// For bytes that follow a message.
    pub async fn read_bytes(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.stream.read_exact(&mut bytes).await?;
        Ok(bytes)
    }

    /// For a request that goes on in the call channel's frames.
    pub fn into_channel(self) -> BufReader<UnixStream> {
        self.stream
    }

    async fn read_message<T: DeserializeOwned>(&mut self) -> Result<T> {
        (&mut self.stream).take(MAX_MESSAGE_BYTES).read_until(b'\n', &mut self.line).await?;
        serde_json::from_slice(&std::mem::take(&mut self.line)).map_err(|_| other_release())
    }

    async fn write_message(&mut self, message: Result<impl Serialize>) -> Result<()> {
        let line = encode(&message)?;
        Ok(self.stream.write_all(&line).await?)
    }
}

impl<R: Request> Connection<R> {
    pub async fn reply(&mut self, reply: Result<R::Reply>) -> Result<()> {
        self.write_message(reply).await
    }
}

impl<R: Duplex> Connection<R> {
    pub async fn send(&mut self, item: Result<R::Item>) -> Result<()> {
        self.write_message(item.map(Some)).await
    }

    /// It can be cancelled without loss.
    pub async fn receive(&mut self) -> Result<R::Input> {
        self.read_message().await
    }
}
