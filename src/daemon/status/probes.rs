//! Asks the collectors and the schedds whether they still answer, for as long as somebody asks how we are.
//!
//! The cycles cannot tell that soon enough: an idle pool has one a minute, and each waits a minute for a collector.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::sleep;

use super::routes::Site;
use crate::daemon::peers::collector::DC_QUERY_INSTANCE;
use cedar::{Address, Client, Error, Options, within};
use engine::cycle::Record;
use engine::fairshare::Stop;
use engine::words::printable;

/// How long a daemon may take to answer, and the pause before it is asked again.
const PATIENCE: Duration = Duration::from_secs(5);
/// Between two daemons, so that a pool with many schedds costs at most 20 questions a second.
const SPACING: Duration = Duration::from_millis(50);
/// For how long after the last question about our health.
const KEPT_UP_FOR: Duration = Duration::from_mins(10);

/// A daemon that the cycles need.
#[derive(Clone)]
struct Peer {
    address: Address,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Collector,
    /// `has_failed` if the last cycle could not negotiate with it.
    Schedd {
        has_failed: bool,
    },
}

/// Keeps the site's [`Vitals::troubles`](super::vitals::Vitals::troubles) up to date. Never ends.
pub async fn run(site: Arc<Site>, client: Client, collectors: Vec<Address>) {
    let mut asked = site.health_questions();
    asked.mark_changed();
    while asked.changed().await.is_ok() {
        // Each refusal would be a line in that daemon's log.
        let mut refusing = BTreeSet::new();
        while asked.borrow_and_update().is_some_and(|at: Instant| at.elapsed() < KEPT_UP_FOR) {
            let mut peers = site.last_cycle(schedds).unwrap_or_default();
            for address in &collectors {
                peers.insert(
                    format!("the collector at {address}"),
                    Peer { address: address.clone(), role: Role::Collector },
                );
            }
            peers.retain(|name, _| !refusing.contains(name));
            site.vitals().troubles.retain(|name, _| peers.contains_key(name));
            let mut probes = JoinSet::new();
            for (name, peer) in peers {
                probes.spawn(probe(site.clone(), client.clone(), name, peer));
                sleep(SPACING).await;
            }
            sleep(PATIENCE).await;
            refusing.extend(probes.join_all().await.into_iter().flatten());
        }
        site.vitals().troubles.clear();
    }
}

/// Those that have jobs, by what a sentence calls them.
fn schedds(record: &Record) -> BTreeMap<String, Peer> {
    let mut has_failed: BTreeMap<(&str, &str), bool> = BTreeMap::new();
    for (submitter, share) in record.pool.submitters.iter().zip(&record.shares.submitters) {
        if let Some(name) = &submitter.schedd_name {
            *has_failed.entry((name, &submitter.schedd_address)).or_default() |= share.stop(None) == Stop::ScheddFailed;
        }
    }
    let peer = |((name, address), has_failed): ((&str, &str), bool)| {
        let peer = Peer { address: address.parse().ok()?, role: Role::Schedd { has_failed } };
        Some((format!("the schedd {}", printable(name)), peer))
    };
    has_failed.into_iter().filter_map(peer).collect()
}

/// Notes what is amiss with the daemon. Gives its name back if it will not take the question.
async fn probe(site: Arc<Site>, client: Client, name: String, peer: Peer) -> Option<String> {
    let question = async {
        let mut connection = client.start_command(&peer.address, DC_QUERY_INSTANCE, Options::timeout(PATIENCE)).await?;
        connection.receive().await.map(drop)
    };
    let outcome = within(PATIENCE, question).await;
    let mut vitals = site.vitals();
    let is_refused = matches!(outcome, Err(Error::Denied(_) | Error::Security(_)));
    // A schedd hangs up on a submitter whose last job has just left, so one failure means nothing.
    let keeps_failing = peer.role == Role::Schedd { has_failed: true } && vitals.had_failures_twice();
    let trouble = match outcome {
        Err(Error::Timeout(_)) => Some(format!("has not answered for {} s or more", PATIENCE.as_secs())),
        Err(error) if !is_refused => Some(format!("cannot be reached: {}", printable(&error.to_string()))),
        _ => keeps_failing.then(|| "does not negotiate with us, and NegotiatorLog has the reason".to_owned()),
    };
    match trouble {
        Some(trouble) => vitals.troubles.insert(name.clone(), trouble),
        None => vitals.troubles.remove(&name),
    };
    (is_refused && !keeps_failing).then_some(name)
}
