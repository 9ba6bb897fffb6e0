//! A bound on open connections, of which no single host can take all.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use crate::cedar::lock;

/// Half of the usual limit on descriptors, so that callers cannot keep us from reaching the pool.
pub const MAX_CONNECTIONS: usize = 512;
pub const MAX_CONNECTIONS_PER_HOST: usize = 128;

/// The number of open connections from each host.
#[derive(Clone, Default)]
pub struct Hosts(Arc<Mutex<HashMap<IpAddr, usize>>>);

/// One open connection's place in the count.
pub struct Admission(Hosts, IpAddr);

impl Hosts {
    pub fn admit(&self, ip: IpAddr) -> Option<Admission> {
        let mut hosts = lock(&self.0);
        let count = hosts.entry(ip).or_default();
        (*count < MAX_CONNECTIONS_PER_HOST).then(|| {
            *count += 1;
            Admission(self.clone(), ip)
        })
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let mut hosts = lock(&self.0.0);
        if let Some(count) = hosts.remove(&self.1).filter(|count| *count > 1) {
            hosts.insert(self.1, count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_host_cannot_take_every_place() {
        let (hosts, greedy, other) = (Hosts::default(), [10, 0, 0, 1].into(), [10, 0, 0, 2].into());
        let mut taken: Vec<_> = (0..MAX_CONNECTIONS).filter_map(|_| hosts.admit(greedy)).collect();
        assert_eq!(taken.len(), MAX_CONNECTIONS_PER_HOST);
        assert!(hosts.admit(other).is_some());
        taken.pop();
        assert!(hosts.admit(greedy).is_some());
        drop(taken);
        assert!(lock(&hosts.0).is_empty());
    }
}
