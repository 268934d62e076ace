//! From a host's name to an open connection: the grant, the address rule and the record.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use http::Method;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

use super::address::{LOCAL, special_kind};
use super::message::Refusal;
use super::upstream::Upstream;
use super::{Proxy, connect_record};
use ctxfs_config::{Endpoint, HostGrant};
use ctxfs_core::record::Connect;

const TIMEOUT: Duration = Duration::from_secs(15);
/// How long an address has before the next is tried as well (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

const GRANT_CHECK_INTERVAL: Duration = Duration::from_millis(500);

impl Proxy {
    /// Returns once a reload has taken the endpoint's grant away, or the guard bars it.
    pub(super) async fn revoked(self: Arc<Self>, endpoint: Endpoint) {
        let mut marks = self.view.observer.provenance.news();
        while is_covered(self.config().host_grants(self.view.agent()), &endpoint)
            && !self.is_barred_now(&endpoint)
        {
            _ = timeout(GRANT_CHECK_INTERVAL, marks.changed()).await;
        }
    }

    pub(super) async fn dial(
        self: &Arc<Self>,
        endpoint: Endpoint,
        method: &Method,
    ) -> Result<TcpStream, Refusal> {
        let proxy = self.clone();
        let record = connect_record(&endpoint, method);
        let turn = self.dials.clone().acquire_owned().await;
        // A task of its own, so that an agent cannot escape the record by hanging up.
        let task = tokio::spawn(async move {
            let _turn = turn;
            let opened = match proxy.view.run_state.replay {
                Some(_) => {
                    Err(Refusal::forbidden(format!("{endpoint} is out of reach in a replay")))
                }
                None => proxy.open_guarded(&endpoint).await,
            };
            let record = match &opened {
                Ok(stream) => {
                    let _ = stream.set_nodelay(true);
                    let peer = stream.peer_addr().ok().map(|peer| peer.ip().to_string());
                    Connect { allowed: true, address: peer, ..record }
                }
                Err(refusal) => refusal.noted_in(record),
            };
            proxy.record(record).await?;
            opened
        });
        task.await.map_err(|error| Refusal::unreachable(error.to_string()))?
    }

    async fn open_guarded(self: &Arc<Self>, endpoint: &Endpoint) -> Result<TcpStream, Refusal> {
        self.pass_guard(endpoint).await?;
        let config = self.config();
        let stream = open(config.host_grants(self.view.agent()), &self.upstream, endpoint).await?;
        let (proxy, endpoint) = (self.clone(), endpoint.clone());
        let marked = self.view.shares.store.run(move || {
            proxy.mark_for(&endpoint);
            Ok(stream)
        });
        marked.await.map_err(|error| Refusal::unreachable(error.to_string()))
    }
}

pub(super) async fn open(
    grants: &[HostGrant],
    upstream: &Upstream,
    endpoint: &Endpoint,
) -> Result<TcpStream, Refusal> {
    let late = |_| Err(Refusal::unreachable(format!("{endpoint} did not answer in time")));
    timeout(TIMEOUT, open_if_granted(grants, upstream, endpoint)).await.unwrap_or_else(late)
}

async fn open_if_granted(
    grants: &[HostGrant],
    upstream: &Upstream,
    endpoint: &Endpoint,
) -> Result<TcpStream, Refusal> {
    // Before any look-up, since a name alone can carry data out.
    if !is_covered(grants, endpoint) {
        return Err(Refusal::forbidden(format!(
            "{endpoint} is not granted; the operator can add it to `network`"
        )));
    }
    let failed = |error| Refusal::unreachable(format!("cannot reach {endpoint}: {error}"));
    let upstream = upstream.for_endpoint(endpoint);
    if let Some(upstream) = upstream.as_ref().filter(|_| is_literal(grants, endpoint)) {
        return upstream.tunnel(endpoint).await.map_err(failed);
    }
    let addresses = resolve(endpoint).await.map_err(failed)?;
    let kind = |address| special_kind(address).or_else(|| is_own(address).then_some(LOCAL));
    check_addresses(grants, endpoint, &addresses, kind)?;
    let opened = match upstream {
        Some(upstream) => upstream.tunnel(&Endpoint::at(addresses[0], endpoint.port)).await,
        None => connect(&addresses, endpoint.port).await,
    };
    opened.map_err(failed)
}

