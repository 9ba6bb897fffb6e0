//! Sharing out each subpool by itself, in one cycle. See `docs/subpools.md`.
//!
//! There is one slot list and one count of concurrency limits. Fair share runs once for each subpool, on accounts of its
//! own, while the matcher looks only at that subpool's slots. The schedds are asked once for all subpools (`requests`).

mod membership;
mod requests;
mod settings;

use std::sync::Arc;

use classad::Context;
use foldhash::HashMap;

pub(super) use membership::Warnings;
pub use membership::{MOST_SUBPOOLS, Membership};
pub(super) use requests::{Offer, RequestLists};
pub use settings::SubpoolSettings;

use super::matchmaker::{CycleMatchmaker, Work};
use super::size::Size;
use super::{RecordedSubpool, Settings};
use crate::fairshare::{self, Accountant, Accounting, PendingCharge, PoolAccounts, Shares, Statistics, SubpoolSlots};
use crate::pool::{CyclePool, IdVec, SlotId, SubpoolId};

/// The most times that a subpool is shared out in a cycle. In the last pass no request is withheld.
const PASSES: usize = 3;

/// Rebuilds everybody's usage, in the pool and in each subpool.
pub(super) fn open_accounts(
    accountant: &mut Accountant,
    pool: &CyclePool,
    sizes: &IdVec<SubpoolId, Size>,
    pending: &[PendingCharge],
    settings: &Settings,
    now: i64,
) -> PoolAccounts {
    let submitters = &pool.submitters.raw;
    if settings.subpools.is_none() {
        let slots = pool.slots.values().map(|each| (&*each.slot, each.weight));
        return PoolAccounts::undivided(accountant.begin_cycle(now, slots, pending, submitters));
    }
    let own_settings = settings.of_subpools(pool);
    let shared_weight = |subpool: SubpoolId, weight: f64| match own_settings[subpool].fairshare.subpool.accounting {
        Accounting::Shared => weight,
        Accounting::Separate => 0.0,
    };
    let mut own_pending: IdVec<SubpoolId, Vec<&PendingCharge>> = pool.subpools.iter().map(|_| Vec::new()).collect();
    let mut shared_pending = Vec::new();
    for charge in pending {
        let Some(subpool) = pool.slots.get(&charge.slot).map(|each| each.subpool) else { continue };
        own_pending[subpool].push(charge);
        shared_pending.push(PendingCharge { weight: shared_weight(subpool, charge.weight), ..charge.clone() });
    }
    let slots = pool.slots.values().map(|each| (&*each.slot, shared_weight(each.subpool, each.weight)));
    let whole = accountant.begin_cycle(now, slots, &shared_pending, submitters);

    let own_slots = pool.by_subpool();
    let subpools = pool.subpools.iter_enumerated().map(|(id, name)| SubpoolSlots {
        id,
        name,
        settings: &own_settings[id].fairshare,
        slots: &own_slots[id],
        pending: &own_pending[id],
    });
    let sizes = sizes.iter().map(|size| size.shared).collect();
    PoolAccounts::divided(whole, accountant, &subpools.collect::<Vec<_>>(), &sizes, submitters)
}

/// The order in which subpools are served, which must not depend on their names.
///
/// The one that has gone longest without a match comes first. So subpools take turns at what they compete for: a
/// concurrency limit, a ceiling, or jobs that fit several.
#[derive(Debug, Default)]
pub(super) struct Rotation {
    /// By name in lower case, when each last had a match: a greater number is later.
    last_matches: HashMap<String, u64>,
    count: u64,
}

impl Rotation {
    fn order(&mut self, pool: &CyclePool, sizes: &IdVec<SubpoolId, Size>) -> Vec<SubpoolId> {
        let keys: IdVec<SubpoolId, String> = pool.subpools.iter().map(|name| name.to_ascii_lowercase()).collect();
        let last: IdVec<SubpoolId, Option<u64>> = keys.iter().map(|key| self.last_matches.get(key).copied()).collect();
        self.last_matches = keys.into_iter().zip(&last).filter_map(|(key, last)| Some((key, (*last)?))).collect();
        // Ids are digests of the slots' own names.
        let mut any_slot: IdVec<SubpoolId, Option<SlotId>> = pool.subpools.iter().map(|_| None).collect();
        for (id, each) in &pool.slots {
            any_slot[each.subpool] = any_slot[each.subpool].max(Some(*id));
        }
        let mut order: Vec<SubpoolId> = pool.subpools.keys().collect();
        order.sort_by(|a, b| {
            let more_free = sizes[*b].shared.free_weight.total_cmp(&sizes[*a].shared.free_weight);
            last[*a].cmp(&last[*b]).then(more_free).then(any_slot[*a].cmp(&any_slot[*b]))
        });
        order
    }

