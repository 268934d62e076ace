//! Which addresses a wildcard may lead to: only those of the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub const LOCAL: &str = "local";
const PRIVATE: &str = "private";
const LINK_LOCAL: &str = "link-local";
const RESERVED: &str = "reserved";

/// From IANA's registry of special-purpose addresses, as networks and prefix lengths.
const SPECIAL_V4: [([u8; 4], u32, &str); 15] = [
    ([0, 0, 0, 0], 8, LOCAL),
    ([10, 0, 0, 0], 8, PRIVATE),
    ([100, 64, 0, 0], 10, PRIVATE),
    ([127, 0, 0, 0], 8, LOCAL),
    // Azure serves each machine's own configuration at this public address.
    ([168, 63, 129, 16], 32, PRIVATE),
    ([169, 254, 0, 0], 16, LINK_LOCAL),
    ([172, 16, 0, 0], 12, PRIVATE),
    ([192, 0, 0, 0], 24, RESERVED),
    ([192, 0, 2, 0], 24, RESERVED),
    ([192, 88, 99, 0], 24, RESERVED),
    ([192, 168, 0, 0], 16, PRIVATE),
    ([198, 18, 0, 0], 15, RESERVED),
    ([198, 51, 100, 0], 24, RESERVED),
    ([203, 0, 113, 0], 24, RESERVED),
    ([224, 0, 0, 0], 3, RESERVED),
];

/// What kind of address it is, or `None` for a public one.
pub fn special_kind(address: IpAddr) -> Option<&'static str> {
    match address {
        IpAddr::V4(address) => special_v4(address),
        IpAddr::V6(address) => special_v6(address),
    }
}

fn special_v4(address: Ipv4Addr) -> Option<&'static str> {
    SPECIAL_V4.into_iter().find_map(|(network, length, kind)| {
        ((address.to_bits() ^ u32::from_be_bytes(network)).leading_zeros() >= length)
            .then_some(kind)
    })
}

fn special_v6(address: Ipv6Addr) -> Option<&'static str> {
    let [.., a, b, c, d] = address.octets();
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0 | 1] => Some(LOCAL),
        [0, 0, 0, 0, 0, 0xffff, ..] => Some("mapped"),
        // NAT64, by which a machine with only IPv6 reaches the rest.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => special_v4(Ipv4Addr::new(a, b, c, d)),
        [0xfc00..=0xfdff, ..] => Some(PRIVATE),
        [0xfe80..=0xfebf, ..] => Some(LINK_LOCAL),
        // Teredo and other protocols, documentation, and 6to4.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] | [0x2002, ..] => Some(RESERVED),
        [0x2000..=0x3fff, ..] => None,
        _ => Some(RESERVED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_are_not_special() {
        for (kind, addresses) in [
            (None, "1.1.1.1 9.255.255.255 11.0.0.0 100.128.0.0 172.15.255.255 172.32.0.0"),
            (None, "223.255.255.255 2606:4700::1111 2001:4860::1 64:ff9b::1.1.1.1"),
            (Some(LOCAL), "0.0.0.0 127.0.0.1 127.255.255.254 :: ::1 64:ff9b::127.0.0.1"),
            (Some(PRIVATE), "10.0.0.1 100.64.0.0 172.31.255.255 192.168.1.1 fc00::1 fd12::1"),
            (Some(LINK_LOCAL), "169.254.0.1 169.254.255.255 fe80::1"),
            (Some("mapped"), "::ffff:127.0.0.1 ::ffff:1.1.1.1"),
            (Some(RESERVED), "192.0.0.1 198.19.0.1 224.0.0.1 255.255.255.255 ::10.0.0.1"),
            (Some(RESERVED), "2001::1 2001:db8::1 2002:7f00:1:: 64:ff9b:1::1 fec0::1 ff02::1"),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(special_kind(address.parse().unwrap()), kind, "{address}");
            }
        }
    }
}
