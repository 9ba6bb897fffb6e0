//! A daemon's address, or "sinful string": `<host:port?key=value&key>`.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::error::printable;

/// Text that is not an address.
#[derive(Debug, thiserror::Error)]
#[error("'{text}' is not an address: {cause}")]
pub struct AddressError {
    text: String,
    cause: &'static str,
}

/// Where a daemon takes commands. It displays as the text it was read from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    text: String,
    host: String,
    port: u16,
    parameters: BTreeMap<String, String>,
}

impl Address {
    /// Reads the looser form of configuration files, in which the angle brackets and the port may be left out.
    pub fn from_config(text: &str, default_port: u16) -> Result<Self, AddressError> {
        let text = text.trim();
        if text.starts_with('<') {
            return text.parse();
        }
        if let Ok(ip) = text.parse::<IpAddr>() {
            return Ok(SocketAddr::new(ip, default_port).into());
        }
        Self::read(text, Some(default_port)).map(Self::rewritten).map_err(|cause| error(text, cause))
    }

    /// A name or an IP address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The TCP port; 0 for a daemon on this host that has only a shared port id.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The decoded value of a parameter such as `alias` or `sock`; empty for one that has no value.
    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.get(key).map(String::as_str)
    }

    /// The entries of `addrs`; failing that the host and port, if the host is an IP address.
    pub fn socket_addresses(&self) -> Vec<SocketAddr> {
        let entries = self.parameter("addrs").unwrap_or_default().split('+');
        let mut listed: Vec<_> = entries.filter_map(|entry| entry.replace('-', ":").parse().ok()).collect();
        if listed.is_empty() {
            listed.extend(self.host.parse().map(|ip| SocketAddr::new(ip, self.port)));
        }
        listed
    }

    /// The host's name as far as the address tells it, which is what a certificate must be for.
    pub(crate) fn host_name(&self) -> &str {
        self.parameter("alias").unwrap_or(&self.host)
    }

    pub(super) fn with(mut self, key: &str, value: &str) -> Self {
        self.parameters.insert(key.into(), value.into());
        self.rewritten()
    }

    pub(super) fn without(mut self, key: &str) -> Self {
        self.parameters.remove(key);
        self.rewritten()
    }

    pub(super) fn with_socket_addresses(self, addresses: &[SocketAddr]) -> Self {
        let entries: Vec<_> = addresses.iter().map(|address| address.to_string().replace(':', "-")).collect();
        self.with("addrs", &entries.join("+"))
    }

    fn read(inner: &str, default_port: Option<u16>) -> Result<Self, &'static str> {
        let (place, query) = inner.split_once('?').unwrap_or((inner, ""));
        let (host, port) = match place.strip_prefix('[') {
            Some(rest) => rest.split_once(']').ok_or("the bracket is not closed")?,
            None => place.split_at(place.find(':').unwrap_or(place.len())),
        };
        if host.is_empty() || !host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:%".contains(c)) {
            return Err("the host is neither a name nor an IP address");
        }
        let port = match port {
            "" => default_port.ok_or("it has no port")?,
            _ => port.strip_prefix(':').and_then(|port| port.parse().ok()).ok_or("the port is not 0 to 65535")?,
        };
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = query.split(['&', ';']).filter(|item| !item.is_empty());
        let pairs = pairs.map(|item| item.split_once('=').unwrap_or((item, "")));
        let parameters: BTreeMap<_, _> = pairs.map(|(key, value)| (decode(key), decode(value))).collect();
        if query.contains(char::is_control) || parameters.values().any(|value| value.contains(char::is_control)) {
            return Err("it holds a control character");
        }
        Ok(Self { text: String::new(), host: host.into(), port, parameters })
    }

    fn rewritten(mut self) -> Self {
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        self.text = format!("<{open}{}{close}:{}", self.host, self.port);
        for (index, (key, value)) in self.parameters.iter().enumerate() {
            self.text.push(if index == 0 { '?' } else { '&' });
            encode(key, &mut self.text);
            if !value.is_empty() {
                self.text.push('=');
                encode(value, &mut self.text);
            }
        }
        self.text.push('>');
        self
    }
}

/// Peers compare addresses as text, so the escapes must be HTCondor's own, in lower case.
fn encode(text: &str, out: &mut String) {
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"._-:#[]+".contains(&byte) {
            out.push(char::from(byte));
        } else {
            out.push_str(&format!("%{byte:02x}"));
        }
    }
}

fn error(text: &str, cause: &'static str) -> AddressError {
    AddressError { text: printable(text), cause }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let inner = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
        let inner = inner.ok_or_else(|| error(text, "it is not in angle brackets"))?;
        let address = Self::read(inner, None).map_err(|cause| error(text, cause))?;
        Ok(Self { text: text.into(), ..address })
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let host = address.ip().to_string();
        let port = address.port();
        Self { text: String::new(), host, port, parameters: BTreeMap::new() }.rewritten()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_address_is_read_and_written_alike() {
        let text = "<192.0.2.7:9618?CCBID=192.0.2.1:9618%3fsock%3dcollector#1%20192.0.2.2:9618#7\
                    &addrs=192.0.2.7-9618+[2001-db8--7]-9618&alias=cm.example.org&noUDP&sock=collector>";
        let address: Address = text.parse().unwrap();
        assert_eq!(address.parameter("CCBID"), Some("192.0.2.1:9618?sock=collector#1 192.0.2.2:9618#7"));
        assert_eq!(address.parameter("noUDP"), Some(""));
        let expected = ["192.0.2.7:9618".parse().unwrap(), "[2001:db8::7]:9618".parse().unwrap()];
        assert_eq!(address.socket_addresses(), expected);
        assert_eq!(address.with_socket_addresses(&expected).to_string(), text);
    }

    #[test]
    fn configuration_may_leave_out_brackets_and_port() {
        for (text, expected) in [
            ("cm.example.org", "<cm.example.org:9618>"),
            ("cm:1?sock=c2", "<cm:1?sock=c2>"),
            ("cm?sock=c2", "<cm:9618?sock=c2>"),
            ("::1", "<[::1]:9618>"),
            ("[::1]:5", "<[::1]:5>"),
            ("<10.0.0.1:4?b;a>", "<10.0.0.1:4?b;a>"),
        ] {
            assert_eq!(Address::from_config(text, 9618).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn malformed_addresses_name_their_fault() {
        for (text, cause) in [
            ("10.0.0.1:4", "angle brackets"),
            ("<10.0.0.1>", "no port"),
            ("<10.0.0.1:70000>", "65535"),
            ("<[::1:4>", "not closed"),
            ("<:4>", "the host"),
            ("<a:4?alias=x%0ay>", "control character"),
        ] {
            let message = text.parse::<Address>().unwrap_err().to_string();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
