//! What submitters and groups hold at the end of a cycle.
//!
//! As in stock, a match with a partitionable slot is charged for all of it, until the pool shows the claim. That charge
//! steers the cycle, but nobody holds it. Here such a match counts only for what its job takes.

use classad::{Ad, At};
use foldhash::HashMap;

use super::WholeSlotCharge;
use super::scope::{Scope, settings_of};
use crate::cycle::{Record, RecordedUsage, Settings};
use crate::fairshare::Accounts;
use crate::matching::{LiveUsage, has_consumption_policy};
use crate::pool::{GroupId, IdVec, RequestId, Resources, SlotId, slot_weight};

/// Sums of weights are not exact.
pub(super) const TOLERANCE: f64 = 1e-6;

/// What a slot with this ad would weigh.
pub(super) fn weight_under(settings: &Settings, mut ad: Ad, cx: &At) -> f64 {
    if settings.force_slot_weight || !ad.contains(settings.slot_weight.name()) {
        ad.insert(settings.slot_weight.clone());
    }
    slot_weight(&ad, settings.matching.use_slot_weights, cx)
}

/// Amounts are in slot weight.
pub(super) struct Holdings<'a> {
    record: &'a Record,
    accounts: &'a Accounts,
    charged: RecordedUsage<'a>,
    /// By submitter, what is charged and not held.
    excess: HashMap<&'a str, Excess>,
    of_groups: IdVec<GroupId, f64>,
    /// The request that got each partitionable slot which left the list with its match.
    pub matched_partitionable: HashMap<SlotId, RequestId>,
    /// The weight that is neither in use nor taken by a match.
    free: f64,
}

struct Excess {
    weight: f64,
    /// The first match that adds to it.
    example: WholeSlotCharge,
}

impl<'a> Holdings<'a> {
    pub fn of(record: &'a Record) -> Self {
        Self::within(record, &Scope::of_pool(record))
    }

    pub fn within(record: &'a Record, scope: &Scope<'a>) -> Self {
        let free = scope.slots.iter().filter(|each| !each.slot.is_in_use() && !each.is_pending);
        let mut holdings = Self {
            record,
            accounts: scope.accounts,
            charged: RecordedUsage::after(record, scope.accounts, &scope.turns),
            excess: HashMap::default(),
            of_groups: scope.shares.groups.iter().map(|group| group.held).collect(),
            matched_partitionable: HashMap::default(),
            free: free.map(|each| each.weight).sum(),
        };
        holdings.note_matches(scope);
        holdings.note_pending_matches(scope);
        holdings
    }

    fn note_matches(&mut self, scope: &Scope<'a>) {
        let record = self.record;
        let cx = &At(record.start);
        for decision in &scope.matches {
            let Some(matched) = decision.outcome.matched().filter(|matched| matched.was_free) else { continue };
            self.free -= matched.cost;
            let slot = record.pool.slot(matched.slot);
            if !slot.is_partitionable() || has_consumption_policy(slot.ad()) {
                continue;
            }
            self.matched_partitionable.insert(matched.slot, decision.request);
            let Some(job) = &record.requests[decision.request].ad else { continue };
            let dynamic = Resources::asked(&job.unpack(), slot.ad(), cx).in_ad_of(slot.ad());
            let taken = weight_under(settings_of(record, decision), dynamic, cx);
            let excess = matched.cost - taken * f64::from(matched.jobs.max(1));
            self.free += excess.max(0.0);
            self.add(record.name_of(record.submitter_of(decision.request)), excess, slot.name(), matched.cost);
        }
    }

    /// Earlier cycles' matches are charged likewise. What their jobs take is not remembered, so they count for nothing.
    fn note_pending_matches(&mut self, scope: &Scope<'a>) {
        let slots = scope.slots.iter();
        let Some(pending) = slots.clone().find(|each| each.is_pending && each.slot.is_partitionable()) else { return };
        let mut claimed: HashMap<&str, f64> = HashMap::default();
        for each in slots.filter(|each| each.slot.is_claimed()) {
            *claimed.entry(each.slot.charged_to().unwrap_or_default()).or_default() += each.weight;
        }
        for name in scope.accounts.names().filter(|name| name.contains('@')) {
            let excess = scope.accounts.usage(name) - claimed.get(name).unwrap_or(&0.0);
            self.add(name, excess, pending.slot.name(), excess);
        }
    }

    fn add(&mut self, submitter: &'a str, excess: f64, slot: &str, charged: f64) {
        if excess <= TOLERANCE {
            return;
        }
        let example = WholeSlotCharge { submitter: submitter.to_owned(), slot: slot.to_owned(), charged };
        self.excess.entry(submitter).or_insert(Excess { weight: 0.0, example }).weight += excess;
        if let Some(held) = self.of_groups.get_mut(self.accounts.settings().groups.group_of(submitter)) {
            *held = (*held - excess).max(0.0);
        }
    }

    pub fn of_user(&self, name: &str) -> f64 {
        (self.charged.of_user(name) - self.excess.get(name).map_or(0.0, |excess| excess.weight)).max(0.0)
    }

    /// Of its own submitters.
    pub fn of_group(&self, group: GroupId) -> f64 {
        self.of_groups.get(group).copied().unwrap_or(0.0)
    }

    /// A match that was charged for more than it takes, of one of these submitters.
    pub fn whole_slot_charge(&self, is_wanted: impl Fn(&str) -> bool) -> Option<WholeSlotCharge> {
        let wanted = self.excess.iter().filter(|(name, _)| is_wanted(name));
        wanted.min_by_key(|(name, _)| **name).map(|(_, excess)| excess.example.clone())
    }

    /// Whether the cycle had nothing left to give.
    pub fn is_pool_full(&self) -> bool {
        self.free <= TOLERANCE
    }
}
