//! Takes over a sandbox's listening socket, and serves the run's proxy on it.

use std::io;
use std::sync::Arc;

use tokio::io::Interest;
use tokio::net::{TcpListener, UnixStream};

use crate::descriptors;
use crate::proxy::Proxy;

/// The socket belongs to the sandbox's network, while what the proxy opens belongs to the host's.
pub async fn serve(proxy: Arc<Proxy>, from: &UnixStream) -> io::Result<()> {
    let mut passed = from.async_io(Interest::READABLE, || descriptors::receive(from)).await?;
    let socket = passed.pop().ok_or_else(|| io::Error::other("no socket came for the proxy"))?;
    let listener = std::net::TcpListener::from(socket);
    listener.set_nonblocking(true)?;
    tokio::spawn(proxy.serve(TcpListener::from_std(listener)?));
    Ok(())
}
