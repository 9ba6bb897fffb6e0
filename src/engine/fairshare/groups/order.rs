//! Which group goes first.

use classad::{Ad, Context};
use tracing::warn;

use super::tree::GroupId;
use crate::fairshare::settings::Settings;

/// The value of `GROUP_SORT_EXPR` for a group with this own quota, allocation and usage. The least goes first.
pub fn sort_key(settings: &Settings, group: GroupId, [quota, allocated, usage]: [f64; 3], cx: &dyn Context) -> f64 {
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
