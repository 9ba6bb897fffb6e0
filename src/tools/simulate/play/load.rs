//! From an image of a pool to the model at the start.

use std::collections::BinaryHeap;

use classad::{Ad, At};
use foldhash::HashMap;
use tracing::warn;

use super::clocks::requirements_read_clock;
use super::pace::ExtraCycles;
use super::power::Power;
use super::rules::Rules;
use super::seats::SeatWatch;
use super::tally::Tally;
use super::{RunningPool, Script};
use crate::config::{self, ConfigError};
use crate::tools::image::Scenario;
use crate::tools::model::collector;
use crate::tools::model::negotiator::ModelNegotiator;
use crate::tools::model::schedd::job::{self, Arrivals, Job};
use crate::tools::model::schedd::{BatchId, JobId, Schedds};
use crate::tools::model::startd::{BusySlot, Startds};
use crate::tools::model::time::{Seed, Seeded, seconds};

impl RunningPool {
    pub(super) fn new(scenario: Scenario, script: Script) -> Result<Self, ConfigError> {
        let Scenario { config, accountant, image } = scenario;
        let now = image.time;
        let settings = config::cycle::read(&config)?;
        let rules = Rules::read(&config, &settings, script, now)?;
        let slots: Vec<_> = collector::present(image.slots).collect();
        let (startds, busy_slots) = Startds::new(&slots, &rules.startd, now);

        let (running, idle): (Vec<Job>, Vec<Job>) =
            job::in_queue_order(image.jobs, &config, &At(now))?.into_iter().partition(|job| job.is_running);
        for job in &idle {
            warn_of_bad_times(job);
        }
        let mut jobs = jobs_on(&busy_slots, running, &idle, now);
        jobs.extend(idle);
        for (position, job) in jobs.iter_mut().enumerate() {
            draw_arrivals(job, position, now);
        }
        let schedds = Schedds::new(jobs, image.submitters, &config, now)?;

        let mut pool = Self {
            now,
            extra_cycles: ExtraCycles::new(&rules.pauses, slots.len(), now),
            requirements_read_clock: requirements_read_clock(&startds, &schedds),
            tally: Tally::new(&rules, &schedds),
            power: Power::new(&startds, &rules),
            rules,
            negotiator: ModelNegotiator::new(settings, accountant).with_seats_of(&schedds, now),
            startds,
            schedds,
            events: BinaryHeap::new(),
            changed_at: now,
            may_match_more: false,
            seats: SeatWatch::default(),
            estimates: Default::default(),
        };
        let mut batches = pool.schedds.batch_ids();
        for (busy, batch) in busy_slots.into_iter().zip(&mut batches) {
            pool.resume(busy, batch);
        }
        for batch in batches {
            pool.submit(batch);
        }
        Ok(pool)
    }

    /// Lets a job that runs at the start go on.
    fn resume(&mut self, busy: BusySlot, batch: BatchId) {
        let BusySlot { id, mut claimed, .. } = busy;
        let now = self.now;
        let job = JobId { batch, index: 0, has_run: true };
        let past_time = |name| seconds(&claimed.ad, name, None, &At(now)).map(|time| time.min(now));
        let claimed_since = past_time("EnteredCurrentState");
        let start = past_time("JobStart").or(claimed_since).unwrap_or(now);
        let end = match self.stated_run_time(job, &claimed.ad) {
            Some(run_time) => start + run_time,
            // Without the remainder, all jobs that are older than the usual run time would end at once.
            None => now + self.rules.run_time - (now - start) % self.rules.run_time,
        };
        while self.startds[id].claims.contains_key(&claimed.number) {
            claimed.number = claimed.number.wrapping_add(1);
        }
        self.tally.jobs.running_at_start += 1;
        self.activate(id, claimed, job, start..end.max(now + 1), claimed_since.unwrap_or(start));
    }
}

/// The job on each busy slot: the one whose `RemoteHost` names it, or else a stand-in.
fn jobs_on(busy_slots: &[BusySlot], running: Vec<Job>, idle: &[Job], now: i64) -> Vec<Job> {
    let mut by_host: HashMap<String, Job> =
        running.into_iter().filter_map(|job| Some((job.ad.string("RemoteHost")?, job))).collect();
    let idle_by_submitter: HashMap<&str, &Job> = idle.iter().map(|job| (job.submitter.as_str(), job)).collect();
    let job_on = |busy: &BusySlot| match busy.claimed.ad.string("Name").and_then(|name| by_host.remove(&name)) {
        Some(job) => Job { count: 1, ..job },
        None => stand_in(busy, idle_by_submitter.get(busy.charged_to.as_str()).copied(), now),
    };
    busy_slots.iter().map(job_on).collect()
}

/// A job that only its slot's ad tells of. An idle job of the same submitter may tell its schedd.
fn stand_in(busy: &BusySlot, idle_sibling: Option<&Job>, now: i64) -> Job {
    let slot = &busy.claimed;
    let mut ad: Ad = slot.ad.get("SimulatedRunTime").into_iter().cloned().collect();
    ad.set("RequestCpus", slot.cores);
    Job {
        ad,
        submitter: busy.charged_to.clone(),
        schedd: slot.ad.string("RemoteScheddName").or_else(|| idle_sibling?.schedd.clone()),
        cluster: 0,
        proc: 0,
        count: 1,
        cores: slot.cores,
        is_running: true,
        is_hidden: false,
        arrivals: Arrivals::all_at(now),
    }
}

/// Evaluates, once and for all, when the ad's jobs are submitted and how many whole cores they count for.
fn draw_arrivals(job: &mut Job, position: usize, start: i64) {
    let context = Seeded::new(start, Seed::Batch { position });
    let number = |name| seconds(&job.ad, name, None, &context);
    let queued = number("QDate").unwrap_or(start);
    let interval = number("SimulatedArrivalInterval").unwrap_or(0).clamp(0, i32::MAX.into());
    job.cores = number("RequestCpus").unwrap_or(1).clamp(0, i32::MAX.into()) as f64;
    job.arrivals = Arrivals { first: queued.max(start), interval };
    job.ad.set("QDate", queued);
}

/// A formula may need a slot to give a number, so only constants are judged.
fn warn_of_bad_times(job: &Job) {
    for name in ["QDate", "SimulatedRunTime", "SimulatedArrivalInterval"] {
        if job.ad.get(name).is_some_and(|attribute| attribute.is_constant()) && job.ad.number(name).is_none() {
            warn!("job {}: its {name} is not a number of seconds, and is ignored", job.id(0));
        }
    }
}
