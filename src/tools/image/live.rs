//! The loader for a live pool. No query needs more than READ, so no claim id ever arrives.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use cedar::{Address, Client};
use classad::{Context, Expr, Name, SystemClock};
use engine::cycle::ClaimedSlots;
use engine::pool::{Slot, Submitter, attributes};

use super::PoolImage;
use super::queues::Queues;
use crate::config::{self, Config, ConfigError};
use crate::daemon::peers::ask::Asked;
use crate::daemon::peers::collector::{self, FetchError, Fetcher};
use crate::daemon::peers::locate::{self, Daemon, Kind};
use crate::daemon::peers::queue::Query;
use crate::tools::model::READ_OF_JOBS;

/// What the schedds and the cycle read of every job.
const ALWAYS_NEEDED: &str = "ClusterId ProcId GlobalJobId JobStatus JobUniverse Owner User AccountingGroup JobPrio \
    PreJobPrio1 PreJobPrio2 PostJobPrio1 PostJobPrio2 IsNoopJob JobCoolDownExpiration Requirements Rank \
    ConcurrencyLimits FlockTo RequestCpus RequestMemory";

/// A startd reads these even if no slot's ad refers to them.
const USUAL_REQUESTS: [&str; 3] = ["RequestDisk", "RequestGPUs", "RequireGPUs"];

/// The knobs that start so may hold expressions that read a job.
const POLICY_KNOBS: [&str; 4] = ["NEGOTIATOR_", "PREEMPTION_", "RESERVATION_", "SUBPOOL_"];

/// For a sample: somebody is waiting at a terminal.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// How many jobs of each schedd a sample has at most.
const MOST_SAMPLED_JOBS: u32 = 10_000;

/// Why the pool could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the pool from the collector: {0}")]
    Fetch(#[from] FetchError),
    #[error("cannot ask the collector for the pool's daemons: {0}")]
    Query(#[from] cedar::Error),
    #[error("the collector lists no negotiator called {0:?}")]
    NoSuchNegotiator(String),
    #[error("the pool has several negotiators, so give --negotiator with one of {}", .0.join(", "))]
    SeveralNegotiators(Vec<String>),
}

/// How much of the pool is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    /// All slots, and whole idle and running jobs, so that other policies can be tried.
    Whole,
    /// What a negotiator with this configuration would be shown now.
    Negotiable,
    /// All slots, and of all idle jobs what matching reads.
    Waiting,
    /// All slots, and some of each schedd's jobs as it gives them. The first jobs in the image are whole.
    Sample,
}

/// Keeps the slots between reads, so that only changes are fetched. Making one contacts nobody.
pub struct Reader {
    client: Client,
    settings: collector::Settings,
    fetcher: Fetcher,
    queues: Queues,
    extent: Extent,
    /// What is wanted of jobs that are not read whole, besides what the slots refer to.
    job_attributes: BTreeSet<Name>,
    /// Running jobs are read with the idle ones, since they tell which seats of timed reservations are in use.
    with_running_jobs: bool,
}

impl Reader {
    /// For all slots and submitters, whatever the negotiator's constraints, and for whole jobs.
    pub fn whole(config: &Config) -> Result<Self, ConfigError> {
        let client = Client::new(config::security::read_for_tool(config)?);
        let mut settings = config::peers::read_collector(config)?;
        settings.slot_constraint = None;
        settings.submitter_constraint = None;
        Ok(Self::new(client, settings, Extent::Whole, BTreeSet::new()))
    }

    /// For what a negotiator with this configuration would be shown.
    pub fn negotiable(config: &Config) -> Result<Self, ConfigError> {
        let client = Client::new(config::security::read_for_tool(config)?);
        let settings = config::peers::read_collector(config)?;
        Ok(Self::new(client, settings, Extent::Negotiable, read_under(config)))
    }

    /// For all slots and submitters, and for what the model of a pool with this `policy` reads of idle jobs. The
    /// attributes in `more` are read too.
    pub fn waiting(client: Client, mut settings: collector::Settings, policy: &Config, more: Vec<Name>) -> Self {
        settings.slot_constraint = None;
        settings.submitter_constraint = None;
        let mut job_attributes = read_under(policy);
        let by_name = attributes::of_queued_job().chain(READ_OF_JOBS.split_whitespace()).chain(USUAL_REQUESTS);
        job_attributes.extend(by_name.map(Name::new).chain(more));
        let with_running_jobs = policy.is_set(config::timed::LIST);
        Self { with_running_jobs, ..Self::new(client, settings, Extent::Waiting, job_attributes) }
    }

    /// As [`Self::waiting`], for the same pool.
    pub fn into_waiting(self, policy: &Config, more: Vec<Name>) -> Self {
        Self::waiting(self.client, self.settings, policy, more)
    }

