//! Holding ceilings and strict quotas exactly under stock's arithmetic, in a cycle that comes sooner than stock's would.
//!
//! That arithmetic lets a turn's first match be of any size, and gives each submitter of a group the same room. So it
//! can pass a bound that is partly used. At stock's pace the jobs that use it may all have ended by the next cycle,
//! and the bound then holds. Frequent cycles would find it partly used again and again.

use super::accounts::{Account, AccountId, Accounts};
use super::groups::Quota;
use crate::pool::{GroupId, Maximum};

/// Usage is kept to six decimals.
const TOLERANCE: f64 = 1e-6;

impl Accounts {
    /// Notes that a submitter has got a match since the last cycle that stock would have run.
    pub(crate) fn note_recent_match(&mut self, name: &str) {
        let account = self.id(name);
        self[account].has_recent_match = true;
        for group in self.settings.groups.lineage_below_root(self[account].group) {
            self.all[AccountId::from(group)].has_recent_match = true;
        }
    }

    /// What a submitter's ceiling and the strict quotas over `capped_group` leave. Only those count under which there has
    /// been a recent match; for the others this cycle is as stock's. A subpool's maximum for users always counts.
    pub(super) fn maximum_after_recent_matches(
        &self,
        submitter: AccountId,
        capped_group: Option<GroupId>,
    ) -> Option<Maximum> {
        let left = |bound: f64, usage: f64| (bound - usage + TOLERANCE).max(0.0);
        let account = &self[submitter];
        let has_user_maximum = self.settings.subpool.user_maximum.is_some();
        let is_exact = |account: &Account| account.has_recent_match || self.holds_bounds_exactly;
        let ceiling = account.ceiling.filter(|_| is_exact(account) || has_user_maximum);
        let room = ceiling.map_or(f64::INFINITY, |ceiling| left(ceiling as f64, account.usage.weight));
        let mut maximum = Maximum { binds_preemption_by_rank: has_user_maximum, ..Maximum::of_submitter(room) };
        let tree = &self.settings.groups;
        let capped_group = capped_group.filter(|_| self.settings.strict_quota);
        for group in capped_group.into_iter().flat_map(|group| tree.lineage_below_root(group)) {
            let account = &self[group.into()];
            if is_exact(account) && !tree.get(group).accept_surplus {
                let quota = match tree.get(group).quota {
                    Quota::Static(weight) => weight,
                    Quota::Dynamic(_) => self.groups[group].subtree_quota,
                };
                maximum.narrow_to_group(&account.name, left(quota, account.usage.subtree_weight));
            }
        }
        maximum.room.is_finite().then_some(maximum)
    }
}
