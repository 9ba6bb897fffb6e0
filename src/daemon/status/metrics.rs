//! `/metrics`. The names are a promise to dashboards, and docs/monitoring.md lists them.

use std::fmt;
use std::time::Instant;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::counters::Counters;
use super::vitals::{PHASES, Sample, Vitals};
use engine::explain::{GroupUsage, Overview, SubmitterUsage};
use engine::matching::SlowClause;
use engine::policies::ReservationStatus;

/// A metric's name, its help, and its value for one `T`.
pub(super) type Column<T> = (&'static str, &'static str, fn(&T) -> f64);

const OF_LAST_CYCLE: [Column<Sample>; 3] = [
    ("pending_matches", "Matches whose outcome the pool has not shown yet.", |it| it.pending_matches as f64),
    ("last_cycle_end_timestamp_seconds", "When the last cycle finished.", |it| it.end as f64),
    ("last_cycle_failed_submitters", "Submitters whose negotiation failed in it.", |it| it.failed_submitters as f64),
];

const OF_POOL: [Column<Overview>; 3] = [
    ("pool_slots", "Slots that the last cycle fetched.", |it| it.slots as f64),
    ("pool_weight", "The slot weight that is shared.", |it| it.weight),
    ("pool_usage", "The slot weight that submitters hold.", |it| it.usage),
];

const OF_SUBMITTER: [Column<SubmitterUsage>; 5] = [
    ("submitter_usage", "The slot weight that it holds.", |it| it.usage),
    ("submitter_share", "Its fair share, in slot weight.", |it| it.share),
    ("submitter_priority", "Its effective priority; lower is better.", |it| it.priority),
    ("submitter_idle_jobs", "Its jobs that the last cycle left idle.", |it| it.idle_jobs as f64),
    ("submitter_running_jobs", "Its running jobs.", |it| it.running_jobs as f64),
];

const OF_GROUP: [Column<GroupUsage>; 6] = [
    ("group_usage", "The slot weight that its own submitters hold.", |it| it.own.usage),
    ("group_quota", "The quota of its own submitters, in slot weight.", |it| it.own.quota),
    ("group_share", "What the shares of its own submitters come to.", |it| it.own.share),
    ("group_demand", "What its own submitters run and ask for.", |it| it.own.demand),
    ("group_subtree_usage", "The slot weight that it and its subgroups hold.", |it| it.subtree.usage),
    ("group_subtree_quota", "The quota that it shares with its subgroups.", |it| it.subtree.quota),
];

const OF_RESERVATION: [Column<ReservationStatus>; 5] = [
    ("reservation_start_timestamp_seconds", "When its present or next period begins.", |it| it.start as f64),
    ("reservation_seats", "Its seats, or a maintenance window's slots.", |it| it.seats),
    ("reservation_seats_secured", "Those that are in use, free, or sure to be free in time.", |it| it.secured),
    ("reservation_seats_in_use", "Those that its jobs hold.", |it| it.in_use),
    ("reservation_seats_short", "Those that are not expected to be there in time.", ReservationStatus::short),
];

/// In Prometheus's text format. `pool` is `None` before the first cycle.
pub fn render(vitals: Vitals, pool: Option<Overview>, counters: Counters) -> String {
    let mut registry = Registry::with_prefix("negotiator");
    let build = [("version", env!("CARGO_PKG_VERSION").to_owned()), ("name", vitals.name.clone())];
    registry.register("build", "The version and the negotiator's name", Info::new(build));
    registry.register("cycle_duration_seconds", "How long finished cycles took", vitals.durations.clone());
    registry.register_collector(Box::new(Scrape { vitals, pool }));
    registry.register_collector(Box::new(counters));
    let mut text = String::new();
    // Writing to a string does not fail.
    let _ = prometheus_text::encode(&mut text, &registry);
    text
}

#[derive(Debug)]
struct Scrape {
    vitals: Vitals,
    pool: Option<Overview>,
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut out = Output(encoder);
        out.totals(&self.vitals)?;
        self.vitals.last_finished.iter().try_for_each(|last| out.last_cycle(last))?;
        out.slow_clauses(&self.vitals.slow_clauses)?;
        self.pool.iter().try_for_each(|pool| out.pool(pool))
    }
}

pub(super) struct Output<'a>(pub DescriptorEncoder<'a>);

