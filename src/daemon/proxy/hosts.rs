//! The proxy of a confined MCP server. It has only granted hosts: no view, and no model.

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, Write};
use std::sync::Arc;

use http::Method;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::copy_bidirectional;
use tokio::net::TcpListener;

use super::message::{Refusal, Request, Response};
use super::upstream::Upstream;
use super::{PAUSE_AFTER_FAILED_ACCEPT, destination, dial, forward};
use ctxfs_config::{HostGrant, Network};
use ctxfs_core::secret::Secrets;

struct Hosts {
    grants: Vec<HostGrant>,
    upstream: Upstream,
}

/// Takes up the thread for as long as the process lives.
pub fn serve_hosts(
    listener: std::net::TcpListener,
    grants: Vec<HostGrant>,
    upstream: &Network,
) -> io::Result<()> {
    let hosts = Arc::new(Hosts { grants, upstream: Upstream::new(upstream) });
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            };
            let hosts = hosts.clone();
            let service = service_fn(move |request| {
                let hosts = hosts.clone();
                async move {
                    let answer = hosts.answer(request).await;
                    Ok::<_, Infallible>(
                        answer.unwrap_or_else(|no| no.response(&Secrets::default())),
                    )
                }
            });
            tokio::spawn(
                http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service)
                    .with_upgrades(),
            );
        }
    })
}

impl Hosts {
    async fn answer(&self, request: Request) -> Result<Response, Refusal> {
        let is_tunnel = request.method() == Method::CONNECT;
        let endpoint = destination(request.uri(), is_tunnel)?;
        let endpoint = endpoint.ok_or_else(|| Refusal::forbidden("the request names no host"))?;
        let mut far =
            dial::open(&self.grants, &self.upstream, &endpoint).await.inspect_err(|_| {
                // Into the server's log.
                _ = writeln!(
                    io::stderr(),
                    "ctxfs: {endpoint} is not in `sandbox.network`, or did not answer"
                );
            })?;
        if !is_tunnel {
            return forward::forward(request, far, |_: &[u8]| {}, pending()).await;
        }
        let near = hyper::upgrade::on(request);
        tokio::spawn(async move {
            copy_bidirectional(&mut TokioIo::new(near.await.ok()?), &mut far).await.ok()
        });
        Ok(Response::default())
    }
}
