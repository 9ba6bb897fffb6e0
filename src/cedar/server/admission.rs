//! A bound on open connections, kept so that callers who have proved nothing can displace only each other.
//!
//! Every connection is accepted, at first as an unreserved one. When there are too many of those, the host with the most
//! loses its oldest. So a server never stops accepting, and a call-back or a handshake from another host gets through a
//! flood. The connection of a caller that has authenticated becomes reserved, and is never closed to make room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use sys::lock;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

/// Together half of the usual limit on descriptors, so that callers cannot keep us from reaching the pool.
pub const MAX_UNRESERVED: usize = 384;
pub const MAX_RESERVED: usize = 128;
const MAX_RESERVED_PER_IDENTITY: usize = 32;

/// The open connections. Clones share them.
#[derive(Clone)]
pub struct Callers {
    state: Arc<Mutex<State>>,
    /// The one permit for slow work that unauthenticated callers share.
    slow_work: Arc<Semaphore>,
}

impl Default for Callers {
    fn default() -> Self {
        Self { state: Arc::default(), slow_work: Arc::new(Semaphore::new(1)) }
    }
}

/// Connections are numbered in order of arrival.
#[derive(Default)]
struct State {
    last_number: u64,
    unreserved: BTreeMap<u64, Unreserved>,
    /// Each with its caller's identity.
    reserved: HashMap<u64, String>,
}

struct Unreserved {
    /// Unknown until the shared port daemon has passed the connection.
    host: Option<IpAddr>,
    close_signal: Arc<Notify>,
}

/// Counts one connection as open, until it is dropped.
pub struct Admission {
    callers: Callers,
    number: u64,
    /// Is notified when the connection must make room.
    pub close_signal: Arc<Notify>,
}

impl Callers {
    pub fn admit(&self, host: Option<IpAddr>) -> Admission {
        let mut state = lock(&self.state);
        if state.unreserved.len() >= MAX_UNRESERVED {
            state.make_room();
        }
        state.last_number += 1;
        let number = state.last_number;
        let close_signal = Arc::new(Notify::new());
        state.unreserved.insert(number, Unreserved { host, close_signal: close_signal.clone() });
        Admission { callers: self.clone(), number, close_signal }
    }
}

impl State {
    fn make_room(&mut self) {
        let mut counts: HashMap<Option<IpAddr>, usize> = HashMap::new();
        for connection in self.unreserved.values() {
            *counts.entry(connection.host).or_default() += 1;
        }
        let numbers = self.unreserved.keys().copied();
        let oldest = numbers.max_by_key(|number| (counts[&self.unreserved[number].host], Reverse(*number)));
        if let Some(connection) = oldest.and_then(|number| self.unreserved.remove(&number)) {
            connection.close_signal.notify_one();
        }
    }
}

impl Admission {
    pub async fn slow_work_permit(&self) -> Option<OwnedSemaphorePermit> {
        self.callers.slow_work.clone().acquire_owned().await.ok()
    }

    pub fn set_host(&self, ip: IpAddr) {
        if let Some(connection) = lock(&self.callers.state).unreserved.get_mut(&self.number) {
            connection.host = Some(ip);
        }
    }

    /// Reserves the connection if the limits allow. Otherwise the command is served on an unreserved one.
    pub fn reserve(&self, identity: &str) {
        let mut state = lock(&self.callers.state);
        let held = state.reserved.values().filter(|holder| *holder == identity).count();
        let has_room = state.reserved.len() < MAX_RESERVED && held < MAX_RESERVED_PER_IDENTITY;
        if has_room && state.unreserved.remove(&self.number).is_some() {
            state.reserved.insert(self.number, identity.into());
        }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let mut state = lock(&self.callers.state);
        state.unreserved.remove(&self.number);
        state.reserved.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_open(admission: &Admission) -> bool {
        let state = lock(&admission.callers.state);
        state.unreserved.contains_key(&admission.number) || state.reserved.contains_key(&admission.number)
    }

    #[test]
    fn a_flood_displaces_only_its_own_hosts_oldest_connections() {
        let callers = Callers::default();
        let greedy = [10, 0, 0, 1].into();
        let other = [10, 0, 0, 2].into();
        let slow = callers.admit(None);
        let reserved = callers.admit(Some(greedy));
        slow.set_host(other);
        reserved.reserve("ann@pool");
        let flood: Vec<_> = (0..2 * MAX_UNRESERVED).map(|_| callers.admit(Some(greedy))).collect();
        assert!(is_open(&slow) && is_open(&reserved));
        assert_eq!(flood.iter().position(is_open), Some(MAX_UNRESERVED + 1));
        drop((slow, reserved, flood));
        let state = lock(&callers.state);
        assert!(state.unreserved.is_empty() && state.reserved.is_empty());
    }

    #[test]
    fn one_identity_cannot_reserve_every_connection() {
        let callers = Callers::default();
        let admissions: Vec<_> = (0..2 * MAX_RESERVED).map(|_| callers.admit(None)).collect();
        for admission in &admissions {
            admission.reserve("eve@pool");
        }
        assert_eq!(lock(&callers.state).reserved.len(), MAX_RESERVED_PER_IDENTITY);
        for admission in &admissions {
            admission.reserve(&admission.number.to_string());
        }
        assert_eq!(lock(&callers.state).reserved.len(), MAX_RESERVED);
    }
}
