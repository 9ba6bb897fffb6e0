//! One negotiation cycle: prepare, account, share out, match.
//!
//! The daemon, the tools and the tests all call [`Negotiator::run`]. Below it, calls go one way:
//! [`share_out`](crate::fairshare::share_out) gives out turns; `matchmaker` gives each a deadline; `turn` takes its requests in
//! order; `attempt` comes to a [`Decision`](crate::pool::Decision) for one; and `state` applies that.

mod attempt;
mod clock;
mod fetching;
mod hint;
mod inject;
mod last_search;
mod log;
mod matchmaker;
mod offline;
mod prepare;
mod record;
mod reevaluation;
mod replay;
mod report;
mod schedds;
mod settings;
mod significant;
mod size;
pub mod startd;
mod state;
mod subpools;
mod time_limits;
mod turn;
pub(crate) mod what_if;
mod widening;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use classad::Ad;

pub use crate::pending::{ClaimOutcome, NewMatches};
pub use clock::{Clock, Spent, Stopped};
pub use fetching::ClaimedSlots;
pub use prepare::{measure, overbookings};
pub use record::{DecisionId, Offered, Record, RecordedRequest, RecordedSubpool, RecordedTurn, TurnId};
pub(crate) use replay::RecordedUsage;
pub use replay::Replay;
pub use report::Report;
pub use schedds::{Delivery, Queue, ScheddFailed, Schedds};
pub use settings::{Settings, SignificantAttributes, TimeLimits};
pub use subpools::{MOST_SUBPOOLS, Membership, SubpoolSettings};
pub use widening::{SlotSource, WidenedSlot};

use crate::claims::{ClaimChanges, ClaimWatch};
use crate::fairshare::Accountant;
use crate::matching::{Environment, KeptIndex};
use crate::pending::PendingMatches;
use crate::plan::{FinishedJob, RunTimeTracker};
use crate::policies::{CycleStart, FailedMatches, Policies};
use crate::pool::Snapshot;
use clock::Stopwatch;
use fetching::ReadByJobs;
pub use log::silence;
use matchmaker::CycleMatchmaker;
use record::Recorder;
use reevaluation::Reevaluated;
use state::{CycleState, Finished};
use widening::Widening;

/// All that a cycle works from.
pub struct CycleInput<'a> {
    /// The pool.
    pub snapshot: &'a Snapshot,
    /// The knobs.
    pub settings: &'a Settings,
    /// The negotiator's own ad, which `NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD` may read.
    pub own_ad: &'a Ad,
    /// It is locked only briefly, so that `condor_userprio` is served meanwhile.
    pub accountant: &'a Mutex<Accountant>,
    /// Where requests come from, and answers go.
    pub schedds: &'a mut dyn Schedds,
    /// The time.
    pub clock: &'a dyn Clock,
}

/// What a cycle gives, besides the schedds' answers and the changes to the accountant.
#[derive(Debug)]
pub struct CycleOutput {
    /// What is to be published.
    pub report: Report,
    /// Its decisions, with all that is needed to explain them.
    pub record: Record,
    /// The claims and jobs that have begun or ended since the last cycle.
    pub changes: ClaimChanges,
    /// What it has learnt of earlier cycles' matches.
    pub outcomes: Vec<ClaimOutcome>,
}

/// What one cycle leaves for the next, besides the accountant.
#[derive(Debug, Default)]
pub struct Negotiator {
    reevaluated: Reevaluated,
    read_by_jobs: ReadByJobs,
    pending: PendingMatches,
    claims: ClaimWatch,
    failed: FailedMatches,
    run_times: RunTimeTracker,
    rotation: subpools::Rotation,
    subpool_warnings: subpools::Warnings,
    /// For the next cycle.
    reported_claims: Vec<ClaimOutcome>,
    /// With the settings under which it was built.
    index: Option<(KeptIndex, Arc<Settings>)>,
}

impl Negotiator {
    /// How much of claimed slots' ads the next cycle needs.
    pub fn claimed_slots(&self, settings: &Settings) -> ClaimedSlots {
        self.read_by_jobs.claimed_slots(settings)
    }

    /// The matches of whichever cycle is under way, for a caller that stores them before that ends.
    pub fn new_matches(&self) -> NewMatches {
        self.pending.new_matches()
    }

    /// The claims that the last cycle saw.
    pub fn claims(&self) -> &ClaimWatch {
        &self.claims
    }

    /// Tells what became of a match, for a caller that knows at once and so has no match pending.
    pub fn report_claim(&mut self, outcome: ClaimOutcome) {
        self.reported_claims.push(outcome);
    }

    /// Tells how long jobs ran that ended before this process began, oldest first.
    pub fn learn_run_times(&mut self, jobs: impl IntoIterator<Item = FinishedJob>) {
        self.run_times.learn(jobs);
    }

    /// Runs a cycle on a snapshot whose claimed slots are whole, unless preemption is off.
    pub fn run(&mut self, input: CycleInput<'_>) -> CycleOutput {
        self.run_from(None, input)
    }

    /// Runs a cycle on a snapshot that `source` has fetched for [`Self::claimed_slots`], and may have it fetch more.
    pub fn run_fetching(&mut self, source: &mut dyn SlotSource, input: CycleInput<'_>) -> CycleOutput {
        self.run_from(Some(source), input)
    }

