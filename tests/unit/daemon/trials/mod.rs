//! Trials of the whole against a made-up pool whose daemons misbehave. docs/reliability.md has the commands.
//!
//! `soak` runs the daemon itself, in real time. The others run its cycles in simulated time.

mod claims;
mod collector;
mod days;
mod each_second;
mod extra_cycles;
mod fault;
mod history;
mod invariants;
mod schedd;
mod shares;
mod slow_peers;
mod soak;
mod stage;
mod world;

use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard};

use cedar::{self, Commands, Level, Listen, Node, Server};

/// A number from the environment.
pub fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// Those that the environment asks for.
fn seeds() -> RangeInclusive<u64> {
    variable("SIMULATION_SEED").map_or(1..=variable("SIMULATION_SEEDS").unwrap_or(1), |seed| seed..=seed)
}

/// Takes these commands on loopback. It is in the clear, so that faults can write any bytes.
async fn listen(commands: &[i32]) -> Server {
    let commands = commands.iter().fold(Commands::new(), |all, number| all.add(*number, "COMMAND", &[Level::Read]));
    Server::start(&Node::new(crate::open_security::unencrypted()), Listen::default(), commands).await.unwrap()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}
