//! Fetches the pool from a collector, asking between cycles only for what changed.

mod claimed;
mod connection;
mod failover;
mod header;
mod holdings;
mod mirror;
mod pass;
mod query;
mod record;
mod scope;
mod statistics;
#[cfg(test)]
#[path = "../../../../tests/unit/daemon/peers/collector/tests/mod.rs"]
pub(crate) mod tests;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use classad::{Expr, Name};
use tracing::{debug, info, warn};

pub(crate) use self::connection::DC_QUERY_INSTANCE;
use self::connection::{Collector, Instance};
use self::mirror::Mirror;
use self::query::Selection;
use self::scope::{History, Reading, Scope};
use cedar::{Address, Client};
use engine::cycle::{ClaimedSlots, WidenedSlot};
use engine::pool::Snapshot;
use sys::time;

/// Where the pool is fetched from, and how.
#[derive(Debug, Clone)]
pub struct Settings {
    /// `COLLECTOR_HOST`, in its order.
    pub collectors: Vec<Address>,
    /// With `HAD_USE_PRIMARY`, the index of the collector to try first, the others following in order.
    /// Without it the order is random.
    pub primary: Option<usize>,
    /// `QUERY_TIMEOUT`.
    pub timeout: Duration,
    /// `NEGOTIATOR_SLOT_CONSTRAINT`.
    pub slot_constraint: Option<Expr>,
    /// `NEGOTIATOR_SUBMITTER_CONSTRAINT`.
    pub submitter_constraint: Option<Expr>,
    /// No setting reads more of a claimed dynamic slot than its cores, or can hide the slot's parent.
    pub brief_dynamic_slots: bool,
    /// With preemption off, what is needed of claimed slots besides what accounting reads.
    pub also_of_claimed: BTreeSet<Name>,
    /// `ALLOW_PSLOT_PREEMPTION`.
    pub pslot_preemption: bool,
    /// `NEGOTIATOR_INCREMENTAL_FETCH`.
    pub incremental: bool,
    /// `NEGOTIATOR_FULL_FETCH_INTERVAL`.
    pub full_fetch_interval: Duration,
    /// `NEGOTIATOR_INTERVAL`. No fetch gives anything older.
    pub negotiator_interval: Duration,
}

/// No collector gave the pool. The cause has been logged.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// There is nobody to ask.
    #[error("COLLECTOR_HOST names no collector")]
    NoCollector,
    /// Each collector, with what went wrong.
    #[error("{}", .0.join("; "))]
    AllFailed(Vec<String>),
}

/// Holds the pool between cycles.
pub struct Fetcher {
    client: Client,
    settings: Settings,
    /// The collectors in the order to try them: the one that last served comes first.
    order: Vec<Address>,
    mirror: Mirror,
    origin: Option<Origin>,
    with_claims: bool,
    collector_time: Duration,
}

/// What shows that a slot has not changed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    /// Its stamp in the listing.
    Stamp,
    /// That, or the collector's counts of commands standing still.
    Counts,
}

/// The process that the mirror is a copy of.
struct Origin {
    address: Address,
    instance: Option<Instance>,
    /// When `NEGOTIATOR_FULL_FETCH_INTERVAL` last began.
    since: Instant,
    history: History,
}

impl Origin {
    fn is(&self, collector: &Collector) -> bool {
        self.address == collector.address && self.instance.is_some() && self.instance == collector.instance
    }
}

impl Fetcher {
    /// Starts with nothing fetched.
    pub fn new(client: Client, settings: Settings) -> Self {
        Self {
            client,
            order: first_order(&settings),
            settings,
            mirror: Mirror::default(),
            origin: None,
            with_claims: true,
            collector_time: Duration::ZERO,
        }
    }

    /// Asks for no private ads, and so needs only READ.
    pub fn without_claims(self) -> Self {
        Self { with_claims: false, ..self }
    }

    /// Takes new settings. The pool is kept if they still describe it.
    pub fn reconfigure(&mut self, settings: Settings) {
        if settings.collectors != self.settings.collectors || settings.primary != self.settings.primary {
            self.order = first_order(&settings);
        }
        self.settings = settings;
    }

    /// Phase 1 of a cycle: the pool as it is now, with as much of the claimed slots as `claimed` asks for.
    pub async fn fetch(&mut self, claimed: &ClaimedSlots) -> Result<Snapshot, FetchError> {
        self.fetch_by(Evidence::Stamp, claimed).await
    }

    /// The same, but without asking about slots while the collector has counted no command that changes one.
    pub async fn fetch_trusting_counts(&mut self, claimed: &ClaimedSlots) -> Result<Snapshot, FetchError> {
        self.fetch_by(Evidence::Counts, claimed).await
    }

    /// Fetches what the last fetch's claimed slots lack of the `needed` attributes, from the same collector.
    pub async fn widen(&mut self, needed: &ClaimedSlots) -> Option<Vec<WidenedSlot>> {
        let began = time::now();
        let address = self.origin.as_ref()?.address.clone();
        let mut collector = Collector::at(self.client.clone(), address, self.settings.timeout);
        let widened = self.mirror.widen(&mut collector, needed).await;
        self.collector_time += time::since(began);
        let address = collector.address;
        widened.inspect_err(|error| warn!("Couldn't fetch more of the claimed slots from {address}: {error}")).ok()
    }

    /// For how long the last fetch kept its collector busy, at most.
    pub fn collector_time(&self) -> Duration {
        self.collector_time
    }

