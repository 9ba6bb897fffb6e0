//! What `negotiator demand` finds, as metrics. It is worked out only when they are scraped, and on a thread of its own.

use std::error::Error;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::sync::{oneshot, watch};
use tracing::warn;

use super::metrics::{Column, Output};
use crate::daemon::Settings;
use crate::daemon::accountant_file::AccountantFile;
use crate::daemon::worker::STACK_SIZE;
use crate::tools::demand::{self, Candidates, Demand, Wanted};
use crate::tools::image::Scenario;
use crate::tools::image::live::Reader;
use cedar::Client;
use sys::lock;
use sys::time::unix_time;

/// After this long the search for better numbers ends.
const LONGEST_SEARCH: Duration = Duration::from_secs(30);
/// The rest after the work is this many times as long as the work.
const REST: u32 = 20;
/// How long a scrape waits for new figures, before it takes the last ones.
const PATIENCE: Duration = Duration::from_secs(1);
/// A grid has more kinds than are worth a series. Those that are wanted have one in any case.
const MOST_KINDS: usize = 100;

const TOTALS: [Column<Demand>; 4] = [
    ("timestamp_seconds", "When the pool was as the demand metrics have it.", |it| it.time as f64),
    ("complete", "0 if the search was cut short, or a schedd's jobs are missing.", |it| {
        f64::from(it.complete && it.unreachable_schedds.is_empty())
    }),
    ("waiting_jobs", "All idle jobs.", |it| it.waiting_jobs as f64),
    ("starting_jobs", "Those that start on the pool as it is.", |it| it.starting_jobs as f64),
];

const OF_KIND: [Column<Wanted>; 3] = [
    ("machines_wanted", "How many machines of this kind should be added.", |it| it.wanted as f64),
    ("machines_filled", "How many of them the jobs would fill if they were packed tightly.", |it| it.filled as f64),
    ("machines_jobs", "How many more jobs would start then.", |it| it.jobs as f64),
];

/// Keeps the last figures, and decides when there are to be new ones.
pub struct DemandService {
    settings: watch::Receiver<Arc<Settings>>,
    client: Client,
    file: Arc<AccountantFile>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last: Option<Demand>,
    /// `None` before the first work.
    work: Option<Work>,
}

#[derive(Clone, Copy)]
enum Work {
    UnderWay,
    Ended { at: Instant, took: Duration },
}

impl DemandService {
    pub fn new(settings: watch::Receiver<Arc<Settings>>, client: Client, file: Arc<AccountantFile>) -> Arc<Self> {
        Arc::new(Self { settings, client, file, state: Mutex::default() })
    }

    /// In Prometheus's text format. Without idle jobs there is nothing to work out, and no daemon is asked.
    pub(super) async fn metrics(self: &Arc<Self>, has_idle_jobs: bool) -> String {
        let settings = self.settings.borrow().clone();
        if settings.demand_interval.is_zero() {
            return String::new();
        }
        if !has_idle_jobs {
            let last = lock(&self.state).last.take().unwrap_or_default();
            let machines = last.machines.into_iter().map(|kind| Wanted { wanted: 0, filled: 0, jobs: 0, ..kind });
            let none = Demand { time: unix_time(), machines: machines.collect(), complete: true, ..Demand::default() };
            lock(&self.state).last = Some(none);
        } else if let Some(ended) = self.start_if_due(settings) {
            let _ = tokio::time::timeout(PATIENCE, ended).await;
        }
        lock(&self.state).last.clone().map(render).unwrap_or_default()
    }

    fn start_if_due(self: &Arc<Self>, settings: Arc<Settings>) -> Option<oneshot::Receiver<()>> {
        let mut state = lock(&self.state);
        match state.work {
            Some(Work::UnderWay) => return None,
            Some(Work::Ended { at, took }) if at.elapsed() < settings.demand_interval.max(took * REST) => return None,
            _ => {}
        }
        let (end, ended) = oneshot::channel();
        let service = Arc::clone(self);
        // With a pool of its own, the model's cycles take none of the real cycle's helpers.
        let threads = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_SIZE);
        let threads = threads.thread_name(|_| "demand".into()).build();
        let threads = threads.inspect_err(|error| warn!("There are no demand metrics: {error}")).ok()?;
        state.work = Some(Work::UnderWay);
        threads.spawn(move || {
            let start = Instant::now();
            // The model's cycles must not show in the log.
            let work = || {
                let _silence = engine::cycle::silence();
                service.find(&settings)
            };
            let found = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok();
            let last =
                found.and_then(|found| found.inspect_err(|error| warn!("There are no demand metrics: {error}")).ok());
            *lock(&service.state) =
                State { last, work: Some(Work::Ended { at: Instant::now(), took: start.elapsed() }) };
            let _ = end.send(());
        });
        Some(ended)
    }

    fn find(&self, settings: &Settings) -> Result<Demand, Box<dyn Error>> {
        let config = settings.config.clone();
        let candidates = Candidates { like: Vec::new(), files: settings.demand_machines.clone() };
        let mut reader =
            Reader::waiting(self.client.clone(), settings.collector.clone(), &config, candidates.read_of_jobs());
        // Parsing the queues would keep the daemon's own runtime from its conversations.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let image = runtime.block_on(reader.read(&|_| ()))?;
        let accountant = self.file.lock().clone();
        Ok(demand::demand(&Scenario { config, accountant, image }, &candidates, Some(LONGEST_SEARCH))?)
    }
}

fn render(demand: Demand) -> String {
    let mut registry = Registry::with_prefix("negotiator_demand");
    registry.register_collector(Box::new(Scrape(demand)));
    let mut text = String::new();
    // Writing to a string does not fail.
    let _ = prometheus_text::encode(&mut text, &registry);
    text
}

#[derive(Debug)]
struct Scrape(Demand);

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Self(demand) = self;
        let mut out = Output(encoder);
        for (name, help, value) in TOTALS {
            out.single(name, help, ConstGauge::new(value(demand)))?;
        }
        for (name, help, value) in OF_KIND {
            let kinds =
                demand.machines.iter().enumerate().filter(|(place, kind)| *place < MOST_KINDS || kind.wanted > 0);
            out.family(name, help, "like", kinds.map(|(_, kind)| (&kind.like, value(kind))), ConstGauge::new)?;
        }
        let unhelped = demand.unhelped_causes.iter().map(|each| (each.cause.label(), each.jobs));
        out.family("unhelped_jobs", "Jobs that no further machine would start.", "cause", unhelped, ConstGauge::new)?;
        let cores = demand.unusable.causes.iter().map(|each| (each.cause.label(), each.cores));
        out.family("unusable_cores", "Free cores that no waiting job can use.", "cause", cores, ConstGauge::new)?;
        let gpus = demand.unusable.causes.iter().map(|each| (each.cause.label(), each.gpus));
        out.family("unusable_gpus", "Free GPUs that no waiting job can use.", "cause", gpus, ConstGauge::new)
    }
}

#[test]
fn the_manual_lists_exactly_the_metrics() {
    let text = render(Demand::default());
    let manual = include_str!("../../../docs/demand.md");
    let served = text.lines().filter_map(|line| line.strip_prefix("# TYPE negotiator_")?.split(' ').next());
    assert!(served.eq(manual.lines().filter_map(|line| line.strip_prefix("| `negotiator_")?.split('`').next())));
}
