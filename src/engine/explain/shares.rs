//! Why fair share gave a submitter no more: its share, its ceiling or its group's quota.

use foldhash::HashSet;

use super::{Cause, Quota, Share};
use crate::cycle::{Holdings, Record, Visit};
use crate::fairshare::{self, Entitlement, TurnEnd};
use crate::matching::Usage;

/// A cycle's accounts as it left them.
pub(super) struct Accounts<'a> {
    pub record: &'a Record,
    pub usage: Holdings<'a>,
    /// Each submitter's last visit.
    last_visits: Vec<Option<&'a Visit>>,
}

impl<'a> Accounts<'a> {
    pub fn after(record: &'a Record) -> Self {
        let mut last_visits = vec![None; record.submitters.len()];
        record.visits.iter().for_each(|visit| last_visits[visit.entitlement.seat.submitter] = Some(visit));
        Self { record, usage: Holdings::after(record), last_visits }
    }

    pub fn last_visit(&self, submitter: usize) -> Option<&'a Visit> {
        self.last_visits[submitter]
    }

    /// What ended the submitter's part in the cycle; `None` if it was that its schedd had no more requests.
    pub fn stop(&self, submitter: usize, cost: Option<f64>) -> Option<Cause> {
        if self.record.slots.is_empty() {
            return Some(Cause::NoSlots);
        }
        let Some(visit) = self.last_visit(submitter).filter(|_| self.record.is_complete) else {
            return Some(
                self.ceiling(submitter, None).or_else(|| self.full_quota(submitter, cost)).unwrap_or(Cause::NotReached),
            );
        };
        let Entitlement { limit, .. } = visit.entitlement;
        match visit.end {
            Some(TurnEnd::Deadline) => Some(Cause::OutOfTime),
            Some(TurnEnd::Failed) => Some(Cause::ScheddFailed),
            // With exact shares, a limit of 0 does not end a turn.
            Some(TurnEnd::OutOfRequests) if visit.used < limit || self.is_exact() && visit.used == 0.0 => None,
            _ => Some(self.ceiling(submitter, None).unwrap_or_else(|| self.lack(submitter, cost))),
        }
    }

    /// Why the submitter could not pay for a slot of this cost.
    pub fn lack(&self, submitter: usize, cost: Option<f64>) -> Cause {
        if self.record.slots.is_empty() {
            return Cause::NoSlots;
        }
        let ceiling = self.is_exact().then(|| self.ceiling(submitter, cost)).flatten();
        ceiling.or_else(|| self.full_quota(submitter, cost)).unwrap_or(Cause::Share { cost })
    }

    fn is_exact(&self) -> bool {
        self.record.ledger.settings().exact_shares
    }

    /// The ceiling, if it is reached or leaves less than `cost`.
    fn ceiling(&self, submitter: usize, cost: Option<f64>) -> Option<Cause> {
        let name = &self.record.submitters[submitter].name;
        let (ceiling, usage) = (self.record.ledger.ceiling(name)?, self.usage.of_user(name));
        let usage = usage + self.record.ledger.promised(name);
        let is_met = |visit: &Visit| {
            let Entitlement { headroom, least_weight, .. } = visit.entitlement;
            visit.used >= headroom || headroom < least_weight || cost.is_some_and(|cost| visit.used + cost > headroom)
        };
        let is_met = self.last_visit(submitter).map_or(usage >= ceiling as f64, is_met);
        is_met.then_some(Cause::Ceiling { ceiling, usage })
    }

    fn full_quota(&self, submitter: usize, cost: Option<f64>) -> Option<Cause> {
        // In the autoregroup stage no quota applies.
        if self.last_visit(submitter).is_some_and(|visit| !visit.entitlement.is_capped) {
            return None;
        }
        let group = self.usage.group_of(&self.record.submitters[submitter].name)?;
        let (cap, usage) = (self.record.groups.get(group)?.cap, self.held_by(group));
        (usage >= cap || cost.is_some_and(|cost| usage + cost > cap))
            .then(|| self.quota(group).map(Cause::GroupQuota))?
    }

    /// What a group's own submitters hold, as fair share counted it.
    pub fn held_by(&self, group: &str) -> f64 {
        let counted = self.record.groups.get(group).and_then(|pass| pass.held);
        counted.unwrap_or_else(|| self.usage.of_user(group))
    }

    pub fn share(&self, visit: &Visit) -> Share {
        let Entitlement { seat, share, whole, usage, limit, least_weight, .. } = visit.entitlement;
        let priority = self.record.ledger.priority(&self.record.submitters[seat.submitter].name);
        Share {
            priority,
            fraction: share,
            whole,
            usage,
            limit,
            used: visit.used,
            least_weight,
            had_turn: visit.end.is_some(),
            exact: self.is_exact(),
        }
    }

    /// Gives each group's quota, for a question about the group or a member.
    ///
    /// A group without idle jobs is dealt nothing more with exact shares, and stock's limit for it is 0 if no group
    /// lacks anything. That is no bound on it, so it is shown as allowed its quota.
    pub fn quotas(&self) -> impl Fn(&str) -> Option<Quota> {
        let with_jobs = self.record.submitters.iter().filter(|each| each.idle_jobs > 0);
        let waiting: HashSet<&str> = with_jobs.filter_map(|each| self.usage.group_of(&each.name)).collect();
        move |group| {
            let mut quota = self.quota(group)?;
            if (quota.exact || quota.cap == 0.0) && quota.full_ancestor.is_none() && !waiting.contains(group) {
                quota.cap = quota.cap.max(if quota.exact { quota.quota } else { quota.quota.trunc() });
            }
            Some(quota)
        }
    }

    fn quota(&self, group: &str) -> Option<Quota> {
        let (tree, pass) = (&self.record.ledger.settings().groups, self.record.groups.get(group)?);
        let id = tree.iter().position(|each| each.name == group)?;
        let is_full = |ancestor: &usize| {
            let settings = tree.get(*ancestor);
            let quota = match settings.quota {
                fairshare::Quota::Static(weight) if !self.is_exact() => weight,
                _ => self.record.groups.get(&settings.name).map_or(f64::MAX, |pass| pass.subtree_quota),
            };
            let below = tree.iter().filter(|each| is_within(&each.name, &settings.name));
            !settings.accept_surplus && below.map(|each| self.held_by(&each.name)).sum::<f64>() + 1.0 > quota
        };
        let mut ancestors = std::iter::successors(tree.parent(id), |each| tree.parent(*each));
        let full_ancestor = ancestors.find(is_full).filter(|_| self.record.ledger.settings().strict_quota);
        Some(Quota {
            group: group.to_owned(),
            quota: pass.quota,
            cap: pass.cap,
            usage: self.held_by(group),
            demand: pass.demand,
            exact: self.is_exact(),
            accepts_surplus: tree.get(id).accept_surplus,
            full_ancestor: full_ancestor.map(|ancestor| tree.get(ancestor).name.clone()),
        })
    }
}

impl Quota {
    /// Whether the group could have more, were it not for a group above it.
    pub(super) fn is_held_by_ancestor(&self) -> bool {
        self.full_ancestor.is_some() && (self.accepts_surplus || self.usage + 1.0 <= self.quota)
    }
}

/// Whether `group` is `ancestor` or below it.
pub(super) fn is_within(group: &str, ancestor: &str) -> bool {
    group
        .split_at_checked(ancestor.len())
        .is_some_and(|(head, rest)| head.eq_ignore_ascii_case(ancestor) && (rest.is_empty() || rest.starts_with('.')))
}