impl Output<'_> {
    fn totals(&mut self, vitals: &Vitals) -> fmt::Result {
        let totals = vitals.totals;
        let is_healthy = vitals.health(Instant::now()).is_healthy;
        self.single("healthy", "1 if /healthz says so, else 0.", ConstGauge::new(i64::from(is_healthy)))?;
        let outcomes = [("finished", totals.finished), ("aborted", totals.aborted)];
        self.family("cycles", "Cycles that have ended.", "outcome", outcomes, ConstCounter::new)?;
        let phases = PHASES.into_iter().zip(totals.seconds);
        self.family("phase_seconds", "Time spent in finished cycles.", "phase", phases, ConstCounter::new)?;
        self.single("matches", "Matches made.", ConstCounter::new(totals.matches))?;
        self.single("rejections", "Requests rejected.", ConstCounter::new(totals.rejections))
    }

    fn last_cycle(&mut self, last: &Sample) -> fmt::Result {
        let phases = PHASES.into_iter().zip(last.seconds);
        self.family("last_cycle_phase_seconds", "Time spent in the last cycle.", "phase", phases, ConstGauge::new)?;
        OF_LAST_CYCLE.iter().try_for_each(|(name, help, value)| self.single(name, help, ConstGauge::new(value(last))))
    }

    fn slow_clauses(&mut self, clauses: &[(SlowClause, usize)]) -> fmt::Result {
        let help = "How often the last cycle evaluated a clause slot by slot, if that took up most of it.";
        let mut family = self.0.encode_descriptor("slow_clause_evaluations", help, None, MetricType::Gauge)?;
        for (SlowClause { submitter, source, clause }, evaluations) in clauses {
            let labels = [("submitter", submitter.as_str()), ("source", source), ("clause", clause)];
            ConstGauge::new(*evaluations as f64).encode(family.encode_family(&labels)?)?;
        }
        Ok(())
    }

    fn pool(&mut self, pool: &Overview) -> fmt::Result {
        OF_POOL.iter().try_for_each(|(name, help, value)| self.single(name, help, ConstGauge::new(value(pool))))?;
        let idle = pool.idle.iter().map(|idle| (idle.cause.label(), idle.jobs));
        self.family("idle_jobs", "Jobs that the last cycle left idle.", "cause", idle, ConstGauge::new)?;
        let holds = pool.restrictions.iter().map(|(policy, count)| (policy, *count));
        self.family("holds", "What policies keep back.", "policy", holds, ConstGauge::new)?;
        for (name, help, value) in OF_RESERVATION {
            let rows = pool.reservations.iter().map(|each| (&each.name, value(each)));
            self.family(name, help, "reservation", rows, ConstGauge::new)?;
        }
        for (name, help, value) in OF_SUBMITTER {
            let rows = pool.submitters.iter().map(|each| (&each.name, value(each)));
            self.family(name, help, "submitter", rows, ConstGauge::new)?;
        }
        for (name, help, value) in OF_GROUP {
            self.family(
                name,
                help,
                "group",
                pool.groups.iter().map(|each| (&each.name, value(each))),
                ConstGauge::new,
            )?;
        }
        self.subpools(&pool.subpools)?;
        let omitted = [
            ("submitter", pool.omitted_submitters),
            ("group", pool.omitted_groups),
            ("subpool", pool.omitted_subpools),
        ];
        self.family(
            "omitted_names",
            "Submitters, groups and subpools that have no series.",
            "kind",
            omitted,
            ConstGauge::new,
        )
    }

    pub fn single(&mut self, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
        metric.encode(self.0.encode_descriptor(name, help, None, metric.metric_type())?)
    }

    /// One series for each of `rows`, made by `metric`.
    pub fn family<N: Default, M: EncodeMetric>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        rows: impl IntoIterator<Item = (impl AsRef<str>, N)>,
        metric: fn(N) -> M,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, metric(N::default()).metric_type())?;
        for (text, number) in rows {
            metric(number).encode(family.encode_family(&[(label, text.as_ref())])?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::daemon::statistics::CycleStatistics;

    fn with_submitter(name: &str) -> String {
        let mut vitals = Vitals::new(Instant::now());
        vitals.finish(&CycleStatistics::default());
        let submitters = vec![SubmitterUsage { name: name.into(), usage: 2.5, ..SubmitterUsage::default() }];
        render(vitals, Some(Overview { submitters, ..Overview::default() }), Counters::default())
    }

    #[test]
    fn a_name_cannot_end_its_label_or_its_line() {
        let text = with_submitter("a\"} 1\nforged\\");
        assert!(text.contains("\nnegotiator_submitter_usage{submitter=\"a\\\"} 1\\nforged\\\\\"} 2.5\n"), "{text}");
    }

    #[test]
    fn a_slow_clause_is_named_with_its_submitter() {
        let slow = SlowClause { submitter: "ann".into(), source: "the job's Rank", clause: "eval(\"a\")".into() };
        let mut cycle = CycleStatistics::default();
        cycle.report.slow_clauses.push((slow, 4000));
        let mut vitals = Vitals::new(Instant::now());
        vitals.finish(&cycle);
        let series = r#"_slow_clause_evaluations{submitter="ann",source="the job's Rank",clause="eval(\"a\")"} 4000"#;
        assert!(render(vitals, None, Counters::default()).contains(series));
    }

    #[test]
    fn the_manual_lists_exactly_the_metrics() {
        let text = with_submitter("ann");
        let manual = include_str!("../../../docs/monitoring.md");
        let served = text.lines().filter_map(|line| line.strip_prefix("# TYPE negotiator_")?.split(' ').next());
        let listed = manual.lines().filter_map(|line| line.strip_prefix("| `negotiator_")?.split('`').next());
        assert_eq!(served.collect::<BTreeSet<_>>(), listed.collect());
    }
}
