//! Finds a collector that answers, and puts queries to it.

use std::sync::Mutex;
use std::time::Duration;

use tokio::task::JoinSet;

use super::mirror::Source;
use super::query::Query;
use cedar::{self, Address, Client, Options, within};
use sys::lock;
use sys::time;

const QUERY_MULTIPLE_ADS: i32 = 53;
pub(super) const QUERY_MULTIPLE_PVT_ADS: i32 = 54;
pub(super) const DC_QUERY_INSTANCE: i32 = 60045;

/// How long a collector may keep silent before the next is asked as well. A change of collector costs a full fetch,
/// so a merely busy one should not lose.
const HEAD_START: Duration = Duration::from_millis(500);

/// A large pool may take longer than the time-out as a whole, but a collector that only drips must not hold us for ever.
const ADS_IN_A_TIMEOUT: usize = 100;

/// Random bytes that a daemon keeps for as long as its process lives.
pub(super) type Instance = [u8; 16];

/// A collector that has just answered.
pub(super) struct Collector {
    pub address: Address,
    /// `None` if it would not say, so that a restart cannot be ruled out.
    pub instance: Option<Instance>,
    pub bytes_read: u64,
    pub wants_claims: bool,
    client: Client,
    timeout: Duration,
}

/// Takes the first of `untried` to answer out of the list, and moves those that fail meanwhile to `failures`.
pub(super) async fn first_alive(
    client: &Client,
    untried: &mut Vec<Address>,
    timeout: Duration,
    failures: &mut Vec<String>,
) -> Option<Collector> {
    let mut waiting = untried.clone().into_iter();
    let mut probes = JoinSet::new();
    loop {
        if let Some(address) = waiting.next() {
            let client = client.clone();
            probes.spawn(async move { (ask_instance(&client, &address, timeout).await, address) });
        }
        let Some(finished) = time::timeout(HEAD_START, probes.join_next()).await else { continue };
        let (answer, address) = finished?.ok()?;
        untried.retain(|other| *other != address);
        match answer {
            Ok(instance) => {
                return Some(Collector {
                    address,
                    instance,
                    bytes_read: 0,
                    wants_claims: true,
                    client: client.clone(),
                    timeout,
                });
            }
            Err(error) => failures.push(format!("{address}: {error}")),
        }
    }
}

async fn ask_instance(client: &Client, address: &Address, timeout: Duration) -> cedar::Result<Option<Instance>> {
    let answer = async {
        let mut connection = client.start_command(address, DC_QUERY_INSTANCE, Options::timeout(timeout)).await?;
        Ok(connection.receive().await?.bytes(size_of::<Instance>())?.try_into().ok())
    };
    match within(timeout, answer).await {
        // It is alive, and may allow a query all the same.
        Err(cedar::Error::Denied(_) | cedar::Error::Security(_)) => Ok(None),
        other => other,
    }
}

impl Collector {
    /// Gives the size of the answer.
    async fn query(&self, query: &Query, mut take: impl FnMut(&[&[u8]])) -> cedar::Result<u64> {
        let options = Options::timeout(self.timeout);
        let public = (!self.wants_claims).then(|| query.public());
        let (command, query) =
            public.as_ref().map_or((QUERY_MULTIPLE_PVT_ADS, query), |query| (QUERY_MULTIPLE_ADS, query));
        let mut connection = self.client.start_command(&self.address, command, options).await?;
        let mut message = connection.message();
        connection.send(message.ad_lines(query.lines())).await?;
        let mut ads = connection.receive_ads();
        loop {
            let stretch = async {
                for _ in 0..ADS_IN_A_TIMEOUT {
                    let Some(ad) = ads.next().await? else { return Ok(true) };
                    take(&ad.lines().collect::<Vec<_>>());
                }
                Ok(false)
            };
            if within(self.timeout, stretch).await? {
                return Ok(ads.bytes_read());
            }
        }
    }
}

impl Source for Collector {
    async fn ask(&mut self, query: &Query, take: impl FnMut(&[&[u8]]) + Send) -> cedar::Result<()> {
        self.bytes_read += self.query(query, take).await?;
        Ok(())
    }

    async fn ask_both(&mut self, queries: &[Query; 2], take: impl FnMut(usize, &[&[u8]]) + Send) -> cedar::Result<()> {
        let take = &Mutex::new(take);
        let ask = |which: usize| self.query(&queries[which], move |lines| lock(take)(which, lines));
        let (first, second) = tokio::try_join!(ask(0), ask(1))?;
        self.bytes_read += first + second;
        Ok(())
    }
}
