//! Authorization: the `ALLOW_*` and `DENY_*` lists.

use std::collections::HashMap;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use super::dns::{Dns, NoAnswer};
use super::hosts::{self, Hosts, matches_pattern};
use super::threads::Threads;
use super::{Level, Peer};
use crate::Address;

/// For the look-ups about callers that have proved a name, and about the others.
static FOR_MAPPED_CALLERS: Threads = Threads::new();
static FOR_UNMAPPED_CALLERS: Threads = Threads::new();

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
    fn anybody() -> Self {
        Self(Rule::Pattern { user: "*".into(), hosts: Hosts::Any })
    }

    /// The pool's own identity was renamed from `condor_pool` to `condor`. For an entry with one, this has the other.
    pub fn pool_equivalent(&self) -> Option<Self> {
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
                let is_member = |host: String| sys::in_netgroup(group, &host, user, domain);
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
    pub(crate) async fn check(&self, level: Level, peer: &Peer, ip: IpAddr) -> Result<(), String> {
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
        let access = self.clone();
        let identity = peer.identity.clone();
        let check = move || access.check_lists(level, &identity, ip);
        let verdict = match level {
            Level::Client => tokio::task::spawn_blocking(check).await,
            _ if peer.is_mapped() => FOR_MAPPED_CALLERS.run(ip, check).await,
            _ => FOR_UNMAPPED_CALLERS.run(ip, check).await,
        };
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
    use std::net::Ipv6Addr;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use tokio::sync::RwLock;
    use tokio::task::{JoinSet, yield_now};

    use super::super::peer::Proof;
    use super::super::threads::THREADS;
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

    /// The made-up name server keeps silent about IPv6 addresses.
    #[tokio::test]
    async fn look_ups_that_strangers_leave_behind_hold_up_nobody_else() {
        const GOOD: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1));
        static SILENCE: RwLock<()> = RwLock::const_new(());
        static LEFT_BEHIND: AtomicUsize = AtomicUsize::new(0);
        let find_name = |ip: IpAddr| {
            if ip.is_ipv6() {
                LEFT_BEHIND.fetch_add(1, Ordering::Relaxed);
                drop(SILENCE.blocking_read());
            }
            Ok(Some("good.example".into()))
        };
        let mut access = Access { dns: Arc::new(Dns::asking(|_| Ok(vec![GOOD]), find_name)), ..Access::default() };
        for level in [Level::Read, Level::Client] {
            access.allow(level, vec!["*.example".parse().unwrap()]);
        }
        let come_and_go = async |hosts: Vec<u16>| {
            let mut callers = JoinSet::new();
            for host in hosts {
                let access = access.clone();
                let ip = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, host).into();
                callers.spawn(async move { access.check(Level::Read, &Peer::unauthenticated(), ip).await });
                yield_now().await;
            }
            callers.shutdown().await;
        };
        let is_served = async |level, peer| {
            tokio::time::timeout(Duration::from_secs(60), access.check(level, &peer, GOOD)).await == Ok(Ok(()))
        };

        let _silence = SILENCE.write().await;
        come_and_go(vec![0; 600]).await;
        assert!(is_served(Level::Read, Peer::unauthenticated()).await);
        come_and_go((1..600).collect()).await;
        assert!(is_served(Level::Read, Peer::new("ann@pool", Proof::None)).await);
        assert!(is_served(Level::Client, Peer::unauthenticated()).await);
        assert!(LEFT_BEHIND.load(Ordering::Relaxed) <= THREADS);
    }
}
