//! Authorization: the `ALLOW_*` and `DENY_*` lists.

use std::collections::HashMap;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use super::dns::{Dns, NoAnswer};
use super::hosts::{self, Hosts, matches_pattern};
use super::{Level, Peer};
use crate::cedar::Address;

/// An entry of an `ALLOW_*` or `DENY_*` list whose host part is not a name, address or network.
#[derive(Debug, thiserror::Error)]
#[error("'{0}' is not a user, host or network")]
pub struct EntryError(String);

/// One entry of a list: `user/host`, `user@domain`, `host` or `+netgroup`.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry(Rule);

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Pattern { user: String, hosts: Hosts },
    Netgroup(String),
}

impl FromStr for Entry {
    type Err = EntryError;

    fn from_str(text: &str) -> Result<Self, EntryError> {
        if let Some(group) = text.strip_prefix('+') {
            return Ok(Self(Rule::Netgroup(group.into())));
        }
        let (user, host) = match text.split_once('/') {
            Some(parts) if hosts::network(text).is_none() => parts,
            None if text.contains('@') => (text, "*"),
            _ => ("*", text),
        };
        // Sites write $(COLLECTOR_HOST) here, which may have a port or be a whole address.
        let without_port = || Hosts::parse(Address::from_config(host, 0).ok()?.host());
        let hosts = Hosts::parse(host).or_else(without_port).ok_or_else(|| EntryError(text.into()))?;
        Ok(Self(Rule::Pattern { user: user.into(), hosts }))
    }
}

impl Entry {
    /// The entry `*`.
    pub fn anybody() -> Self {
        Self(Rule::Pattern { user: "*".into(), hosts: Hosts::Any })
    }

    /// The pool's own identity was renamed from `condor_pool` to `condor`. For an entry with one, this has the other.
    pub fn pool_twin(&self) -> Option<Self> {
        let Rule::Pattern { user, hosts } = &self.0 else { return None };
        let user = match user.split_once('@')? {
            ("condor", domain) => format!("condor_pool@{domain}"),
            ("condor_pool", domain) => format!("condor@{domain}"),
            _ => return None,
        };
        Some(Self(Rule::Pattern { user, hosts: hosts.clone() }))
    }

    fn needs_lookup(&self) -> bool {
        matches!(self.0, Rule::Netgroup(_) | Rule::Pattern { hosts: Hosts::Name(_), .. })
    }

    fn matches(&self, identity: &str, ip: IpAddr, dns: &Dns) -> Result<bool, NoAnswer> {
        match &self.0 {
            Rule::Pattern { user, hosts } => Ok(matches_pattern(user, identity) && hosts.contains(ip, dns)?),
            Rule::Netgroup(group) => {
                let (user, domain) = identity.split_once('@').unwrap_or((identity, ""));
                let is_member = |host: String| crate::sys::in_netgroup(group, &host, user, domain);
                Ok(is_member(ip.to_string()) || dns.name(ip)?.is_some_and(is_member))
            }
        }
    }
}

/// Who holds each level.
#[derive(Clone, Debug)]
pub struct Access {
    lists: Arc<HashMap<Level, Lists>>,
    dns: Arc<Dns>,
}

#[derive(Clone, Debug, Default)]
struct Lists {
    allow: Vec<Entry>,
    deny: Vec<Entry>,
}

impl Default for Access {
    /// We call any server, and serve nobody.
    fn default() -> Self {
        let mut access = Self { lists: Arc::default(), dns: Arc::default() };
        access.allow(Level::Client, vec![Entry::anybody()]);
        access
    }
}

impl Access {
    /// Sets `ALLOW_<level>`.
    pub fn allow(&mut self, level: Level, entries: Vec<Entry>) {
        Arc::make_mut(&mut self.lists).entry(level).or_default().allow = entries;
    }

    /// Sets `DENY_<level>`.
    pub fn deny(&mut self, level: Level, entries: Vec<Entry>) {
        Arc::make_mut(&mut self.lists).entry(level).or_default().deny = entries;
    }

    /// Fails with the reason unless the peer, calling from `ip`, holds the level.
    pub(in crate::cedar) async fn check(&self, level: Level, peer: &Peer, ip: IpAddr) -> Result<(), String> {
        if level != Level::Allow && !peer.is_within_limits(level) {
            let source = if peer.token.is_some() { "the token's scope" } else { "the session" };
            return Err(format!("{source} is limited to other levels than {level}"));
        }
        if level == Level::Allow || peer.is_granted(level) {
            return Ok(());
        }
        if !self.lists.values().flat_map(|lists| lists.allow.iter().chain(&lists.deny)).any(Entry::needs_lookup) {
            return self.check_lists(level, &peer.identity, ip);
        }
        let (access, identity) = (self.clone(), peer.identity.clone());
        let verdict = tokio::task::spawn_blocking(move || access.check_lists(level, &identity, ip)).await;
        verdict.unwrap_or_else(|_| Err("the host's name could not be looked up".into()))
    }

    fn check_lists(&self, level: Level, identity: &str, ip: IpAddr) -> Result<(), String> {
        let no_lists = Lists::default();
        let Lists { allow, deny } = self.lists.get(&level).unwrap_or(&no_lists);
        let matches = |entry: &Entry| entry.matches(identity, ip, &self.dns);
        match deny.iter().map(matches).find(|verdict| *verdict != Ok(false)) {
            Some(Ok(_)) => return Err(format!("DENY_{level} matches")),
            Some(Err(NoAnswer)) => return Err(format!("DENY_{level} names hosts, and DNS does not answer")),
            None => {}
        }
        let is_allowed = allow.iter().any(|entry| matches(entry) == Ok(true));
        let mut higher = Level::ALL.into_iter().filter(|higher| higher.next_lower() == Some(level));
        if is_allowed || higher.any(|higher| self.check_lists(higher, identity, ip).is_ok()) {
            return Ok(());
        }
        Err(if allow.is_empty() { format!("ALLOW_{level} is not set") } else { format!("ALLOW_{level} has no match") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on a caller where everybody may write but `denied`.
    fn verdict(denied: &str, dns: Dns) -> Result<(), String> {
        let mut access = Access { dns: Arc::new(dns), ..Access::default() };
        access.allow(Level::Write, vec![Entry::anybody()]);
        access.deny(Level::Write, vec![denied.parse().unwrap()]);
        access.check_lists(Level::Write, "ann@pool", [192, 0, 2, 1].into())
    }

    #[test]
    fn a_denied_name_that_dns_cannot_answer_for_denies() {
        let silent = || Dns::asking(|_| Err(NoAnswer), |_| Err(NoAnswer));
        for denied in ["bad.example", "*.example", "ann@pool/bad.example"] {
            assert_eq!(verdict(denied, silent()).unwrap_err(), "DENY_WRITE names hosts, and DNS does not answer");
            assert_eq!(verdict(denied, Dns::asking(|_| Ok(Vec::new()), |_| Ok(None))), Ok(()));
        }
        assert_eq!(verdict("eve@pool/bad.example", silent()), Ok(()));
        assert_eq!(verdict("bad.example", Dns::asking(|_| Ok(vec![[192, 0, 2, 2].into()]), |_| Err(NoAnswer))), Ok(()));
    }
}
