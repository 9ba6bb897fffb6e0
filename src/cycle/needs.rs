//! How little of claimed slots' ads a cycle can do with.

use std::collections::BTreeSet;

use classad::{Ad, Expr, Name, Value};
use foldhash::HashSet;

use super::Settings;

/// Beyond this many names, a projection saves nothing.
const MOST_NAMES: usize = 300;

/// What the cycle itself reads of a claimed slot that cannot be preempted, beyond what accounting does.
const ALWAYS_READ: [&str; 17] = [
    "CurrentRank",
    "DaemonShutdown",
    "DaemonShutdownFast",
    "DynamicSlot",
    "GhostMultiplier",
    "MyAddress",
    "MyCurrentTime",
    "NegotiatorRequirements",
    "PreemptingAccountingGroup",
    "PreemptingConcurrencyLimits",
    "PreemptingRank",
    "PreemptingUser",
    "PslotRollupInformation",
    "Rank",
    "RetirementTimeRemaining",
    "UpdateSequenceNumber",
    "WantAdRevaluate",
];

/// What must be fetched of claimed slots that are not partitionable.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClaimedSlots {
    /// Any of them may be matched.
    Whole,
    /// Preemption is not considered, so only what accounting reads.
    Accounting,
    /// No slot can be taken by priority. One whose `Rank` is a constant, and no greater than its `CurrentRank`, cannot
    /// be taken at all, and decides only how a rejection is worded: accounting's attributes and these will do for it.
    Unpreemptable(BTreeSet<Name>),
}

/// The names that requests have referred to.
#[derive(Debug, Default)]
pub(super) struct ReadByJobs(HashSet<Name>);

impl ReadByJobs {
    pub fn note(&mut self, request: &Ad) {
        let references = request.iter().filter(|attribute| !attribute.is_constant()).flat_map(|each| each.references());
        for reference in references {
            if self.0.len() <= MOST_NAMES && !self.0.contains(&reference.name) {
                self.0.insert(reference.name.clone());
            }
        }
    }

    pub fn claimed_slots(&self, settings: &Settings) -> ClaimedSlots {
        if !settings.policy.consider_preemption && reserve_exclusion(settings).is_none() {
            return ClaimedSlots::Accounting;
        }
        if !only_rank_can_preempt(settings) || self.0.is_empty() || self.0.len() > MOST_NAMES {
            return ClaimedSlots::Whole;
        }
        let own =
            [settings.pool_size_constraint.as_ref(), Some(settings.slot_weight.expr()), reserve_exclusion(settings)];
        let read_by_own = own.into_iter().flatten().flat_map(Expr::references).map(|reference| reference.name);
        let names = self.0.iter().cloned().chain(ALWAYS_READ.map(Name::new)).chain(read_by_own);
        ClaimedSlots::Unpreemptable(names.collect())
    }
}

/// `NEGOTIATOR_RESERVE_EXCLUDE`, which reads dynamic slots too.
pub(super) fn reserve_exclusion(settings: &Settings) -> Option<&Expr> {
    settings.policies.reservations.as_ref()?.exclude.as_ref()
}

pub(super) fn only_rank_can_preempt(settings: &Settings) -> bool {
    let constant = settings.policy.preemption_requirements.as_ref().and_then(Expr::as_literal);
    settings.policy.consider_preemption && constant.is_some_and(|value| *value != Value::Boolean(true))
}
