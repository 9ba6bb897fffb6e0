//! From fetched ads to the submitters and the slot list that are negotiated.

use std::sync::{Arc, LazyLock};

use classad::{Ad, Attribute, Context};
use rayon::prelude::*;

use super::Settings;
use super::inject::{InjectFrom, SlotInjector};
use super::reevaluation::Reevaluated;
use super::subpools::{Membership, Warnings};
use crate::fairshare::{Accounts, PoolAccounts, PoolSize};
use crate::matching::{Environment, KeptIndex, LimitCounts, ListedSlot, Matcher};
use crate::policies::{self, Overbooking};
use crate::pool::attributes::{slot_ad, submitter_ad};
use crate::pool::{
    CyclePool, CycleSlot, IdVec, PoolSlot, Slot, SlotId, SlotMap, Snapshot, State, Submitter, SubmitterId, SubpoolId,
    Trimmed, charged_weight, slot_weight, stated_weight,
};

/// The fewest slots worth handing to another core.
const PARALLEL_SHARE: usize = 256;
/// Slots prepared at a time, so that the list is not held twice.
const BATCH: usize = 4096;

static NO_MATCHES_YET: LazyLock<Attribute> = LazyLock::new(|| Attribute::new(slot_ad::MACHINE_MATCH_COUNT.name(), 0));

/// Gives each slot and submitter its id, and each slot its weight. None is trimmed yet.
pub(super) fn pool(
    snapshot: &Snapshot,
    reevaluated: &mut Reevaluated,
    warnings: &mut Warnings,
    settings: &Settings,
    cx: &dyn Context,
) -> CyclePool {
    let fetched = reevaluated.substitute(&snapshot.slots, settings, cx);
    let membership = Membership::of(&fetched, settings.subpools.as_deref(), cx);
    if let Some(subpools) = &settings.subpools {
        warnings.give(&membership, subpools);
    }
    CyclePool {
        submitters: submitters(&snapshot.submitters, settings, cx),
        ..slots(&fetched, membership, settings, cx)
    }
}

/// The pool's size and each slot's weight, as a cycle would find them.
pub fn measure(fetched: &[PoolSlot], settings: &Settings, cx: &dyn Context) -> (PoolSize, Vec<f64>) {
    let pool = slots(fetched, Membership::of(fetched, settings.subpools.as_deref(), cx), settings, cx);
    let size = super::size::sum(&super::size::of(&pool, settings, cx)).shared;
    (size, pool.slots.values().map(|each| each.weight).collect())
}

/// The timed reservations that would lack seats on these slots even if those were empty.
pub fn overbookings(fetched: &[PoolSlot], settings: &Settings, cx: &dyn Context) -> Vec<Overbooking> {
    let Some(timed) = &settings.policies.timed else { return Vec::new() };
    policies::overbookings(timed, &slots(fetched, Membership::of(fetched, None, cx), settings, cx), cx)
}

/// A pool without submitters.
fn slots(fetched: &[PoolSlot], membership: Membership, settings: &Settings, cx: &dyn Context) -> CyclePool {
    let slots = SlotMap::with_capacity_and_hasher(fetched.len(), Default::default());
    let mut pool = CyclePool { slots, submitters: IdVec::new(), subpools: membership.names };
    let own_settings = settings.of_subpools(&pool);
    for (PoolSlot { slot, claims }, subpool) in fetched.iter().zip(membership.of_slots) {
        let settings = own_settings[subpool];
        let use_weights = settings.matching.use_slot_weights;
        let weight = match slot.fixed_weight() {
            Some(fixed) if !settings.force_slot_weight => charged_weight(Some(fixed), use_weights),
            _ => slot_weight(&ad(slot, settings, cx), use_weights, cx),
        };
        let claims = claims.clone();
        let prepared = CycleSlot { slot: Arc::clone(slot), claims, subpool, weight, trimmed: None, is_pending: false };
        pool.slots.insert(slot.id().unused_in(&pool.slots), prepared);
    }
    pool
}

