//! The daemon's own cycle, run against the model. No other file of the tools calls it.

use std::sync::{Mutex, PoisonError};

use classad::{Ad, At};
use engine::cycle::{ClaimOutcome, CycleInput, CycleOutput, Negotiator, Record, Report, Settings, Stopped};
use engine::fairshare::Accountant;
use engine::matching::Environment;
use engine::policies::SavedJobs;
use engine::pool::{PoolSlot, Snapshot, Submitter};

use super::collector::{self, Collector};
use super::schedd::{Answers, Negotiation, Schedds, job};
use crate::config::{self, ConfigError};
use crate::tools::image::Scenario;

/// A negotiator with what it remembers between cycles.
pub struct ModelNegotiator {
    settings: Settings,
    negotiator: Negotiator,
    accountant: Mutex<Accountant>,
}

/// What a cycle gave.
pub struct Cycle {
    /// How many slots took part.
    pub slots: usize,
    pub report: Report,
    pub record: Record,
    pub answers: Answers,
}

impl ModelNegotiator {
    pub fn new(mut settings: Settings, accountant: Accountant) -> Self {
        // The model's startds are claimed at once, and its claim ids are stand-ins that never change.
        settings.policies.pending_match_timeout = None;
        Self { settings, negotiator: Negotiator::default(), accountant: Mutex::new(accountant) }
    }

    /// Tells it which seats of timed reservations these jobs hold, as the daemon would remember.
    pub fn with_seats_of(mut self, schedds: &Schedds, now: i64) -> Self {
        if let Some(timed) = &self.settings.policies.timed {
            let jobs = schedds.batches().iter().map(|batch| &batch.job).filter(|job| job.arrivals.first <= now);
            let saved: Vec<_> =
                jobs.map(|job| SavedJobs { ad: &job.ad, submitter: &job.submitter, count: job.count }).collect();
            let accountant = self.accountant.get_mut().unwrap_or_else(PoisonError::into_inner);
            timed.note_saved_jobs(&saved, accountant, &Environment::new(now, &self.settings.expressions, None));
        }
        self
    }

    /// Afterwards the matched jobs are no longer idle in `schedds`.
    pub fn run_cycle(
        &mut self,
        slots: Vec<PoolSlot>,
        submitters: Vec<Submitter>,
        schedds: &mut Schedds,
        now: i64,
    ) -> Cycle {
        let snapshot = Snapshot { slots, submitters };
        let mut negotiation = Negotiation::new(schedds, now);
        let CycleOutput { report, record, .. } = self.negotiator.run(CycleInput {
            snapshot: &snapshot,
            settings: &self.settings,
            own_ad: &Ad::new(),
            accountant: &self.accountant,
            schedds: &mut negotiation,
            clock: &Stopped(now),
        });
        Cycle { slots: snapshot.slots.len(), report, record, answers: negotiation.finish() }
    }

    pub fn report_claim(&mut self, outcome: ClaimOutcome) {
        self.negotiator.report_claim(outcome);
    }

    pub fn into_accountant(self) -> Accountant {
        self.accountant.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One cycle on a scenario, and how it leaves the model.
pub struct SingleCycle {
    pub cycle: Cycle,
    /// How many jobs were idle before it.
    pub idle_jobs: i64,
    pub schedds: Schedds,
    pub accountant: Accountant,
}

impl SingleCycle {
    /// The slots and submitters are taken as the image has them, and every job counts as submitted.
    pub fn run(scenario: Scenario) -> Result<Self, ConfigError> {
        let Scenario { config, accountant, image } = scenario;
        let now = image.time;
        let settings = config::cycle::read(&config)?;
        let collector = Collector::new(&config, &settings)?;
        let slots = collector::present(image.slots).filter_map(|slot| collector.fetch(slot, now)).collect();
        let jobs = job::in_queue_order(image.jobs, &config, &At(now))?;
        let mut schedds = Schedds::new(jobs, image.submitters, &config, now)?;
        schedds.submit_all();
        let idle_jobs = schedds.idle_jobs();
        let mut negotiator = ModelNegotiator::new(settings, accountant).with_seats_of(&schedds, now);
        let cycle = negotiator.run_cycle(slots, schedds.submitters_at_start(), &mut schedds, now);
        Ok(Self { cycle, idle_jobs, schedds, accountant: negotiator.into_accountant() })
    }
}
