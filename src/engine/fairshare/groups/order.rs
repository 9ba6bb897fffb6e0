//! Which group goes first.

use classad::{Ad, Context};
use tracing::warn;

use crate::fairshare::settings::Settings;
use crate::pool::GroupId;

/// What `GROUP_SORT_EXPR` is told of a group's own submitters.
pub struct SortFigures {
    pub quota: f64,
    pub allocated: f64,
    pub usage: f64,
}

/// The value of `GROUP_SORT_EXPR` for a group. The least goes first.
pub fn sort_key(settings: &Settings, group: GroupId, figures: SortFigures, cx: &dyn Context) -> f64 {
    let SortFigures { quota, allocated, usage } = figures;
    let name = settings.groups.get(group).name.as_str();
    let mut ad = Ad::new();
    ad.set("AccountingGroup", name);
    ad.set("GroupQuota", quota);
    ad.set("GroupResourcesAllocated", allocated);
    ad.set("GroupResourcesInUse", usage);
    let key = classad::evaluate(&settings.group_sort, &ad, None, cx).as_number();
    key.filter(|key| !key.is_nan()).unwrap_or_else(|| {
        warn!("WARNING: GROUP_SORT_EXPR is not a number for group {name}, which goes last");
        f32::MAX.into()
    })
}
