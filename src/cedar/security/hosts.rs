//! The host part of an `ALLOW_*` entry.

use std::collections::HashMap;
use std::hash::Hash;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use dns_lookup::{LookupError, LookupErrorKind};
use ipnet::IpNet;

use crate::cedar::lock;

const NAME_LIFETIME: Duration = Duration::from_secs(600);
const FAILURE_LIFETIME: Duration = Duration::from_secs(10);
const MAX_NAMES: usize = 10_000;

/// Whether `text` fits `pattern`, in which `*` stands for any run of characters. Case is ignored.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.to_ascii_lowercase(), text.to_ascii_lowercase());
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
    pub fn contains(&self, ip: IpAddr, dns: &Dns) -> bool {
        match self {
            Self::Any => true,
            Self::Network(network) => network.contains(&ip),
            Self::Name(name) if !name.contains('*') && dns.addresses(name).contains(&ip) => true,
            Self::Name(pattern) => dns.name(ip).is_some_and(|name| matches_pattern(pattern, &name)),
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

/// Name look-ups, remembered for a while.
#[derive(Debug, Default)]
pub struct Dns {
    addresses: Mutex<HashMap<String, Answer<Vec<IpAddr>>>>,
    names: Mutex<HashMap<IpAddr, Answer<Option<String>>>>,
}

impl Dns {
    fn addresses(&self, name: &str) -> Vec<IpAddr> {
        self.find_addresses(name).0
    }

    fn find_addresses(&self, name: &str) -> Answer<Vec<IpAddr>> {
        remembered(&self.addresses, name.into(), || answer(dns_lookup::lookup_host(name).map(Iterator::collect)))
    }

    /// An address's owner can give it any name, so the name counts only if it leads back to the address.
    pub fn name(&self, ip: IpAddr) -> Option<String> {
        let confirmed = || match answer(dns_lookup::lookup_addr(&ip).map(Some)) {
            (Some(name), _) => {
                let (addresses, good_until) = self.find_addresses(&name);
                (addresses.contains(&ip).then_some(name), good_until)
            }
            nameless => nameless,
        };
        remembered(&self.names, ip, confirmed).0
    }
}

/// What a look-up found, and until when that is believed.
type Answer<V> = (V, Instant);

/// A name server that is down says nothing about the name, so it is soon asked again.
fn answer<V: Default>(outcome: Result<V, LookupError>) -> Answer<V> {
    let is_final = |error: &LookupError| matches!(error.kind(), LookupErrorKind::NoName | LookupErrorKind::NoData);
    let lifetime = if outcome.as_ref().err().is_none_or(is_final) { NAME_LIFETIME } else { FAILURE_LIFETIME };
    (outcome.unwrap_or_default(), Instant::now() + lifetime)
}

fn remembered<K: Eq + Hash, V: Clone>(
    cache: &Mutex<HashMap<K, Answer<V>>>,
    key: K,
    find: impl FnOnce() -> Answer<V>,
) -> Answer<V> {
    if let Some(known) = lock(cache).get(&key).filter(|(_, good_until)| Instant::now() < *good_until) {
        return known.clone();
    }
    let found = find();
    let mut cache = lock(cache);
    if cache.len() >= MAX_NAMES {
        cache.clear();
    }
    cache.insert(key, found.clone());
    found
}

#[test]
fn a_name_server_that_is_down_is_asked_again_sooner_than_one_that_knows_no_such_name() {
    let start = Instant::now();
    let good_until = |code| answer::<()>(Err(LookupError::new(code))).1;
    assert!(good_until(nix::libc::EAI_NONAME) >= start + NAME_LIFETIME);
    assert!(good_until(nix::libc::EAI_AGAIN) <= Instant::now() + FAILURE_LIFETIME);
}
