//! What an administrator can change for a job that a limit, a ceiling or a quota stops. A further cycle tries each change.

use classad::At;

use super::Remedies;
use crate::cycle::Record;
use crate::cycle::what_if::{WhatIf, request_for};
use crate::explain::causes::Causes;
use crate::explain::{Audience, Cause, Change, Effect, Remedy};
use crate::fairshare::{GroupSettings, GroupTree, Quota};
use crate::pool::attributes::job_ad;
use crate::pool::{GroupId, JobId, LimitUse};

/// No schedd's job has it.
const TRIED_JOB: JobId = JobId { cluster: i32::MAX as i64, proc: 0 };

/// The pool with changes.
#[derive(Clone)]
struct Proposal<'a> {
    pool: WhatIf<'a>,
    changes: Vec<Change>,
}

pub(super) fn remedies(remedies: &Remedies<'_>, causes: &Causes) -> Vec<Remedy> {
    let has_knob =
        |cause: &Cause| matches!(cause, Cause::ConcurrencyLimit(_) | Cause::Ceiling { .. } | Cause::GroupQuota(_));
    if !has_knob(&causes.first) || causes.iter().any(|cause| cause.needs_a_change() && !has_knob(cause)) {
        return Vec::new();
    }
    let record = remedies.attempt.replay.record;
    let job = remedies.attempt.request.ad();
    let pool = WhatIf::after(record).offering_only(remedies.submitter, request_for(job, TRIED_JOB, 1));
    // Once the last cycle's matches are charged at what they take, there may be room as things are.
    let unchanged = pool.run();
    if unchanged.decisions.iter().any(|decision| decision.outcome.matched().is_some()) {
        return Vec::new();
    }
    let submitter = &remedies.submitter.name;
    let cores = job_ad::REQUEST_CPUS.number(job, &At(record.start)).unwrap_or(1.0).max(1.0);
    let mut costs = vec![cores];
    costs.extend(remedies.standings.least_cost.filter(|cost| *cost > cores));
    let start = |cost: f64| {
        let none = Proposal { pool: pool.clone(), changes: Vec::new() };
        causes.iter().fold(none, |proposal, cause| match cause {
            Cause::ConcurrencyLimit(limit) => proposal.with_limit(limit),
            Cause::Ceiling { .. } => proposal.with_ceiling(submitter, unchanged.accounts.usage(submitter) + cost),
            _ => proposal,
        })
    };
    // Each list holds ever larger changes of one kind.
    let kinds = if causes.iter().any(|cause| matches!(cause, Cause::GroupQuota(_))) {
        for_group(&start(cores), &unchanged, submitter, &costs)
    } else {
        vec![costs.into_iter().map(start).collect()]
    };
    kinds.into_iter().filter_map(|proposals| proposals.into_iter().find_map(Proposal::tried)).collect()
}

/// A greater quota, and surplus for the group and as many above it as need it.
fn for_group<'a>(start: &Proposal<'a>, unchanged: &Record, submitter: &str, costs: &[f64]) -> Vec<Vec<Proposal<'a>>> {
    let groups = &unchanged.settings.fairshare.groups;
    let group = groups.group_of(submitter);
    let Some(share) = unchanged.shares.groups.get(group).filter(|_| group != GroupId::ROOT) else { return Vec::new() };
    let raised = costs.iter().filter_map(|cost| {
        let lacking = (share.held + cost).ceil() - share.quota;
        let quota = greater_quota(groups, group, share.subtree_quota, lacking)?;
        Some(start.clone().with_quota(group, quota))
    });
    let mut with_surplus = Vec::new();
    let mut so_far = start.clone();
    for each in [group].into_iter().chain(groups.ancestors(group)).filter(|each| !groups.get(*each).accept_surplus) {
        so_far = so_far.with_surplus(each);
        with_surplus.push(so_far.clone());
    }
    vec![raised.collect(), with_surplus]
}

/// The quota, of the kind that the group has, that gives it `lacking` more than it has at `present`. `None` if its
/// siblings leave no such fraction.
fn greater_quota(groups: &GroupTree, group: GroupId, present: f64, lacking: f64) -> Option<Quota> {
    let wanted = Some(present + lacking).filter(|_| lacking > 0.0)?;
    let fraction_of = |id: &GroupId| if let Quota::Dynamic(fraction) = groups.get(*id).quota { fraction } else { 0.0 };
    let own = fraction_of(&group);
    if own == 0.0 {
        return Some(Quota::Static(wanted.ceil()));
    }
    let all: f64 = groups.children(groups.parent(group)?).iter().map(fraction_of).sum();
    let fraction = (own * wanted / present * 1000.0 - 1e-6).ceil() / 1000.0;
    (all - own + fraction <= 1.0 + 1e-9).then_some(Quota::Dynamic(fraction))
}

impl Proposal<'_> {
    fn with_knob(mut self, knob: String, value: impl ToString) -> Self {
        self.changes.push(Change::Knob { knob, value: value.to_string() });
        self
    }

    fn with_limit(mut self, limit: &LimitUse) -> Self {
        let maximum = (limit.in_use + limit.asked).ceil();
        self.pool.settings.matching.limit_maxima.named.insert(limit.name.clone(), maximum);
        self.with_knob(format!("{}_LIMIT", limit.name.to_ascii_uppercase()), maximum)
    }

    fn with_ceiling(mut self, submitter: &str, weight: f64) -> Self {
        let ceiling = weight.ceil() as i64;
        self.pool.ceilings.push((submitter.to_owned(), ceiling));
        self.changes.push(Change::Ceiling { submitter: submitter.to_owned(), ceiling });
        self
    }

    fn with_quota(mut self, group: GroupId, quota: Quota) -> Self {
        let name = self.change_group(group, |settings| settings.quota = quota);
        match quota {
            Quota::Static(weight) => self.with_knob(format!("GROUP_QUOTA_{name}"), weight),
            Quota::Dynamic(fraction) => self.with_knob(format!("GROUP_QUOTA_DYNAMIC_{name}"), fraction),
        }
    }

    fn with_surplus(mut self, group: GroupId) -> Self {
        let name = self.change_group(group, |settings| settings.accept_surplus = true);
        self.with_knob(format!("GROUP_ACCEPT_SURPLUS_{name}"), true)
    }

    /// Returns the group's name.
    fn change_group(&mut self, group: GroupId, change: impl FnOnce(&mut GroupSettings)) -> String {
        let groups = &mut self.pool.settings.fairshare.groups;
        let mut changed = groups.get(group).clone();
        change(&mut changed);
        let name = changed.name.clone();
        let others = groups.ids().filter(|id| ![group, GroupId::ROOT].contains(id)).map(|id| groups.get(id).clone());
        *groups = GroupTree::new(others.chain([changed]).collect(), false, groups.autoregroup()).0;
        name
    }

    /// `None` unless the job then starts on a free slot.
    fn tried(mut self) -> Option<Remedy> {
        let record = self.pool.run();
        let claim = self.pool.claim_matches(&record).pop().filter(|claim| claim.jobs > 0 && !claim.preempts)?;
        Some(Remedy {
            audience: Audience::Administrator,
            changes: self.changes,
            submit_file: Vec::new(),
            effect: Effect::Matches { slot: record.pool.slot(claim.slot).name().to_owned() },
        })
    }
}
