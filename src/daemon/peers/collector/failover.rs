//! Finds a collector that answers.

use std::time::Duration;

use tokio::task::JoinSet;

use super::connection::Collector;
use cedar::{Address, Client};
use sys::time;

/// How long a collector may keep silent before the next is asked as well. A change of collector costs a full fetch,
/// so a merely busy one should not lose.
const HEAD_START: Duration = Duration::from_millis(500);

/// Takes the first of `untried` to answer out of the list, and moves those that fail meanwhile to `failures`.
pub(super) async fn first_alive(
    client: &Client,
    untried: &mut Vec<Address>,
    timeout: Duration,
    failures: &mut Vec<String>,
) -> Option<Collector> {
    let mut waiting = untried.clone().into_iter();
    let mut probes = JoinSet::new();
    loop {
        if let Some(address) = waiting.next() {
            let contact = Collector::contact(client.clone(), address.clone(), timeout);
            probes.spawn(async move { (address, contact.await) });
        }
        let Some(finished) = time::timeout(HEAD_START, probes.join_next()).await else { continue };
        let (address, answer) = finished?.ok()?;
        untried.retain(|other| *other != address);
        match answer {
            Ok(collector) => return Some(collector),
            Err(error) => failures.push(format!("{address}: {error}")),
        }
    }
}
