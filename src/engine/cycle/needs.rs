//! How little of claimed slots' ads a cycle can do with.

use std::collections::BTreeSet;

use classad::{Ad, Expr, Name, Value};
use foldhash::HashSet;

use super::Settings;

/// Beyond this many names, a projection saves nothing.
const MOST_NAMES: usize = 300;
/// How long requests must then keep within that. Each name that a projection gains later costs a full fetch.
const PROBATION_SECONDS: u64 = 3600;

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
pub(super) struct ReadByJobs {
    names: HashSet<Name>,
    /// When they were last too many, and the count began again. `None` once the probation is over.
    overflowed_at: Option<i64>,
}

impl ReadByJobs {
    pub fn note(&mut self, request: &Ad) {
        let references = request.iter().filter(|attribute| !attribute.is_constant()).flat_map(|each| each.references());
        for reference in references {
            if self.names.len() <= MOST_NAMES && !self.names.contains(&reference.name) {
                self.names.insert(reference.name.clone());
            }
        }
    }

    pub fn end_cycle(&mut self, now: i64) {
        if self.names.len() > MOST_NAMES {
            *self = Self { names: HashSet::default(), overflowed_at: Some(now) };
        }
        self.overflowed_at.take_if(|then| then.abs_diff(now) >= PROBATION_SECONDS);
    }

    pub fn claimed_slots(&self, settings: &Settings) -> ClaimedSlots {
        if !settings.policy.consider_preemption && reserve_exclusion(settings).is_none() {
            return ClaimedSlots::Accounting;
        }
        if !only_rank_can_preempt(settings) || self.names.is_empty() || self.overflowed_at.is_some() {
            return ClaimedSlots::Whole;
        }
        let own =
            [settings.pool_size_constraint.as_ref(), Some(settings.slot_weight.expr()), reserve_exclusion(settings)];
        let read_by_own = own.into_iter().flatten().flat_map(Expr::references).map(|reference| reference.name);
        let names = self.names.iter().cloned().chain(ALWAYS_READ.map(Name::new)).chain(read_by_own);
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
