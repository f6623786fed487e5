//! The address that a client is limited by. Only a trusted proxy is believed about who called it.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use http::HeaderMap;

use crate::config::access::Access;

pub fn of_client(headers: &HeaderMap, peer: IpAddr, config: &Access) -> IpAddr {
    let trusted = |address: &IpAddr| config.trusted_proxies.iter().any(|network| network.0.contains(address));
    let mut client = peer.to_canonical();
    if trusted(&client) {
        // Each proxy appends its caller. Whatever is left of the first untrusted hop, that hop wrote itself.
        let lines = headers.get_all(&config.forwarded_header).iter().rev();
        for hop in lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')).map_while(parse) {
            client = hop;
            if !trusted(&client) {
                break;
            }
        }
    }
    subscriber(client)
}

fn parse(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    let with_port = || hop.parse().ok().map(|address: SocketAddr| address.ip());
    hop.trim_matches(['[', ']']).parse().ok().or_else(with_port).map(|address| address.to_canonical())
}

/// One IPv6 customer has a whole /64 to pick addresses from.
fn subscriber(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(peer: &str, lines: &[&str]) -> String {
        let config = toml::from_str(r#"trusted_proxies = ["127.0.0.1", "10.0.0.0/8"]"#).unwrap();
        let lines = lines
            .iter()
            .map(|line| ("x-forwarded-for".parse().unwrap(), http::HeaderValue::from_bytes(line.as_bytes()).unwrap()));
        of_client(&lines.collect(), peer.parse().unwrap(), &config).to_string()
    }

    #[test]
    fn the_client_is_the_last_hop_that_is_not_a_trusted_proxy() {
        assert_eq!(client("127.0.0.1", &["203.0.113.9, 192.0.2.1, 10.1.1.1"]), "192.0.2.1");
        assert_eq!(client("::ffff:127.0.0.1", &["203.0.113.9", "192.0.2.1:4711"]), "192.0.2.1");
        assert_eq!(client("127.0.0.1", &["10.2.2.2, 10.1.1.1"]), "10.2.2.2");
        assert_eq!(client("127.0.0.1", &[]), "127.0.0.1");
    }

    #[test]
    fn a_client_cannot_choose_its_address() {
        assert_eq!(client("192.0.2.1", &["203.0.113.9"]), "192.0.2.1");
        assert_eq!(client("127.0.0.1", &["é, 192.0.2.1"]), "192.0.2.1");
        assert_eq!(client("127.0.0.1", &["203.0.113.9, unknown"]), "127.0.0.1");
        assert_eq!(client("2001:db8:0:1::5", &[]), client("127.0.0.1", &["[2001:db8:0:1::6]:443"]));
        assert_ne!(client("2001:db8:0:1::5", &[]), client("2001:db8:0:2::5", &[]));
    }
}
