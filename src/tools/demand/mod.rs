//! How many machines of each kind the waiting jobs would fill. The answer is found by adding machines to the model of the
//! pool, and negotiating it.

mod answer;
mod jobs;
mod kinds;
mod search;
#[cfg(test)]
#[path = "../../../tests/unit/tools/demand/mod.rs"]
mod tests;
mod trials;

use std::path::PathBuf;
use std::time::Duration;

use classad::Name;
use foldhash::HashSet;

pub use self::answer::{Demand, Unhelped, UnusableFor, Wanted};
use self::jobs::WaitingJobs;
use self::kinds::Kind;
use self::search::Plan;
use self::trials::Trials;
use super::image::{AdFile, Scenario};
use super::machines::{self, Error};
use super::model::startd;
use super::simulate::play::settle;
use crate::config;

/// The kinds of machine that could be added. If there are none, they are those of the pool.
#[derive(Debug, Clone, Default)]
pub struct Candidates {
    /// Names of slots.
    pub like: Vec<String>,
    /// Files of slot ads.
    pub files: Vec<PathBuf>,
}

impl Candidates {
    /// The job attributes that the machines in the files read. [`demand`] tells of a file that cannot be read.
    pub fn read_of_jobs(&self) -> Vec<Name> {
        let slots =
            self.files.iter().map(AdFile::required).flat_map(|mut file| file.read_machine(file.open().ok()?).ok());
        slots.flatten().flat_map(|slot| slot.external_references().cloned().collect::<Vec<_>>()).collect()
    }
}

/// Once machines have been tried for the `longest` time, the answer is the best so far.
pub fn demand(scenario: &Scenario, candidates: &Candidates, longest: Option<Duration>) -> Result<Demand, Error> {
    let mut given = Vec::new();
    for name in &candidates.like {
        given.push((name.clone(), machines::named(name, scenario)?));
    }
    for file in &candidates.files {
        given.push((file.display().to_string(), machines::in_file(file, scenario)?));
    }
    let mut seen = HashSet::default();
    given.retain(|(like, _)| seen.insert(like.clone()));
    let settings = config::cycle::read(&scenario.config)?;
    let startds = startd::read_settings(&scenario.config, &settings)?;
    let now = scenario.image.time;

    let today = settle(scenario.clone())?;
    let slots = scenario.image.slots.iter().chain(given.iter().flat_map(|(_, machine)| machine.slots()));
    let jobs = WaitingJobs::new(&today.schedds, slots);
    let kinds: Vec<Kind> = if given.is_empty() {
        kinds::in_pool(&scenario.image, &jobs, &settings, &startds)
    } else {
        given.into_iter().map(|(like, machine)| Kind::new(like, machine, &jobs, &startds, now)).collect()
    };
    let mut trials = Trials::new(scenario, &kinds, &jobs, &today);
    let plan = Plan::find(&mut trials, longest)?;
    Ok(Demand::new(&today, &plan, &mut trials)?)
}