/// The submitters that take part, under the names by which they are charged.
fn submitters(fetched: &[Submitter], settings: &Settings, cx: &dyn Context) -> IdVec<SubmitterId, Submitter> {
    let mut taking_part = IdVec::new();
    for submitter in fetched {
        if submitter_ad::SKIP_MATCHMAKING.is_true(&submitter.ad, cx) {
            tracing::info!("Skipping submitter {} for this negotiation cycle (SkipMatchmaking=true)", submitter.name);
        } else if submitter.idle_jobs.saturating_add(submitter.running_jobs) > 0 {
            let mut submitter = submitter.clone();
            if let Some(prefix) = group_prefix(&submitter.name, settings) {
                submitter.name = format!("{prefix}.{}", submitter.name);
            }
            taking_part.push(submitter);
        }
    }
    taking_part
}

/// What the user map `GROUP_PREFIX` gives for the domain of a submitter's name.
fn group_prefix(name: &str, settings: &Settings) -> Option<String> {
    let (_, domain) = name.rsplit_once('@')?;
    let prefix = settings.expressions.user_maps.get("group_prefix")?.lookup(domain)?;
    (!prefix.contains(char::is_whitespace)).then_some(prefix)
}

/// A slot's ad with what the negotiator changes in every one.
pub(super) fn ad(slot: &Slot, settings: &Settings, cx: &dyn Context) -> Ad {
    let mut ad = slot.ad().clone();
    if let Some(replacement) = slot_ad::NEGOTIATOR_REQUIREMENTS.expr(slot.ad()) {
        if let Some(original) = slot_ad::REQUIREMENTS.expr(slot.ad()) {
            slot_ad::SAVED_REQUIREMENTS.set(&mut ad, original);
        }
        slot_ad::REQUIREMENTS.set(&mut ad, replacement);
    }
    ad.insert(NO_MATCHES_YET.clone());
    ad.remove(slot_ad::OFFLINE_MATCHES.name());
    let has_weight = || slot.fixed_weight().is_some() || stated_weight(&ad, cx).is_some();
    if settings.force_slot_weight || !has_weight() {
        ad.insert(settings.slot_weight.clone());
    }
    ad
}

/// Notes which slots stay off the slot list, and why.
pub(super) fn trim(pool: &mut CyclePool, settings: &Settings, own_ad: &Ad, cx: &dyn Context) {
    let own_settings = settings.of_subpools(pool);
    let threshold = settings.shutdown_threshold.as_ref().map(|seconds| classad::evaluate(seconds, own_ad, None, cx));
    let threshold = threshold.and_then(|seconds| seconds.as_number()).map_or(0, |seconds| seconds as i64);
    let mut retiring = 0;
    for CycleSlot { slot, subpool, trimmed, .. } in pool.slots.values_mut() {
        let settings = own_settings[*subpool];
        let may_preempt = settings.matching.consider_preemption;
        *trimmed = if !may_preempt && slot.is_in_use() {
            Some(Trimmed::InUse)
        } else if may_preempt && !settings.early_preemption && is_retiring(slot, cx) {
            retiring += 1;
            Some(Trimmed::Retiring)
        } else if threshold > 0 && shuts_down_within(threshold, slot.ad(), cx) {
            Some(Trimmed::ShuttingDown)
        } else if is_kept_by_its_schedd(slot, settings, cx) {
            Some(Trimmed::KeptBySchedd)
        } else {
            None
        };
    }
    if retiring > 0 {
        tracing::info!("Trimmed out {retiring} startd ads due to NEGOTIATOR_CONSIDER_EARLY_PREEMPTION=False");
    }
}

fn is_retiring(slot: &Slot, cx: &dyn Context) -> bool {
    let left = slot_ad::RETIREMENT_TIME_REMAINING.number(slot.ad(), cx).map_or(0, |left| left as i64);
    if left > 0 {
        let user = || slot_ad::REMOTE_USER.string(slot.ad(), cx).unwrap_or_default();
        tracing::debug!("Trimming {}, because {} still has {left}s of retirement time.", slot.name(), user());
    }
    left > 0
}

