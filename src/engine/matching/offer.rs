//! A slot as it stands in one cycle.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use classad::{Ad, Attribute, Expr, Name, Value};

use super::consumption::{ConsumptionPolicy, Shortfall};
use super::{Environment, Mark};
use crate::pool::{ClaimId, Claims, IpFamilies, PoolSlot, Slot};

/// What the accounts say of a slot's occupant and its neighbours, as attributes.
pub type Standing = Arc<[Attribute]>;

/// An expression whose value the index never claims to know.
pub(super) static UNKNOWABLE: LazyLock<Expr> = LazyLock::new(|| Expr::call("random", []));

/// A slot on the cycle's list, with the negotiator's attributes and whatever earlier matches took from it.
#[derive(Debug)]
pub struct Offer {
    pub(super) slot: Arc<Slot>,
    pub(super) ad: Ad,
    /// The ad before the cycle's first match, once there has been one.
    pub(super) opening_ad: Option<Ad>,
    /// Folded with the slot's own attributes until its first match, as in stock.
    pub(super) requirements: Expr,
    /// Folding would give the same in any cycle.
    fold_lasts: bool,
    /// The injected attributes that change from cycle to cycle.
    standing: Standing,
    pub(super) occupant: Option<String>,
    pub(super) families: IpFamilies,
    /// The only schedd that may use this partitionable slot, because it has claimed it.
    pub(super) claimed_by: Option<String>,
    pub(super) consumption: Option<ConsumptionPolicy>,
    pub(super) claims: Option<Arc<Claims>>,
    pub(super) mark: Mark,
    claims_used: usize,
    warned: AtomicBool,
}

impl Offer {
    /// Folds the `Requirements` of `ad`, and only then lets `inject` add attributes: those stay late-bound.
    ///
    /// `inject` is told the occupant, and returns rather than adds what it takes from the accounts. `earlier` is the
    /// offer made from the same slot and settings in the last cycle, if there was one.
    pub fn new(
        source: &PoolSlot,
        mut ad: Ad,
        earlier: Option<&Self>,
        cx: &Environment<'_>,
        inject: impl FnOnce(&mut Ad, Option<&str>) -> Standing,
    ) -> Self {
        let (slot, earlier, cx) = (&source.slot, earlier.filter(|earlier| earlier.is_untouched()), cx.afresh());
        let requirements = match earlier {
            Some(earlier) if earlier.fold_lasts => earlier.requirements.clone(),
            _ => classad::flatten(&requirements_of(&ad), &ad, &cx),
        };
        let occupant = slot.occupant().filter(|name| !name.is_empty());
        let standing = inject(&mut ad, occupant.as_deref());
        ad.extend(standing.iter().cloned());
        let partitionable = slot.is_partitionable().then_some(&ad);
        let families = || ad.string("MyAddress").map(|address| IpFamilies::of(&address)).unwrap_or_default();
        let consumption = || partitionable.and_then(ConsumptionPolicy::of);
        Self {
            slot: Arc::clone(slot),
            // Keeping the earlier tree where it is the same makes the next comparison free.
            requirements: earlier
                .map(|it| &it.requirements)
                .filter(|it| it.is_identical(&requirements))
                .map_or(requirements, Expr::clone),
            fold_lasts: !cx.has_read_what_changes(),
            standing,
            occupant,
            families: earlier.map_or_else(families, |earlier| earlier.families),
            claimed_by: partitionable.and_then(|ad| ad.string("RemoteScheddName")),
            consumption: earlier.map_or_else(consumption, |earlier| earlier.consumption.clone()),
            claims: source.claims.clone(),
            mark: Mark::default(),
            claims_used: 0,
            warned: AtomicBool::new(false),
            opening_ad: None,
            ad,
        }
    }

    /// The same slot, unmarked and with another ad. It warns of nothing.
    pub(super) fn supposing(&self, ad: Ad) -> Self {
        Self {
            slot: Arc::clone(&self.slot),
            requirements: requirements_of(&ad),
            standing: Arc::clone(&self.standing),
            occupant: self.occupant.clone(),
            claimed_by: self.claimed_by.clone(),
            consumption: self.consumption.clone(),
            claims: None,
            mark: Mark::default(),
            warned: AtomicBool::new(true),
            opening_ad: None,
            ad,
            ..*self
        }
    }

    fn is_untouched(&self) -> bool {
        self.claims_used == 0
    }

    /// Whether all that was worked out from the [`Self::lasting_ad`] of `earlier`, the same slot's offer in the last
    /// cycle, holds for this one.
    pub(super) fn continues(&self, earlier: &Self) -> bool {
        earlier.is_untouched()
            && self.standing.iter().map(Attribute::name).eq(earlier.standing.iter().map(Attribute::name))
            && self.requirements.is_identical(&earlier.requirements)
    }

    /// The ad with what changes from cycle to cycle made unknown.
    pub(super) fn lasting_ad(&self) -> Cow<'_, Ad> {
        let mut ad = Cow::Borrowed(&self.ad);
        self.standing.iter().for_each(|attribute| ad.to_mut().set(attribute.name(), UNKNOWABLE.clone()));
        ad
    }

    /// Whether [`Self::lasting_ad`] hides this attribute.
    pub(super) fn changes(&self, name: &Name) -> bool {
        self.standing.iter().any(|attribute| attribute.name() == name)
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
        let before = std::mem::replace(&mut self.ad, ad);
        self.opening_ad.get_or_insert(before);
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

/// The weight charged for a slot: 1 unless weights are on and `SlotWeight` is finite and not negative.
pub fn charged_weight(slot_weight: Option<f64>, use_weights: bool) -> f64 {
    slot_weight.filter(|weight| use_weights && weight.is_finite() && *weight >= 0.0).unwrap_or(1.0)
}
