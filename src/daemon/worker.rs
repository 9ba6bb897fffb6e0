//! The thread that runs cycles, so that commands and signals are served meanwhile.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use classad::Ad;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tracing::info;

use super::history::FinishedCycle;
use super::monitor::Stopwatch;
use super::quiet::{Outline, Quiet};
use super::schedule::{CycleKind, Outlook};
use super::statistics::CycleStatistics;
use super::why::WhyService;
use super::{Failure, Settings, Status, userprio};
use crate::daemon::accountant_file::AccountantFile;
use crate::daemon::log::Log;
use crate::daemon::peers::collector::{FetchError, Fetcher};
use crate::daemon::peers::schedd::Connections;
use cedar::Client;
use engine::cycle::{ClaimedSlots, Clock, CycleInput, CycleOutput, Negotiator, Report, SlotSource, WidenedSlot};
use sys::time::{self, unix_time};

/// Expressions are evaluated by recursion. Only the pages that are touched cost memory.
pub(super) const STACK_SIZE: usize = 64 << 20;

/// About what a collector spends on taking one ad. We do not wait for that, so it cannot be measured.
const COST_OF_AN_UPDATE: Duration = Duration::from_micros(150);

/// A cycle that has negotiated.
pub struct Finished {
    /// Why it ran.
    pub kind: CycleKind,
    /// What it did, and how long that took.
    pub statistics: CycleStatistics,
    /// False if it changed nothing and is to leave no trace.
    pub is_news: bool,
    /// The Accounting ads to publish, if any.
    pub accounting_ads: Vec<Ad>,
    /// What it means for the next.
    pub outlook: Outlook,
}

/// A cycle before it is known whether it is news.
struct Negotiated {
    statistics: CycleStatistics,
    outline: Outline,
    has_idle_jobs: bool,
    has_claims: bool,
}

/// Why a cycle has not negotiated.
#[derive(Debug, thiserror::Error)]
pub enum Aborted {
    /// No collector gave the pool.
    #[error("cannot fetch the pool: {0}")]
    NoPool(#[from] FetchError),
    /// It was told to stop waiting.
    #[error("the negotiator is shutting down")]
    Stopping,
}

/// What the thread is told to do.
pub(super) enum Task {
    Adopt(Arc<Settings>),
    ReconfigureAccountant,
    Disturb,
    Cycle { kind: CycleKind, own_ad: Ad },
}

/// The service's end of the thread. Tasks are done in order, so settings never change within a cycle.
pub struct Worker {
    tasks: mpsc::UnboundedSender<Task>,
    ends: mpsc::UnboundedReceiver<Result<Finished, Aborted>>,
    stopping: watch::Sender<bool>,
}

impl Worker {
    /// Starts the thread and its helpers. Must be called within the runtime, and only once.
    pub fn start(
        settings: Arc<Settings>,
        client: Client,
        file: Arc<AccountantFile>,
        log: Log,
        why: WhyService,
    ) -> Result<Self, Failure> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = cores.min(settings.threads.get());
        let helpers = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_SIZE);
        helpers.thread_name(|index| format!("matcher-{index}")).build_global().map_err(Status::Fatal.because())?;

        let (tasks, waiting) = mpsc::unbounded_channel();
        let (ended, ends) = mpsc::unbounded_channel();
        let stopping = watch::Sender::new(false);
        let cycles = Cycles::new(settings, client, file, log, why, stopping.subscribe());
        let thread = std::thread::Builder::new().name("cycle".into()).stack_size(STACK_SIZE);
        thread.spawn(move || cycles.work(waiting, &ended)).map_err(Status::Fatal.because())?;
        Ok(Self { tasks, ends, stopping })
    }

    /// The cycles that start from now on use these settings.
    pub fn adopt(&self, settings: Arc<Settings>) {
        self.give(Task::Adopt(settings));
    }

    /// Has the accountant build the groups anew, as stock does at a reconfiguration. They lose their turns in the round robin.
    pub fn reconfigure_accountant(&self) {
        self.give(Task::ReconfigureAccountant);
    }

    /// Has the next cycle logged and published, however little it does.
    pub fn disturb(&self) {
        self.give(Task::Disturb);
    }

    /// Starts a cycle; [`Self::cycle_end`] gives its outcome.
    pub fn start_cycle(&self, kind: CycleKind, own_ad: Ad) {
        self.give(Task::Cycle { kind, own_ad });
    }

    /// Has a cycle that is only waiting, for the collector say, give up. One that is negotiating goes on.
    pub fn stop_waiting(&self) {
        self.stopping.send_replace(true);
    }

    /// Waits for a cycle to end. Cancel-safe.
    pub async fn cycle_end(&mut self) -> Result<Result<Finished, Aborted>, Failure> {
        self.ends.recv().await.ok_or_else(|| Status::Fatal.because()("the negotiation cycle has crashed"))
    }

    fn give(&self, task: Task) {
        // If the thread has crashed, `cycle_end` says so.
        let _ = self.tasks.send(task);
    }
}

