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
mod opening;
mod prepare;
mod record;
mod reevaluation;
mod replay;
mod report;
mod schedds;
mod settings;
mod significant;
mod time_limits;
mod turn;

use std::sync::{Arc, Mutex};

use classad::Ad;

pub use measure::size_and_weights;
pub use needs::ClaimedSlots;
pub use record::{Asked, Outcome, Record, Step, Visit};
pub use replay::{Holdings, Replay};
pub use report::{Report, Spent};
pub use schedds::{Clock, Delivery, Queue, ScheddFailed, Schedds, Stopped};
pub use settings::{Settings, SignificantAttributes, TimeLimits};

use crate::fairshare::{self, Accountant};
use crate::matching::{Carried, Environment};
use crate::policies::Remembered;
use crate::pool::Snapshot;
use market::{Goods, Market};
use needs::ReadByJobs;
use opening::Opening;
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
        let accountant = || accountant.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let (mut watch, cx) = (Stopwatch::start(clock), Environment::new(clock.start(), &settings.user_maps, None));

        tracing::info!("Phase 2:  Performing accounting ...");
        let pool = Opening::of(snapshot, &mut self.reevaluated, settings, &cx);
        schedds.begin_cycle(&pool.significant);
        let mut ledger = accountant().begin_cycle(clock.start(), pool.weighed_slots(), &pool.submitters);
        let remembered = Remembered::load(&accountant());

        let listed = prepare::trim(&pool.slots, settings, &self.own_ad, &cx);
        let goods = Goods { pool: &pool, listed: &listed, ledger: &ledger, remembered };
        let mut market = Market::open(self, settings, goods, schedds, clock);
        market.report.accounting = watch.lap();

        let statistics = fairshare::share_out(&pool.size.shares, &pool.submitters, &mut ledger, &cx, &mut market);

        let (mut report, limit_counts, remembered) = market.close();
        report.complete(statistics, watch.lap(), &pool.submitters);
        accountant().end_cycle(ledger, limit_counts);
        remembered.store(&mut accountant());
        self.read_by_jobs.end_cycle(clock.start());
        report
    }
}
