//! The status page, `/metrics` and `/healthz`.
//!
//! A cycle leaves only a few numbers here. All else is worked out when somebody asks, on other threads and at a pace.

mod counters;
mod demand;
mod kept;
mod listener;
mod metrics;
mod pace;
mod page;
mod probes;
mod routes;
mod subpool_metrics;
#[cfg(test)]
#[path = "../../../tests/unit/daemon/status/tests.rs"]
mod tests;
mod vitals;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::info;

use super::HttpAddress;

use super::Settings;
use super::schedule::Schedule;
use super::why::WhyService;
use super::worker::{Aborted, Finished};
use cedar::{Address, Client};
pub use demand::DemandService;
use routes::Site;
use sys::time::unix_time;
use vitals::Expected;

/// What a cycle may need beyond `NEGOTIATOR_MAX_TIME_PER_CYCLE`, for fetching and for a peer's timeout.
const CYCLE_MARGIN: Duration = Duration::from_mins(5);

/// The service's end of the HTTP server. Without `NEGOTIATOR_HTTP_ADDRESS` it runs nothing, but still notes the cycles, so
/// that a page that is turned on has them at once.
pub struct HttpServer {
    site: Arc<Site>,
    client: Client,
    serving: Option<Serving>,
    probing: Option<Probing>,
}

struct Serving {
    address: watch::Sender<HttpAddress>,
    _task: Task,
}

struct Probing {
    collectors: Vec<Address>,
    _task: Task,
}

/// It ends when it is dropped.
struct Task(JoinHandle<()>);

impl HttpServer {
    /// It is off until it is given settings to [`follow`](Self::follow).
    pub fn new(why: WhyService, demand: Option<Arc<DemandService>>, client: Client) -> Self {
        Self { site: Arc::new(Site::new(why, demand)), client, serving: None, probing: None }
    }

    /// Starts, moves or stops as `settings` say, and notes what should happen next. To be called before each wait.
    pub fn follow(&mut self, settings: &Settings, schedule: &Schedule) {
        let Some(wanted) = &settings.http_address else {
            self.probing = None;
            if self.serving.take().is_some() {
                info!("The status page is off");
            }
            return;
        };
        let mut vitals = self.site.vitals();
        vitals.name.clone_from(&settings.name);
        vitals.expected = expected(settings, schedule, Instant::now());

        let collectors = &settings.collector.collectors;
        if self.probing.as_ref().is_none_or(|probing| probing.collectors != *collectors) {
            vitals.troubles.clear();
            let task = tokio::spawn(probes::run(self.site.clone(), self.client.clone(), collectors.clone()));
            self.probing = Some(Probing { collectors: collectors.clone(), _task: Task(task) });
        }
        let serving = self.serving.get_or_insert_with(|| {
            let address = watch::Sender::new(wanted.clone());
            Serving { _task: Task(tokio::spawn(listener::run(address.subscribe(), self.site.clone()))), address }
        });
        if *serving.address.borrow() != *wanted {
            serving.address.send_replace(wanted.clone());
        }
    }

    /// Notes the end of a cycle, even of one that is kept out of the log.
    pub fn note_cycle(&self, outcome: &Result<Finished, Aborted>) {
        match outcome {
            Ok(finished) => self.site.vitals().finish(&finished.statistics),
            Err(aborted) => self.site.vitals().abort(&aborted.to_string(), unix_time()),
        }
    }
}

fn expected(settings: &Settings, schedule: &Schedule, now: Instant) -> Expected {
    match schedule.running_since() {
        Some(start) => {
            let limit = settings.cycle.time_limits.cycle.saturating_add(CYCLE_MARGIN);
            Expected::End { start, limit: settings.patience.min(limit) }
        }
        // A reconfiguration can make a cycle due long ago, which is no delay.
        None => Expected::Start(schedule.due(&settings.pauses).map_or(now, |due| due.max(now))),
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
