//! The host part of an `ALLOW_*` entry.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::dns::{Dns, NoAnswer};

/// Whether `text` fits `pattern`, in which `*` stands for any run of characters. Case is ignored.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let pattern = pattern.to_ascii_lowercase();
    let text = text.to_ascii_lowercase();
    let Some((head, tail)) = pattern.rsplit_once('*') else { return pattern == text };
    let mut parts = head.split('*');
    let rest = text.strip_prefix(parts.next().unwrap_or_default());
    let rest = rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
    rest.is_some_and(|rest| rest.ends_with(tail))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Hosts {
    Any,
    Network(IpNet),
    Name(String),
}

impl Hosts {
    pub fn parse(text: &str) -> Option<Self> {
        if text == "*" {
            return Some(Self::Any);
        }
        let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-_*".contains(c));
        network(text).map(Self::Network).or_else(|| is_name.then(|| Self::Name(text.into())))
    }

    /// May block on DNS if this is a name.
    pub fn contains(&self, ip: IpAddr, dns: &Dns) -> Result<bool, NoAnswer> {
        let is_named = |pattern| Ok(dns.name(ip)?.is_some_and(|name| matches_pattern(pattern, &name)));
        match self {
            Self::Any => Ok(true),
            Self::Network(network) => Ok(network.contains(&ip)),
            Self::Name(pattern) if pattern.contains('*') => is_named(pattern),
            // The name's own addresses settle it; the address's name can only add to them.
            Self::Name(name) => match dns.addresses(name).map(|addresses| addresses.contains(&ip)) {
                Ok(false) | Err(NoAnswer) if is_named(name) == Ok(true) => Ok(true),
                verdict => verdict,
            },
        }
    }
}

/// Reads `10.1.2.3`, `10.1.*`, `10.1.0.0/16`, `10.1.0.0/255.255.0.0` and their like for IPv6.
pub fn network(text: &str) -> Option<IpNet> {
    let text = text.replace(['[', ']'], "");
    if let Some((ip, mask)) = text.split_once('/') {
        let ip = ip.parse().ok()?;
        return mask
            .parse()
            .map_or_else(|_| IpNet::with_netmask(ip, mask.parse().ok()?).ok(), |n| IpNet::new(ip, n).ok());
    }
    let Some(prefix) = text.strip_suffix('*') else { return text.parse::<IpAddr>().ok().map(IpNet::from) };
    if let Some(groups) = prefix.strip_suffix(':') {
        let ip: Ipv6Addr = format!("{groups}::").parse().ok()?;
        return IpNet::new(ip.into(), u8::try_from(groups.split(':').count() * 16).ok()?).ok();
    }
    let octets = prefix.trim_end_matches(['.', '*']);
    let count = octets.split('.').count();
    let ip: Ipv4Addr = format!("{octets}{}", ".0".repeat(4usize.checked_sub(count)?)).parse().ok()?;
    IpNet::new(ip.into(), count as u8 * 8).ok().filter(|_| prefix.ends_with('.'))
}
