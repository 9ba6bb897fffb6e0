//! What the cycles have done since the daemon started, and whether that is healthy. Every time is an argument.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use prometheus_client::metrics::histogram::Histogram;
use serde::Serialize;

use crate::daemon::statistics::CycleStatistics;
use engine::matching::SlowClause;
use engine::words::{count, printable};

/// How many cycles are kept for the plot.
const HISTORY: usize = 240;
/// So many aborted cycles in a row are unhealthy. Fewer may be a collector's restart.
const TOO_MANY_ABORTS: u64 = 3;
/// How late a cycle may start.
const GRACE: Duration = Duration::from_mins(1);
/// A cycle that has run for this long, and for `SLOW_FACTOR` times as long as the last, is worth a word.
const SLOW_CYCLE: Duration = Duration::from_secs(15);
const SLOW_FACTOR: f64 = 3.0;
/// How many daemons a cause names.
const MOST_NAMED: usize = 3;
const DURATION_BUCKETS: [f64; 12] = [0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 60.0, 120.0, 300.0, 1200.0];

/// The parts of a cycle, in order. The first four are the phases 1 to 4 of the log.
pub const PHASES: [&str; 5] = ["fetching", "accounting", "sharing", "negotiating", "other"];

/// What the daemon should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    /// Start a cycle at this moment.
    Start(Instant),
    /// End the running one within `limit`.
    End { start: Instant, limit: Duration },
}

/// One cycle, finished or aborted.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sample {
    /// It counts all cycles, from 1.
    pub number: u64,
    /// In Unix seconds.
    pub end: i64,
    pub is_aborted: bool,
    /// For each of [`PHASES`].
    pub seconds: [f64; PHASES.len()],
    pub matches: usize,
    pub rejections: usize,
    pub failed_submitters: usize,
    #[serde(skip)]
    pub pending_matches: usize,
}

/// Sums over all cycles.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub finished: u64,
    pub aborted: u64,
    pub matches: u64,
    pub rejections: u64,
    /// For each of [`PHASES`].
    pub seconds: [f64; PHASES.len()],
}

/// The answer of `/healthz`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Health {
    pub is_healthy: bool,
    /// What is amiss, even if it is not unhealthy yet.
    pub cause: Option<String>,
}

/// The cycles so far.
#[derive(Clone, Debug)]
pub struct Vitals {
    /// The negotiator's.
    pub name: String,
    pub expected: Expected,
    /// Oldest first.
    pub history: VecDeque<Sample>,
    pub last_finished: Option<Sample>,
    /// Those of the last finished cycle, with their plain evaluations.
    pub slow_clauses: Vec<(SlowClause, usize)>,
    pub totals: Totals,
    /// Clones share it.
    pub durations: Histogram,
    /// The daemons that we need and that fail us, such as `the schedd ap1`, each with the rest of the sentence.
    pub troubles: BTreeMap<String, String>,
    /// How many cycles were aborted since one finished, and why the last was.
    aborts: Option<(u64, String)>,
}

impl Vitals {
    /// Before the first cycle.
    pub fn new(now: Instant) -> Self {
        Self {
            name: String::new(),
            expected: Expected::Start(now),
            history: VecDeque::new(),
            last_finished: None,
            slow_clauses: Vec::new(),
            totals: Totals::default(),
            durations: Histogram::new(DURATION_BUCKETS),
            troubles: BTreeMap::new(),
            aborts: None,
        }
    }

    /// Adds a cycle that has negotiated.
    pub fn finish(&mut self, cycle: &CycleStatistics) {
        let report = &cycle.report;
        let [a, b, c, d] = [cycle.fetching, report.accounting, report.sharing, report.negotiating].map(|it| it.wall);
        let sample = Sample {
            number: self.next_number(),
            end: cycle.end,
            is_aborted: false,
            seconds: [a, b, c, d, cycle.total.wall.saturating_sub(a + b + c + d)].map(|time| time.as_secs_f64()),
            matches: report.matches,
            rejections: report.rejections,
            failed_submitters: report.submitters_failed.len(),
            pending_matches: report.pending_matches,
        };
        self.slow_clauses.clone_from(&report.slow_clauses);
        self.totals.finished += 1;
        self.totals.matches += sample.matches as u64;
        self.totals.rejections += sample.rejections as u64;
        self.totals.seconds.iter_mut().zip(sample.seconds).for_each(|(total, seconds)| *total += seconds);
        self.durations.observe(cycle.total.wall.as_secs_f64());
        (self.last_finished, self.aborts) = (Some(sample), None);
        self.push(sample);
    }

    /// Adds one that has not, at the Unix time `end`.
    pub fn abort(&mut self, cause: &str, end: i64) {
        self.push(Sample { number: self.next_number(), end, is_aborted: true, ..Sample::default() });
        self.totals.aborted += 1;
        self.aborts = Some((self.aborts.take().map_or(1, |(count, _)| count + 1), printable(cause)));
    }

    fn next_number(&self) -> u64 {
        self.totals.finished + self.totals.aborted + 1
    }

    /// Whether some negotiation failed in each of the last two cycles.
    pub fn had_failures_twice(&self) -> bool {
        self.history.iter().rev().take(2).filter(|cycle| cycle.failed_submitters > 0).count() == 2
    }

