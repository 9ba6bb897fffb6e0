//! The knobs of fair share.

use std::collections::BTreeSet;

use classad::Expr;
use serde::{Deserialize, Serialize};

use super::groups::{DEFAULT_SORT_EXPRESSION, GroupTree};
use crate::pool::GroupId;

/// The knobs that decide who gets how much. The default is stock's.
#[derive(Debug, Clone)]
pub struct Settings {
    /// `PRIORITY_HALFLIFE`, in seconds.
    pub half_life: f64,
    /// `DEFAULT_PRIO_FACTOR`.
    pub default_factor: f64,
    /// `NICE_USER_PRIO_FACTOR`.
    pub nice_factor: f64,
    /// `REMOTE_PRIO_FACTOR`.
    pub remote_factor: f64,
    /// `ACCOUNTANT_LOCAL_DOMAIN`. Without one, everybody is local.
    pub local_domain: Option<String>,
    /// `NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES`.
    pub discount_suspended: bool,
    /// `NEGOTIATOR_USE_SLOT_WEIGHTS`.
    pub use_slot_weights: bool,
    /// `NEGOTIATOR_CONSIDER_PREEMPTION`.
    pub consider_preemption: bool,
    /// `NEGOTIATOR_IGNORE_USER_PRIORITIES`.
    pub ignore_user_priorities: bool,
    /// `USE_GLOBAL_JOB_PRIOS`.
    pub global_job_priorities: bool,
    /// `GROUP_NAMES` and each group's knobs.
    pub groups: GroupTree,
    /// `GROUP_SORT_EXPR`.
    pub group_sort: Expr,
    /// `GROUP_QUOTA_MAX_ALLOCATION_ROUNDS`.
    pub allocation_rounds: i64,
    /// `GROUP_QUOTA_ROUND_ROBIN_RATE`; at least 1.
    pub round_robin_rate: f64,
    /// `NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION`.
    pub oversubscribe: bool,
    /// `NEGOTIATOR_STRICT_ENFORCE_QUOTA`.
    pub strict_quota: bool,
    /// `NEGOTIATOR_USE_WEIGHTED_DEMAND`.
    pub weighted_demand: bool,
    /// `NEGOTIATOR_EXACT_SHARES`.
    pub exact_shares: bool,
    /// What only a subpool has.
    pub subpool: SubpoolRules,
}

/// How a subpool is shared, beyond the knobs that a pool has.
#[derive(Debug, Clone, Default)]
pub struct SubpoolRules {
    /// `SUBPOOL_<name>_ACCOUNTING`, else `NEGOTIATOR_SUBPOOL_ACCOUNTING`.
    pub accounting: Accounting,
    /// `SUBPOOL_<name>_USER_MAXIMUM`: a weight, or if it is below 1 a fraction of the subpool.
    pub user_maximum: Option<f64>,
    /// The groups whose quota is set for this subpool, and so is not a part of the pool's.
    pub own_quotas: BTreeSet<GroupId>,
    /// It has a `SLOT_WEIGHT` of its own, by which schedds do not weigh their jobs.
    pub has_own_weight: bool,
}

/// Whether use of a subpool counts against a user elsewhere.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Accounting {
    /// It does: each user has one priority for all such subpools.
    #[default]
    Shared,
    /// The subpool has priorities of its own.
    Separate,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            half_life: 86_400.0,
            default_factor: 1e3,
            nice_factor: 1e10,
            remote_factor: 1e7,
            local_domain: None,
            discount_suspended: false,
            use_slot_weights: true,
            consider_preemption: true,
            ignore_user_priorities: false,
            global_job_priorities: false,
            groups: GroupTree::default(),
            group_sort: Expr::parse(DEFAULT_SORT_EXPRESSION).expect("the default is a valid expression"),
            allocation_rounds: 3,
            round_robin_rate: 1e100,
            oversubscribe: true,
            strict_quota: true,
            weighted_demand: true,
            exact_shares: false,
            subpool: SubpoolRules::default(),
        }
    }
}

impl Settings {
    /// The priority factor of a name that has none yet.
    pub fn first_factor(&self, name: &str) -> f64 {
        let domain = name.rsplit_once('@').map_or("", |(_, domain)| domain);
        let factor = if name.starts_with("nice-user") {
            self.nice_factor
        } else if let Some(factor) = self.groups.get(self.groups.group_of(name)).priority_factor {
            factor
        } else if self.local_domain.as_deref().is_some_and(|local| local != domain) {
            self.remote_factor
        } else {
            self.default_factor
        };
        super::number::stored(factor.max(1.0))
    }
}
