//! The arithmetic of a cycle with groups, from quotas, usage and demand to what each group may hold in each pass.

use classad::Context;

use super::allocation::{Allocation, Portion};
use super::order::{SortFigures, sort_key};
use super::quotas::quotas;
use super::tree::Quota;
use crate::fairshare::settings::Settings;
use crate::pool::{GroupId, IdVec};

/// How a group's own submitters begin a cycle. Amounts are in slot weight.
#[derive(Debug, Clone, Copy, Default)]
pub struct GroupStart {
    /// What they hold.
    pub usage: f64,
    /// What they run and ask for.
    pub demand: f64,
    /// When the group last got a left-over slot, or wanted none.
    pub served_at: i64,
}

/// Why a group does not negotiate in an allocation round.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum GroupSkip {
    /// It was allocated nothing.
    NoAllocation,
    /// It holds its allocation, and may not preempt.
    AtAllocation,
}

/// An allocation round, summed over all groups.
pub struct RoundTotals {
    pub(super) allocated: f64,
    /// What the groups hold, each up to its allocation.
    pub(super) used: f64,
}

impl RoundTotals {
    /// Whether nothing is left for another round.
    pub fn is_used_up(&self) -> bool {
        self.used >= self.allocated
    }
}

/// The groups' figures as a cycle goes on.
///
/// For each allocation round the calls are `allocate`; `next_pass` until it gives `None`, with `limit` for each group in
/// each pass; and `review`.
pub struct GroupLimits<'a> {
    settings: &'a Settings,
    total: f64,
    pub(super) allocation: Allocation<'a>,
    /// Each group's usage at the start of the allocation round.
    pub(super) usage: IdVec<GroupId, f64>,
    /// The most that any group lacks at the start of the allocation round.
    pub(super) widest_gap: f64,
    /// How much of that the passes have granted; `None` before the first.
    granted: Option<f64>,
}

impl<'a> GroupLimits<'a> {
    /// Assigns the quotas of a pool of weight `total`.
    pub fn new(settings: &'a Settings, total: f64, groups: &IdVec<GroupId, GroupStart>) -> Self {
        let tree = &settings.groups;
        let mut portions = IdVec::new();
        for ((group, start), quota) in groups.iter_enumerated().zip(quotas(tree, total, settings.oversubscribe)) {
            // Stock then counts a parent's quota again, on top of its children's.
            let keeps_all = settings.oversubscribe && group != GroupId::ROOT;
            portions.push(Portion {
                quota: if keeps_all { quota.subtree } else { quota.own },
                subtree_quota: quota.subtree,
                unmet: start.demand,
                served_at: start.served_at,
                ..Portion::default()
            });
        }
        let usage = groups.iter().map(|start| start.usage).collect();
        Self { settings, total, allocation: Allocation { tree, portions }, usage, widest_gap: 0.0, granted: None }
    }

    /// The quota of a group's own submitters.
    pub fn quota(&self, group: GroupId) -> f64 {
        self.allocation.portions[group].quota
    }

    /// What they are allocated in this round.
    pub fn allocated(&self, group: GroupId) -> f64 {
        self.allocation.portions[group].allocated
    }

    /// Begins an allocation round. Returns the quota that nobody wants.
    pub fn allocate(&mut self) -> f64 {
        let tree = &self.settings.groups;
        let mut surplus = self.allocation.allocate(GroupId::ROOT);
        if !self.settings.use_slot_weights {
            surplus += self.allocation.make_whole(GroupId::ROOT);
        }
        if tree.autoregroup() {
            let root = &mut self.allocation.portions[GroupId::ROOT];
            root.quota = self.total;
            root.allocated = self.total;
        }
        let goal = |portion: &Portion| if tree.surplus_in_use() { portion.allocated } else { portion.quota };
        let gaps = self.allocation.portions.iter().zip(&self.usage).map(|(portion, usage)| goal(portion) - usage);
        self.widest_gap = gaps.fold(0.0, f64::max);
        self.granted = None;
        surplus
    }

