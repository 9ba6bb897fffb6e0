//! Bounds on the threads that callers keep waiting for DNS or another daemon.
//!
//! Such a call cannot be cancelled, so it outlasts a caller that is dismissed. The runtime has 512 threads for all that
//! blocks, our own look-ups and saving the accountant's file included, and callers must leave most of them free.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio::sync::{Mutex as Turn, Semaphore};
use tokio::task::{JoinError, spawn_blocking};

use sys::lock;

pub const THREADS: usize = 64;

/// The threads for one kind of call. Each host gets one at a time, so its slow name server holds up no other host.
pub struct Threads {
    free: Semaphore,
    hosts: Mutex<BTreeMap<IpAddr, Arc<Turn<()>>>>,
}

impl Threads {
    pub const fn new() -> Self {
        Self { free: Semaphore::const_new(THREADS), hosts: Mutex::new(BTreeMap::new()) }
    }

    /// Waits for a thread, which counts as taken until `call` returns.
    pub async fn run<T: Send + 'static>(
        &'static self,
        host: IpAddr,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let taken = (self.turn_of(host).lock_owned().await, self.free.acquire().await);
        spawn_blocking(move || {
            let _taken = taken;
            call()
        })
        .await
    }

    fn turn_of(&self, host: IpAddr) -> Arc<Turn<()>> {
        let mut hosts = lock(&self.hosts);
        hosts.retain(|_, turn| Arc::strong_count(turn) > 1);
        hosts.entry(host).or_default().clone()
    }
}