    fn note_match(&mut self, name: &str) {
        self.count += 1;
        self.last_matches.insert(name.to_ascii_lowercase(), self.count);
    }
}

/// What came of sharing out.
pub(super) struct SharedOut {
    pub subpools: IdVec<SubpoolId, RecordedSubpool>,
    /// Their sum.
    pub shares: Shares,
}

/// Runs all of a cycle's negotiation.
pub(super) fn share_out(
    pool: &CyclePool,
    sizes: &IdVec<SubpoolId, Size>,
    accounts: &mut PoolAccounts,
    rotation: &mut Rotation,
    cx: &dyn Context,
    matchmaker: &mut CycleMatchmaker<'_, '_>,
) -> SharedOut {
    let submitters = &pool.submitters;
    let mut before: IdVec<SubpoolId, _> = pool.subpools.iter().map(|_| None).collect();
    let mut shares: IdVec<SubpoolId, Shares> = pool.subpools.iter().map(|_| Shares::default()).collect();
    let mut of_earlier_passes = Statistics::default();
    let is_divided = pool.subpools.len() > 1;
    let mut order = if is_divided { rotation.order(pool, sizes) } else { vec![SubpoolId::FIRST] };
    let heaviest = order.iter().copied().max_by(|a, b| sizes[*a].shared.weight.total_cmp(&sizes[*b].shared.weight));
    let mut sizes = sizes.clone();
    for &id in &order {
        matchmaker.with_open_seats(id, |matchmaker| {
            let size = &mut sizes[id].shared;
            let taken = accounts.share_in(id, |accounts| {
                before[id].get_or_insert_with(|| Arc::new(accounts.clone()));
                fairshare::give_seats(size, submitters, accounts, cx, matchmaker)
            });
            size.free_weight = (size.free_weight - taken).max(0.0);
        });
    }
    if is_divided {
        matchmaker.gather_requests();
    }
    for pass in 1..=PASSES {
        for id in std::mem::take(&mut order) {
            let offer = Offer { subpool: id, may_withhold: pass < PASSES };
            let work = matchmaker.serve(offer, Some(id) == heaviest, &|name| accounts.is_below_floor(name));
            if work == Work::Later {
                order.push(id);
                continue;
            }
            // Its quotas are worked out all the same, but of a hundred subpools only those with requests fill the log.
            let _silence = (work == Work::NoRequests).then(super::log::silence);
            let size = &mut sizes[id].shared;
            if is_divided {
                super::log::subpool(&pool.subpools[id], size, work == Work::Provisional);
            }
            let matches_before = matchmaker.matches();
            of_earlier_passes.add(&shares[id].statistics);
            shares[id] = accounts.share_in(id, |accounts| {
                before[id].get_or_insert_with(|| Arc::new(accounts.clone()));
                fairshare::share_out(size, submitters, accounts, cx, matchmaker)
            });
            size.free_weight = (size.free_weight - shares[id].free_weight_taken).max(0.0);
            if is_divided && matchmaker.matches() > matches_before {
                rotation.note_match(&pool.subpools[id]);
            }
            if matchmaker.end_subpool() {
                order.push(id);
            }
        }
        matchmaker.sort_by_preference(&mut order);
    }
    matchmaker.answer_requests();
    let mut sum = accounts.sum_of(&shares);
    sum.statistics.add(&of_earlier_passes);
    let recorded = shares.into_iter_enumerated().filter_map(|(id, shares)| {
        let name = Arc::clone(&pool.subpools[id]);
        Some(RecordedSubpool { name, weight: sizes[id].shared.weight, accounts: before[id].take()?, shares })
    });
    SharedOut { subpools: recorded.collect(), shares: sum }
}
