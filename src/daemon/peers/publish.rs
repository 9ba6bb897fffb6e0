//! What the negotiator sends to the collectors.
//!
//! The newest ads lie on a latest, and one task for each collector delivers whatever that collector has not had yet.
//! So publishing never waits, a dead collector delays no other, and nothing piles up for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use classad::{Ad, Expr, Value};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::{debug, info, warn};

use cedar::{self, Address, Client, Connection, Options};

const UPDATE_NEGOTIATOR_AD: i32 = 49;
const INVALIDATE_NEGOTIATOR_ADS: i32 = 51;
const MERGE_STARTD_AD: i32 = 73;
const UPDATE_ACCOUNTING_AD: i32 = 77;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const WITHDRAWAL_TIME: Duration = Duration::from_secs(3);

/// Ads of one kind that are published together.
type Batch = Option<Arc<[Ad]>>;

#[derive(Clone, Default)]
struct LatestAds {
    negotiator: Batch,
    accounting: Batch,
    merges: Batch,
    withdrawal: Batch,
}

/// Sends ads to every collector, in the background.
pub struct Publisher {
    client: Client,
    latest: watch::Sender<LatestAds>,
    updaters: Vec<(Address, JoinHandle<()>)>,
    started: i64,
    reconfigured: i64,
    negotiator_sequence: i64,
    accounting_sequences: HashMap<String, i64>,
}

impl Publisher {
    /// A publisher for a daemon that started at these Unix seconds. It has no collectors until [`Self::reconfigure`].
    pub fn new(client: Client, started: i64) -> Self {
        Self {
            client,
            latest: watch::Sender::default(),
            updaters: Vec::new(),
            started,
            reconfigured: started,
            negotiator_sequence: 0,
            accounting_sequences: HashMap::new(),
        }
    }

    /// Sets the collectors. Must be called within the runtime.
    pub fn reconfigure(&mut self, collectors: &[Address], now: i64) {
        self.reconfigured = now;
        if self.updaters.iter().map(|(address, _)| address).eq(collectors) {
            return;
        }
        self.updaters.drain(..).for_each(|(_, task)| task.abort());
        self.latest.send_modify(|latest| latest.merges = None);
        for (index, address) in collectors.iter().enumerate() {
            let updater = CollectorUpdater {
                client: self.client.clone(),
                address: address.clone(),
                takes_merges: index == 0,
                connection: None,
                is_wary: false,
                delivered: LatestAds::default(),
            };
            self.updaters.push((address.clone(), tokio::spawn(updater.run(self.latest.subscribe()))));
        }
    }

    /// Publishes the Negotiator ad.
    pub fn negotiator_ad(&mut self, mut ad: Ad) {
        self.negotiator_sequence += 1;
        self.stamp(&mut ad, self.negotiator_sequence);
        self.latest.send_modify(|latest| latest.negotiator = Some(Arc::new([ad])));
    }

    /// Publishes a cycle's Accounting ads.
    pub fn accounting_ads(&mut self, mut ads: Vec<Ad>) {
        let earlier = std::mem::take(&mut self.accounting_sequences);
        for ad in &mut ads {
            let name = ad.string("Name").unwrap_or_default();
            let sequence = earlier.get(&name).map_or(1, |last| last + 1);
            self.stamp(ad, sequence);
            self.accounting_sequences.insert(name, sequence);
        }
        self.latest.send_modify(|latest| latest.accounting = Some(ads.into()));
    }

    /// Has the first collector merge these into the ads of offline slots, where condor_rooster looks for matches.
    pub fn offline_merges(&mut self, ads: Vec<Ad>) {
        if !ads.is_empty() {
            self.latest.send_modify(|latest| latest.merges = Some(ads.into()));
        }
    }

    /// Delivers what is left and removes the Negotiator ad called `name`, over the connections that are open.
    pub async fn withdraw(self, name: &str) {
        let mut query = Ad::new();
        query.set("MyType", "Query");
        query.set("TargetType", "Negotiator");
        query.set("Name", name);
        if let Ok(requirements) = Expr::parse(format!("TARGET.Name == {}", Value::from(name))) {
            query.set("Requirements", requirements);
        }
        self.latest.send_modify(|latest| latest.withdrawal = Some(Arc::new([query])));
        let deadline = tokio::time::Instant::now() + WITHDRAWAL_TIME;
        for (address, task) in self.updaters {
            if tokio::time::timeout_at(deadline, task).await.is_err() {
                warn!("Collector {address} did not take the invalidation of our ad in time");
            }
        }
    }