    fn run_from(&mut self, source: Option<&mut dyn SlotSource>, input: CycleInput<'_>) -> CycleOutput {
        let CycleInput { snapshot, settings, own_ad, accountant, schedds, clock } = input;
        let mut stopwatch = Stopwatch::start(clock);
        let now = clock.start();
        let cx = &Environment::new(now, &settings.expressions, None);

        // Prepare the pool, and rebuild everybody's usage from it.
        tracing::info!("Phase 2:  Performing accounting ...");
        let mut pool = prepare::pool(snapshot, &mut self.reevaluated, &mut self.subpool_warnings, settings, cx);
        let changes = self.claims.observe(&pool, now);
        let significant = significant::attributes(&pool, settings);
        schedds.begin_cycle(&significant);
        let mut sizes = size::of(&pool, settings, cx);
        self.pending.read_file(&settings.policies, now, &mut lock(accountant));
        let pending = self.pending.begin_cycle(&mut pool, settings.policies.pending_match_timeout, cx);
        for (subpool, taken) in &pending.free_weight {
            let free = &mut sizes[*subpool].shared.free_weight;
            *free = (*free - taken).max(0.0);
        }
        let size = size::sum(&sizes);
        let mut accounts =
            subpools::open_accounts(&mut lock(accountant), &pool, &sizes, &pending.charges, settings, now);
        for submitter in self.pending.recently_matched(&settings.policies, now) {
            accounts.note_recent_match(submitter);
        }
        prepare::trim(&mut pool, settings, own_ad, cx);

        // Make the slot list, and let the policies mark it.
        let limits = settings.policies.plans().then_some(&settings.policies.run_times);
        self.run_times.learn_from(&changes);
        let run_times = self.run_times.begin_cycle(&pool, &self.claims, limits, &mut lock(accountant), cx);
        let kept = self.take_index(settings);
        let slots = prepare::slot_list(&pool, &accounts, settings, now, &kept);
        let total = Arc::new(accounts.total());
        let counts = prepare::limit_counts(&pool, &total, &pending.concurrency_limits);
        let recorder = Recorder::new(now, Arc::clone(&total), &counts, significant, &run_times, settings);
        let mut matcher =
            prepare::matcher(&pool, settings, slots, counts, cx).with_run_times(&run_times).resume(kept, cx);
        matcher.withhold_pending(&pool);
        let mut policies = Policies::load(&settings.policies, &mut self.failed, &lock(accountant));
        policies.begin_cycle(&CycleStart { pool: &pool, advertised: &snapshot.submitters, run_times: &run_times, cx });
        policies.hear_of_claims(&pending.outcomes);
        policies.hear_of_claims(&std::mem::take(&mut self.reported_claims));
        let mut state = CycleState {
            pool: &pool,
            settings,
            subpool_settings: settings,
            is_giving_seats: false,
            now,
            matcher,
            policies,
            recorder,
            report: Report::new(&pool, &size, &total),
            hints: settings.explain_rejections.then(Default::default),
            reevaluated: &mut self.reevaluated,
            widening: Widening::new(source.map(|source| source as _), &mut self.read_by_jobs, &pool, settings),
            pending: &mut self.pending,
            outcomes: pending.outcomes,
            run_times: &mut self.run_times,
        };
        state.apply_policy_actions();
        state.report.accounting = stopwatch.lap();

        // Share out, and match.
        let mut matchmaker = CycleMatchmaker::new(&mut state, schedds, clock);
        let shared = subpools::share_out(&pool, &sizes, &mut accounts, &mut self.rotation, cx, &mut matchmaker);
        drop(matchmaker);

        // Keep what later cycles and `why` need.
        let Finished { mut report, recorder, policy_notes, limit_counts, index, widened, outcomes } = state.finish();
        let fetched = widened.apply_to(&mut pool);
        log::slow_clauses(&report.slow_clauses);
        report.complete(&shared.shares.statistics, stopwatch.lap());
        let record = Record {
            reservations: report.reservations.clone(),
            left_since_ads: self.claims.left_since_ads(&pool, &changes),
            plan_notes: Arc::new(policy_notes.of_plans(&settings.policies)),
            ..recorder.finish(pool, fetched, size.shared.weight, shared, report.restrictions.clone())
        };
        for matched in record.decisions.iter().filter_map(|each| each.outcome.matched()).filter(|it| !it.was_free) {
            self.claims.note_preemption(matched.slot);
        }
        accounts.end_cycle(&mut lock(accountant), limit_counts);
        policy_notes.store(&mut lock(accountant));
        self.failed.store(&mut lock(accountant));
        // A match's timeout must not run while the match still waits to be sent.
        schedds.end_cycle();
        let end = now.saturating_add_unsigned(clock.elapsed().as_secs());
        report.pending_matches = pending.count + self.pending.end_cycle(end, &mut lock(accountant));
        self.index = Some((index, Arc::clone(&record.settings)));
        self.read_by_jobs.end_cycle(now);
        CycleOutput { report, record, changes, outcomes }
    }

    /// The last cycle's index, unless a knob that it depends on has changed.
    fn take_index(&mut self, settings: &Settings) -> KeptIndex {
        match self.index.take() {
            Some((kept, earlier)) if settings.keeps_index_of(&earlier) => kept,
            _ => KeptIndex::default(),
        }
    }
}

/// Locks the accountant even if another thread panicked while holding it: one failed command must not stop all
/// later cycles.
fn lock(accountant: &Mutex<Accountant>) -> MutexGuard<'_, Accountant> {
    accountant.lock().unwrap_or_else(PoisonError::into_inner)
}
