//! Whole cycles, on pools and schedds that live in memory.

mod backfill;
mod costly;
mod exact_shares;
mod invariants;
mod knobs;
mod pending;
mod reservations;
mod subpools;
mod wakes;

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::config::{self, Config};
use crate::random_pools::{NOW, ad};
use classad::Ad;
use engine::cycle::*;
use engine::fairshare::{self, Accountant};
use engine::pool::Snapshot;
use engine::pool::{ClaimId, Claims, Match, PoolSlot, Rejection, Request, Slot, Submitter};

/// Schedds that keep what they are told.
#[derive(Default)]
struct Recorded {
    queues: HashMap<String, Vec<Request>>,
    turn: (String, VecDeque<Request>),
    significant: String,
    matches: Vec<(String, Request, Match)>,
    rejections: Vec<String>,
    /// The cluster of each.
    rejected: Vec<i64>,
    /// How many turns have begun.
    conversations: usize,
    /// The most jobs that a turn is offered.
    offer_limit: Option<i64>,
    /// These submitters' schedds cannot be reached.
    down: Vec<String>,
}

impl Schedds for Recorded {
    fn begin_cycle(&mut self, significant_attributes: &str) {
        self.significant = significant_attributes.into();
    }

    fn prefetch(&mut self, _: &[Queue<'_>]) {}

    fn begin_turn(&mut self, queue: &Queue<'_>) -> Result<(), ScheddFailed> {
        let name = &queue.submitter.advertised_name;
        let mut left = self.offer_limit.unwrap_or(i64::MAX);
        let offered = self.queues[name].iter().filter(|request| queue.includes(request.autocluster)).map(|request| {
            let count = request.count.min(left);
            left -= count;
            Request { count, ..request.clone() }
        });
        let idle = offered.filter(|request| request.count > 0).collect();
        self.conversations += 1;
        self.turn = (name.clone(), idle);
        if self.down.contains(name) { Err(ScheddFailed) } else { Ok(()) }
    }

    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed> {
        Ok(self.turn.1.pop_front())
    }

    fn send_match(&mut self, request: &Request, made: &Match) -> Result<Delivery, ScheddFailed> {
        let queue = self.queues.get_mut(&self.turn.0).unwrap();
        let queued = queue.iter_mut().find(|queued| queued.cluster == request.cluster).unwrap();
        queued.count -= i64::from(!made.slot.is_offline());
        self.matches.push((self.turn.0.clone(), request.clone(), made.clone()));
        Ok(Delivery::Sent)
    }

    fn send_rejection(&mut self, request: &Request, rejection: &Rejection) -> Result<(), ScheddFailed> {
        self.rejected.push(request.cluster);
        self.rejections.push(rejection.to_string());
        Ok(())
    }

    fn end_turn(&mut self) {}
}

impl Recorded {
    fn slots(&self) -> Vec<&str> {
        self.matches.iter().map(|(.., made)| made.slot.name()).collect()
    }
}

/// A clock on which a second passes at every look.
#[derive(Default)]
struct Ticking(Cell<u64>);

impl Clock for Ticking {
    fn start(&self) -> i64 {
        NOW
    }

    fn elapsed(&self) -> Duration {
        Duration::from_secs(self.0.replace(self.0.get() + 1))
    }
}

/// A negotiator with its pool and queues. Each cycle sees the queues full again.
struct Pool {
    settings: Settings,
    own_ad: Ad,
    negotiator: Negotiator,
    accountant: Mutex<Accountant>,
    slots: Vec<PoolSlot>,
    queues: Vec<(String, Vec<Request>)>,
    down: Vec<String>,
    offer_limit: Option<i64>,
    report: Report,
}

impl Pool {
    fn new(configuration: &str) -> Self {
        // Nothing claims these slots, unless a test does so itself.
        let configuration = format!("NEGOTIATOR_PENDING_MATCH_TIMEOUT = 0\n{configuration}\n");
        let settings = config::cycle::read(&Config::from_text(&configuration).unwrap()).unwrap();
        let accountant = Mutex::new(Accountant::new(settings.fairshare.clone()));
        let report = Report::default();
        Self {
            settings,
            own_ad: Ad::new(),
            negotiator: Negotiator::default(),
            accountant,
            slots: Vec::new(),
            queues: Vec::new(),
            down: Vec::new(),
            offer_limit: None,
            report,
        }
    }

    /// Adds an idle one-core slot that takes any job; `changes` are further lines, separated by `;`.
    fn slot(mut self, name: &str, changes: &str) -> Self {
        let usual = format!(
            "Name = \"{name}\"; MyAddress = \"<127.0.0.1:1>\"; StartdIpAddr = \"<127.0.0.1:1>\"; State = \"Unclaimed\"; \
             SlotID = 1; Cpus = 1; Memory = 1000; Rank = 0.0; CurrentRank = 0.0; Requirements = true; {changes}"
        );
        let slot = Arc::new(Slot::new(ad(usual.split(';').filter(|line| !line.trim().is_empty()))).unwrap());
        let ids = (0..20).map(|n| ClaimId::new(format!("{name}#{n}#secret"))).collect();
        self.slots.push(PoolSlot { slot, claims: Some(Arc::new(Claims::new(ids, Vec::new()))) });
        self
    }

    /// Adds a submitter with `count` jobs that run anywhere.
    fn jobs(mut self, submitter: &str, count: u32, changes: &str) -> Self {
        let usual = format!(
            "ClusterId = 1; ProcId = 0; AutoClusterId = 1; _condor_RESOURCE_COUNT = {count}; RequestCpus = 1; \
             RequestMemory = 100; Rank = 0.0; Requirements = true; {changes}"
        );
        let request = Request::new(ad(usual.split(';').filter(|line| !line.trim().is_empty()))).unwrap();
        match self.queues.iter_mut().find(|(name, _)| name == submitter) {
            Some((_, requests)) => requests.push(request),
            None => self.queues.push((submitter.into(), vec![request])),
        }
        self
    }

    /// Forgets all that is not in the accountant's file.
    fn restart(&mut self) {
        let file = self.accountant.lock().unwrap().take_snapshot(fairshare::Header { sequence: 1, created_at: NOW });
        let journal = fairshare::Journal::read(file.as_bytes()).unwrap();
        self.accountant = Mutex::new(Accountant::restore(self.settings.fairshare.clone(), journal));
        self.negotiator = Negotiator::default();
    }

    fn cycle(&mut self) -> Recorded {
        self.cycle_by(&Stopped(NOW))
    }

    fn cycle_by(&mut self, clock: &dyn Clock) -> Recorded {
        let submitter = |(name, requests): &(String, Vec<Request>)| {
            let mut ad = ad(["ScheddIpAddr = \"<127.0.0.1:2>\"", "ScheddName = \"schedd\""]);
            ad.set("Name", name.as_str());
            ad.set("IdleJobs", requests.iter().map(|request| request.count).sum::<i64>());
            Submitter::new(ad).unwrap()
        };
        let snapshot = Snapshot { slots: self.slots.clone(), submitters: self.queues.iter().map(submitter).collect() };
        let queues = self.queues.iter().cloned().collect();
        let mut schedds =
            Recorded { queues, down: self.down.clone(), offer_limit: self.offer_limit, ..Recorded::default() };
        self.run(&snapshot, &mut schedds, clock);
        schedds
    }

    fn run(&mut self, snapshot: &Snapshot, schedds: &mut Recorded, clock: &dyn Clock) {
        let input = CycleInput {
            snapshot,
            settings: &self.settings,
            own_ad: &self.own_ad,
            accountant: &self.accountant,
            schedds,
            clock,
        };
        self.report = self.negotiator.run(input).report;
    }
}

fn usage(accountant: &Accountant, user: &str) -> f64 {
    accountant.record(user).map_or(0.0, |record| record.number(fairshare::Field::WeightedResourcesUsed))
}
