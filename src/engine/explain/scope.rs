//! The part of a cycle that was shared out as one: the pool, or a subpool.

use crate::cycle::{Record, RecordedTurn, Settings};
use crate::fairshare::{Accounts, Shares};
use crate::pool::{CycleSlot, Decision, IdVec, SubpoolId};

pub(super) struct Scope<'a> {
    /// `None` for the whole pool.
    pub subpool: Option<SubpoolId>,
    pub weight: f64,
    pub accounts: &'a Accounts,
    pub shares: &'a Shares,
    pub slots: Vec<&'a CycleSlot>,
    pub turns: Vec<&'a RecordedTurn>,
    pub matches: Vec<&'a Decision>,
}

impl<'a> Scope<'a> {
    pub fn of_pool(record: &'a Record) -> Self {
        Self {
            subpool: None,
            weight: record.weight,
            accounts: &record.accounts,
            shares: &record.shares,
            slots: record.pool.slots.values().collect(),
            turns: record.turns.iter().collect(),
            matches: record.decisions.iter().filter(|each| each.outcome.matched().is_some()).collect(),
        }
    }

    /// None unless `NEGOTIATOR_SUBPOOL` was set.
    pub fn of_subpools(record: &'a Record) -> IdVec<SubpoolId, Self> {
        let mut all: IdVec<SubpoolId, Self> = IdVec::new();
        if !record.has_subpools() {
            return all;
        }
        for (subpool, slots) in record.subpools.iter().zip(record.pool.by_subpool()) {
            all.push(Self {
                subpool: Some(all.next_key()),
                weight: subpool.weight,
                accounts: &subpool.accounts,
                shares: &subpool.shares,
                slots,
                turns: Vec::new(),
                matches: Vec::new(),
            });
        }
        for turn in &record.turns {
            all[turn.entitlement.subpool].turns.push(turn);
        }
        for decision in record.decisions.iter().filter(|each| each.outcome.matched().is_some()) {
            all[record.subpool_of(decision.request)].matches.push(decision);
        }
        all
    }
}

/// The knobs under which a decision was made.
pub(super) fn settings_of<'a>(record: &'a Record, decision: &Decision) -> &'a Settings {
    record.settings.of_subpool(&record.pool.subpools[record.subpool_of(decision.request)])
}
