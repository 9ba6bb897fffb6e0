//! The `LastNegotiationCycle...` attributes of the Negotiator ad.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use classad::{Ad, Value};

use engine::cycle::{Report, Spent};

/// One finished cycle.
#[derive(Clone, Debug, Default)]
pub struct CycleStatistics {
    /// Unix seconds at its start.
    pub start: i64,
    /// Unix seconds at its end.
    pub end: i64,
    /// Obtaining the ads (phase 1).
    pub fetching: Spent,
    /// All of it.
    pub total: Spent,
    /// What it did.
    pub report: Report,
}

/// The latest cycles, newest first.
#[derive(Debug, Default)]
pub struct History(VecDeque<CycleStatistics>);

impl History {
    /// Adds a cycle, and keeps `length` of them.
    pub fn push(&mut self, cycle: CycleStatistics, length: usize) {
        self.0.push_front(cycle);
        self.0.truncate(length);
    }

    /// Describes up to `length` cycles in `ad`.
    pub fn publish(&self, ad: &mut Ad, length: usize) {
        let mut cycles = self.0.iter().take(length).enumerate().peekable();
        while let Some((age, cycle)) = cycles.next() {
            let period = cycles.peek().map_or(0, |(_, previous)| cycle.end - previous.end);
            for (name, value) in cycle.times(period).into_iter().chain(counts(&cycle.report)) {
                ad.set(format!("LastNegotiationCycle{name}{age}").as_str(), value);
            }
        }
    }
}

impl CycleStatistics {
    fn times(&self, period: i64) -> [(&'static str, Value); 17] {
        let report = &self.report;
        let duration = self.end - self.start;
        let rate = |seconds: i64| Value::from(if seconds > 0 { report.matches as f64 / seconds as f64 } else { 0.0 });
        [
            ("Time", self.start.into()),
            ("End", self.end.into()),
            ("Duration", duration.into()),
            ("Period", period.into()),
            ("MatchRate", rate(duration)),
            ("MatchRateSustained", rate(period)),
            ("Phase1Duration", whole_seconds(self.fetching.wall)),
            ("Phase2Duration", whole_seconds(report.accounting.wall)),
            ("Phase3Duration", whole_seconds(report.sharing.wall)),
            ("Phase4Duration", whole_seconds(report.negotiating.wall)),
            ("PrefetchDuration", whole_seconds(report.prefetching.wall)),
            ("CpuTime", self.total.cpu.as_secs_f64().into()),
            ("Phase1CpuTime", self.fetching.cpu.as_secs_f64().into()),
            ("Phase2CpuTime", report.accounting.cpu.as_secs_f64().into()),
            ("Phase3CpuTime", report.sharing.cpu.as_secs_f64().into()),
            ("Phase4CpuTime", report.negotiating.cpu.as_secs_f64().into()),
            ("PrefetchCpuTime", report.prefetching.cpu.as_secs_f64().into()),
        ]
    }
}

fn counts(report: &Report) -> [(&'static str, Value); 16] {
    [
        ("TotalSlots", count(report.total_slots)),
        ("TrimmedSlots", count(report.trimmed_slots)),
        ("CandidateSlots", count(report.candidate_slots)),
        ("NumSchedulers", count(report.active_schedds.len())),
        ("ActiveSubmitterCount", count(report.active_submitters.len())),
        ("NumIdleJobs", report.idle_jobs.into()),
        ("NumJobsConsidered", count(report.matches + report.rejections)),
        ("Matches", count(report.matches)),
        ("Rejections", count(report.rejections)),
        ("Pies", count(report.pies)),
        ("PieSpins", count(report.pie_spins)),
        // Stock publishes this one but never counts it, and monitoring tools expect to find it.
        ("SlotShareIter", count(0)),
        ("SubmittersFailed", names(&report.submitters_failed)),
        ("SubmittersOutOfTime", names(&report.submitters_out_of_time)),
        ("SubmittersShareLimit", names(&report.submitters_share_limit)),
        ("ScheddsOutOfTime", names(&report.schedds_out_of_time)),
    ]
}

/// A count as an ad holds it.
pub(super) fn count(number: impl TryInto<i64>) -> Value {
    number.try_into().unwrap_or(i64::MAX).into()
}

fn whole_seconds(time: Duration) -> Value {
    count((time + Duration::from_millis(500)).as_secs())
}

fn names(set: &BTreeSet<String>) -> Value {
    set.iter().map(String::as_str).collect::<Vec<_>>().join(", ").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn published(length: usize) -> Ad {
        let mut history = History::default();
        for (start, end, matches) in [(0, 1, 7), (60, 60, 3), (100, 110, 25)] {
            let submitters_failed = ["bob@x", "ann@x"].map(String::from).into();
            let report = Report { matches, rejections: 2, submitters_failed, ..Report::default() };
            history.push(CycleStatistics { start, end, report, ..CycleStatistics::default() }, 3);
        }
        let mut ad = Ad::new();
        history.publish(&mut ad, length);
        ad
    }

    #[test]
    fn the_latest_cycle_is_number_zero() {
        let ad = published(3);
        assert_eq!(ad.integer("LastNegotiationCycleMatches0"), Some(25));
        assert_eq!(ad.integer("LastNegotiationCycleMatches2"), Some(7));
        assert_eq!(ad.integer("LastNegotiationCycleNumJobsConsidered0"), Some(27));
        assert_eq!(ad.string("LastNegotiationCycleSubmittersFailed0").as_deref(), Some("ann@x, bob@x"));
    }

    #[test]
    fn rates_are_zero_where_no_time_passed() {
        let ad = published(2);
        assert_eq!(ad.number("LastNegotiationCycleMatchRate0"), Some(2.5));
        assert_eq!(ad.number("LastNegotiationCycleMatchRateSustained0"), Some(0.5));
        assert_eq!(ad.number("LastNegotiationCycleMatchRate1"), Some(0.0));
        assert_eq!(ad.integer("LastNegotiationCyclePeriod1"), Some(0));
        assert!(ad.get("LastNegotiationCycleTime2").is_none());
    }
}
