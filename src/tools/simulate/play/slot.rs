//! A static or partitionable slot as its startd keeps it: what is free, and who has claimed the rest.

use std::collections::BTreeMap;

use classad::{Ad, At, Name, Value};
use foldhash::HashMap;

use super::ads;
use super::jobs::JobId;
use super::rules::Rules;
use engine::matching::room;
use engine::pool::{PoolSlot, Slot, State};

/// Bounds the memory that a slot with absurd amounts can take.
const MOST_DYNAMIC_SLOTS: usize = 10_000;

/// Amounts are held within this, so that sums of them cannot overflow.
const MOST: f64 = 1e14;

pub(super) struct ModelSlot {
    /// A static slot as it is when unclaimed; a partitionable one with what is free.
    pub ad: Ad,
    pub name: String,
    pub is_partitionable: bool,
    /// What a partitionable slot divides, and how much of each is free.
    pub assets: Vec<(Name, i64)>,
    /// Free or not.
    pub cores: f64,
    /// By the dynamic slot's number. A static slot's is 0.
    pub claims: BTreeMap<u32, Claim>,
    pub has_run_a_job: bool,
    /// Kept while the ad stays the same, since the negotiator reuses its work on such a slot.
    served: Option<PoolSlot>,
}

/// A static or dynamic slot that a schedd holds, and the job on it.
pub(super) struct Claim {
    pub room: Room,
    pub queue: usize,
    pub since: i64,
    /// A preemption is pending, so no further job may start.
    pub is_closing: bool,
    pub run: Run,
    pub served: Option<PoolSlot>,
}

/// What a claim holds.
pub(super) struct Room {
    pub number: u32,
    pub ad: Ad,
    /// Parallel to the parent's assets.
    pub amounts: Vec<i64>,
    pub cores: f64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Run {
    pub job: JobId,
    pub start: i64,
    pub end: i64,
    /// It cannot be evicted before this.
    pub retires: i64,
}

/// The position of each static or partitionable slot, by name and startd.
#[derive(Default)]
pub(super) struct Directory(HashMap<(String, Option<String>), usize>);

impl Directory {
    pub fn add(&mut self, slot: &Slot, position: usize) {
        self.0.insert((slot.name().to_owned(), slot.startd_address().map(str::to_owned)), position);
    }

    pub fn find(&self, name: &str, startd: Option<&str>) -> Option<usize> {
        self.0.get(&(name.to_owned(), startd.map(str::to_owned))).copied()
    }
}

/// How much of an asset an ad has.
pub(super) fn amount(ad: &Ad, asset: &Name, now: i64) -> Option<i64> {
    ad.evaluate(asset, None, &At(now)).as_number().map(|amount| amount.clamp(0.0, MOST) as i64)
}

pub(super) fn cores(ad: &Ad, now: i64) -> f64 {
    let cores = ad.evaluate("Cpus", None, &At(now)).as_number().filter(|cores| cores.is_finite());
    cores.unwrap_or(1.0).clamp(0.0, MOST)
}

impl ModelSlot {
    pub fn new(slot: &Slot, rules: &Rules) -> Self {
        let (mut ad, is_partitionable) = (slot.ad().clone(), slot.is_partitionable());
        let mut assets: Vec<(Name, i64)> = Vec::new();
        if is_partitionable {
            for name in room::resources(&ad).iter().filter(|name| !name.eq_ignore_ascii_case("Swap")) {
                let asset = Name::new(name);
                let free = amount(&ad, &asset, rules.start).filter(|_| assets.iter().all(|(seen, _)| *seen != asset));
                assets.extend(free.map(|free| (asset, free)));
            }
        } else if slot.is_claimed() || slot.state() == State::Matched {
            ads::vacate(&mut ad, rules, rules.start);
        }
        Self {
            name: slot.name().to_owned(),
            cores: cores(&ad, rules.start),
            ad,
            is_partitionable,
            assets,
            claims: BTreeMap::new(),
            has_run_a_job: false,
            served: None,
        }
    }

    /// The ad, to be changed.
    pub fn ad_mut(&mut self) -> &mut Ad {
        self.served = None;
        &mut self.ad
    }

    pub fn free(&self) -> Vec<i64> {
        self.assets.iter().map(|(_, free)| *free).collect()
    }

