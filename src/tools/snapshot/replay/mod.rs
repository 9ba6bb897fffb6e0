//! A snapshot of the pool as it was some time ago, with the jobs that have arrived since and the times that they ran.
//!
//! The machines and the policy are today's.

mod run_times;
mod submissions;
#[cfg(test)]
#[path = "../../../../tests/unit/tools/snapshot/replay.rs"]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use classad::{Ad, At, forms};
use engine::cycle::startd::{self, Settings, resources};
use engine::fairshare::{Accountant, Field};
use engine::pool::{Slot, parent_name};
use engine::words::{count, utc};
use foldhash::HashMap;
use serde::Serialize;
use tracing::warn;

use self::submissions::{Submission, Submissions};
use crate::config::{self, Config, ConfigError};
use crate::daemon::history::{Gap, PastJob, PastPriority, Runs};
use crate::tools::image::{PoolImage, set_clocks};
use crate::tools::model::schedd::JobCounts;
use crate::tools::model::schedd::job::{self, RUNNING};
use crate::tools::model::startd::{Machine, by_startd, read_settings};

/// What a replay holds.
#[derive(Debug, Clone, Serialize)]
pub struct Replayed {
    /// In Unix seconds.
    pub since: i64,
    /// Likewise.
    pub until: i64,
    /// Those that ran at the start, and those that arrive.
    pub jobs: usize,
    /// Those of them that have not ended yet, so that their run times are estimates.
    pub estimated_jobs: usize,
    /// When the history was not recording.
    pub gaps: Vec<Gap>,
}

/// The ads of the runs' requests, in the order of their ids.
pub(super) fn requests(runs: &Runs) -> Vec<Ad> {
    let parse = |text: &String| forms::read(text.as_bytes()).into_iter().flatten().next().unwrap_or_default();
    runs.ads.values().map(parse).collect()
}

/// Puts `today` back to the start of the runs' period. `requests` are those of [`requests`], without what is not to be saved.
pub(super) fn rewind(
    today: PoolImage,
    runs: &Runs,
    requests: Vec<Ad>,
    config: &Config,
) -> Result<(PoolImage, Replayed), ConfigError> {
    let start = runs.period.start;
    let settings = read_settings(config, &config::cycle::read(config)?)?;
    let requests: BTreeMap<i64, Ad> = runs.ads.keys().copied().zip(requests).collect();
    let Submissions { running, mut arriving, estimated } = Submissions::new(runs, &requests, &today);
    let replayed = Replayed {
        since: start,
        until: runs.period.end,
        jobs: running.len() + arriving.len(),
        estimated_jobs: estimated,
        gaps: runs.period.gaps.clone(),
    };

    let mut slots = Slots::emptied(&today.slots, &settings, start);
    warn_of_what_is_missing(runs, &slots);
    let mut jobs = Vec::new();
    for (run, submission) in running {
        let mut ad = submission.ad();
        match slots.start(run, &ad, &settings, start) {
            Some(slot) => {
                ad.set("JobStatus", RUNNING);
                ad.set("RemoteHost", slot);
                jobs.push(ad);
            }
            None => {
                let run_time = submission.run_time.map(|whole| whole - (start - run.start));
                arriving.push(Submission { run_time, ..submission });
            }
        }
    }
    jobs.extend(submissions::as_ads(arriving));

    let mut slots: Vec<Arc<Slot>> = slots.ads.into_iter().flat_map(Slot::new).map(Arc::new).collect();
    for slot in &mut slots {
        set_clocks(slot, today.time, start);
    }
    let mut submitters = today.submitters;
    let queued = job::in_queue_order(jobs.clone(), config, &At(start))?;
    for submitter in &mut submitters {
        let own = queued.iter().filter(|job| job.submitter == submitter.name && job.schedd == submitter.schedd_name);
        JobCounts::of(own).update(submitter);
    }
    Ok((PoolImage { time: start, slots, submitters, jobs, ..today }, replayed))
}