    /// The value of `GROUP_SORT_EXPR` in this round. The least goes first.
    pub fn sort_key(&self, group: GroupId, cx: &dyn Context) -> f64 {
        let Portion { quota, allocated, .. } = self.allocation.portions[group];
        sort_key(self.settings, group, SortFigures { quota, allocated, usage: self.usage[group] }, cx)
    }

    /// Whether this is the root's stage under `GROUP_AUTOREGROUP`, which comes last whatever its sort key.
    pub fn is_regrouping(&self, group: GroupId) -> bool {
        group == GroupId::ROOT && self.settings.groups.autoregroup()
    }

    /// Raises the caps by `GROUP_QUOTA_ROUND_ROBIN_RATE`, and gives how far they have been raised. `None` ends the round.
    pub fn next_pass(&mut self) -> Option<f64> {
        if self.granted.is_some_and(|granted| granted >= self.widest_gap) {
            return None;
        }
        let granted = self.granted.unwrap_or(0.0) + self.settings.round_robin_rate.max(1.0);
        self.granted = Some(granted.min(self.widest_gap));
        self.granted
    }

    /// `None` if the group negotiates in this round.
    pub fn skip(&self, group: GroupId) -> Option<GroupSkip> {
        let allocated = self.allocated(group);
        if allocated <= 0.0 {
            Some(GroupSkip::NoAllocation)
        } else if self.usage[group] >= allocated && !self.settings.consider_preemption {
            Some(GroupSkip::AtAllocation)
        } else {
            None
        }
    }

    /// What a group may hold at the end of this pass. `held` gives what each group's own submitters hold by now.
    pub fn limit(&self, group: GroupId, held: &dyn Fn(GroupId) -> f64) -> f64 {
        let tree = &self.settings.groups;
        let usage = self.usage[group];
        let target = self.allocated(group).max(self.quota(group));
        let progress = self.granted.filter(|_| self.widest_gap > 0.0).map(|granted| granted / self.widest_gap);
        let mut limit = match progress {
            _ if target <= usage => target,
            Some(progress) => target.min(usage + (target - usage) * progress),
            // Stock divides 0 by 0 here, which leaves the group only preemption by rank. So does a limit of 0.
            None => return 0.0,
        };
        if !self.settings.use_slot_weights {
            limit = limit.floor();
        }
        if !self.settings.strict_quota {
            return limit;
        }
        let mut to_add = limit - usage;
        for bound in tree.lineage_below_root(group).filter(|&bound| !tree.get(bound).accept_surplus) {
            let room = (self.strict_quota(bound) - self.subtree_usage(bound, held)).max(0.0);
            to_add = to_add.min(room);
        }
        to_add + usage
    }

    /// Stock takes a static quota as it is configured, even if it has been scaled down.
    pub(super) fn strict_quota(&self, group: GroupId) -> f64 {
        match self.settings.groups.get(group).quota {
            Quota::Static(weight) => weight,
            Quota::Dynamic(_) => self.allocation.portions[group].subtree_quota,
        }
    }

    fn subtree_usage(&self, group: GroupId, held: &dyn Fn(GroupId) -> f64) -> f64 {
        let children = self.settings.groups.children(group);
        let below: f64 = children.iter().map(|&child| self.subtree_usage(child, held)).sum();
        below + held(group)
    }

    /// Ends an allocation round. It restores each group's demand, but cuts that of one that fell short, so that others
    /// get a chance at the rest.
    pub fn review(&mut self, held: &dyn Fn(GroupId) -> f64) -> RoundTotals {
        let mut allocated = 0.0;
        let mut used = 0.0;
        for (group, portion) in self.allocation.portions.iter_mut_enumerated() {
            let usage = held(group);
            self.usage[group] = usage;
            allocated += portion.allocated;
            used += usage.min(portion.allocated);
            portion.unmet = if usage < portion.allocated { usage } else { portion.unmet + portion.allocated };
        }
        RoundTotals { allocated, used }
    }
}
