//! Puts questions to one collector.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::mirror::Source;
use super::query::{Part, Query};
use super::statistics::Statistics;
use crate::daemon::peers::ask::Asked;
use cedar::{Address, Client, Options, within};
use sys::{lock, time};

/// Any daemon answers this at once, and to anybody.
pub const DC_QUERY_INSTANCE: i32 = 60045;

/// A large pool may take longer than the time-out as a whole, but a collector that only drips must not hold us for ever.
const ADS_IN_A_TIMEOUT: usize = 100;

/// Random bytes that a daemon keeps for as long as its process lives.
pub(super) type Instance = [u8; 16];

/// A collector that has just answered.
pub(super) struct Collector {
    pub address: Address,
    /// `None` if it would not say, so that a restart cannot be ruled out.
    pub instance: Option<Instance>,
    /// The size of the answers about slots and submitters so far.
    pub bytes_read: u64,
    /// The time that it has spent on queries while it also answered another.
    pub overlap: Duration,
    client: Client,
    timeout: Duration,
}

impl Collector {
    /// Asks it which process it is.
    pub async fn contact(client: Client, address: Address, timeout: Duration) -> cedar::Result<Self> {
        let answer = async {
            let mut connection = client.start_command(&address, DC_QUERY_INSTANCE, Options::timeout(timeout)).await?;
            Ok(connection.receive().await?.bytes(size_of::<Instance>())?.try_into().ok())
        };
        let instance = match within(timeout, answer).await {
            // It is alive, and may allow a query all the same.
            Err(cedar::Error::Denied(_) | cedar::Error::Security(_)) => None,
            other => other?,
        };
        Ok(Self { instance, ..Self::at(client, address, timeout) })
    }

    /// Without asking it anything.
    pub fn at(client: Client, address: Address, timeout: Duration) -> Self {
        Self { address, instance: None, bytes_read: 0, overlap: Duration::ZERO, client, timeout }
    }

    /// `None` if it will not give them, or has no ad of its own, as in its first second.
    pub async fn statistics(&self) -> cedar::Result<Option<Statistics>> {
        let mut statistics = None;
        let answer =
            self.query(&Query::statistics(), |lines| statistics = statistics.or(Statistics::read(lines))).await;
        Ok(unless_refused(answer)?.and(statistics))
    }

    /// Whether it is known to set `UpdatesTotal` in each ad. If it does not, it keeps the one that a sender gives.
    pub async fn counts_updates(&self) -> cedar::Result<bool> {
        let asked = Asked { client: self.client.clone(), address: self.address.clone(), timeout: self.timeout };
        let answer = within(self.timeout, asked.knob("COLLECTOR_DAEMON_STATS")).await;
        Ok(unless_refused(answer)?.is_some_and(|knob| knob.is_none_or(|value| value.eq_ignore_ascii_case("true"))))
    }

    /// Gives the size of the answer.
    async fn query(&self, query: &Query, mut take: impl FnMut(&[&[u8]])) -> cedar::Result<u64> {
        let options = Options::timeout(self.timeout);
        let mut connection = self.client.start_command(&self.address, query.command, options).await?;
        let mut message = connection.message();
        connection.send(message.ad_lines(&query.lines)).await?;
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

/// For questions that a fetch can do without. Only silence ends the fetch, since it would be waited out again.
fn unless_refused<T>(answer: cedar::Result<T>) -> cedar::Result<Option<T>> {
    match answer {
        Ok(value) => Ok(Some(value)),
        Err(error @ cedar::Error::Timeout(_)) => Err(error),
        Err(_) => Ok(None),
    }
}

impl Source for Collector {
    async fn ask(&mut self, query: &Query, take: impl FnMut(&[&[u8]]) + Send) -> cedar::Result<()> {
        self.bytes_read += self.query(query, take).await?;
        Ok(())
    }

    async fn ask_parts(
        &mut self,
        parts: &[(Part, Query)],
        take: impl FnMut(Part, &[&[u8]]) + Send,
    ) -> cedar::Result<()> {
        let take = Mutex::new(take);
        let began = time::now();
        let mut answers = Vec::new();
        for (part, query) in parts {
            answers.push(async {
                let bytes = self.query(query, |lines| lock(&take)(*part, lines)).await?;
                cedar::Result::Ok((bytes, time::since(began)))
            });
        }
        let answers = try_join_all(answers).await?;
        self.bytes_read += answers.iter().map(|(bytes, _)| bytes).sum::<u64>();
        self.overlap += answers.iter().map(|(_, time)| *time).sum::<Duration>().saturating_sub(time::since(began));
        Ok(())
    }
}
