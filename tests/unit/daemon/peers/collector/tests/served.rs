//! The fetcher against model collectors on loopback.

use std::sync::{Arc, Mutex};

use super::model::{Model, ad};
use super::{claim, slot};
use crate::config::{self, Config};
use crate::daemon::peers::collector::Fetcher;
use crate::daemon::peers::collector::connection::DC_QUERY_INSTANCE;
use crate::daemon::peers::collector::query::{QUERY_COLLECTOR_ADS, QUERY_MULTIPLE_PVT_ADS};
use cedar::{self, Client, Commands, Level, Listen, Node, Server};
use engine::cycle::ClaimedSlots;

#[derive(Clone)]
struct Served {
    address: String,
    /// The model, and the number of its process.
    state: Arc<Mutex<(Model, u8)>>,
}

impl Served {
    async fn start(slots: usize) -> Self {
        let commands = Commands::new()
            .add(DC_QUERY_INSTANCE, "DC_QUERY_INSTANCE", &[Level::Read])
            .add(QUERY_COLLECTOR_ADS, "QUERY_COLLECTOR_ADS", &[Level::Read])
            .add(QUERY_MULTIPLE_PVT_ADS, "QUERY_MULTIPLE_PVT_ADS", &[Level::Read]);
        let mut server =
            Server::start(&Node::new(crate::open_security::permissive()), Listen::default(), commands).await.unwrap();
        let served = Self { address: server.address().to_string(), state: Arc::default() };
        served.restart(slots, "");
        let own = served.clone();
        tokio::spawn(async move {
            while let Some(request) = server.accept().await {
                let _ = own.serve(request).await;
            }
        });
        served
    }

    async fn serve(&self, mut request: cedar::Request) -> cedar::Result<()> {
        let mut reply = request.connection.message();
        if request.command == DC_QUERY_INSTANCE {
            reply.bytes(&[self.state.lock().unwrap().1; 16]);
        } else {
            let query = request.connection.receive().await?.ad()?;
            for ad in self.state.lock().unwrap().0.answer(&query) {
                reply.int(1).ad_lines(ad);
            }
            reply.int(0);
        }
        request.connection.send(&reply).await
    }

    fn restart(&self, slots: usize, more: &str) {
        let (model, process) = &mut *self.state.lock().unwrap();
        model.restart();
        *process += 1;
        (0..slots).for_each(|n| model.update(slot(&format!("s{n}"), more), claim("id")));
    }
}

fn fetcher(collectors: &[&str], knobs: &str) -> Fetcher {
    let text = format!("COLLECTOR_HOST = {}\nHAD_USE_PRIMARY = true\n{knobs}", collectors.join(" "));
    let settings = config::peers::read_collector(&Config::from_text(&text).unwrap()).unwrap();
    Fetcher::new(Client::new(crate::open_security::permissive()), settings)
}

/// The `Memory` of each slot.
async fn fetch(fetcher: &mut Fetcher) -> Vec<i64> {
    let snapshot = fetcher.fetch(&ClaimedSlots::Whole).await.unwrap();
    snapshot.slots.iter().filter_map(|each| each.slot.ad().integer("Memory")).collect()
}

#[tokio::test]
async fn a_merge_that_the_collector_counts_is_seen_at_once() {
    let collector = Served::start(1).await;
    let mut fetcher = fetcher(&[&collector.address], "");
    assert_eq!(fetch(&mut fetcher).await, [1]);
    collector.state.lock().unwrap().0.merge(&slot("s0", "Memory = 7"));
    // The delay of a merge in a pool of one slot.
    tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    assert_eq!(fetch(&mut fetcher).await, [7]);
}

#[tokio::test]
async fn without_statistics_a_merge_is_seen_by_a_full_fetch_which_each_knob_brings_about() {
    for (knobs, seen) in [
        ("", 1),
        ("NEGOTIATOR_INTERVAL = 0", 7),
        ("NEGOTIATOR_FULL_FETCH_INTERVAL = 0", 7),
        ("NEGOTIATOR_INCREMENTAL_FETCH = false", 7),
    ] {
        let collector = Served::start(1).await;
        collector.state.lock().unwrap().0.lacks_statistics = true;
        let mut fetcher = fetcher(&[&collector.address], knobs);
        assert_eq!(fetch(&mut fetcher).await, [1]);
        collector.state.lock().unwrap().0.merge(&slot("s0", "Memory = 7"));
        assert_eq!(fetch(&mut fetcher).await, [seen], "{knobs}");
    }
}

#[tokio::test]
async fn while_the_counts_stand_still_only_submitters_are_fetched_and_any_counted_change_is_seen() {
    type Change = fn(&mut Model);
    let changes: [(Change, i64); 4] = [
        (|model| model.update(slot("s0", "Memory = 7"), claim("id")), 8),
        (|model| model.merge(&slot("s0", "Memory = 7")), 8),
        (|model| model.invalidate(&slot("s0", "")), 1),
        (
            |model| {
                model.acknowledges_updates = true;
                model.update(slot("s0", "Memory = 7"), claim("id"));
            },
            8,
        ),
    ];
    for (change, memory) in changes {
        let collector = Served::start(2).await;
        let model = || collector.state.lock().unwrap();
        let mut fetcher = fetcher(&[&collector.address], "");
        fetch(&mut fetcher).await;
        fetch(&mut fetcher).await;
        let slot_queries = model().0.slot_queries;
        let submitter = r#"MyType = "Submitter"; Name = "ann@pool"; ScheddIpAddr = "<10.0.0.1:9618>"; IdleJobs = 1"#;
        model().0.submitters.push(ad(submitter));
        for _ in 0..2 {
            let snapshot = fetcher.fetch_trusting_counts(&ClaimedSlots::Whole).await.unwrap();
            assert_eq!(snapshot.slots.iter().filter(|each| each.claims.is_some()).count(), 2);
            assert_eq!(snapshot.submitters.len(), 1);
        }
        assert_eq!(model().0.slot_queries, slot_queries);

        change(&mut model().0);
        // The delay of a merge in a pool of two slots.
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        let snapshot = fetcher.fetch_trusting_counts(&ClaimedSlots::Whole).await.unwrap();
        assert_eq!(snapshot.slots.iter().filter_map(|each| each.slot.ad().integer("Memory")).sum::<i64>(), memory);
    }
}

#[tokio::test]
async fn a_restart_is_noticed_although_the_stamps_are_the_same() {
    let collector = Served::start(2).await;
    let mut fetcher = fetcher(&[&collector.address], "");
    assert_eq!(fetch(&mut fetcher).await, [1, 1]);
    collector.restart(2, "Memory = 5");
    assert_eq!(fetch(&mut fetcher).await, [5, 5]);
}

#[tokio::test]
async fn a_silent_collector_is_not_waited_for() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let collector = Served::start(1).await;
    let mut fetcher = fetcher(&[&silent.local_addr().unwrap().to_string(), &collector.address], "QUERY_TIMEOUT = 0");
    assert_eq!(fetch(&mut fetcher).await, [1]);
}

#[tokio::test]
async fn a_failure_names_every_collector() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let addresses = [socket.local_addr(), silent.local_addr()].map(|address| address.unwrap().to_string());
    let mut fetcher = fetcher(&[&addresses[0], &addresses[1]], "QUERY_TIMEOUT = 1");
    let error = fetcher.fetch(&ClaimedSlots::Whole).await.unwrap_err().to_string();
    assert!(addresses.iter().all(|address| error.contains(address)), "{error}");
}
