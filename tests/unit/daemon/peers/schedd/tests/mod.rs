//! Conversations with scripted schedds.

mod overlap;
mod scripted;
mod slow_reader;

use std::sync::Arc;
use std::time::Duration;

use classad::Ad;
use tokio::runtime::Runtime;

use self::scripted::Scripted;
use super::Connections;
use crate::config::{self, Config};
use cedar::{self, Client};
use engine::cycle::{Delivery, Queue, ScheddFailed, Schedds};
use engine::pool::{ClaimId, Match, Rejection, Slot, Submitter};

const PATIENCE: Duration = Duration::from_secs(60);

struct Fixture {
    connections: Connections,
    schedd: Scripted,
    runtime: Runtime,
}

impl Fixture {
    fn new(knobs: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let settings = config::peers::read_schedd(&Config::from_text(knobs).unwrap(), "us").unwrap();
        let mut connections =
            Connections::new(Client::new(crate::open_security::permissive()), runtime.handle().clone(), settings);
        connections.begin_cycle("RequestMemory");
        Self { connections, schedd: Scripted::start(&runtime), runtime }
    }

    fn submitter(&self, name: &str) -> Submitter {
        submitter(name, &self.schedd.address)
    }

    fn prefetch(&mut self, submitters: &[&Submitter]) {
        self.connections.prefetch(&submitters.iter().map(|submitter| queue(submitter)).collect::<Vec<_>>());
    }

    /// Takes a turn in which every request is rejected, and gives their clusters.
    fn reject_all(&mut self, submitter: &Submitter) -> Result<Vec<i64>, ScheddFailed> {
        self.connections.begin_turn(&queue(submitter))?;
        let mut clusters = Vec::new();
        while let Some(request) = self.connections.next_request()? {
            self.connections.send_rejection(&request, &Rejection::default())?;
            clusters.push(request.cluster);
        }
        self.connections.end_turn();
        Ok(clusters)
    }

    /// Takes a turn in which the first request gets these matches.
    fn give(&mut self, submitter: &Submitter, matches: &[Match]) -> Vec<Delivery> {
        self.connections.begin_turn(&queue(submitter)).unwrap();
        let request = self.connections.next_request().unwrap().unwrap();
        let deliveries = matches.iter().map(|made| self.connections.send_match(&request, made).unwrap()).collect();
        self.connections.end_turn();
        deliveries
    }

    /// Ends the cycle and starts another. `expected` is separated by commas.
    #[track_caller]
    fn assert_heard(&mut self, expected: &str) {
        self.connections.finish();
        assert_eq!(self.schedd.heard(&self.runtime, expected.split(", ").count()).join(", "), expected);
        self.connections.begin_cycle("RequestMemory");
    }
}

fn submitter(name: &str, address: &str) -> Submitter {
    let mut ad = Ad::new();
    ad.set("Name", name);
    ad.set("ScheddIpAddr", address);
    ad.set("SubmitterTag", "");
    ad.set("CondorVersion", cedar::VERSION);
    Submitter::new(ad).unwrap()
}

fn queue(submitter: &Submitter) -> Queue<'_> {
    Queue::new(submitter, None)
}

fn made(startd: &str, claim: Option<&str>, preempted: &[&str]) -> Match {
    let mut ad = Ad::new();
    ad.set("Name", "slot1");
    ad.set("StartdIpAddr", startd);
    ad.set("Capability", "secret");
    let slot = Arc::new(Slot::new(ad.clone()).unwrap());
    Match { slot, ad, claim: claim.map(ClaimId::new), preempted: preempted.iter().map(ClaimId::new).collect() }
}

/// Connections to it are refused for as long as the socket lives.
fn dead_address() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = format!("<{}>", socket.local_addr().unwrap());
    (socket, address)
}

fn rejections(clusters: &[i64]) -> String {
    let one = |n| format!("reject no match found |{n}|{n}.0| Some(\"no match found\")");
    clusters.iter().map(one).collect::<Vec<_>>().join(", ")
}

#[test]
fn matches_carry_their_claims_and_no_private_attribute() {
    let mut test = Fixture::new("");
    let ann = test.submitter("ann");
    test.prefetch(&[&ann]);
    test.give(&ann, &[made("", Some("a"), &[]), made("", Some("a"), &["b", "c"]), made("", None, &[])]);
    test.assert_heard(
        "connect, open ann, list 200, end, open ann, \
         match [a] with 2 attributes, match [a b c ] with 2 attributes, match [null] with 2 attributes, end",
    );
}

#[test]
fn an_old_schedd_gets_no_diagnostic_ad_and_an_empty_list_no_end() {
    let mut test = Fixture::new("");
    let (idle, old) = (test.submitter("idle"), test.submitter("old"));
    test.prefetch(&[&idle, &old]);
    assert_eq!((test.reject_all(&idle), test.reject_all(&old)), (Ok(vec![]), Ok(vec![1, 2, 3])));
    let rejections = rejections(&[1, 2, 3]).replace("Some(\"no match found\")", "None");
    test.assert_heard(&format!("connect, open idle, list 200, open old, list 200, end, open old, {rejections}, end"));
}

