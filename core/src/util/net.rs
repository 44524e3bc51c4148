//! Facts about network addresses.

use std::net::IpAddr;

/// Whether a host's name or address, with no port, can only mean this machine.
pub fn is_loopback(host: &str) -> bool {
    host == "127.0.0.1"
        || host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}

/// Whether an address is on the internet, and not this machine's, a private network's or a reserved one.
#[cfg(feature = "fetch")]
#[cfg_attr(not(feature = "oauth"), allow(dead_code))]
pub(crate) fn is_public(address: IpAddr) -> bool {
    let embeds_public = |high: u16, low: u16| is_public(IpAddr::V4((u32::from(high) << 16 | u32::from(low)).into()));
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_reserved =
                matches!(v4.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            !(is_reserved || v4.is_private() || v4.is_loopback() || v4.is_link_local() || v4.is_documentation())
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 lead to an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embeds_public(high, low),
            [0x2001, ..0x200 | 0xdb8, ..] => false,
            [first, ..] => (0x2000..0x3fff).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(feature = "fetch")]
    #[test]
    fn only_addresses_on_the_internet_are_public() {
        let public = "1.1.1.1 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101";
        let private = "0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 169.254.0.1 172.16.0.1 192.0.0.1 192.168.0.1 198.18.0.1 \
            224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001::1 fd00::1 \
            fe80::1 ff02::1";
        for (addresses, expected) in [(public, true), (private, false)] {
            for address in addresses.split(' ') {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn loopback_is_known_in_each_spelling() {
        for host in ["localhost", "LocalHost", "127.0.0.1", "127.8.9.1", "::1", "[::1]", "::ffff:127.0.0.1"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["", "0.0.0.0", "::", "localhost.example", "127.0.0.1.example", "192.0.2.1"] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
