//! Slots, submitters and a matchmaker for which any job fits any free slot.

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
    let accounts = accountant.begin_cycle(now, slots.iter().map(|slot| (slot, 1.0)), &[], &[]);
    accountant.end_cycle(accounts, []);
}

#[derive(Default)]
pub struct SimpleMatchmaker {
    pub now: i64,
    pub free: Vec<(Slot, f64)>,
    /// For each submitter ad: jobs left, matches made and their weight.
    pub idle: Vec<i64>,
    pub matches: Vec<usize>,
    pub charged: Vec<f64>,
    pub turns: Vec<QueueId>,
    pub broken: Option<usize>,
    pub out_of_time: Option<usize>,
    pub statistics: Statistics,
}

impl SimpleMatchmaker {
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
        let mut accounts = accountant.begin_cycle(self.now, slots, &[], submitters);
        self.free.retain(|(_, weight)| *weight > 0.0);
        self.idle = submitters.iter().map(|submitter| submitter.idle_jobs).collect();
        (self.matches, self.charged) = (vec![0; submitters.len()], vec![0.0; submitters.len()]);
        let free = || self.free.iter().map(|(_, weight)| *weight);
        let (free_weight, least_free_weight) = (free().sum(), free().fold(f64::MAX, f64::min));
        let pool = PoolSize { weight, least_weight, group_total: weight, free_weight, least_free_weight };
        let submitters = submitters.iter().cloned().collect();
        self.statistics = share_out(&pool, &submitters, &mut accounts, &At(self.now), &mut self).statistics;
        accountant.end_cycle(accounts, []);
        self
    }
}

impl Matchmaker for SimpleMatchmaker {
    fn now(&self) -> i64 {
        self.now
    }

    fn slots_left(&self) -> usize {
        self.free.len()
    }

    fn begin_spin(&mut self, _: &[QueueId]) {}

    fn time_used(&mut self, queue: QueueId) -> Option<TimeUsed> {
        (self.out_of_time != Some(queue.submitter.into())).then(TimeUsed::default)
    }

    fn take_turn(&mut self, turn: &mut Turn<'_>) -> Stop {
        let who = usize::from(turn.queue().submitter);
        self.turns.push(turn.queue());
        if self.broken == Some(who) {
            return Stop::ScheddFailed;
        }
        let mut rejected = false;
        loop {
            let limits = match turn.next_limits() {
                Ok(limits) => limits,
                Err(stop) => return stop,
            };
            if rejected || self.idle[who] == 0 {
                return Stop::OutOfRequests;
            }
            let offered = if limits.rank_only { &[] } else { &self.free[..] };
            let Some(found) = offered.iter().position(|(_, weight)| limits.allows_free(*weight)) else {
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
                concurrency_limits: Some("matlab"),
            });
            self.idle[who] -= 1;
            self.matches[who] += 1;
            self.charged[who] += cost;
        }
    }
}