    fn push(&mut self, sample: Sample) {
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(sample);
    }

    /// Unhealthy if cycles have stopped or keep failing. Another daemon's trouble is only named, since a restart of ours
    /// would not help.
    pub fn health(&self, now: Instant) -> Health {
        let Health { is_healthy, cause } = self.health_of_cycles(now);
        let named = self.troubles.iter().take(MOST_NAMED).map(|(daemon, trouble)| format!("{daemon} {trouble}"));
        let mut causes: Vec<String> = named.collect();
        if self.troubles.len() > MOST_NAMED {
            causes.push(format!("and {} in trouble", count(self.troubles.len() - MOST_NAMED, "more daemon")));
        }
        causes.extend(cause);
        Health { is_healthy, cause: (!causes.is_empty()).then(|| causes.join("; ")) }
    }

    fn health_of_cycles(&self, now: Instant) -> Health {
        let usual = self.last_finished.map_or(0.0, |last| last.seconds.iter().sum());
        let is_slow = |running: Duration| running > SLOW_CYCLE && running.as_secs_f64() > usual * SLOW_FACTOR;
        let running_for = |running: Duration| format!("a cycle has been running for {} s", running.as_secs());
        let since = |moment| now.saturating_duration_since(moment);
        let (is_healthy, cause) = match (self.expected, &self.aborts) {
            (Expected::End { start, limit }, _) if since(start) > limit => (false, running_for(since(start))),
            (Expected::Start(due), _) if since(due) > GRACE => {
                (false, format!("a cycle should have started {} s ago", since(due).as_secs()))
            }
            (_, Some((1, cause))) => (true, format!("the last cycle was aborted: {cause}")),
            (_, Some((count, cause))) => {
                (*count < TOO_MANY_ABORTS, format!("the last {count} cycles were aborted: {cause}"))
            }
            (Expected::End { start, .. }, None) if is_slow(since(start)) => (true, running_for(since(start))),
            _ => return Health { is_healthy: true, cause: None },
        };
        Health { is_healthy, cause: Some(cause) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use engine::cycle::{Report, Spent};

    fn verdict(vitals: &Vitals, now: Instant) -> (bool, String) {
        let Health { is_healthy, cause } = vitals.health(now);
        (is_healthy, cause.unwrap_or_default())
    }

    #[test]
    fn three_aborts_in_a_row_are_unhealthy_until_a_cycle_finishes() {
        let now = Instant::now();
        let mut vitals = Vitals::new(now);
        vitals.abort("no\ncollector", 0);
        assert_eq!(verdict(&vitals, now), (true, "the last cycle was aborted: no\u{fffd}collector".into()));
        vitals.abort("refused", 0);
        assert!(vitals.health(now).is_healthy);
        vitals.abort("silent", 0);
        assert_eq!(verdict(&vitals, now), (false, "the last 3 cycles were aborted: silent".into()));
        vitals.finish(&CycleStatistics::default());
        assert_eq!(verdict(&vitals, now), (true, String::new()));
    }

    #[test]
    fn a_cycle_that_does_not_start_or_does_not_end_is_unhealthy() {
        let start = Instant::now();
        let mut vitals = Vitals::new(start);
        let at = |seconds| start + Duration::from_secs(seconds);
        vitals.expected = Expected::Start(at(86_400));
        assert!(vitals.health(at(86_460)).is_healthy);
        assert_eq!(verdict(&vitals, at(86_461)), (false, "a cycle should have started 61 s ago".into()));
        vitals.expected = Expected::End { start, limit: Duration::from_secs(1500) };
        assert_eq!(verdict(&vitals, at(15)), (true, String::new()));
        assert_eq!(verdict(&vitals, at(16)), (true, "a cycle has been running for 16 s".into()));
        assert!(vitals.health(at(1500)).is_healthy);
        assert_eq!(verdict(&vitals, at(1501)), (false, "a cycle has been running for 1501 s".into()));
    }

    #[test]
    fn the_first_few_daemons_in_trouble_are_named_before_our_own_cause() {
        let now = Instant::now();
        let mut vitals = Vitals::new(now);
        vitals.troubles = (1..=5).map(|number| (format!("ap{number}"), "hangs".to_owned())).collect();
        vitals.abort("refused", 0);
        let cause =
            "ap1 hangs; ap2 hangs; ap3 hangs; and 2 more daemons in trouble; the last cycle was aborted: refused";
        assert_eq!(verdict(&vitals, now), (true, cause.into()));
    }

    #[test]
    fn the_history_is_bounded_and_the_totals_are_not() {
        let spent = |seconds| Spent { wall: Duration::from_secs(seconds), ..Spent::default() };
        let mut vitals = Vitals::new(Instant::now());
        for end in 0..1000 {
            let report = Report { matches: 2, negotiating: spent(4), ..Report::default() };
            vitals.finish(&CycleStatistics { start: 0, end, fetching: spent(1), total: spent(7), report });
        }
        assert_eq!((vitals.history.len(), vitals.history[0].end), (240, 760));
        assert_eq!((vitals.totals.matches, vitals.totals.seconds), (2000, [1000.0, 0.0, 0.0, 4000.0, 2000.0]));
    }
}