/// As in stock, only `CurrentTime` is moved forward, not `time()`. `DaemonShutdown` is read only if
/// `DaemonShutdownFast` is neither true nor false.
fn shuts_down_within(seconds: i64, slot: &Ad, cx: &dyn Context) -> bool {
    let mut later = slot.clone();
    later.set("CurrentTime", slot_ad::MY_CURRENT_TIME.integer(slot, cx).unwrap_or(cx.now()).saturating_add(seconds));
    let fast = slot_ad::DAEMON_SHUTDOWN_FAST.boolean(&later, cx);
    fast.or_else(|| slot_ad::DAEMON_SHUTDOWN.boolean(&later, cx)) == Some(true)
}

fn is_kept_by_its_schedd(slot: &Slot, settings: &Settings, cx: &dyn Context) -> bool {
    let refuses_matches = || slot_ad::WANT_MATCHING.boolean(slot.ad(), cx) == Some(false);
    let has_own_manager = || slot_ad::WORKING_CM.string(slot.ad(), cx).is_some_and(|manager| !manager.is_empty());
    slot.is_partitionable()
        && slot.state() == State::Claimed
        && (refuses_matches() || !settings.match_working_cm_slots && has_own_manager())
}

/// The slots that are not trimmed, ready for matching. Without idle jobs that work is spared, and the list is empty.
pub(super) fn slot_list(
    pool: &CyclePool,
    accounts: &PoolAccounts,
    settings: &Settings,
    now: i64,
    kept: &KeptIndex,
) -> SlotMap<ListedSlot> {
    if pool.submitters.iter().all(|submitter| submitter.idle_jobs == 0) {
        return SlotMap::default();
    }
    for_matching(pool, &pool.subpools.keys().map(|id| accounts.of(id)).collect(), settings, now, kept)
}

/// The slots that are not trimmed, ready for matching. `accounts` has each subpool's.
pub(super) fn for_matching(
    pool: &CyclePool,
    accounts: &IdVec<SubpoolId, &Accounts>,
    settings: &Settings,
    now: i64,
    kept: &KeptIndex,
) -> SlotMap<ListedSlot> {
    let slots: Vec<(SlotId, &CycleSlot)> = pool.listed().collect();
    let own_settings = settings.of_subpools(pool);
    let contexts: IdVec<SubpoolId, Environment<'_>> =
        accounts.iter().map(|own| Environment::new(now, &settings.expressions, Some(*own))).collect();
    let prepare = |injector: &mut SlotInjector, (id, each): (SlotId, &CycleSlot)| {
        let subpool = each.subpool;
        let cx = &contexts[subpool];
        let source = InjectFrom { subpool, accounts: accounts[subpool], settings: own_settings[subpool], cx };
        let inject = |ad: &mut Ad, occupant: Option<&str>| injector.inject(ad, occupant, &source);
        (id, ListedSlot::new(each, ad(&each.slot, source.settings, cx), kept.unchanged(id, each), cx, inject))
    };
    let mut listed = SlotMap::with_capacity_and_hasher(slots.len(), Default::default());
    for batch in slots.chunks(BATCH) {
        let prepared = batch.par_iter().copied().with_min_len(PARALLEL_SHARE).map_init(SlotInjector::default, prepare);
        listed.extend(prepared.collect::<Vec<_>>());
    }
    listed
}

/// A matcher for these `slots` of the pool, under each subpool's settings.
pub(super) fn matcher<'a>(
    pool: &CyclePool,
    settings: &'a Settings,
    slots: SlotMap<ListedSlot>,
    counts: LimitCounts,
    cx: &dyn Context,
) -> Matcher<'a> {
    let own: Vec<_> = settings.of_subpools(pool).iter().map(|own| &own.matching).collect();
    Matcher::with_subpools(&settings.matching, &own, slots, counts, cx)
}

/// The concurrency limits in use before the first match. Trimmed slots count too, and the `pending` matches' lists.
pub(super) fn limit_counts(pool: &CyclePool, accounts: &Accounts, pending: &[String]) -> LimitCounts {
    let mut counts = LimitCounts::default();
    for list in pool.slots.values().flat_map(|each| each.slot.concurrency_limits()) {
        counts.add(&list);
    }
    for list in accounts.matched_concurrency_limits().iter().chain(pending) {
        counts.add(list);
    }
    counts
}
