//! One cycle with and without some knobs, and what differs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Matched, Simulation, groups_of};
use crate::config::{self, ConfigError};
use crate::tools::image::Scenario;
use crate::tools::model::negotiator::SingleCycle;
use crate::tools::model::startd;
use engine::fairshare::Field;

/// A cycle's decisions, and what they add up to.
#[derive(Debug, Clone)]
pub struct Trial {
    /// The decisions.
    pub simulation: Simulation,
    users: BTreeMap<String, Allocation>,
    groups: BTreeMap<String, Allocation>,
}

/// Something without the knobs, and with them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Both<T> {
    /// Without.
    pub before: T,
    /// With.
    pub after: T,
}

/// What a user or a group has after a cycle.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Allocation {
    /// Its matches, less those to offline slots and those that a startd would refuse.
    pub started: usize,
    /// The slot weight that it is charged for: what it held, and what it was matched to.
    pub weight: f64,
    /// Its fraction of everybody's weight.
    pub share: f64,
}

/// A user or a group.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Account {
    /// As the accountant has it.
    pub name: String,
    /// What it has.
    #[serde(flatten)]
    pub allocation: Both<Allocation>,
}

/// A job that is matched differently.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Placement {
    /// Whose it is.
    pub submitter: String,
    /// `cluster.proc`.
    pub job: String,
    /// None, or one; but a job may be matched to several offline slots.
    #[serde(flatten)]
    pub matches: Both<Vec<Matched>>,
}

/// What differs between two trials.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Changes {
    /// Matches to slots that are online, and that no startd would refuse.
    pub started: Both<usize>,
    /// Matches to offline slots.
    pub offline: Both<usize>,
    /// The jobs that would be displaced.
    pub evictions: Both<usize>,
    /// Everybody who has or wants something, changed or not.
    pub users: Vec<Account>,
    /// Likewise, each with its subgroups.
    pub groups: Vec<Account>,
    /// In order of submitter and job.
    pub placements: Vec<Placement>,
}

impl<T> Both<T> {
    /// Applies `view` to both.
    pub fn map<'a, U>(&'a self, view: impl Fn(&'a T) -> U) -> Both<U> {
        Both { before: view(&self.before), after: view(&self.after) }
    }
}

impl Trial {
    /// Runs one cycle.
    pub fn run(scenario: Scenario) -> Result<Self, ConfigError> {
        let startds = startd::read_settings(&scenario.config, &config::cycle::read(&scenario.config)?)?;
        let now = scenario.image.time;
        let single = SingleCycle::run(scenario)?;
        let mut simulation = Simulation::of(&single);
        simulation.assign_devices(&single, &startds, now);
        let accountant = &single.accountant;
        let tree = &accountant.settings().groups;
        let mut users: BTreeMap<String, Allocation> = BTreeMap::new();
        let in_separate_accounts = single.cycle.record.charged_separately();
        for (name, record) in accountant.records() {
            let is_group = tree.iter().any(|group| group.name == name);
            let weight = record.number(Field::WeightedResourcesUsed) + in_separate_accounts.get(name).unwrap_or(&0.0);
            if !is_group && weight > 0.0 {
                users.insert(name.to_owned(), Allocation { weight, ..Allocation::default() });
            }
        }
        for made in &simulation.matches {
            users.entry(made.submitter.clone()).or_default().started += usize::from(made.starts());
        }
        for idle in simulation.rejections.iter().chain(&simulation.waiting) {
            users.entry(idle.submitter.clone()).or_default();
        }
        let whole: f64 = users.values().map(|allocation| allocation.weight).sum();
        let mut groups: BTreeMap<String, Allocation> = BTreeMap::new();
        for (name, allocation) in &mut users {
            allocation.share = if whole > 0.0 { allocation.weight / whole } else { 0.0 };
            for group in groups_of(tree, name) {
                let sum = groups.entry(group.to_owned()).or_default();
                sum.started += allocation.started;
                sum.weight += allocation.weight;
                sum.share += allocation.share;
            }
        }
        Ok(Self { simulation, users, groups })
    }

    fn placements(&self) -> BTreeMap<JobKey<'_>, Vec<Matched>> {
        let mut placements: BTreeMap<_, Vec<Matched>> = BTreeMap::new();
        for made in &self.simulation.matches {
            let numbers = made.job.split('.').filter_map(|number| number.parse().ok()).collect();
            let key = JobKey { submitter: &made.submitter, numbers, job: &made.job };
            // A job that gets the same slot is placed as before, whatever that slot's subpool is called.
            placements.entry(key).or_default().push(Matched { subpool: None, ..made.clone() });
        }
        placements
    }
}

/// Sorts jobs by submitter and id.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct JobKey<'a> {
    submitter: &'a str,
    /// The cluster and the process, so that 2.0 comes before 10.0.
    numbers: Vec<i64>,
    job: &'a str,
}

impl Changes {
    /// Compares two trials.
    pub fn between(trials: &Both<Trial>) -> Self {
        let count = |of: fn(&Matched) -> usize| trials.map(|trial| trial.simulation.matches.iter().map(of).sum());
        let placements = paired(trials.map(Trial::placements)).filter(|(_, both)| both.before != both.after);
        let accounts =
            |allocations| paired(allocations).map(|(name, allocation)| Account { name, allocation }).collect();
        Self {
            started: count(|made| usize::from(made.starts())),
            offline: count(|made| usize::from(made.offline)),
            evictions: count(|made| made.preempts.len()),
            users: accounts(trials.map(|trial| trial.users.clone())),
            groups: accounts(trials.map(|trial| trial.groups.clone())),
            placements: placements
                .map(|(key, matches)| Placement { submitter: key.submitter.into(), job: key.job.into(), matches })
                .collect(),
        }
    }
}

/// Each key of either map, with the default for a missing value.
fn paired<K: Ord + Clone, V: Default>(mut maps: Both<BTreeMap<K, V>>) -> impl Iterator<Item = (K, Both<V>)> {
    let keys: BTreeSet<K> = maps.before.keys().chain(maps.after.keys()).cloned().collect();
    keys.into_iter().map(move |key| {
        let before = maps.before.remove(&key).unwrap_or_default();
        let after = maps.after.remove(&key).unwrap_or_default();
        (key, Both { before, after })
    })
}
