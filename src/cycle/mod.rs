//! One negotiation cycle: account, prepare the slots, share out, match.
//!
//! The daemon, the simulator and the tests all run this. It touches no socket, file or clock of its own.

mod attempt;
mod delivery;
mod hint;
mod inject;
mod last_look;
mod market;
mod measure;
mod needs;
mod offline;
mod prepare;
mod record;
mod reevaluation;
mod replay;
mod report;
mod schedds;
mod settings;
mod significant;
#[cfg(test)]
mod tests;
mod time_limits;
mod turn;

use std::sync::{Arc, Mutex, PoisonError};

use classad::Ad;

pub use measure::size_and_weights;
pub use needs::ClaimedSlots;
pub use record::{Asked, Outcome, Record, Step, Visit};
pub use replay::{Holdings, Replay};
pub use report::{Report, Spent};
pub use schedds::{Clock, Delivery, Queue, ScheddFailed, Schedds, Stopped};
pub use settings::{Settings, SignificantAttributes, TimeLimits};

use crate::fairshare::{self, Accountant};
use crate::matching::{Carried, Environment, Matcher};
use crate::policies::{Policies, Remembered, Scene};
use crate::pool::Snapshot;
use market::Market;
use needs::ReadByJobs;
use record::Opening;
use reevaluation::Reevaluated;
use report::Stopwatch;

/// What one cycle leaves for the next, besides the accountant.
#[derive(Debug, Default)]
pub struct Negotiator {
    /// The negotiator's own ad, which `NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD` may read.
    pub own_ad: Ad,
    reevaluated: Reevaluated,
    read_by_jobs: ReadByJobs,
    record: Option<Record>,
    /// With the reading of the configuration under which it holds.
    carried: Option<(Arc<()>, Carried)>,
}

impl Negotiator {
    /// How much of claimed slots' ads the next cycle needs.
    pub fn claimed_slots(&self, settings: &Settings) -> ClaimedSlots {
        self.read_by_jobs.claimed_slots(settings)
    }

    /// The record of the last cycle, once.
    pub fn take_record(&mut self) -> Option<Record> {
        self.record.take()
    }

    fn take_carried(&mut self, settings: &Settings) -> Carried {
        let still_holds = self.carried.take().filter(|(reading, _)| Arc::ptr_eq(reading, &settings.reading));
        still_holds.map(|(_, carried)| carried).unwrap_or_default()
    }

    /// Runs a cycle on `snapshot`. The accountant is locked only briefly, at the start and at the end.
    pub fn run(
        &mut self,
        snapshot: &Snapshot,
        settings: &Settings,
        accountant: &Mutex<Accountant>,
        schedds: &mut dyn Schedds,
        clock: &dyn Clock,
    ) -> Report {
        let accountant = || accountant.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut watch, cx) = (Stopwatch::start(clock), Environment::new(clock.start(), &settings.user_maps, None));

        tracing::info!("Phase 2:  Performing accounting ...");
        let slots = self.reevaluated.substitute(&snapshot.slots, settings, &cx);
        let submitters = prepare::submitters(&snapshot.submitters, settings);
        let significant = significant::attributes(&slots, settings);
        schedds.begin_cycle(&significant);
        let weights = measure::weights(&slots, settings, &cx);
        let weighed = slots.iter().map(|each| &*each.slot).zip(weights.iter().copied());
        let mut ledger = accountant().begin_cycle(clock.start(), weighed, &submitters);
        let size = measure::pool(&slots, &weights, settings, &cx);

        let carried = self.take_carried(settings);
        let listed = prepare::trim(&slots, settings, &self.own_ad, &cx);
        let jobs_wait = submitters.iter().any(|submitter| submitter.idle_jobs != 0);
        let offers =
            if jobs_wait { prepare::offers(&listed, &ledger, settings, clock.start(), &carried) } else { Vec::new() };
        let counts = measure::limit_counts(&slots, &ledger);
        let opening = Opening { slots: &slots, listed: &listed, submitters: &submitters, counts: &counts, significant };
        let mut record = Record::open(opening, &ledger, settings, self.claimed_slots(settings), clock.start());
        record.weight = size.shares.weight;
        let matcher = Matcher::new(&settings.policy, offers, counts, &cx).resume(carried, &cx);
        let use_slot_weights = settings.policy.use_slot_weights;
        let scene = Scene {
            slots: &slots,
            listed: &listed,
            submitters: &submitters,
            advertised: &snapshot.submitters,
            use_slot_weights,
        };
        let remembered = Remembered::load(&accountant());
        let policies = Policies::open(&settings.policies, remembered, scene, &cx);
        let mut market = Market::new(self, settings, &submitters, (matcher, policies), record, schedds, clock);
        market.report.accounting = watch.lap();

        let statistics = fairshare::share_out(&size.shares, &submitters, &mut ledger, &cx, &mut market);

        let (mut report, limit_counts, remembered) = market.close();
        report.complete(statistics, watch.lap(), &submitters);
        (report.total_slots, report.trimmed_slots) = (slots.len(), listed.len());
        report.candidate_slots = if ledger.settings().groups.in_force() { size.slots } else { listed.len() };
        accountant().end_cycle(ledger, limit_counts);
        remembered.store(&mut accountant());
        report
    }
}
