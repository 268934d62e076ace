//! The names under which the server answers.

use std::net::{IpAddr, SocketAddr};

use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};
use url::{Host, Url};

use super::Peer;
use ctxfs_core::error::{Error, Result};

pub struct Site {
    /// Where people reach it.
    pub url: Url,
    /// What it speaks itself.
    scheme: &'static str,
    port: u16,
}

impl Site {
    pub fn new(address: SocketAddr, url: Option<Url>, has_tls: bool) -> Result<Self> {
        let scheme = if has_tls { "https" } else { "http" };
        let own = || {
            Url::parse(&format!("{scheme}://{address}"))
                .map_err(|_| Error::invalid("give --url too"))
        };
        Ok(Self { url: url.map_or_else(own, Ok)?, scheme, port: address.port() })
    }

    pub fn is_local(url: &Url) -> bool {
        let is_named =
            url.domain().is_some_and(|name| name == "localhost" || name.ends_with(".localhost"));
        is_named || ip(url).is_some_and(|ip| ip.is_loopback())
    }

    /// Over HTTPS, the prefix keeps a neighbouring host from setting it. Cookies know no ports.
    pub fn cookie_name(&self) -> String {
        format!("{}ctxfs-{}", if self.is_secure() { "__Host-" } else { "" }, self.port)
    }

    pub fn is_secure(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// Any other name could be one that a stranger has pointed at this address. The port is free,
    /// since a tunnel changes it.
    pub(super) fn check(&self, headers: &HeaderMap, peer: Peer) -> Result<(), String> {
        let host = headers
            .get(HOST)
            .and_then(|host| host.to_str().ok())
            .filter(|host| !host.contains(['@', '/', '\\', '#', '?']));
        let asked = host.and_then(|host| Url::parse(&format!("{}://{host}", self.scheme)).ok());
        let is_ours = |url: &Url| {
            url.host() == self.url.host() || Self::is_local(url) || ip(url) == Some(peer.local)
        };
        let asked = asked
            .filter(is_ours)
            .ok_or("this server does not answer to that Host; its --url says what it does")?;
        let is_own = |origin: &[u8]| {
            [&asked, &self.url]
                .iter()
                .any(|url| url.origin().ascii_serialization().as_bytes() == origin)
        };
        if !headers.get_all(ORIGIN).iter().all(|origin| is_own(origin.as_bytes())) {
            return Err("this server takes no request from another origin".into());
        }
        Ok(())
    }
}

fn ip(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.to_canonical()),
        Host::Domain(_) => None,
    }
}