/// All that lasts from one cycle to the next.
pub(super) struct Cycles {
    settings: Arc<Settings>,
    fetcher: Fetcher,
    schedds: Connections,
    negotiator: Negotiator,
    quiet: Quiet,
    file: Arc<AccountantFile>,
    log: Log,
    why: WhyService,
    runtime: Handle,
    stopping: watch::Receiver<bool>,
}

impl Cycles {
    /// Must be called within the runtime.
    pub fn new(
        settings: Arc<Settings>,
        client: Client,
        file: Arc<AccountantFile>,
        log: Log,
        why: WhyService,
        stopping: watch::Receiver<bool>,
    ) -> Self {
        let runtime = Handle::current();
        let negotiator = Negotiator::default();
        let new_matches = negotiator.new_matches();
        let file_for_matches = file.clone();
        let store_matches = move || {
            new_matches.store(&mut file_for_matches.lock());
            file_for_matches.append_notes();
        };
        Self {
            fetcher: Fetcher::new(client.clone(), settings.collector.clone()),
            schedds: Connections::new(client, runtime.clone(), settings.schedd.clone()).before_matches(store_matches),
            negotiator,
            quiet: Quiet::default(),
            stopping,
            settings,
            file,
            log,
            why,
            runtime,
        }
    }

    fn work(
        mut self,
        mut tasks: mpsc::UnboundedReceiver<Task>,
        ended: &mpsc::UnboundedSender<Result<Finished, Aborted>>,
    ) {
        while let Some(task) = tasks.blocking_recv() {
            self.perform(task, |finished| drop(ended.send(finished)));
        }
    }

    /// A cycle's outcome goes to `ended`, before the wait for the disk.
    pub fn perform(&mut self, task: Task, ended: impl FnOnce(Result<Finished, Aborted>)) {
        match task {
            Task::Adopt(settings) => self.adopt(settings),
            Task::ReconfigureAccountant => {
                let Settings { accountant_file, cycle, .. } = &*self.settings;
                self.file.reconfigure(accountant_file, cycle.fairshare.clone(), unix_time());
            }
            Task::Disturb => self.quiet.disturb(),
            Task::Cycle { kind, own_ad } => {
                let finished = self.logged_cycle(kind, &own_ad);
                let is_news = finished.as_ref().is_ok_and(|finished| finished.is_news);
                ended(finished);
                if is_news { self.file.save() } else { self.file.retry() }
            }
        }
    }

    fn adopt(&mut self, settings: Arc<Settings>) {
        self.fetcher.reconfigure(settings.collector.clone());
        self.schedds.reconfigure(settings.schedd.clone());
        self.file.lock().adopt(settings.cycle.fairshare.clone());
        self.why.history().adopt(settings.clone());
        self.settings = settings;
    }

