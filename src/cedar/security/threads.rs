//! Bounds on the threads that callers keep waiting for DNS or another daemon.
//!
//! Such a call cannot be cancelled, so it outlasts a caller whose connection is closed. The runtime has 512 threads for all that
//! blocks, our own look-ups and saving the accountant's file included, and callers must leave most of them free.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio::sync::{Mutex as HostLock, Semaphore};
use tokio::task::{JoinError, spawn_blocking};

use sys::lock;

pub const THREADS: usize = 64;

/// The threads for one kind of call. Each host gets one at a time, so its slow name server holds up no other host.
pub struct Threads {
    free: Semaphore,
    hosts: Mutex<BTreeMap<IpAddr, Arc<HostLock<()>>>>,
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
        let host_guard = self.lock_of(host).lock_owned().await;
        let permit = self.free.acquire().await;
        spawn_blocking(move || {
            let _host_guard = host_guard;
            let _permit = permit;
            call()
        })
        .await
    }

    fn lock_of(&self, host: IpAddr) -> Arc<HostLock<()>> {
        let mut hosts = lock(&self.hosts);
        hosts.retain(|_, host_lock| Arc::strong_count(host_lock) > 1);
        hosts.entry(host).or_default().clone()
    }
}
