//! Hierarchical group quotas.

mod allocation;
mod limits;
mod order;
mod pool_parts;
mod quotas;
mod rounds;
#[cfg(test)]
#[path = "../../../../tests/unit/engine/fairshare/groups/tests.rs"]
mod tests;
mod tree;
mod whole_slots;

pub use limits::{GroupLimits, GroupSkip, GroupStart};
pub(super) use order::{SortFigures, sort_key};
pub(super) use quotas::{GroupQuota, can_join, idle_weight, quotas};
pub(super) use rounds::serve;
pub use tree::{GroupSettings, GroupTree, IgnoredGroup, Quota, ROOT};

/// Stock's `GROUP_SORT_EXPR`: the least filled first, then those without a quota, then the root.
pub const DEFAULT_SORT_EXPRESSION: &str =
    r#"ifThenElse(AccountingGroup=?="<none>",3.4e+38,ifThenElse(GroupQuota>0,GroupResourcesInUse/GroupQuota,3.3e+38))"#;

/// What the last cycle worked out for a group.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct GroupStatus {
    /// The quota of its own submitters.
    pub quota: f64,
    /// The quota that it shares with its descendants.
    pub subtree_quota: f64,
    /// What its own submitters hold and want.
    pub demand: f64,
    /// The value of `GROUP_SORT_EXPR`.
    pub sort_key: f64,
    /// The quota that policy expressions see. Unlike the rest, it outlives a reconfiguration.
    pub(super) announced_quota: Option<f64>,
    /// With exact shares, what its own submitters have held of late.
    pub(super) average_usage: f64,
    /// When it last got a left-over slot, or wanted none.
    pub(super) served_at: i64,
}
