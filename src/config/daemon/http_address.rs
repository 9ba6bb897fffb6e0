//! Where to listen, and by which names a loopback server may be called.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZero;
use std::str::FromStr;

use hyper::http::uri::Authority;

/// `NEGOTIATOR_HTTP_ADDRESS`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpAddress {
    /// A name or an address, IPv6 in brackets.
    host: String,
    port: NonZero<u16>,
}

/// The text is no [`HttpAddress`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a port from 1 to 65535, alone or as in 0.0.0.0:9680, [::1]:9680 or cm.example.org:9680")]
pub struct NotAnAddress;

impl FromStr for HttpAddress {
    type Err = NotAnAddress;

    fn from_str(text: &str) -> Result<Self, NotAnAddress> {
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let host = if host.is_empty() { "127.0.0.1" } else { host };
        let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let is_ipv6 = host.starts_with('[') && ip_address(host).is_some_and(|address| address.is_ipv6());
        if !is_name && !is_ipv6 {
            return Err(NotAnAddress);
        }
        Ok(Self { host: host.to_owned(), port: port.parse().map_err(|_| NotAnAddress)? })
    }
}

impl HttpAddress {
    /// Whether only one server can listen at the two.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_everywhere = |host: &str| ip_address(host).is_some_and(|address| address.is_unspecified());
        self.port == other.port && (self.host == other.host || is_everywhere(&self.host) || is_everywhere(&other.host))
    }
}

impl fmt::Display for HttpAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl HttpAddress {
    /// Whether a `Host` header names loopback or the configured host. Any port will do, as a tunnel has its own.
    ///
    /// A foreign page can reach loopback under its own name, by having that resolve to 127.0.0.1.
    pub fn is_named_by(&self, header: &[u8]) -> bool {
        let Ok(authority) = Authority::try_from(header) else { return false };
        let host = authority.host();
        ["localhost", &self.host].iter().any(|own| own.eq_ignore_ascii_case(host))
            || ip_address(host).is_some_and(|address| address.to_canonical().is_loopback())
    }
}

fn ip_address(host: &str) -> Option<IpAddr> {
    host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_host_it_is_loopback() {
        for (text, expected) in [
            ("9680", "127.0.0.1:9680"),
            (":9680", "127.0.0.1:9680"),
            ("0.0.0.0:80", "0.0.0.0:80"),
            ("[::]:9680", "[::]:9680"),
            ("CM.example.org:9680", "CM.example.org:9680"),
        ] {
            assert_eq!(text.parse::<HttpAddress>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in
            ["0", "65536", "true", "localhost", "::1", "[::1]", "[cm]:80", "*:80", "http://cm:80", "cm:80/", "a b:80"]
        {
            assert_eq!(text.parse::<HttpAddress>(), Err(NotAnAddress), "{text}");
        }
    }

    #[test]
    fn only_its_own_names_are_accepted() {
        let address: HttpAddress = "cm:9680".parse().unwrap();
        for header in ["localhost", "LocalHost:1", "127.0.0.1:9680", "127.1.2.3", "[::1]:8080", "CM:9680"] {
            assert!(address.is_named_by(header.as_bytes()), "{header}");
        }
        for header in ["", "example.org", "localhost.example.org", "127.0.0.1.example.org", "localhost@example.org"] {
            assert!(!address.is_named_by(header.as_bytes()), "{header}");
        }
    }
}