    fn logged_cycle(&mut self, kind: CycleKind, own_ad: &Ad) -> Result<Finished, Aborted> {
        if kind == CycleKind::Extra || !self.settings.quiet_interval.is_zero() {
            self.log.hold();
        }
        info!("---------- Started Negotiation Cycle ----------");
        self.log.flush();
        let Negotiated { statistics, outline, has_idle_jobs, has_claims } =
            self.cycle(kind, own_ad).inspect_err(|_| {
                info!("Aborting negotiation cycle");
                self.why.history().note_aborted_cycle();
                self.quiet.disturb();
                self.log.release();
                self.log.flush();
            })?;
        info!("---------- Finished Negotiation Cycle ----------");
        let is_news = self.quiet.is_news(kind, outline, time::now(), self.settings.quiet_interval);
        if is_news {
            self.log.release();
        } else {
            self.log.discard();
        }
        self.log.flush();
        let accounting_ads = if is_news { self.accounting_ads(&statistics.report) } else { Vec::new() };
        let publishing_time = COST_OF_AN_UPDATE.saturating_mul(accounting_ads.len().try_into().unwrap_or(u32::MAX));
        let outlook = Outlook {
            has_idle_jobs,
            has_watched_claims: has_claims && self.settings.history.is_some(),
            has_pending_matches: statistics.report.pending_matches > 0,
            cost: self.schedds.busiest_time().max(self.fetcher.collector_time() + publishing_time),
        };
        Ok(Finished { kind, statistics, is_news, accounting_ads, outlook })
    }

    /// Fetch and negotiate.
    fn cycle(&mut self, kind: CycleKind, own_ad: &Ad) -> Result<Negotiated, Aborted> {
        let clock = Stopwatch::new();
        let settings = &self.settings.cycle;
        let claimed_slots = self.negotiator.claimed_slots(settings);
        let fetch = async {
            match kind {
                CycleKind::Regular => self.fetcher.fetch(&claimed_slots).await,
                CycleKind::Extra => self.fetcher.fetch_trusting_counts(&claimed_slots).await,
            }
        };
        let snapshot =
            time::block_on(&self.runtime, unless_stopping(&mut self.stopping, fetch)).ok_or(Aborted::Stopping)??;
        let fetching = clock.spent();
        self.negotiator.learn_run_times(self.why.history().take_finished_jobs());
        let mut source = LateFetches { fetcher: &mut self.fetcher, runtime: &self.runtime };
        let CycleOutput { report, record, changes, outcomes } = self.negotiator.run_fetching(
            &mut source,
            CycleInput {
                snapshot: &snapshot,
                settings,
                own_ad,
                accountant: self.file.accountant(),
                schedds: &mut self.schedds,
                clock: &clock,
            },
        );
        let record = Arc::new(record);
        let claims = self.negotiator.claims();
        self.why.history().note_cycle(FinishedCycle {
            record: &record,
            changes,
            outcomes,
            claims,
            end: unix_time(),
            cpu: clock.cpu(),
        });
        self.why.remember(record);
        self.pause_for_tests(self.settings.test_duration);
        Ok(Negotiated {
            outline: Outline::of(&snapshot, &report),
            has_claims: snapshot.slots.iter().any(|each| each.slot.is_in_use()),
            has_idle_jobs: snapshot.submitters.iter().any(|submitter| submitter.idle_jobs > 0),
            statistics: CycleStatistics {
                start: clock.start(),
                end: unix_time(),
                fetching,
                total: clock.spent(),
                report,
            },
        })
    }

    fn pause_for_tests(&mut self, pause: Duration) {
        if !pause.is_zero() {
            info!("begin sleep: {} seconds", pause.as_secs());
            time::block_on(
                &self.runtime,
                unless_stopping(&mut self.stopping, async { tokio::time::sleep(pause).await }),
            );
            info!("end sleep: {} seconds", pause.as_secs());
        }
    }

    fn accounting_ads(&self, report: &Report) -> Vec<Ad> {
        if !self.settings.publishing.accounting {
            return Vec::new();
        }
        let accountant = self.file.lock();
        userprio::accounting_ads(&accountant, &self.settings.name, report.submitters.iter().map(String::as_str))
    }
}

/// The collector, as a running cycle asks it.
struct LateFetches<'a> {
    fetcher: &'a mut Fetcher,
    runtime: &'a Handle,
}

impl SlotSource for LateFetches<'_> {
    fn widen(&mut self, needed: &ClaimedSlots) -> Option<Vec<WidenedSlot>> {
        time::block_on(self.runtime, self.fetcher.widen(needed))
    }
}

async fn unless_stopping<T>(stopping: &mut watch::Receiver<bool>, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        result = work => Some(result),
        _ = stopping.wait_for(|stopping| *stopping) => None,
    }
}
