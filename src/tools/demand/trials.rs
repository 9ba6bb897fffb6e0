//! The pool, negotiated with so many more machines of each kind.

use foldhash::HashMap;

use super::jobs::WaitingJobs;
use super::kinds::Kind;
use crate::config::ConfigError;
use crate::tools::image::Scenario;
use crate::tools::model::startd::add_copies;
use crate::tools::simulate::play::{Settled, settle};

/// In its methods, `counts` has a number of machines for each of `kinds`.
pub(super) struct Trials<'a> {
    pub scenario: &'a Scenario,
    pub kinds: &'a [Kind],
    jobs: &'a WaitingJobs,
    /// How many jobs of each class stay idle, for all counts that have been tried.
    known: HashMap<Vec<usize>, Vec<i64>>,
}

impl<'a> Trials<'a> {
    /// `today` is the pool with no machine added.
    pub fn new(scenario: &'a Scenario, kinds: &'a [Kind], jobs: &'a WaitingJobs, today: &Settled) -> Self {
        let known = HashMap::from_iter([(vec![0; kinds.len()], jobs.idle_in(&today.schedds))]);
        Self { scenario, kinds, jobs, known }
    }

    pub fn settle(&self, counts: &[usize]) -> Result<Settled, ConfigError> {
        let mut scenario = self.scenario.clone();
        add_copies(&mut scenario.image.slots, self.kinds.iter().map(|kind| &kind.machine).zip(counts.iter().copied()));
        // What a cycle warns of would be about a pool that does not exist.
        let _silence = engine::cycle::silence();
        settle(scenario)
    }

    /// How many jobs of each class stay idle.
    pub fn idle_by_class(&mut self, counts: &[usize]) -> Result<Vec<i64>, ConfigError> {
        if !self.known.contains_key(counts) {
            self.known.insert(counts.to_vec(), self.jobs.idle_in(&self.settle(counts)?.schedds));
        }
        Ok(self.known[counts].clone())
    }

    /// How many do in all.
    pub fn idle(&mut self, counts: &[usize]) -> Result<i64, ConfigError> {
        Ok(self.idle_by_class(counts)?.iter().sum())
    }
}
