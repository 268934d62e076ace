//! Where a URL leads, and how much of it may be shown.

use std::net::IpAddr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Host, Url};

const ALL_BUT_UNRESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Whether it is sure to be this machine, and so may be trusted as such.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether a remote server at `from` would send us to this machine, in any spelling of it.
/// Names are not resolved.
pub fn leads_to_this_machine(from: &Url, to: &Url) -> bool {
    let is_own = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    let is_home = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(address)) => is_own(address.into()),
        Some(Host::Ipv6(address)) => is_own(address.to_canonical()),
        None => false,
    };
    is_home(to) && !is_home(from)
}

pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// Without its user, password and query, any of which may be a key.
pub fn without_secrets(url: &Url) -> String {
    origin(url) + url.path()
}

/// Percent-encodes all that could mean something in a URL.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, ALL_BUT_UNRESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_this_machine_is_home() {
        let url = |host: &str| Url::parse(&format!("https://{host}/")).unwrap();
        for host in ["localhost.", "a.localhost", "127.1", "0.0.0.0", "[::]", "[::ffff:127.0.0.1]"]
        {
            assert!(leads_to_this_machine(&url("api.test"), &url(host)), "{host}");
            assert!(!leads_to_this_machine(&url(host), &url("localhost")), "{host}");
        }
        assert!(!leads_to_this_machine(&url("api.test"), &url("localhost.test")));
    }
}