    async fn fetch_by(&mut self, evidence: Evidence, claimed: &ClaimedSlots) -> Result<Snapshot, FetchError> {
        info!("Phase 1:  Obtaining ads from collector ...");
        info!("  Getting startd private ads ...");
        info!("  Getting Scheduler, Submitter and Machine ads ...");
        let selection = Selection {
            slots: self.settings.slot_constraint.as_ref().map(Expr::to_string),
            submitters: self.settings.submitter_constraint.as_ref().map(Expr::to_string),
            claimed: claimed.clone(),
            brief_dynamic_slots: self.settings.brief_dynamic_slots,
            also_of_claimed: self.settings.also_of_claimed.clone(),
            brief_rolled_up_slots: self.settings.brief_dynamic_slots && self.settings.pslot_preemption,
            with_claims: self.with_claims,
        };
        let snapshot = self
            .fetch_from_any(evidence, &selection)
            .await
            .inspect_err(|error| warn!("Couldn't fetch ads: {error}"))?;
        log_counts(&snapshot);
        Ok(snapshot)
    }

    async fn fetch_from_any(&mut self, evidence: Evidence, selection: &Selection) -> Result<Snapshot, FetchError> {
        if self.order.is_empty() {
            return Err(FetchError::NoCollector);
        }
        if self.settings.primary.is_some() && self.full_fetch_is_due() {
            self.order = first_order(&self.settings);
        }
        let mut untried = self.order.clone();
        let mut failures = Vec::new();
        let timeout = self.settings.timeout;
        while let Some(mut collector) = failover::first_alive(&self.client, &mut untried, timeout, &mut failures).await
        {
            if !untried.is_empty() && self.has_restarted(&collector) {
                // It holds few ads until the startds report again, so the others go first.
                self.origin = None;
                untried.push(collector.address);
                continue;
            }
            match self.fetch_from(&mut collector, evidence, selection).await {
                Ok(snapshot) => {
                    for failure in failures {
                        warn!("Passed over the collector at {failure}");
                    }
                    self.order.sort_by_key(|address| *address != collector.address);
                    return Ok(snapshot);
                }
                Err(error) => failures.push(format!("{}: {error}", collector.address)),
            }
        }
        Err(FetchError::AllFailed(failures))
    }

    async fn fetch_from(
        &mut self,
        collector: &mut Collector,
        evidence: Evidence,
        selection: &Selection,
    ) -> cedar::Result<Snapshot> {
        let may_keep = self.settings.incremental && !self.full_fetch_is_due();
        let kept = self.origin.take().filter(|origin| may_keep && origin.is(collector));
        let began = time::now();
        let statistics = if self.settings.incremental { collector.statistics().await? } else { None };
        let reading = Reading { time: began, statistics };
        let is_unchanged = |origin: &Origin| origin.history.is_unchanged(reading, self.settings.negotiator_interval);
        if evidence == Evidence::Counts && kept.as_ref().is_some_and(is_unchanged) && self.mirror.serves(selection) {
            let snapshot = self.mirror.fetch_submitters(collector, selection).await?;
            self.note_cost(collector, began);
            self.origin = kept;
            return Ok(snapshot);
        }
        let scope = match &kept {
            Some(origin) => self.next_scope(collector, &origin.history, reading).await?,
            None => Scope::Everything,
        };
        let snapshot = self.mirror.fetch(collector, selection, scope).await?;
        self.note_cost(collector, began);
        self.origin = Some(match kept {
            Some(mut origin) => {
                origin.history.record(reading, scope);
                origin
            }
            None => Origin {
                address: collector.address.clone(),
                instance: collector.instance,
                since: began,
                history: History::new(reading),
            },
        });
        Ok(snapshot)
    }

    fn note_cost(&mut self, collector: &Collector, began: Instant) {
        let elapsed = time::since(began);
        debug!("Fetched {} bytes of ads from {} in {elapsed:.3?}", collector.bytes_read, collector.address);
        self.collector_time = elapsed + collector.overlap;
    }

    async fn next_scope(&self, collector: &Collector, history: &History, now: Reading) -> cedar::Result<Scope> {
        match history.next_scope(now, self.mirror.counts(), self.settings.negotiator_interval) {
            Scope::ChangesAndClaims if !collector.counts_updates().await? => Ok(Scope::Everything),
            scope => Ok(scope),
        }
    }

    fn full_fetch_is_due(&self) -> bool {
        self.origin.as_ref().is_none_or(|origin| time::since(origin.since) >= self.settings.full_fetch_interval)
    }

    fn has_restarted(&self, collector: &Collector) -> bool {
        self.origin
            .as_ref()
            .is_some_and(|origin| origin.address == collector.address && origin.instance != collector.instance)
    }
}

fn first_order(settings: &Settings) -> Vec<Address> {
    let mut order = settings.collectors.clone();
    match settings.primary {
        Some(primary) => order.sort_by_key(|address| Some(address) != settings.collectors.get(primary)),
        None => fastrand::shuffle(&mut order),
    }
    order
}

fn log_counts(snapshot: &Snapshot) {
    let slots = snapshot.slots.len();
    let public = slots + snapshot.submitters.len();
    let private = snapshot.slots.iter().filter(|slot| slot.claims.is_some()).count();
    let active = snapshot.submitters.iter().filter(|each| each.idle_jobs.saturating_add(each.running_jobs) > 0).count();
    info!("  Sorting {public} ads ...");
    info!("Got ads: {public} public and {private} private");
    info!("Public ads include {active} submitter, {slots} startd");
}
