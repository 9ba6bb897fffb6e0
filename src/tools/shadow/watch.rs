//! The loop: look at the pool between stock's cycles, and compare after each.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use classad::Ad;
use tokio::time::sleep;
use tracing::warn;

use super::compare::{Evidence, compare};
use super::figures::{Doubts, StockAccounts};
use super::logs::{Logs, StockCycle};
use super::{Comparison, Error, Report};
use crate::config::{self, Config};
use crate::daemon::log::{Destination, Output};
use crate::daemon::peers::ask::Asked;
use crate::tools::image::live::Reader;
use crate::tools::image::{PoolImage, accounts};

const POLL: Duration = Duration::from_millis(100);
/// A pause lasts at least this many times as long as the look before it, to spare the collector and the schedds.
const PAUSE_PER_LOOK: u32 = 4;
/// A new negotiator advertises itself only after its first cycle, so it is looked for this many times.
const SEARCHES: usize = 30;

/// Follows one stock negotiator.
pub struct Shadow {
    config: Config,
    negotiator: Option<String>,
    refresh: Duration,
    reader: Reader,
    logs: Logs,
    /// The latest look that was complete before the next cycle began.
    before: Option<Look>,
    next_look: Instant,
    /// The schedds that the last look could not read, so that a lasting fault is named once.
    unreachable_schedds: Vec<String>,
    /// As stock's last cycle left them.
    stock_accounts: Option<StockAccounts>,
    doubts: Doubts,
}

/// One reading of the pool.
#[derive(Clone)]
struct Look {
    image: Arc<PoolImage>,
    took: Duration,
}

impl Shadow {
    /// Opens stock's logs and takes a first look. `negotiator` picks one of several; `refresh` is the pause between looks.
    pub async fn start(config: Config, negotiator: Option<String>, refresh: Duration) -> Result<Self, Error> {
        config::cycle::read(&config)?;
        let reader = Reader::negotiable(&config)?;
        let logs = open_logs(&config)?;
        let mut shadow = Self {
            config,
            negotiator,
            refresh,
            reader,
            logs,
            before: None,
            next_look: Instant::now(),
            unreachable_schedds: Vec::new(),
            stock_accounts: None,
            doubts: Doubts::default(),
        };
        if shadow.reader.negotiator(shadow.negotiator.as_deref()).await?.is_none() {
            warn!("the collector lists no negotiator yet");
        }
        shadow.look().await?;
        Ok(shadow)
    }

    /// NegotiatorLog and MatchLog.
    pub fn logs(&self) -> [&Path; 2] {
        self.logs.paths()
    }

    /// Waits for stock to finish a cycle.
    pub async fn next(&mut self) -> Result<Report, Error> {
        loop {
            self.logs.poll()?;
            if let Some(cycle) = self.logs.take_finished() {
                return self.report_on(&cycle).await;
            }
            if self.logs.is_quiet() && Instant::now() >= self.next_look {
                self.try_look().await?;
            } else {
                sleep(POLL).await;
            }
        }
    }

    async fn report_on(&mut self, stock: &StockCycle) -> Result<Report, Error> {
        // A cycle without matches leaves the pool as it was.
        let before = if stock.matches.is_empty() && !stock.has_gaps { self.before.clone() } else { self.before.take() };
        // Stock ages its priorities as a cycle starts, so afterwards it shows those that the cycle used.
        let daemon = self.find_stock().await;
        let ads = accounts::ask(daemon.as_ref()).await;
        let own_ad = ask_own_ad(daemon.as_ref()).await;
        self.logs.poll()?;
        let is_latest = self.logs.is_quiet();
        let own_ad = own_ad.filter(|_| is_latest).unwrap_or_default();
        let stock_accounts = ads.as_deref().ok().filter(|_| is_latest).map(StockAccounts::new);
        let earlier_accounts = std::mem::replace(&mut self.stock_accounts, stock_accounts);
        let after = self.try_look().await?;

        let skipped = |reason: &str| Ok(Report::Skipped { reason: reason.to_owned() });
        let counted = own_ad.integer("LastNegotiationCycleMatches0");
        if stock.has_gaps || counted.is_some_and(|count| count != stock.matches.len() as i64) {
            return skipped("the logs do not show all of it");
        }
        let Some((before, after)) = before.zip(after) else {
            return skipped("there was no look at the pool both before and after it");
        };
        let accounts = match accounts::load(ads, &self.config, before.image.time) {
            Ok(accounts) => accounts,
            Err(cause) => return skipped(&format!("stock's priorities are not known: {cause}")),
        };
        let evidence = Evidence {
            before: &before.image,
            after: &after.image,
            stock,
            accounts: &accounts,
            has_later_priorities: !is_latest,
            stock_accounts: self.stock_accounts.as_ref(),
            earlier_accounts: earlier_accounts.as_ref(),
        };
        let mut comparison = match compare(&self.config, &evidence) {
            Ok(comparison) => comparison,
            Err(cause) => return skipped(&cause.to_string()),
        };
        self.doubts.settle(&mut comparison.figures);
        Ok(Report::Cycle(Comparison {
            look_seconds: before.took.as_secs_f64(),
            stock_seconds: own_ad.integer("LastNegotiationCycleDuration0"),
            stock_cpu_seconds: own_ad.number("LastNegotiationCycleCpuTime0"),
            ..comparison
        }))
    }

    async fn find_stock(&self) -> Option<Asked> {
        for _ in 0..SEARCHES {
            if let Some(daemon) = self.reader.negotiator(self.negotiator.as_deref()).await.ok()? {
                return Some(daemon);
            }
            sleep(POLL).await;
        }
        None
    }

    /// `None` if the collector does not answer.
    async fn try_look(&mut self) -> Result<Option<Look>, Error> {
        match self.look().await {
            Err(Error::Pool(_)) => {
                self.before = None;
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    async fn look(&mut self) -> Result<Look, Error> {
        let began = Instant::now();
        let image = self.reader.read(&|_| ()).await;
        let took = began.elapsed();
        self.next_look = Instant::now() + self.refresh.max(took * PAUSE_PER_LOOK);
        let look = Look { image: image?.into(), took };
        for (name, cause) in
            look.image.unreachable_schedds.iter().filter(|(name, _)| !self.unreachable_schedds.contains(name))
        {
            warn!("the jobs of the schedd {name:?} are left out: {cause}");
        }
        self.unreachable_schedds = look.image.unreachable_schedds.keys().cloned().collect();
        self.logs.poll()?;
        if self.logs.is_quiet() {
            self.before = Some(look.clone());
        }
        Ok(look)
    }
}

async fn ask_own_ad(daemon: Option<&Asked>) -> Option<Ad> {
    daemon?.negotiator_ad().await.ok()?
}

fn open_logs(config: &Config) -> Result<Logs, Error> {
    let Output { destination: Destination::File(main), .. } = config::log::read(config)?.main else {
        return Err(Error::NoLog("NEGOTIATOR_LOG"));
    };
    let matches =
        config.string("NEGOTIATOR_MATCH_LOG")?.filter(|name| !["SYSLOG", "1>", "2>"].contains(&name.as_str()));
    Logs::open(&main, &matches.map(PathBuf::from).ok_or(Error::NoLog("NEGOTIATOR_MATCH_LOG"))?)
}
