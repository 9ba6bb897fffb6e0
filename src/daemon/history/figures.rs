//! Usage, entitlement, demand and idle capacity, summed over time by the minute.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Mul, Range};
use std::sync::Arc;

use foldhash::HashMap;

use super::entry::Entry;
use super::{MINUTE, floor};
use engine::explain::usage::{Account, Quantity, Sample};

/// What a series is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SeriesKind {
    /// A whole subpool. Its entitlement is its capacity.
    Pool,
    /// The capacity that is idle for one cause, which stands as its usage.
    Idle,
    User,
    /// With its subgroups.
    Group,
}

impl SeriesKind {
    pub(super) const ALL: [Self; 4] = [Self::Pool, Self::Idle, Self::User, Self::Group];

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Pool => "pool",
            Self::Idle => "idle",
            Self::User => "user",
            Self::Group => "group",
        }
    }
}

/// Whose figures.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Series {
    pub subpool: String,
    pub kind: SeriesKind,
    /// Of the user or the group.
    pub name: String,
    /// Why the capacity was idle. Any other series with a cause has only the jobs that were `waiting` for it.
    pub cause: String,
}

impl Series {
    pub(super) fn new(subpool: &str, kind: SeriesKind, name: &str) -> Self {
        Self { subpool: subpool.to_owned(), kind, name: name.to_owned(), cause: String::new() }
    }

    /// Whether it has only `waiting`.
    pub fn is_of_waits(&self) -> bool {
        self.kind != SeriesKind::Idle && !self.cause.is_empty()
    }
}

/// Sums over some time: core-seconds, GPU-seconds and so on.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Figures {
    pub usage: Quantity,
    pub entitlement: Quantity,
    pub demand: Quantity,
    pub shortfall: Quantity,
    /// The jobs that were seen to start, and whose time of submission is known.
    pub started_jobs: f64,
    /// The seconds from their submissions to their starts.
    pub waited: f64,
    /// Idle jobs, times seconds.
    pub waiting: f64,
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.entitlement += other.entitlement;
        self.demand += other.demand;
        self.shortfall += other.shortfall;
        self.started_jobs += other.started_jobs;
        self.waited += other.waited;
        self.waiting += other.waiting;
    }
}

impl Mul<f64> for Figures {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self {
            usage: self.usage * factor,
            entitlement: self.entitlement * factor,
            demand: self.demand * factor,
            shortfall: self.shortfall * factor,
            started_jobs: self.started_jobs * factor,
            waited: self.waited * factor,
            waiting: self.waiting * factor,
        }
    }
}

/// What each series gains in a second.
type Rates = Vec<(Arc<Series>, Figures)>;

/// Sums readings over time.
///
/// The last reading is held until the next, so that a kill loses little. The next one then tells how things really
/// went, and what was held is taken back.
#[derive(Default)]
pub(super) struct Integral {
    held: Rates,
    /// From the last reading to where it has been held.
    held_span: Range<i64>,
    /// What is to be added to each minute's rows.
    unwritten: BTreeMap<i64, HashMap<Arc<Series>, Figures>>,
}

impl Integral {
    /// Begins a span of time, after a gap.
    pub fn begin(&mut self, time: i64) {
        self.held.clear();
        self.held_span = time..time;
    }

    /// No figure before this time will change.
    pub fn settled(&self) -> i64 {
        self.held_span.start
    }

    /// The figures reach to this time.
    pub fn end(&self) -> i64 {
        self.held_span.end
    }

    /// Takes in how the pool stands at `time`, and the `mean` since the last reading.
    pub fn read(&mut self, time: i64, mean: &Sample, now: &Sample) {
        let Range { start, end } = self.held_span;
        let time = time.max(start);
        let was_held = std::mem::take(&mut self.held);
        self.add(&was_held, start..end, -1.0);
        if time > start {
            self.add(&rates(mean), start..time, 1.0);
        }
        self.held = rates(now);
        self.held_span = time..time;
        self.hold_until(end);
    }

    /// Supposes that nothing has changed since the last reading.
    pub fn hold_until(&mut self, time: i64) {
        let held = std::mem::take(&mut self.held);
        self.add(&held, self.held_span.end..time, 1.0);
        self.held = held;
        self.held_span.end = self.held_span.end.max(time);
    }

    /// Counts what happens at one moment.
    pub fn count(&mut self, series: Series, time: i64, figures: Figures) {
        *self.unwritten.entry(floor(time, MINUTE)).or_default().entry(Arc::new(series)).or_default() += figures;
    }

    pub fn take_entries(&mut self) -> impl Iterator<Item = Entry> + use<> {
        std::mem::take(&mut self.unwritten).into_iter().flat_map(|(minute, rows)| {
            let changed = rows.into_iter().filter(|(_, figures)| *figures != Figures::default());
            changed.map(move |(series, figures)| Entry::Figures { minute, series, figures })
        })
    }

    fn add(&mut self, rates: &Rates, span: Range<i64>, sign: f64) {
        let mut start = span.start;
        while start < span.end {
            let minute = floor(start, MINUTE);
            let end = span.end.min(minute + MINUTE);
            let rows = self.unwritten.entry(minute).or_default();
            for (series, rate) in rates {
                *rows.entry(Arc::clone(series)).or_default() += *rate * (sign * (end - start) as f64);
            }
            start = end;
        }
    }
}

pub(super) fn rates(sample: &Sample) -> Rates {
    let mut rates = Rates::new();
    for subpool in &sample.subpools {
        let series = |kind, name: &str| Series::new(&subpool.name, kind, name);
        let mut whole = Account { usage: subpool.used, entitlement: subpool.capacity(), ..Account::default() };
        for (name, account) in &subpool.users {
            add_account(&mut rates, series(SeriesKind::User, name), account);
            whole.demand += account.demand;
            for (category, jobs) in &account.waiting {
                *whole.waiting.entry(*category).or_default() += jobs;
            }
        }
        for (name, account) in &subpool.groups {
            add_account(&mut rates, series(SeriesKind::Group, name), account);
        }
        add_account(&mut rates, series(SeriesKind::Pool, ""), &whole);
        for (cause, amount) in &subpool.idle {
            let idle = Series { cause: cause.label(), ..series(SeriesKind::Idle, "") };
            rates.push((Arc::new(idle), Figures { usage: *amount, ..Figures::default() }));
        }
    }
    rates
}

fn add_account(rates: &mut Rates, series: Series, account: &Account) {
    for (category, jobs) in &account.waiting {
        let waits = Series { cause: category.label(), ..series.clone() };
        rates.push((Arc::new(waits), Figures { waiting: *jobs, ..Figures::default() }));
    }
    let Account { usage, entitlement, demand, shortfall, .. } = *account;
    rates.push((Arc::new(series), Figures { usage, entitlement, demand, shortfall, ..Figures::default() }));
}
