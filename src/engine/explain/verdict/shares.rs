//! Usage, share, quota and priority, by subpool, group and user. Amounts are in slot weight.

use serde::Serialize;

use crate::fairshare::Accounting;

/// How the pool is shared at the end of the last cycle.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SharesVerdict {
    /// By name. A pool without subpools is one, called `default`.
    pub subpools: Vec<SubpoolShares>,
}

/// How one subpool is shared.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SubpoolShares {
    pub name: String,
    pub accounting: Accounting,
    pub slots: usize,
    /// What is shared.
    pub weight: f64,
    /// What all submitters hold.
    pub usage: f64,
    /// Each before its subgroups, and last `<none>`.
    pub groups: Vec<GroupShare>,
    /// Those who hold slots here or have idle jobs, by name.
    pub users: Vec<UserShare>,
}

/// A group with its subgroups. `<none>` has only the submitters in no group.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GroupShare {
    pub name: String,
    pub usage: f64,
    /// Its part, with the surplus that it borrows and without what it lends.
    pub share: f64,
    /// As worked out from the configuration, without surplus.
    pub quota: f64,
}

/// A submitter, over all its schedds.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct UserShare {
    pub name: String,
    /// If there are groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    pub usage: f64,
    /// Its part, if the jobs of all who are listed could run here.
    pub share: f64,
    /// Effective priority.
    pub priority: f64,
    /// The most that it may hold here, under its ceiling or the subpool's `USER_MAXIMUM`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maximum: Option<i64>,
}

/// One user's or group's figures in a subpool.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct InSubpool<T> {
    pub subpool: String,
    #[serde(flatten)]
    pub figures: T,
}
