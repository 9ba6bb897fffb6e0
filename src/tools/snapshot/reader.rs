//! Looks at a live pool. No query needs more than READ, so no claim id ever arrives.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use classad::{Ad, Context, Expr, Name, SystemClock};

use super::Error;
use super::queues::Queues;
use crate::config::{self, Config};
use crate::daemon::peers::ask::Asked;
use crate::daemon::peers::collector::{self, Fetcher};
use crate::daemon::peers::locate::{self, Daemon, Kind};
use crate::daemon::peers::queue::Query;
use cedar::{Address, Client};
use engine::cycle::ClaimedSlots;
use engine::pool::Slot;

/// What the schedds and the cycle read of every job.
const ALWAYS_NEEDED: &str = "ClusterId ProcId GlobalJobId JobStatus JobUniverse Owner User AccountingGroup JobPrio \
    PreJobPrio1 PreJobPrio2 PostJobPrio1 PostJobPrio2 IsNoopJob JobCoolDownExpiration Requirements Rank \
    ConcurrencyLimits FlockTo RequestCpus RequestMemory";

/// How much of the pool is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// All slots, and whole idle and running jobs, so that other policies can be tried.
    Saving,
    /// What a negotiator with this configuration would be shown now.
    Negotiating,
}

/// The pool at one time.
#[derive(Debug, Clone, Default)]
pub struct Look {
    /// When the slots had been read, in Unix seconds.
    pub time: i64,
    /// In the collector's order.
    pub slots: Vec<Arc<Slot>>,
    /// With their schedds' limits.
    pub submitters: Vec<Ad>,
    /// Each with its `ScheddName`, and with its `Submitter` if that is advertised.
    pub jobs: Vec<Ad>,
    /// The schedds whose jobs are missing, and why.
    pub unreachable: BTreeMap<String, String>,
}

/// Keeps the slots between looks, so that only changes are fetched.
pub struct Reader {
    client: Client,
    settings: collector::Settings,
    fetcher: Fetcher,
    queues: Queues,
    purpose: Purpose,
    /// What the negotiator's own expressions read.
    read_by_policy: BTreeSet<Name>,
}

impl Reader {
    /// Contacts nobody yet.
    pub fn new(config: &Config, purpose: Purpose) -> Result<Self, Error> {
        let client = Client::new(config::security::read(config)?);
        let mut settings = config::peers::read_collector(config)?;
        let mut read_by_policy = BTreeSet::new();
        if purpose == Purpose::Saving {
            (settings.slot_constraint, settings.submitter_constraint) = (None, None);
        } else {
            let is_expression = |knob: &&String| {
                ["NEGOTIATOR_", "PREEMPTION_"].iter().any(|start| knob.to_ascii_uppercase().starts_with(start))
            };
            let names = config.names();
            let expressions = names.iter().filter(is_expression).filter_map(|knob| config.expression(knob).ok()?);
            read_by_policy.extend(expressions.flat_map(|each| each.references()).map(|reference| reference.name));
        }
        let fetcher = Fetcher::new(client.clone(), settings.clone()).without_claims();
        let queues = Queues::new(client.clone(), settings.timeout, purpose);
        Ok(Self { client, settings, fetcher, queues, purpose, read_by_policy })
    }

    /// Reads the slots and submitters, and then every schedd's queue. `say` is told what is being done.
    pub async fn look(&mut self, say: &dyn Fn(&str)) -> Result<Look, Error> {
        say("Reading the slots");
        let pool = self.fetcher.fetch(&ClaimedSlots::Whole).await?;
        let slots: Vec<Arc<Slot>> = pool.slots.into_iter().map(|each| each.slot).collect();
        let mut look = Look { time: SystemClock.now(), slots, ..Look::default() };
        let (schedds, query) = (self.daemons(Kind::Schedd).await?, self.query(&look.slots));
        self.queues.read(schedds, pool.submitters, &query, &mut look, say).await;
        Ok(look)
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

    async fn daemons(&self, kind: Kind) -> Result<Vec<Daemon>, Error> {
        Ok(locate::daemons(&self.client, &self.settings.collectors, kind, self.settings.timeout).await?)
    }

    fn query(&self, slots: &[Arc<Slot>]) -> Query {
        if self.purpose == Purpose::Saving {
            return Query { constraint: Expr::parse("JobStatus == 1 || JobStatus == 2").ok(), ..Query::default() };
        }
        let (mut names, mut kinds) = (self.read_by_policy.clone(), BTreeSet::new());
        for slot in slots.iter().filter(|slot| kinds.insert(slot.reference_signature())) {
            names.extend(slot.external_references().cloned());
        }
        let projection = names.iter().map(Name::as_str).chain(ALWAYS_NEEDED.split(' ')).map(str::to_owned).collect();
        Query { constraint: Expr::parse("JobStatus == 1").ok(), projection, limit: None }
    }
}
