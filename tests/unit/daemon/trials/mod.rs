//! Trials of the whole against a made-up pool whose daemons misbehave. docs/reliability.md has the commands.
//!
//! `days`, `claims` and `slow_peers` run the daemon's cycles in simulated time; `soak` runs the daemon itself, in real time.

mod claims;
mod collector;
mod days;
mod extra_cycles;
mod fault;
mod invariants;
mod schedd;
mod slow_peers;
mod soak;
mod stage;
mod world;

use std::sync::{Mutex, MutexGuard};

use cedar::{self, Commands, Level, Listen, Node, Server};

/// A number from the environment.
pub fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// Takes these commands on loopback. It is in the clear, so that faults can write any bytes.
async fn listen(commands: &[i32]) -> Server {
    let commands = commands.iter().fold(Commands::new(), |all, number| all.add(*number, "COMMAND", &[Level::Read]));
    Server::start(&Node::new(crate::open_security::unencrypted()), Listen::default(), commands).await.unwrap()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}
