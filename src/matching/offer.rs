//! A slot as it stands in one cycle.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use classad::{Ad, Context, Expr, Value};

use super::consumption::{ConsumptionPolicy, Shortfall};
use crate::pool::{ClaimId, Claims, IpFamilies, PoolSlot, Slot};

/// A slot on the cycle's list, with the negotiator's attributes and whatever earlier matches took from it.
#[derive(Debug)]
pub struct Offer {
    pub(super) slot: Arc<Slot>,
    pub(super) ad: Ad,
    /// Folded with the slot's own attributes until its first match, as in stock.
    pub(super) requirements: Expr,
    pub(super) occupant: Option<String>,
    pub(super) families: IpFamilies,
    /// The only schedd that may use this partitionable slot, because it has claimed it.
    pub(super) reserved_for: Option<String>,
    pub(super) consumption: Option<ConsumptionPolicy>,
    pub(super) claims: Option<Arc<Claims>>,
    claims_used: usize,
    warned: AtomicBool,
}

impl Offer {
    /// Folds the `Requirements` of `ad`, and only then lets `inject` add attributes: those stay late-bound.
    pub fn new(source: &PoolSlot, mut ad: Ad, cx: &dyn Context, inject: impl FnOnce(&mut Ad, Option<&str>)) -> Self {
        let slot = &source.slot;
        let requirements = classad::flatten(&requirements_of(&ad), &ad, cx);
        let occupant = slot.occupant().filter(|name| !name.is_empty());
        inject(&mut ad, occupant.as_deref());
        let partitionable = slot.is_partitionable().then_some(&ad);
        Self {
            slot: Arc::clone(slot),
            requirements,
            occupant,
            families: ad.string("MyAddress").map(|address| IpFamilies::of(&address)).unwrap_or_default(),
            reserved_for: partitionable.and_then(|ad| ad.string("RemoteScheddName")),
            consumption: partitionable.and_then(ConsumptionPolicy::of),
            claims: source.claims.clone(),
            claims_used: 0,
            warned: AtomicBool::new(false),
            ad,
        }
    }

    /// The slot as fetched.
    pub fn slot(&self) -> &Arc<Slot> {
        &self.slot
    }

    /// The ad as it stands.
    pub fn ad(&self) -> &Ad {
        &self.ad
    }

    /// Whether it has a consumption policy.
    pub fn has_consumption_policy(&self) -> bool {
        self.consumption.is_some()
    }

    /// Whether the slot's partitionable parent speaks for it when whole sets of dynamic slots are preempted.
    pub(super) fn is_rolled_up(&self) -> bool {
        ["DynamicSlot", "PslotRollupInformation"].iter().all(|name| self.ad.boolean(*name) == Some(true))
    }

    /// Whether a match needs no claim id.
    pub(super) fn is_claimless(&self) -> bool {
        self.slot.is_offline() || self.ad.boolean("WantClaiming") == Some(false)
    }

    /// The claim id for the next match.
    pub(super) fn next_claim(&self) -> Option<&ClaimId> {
        self.claims.as_ref()?.nth(self.claims_used)
    }

    /// Stays on the list as `ad`, after a match.
    pub(super) fn reuse(&mut self, ad: Ad) {
        self.claims_used += 1;
        self.requirements = requirements_of(&ad);
        self.ad = ad;
    }

    /// Warns of a bad consumption policy once a cycle, where stock does so for every request.
    pub(super) fn warn_once(&self, shortfall: &Shortfall) {
        if *shortfall != Shortfall::TooLittleLeft && !self.warned.swap(true, Ordering::Relaxed) {
            shortfall.warn(self.slot.name());
        }
    }
}

/// An ad's `Requirements`. Without one it matches nothing.
pub(super) fn requirements_of(ad: &Ad) -> Expr {
    ad.get("Requirements").map_or_else(|| Value::Undefined.into(), |attribute| attribute.expr().clone())
}

/// The weight charged for a slot: 1 unless weights are on and `SlotWeight` is a number that is not negative.
pub fn charged_weight(slot_weight: Option<f64>, use_weights: bool) -> f64 {
    slot_weight.filter(|weight| use_weights && *weight >= 0.0).unwrap_or(1.0)
}
