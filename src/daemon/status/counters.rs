//! The counters of usage in `/metrics`.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;

use crate::daemon::history::{Figures, Series, SeriesKind};
use engine::explain::LONGEST_NAME;

/// The most series of one metric. Those that have used the most cores are kept.
const MOST_SERIES: usize = 2000;

/// Which series a metric has, besides one for each subpool.
#[derive(Clone, Copy)]
enum Rows {
    Subpools,
    IdleCauses,
    WaitingCauses,
    Submitters,
    Groups,
}

/// A metric's name, its help, and its value.
type Column = (&'static str, &'static str, fn(&Figures) -> f64);

const COUNTERS: [(Rows, &[Column]); 5] = [
    (
        Rows::Subpools,
        &[
            ("used_core_seconds", "Cores that ran jobs.", |it| it.usage.cores),
            ("used_gpu_seconds", "GPUs that ran jobs.", |it| it.usage.gpus),
        ],
    ),
    (
        Rows::IdleCauses,
        &[
            ("idle_core_seconds", "Cores that ran no job.", |it| it.usage.cores),
            ("idle_gpu_seconds", "GPUs that ran no job.", |it| it.usage.gpus),
        ],
    ),
    (Rows::WaitingCauses, &[("waiting_job_seconds", "Jobs that were idle.", |it| it.waiting)]),
    (
        Rows::Submitters,
        &[
            ("submitter_core_seconds", "Cores that ran its jobs.", |it| it.usage.cores),
            ("submitter_gpu_seconds", "GPUs that ran its jobs.", |it| it.usage.gpus),
            ("submitter_weight_seconds", "Slot weight that ran its jobs.", |it| it.usage.weight),
        ],
    ),
    (
        Rows::Groups,
        &[
            ("group_core_seconds", "Cores that ran its and its subgroups' jobs.", |it| it.usage.cores),
            ("group_gpu_seconds", "GPUs that ran them.", |it| it.usage.gpus),
            ("group_weight_seconds", "Slot weight that ran them.", |it| it.usage.weight),
            ("group_shortfall_weight_seconds", "Quota that it had jobs for and did not get.", |it| it.shortfall.weight),
        ],
    ),
];

/// The history's totals at one scrape.
#[derive(Debug, Default)]
pub struct Counters(pub Vec<(Arc<Series>, Figures)>);

impl Rows {
    fn has(self, series: &Series) -> bool {
        let kind = match self {
            Self::Subpools | Self::WaitingCauses => SeriesKind::Pool,
            Self::IdleCauses => SeriesKind::Idle,
            Self::Submitters => SeriesKind::User,
            Self::Groups => SeriesKind::Group,
        };
        let is_short = series.name.len().max(series.subpool.len()) <= LONGEST_NAME;
        series.kind == kind && series.is_of_waits() == matches!(self, Self::WaitingCauses) && is_short
    }

    fn labels(self, series: &Series) -> Vec<(&str, &str)> {
        let own = match self {
            Self::Subpools => None,
            Self::IdleCauses | Self::WaitingCauses => Some(("cause", series.cause.as_str())),
            Self::Submitters => Some(("submitter", series.name.as_str())),
            Self::Groups => Some(("group", series.name.as_str())),
        };
        [("subpool", series.subpool.as_str())].into_iter().chain(own).collect()
    }
}

impl Collector for Counters {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (rows, columns) in COUNTERS {
            let mut shown: Vec<_> = self.0.iter().filter(|(series, _)| rows.has(series)).collect();
            shown.sort_by(|(_, a), (_, b)| b.usage.cores.total_cmp(&a.usage.cores));
            shown.truncate(MOST_SERIES);
            for (name, help, value) in columns {
                let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
                for (series, figures) in &shown {
                    ConstCounter::new(value(figures)).encode(family.encode_family(&rows.labels(series))?)?;
                }
            }
        }
        Ok(())
    }
}