    /// What a job would take of a slot that has `ad` and `room`; none if that is too much.
    pub fn portion(&self, job: &Ad, ad: &Ad, room: &[i64], rules: &Rules, now: i64) -> Option<Vec<i64>> {
        let context = At(now);
        let consumed = |asset: &Name| ad.evaluate(format!("Consumption{asset}").as_str(), Some(job), &context);
        let asked = |asset: &Name| job.evaluate(format!("Request{asset}").as_str(), Some(ad), &context);
        let rounded = |asset: &Name| {
            let rounded = rules.roundings.get(asset).map(|rule| classad::evaluate(rule, job, Some(ad), &context));
            rounded.filter(|rounded| rounded.as_number().is_some()).unwrap_or_else(|| asked(asset))
        };
        let has_policy = self.assets.iter().all(|(asset, _)| ad.contains(format!("Consumption{asset}").as_str()));
        let fitting = |wanted: &dyn Fn(&Name) -> Value| {
            let whole = |(asset, _): &(Name, i64)| {
                let least = i64::from(!has_policy && asset.as_str().eq_ignore_ascii_case("Cpus"));
                (wanted(asset).as_number().unwrap_or(0.0).ceil() as i64).max(least)
            };
            let amounts: Vec<i64> = self.assets.iter().map(whole).collect();
            amounts.iter().zip(room).all(|(amount, room)| amount <= room).then_some(amounts)
        };
        match has_policy {
            true => fitting(&consumed),
            false => fitting(&rounded).or_else(|| fitting(&asked).filter(|_| !rules.must_round)),
        }
    }

    /// Room for a job: a new dynamic slot, or all of a static one. None if the startd would refuse the claim.
    pub fn make_room(&mut self, job: &Ad, rules: &Rules, now: i64) -> Option<Room> {
        if !self.is_partitionable {
            let whole = || Room { number: 0, ad: self.ad.clone(), amounts: Vec::new(), cores: self.cores };
            return self.claims.is_empty().then(whole);
        }
        let amounts = self.portion(job, &self.ad, &self.free(), rules, now)?;
        if amounts.iter().all(|amount| *amount == 0) || self.claims.len() >= MOST_DYNAMIC_SLOTS {
            return None;
        }
        let number = (1..).find(|number| !self.claims.contains_key(number))?;
        let ad = ads::dynamic(self, number, &amounts);
        self.change_free(&amounts, -1);
        Some(Room { number, cores: cores(&ad, now), ad, amounts })
    }

    pub fn occupy(&mut self, claim: Claim) {
        (self.has_run_a_job, self.served) = (true, None);
        self.claims.insert(claim.room.number, claim);
    }

    /// Takes back what a claim held.
    pub fn release(&mut self, room: &Room, rules: &Rules, now: i64) {
        match self.is_partitionable {
            true => self.change_free(&room.amounts, 1),
            false => ads::vacate(self.ad_mut(), rules, now),
        }
    }

    fn change_free(&mut self, amounts: &[i64], sign: i64) {
        self.served = None;
        for ((asset, free), amount) in self.assets.iter_mut().zip(amounts) {
            *free = free.saturating_add(sign * amount);
            self.ad.set(&*asset, *free);
        }
    }

    /// The number of the claim on the static or dynamic slot with this name.
    pub fn claim_named(&self, name: &str) -> Option<u32> {
        self.claims.values().find(|claim| claim.room.ad.string("Name").as_deref() == Some(name)).map(|c| c.room.number)
    }

    /// Adds the slot and its dynamic slots, as the collector would serve them.
    pub fn advertise(&mut self, rules: &Rules, now: i64, list: &mut Vec<PoolSlot>) {
        let serve = |mut ad: Ad| {
            ad.set("MyCurrentTime", now);
            ad.set("LastHeardFrom", now);
            Slot::new(ad).ok().map(|slot| rules.collector.serve(slot, &At(now)))
        };
        let is_fetched = |ad: &Ad| rules.collector.is_fetched(ad, &At(now));
        if self.is_partitionable || self.claims.is_empty() {
            if self.served.is_none() {
                self.served =
                    serve(if self.is_partitionable { ads::parent(self, rules, now) } else { self.ad.clone() });
            }
            list.extend(self.served.iter().filter(|served| is_fetched(served.slot.ad())).cloned());
        }
        for claim in self.claims.values_mut().filter(|claim| is_fetched(&claim.room.ad)) {
            if claim.served.is_none() {
                claim.served = serve(claim.room.ad.clone());
            }
            list.extend(claim.served.clone());
        }
    }
}
