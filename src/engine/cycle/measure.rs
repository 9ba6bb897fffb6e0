//! What is measured over every fetched slot, before any is trimmed: weights, the pool's size, limits in use.

use classad::Context;

use super::{Settings, prepare};
use crate::fairshare::{Ledger, PoolSize};
use crate::matching::{LimitCounts, charged_weight};
use crate::pool::{PoolSlot, Slot};

/// The part of the pool that counts toward shares.
pub(super) struct Size {
    pub slots: usize,
    pub shares: PoolSize,
}

/// The pool's size and each slot's weight, as a cycle would find them.
pub fn size_and_weights(slots: &[PoolSlot], settings: &Settings, cx: &dyn Context) -> (PoolSize, Vec<f64>) {
    let weights = weights(slots, settings, cx);
    (pool(slots, &weights, settings, cx).shares, weights)
}

/// The weight that each slot is charged at.
pub(super) fn weights(slots: &[PoolSlot], settings: &Settings, cx: &dyn Context) -> Vec<f64> {
    let weight = |slot: &Slot| {
        let evaluated = || prepare::ad(slot, settings, cx).evaluate("SlotWeight", None, cx).as_number();
        slot.fixed_weight().filter(|_| !settings.force_slot_weight).or_else(evaluated)
    };
    slots.iter().map(|each| charged_weight(weight(&each.slot), settings.policy.use_slot_weights)).collect()
}

pub(super) fn pool(slots: &[PoolSlot], weights: &[f64], settings: &Settings, cx: &dyn Context) -> Size {
    let use_weights = settings.policy.use_slot_weights;
    let (mut count, mut total, mut least, mut cores) = (0, 0.0, f64::MAX, 0.0);
    for (PoolSlot { slot, .. }, weight) in slots.iter().zip(weights) {
        let weight = weight * slot.ghost_multiplier() as f64;
        least = least.min(weight);
        let counts = |constraint| classad::evaluate(constraint, &prepare::ad(slot, settings, cx), None, cx).as_bool();
        if settings.pool_size_constraint.as_ref().is_none_or(|constraint| counts(constraint) == Some(true)) {
            count += 1;
            total += weight;
            let splits = !use_weights && slot.is_partitionable();
            cores += if splits { slot.ad().integer("Cpus").unwrap_or(1) as f64 } else { 1.0 };
        }
    }
    let fetched = slots.len();
    match count {
        _ if settings.pool_size_constraint.is_none() => {}
        0 => tracing::warn!("WARNING: 0 out of {fetched} slots match NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT"),
        _ => tracing::info!(
            "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT constraint reduces slot count from {fetched} to {count}"
        ),
    }
    let (weight, group_total) = if use_weights { (total, total) } else { (count as f64, cores) };
    let (free_weight, least_free_weight) = free(slots, weights);
    let shares = PoolSize { weight, least_weight: least, group_total, free_weight, least_free_weight };
    Size { slots: count, shares }
}

/// The weight of the slots that are not claimed: in all, and the least above 0.
fn free(slots: &[PoolSlot], weights: &[f64]) -> (f64, f64) {
    let is_free = |slot: &Slot| slot.is_partitionable() || !slot.is_claimed();
    let free = slots.iter().zip(weights).filter(|(each, weight)| **weight > 0.0 && is_free(&each.slot));
    free.fold((0.0, f64::MAX), |(sum, least), (_, weight)| (sum + weight, weight.min(least)))
}

pub(super) fn limit_counts(slots: &[PoolSlot], ledger: &Ledger) -> LimitCounts {
    let mut counts = LimitCounts::default();
    slots.iter().flat_map(|each| each.slot.concurrency_limits()).for_each(|list| counts.add(&list));
    ledger.matched_limits().iter().for_each(|list| counts.add(list));
    counts
}