pub(super) fn is_covered(grants: &[HostGrant], endpoint: &Endpoint) -> bool {
    grants.iter().any(|grant| grant.covers(endpoint))
}

pub(super) fn is_literal(grants: &[HostGrant], endpoint: &Endpoint) -> bool {
    grants.iter().any(|grant| grant.literal_host().is_some() && grant.covers(endpoint))
}

/// A special address needs a grant without a wildcard: of the name, or of the address itself.
fn check_addresses(
    grants: &[HostGrant],
    endpoint: &Endpoint,
    addresses: &[IpAddr],
    special_kind: impl Fn(IpAddr) -> Option<&'static str>,
) -> Result<(), Refusal> {
    let is_granted = |address| {
        is_literal(grants, endpoint) || is_literal(grants, &Endpoint::at(address, endpoint.port))
    };
    match addresses.iter().copied().filter(|ip| !is_granted(*ip)).find_map(special_kind) {
        None => Ok(()),
        Some(kind) => Err(Refusal::forbidden(format!(
            "{endpoint} leads to a {kind} address, which no wildcard grants; \
             the operator can add it to `network` by name"
        ))),
    }
}

/// Whether this machine has the address, as it may have a public one. Nothing is sent.
fn is_own(address: IpAddr) -> bool {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let source = UdpSocket::bind((any, 0)).and_then(|socket| {
        socket.connect((address, 1))?;
        socket.local_addr()
    });
    source.is_ok_and(|source| source.ip() == address)
}

/// Gives at least one address.
async fn resolve(endpoint: &Endpoint) -> io::Result<Vec<IpAddr>> {
    let found: Vec<_> = lookup_host(endpoint.to_string()).await?.map(|found| found.ip()).collect();
    if found.is_empty() { Err(io::Error::other("it has no address")) } else { Ok(found) }
}

async fn connect(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let mut attempts = Vec::new();
    for (place, &address) in (0..).zip(addresses) {
        attempts.push(Box::pin(connect_after(HEAD_START * place, SocketAddr::new(address, port))));
    }
    Ok(select_ok(attempts).await?.0)
}

async fn connect_after(delay: Duration, address: SocketAddr) -> io::Result<TcpStream> {
    sleep(delay).await;
    TcpStream::connect(address).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_special_address_needs_a_literal_grant() {
        for (grants, host, addresses, allowed) in [
            ("*.example.com", "a.example.com", "1.1.1.1", true),
            ("*.example.com", "a.example.com", "10.0.0.1", false),
            ("*.example.com", "a.example.com", "1.1.1.1 ::1", false),
            ("*.example.com 10.0.0.1", "a.example.com", "10.0.0.1", true),
            ("*.example.com 10.0.0.1:22", "a.example.com", "10.0.0.1", false),
            ("*.example.com a.example.com:22", "a.example.com", "10.0.0.1", false),
            ("a.example.com", "a.example.com", "10.0.0.1", true),
            ("*", "127.0.0.1", "127.0.0.1", false),
        ] {
            let granted: Vec<_> = grants.split(' ').map(|g| HostGrant::parse(g).unwrap()).collect();
            let found: Vec<_> = addresses.split(' ').map(|ip| ip.parse().unwrap()).collect();
            let endpoint = Endpoint::new(host, 443).unwrap();
            let checked = check_addresses(&granted, &endpoint, &found, special_kind);
            assert_eq!(checked.is_ok(), allowed, "{grants}: {host} at {addresses}");
        }
    }
}
