//! A bound on open connections, kept so that callers who have proved nothing can crowd out only each other.
//!
//! Every caller is let into the lobby. When that is full, the host with the most connections there loses its oldest.
//! So a server never stops accepting, and a call-back or a handshake from another host gets through a flood. A caller
//! that has authenticated moves on to a seat, which it keeps.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use sys::lock;

/// Together half of the usual limit on descriptors, so that callers cannot keep us from reaching the pool.
pub const LOBBY: usize = 384;
pub const SEATS: usize = 128;
const SEATS_PER_IDENTITY: usize = 32;

/// The open connections, and the one turn at slow work that strangers share.
#[derive(Clone)]
pub struct Callers(Arc<Mutex<State>>, Arc<Semaphore>);

impl Default for Callers {
    fn default() -> Self {
        Self(Arc::default(), Arc::new(Semaphore::new(1)))
    }
}

#[derive(Default)]
struct State {
    arrivals: u64,
    /// In order of arrival. A connection that the shared port has yet to pass has no host.
    lobby: BTreeMap<u64, (Option<IpAddr>, Arc<Notify>)>,
    seats: HashMap<u64, String>,
}

/// One open connection's place.
pub struct Place {
    callers: Callers,
    number: u64,
    /// Is notified when the connection must make room.
    pub dismissal: Arc<Notify>,
}

impl Callers {
    pub fn admit(&self, host: Option<IpAddr>) -> Place {
        let (mut state, dismissal) = (lock(&self.0), Arc::new(Notify::new()));
        if state.lobby.len() >= LOBBY {
            state.make_room();
        }
        state.arrivals += 1;
        let number = state.arrivals;
        state.lobby.insert(number, (host, dismissal.clone()));
        Place { callers: self.clone(), number, dismissal }
    }
}

impl State {
    fn make_room(&mut self) {
        let mut hosts = HashMap::new();
        for (number, (host, _)) in &self.lobby {
            hosts.entry(*host).or_insert((0, Reverse(*number))).0 += 1;
        }
        let oldest = hosts.into_values().max().and_then(|(_, Reverse(number))| self.lobby.remove(&number));
        oldest.into_iter().for_each(|(_, dismissal)| dismissal.notify_one());
    }
}

impl Place {
    pub async fn turn(&self) -> Option<OwnedSemaphorePermit> {
        self.callers.1.clone().acquire_owned().await.ok()
    }

    pub fn set_host(&self, ip: IpAddr) {
        if let Some((host, _)) = lock(&self.callers.0).lobby.get_mut(&self.number) {
            *host = Some(ip);
        }
    }

    /// Moves to a seat if there is one for this identity. Otherwise the command is served from the lobby.
    pub fn take_seat(&self, identity: &str) {
        let mut state = lock(&self.callers.0);
        let held = state.seats.values().filter(|holder| *holder == identity).count();
        if state.seats.len() < SEATS && held < SEATS_PER_IDENTITY && state.lobby.remove(&self.number).is_some() {
            state.seats.insert(self.number, identity.into());
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = lock(&self.callers.0);
        state.lobby.remove(&self.number);
        state.seats.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_open(place: &Place) -> bool {
        let state = lock(&place.callers.0);
        state.lobby.contains_key(&place.number) || state.seats.contains_key(&place.number)
    }

    #[test]
    fn a_flood_displaces_only_its_own_hosts_oldest_connections() {
        let (callers, greedy, other) = (Callers::default(), [10, 0, 0, 1].into(), [10, 0, 0, 2].into());
        let (slow, seated) = (callers.admit(None), callers.admit(Some(greedy)));
        slow.set_host(other);
        seated.take_seat("ann@pool");
        let flood: Vec<_> = (0..2 * LOBBY).map(|_| callers.admit(Some(greedy))).collect();
        assert!(is_open(&slow) && is_open(&seated));
        assert_eq!(flood.iter().position(is_open), Some(LOBBY + 1));
        drop((slow, seated, flood));
        let state = lock(&callers.0);
        assert!(state.lobby.is_empty() && state.seats.is_empty());
    }

    #[test]
    fn one_identity_cannot_take_every_seat() {
        let callers = Callers::default();
        let places: Vec<_> = (0..2 * SEATS).map(|_| callers.admit(None)).collect();
        places.iter().for_each(|place| place.take_seat("eve@pool"));
        assert_eq!(lock(&callers.0).seats.len(), SEATS_PER_IDENTITY);
        places.iter().for_each(|place| place.take_seat(&place.number.to_string()));
        assert_eq!(lock(&callers.0).seats.len(), SEATS);
    }
}