#[test]
fn a_full_batch_is_followed_by_more() {
    let mut test = Fixture::new("NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE = 2");
    let ann = test.submitter("ann");
    test.prefetch(&[&ann]);
    assert_eq!(test.reject_all(&ann), Ok(vec![1, 2, 3]));
    let (first, second) = (rejections(&[1, 2]), rejections(&[3]));
    test.assert_heard(&format!("connect, open ann, list 2, end, open ann, {first}, list 2, {second}, end"));
}

#[test]
fn a_malformed_request_costs_only_itself() {
    let mut test = Fixture::new("");
    assert_eq!(test.reject_all(&test.submitter("sloppy")), Ok(vec![1, 3]));

    let mut test = Fixture::new("USE_RESOURCE_REQUEST_COUNTS = false");
    assert_eq!(test.reject_all(&test.submitter("sloppy")), Ok(vec![1, 3]));
    let (first, third) = (rejections(&[1]), rejections(&[3]));
    test.assert_heard(&format!("connect, open sloppy, one, {first}, one, pass, one, {third}, one"));
}

#[test]
fn a_batch_is_fetched_again_only_if_a_match_may_have_changed_it() {
    let mut test = Fixture::new("");
    let (ann, bob) = (test.submitter("ann"), test.submitter("bob"));
    for _ in 0..2 {
        test.prefetch(&[&ann, &bob]);
        test.give(&ann, &[]);
        test.give(&bob, &[]);
    }
    test.give(&bob, &[made("", Some("a"), &[])]);
    // Bob's match may also have taken room that the schedd needs for Ann's jobs.
    test.prefetch(&[&ann, &bob]);
    let both = "open ann, list 200, end, open bob, list 200, end";
    test.assert_heard(&format!("connect, {both}, open bob, list 200, match [a] with 2 attributes, end, {both}"));
}

#[test]
fn a_connection_is_kept_and_replaced_once_it_is_closed() {
    let mut test = Fixture::new("");
    let idle = test.submitter("idle");
    for expected in ["connect, open idle, list 200", "open idle, list 200"] {
        test.prefetch(&[&idle]);
        test.assert_heard(expected);
    }
    test.schedd.close_connections(&test.runtime);
    assert_eq!(test.reject_all(&test.submitter("ann")), Ok(vec![1, 2, 3]));
}

#[test]
fn hanging_up_or_talking_nonsense_costs_only_that_submitter() {
    let mut test = Fixture::new("");
    let submitters = ["ann", "vanishes", "babbles", "bob"].map(|name| test.submitter(name));
    test.prefetch(&submitters.each_ref());
    let outcomes = submitters.each_ref().map(|submitter| test.reject_all(submitter).is_ok());
    assert_eq!(outcomes, [true, false, false, true]);
}

#[test]
fn a_dead_or_silent_schedd_costs_only_its_submitters_and_only_for_the_cycle() {
    // At stock's pace. With prompt cycles a silent schedd is left out until it answers.
    let mut test = Fixture::new("NEGOTIATOR_TIMEOUT = 3\nNEGOTIATOR_PROMPT_CYCLES = false");
    let (other, (_socket, dead)) = (Scripted::start(&test.runtime), dead_address());
    let (stalls, ann) = (test.submitter("stalls"), test.submitter("ann"));
    let submitters = [&submitter("bob", &other.address), &submitter("eve", &dead), &stalls, &ann];
    test.prefetch(&submitters);
    assert_eq!(submitters.map(|submitter| test.reject_all(submitter).is_ok()), [true, false, false, false]);
    test.assert_heard("connect, open stalls, list 200");
    assert_eq!(test.reject_all(&ann), Ok(vec![1, 2, 3]));
}

#[test]
fn a_turn_does_not_wait_for_the_prefetches_of_others() {
    let mut test = Fixture::new("NEGOTIATOR_TIMEOUT = 0\nNEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME = 0");
    let (ann, stalls) = (test.submitter("ann"), test.submitter("stalls"));
    test.prefetch(&[&ann, &stalls]);
    assert_eq!(test.reject_all(&ann), Ok(vec![1, 2, 3]));
}

#[test]
fn a_startd_is_informed_first_or_its_slot_is_dropped() {
    let mut test = Fixture::new("NEGOTIATOR_INFORM_STARTD = true\nNEGOTIATOR_USE_NONBLOCKING_STARTD_CONTACT = false");
    let (startd, (_socket, dead)) = (Scripted::start(&test.runtime), dead_address());
    let deliveries =
        test.give(&test.submitter("ann"), &[made(&dead, Some("a"), &[]), made(&startd.address, Some("b"), &[])]);
    assert_eq!(deliveries, [Delivery::StartdUnreachable, Delivery::Sent]);
    assert_eq!(startd.heard(&test.runtime, 1), ["informed of b"]);
    test.assert_heard("connect, open ann, list 200, match [b] with 2 attributes, end");
}