fn warn_of_what_is_missing(runs: &Runs, slots: &Slots) {
    for Gap { start, end } in &runs.period.gaps {
        warn!("the history has a gap from {} to {}; the jobs that ran only then are missing", utc(*start), utc(*end));
    }
    let mut elsewhere = runs.jobs.iter().filter(|run| slots.place_of(run).is_none());
    if let Some(first) = elsewhere.next() {
        let jobs = count(1 + elsewhere.count(), "job");
        warn!("{jobs} ran on slots that are gone, such as {:?}; the replay has only today's machines", first.slot);
    }
}

/// Today's factors, floors and ceilings, with the priorities that the users had at the `start`.
pub(super) fn accounts(today: &Accountant, priorities: &[PastPriority], start: i64) -> Accountant {
    let mut then = Accountant::new(today.settings().clone());
    then.update_priorities(start);
    for (name, record) in today.records() {
        for field in [Field::PriorityFactor, Field::Floor, Field::Ceiling] {
            if let Some(value) = record.get(field) {
                then.set(name, field, value);
            }
        }
    }
    for PastPriority { submitter, real_priority, factor } in priorities {
        if today.record(submitter).is_none() {
            then.set(submitter, Field::PriorityFactor, *factor);
        }
        then.set(submitter, Field::Priority, *real_priority);
    }
    then
}

/// The slots' ads at the start.
struct Slots {
    ads: Vec<Ad>,
    /// Of the static and partitionable ones, by name.
    places: HashMap<String, usize>,
}

impl Slots {
    fn emptied(today: &[Arc<Slot>], settings: &Settings, start: i64) -> Self {
        let machines = by_startd(today).into_values().filter_map(|slots| Machine::emptied(&slots, settings, start));
        let mut emptied: HashMap<String, Ad> = HashMap::default();
        for machine in machines {
            emptied.extend(machine.slots().iter().map(|slot| (slot.name().to_owned(), slot.ad().clone())));
        }
        // The collector's order breaks ties.
        let mut slots = Self { ads: Vec::new(), places: HashMap::default() };
        for (name, mut ad) in today.iter().filter_map(|slot| emptied.remove_entry(slot.name())) {
            ad.set("LastHeardFrom", start);
            slots.places.insert(name, slots.ads.len());
            slots.ads.push(ad);
        }
        slots
    }

    /// The static slot of the run, or the parent of its dynamic one.
    fn place_of(&self, run: &PastJob) -> Option<usize> {
        self.places.get(&run.slot).or_else(|| self.places.get(&parent_name(&run.slot)?)).copied()
    }

    /// Shows a job on the slot on which it ran, and returns that slot's name. `None` if it is gone, or has no room.
    fn start(&mut self, run: &PastJob, job: &Ad, settings: &Settings, now: i64) -> Option<String> {
        let mut place = self.place_of(run)?;
        let number = self.ads.len().try_into().ok()?;
        let slot = &mut self.ads[place];
        if slot.boolean("PartitionableSlot") == Some(true) {
            let mut free = resources::free_in(slot, now);
            let mut sized = job.clone();
            submissions::size_as_claim(&mut sized, run);
            let dynamic = startd::split_off(slot, &mut free, number, &sized, settings, now)?;
            place = self.ads.len();
            self.ads.push(dynamic.ad);
        } else if slot.contains("RemoteUser") {
            return None;
        }
        let slot = &mut self.ads[place];
        let mut sent = Ad::new();
        if let Some(limits) = job.string("ConcurrencyLimits") {
            sent.set("MatchedConcurrencyLimits", limits.to_ascii_lowercase());
        }
        startd::claim(slot, &sent, run.schedd.as_deref().unwrap_or_default(), settings, run.claim_start);
        startd::show_job(slot, job, &run.submitter, settings, run.start);
        slot.set("JobStart", run.start);
        slot.string("Name")
    }
}
