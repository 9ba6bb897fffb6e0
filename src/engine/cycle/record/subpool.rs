//! One subpool's part of a cycle.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{DecisionId, Record, RecordedMark, RecordedRequest, RecordedTurn, TurnId};
use crate::cycle::Settings;
use crate::fairshare::{Accounting, Accounts, Entitlement, Shares};
use crate::pool::{CyclePool, CycleSlot, Decision, IdVec, JobId, RequestId, SlotId, SlotMap, SubpoolId};

/// How one subpool was shared out.
#[derive(Debug, Clone)]
pub struct RecordedSubpool {
    /// As its slots spell it.
    pub name: Arc<str>,
    /// The weight of its slots that count toward shares.
    pub weight: f64,
    /// Before its first match. Only its own slots count in them.
    pub accounts: Arc<Accounts>,
    /// What fair share came to.
    pub shares: Shares,
}

/// The jobs that a submitter's schedd offered last in a cycle.
#[derive(Debug, Clone, Default)]
pub struct Offered {
    /// How many they are.
    pub jobs: i64,
    /// How many of them got a match.
    pub matched: i64,
    /// The first that was tried and got none.
    pub first_refused: Option<JobId>,
    /// The subpools in which those that got none may have had a slot, or else those in which any had.
    pub subpools: BTreeSet<SubpoolId>,
}

impl RecordedSubpool {
    pub(super) fn without_shares(&self) -> Self {
        Self { name: Arc::clone(&self.name), accounts: Arc::clone(&self.accounts), shares: Shares::default(), ..*self }
    }
}

impl Record {
    /// Whether `NEGOTIATOR_SUBPOOL` was set.
    pub fn has_subpools(&self) -> bool {
        self.settings.subpools.is_some()
    }

    /// The name of a slot's subpool, if the pool has subpools.
    pub fn subpool_name_of(&self, slot: SlotId) -> Option<String> {
        let each = self.pool.slots.get(&slot).filter(|_| self.has_subpools())?;
        Some(self.pool.subpools[each.subpool].to_string())
    }

    /// What each name is charged at the end in the subpools with separate accounts, which the accountant's records lack.
    pub fn charged_separately(&self) -> BTreeMap<&str, f64> {
        let is_separate = |each: &RecordedSubpool| each.accounts.settings().subpool.accounting == Accounting::Separate;
        let mut sums: BTreeMap<&str, f64> = BTreeMap::new();
        for accounts in self.subpools.iter().filter(|each| is_separate(each)).map(|each| &each.accounts) {
            for name in accounts.names() {
                *sums.entry(name).or_default() += accounts.usage(name);
            }
        }
        for turn in self.turns.iter().filter(|turn| is_separate(&self.subpools[turn.entitlement.subpool])) {
            *sums.entry(self.name_of(turn.submitter())).or_default() += turn.spent;
        }
        sums
    }

    /// The cycle as a negotiator for that subpool alone would have recorded it: its slots, turns, knobs and accounts.
    pub fn of_subpool(&self, id: SubpoolId) -> Cow<'_, Self> {
        if !self.has_subpools() {
            return Cow::Borrowed(self);
        }
        let subpool = &self.subpools[id];
        let own = self.pool.slots.iter().filter(|(_, each)| each.subpool == id);
        let slots: SlotMap<_> =
            own.map(|(id, each)| (*id, CycleSlot { subpool: SubpoolId::FIRST, ..each.clone() })).collect();
        let settings = Settings {
            fairshare: subpool.accounts.settings().clone(),
            subpools: None,
            ..self.settings.of_subpool(&subpool.name).clone()
        };
        let mut part = Self {
            settings: Arc::new(settings),
            pool: CyclePool {
                slots,
                submitters: self.pool.submitters.clone(),
                subpools: vec![Arc::clone(&subpool.name)].into(),
            },
            weight: subpool.weight,
            accounts: Arc::clone(&subpool.accounts),
            significant: self.significant.clone(),
            turns: IdVec::new(),
            requests: IdVec::new(),
            decisions: IdVec::new(),
            shares: subpool.shares.clone(),
            subpools: vec![subpool.clone()].into(),
            offered: self.offered.clone(),
            left_since_ads: self.left_since_ads.clone(),
            restrictions: self.restrictions.clone(),
            reservations: self.reservations.clone(),
            plan_notes: Arc::clone(&self.plan_notes),
            is_of_one_subpool: true,
            marks: Vec::new(),
            counts: self.counts.clone(),
            fetched: self.fetched.clone(),
            run_times: Arc::clone(&self.run_times),
            ..*self
        };
        part.copy_decisions(self, id);
        Cow::Owned(part)
    }

    /// The ids in the whole cycle of the decisions that [`Self::of_subpool`] has, in their order there.
    fn decisions_in(&self, id: SubpoolId) -> IdVec<DecisionId, DecisionId> {
        self.decisions.keys().filter(|each| self.subpool_of(self.decisions[*each].request) == id).collect()
    }

    fn copy_decisions(&mut self, whole: &Self, id: SubpoolId) {
        let decisions = whole.decisions_in(id);
        let renumbered = |old: DecisionId| DecisionId::from(decisions.raw.partition_point(|each| *each < old));
        let mut turns: IdVec<TurnId, Option<TurnId>> = IdVec::new();
        for turn in &whole.turns {
            turns.push((turn.entitlement.subpool == id).then(|| {
                let entitlement = Entitlement { subpool: SubpoolId::FIRST, ..turn.entitlement.clone() };
                let next_decision = renumbered(turn.next_decision);
                self.turns.push_and_get_key(RecordedTurn { entitlement, next_decision, ..turn.clone() })
            }));
        }
        let mut requests: IdVec<RequestId, Option<RequestId>> = IdVec::new();
        for request in &whole.requests {
            let copy = |turn| self.requests.push_and_get_key(RecordedRequest { turn, ..request.clone() });
            requests.push(turns[request.turn].map(copy));
        }
        for decision in decisions.iter().map(|each| &whole.decisions[*each]) {
            self.decisions.extend(requests[decision.request].map(|request| Decision { request, ..decision.clone() }));
        }
        let marks = whole.marks.iter().filter(|mark| self.pool.slots.contains_key(&mark.slot));
        self.marks = marks.map(|mark| RecordedMark { from: renumbered(mark.from), ..mark.clone() }).collect();

        // Concurrency limits hold across subpools, so the matches that others made first count as in use.
        let last_turn = whole.turns.iter().rfind(|turn| turn.entitlement.subpool == id);
        let end = last_turn.map_or(whole.decisions.next_key(), |turn| turn.next_decision);
        for decision in whole.decisions[..end].iter().filter(|decision| requests[decision.request].is_none()) {
            if let Some(limits) = decision.outcome.matched().and_then(|matched| matched.concurrency_limits.as_deref()) {
                self.counts.add(limits);
            }
        }
    }
}
