//! Name look-ups for authorization, which tell "there is no such name" from "DNS does not answer".

use std::collections::HashMap;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Duration;

use dns_lookup::{LookupError, LookupErrorKind};
use tokio::time::Instant;

use sys::lock;

const FOUND_LIFETIME: Duration = Duration::from_secs(600);
/// For a name that does not exist, and for a failure: either may be put right at any moment.
const MISSING_LIFETIME: Duration = Duration::from_secs(10);
const MAX_NAMES: usize = 10_000;

/// A look-up failed, so nothing is known either way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NoAnswer;

/// An empty value says that there is no such name.
type Answer<V> = Result<V, NoAnswer>;
/// Each answer with the time at which to ask again.
type Cache<K, V> = Mutex<HashMap<K, (Instant, Answer<V>)>>;

/// Look-ups, remembered for a while.
#[derive(Debug)]
pub struct Dns {
    addresses: Cache<String, Vec<IpAddr>>,
    names: Cache<IpAddr, Option<String>>,
    find_addresses: fn(&str) -> Answer<Vec<IpAddr>>,
    find_name: fn(IpAddr) -> Answer<Option<String>>,
}

impl Default for Dns {
    fn default() -> Self {
        Self::asking(
            |name| answer(dns_lookup::lookup_host(name).map(Iterator::collect)),
            |ip| answer(dns_lookup::lookup_addr(&ip).map(Some)),
        )
    }
}

fn answer<V: Default>(outcome: Result<V, LookupError>) -> Answer<V> {
    match outcome {
        Err(error) if matches!(error.kind(), LookupErrorKind::NoName | LookupErrorKind::NoData) => Ok(V::default()),
        outcome => outcome.or(Err(NoAnswer)),
    }
}

impl Dns {
    pub fn asking(
        find_addresses: fn(&str) -> Answer<Vec<IpAddr>>,
        find_name: fn(IpAddr) -> Answer<Option<String>>,
    ) -> Self {
        Self { addresses: Cache::default(), names: Cache::default(), find_addresses, find_name }
    }

    pub fn addresses(&self, name: &str) -> Answer<Vec<IpAddr>> {
        remembered(&self.addresses, name.into(), || (self.find_addresses)(name))
    }

    /// An address's owner can give it any name, so the name counts only if it leads back to the address.
    pub fn name(&self, ip: IpAddr) -> Answer<Option<String>> {
        remembered(&self.names, ip, || match (self.find_name)(ip)? {
            Some(name) if self.addresses(&name)?.contains(&ip) => Ok(Some(name)),
            _ => Ok(None),
        })
    }
}

/// While DNS does not answer, its last answer stands.
fn remembered<K: Eq + Hash, V: Clone + Default + PartialEq>(
    cache: &Cache<K, V>,
    key: K,
    find: impl FnOnce() -> Answer<V>,
) -> Answer<V> {
    let last = match lock(cache).get(&key).cloned() {
        Some((until, answer)) if Instant::now() < until => return answer,
        entry => entry.map_or(Err(NoAnswer), |(_, answer)| answer),
    };
    let found = find();
    let lifetime =
        if found.as_ref().is_ok_and(|value| *value != V::default()) { FOUND_LIFETIME } else { MISSING_LIFETIME };
    let answer = found.or(last);
    let mut cache = lock(cache);
    if cache.len() >= MAX_NAMES {
        cache.clear();
    }
    cache.insert(key, (Instant::now() + lifetime, answer.clone()));
    answer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_server_that_is_down_differs_from_one_that_knows_no_such_name() {
        let failing = |code| answer::<()>(Err(LookupError::new(code)));
        assert_eq!((failing(nix::libc::EAI_NONAME), failing(nix::libc::EAI_AGAIN)), (Ok(()), Err(NoAnswer)));
    }

    #[test]
    fn a_failure_is_soon_tried_again_and_leaves_the_last_answer() {
        let cache = Cache::<(), u8>::default();
        let ask_after = |seconds, found| {
            for (until, _) in lock(&cache).values_mut() {
                *until -= Duration::from_secs(seconds);
            }
            remembered(&cache, (), || found)
        };
        assert_eq!(ask_after(0, Err(NoAnswer)), Err(NoAnswer));
        assert_eq!(ask_after(10, Ok(0)), Ok(0));
        assert_eq!(ask_after(10, Ok(1)), Ok(1));
        assert_eq!(ask_after(10, Ok(2)), Ok(1));
        assert_eq!(ask_after(590, Err(NoAnswer)), Ok(1));
        assert_eq!(ask_after(10, Ok(2)), Ok(2));
    }
}
