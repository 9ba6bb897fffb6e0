//! Slot weight: what a slot costs a submitter's share.

use classad::{Ad, Context};

use super::attributes::slot_ad;

/// The weight that is charged for a slot with this ad.
pub fn slot_weight(slot: &Ad, use_slot_weights: bool, cx: &dyn Context) -> f64 {
    charged_weight(stated_weight(slot, cx), use_slot_weights)
}

/// The slot's own `SlotWeight`, if that is a number.
pub fn stated_weight(slot: &Ad, cx: &dyn Context) -> Option<f64> {
    slot_ad::SLOT_WEIGHT.number(slot, cx)
}

/// The stated weight if `NEGOTIATOR_USE_SLOT_WEIGHTS` is on and it is finite and not negative; otherwise 1.
pub fn charged_weight(stated: Option<f64>, use_slot_weights: bool) -> f64 {
    stated.filter(|weight| use_slot_weights && weight.is_finite() && *weight >= 0.0).unwrap_or(1.0)
}
