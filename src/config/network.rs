//! `network`: the hosts that a confined agent may reach.

use std::fmt::{self, Display};
use std::net::IpAddr;

use url::Host;

use super::document::Item;
use ctxfs_core::error::Result;

const DEFAULT_PORTS: [u16; 2] = [80, 443];

/// A host in its one normal spelling, and a port.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    /// `host` is written as in a URL.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self { host: parse_host(host)?, port })
    }

    pub fn at(address: IpAddr, port: u16) -> Self {
        match address {
            IpAddr::V4(address) => Self { host: Host::Ipv4(address), port },
            IpAddr::V6(address) => Self { host: Host::Ipv6(address), port },
        }
    }

    /// `None` if the host is a name.
    pub fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.address().map_or_else(|| self.host.to_string() == "localhost", |ip| ip.is_loopback())
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone)]
pub struct HostGrant {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone)]
enum Hosts {
    One(Host),
    /// The suffix starts with its dot.
    Below(String),
    Any,
}

impl HostGrant {
    pub(super) fn read(item: &Item) -> Result<Self> {
        Self::parse(item.string()?).ok_or_else(|| {
            item.error(
                "expected a host with no scheme or path, such as \"example.com\", \
                 \"*.example.com\", \"localhost:8080\", \"[::1]:8080\" or \"*\"",
            )
        })
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port != 0)?)),
            None => (text, None),
        };
        let hosts = match host.strip_prefix("*.") {
            Some(suffix) => match parse_host(suffix)? {
                Host::Domain(name) => Hosts::Below(format!(".{name}")),
                Host::Ipv4(_) | Host::Ipv6(_) => return None,
            },
            None if host == "*" => Hosts::Any,
            None => Hosts::One(parse_host(host)?),
        };
        Some(Self { hosts, port })
    }

    pub fn covers(&self, endpoint: &Endpoint) -> bool {
        let has_host = match (&self.hosts, &endpoint.host) {
            (Hosts::One(granted), host) => granted == host,
            (Hosts::Below(suffix), Host::Domain(name)) => name.ends_with(suffix),
            (Hosts::Below(_), _) => false,
            (Hosts::Any, _) => true,
        };
        let port = endpoint.port;
        has_host && self.port.map_or(DEFAULT_PORTS.contains(&port), |granted| granted == port)
    }

    /// The host, unless it has a wildcard.
    pub fn literal_host(&self) -> Option<&Host> {
        match &self.hosts {
            Hosts::One(host) => Some(host),
            Hosts::Below(_) | Hosts::Any => None,
        }
    }
}

impl Display for HostGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::One(host) => write!(f, "{host}"),
            Hosts::Below(suffix) => write!(f, "*{suffix}"),
            Hosts::Any => write!(f, "*"),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

fn parse_host(text: &str) -> Option<Host> {
    const MAX_NAME_BYTES: usize = 253;
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    Host::parse(text.strip_suffix('.').unwrap_or(text)).ok().filter(|host| match host {
        Host::Domain(name) => name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label),
        Host::Ipv4(_) | Host::Ipv6(_) => true,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_grant_covers_its_hosts_and_ports() {
        for (grant, host, port, covered) in [
            ("example.com", "Example.COM.", 443, true),
            ("example.com", "example.com", 80, true),
            ("example.com", "example.com", 22, false),
            ("example.com", "www.example.com", 443, false),
            ("example.com:22", "example.com", 22, true),
            ("example.com:22", "example.com", 443, false),
            ("*.example.com", "a.b.example.com", 443, true),
            ("*.example.com", "example.com", 443, false),
            ("*.example.com", "badexample.com", 443, false),
            ("bücher.example", "xn--bcher-kva.example", 443, true),
            ("127.0.0.1:81", "0x7f.1", 81, true),
            ("[::1]", "[0::1]", 80, true),
            ("*", "example.org", 443, true),
            ("*", "example.org", 25, false),
        ] {
            let endpoint = Endpoint::new(host, port).unwrap();
            let found = HostGrant::parse(grant).unwrap().covers(&endpoint);
            assert_eq!(found, covered, "{grant} and {endpoint}");
        }
    }

    #[test]
    fn a_network_grant_is_only_a_host() {
        for text in
            ["", "https://a.com", "a.com/b", "a.*.com", "*a.com", "a.com:0", "::1", "*.1.1", "u@a"]
        {
            assert!(HostGrant::parse(text).is_none(), "{text}");
        }
    }
}
