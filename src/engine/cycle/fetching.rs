//! Which attributes of claimed slots the next fetch needs. Most of a busy pool is such slots, so fewer is much faster.

use std::collections::BTreeSet;

use classad::{Ad, Expr, Name, Scope, Value};
use foldhash::HashSet;

use super::{Settings, significant};
use crate::pool::attributes::slot_ad;

/// Beyond this many names, a projection saves nothing.
const MOST_NAMES: usize = 300;
/// After too many names, whole ads are fetched for this long. Going back to a projection sooner would be slow,
/// since each name that it gains costs a full fetch.
const SECONDS_AFTER_OVERFLOW: u64 = 3600;

/// What `condor_submit` has nearly every job read. These are fetched before any job is seen.
const USUAL_NAMES: [&str; 8] =
    ["Arch", "CondorVersion", "Cpus", "Disk", "FileSystemDomain", "HasFileTransfer", "Memory", "OpSys"];

/// What must be fetched of claimed slots that are not partitionable.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClaimedSlots {
    /// Any of them may be matched.
    Whole,
    /// Preemption is not considered, so only what accounting reads.
    Accounting,
    /// No slot can be taken by priority. One that is [never outranked](crate::pool::Slot::is_never_outranked) cannot
    /// be taken at all, and decides only how a rejection is worded: accounting's attributes and these will do for it.
    Unpreemptable(BTreeSet<Name>),
}

/// The names that requests have referred to.
#[derive(Debug)]
pub(super) struct ReadByJobs {
    names: HashSet<Name>,
    /// In this cycle they have become too many, or a request has computed a name.
    has_overflowed: bool,
    /// When they were last too many, and the count began again. `None` once they have kept within bounds for long enough.
    overflowed_at: Option<i64>,
}

impl Default for ReadByJobs {
    fn default() -> Self {
        Self { names: USUAL_NAMES.into_iter().map(Name::new).collect(), has_overflowed: false, overflowed_at: None }
    }
}

impl ReadByJobs {
    /// Tells whether the request may read something of a slot that no earlier one did.
    pub fn note(&mut self, request: &Ad) -> bool {
        if self.has_overflowed {
            return false;
        }
        let known = self.names.len();
        for attribute in request.iter().filter(|attribute| !attribute.is_constant()) {
            self.has_overflowed |= attribute.expr().computes_names();
            for reference in attribute.references().iter().filter(|reference| reference.scope != Scope::My) {
                if self.names.len() <= MOST_NAMES && !self.names.contains(&reference.name) {
                    self.names.insert(reference.name.clone());
                }
            }
        }
        self.has_overflowed |= self.names.len() > MOST_NAMES;
        self.has_overflowed || self.names.len() > known
    }

    pub fn end_cycle(&mut self, now: i64) {
        if self.has_overflowed {
            *self = Self { overflowed_at: Some(now), ..Self::default() };
        }
        self.overflowed_at.take_if(|then| then.abs_diff(now) >= SECONDS_AFTER_OVERFLOW);
    }

    pub fn claimed_slots(&self, settings: &Settings) -> ClaimedSlots {
        let read_by_policies = settings.policies.reads().of_claimed_slots;
        if settings.with_overrides().all(|own| !own.matching.consider_preemption) && read_by_policies.is_empty() {
            return ClaimedSlots::Accounting;
        }
        if !only_rank_can_preempt(settings) || self.has_overflowed || self.overflowed_at.is_some() {
            return ClaimedSlots::Whole;
        }
        let mut names: BTreeSet<Name> = self.names.iter().cloned().collect();
        names.extend(slot_ad::FOR_PREEMPTION.iter().map(|attribute| attribute.name().clone()));
        for knob in settings.pool_size_constraint.iter().chain([settings.slot_weight.expr()]) {
            names.extend(knob.references().into_iter().map(|reference| reference.name));
        }
        names.extend(settings.read_for_subpools());
        names.extend(read_by_policies);
        names.extend(significant::decided_by_first_slot(settings));
        ClaimedSlots::Unpreemptable(names)
    }
}

/// Whether preemption is considered, but wherever it is, `PREEMPTION_REQUIREMENTS` is a constant other than true.
pub(super) fn only_rank_can_preempt(settings: &Settings) -> bool {
    let mut preempting =
        settings.with_overrides().map(|own| &own.matching).filter(|own| own.consider_preemption).peekable();
    let is_never_true =
        |requirements: &Expr| requirements.as_literal().is_some_and(|value| *value != Value::Boolean(true));
    preempting.peek().is_some() && preempting.all(|own| own.preemption_requirements.as_ref().is_some_and(is_never_true))
}
