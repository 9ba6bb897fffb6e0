//! The figures of a period, summed: the answer to `negotiator report`. Its JSON is described in `docs/report.md`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Error, Figures, Gap, HOUR, Kept, Reader, Series, SeriesKind, estimates};
use engine::explain::usage::{IdleCause, Quantity};
use engine::explain::{PastCause, StartScore};

/// Times are Unix seconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub since: i64,
    pub until: i64,
    /// The period without its gaps.
    pub recorded_seconds: i64,
    pub gaps: Vec<Gap>,
    /// All subpools together.
    #[serde(flatten)]
    pub pool: Usage,
    pub subpools: Vec<SubpoolUsage>,
    /// Of those that were made in the period, and are still among the history's details.
    pub start_estimates: StartScore,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SubpoolUsage {
    pub name: String,
    #[serde(flatten)]
    pub usage: Usage,
}

/// Of the pool or a subpool. Each list has the largest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The sum of `used` and `idle`.
    pub capacity: Seconds,
    pub used: Seconds,
    pub idle: Vec<IdleCapacity>,
    pub waiting: Vec<Waiting>,
    pub users: Vec<AccountReport>,
    pub groups: Vec<AccountReport>,
}

/// A part of the pool, summed over time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seconds {
    pub core_seconds: u64,
    pub gpu_seconds: u64,
    pub weight_seconds: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IdleCapacity {
    pub cause: IdleCause,
    pub words: String,
    #[serde(flatten)]
    pub amount: Seconds,
}

/// The time that jobs were idle for one cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    /// The label of a [`Category`](engine::explain::Category).
    pub cause: String,
    pub words: String,
    pub job_seconds: u64,
}

/// Of a user or a group.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AccountReport {
    pub name: String,
    #[serde(flatten)]
    pub usage: Seconds,
    pub entitlement: Seconds,
    pub demand: Seconds,
    pub shortfall: Seconds,
    pub started_jobs: u64,
    pub mean_wait_seconds: Option<u64>,
    pub waiting: Vec<Waiting>,
}

impl Report {
    /// Of the part of `since..until` that the history has.
    pub(super) fn read(reader: &Reader, since: i64, until: i64) -> Result<Self, Error> {
        let period = reader.period(since, until, Kept::Figures)?;
        let mut sums: HashMap<Series, Figures> = HashMap::default();
        reader.visit_figures(&period, HOUR, |series, _, figures| match sums.get_mut(series) {
            Some(sum) => *sum += *figures,
            None => _ = sums.insert(series.clone(), *figures),
        })?;
        let mut pool = Sums::default();
        let mut subpools: BTreeMap<&str, Sums<'_>> = BTreeMap::new();
        for (series, figures) in &sums {
            pool.add(series, *figures);
            subpools.entry(&series.subpool).or_default().add(series, *figures);
        }
        let subpool = |(name, sums): (&str, Sums<'_>)| SubpoolUsage { name: name.to_owned(), usage: sums.finish() };
        Ok(Self {
            since: period.start,
            until: period.end,
            recorded_seconds: period.recorded_seconds(),
            start_estimates: StartScore::of(&estimates::read(reader.connection(), period.start, period.end)?),
            gaps: period.gaps,
            pool: pool.finish(),
            subpools: subpools.into_iter().map(subpool).collect(),
        })
    }

    /// None if one subpool is the whole pool.
    pub fn several_subpools(&self) -> &[SubpoolUsage] {
        if self.subpools.len() > 1 { &self.subpools } else { &[] }
    }
}

/// A [`Usage`] before it is rounded and sorted.
#[derive(Default)]
struct Sums<'a> {
    whole: AccountSums<'a>,
    idle: BTreeMap<IdleCause, Quantity>,
    users: BTreeMap<&'a str, AccountSums<'a>>,
    groups: BTreeMap<&'a str, AccountSums<'a>>,
}

#[derive(Default)]
struct AccountSums<'a> {
    figures: Figures,
    /// By cause.
    waiting: BTreeMap<&'a str, f64>,
}

impl<'a> Sums<'a> {
    fn add(&mut self, series: &'a Series, figures: Figures) {
        let account = match series.kind {
            SeriesKind::Idle => {
                return *self.idle.entry(IdleCause::of_label(&series.cause)).or_default() += figures.usage;
            }
            SeriesKind::Pool => &mut self.whole,
            SeriesKind::User => self.users.entry(&series.name).or_default(),
            SeriesKind::Group => self.groups.entry(&series.name).or_default(),
        };
        account.figures += figures;
        if series.is_of_waits() {
            *account.waiting.entry(&series.cause).or_default() += figures.waiting;
        }
    }

    fn finish(self) -> Usage {
        let of_cause = |(cause, amount): (IdleCause, Quantity)| IdleCapacity {
            cause,
            words: cause.words().to_owned(),
            amount: amount.into(),
        };
        let mut idle: Vec<IdleCapacity> = self.idle.into_iter().map(of_cause).collect();
        idle.retain(|each| each.amount != Seconds::default());
        idle.sort_by_key(|each| Reverse(each.amount));
        let whole = self.whole.finish("");
        Usage {
            capacity: idle.iter().fold(whole.usage, |sum, each| sum.plus(each.amount)),
            used: whole.usage,
            idle,
            waiting: whole.waiting,
            users: largest_first(self.users),
            groups: largest_first(self.groups),
        }
    }
}

fn largest_first(accounts: BTreeMap<&str, AccountSums<'_>>) -> Vec<AccountReport> {
    let mut all: Vec<AccountReport> = accounts.into_iter().map(|(name, sums)| sums.finish(name)).collect();
    all.sort_by_key(|account| Reverse(account.usage));
    all
}

impl AccountSums<'_> {
    fn finish(self, name: &str) -> AccountReport {
        let Figures { usage, entitlement, demand, shortfall, started_jobs, waited, .. } = self.figures;
        let of_cause = |(cause, seconds): (&str, f64)| Waiting {
            cause: cause.to_owned(),
            words: PastCause::of_jobs(cause).reason,
            job_seconds: whole(seconds),
        };
        let mut waiting: Vec<Waiting> = self.waiting.into_iter().map(of_cause).collect();
        waiting.retain(|each| each.job_seconds > 0);
        waiting.sort_by_key(|each| Reverse(each.job_seconds));
        AccountReport {
            name: name.to_owned(),
            usage: usage.into(),
            entitlement: entitlement.into(),
            demand: demand.into(),
            shortfall: shortfall.into(),
            started_jobs: whole(started_jobs),
            mean_wait_seconds: (whole(started_jobs) > 0).then(|| whole(waited / started_jobs)),
            waiting,
        }
    }
}

fn whole(number: f64) -> u64 {
    number.round() as u64
}

impl From<Quantity> for Seconds {
    fn from(sum: Quantity) -> Self {
        Self { core_seconds: whole(sum.cores), gpu_seconds: whole(sum.gpus), weight_seconds: whole(sum.weight) }
    }
}

impl Seconds {
    fn plus(self, other: Self) -> Self {
        Self {
            core_seconds: self.core_seconds.saturating_add(other.core_seconds),
            gpu_seconds: self.gpu_seconds.saturating_add(other.gpu_seconds),
            weight_seconds: self.weight_seconds.saturating_add(other.weight_seconds),
        }
    }
}
