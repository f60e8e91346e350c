//! The check of which addresses a granted name may resolve to.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::net::lookup_host;

/// Resolves names, and refuses one that leads anywhere but the public internet. The connection
/// goes to the very addresses that were checked.
pub(super) struct PublicOnly;

/// The error with which [`PublicOnly`] refuses a name.
#[derive(Debug)]
pub(super) struct PrivateAddress;

impl Display for PrivateAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name resolves to a private address")
    }
}

impl std::error::Error for PrivateAddress {}

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<_> = lookup_host((name.as_str(), 0)).await?.collect();
            if !addresses.iter().all(|address| is_public(address.ip())) {
                return Err(PrivateAddress.into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    match address.octets() {
        // This network.
        [0, ..] => false,
        // Carrier-grade NAT.
        [100, 64..=127, ..] => false,
        // Protocol assignments.
        [192, 0, 0, _] => false,
        // Benchmarking.
        [198, 18..=19, ..] => false,
        // Multicast and reserved.
        [224..=255, ..] => false,
        _ => {
            !(address.is_loopback()
                || address.is_private()
                || address.is_link_local()
                || address.is_documentation())
        }
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
        }
        // Teredo and documentation.
        [0x2001, 0 | 0xdb8, ..] => false,
        // Global unicast is 2000::/3.
        [first, ..] => first & 0xe000 == 0x2000,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_public_internet_is_public() {
        let private = "127.0.0.1 127.9.9.9 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 \
                       0.0.0.0 255.255.255.255 224.0.0.1 :: ::1 fe80::1 fd00::1 ff02::1 \
                       ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::7f00:1 2002:a00:1:: 2001::1";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }

        let public = "1.2.3.4 172.32.0.1 100.128.0.1 2600::1 ::ffff:1.2.3.4 64:ff9b::102:304";
        for address in public.split_whitespace() {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[tokio::test]
    async fn a_name_for_loopback_is_refused() {
        let resolved = PublicOnly.resolve("localhost".parse().unwrap()).await;

        assert!(resolved.err().unwrap().is::<PrivateAddress>());
    }
}
