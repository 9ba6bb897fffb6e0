//! One cycle with and without some knobs, and what differs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Matched, Simulation, groups_of};
use crate::config::ConfigError;
use crate::tools::image::Scenario;
use crate::tools::model::negotiator::SingleCycle;
use engine::fairshare::Field;

/// A cycle's decisions, and what they add up to.
#[derive(Debug, Clone)]
pub struct Trial {
    /// The decisions.
    pub simulation: Simulation,
    users: BTreeMap<String, Gain>,
    groups: BTreeMap<String, Gain>,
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
pub struct Gain {
    /// Its matches, less those to offline slots.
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
    pub gain: Both<Gain>,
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
    /// Matches to slots that are online.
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
        let single = SingleCycle::run(scenario)?;
        let simulation = Simulation::of(&single);
        let accountant = &single.accountant;
        let tree = &accountant.settings().groups;
        let mut users: BTreeMap<String, Gain> = BTreeMap::new();
        for (name, record) in accountant.records().filter(|(name, _)| tree.iter().all(|group| group.name != *name)) {
            let weight = record.number(Field::WeightedResourcesUsed);
            users.extend((weight > 0.0).then(|| (name.to_owned(), Gain { weight, ..Gain::default() })));
        }
        for made in &simulation.matches {
            users.entry(made.submitter.clone()).or_default().started += usize::from(!made.offline);
        }
        for idle in simulation.rejections.iter().chain(&simulation.waiting) {
            users.entry(idle.submitter.clone()).or_default();
        }
        let whole: f64 = users.values().map(|gain| gain.weight).sum();
        let mut groups: BTreeMap<String, Gain> = BTreeMap::new();
        for (name, gain) in &mut users {
            gain.share = if whole > 0.0 { gain.weight / whole } else { 0.0 };
            for group in groups_of(tree, name) {
                let sum = groups.entry(group.to_owned()).or_default();
                (sum.started, sum.weight) = (sum.started + gain.started, sum.weight + gain.weight);
                sum.share += gain.share;
            }
        }
        Ok(Self { simulation, users, groups })
    }

    fn placements(&self) -> BTreeMap<(&str, Vec<i64>, &str), Vec<Matched>> {
        let mut placements: BTreeMap<_, Vec<Matched>> = BTreeMap::new();
        for made in &self.simulation.matches {
            let id = made.job.split('.').filter_map(|number| number.parse().ok()).collect();
            placements.entry((made.submitter.as_str(), id, made.job.as_str())).or_default().push(made.clone());
        }
        placements
    }
}

impl Changes {
    /// Compares two trials.
    pub fn between(trials: &Both<Trial>) -> Self {
        let count = |of: fn(&Matched) -> usize| trials.map(|trial| trial.simulation.matches.iter().map(of).sum());
        let placements = paired(trials.map(Trial::placements)).filter(|(_, both)| both.before != both.after);
        let accounts = |gains| paired(gains).map(|(name, gain)| Account { name, gain }).collect();
        Self {
            started: count(|made| usize::from(!made.offline)),
            offline: count(|made| usize::from(made.offline)),
            evictions: count(|made| made.preempts.len()),
            users: accounts(trials.map(|trial| trial.users.clone())),
            groups: accounts(trials.map(|trial| trial.groups.clone())),
            placements: placements
                .map(|((submitter, _, job), matches)| Placement {
                    submitter: submitter.into(),
                    job: job.into(),
                    matches,
                })
                .collect(),
        }
    }
}

/// Each key of either map, with the default for a missing value.
fn paired<K: Ord + Clone, V: Default>(mut maps: Both<BTreeMap<K, V>>) -> impl Iterator<Item = (K, Both<V>)> {
    let keys: BTreeSet<K> = maps.before.keys().chain(maps.after.keys()).cloned().collect();
    keys.into_iter().map(move |key| {
        let (before, after) = (maps.before.remove(&key), maps.after.remove(&key));
        (key, Both { before: before.unwrap_or_default(), after: after.unwrap_or_default() })
    })
}
