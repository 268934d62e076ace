//! Takes over a sandbox's listening socket, and serves the run's proxy on it.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use tokio::net::TcpListener;

use crate::proxy::Proxy;

/// The socket belongs to the sandbox's network, while what the proxy opens belongs to the host's.
pub fn serve(proxy: Arc<Proxy>, socket: OwnedFd) -> io::Result<()> {
    let listener = std::net::TcpListener::from(socket);
    listener.set_nonblocking(true)?;
    tokio::spawn(proxy.serve(TcpListener::from_std(listener)?));
    Ok(())
}