    /// For all slots and submitters, a few whole jobs, and the `job_attributes` of many more.
    pub fn sample(daemon: &config::daemon::Settings, job_attributes: BTreeSet<Name>) -> Self {
        let mut settings = daemon.collector.clone();
        settings.timeout = settings.timeout.min(LONGEST_SILENCE);
        // `check` goes on after errors in the configuration, and `daemon` is what remains of it.
        let security = config::security::read_for_tool(&daemon.config).unwrap_or_else(|_| daemon.cedar.clone());
        Self::new(Client::new(security), settings, Extent::Sample, job_attributes)
    }

    fn new(client: Client, settings: collector::Settings, extent: Extent, job_attributes: BTreeSet<Name>) -> Self {
        let fetcher = Fetcher::new(client.clone(), settings.clone()).without_claims();
        let queues = Queues::new(client.clone(), settings.timeout, extent);
        Self { client, settings, fetcher, queues, extent, job_attributes, with_running_jobs: false }
    }

    /// Reads the slots and submitters, and then the schedds' queues. `say` is told what is being done.
    pub async fn read(&mut self, say: &dyn Fn(&str)) -> Result<PoolImage, Error> {
        say("Reading the slots");
        let mut image = PoolImage::default();
        let mut schedds = Vec::new();
        if self.extent == Extent::Sample {
            // Unlike a fetch, a plain query tells a failure of security from other failures.
            image.slots = self.ads(Kind::Slot).await?.into_iter().flat_map(Slot::new).map(Arc::new).collect();
            image.submitters = self.ads(Kind::Submitter).await?.into_iter().flat_map(Submitter::new).collect();
            image.time = SystemClock.now();
        } else {
            let fetched = self.fetcher.fetch(&ClaimedSlots::Whole).await?;
            image.slots = fetched.slots.into_iter().map(|each| each.slot).collect();
            image.submitters = fetched.submitters;
            image.time = SystemClock.now();
            schedds = self.daemons(Kind::Schedd).await?;
        }
        let query = self.job_query(&image.slots);
        self.queues.read(schedds, &query, &mut image, say).await;
        if self.extent == Extent::Waiting {
            // The model would take a job of a schedd whose clock is ahead for one that is still to come.
            for job in image.jobs.iter_mut().filter(|job| job.integer("QDate") > Some(image.time)) {
                job.set("QDate", image.time);
            }
        }
        Ok(image)
    }

    /// The negotiator with this name or address, or the only one. `None` if the pool has none.
    pub async fn negotiator(&self, name: Option<&str>) -> Result<Option<Asked>, Error> {
        let asked = |address: Address| Asked { client: self.client.clone(), address, timeout: self.settings.timeout };
        if let Some(address) = name.filter(|name| name.starts_with('<')).and_then(|address| address.parse().ok()) {
            return Ok(Some(asked(address)));
        }
        let mut found = self.daemons(Kind::Negotiator).await?;
        found.retain(|daemon| name.is_none_or(|name| daemon.name.eq_ignore_ascii_case(name)));
        match (found.len(), name) {
            (0, Some(name)) => Err(Error::NoSuchNegotiator(name.to_owned())),
            (0 | 1, _) => Ok(found.pop().map(|daemon| asked(daemon.address))),
            _ => Err(Error::SeveralNegotiators(found.into_iter().map(|daemon| daemon.name).collect())),
        }
    }

    async fn ads(&self, kind: Kind) -> cedar::Result<Vec<classad::Ad>> {
        locate::ads(&self.client, &self.settings.collectors, kind, self.settings.timeout).await
    }

    async fn daemons(&self, kind: Kind) -> cedar::Result<Vec<Daemon>> {
        locate::daemons(&self.client, &self.settings.collectors, kind, self.settings.timeout).await
    }

    fn job_query(&self, slots: &[Arc<Slot>]) -> Query {
        let idle_or_running = Expr::parse("JobStatus == 1 || JobStatus == 2").ok();
        let mut names = self.job_attributes.clone();
        let projection = |names: BTreeSet<Name>| names.iter().map(Name::to_string).collect();
        match self.extent {
            Extent::Whole => Query { constraint: idle_or_running, ..Query::default() },
            Extent::Sample => {
                Query { constraint: idle_or_running, projection: projection(names), limit: Some(MOST_SAMPLED_JOBS) }
            }
            Extent::Negotiable | Extent::Waiting => {
                let mut kinds = BTreeSet::new();
                for slot in slots.iter().filter(|slot| kinds.insert(slot.reference_signature())) {
                    names.extend(slot.external_references().cloned());
                }
                let constraint =
                    if self.with_running_jobs { idle_or_running } else { Expr::parse("JobStatus == 1").ok() };
                Query { constraint, projection: projection(names), limit: None }
            }
        }
    }
}

/// What a cycle with this configuration reads of every job, whatever the slots refer to.
fn read_under(config: &Config) -> BTreeSet<Name> {
    let mut names: BTreeSet<Name> = ALWAYS_NEEDED.split(' ').map(Name::new).collect();
    for knob in config.names() {
        let is_policy = POLICY_KNOBS.iter().any(|start| knob.to_ascii_uppercase().starts_with(start));
        if is_policy && let Ok(Some(expression)) = config.expression(&knob) {
            names.extend(expression.references().into_iter().map(|reference| reference.name));
        }
    }
    names
}
