//! Slots, submitters and a toy market in which any job fits any free slot.

use classad::{Ad, At};

use engine::fairshare::*;
use engine::pool::{Slot, Submitter};

pub const NOW: i64 = 1_800_000_000;

pub fn slot(name: &str, state: &str, user: Option<&str>) -> Slot {
    let mut ad = Ad::new();
    ad.set("Name", name);
    ad.set("StartdIpAddr", "<10.0.0.1:9618>");
    ad.set("State", state);
    if let Some(user) = user {
        ad.set("RemoteUser", user);
    }
    Slot::new(ad).unwrap()
}

pub fn claimed(count: usize, user: &str) -> Vec<Slot> {
    (0..count).map(|number| slot(&format!("{user}-{number}"), "Claimed", Some(user))).collect()
}

pub fn submitter(name: &str, idle_jobs: i64) -> Submitter {
    let mut ad = Ad::new();
    ad.set("Name", name);
    ad.set("ScheddIpAddr", "<10.0.0.2:9618>");
    ad.set("ScheddName", "submit");
    ad.set("IdleJobs", idle_jobs);
    Submitter::new(ad).unwrap()
}

pub fn group(name: &str, quota: Quota) -> GroupSettings {
    GroupSettings { name: name.to_owned(), quota, accept_surplus: false, autoregroup: false, priority_factor: None }
}

pub fn with_groups(groups: impl IntoIterator<Item = GroupSettings>) -> Settings {
    Settings { groups: GroupTree::new(groups.into_iter().collect(), false, false).0, ..Settings::default() }
}

/// A cycle without negotiation over slots of weight 1.
pub fn account_for(accountant: &mut Accountant, now: i64, slots: &[Slot]) {
    let ledger = accountant.begin_cycle(now, slots.iter().map(|slot| (slot, 1.0)), &[]);
    accountant.end_cycle(ledger, []);
}

#[derive(Default)]
pub struct ToyMarket {
    pub now: i64,
    pub free: Vec<(Slot, f64)>,
    /// For each submitter ad: jobs left, matches made and their weight.
    pub idle: Vec<i64>,
    pub matches: Vec<usize>,
    pub charged: Vec<f64>,
    pub turns: Vec<Seat>,
    pub broken: Option<usize>,
    pub out_of_time: Option<usize>,
    pub statistics: Statistics,
}

impl ToyMarket {
    pub fn new(weights: &[f64]) -> Self {
        let free =
            weights.iter().enumerate().map(|(n, &weight)| (slot(&format!("free{n}"), "Unclaimed", None), weight));
        Self { now: NOW, free: free.collect(), ..Self::default() }
    }

    /// One cycle over the free slots and `held` ones of weight 1.
    pub fn run(mut self, accountant: &mut Accountant, submitters: &[Submitter], held: &[Slot]) -> Self {
        let free = self.free.iter().map(|(slot, weight)| (slot, *weight));
        let slots = held.iter().map(|slot| (slot, 1.0)).chain(free);
        let weight = slots.clone().map(|(_, weight)| weight).sum();
        let least_weight = slots.clone().map(|(_, weight)| weight).fold(f64::MAX, f64::min);
        let mut ledger = accountant.begin_cycle(self.now, slots, submitters);
        self.free.retain(|(_, weight)| *weight > 0.0);
        self.idle = submitters.iter().map(|submitter| submitter.idle_jobs).collect();
        (self.matches, self.charged) = (vec![0; submitters.len()], vec![0.0; submitters.len()]);
        let free = || self.free.iter().map(|(_, weight)| *weight);
        let (free_weight, least_free_weight) = (free().sum(), free().fold(f64::MAX, f64::min));
        let pool = PoolSize { weight, least_weight, group_total: weight, free_weight, least_free_weight };
        self.statistics = share_out(&pool, submitters, &mut ledger, &At(self.now), &mut self);
        accountant.end_cycle(ledger, []);
        self
    }
}

impl Market for ToyMarket {
    fn now(&self) -> i64 {
        self.now
    }

    fn slots_left(&self) -> usize {
        self.free.len()
    }

    fn begin_spin(&mut self, _: &[Seat]) {}

    fn time_used(&mut self, seat: Seat) -> Option<TimeUsed> {
        (self.out_of_time != Some(seat.submitter)).then(TimeUsed::default)
    }

    fn take_turn(&mut self, turn: &mut Turn<'_>) -> TurnEnd {
        let who = turn.seat().submitter;
        self.turns.push(turn.seat());
        if self.broken == Some(who) {
            return TurnEnd::Failed;
        }
        let mut rejected = false;
        while let Some(attempt) = turn.next_attempt() {
            if rejected || self.idle[who] == 0 {
                return TurnEnd::OutOfRequests;
            }
            let offered = if attempt == AttemptKind::Any { &self.free[..] } else { &[] };
            let Some(found) = offered.iter().position(|(_, weight)| turn.free_allowance().fits(*weight)) else {
                if !offered.is_empty() {
                    turn.rejected_for_limit();
                }
                rejected = true;
                continue;
            };
            let (slot, cost) = self.free.remove(found);
            turn.charge(Charge {
                slot: &slot,
                cost,
                was_free: true,
                consumption_policy: false,
                limits: Some("matlab"),
            });
            self.idle[who] -= 1;
            self.matches[who] += 1;
            self.charged[who] += cost;
        }
        TurnEnd::Stopped
    }
}