    fn stamp(&self, ad: &mut Ad, sequence: i64) {
        ad.set("DaemonStartTime", self.started);
        ad.set("DaemonLastReconfigTime", self.reconfigured);
        ad.set("UpdateSequenceNumber", sequence);
    }
}

/// Serves one collector.
struct CollectorUpdater {
    client: Client,
    address: Address,
    takes_merges: bool,
    connection: Option<Connection>,
    /// A collector hangs up on an ad that it refuses, and on every ad once it is short of descriptors; those that
    /// follow on that connection are lost. So after a hang-up, each ad of the next delivery gets its own connection.
    is_wary: bool,
    delivered: LatestAds,
}

impl CollectorUpdater {
    async fn run(mut self, mut latest: watch::Receiver<LatestAds>) {
        let mut retry = None;
        loop {
            let wanted = latest.borrow_and_update().clone();
            let outcome = if self.connection.as_mut().is_some_and(|connection| connection.is_open()) {
                self.deliver(&wanted).await
            } else {
                // A collector that has restarted knows nothing of us, so the schedds could not ask for cycles.
                self.is_wary |= self.connection.take().is_some();
                self.delivered.negotiator = None;
                // Waiting on `latest` itself would mark newer ads as seen.
                let mut onlooker = latest.clone();
                tokio::select! {
                    biased;
                    () = withdrawal(&mut onlooker) => match self.connection {
                        Some(_) => continue,
                        None => return,
                    },
                    outcome = self.deliver(&wanted) => outcome,
                }
            };
            if wanted.withdrawal.is_some() {
                return;
            }
            retry = self.next_retry(outcome, retry);
            if let Some(pause) = retry {
                let _ = tokio::time::timeout(pause, withdrawal(&mut latest)).await;
            } else if latest.changed().await.is_err() {
                return;
            }
        }
    }

    /// Logs only the beginning and the end of an outage.
    fn next_retry(&mut self, outcome: cedar::Result<()>, last: Option<Duration>) -> Option<Duration> {
        let address = &self.address;
        let Err(error) = outcome else {
            if last.is_some() {
                info!("Collector {address} takes our updates again");
            }
            return None;
        };
        self.is_wary |= self.connection.take().is_some();
        match last {
            None => warn!("Failed to send update to collector {address}: {error}; will keep trying"),
            Some(_) => debug!("Failed to send update to collector {address}: {error}"),
        }
        Some(last.map_or(FIRST_RETRY, |pause| (pause * 2).min(LONGEST_RETRY)))
    }

    async fn deliver(&mut self, wanted: &LatestAds) -> cedar::Result<()> {
        self.send(UPDATE_NEGOTIATOR_AD, news(&wanted.negotiator, &self.delivered.negotiator)).await?;
        if self.takes_merges {
            self.send(MERGE_STARTD_AD, news(&wanted.merges, &self.delivered.merges)).await?;
        }
        self.send(UPDATE_ACCOUNTING_AD, news(&wanted.accounting, &self.delivered.accounting)).await?;
        self.send(INVALIDATE_NEGOTIATOR_ADS, news(&wanted.withdrawal, &None)).await?;
        (self.delivered, self.is_wary) = (wanted.clone(), false);
        Ok(())
    }

    async fn send(&mut self, command: i32, ads: &[Ad]) -> cedar::Result<()> {
        for ad in ads {
            if self.is_wary
                && let Some(mut used) = self.connection.take()
            {
                used.flush().await?;
            }
            let kept = self.connection.is_some();
            let connection = match &mut self.connection {
                Some(connection) => connection,
                none => none.insert(self.client.start_command(&self.address, command, Options::default()).await?),
            };
            let mut message = connection.message();
            if kept {
                message.int(command);
            }
            // The administration capability is a key, and never travels in the clear.
            if connection.cipher().is_some() {
                message.ad(ad);
            } else {
                message.public_ad(ad);
            }
            connection.queue(&message)?;
        }
        match &mut self.connection {
            Some(connection) => connection.flush().await,
            None => Ok(()),
        }
    }
}

/// The ads of `wanted`, unless that very batch was delivered.
fn news<'a>(wanted: &'a Batch, delivered: &Batch) -> &'a [Ad] {
    match (wanted, delivered) {
        (Some(wanted), Some(delivered)) if Arc::ptr_eq(wanted, delivered) => &[],
        _ => wanted.as_deref().unwrap_or_default(),
    }
}

/// Waits until the daemon is stopping.
async fn withdrawal(latest: &mut watch::Receiver<LatestAds>) {
    let _ = latest.wait_for(|latest| latest.withdrawal.is_some()).await;
}
