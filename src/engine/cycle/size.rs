//! The pool's size, added up over every fetched slot, trimmed or not.

use classad::Context;

use super::{Settings, prepare};
use crate::fairshare::PoolSize;
use crate::pool::attributes::slot_ad;
use crate::pool::{CyclePool, CycleSlot, IdVec, Slot, SubpoolId};

/// The part of the pool that `NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT` lets count toward shares.
#[derive(Clone)]
pub(super) struct Size {
    pub slots: usize,
    pub shared: PoolSize,
}

/// Each subpool's size.
pub(super) fn of(pool: &CyclePool, settings: &Settings, cx: &dyn Context) -> IdVec<SubpoolId, Size> {
    let own_settings = settings.of_subpools(pool);
    let subpools = pool.by_subpool().into_iter().zip(&own_settings);
    let sizes: IdVec<SubpoolId, Size> = subpools.map(|(slots, settings)| of_slots(&slots, settings, cx)).collect();
    if own_settings.iter().any(|settings| settings.pool_size_constraint.is_some()) {
        log_constraint(sum(&sizes).slots, pool.slots.len());
    }
    sizes
}

/// The whole pool's.
pub(super) fn sum(sizes: &IdVec<SubpoolId, Size>) -> Size {
    let total = |amount: fn(&PoolSize) -> f64| sizes.iter().fold(0.0, |sum, size| sum + amount(&size.shared));
    let least =
        |amount: fn(&PoolSize) -> f64| sizes.iter().fold(f64::MAX, |least, size| amount(&size.shared).min(least));
    let shared = PoolSize {
        weight: total(|size| size.weight),
        least_weight: least(|size| size.least_weight),
        group_total: total(|size| size.group_total),
        free_weight: total(|size| size.free_weight),
        least_free_weight: least(|size| size.least_free_weight),
    };
    Size { slots: sizes.iter().map(|size| size.slots).sum(), shared }
}

fn of_slots(fetched: &[&CycleSlot], settings: &Settings, cx: &dyn Context) -> Size {
    let use_weights = settings.matching.use_slot_weights;
    let counts = |slot: &Slot| {
        let constraint = settings.pool_size_constraint.as_ref();
        constraint.is_none_or(|constraint| {
            classad::evaluate(constraint, &prepare::ad(slot, settings, cx), None, cx).as_bool() == Some(true)
        })
    };
    let mut slots = 0;
    let mut total_weight = 0.0;
    // Without weights, group quotas count a partitionable slot as its cores.
    let mut slots_for_groups = 0.0;
    // As in stock, no slot at all gives the greatest number.
    let mut least_weight = f64::MAX;
    let mut free_weight = 0.0;
    let mut least_free_weight = f64::MAX;
    for CycleSlot { slot, weight, .. } in fetched {
        if *weight > 0.0 && !slot.is_in_use() {
            free_weight += weight;
            least_free_weight = weight.min(least_free_weight);
        }
        let weight = weight * slot.ghost_multiplier() as f64;
        least_weight = least_weight.min(weight);
        if counts(slot) {
            slots += 1;
            total_weight += weight;
            let counts_cores = !use_weights && slot.is_partitionable();
            slots_for_groups +=
                if counts_cores { slot_ad::CPUS.integer(slot.ad(), cx).unwrap_or(1) as f64 } else { 1.0 };
        }
    }
    let shared = PoolSize {
        weight: if use_weights { total_weight } else { slots as f64 },
        least_weight,
        group_total: if use_weights { total_weight } else { slots_for_groups },
        free_weight,
        least_free_weight,
    };
    Size { slots, shared }
}

fn log_constraint(counted: usize, fetched: usize) {
    if counted == 0 {
        tracing::warn!("WARNING: 0 out of {fetched} slots match NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT");
    } else {
        tracing::info!("NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT constraint reduces slot count from {fetched} to {counted}");
    }
}
