//! Claims that are late, refused and dropped, and the promises that hold in spite of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::invariants::{Verdict, require};
use super::locked;
use super::schedd::{Heard, OFFLINE};
use super::world::{CANARY, World};
use crate::daemon::Settings;
use engine::fairshare::{Accountant, Quota};

/// The concurrency limit that the trials give to the jobs of group `b`.
pub const LICENCES: usize = 3;
/// In seconds after the match's cycle, which is within the default timeout.
const LATEST_CLAIM: u64 = 12;
/// Stock's default interval, less a second for the rounding of times.
const STOCK_PERIOD: Duration = Duration::from_secs(59);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Accepted,
    /// The startd answers no, and makes a new claim id.
    Refused,
    /// The schedd never asks the startd.
    Dropped,
}

/// A match that its schedd has yet to act on.
struct OnItsWay {
    heard: Heard,
    schedd: usize,
    fate: Fate,
    due: Instant,
}

/// What the schedds do with their matches.
#[derive(Default)]
pub struct Claims {
    on_their_way: Vec<OnItsWay>,
    /// Those that startds have accepted, or are about to.
    ids_in_use: BTreeSet<String>,
    /// By user.
    last_matches: BTreeMap<String, Instant>,
    /// The matches of the last cycle.
    newest: Vec<Heard>,
    /// Those of them whose claim ids were in use.
    repeated: Vec<Heard>,
    /// `last_matches` before that cycle.
    earlier_matches: BTreeMap<String, Instant>,
    /// How many matches have met each fate.
    pub fates: BTreeMap<Fate, usize>,
}

impl Claims {
    /// Takes each schedd's matches of a cycle that has just ended.
    pub fn take(&mut self, heard: &[Vec<Heard>], now: Instant, rng: &mut Rng) {
        self.earlier_matches.clone_from(&self.last_matches);
        self.newest.clear();
        self.repeated.clear();
        for (schedd, matches) in heard.iter().enumerate() {
            for heard in matches.iter().filter(|heard| heard.claim != OFFLINE && heard.user != CANARY) {
                let fate = match rng.u8(..10) {
                    0 => Fate::Refused,
                    1 => Fate::Dropped,
                    _ => Fate::Accepted,
                };
                if self.ids_in_use.contains(&heard.claim) {
                    self.repeated.push(heard.clone());
                } else if fate == Fate::Accepted {
                    self.ids_in_use.insert(heard.claim.clone());
                }
                *self.fates.entry(fate).or_default() += 1;
                self.last_matches.insert(heard.user.clone(), now);
                self.newest.push(heard.clone());
                let due = now + Duration::from_secs(rng.u64(..=LATEST_CLAIM));
                self.on_their_way.push(OnItsWay { heard: heard.clone(), schedd, fate, due });
            }
        }
    }

    /// Lets the schedds act on the matches that are due by then.
    pub fn arrive(&mut self, time: Instant, world: &mut World) {
        for OnItsWay { heard, schedd, fate, .. } in self.on_their_way.extract_if(.., |each| each.due <= time) {
            match fate {
                Fate::Accepted => {
                    world.claim(&heard);
                    continue;
                }
                Fate::Refused => world.refuse(&heard),
                Fate::Dropped => {}
            }
            let queues = &mut locked(&world.schedds[schedd].state).queues;
            let mut clusters = queues.get_mut(&heard.user).into_iter().flatten();
            if let Some(cluster) = clusters.find(|cluster| Some(cluster.id) == heard.cluster) {
                cluster.jobs += 1;
            }
        }
    }

    /// Lets them act on all.
    pub fn all_arrive(&mut self, now: Instant, world: &mut World) {
        self.arrive(now + Duration::from_secs(LATEST_CLAIM), world);
    }

    pub fn forget_recent_matches(&mut self) {
        self.last_matches.clear();
    }

    /// Checks the last cycle's matches by what the startds will hold, which is more than any collector shows yet.
    pub fn check(&self, world: &World, bounds: &Bounds, cycle_start: Instant) -> Verdict {
        require!(self.repeated.is_empty(), "a claim id in use was sent again: {:?}", self.repeated);
        let held = self.held_in_the_end(world);
        let weights_of = |prefix: &str| -> Vec<usize> {
            held.iter().filter(|(user, _)| user.starts_with(prefix)).map(|(_, weight)| *weight).collect()
        };
        // Stock's arithmetic may pass a bound, but only in a cycle that stock too could have run.
        let is_binding = |prefix: &str| {
            let mut theirs = self.earlier_matches.iter().filter(|(user, _)| user.starts_with(prefix));
            bounds.are_exact || theirs.any(|(_, time)| cycle_start < *time + STOCK_PERIOD)
        };
        for Heard { user, .. } in &self.newest {
            if user.starts_with("b.") {
                let jobs = weights_of("b.").len();
                require!(jobs <= LICENCES, "{jobs} jobs hold the concurrency limit of {LICENCES}");
            }
            for (prefix, most) in &bounds.weights {
                let weight: usize = weights_of(prefix).iter().sum();
                let is_passed = user.starts_with(prefix) && weight > *most && is_binding(prefix);
                require!(!is_passed, "{prefix} holds {weight}, and its ceiling or quota is {most}");
            }
        }
        Ok(())
    }

    /// Each claim's user and weight, once those on their way have arrived.
    fn held_in_the_end(&self, world: &World) -> Vec<(String, usize)> {
        let mut held = Vec::new();
        for slot in world.slots() {
            let is_for_slot = |each: &&OnItsWay| each.fate == Fate::Accepted && slot.claims.contains(&each.heard.claim);
            let coming: Vec<_> = self.on_their_way.iter().filter(is_for_slot).map(|each| &each.heard.user).collect();
            let users = if coming.is_empty() { Vec::from_iter(&slot.user) } else { coming };
            held.extend(users.into_iter().map(|user| (user.clone(), slot.weight.unwrap_or(1))));
        }
        held
    }
}

/// The ceilings and strict quotas as a cycle begins.
pub struct Bounds {
    /// By a user's name, or by what the names in a group begin with.
    weights: BTreeMap<String, usize>,
    are_exact: bool,
}

impl Bounds {
    pub fn of(settings: &Settings, accountant: &Accountant) -> Self {
        let fairshare = &settings.cycle.fairshare;
        let mut weights = BTreeMap::new();
        for (user, record) in accountant.records() {
            weights.extend(record.ceiling().map(|ceiling| (user.to_owned(), ceiling as usize)));
        }
        for group in fairshare.groups.iter().skip(1).filter(|group| !group.accept_surplus) {
            if let Quota::Static(quota) = group.quota {
                weights.insert(format!("{}.", group.name), quota as usize);
            }
        }
        Self { weights, are_exact: fairshare.exact_shares }
    }
}
