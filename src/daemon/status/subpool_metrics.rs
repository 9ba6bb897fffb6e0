//! The metrics of subpools.

use std::fmt;

use prometheus_client::encoding::EncodeMetric;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;

use super::metrics::{Column, Output};
use engine::explain::{GroupShare, SubpoolShares, UserShare};

const OF_SUBPOOL: [Column<SubpoolShares>; 3] = [
    ("subpool_slots", "Its slots.", |it| it.slots as f64),
    ("subpool_weight", "The slot weight that is shared in it.", |it| it.weight),
    ("subpool_usage", "The slot weight that submitters hold in it.", |it| it.usage),
];

const OF_USER: [Column<UserShare>; 3] = [
    ("subpool_submitter_usage", "The slot weight that it holds there.", |it| it.usage),
    ("subpool_submitter_share", "Its fair share there, in slot weight.", |it| it.share),
    ("subpool_submitter_priority", "Its effective priority there.", |it| it.priority),
];

const OF_GROUP: [Column<GroupShare>; 3] = [
    ("subpool_group_usage", "The slot weight that it and its subgroups hold there.", |it| it.usage),
    ("subpool_group_share", "What their shares there come to.", |it| it.share),
    ("subpool_group_quota", "Its quota there, in slot weight.", |it| it.quota),
];

impl Output<'_> {
    pub(super) fn subpools(&mut self, subpools: &[SubpoolShares]) -> fmt::Result {
        for (name, help, value) in OF_SUBPOOL {
            self.family(name, help, "subpool", subpools.iter().map(|each| (&each.name, value(each))), ConstGauge::new)?;
        }
        self.by_subpool(&OF_USER, "submitter", subpools, |subpool| &subpool.users, |user| &user.name)?;
        self.by_subpool(&OF_GROUP, "group", subpools, |subpool| &subpool.groups, |group| &group.name)
    }

    fn by_subpool<T>(
        &mut self,
        columns: &[Column<T>],
        label: &str,
        subpools: &[SubpoolShares],
        rows: fn(&SubpoolShares) -> &[T],
        name_of: fn(&T) -> &str,
    ) -> fmt::Result {
        for (name, help, value) in columns {
            let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for subpool in subpools {
                for row in rows(subpool) {
                    let labels = [("subpool", subpool.name.as_str()), (label, name_of(row))];
                    ConstGauge::new(value(row)).encode(family.encode_family(&labels)?)?;
                }
            }
        }
        Ok(())
    }
}
