//! A slot as it stands in one cycle.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use classad::{Ad, Attribute, Context, Expr, Name, Value};

use super::consumption::{self, ConsumptionPolicy};
use super::folded::SlotRequirements;
use super::{Environment, Mark};
use crate::pool::attributes::slot_ad;
use crate::pool::{ClaimId, Claims, CycleSlot, IpFamilies, Refusal, Slot, SubpoolId, id_type};

/// What the accounts say of a slot's occupant and its neighbours, such as `RemoteUserPrio`.
pub type AccountAttributes = Arc<[Attribute]>;

/// Stands in for an attribute that the index must treat as unknown. No context has this function.
pub(crate) static UNKNOWABLE: LazyLock<Expr> = LazyLock::new(|| Expr::call("unknowable", []));

id_type! {
    /// A slot's place in the slot list, which breaks ties. At first it follows the collector's order.
    pub(super) Position
}

/// Whether a slot is still on the list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Listing {
    At(Position),
    Matched,
    Pending,
    Withdrawn,
}

/// A slot on the cycle's list, with the negotiator's attributes and whatever earlier matches took from it.
#[derive(Debug)]
pub struct ListedSlot {
    pub(super) slot: Arc<Slot>,
    pub(super) subpool: SubpoolId,
    /// Before any match. It changes without the slot's ad if the slot moves to a subpool with another `SLOT_WEIGHT`.
    pub(super) fetched_weight: f64,
    pub(super) listing: Listing,
    pub(super) ad: Ad,
    /// The ad before the cycle's first match, once there has been one and the slot has stayed on the list.
    pub(super) ad_before_matches: Option<Box<Ad>>,
    /// The ad that was sent for a partitionable slot which left the list with that match.
    pub(super) sent_ad: Option<Box<Ad>>,
    pub(super) requirements: SlotRequirements,
    account_attributes: AccountAttributes,
    pub(super) occupant: Option<String>,
    pub(super) families: IpFamilies,
    /// The only schedd that may use this partitionable slot, because it has claimed it.
    pub(super) claimed_by: Option<String>,
    pub(super) consumption: Option<ConsumptionPolicy>,
    pub(super) claims: Option<Arc<Claims>>,
    pub(super) mark: Mark,
    claims_used: usize,
    has_warned: AtomicBool,
}

impl ListedSlot {
    /// Folds the `Requirements` of `ad`, and only then lets `inject` add attributes, so that those are not folded in.
    ///
    /// `inject` is told the occupant, and returns rather than adds what it takes from the accounts. `earlier` is the
    /// same slot in the last cycle, if nothing about it has changed.
    pub fn new(
        source: &CycleSlot,
        mut ad: Ad,
        earlier: Option<&Self>,
        cx: &Environment<'_>,
        inject: impl FnOnce(&mut Ad, Option<&str>) -> AccountAttributes,
    ) -> Self {
        let slot = &source.slot;
        let requirements = SlotRequirements::folded(&ad, earlier.map(|earlier| &earlier.requirements), cx);
        let occupant = slot.occupant().filter(|name| !name.is_empty());
        let account_attributes = inject(&mut ad, occupant.as_deref());
        ad.extend(account_attributes.iter().cloned());
        let partitionable = slot.is_partitionable().then_some(&ad);
        let families = || slot_ad::MY_ADDRESS.value(&ad, cx).as_str().map(IpFamilies::of).unwrap_or_default();
        let consumption = || partitionable.and_then(|ad| ConsumptionPolicy::of(ad, cx));
        Self {
            slot: Arc::clone(slot),
            subpool: source.subpool,
            fetched_weight: source.weight,
            // It is off the list until `Matcher::new` gives it a position.
            listing: Listing::Withdrawn,
            requirements,
            account_attributes,
            occupant,
            families: earlier.map_or_else(families, |earlier| earlier.families),
            claimed_by: partitionable.and_then(|ad| slot_ad::REMOTE_SCHEDD_NAME.string(ad, cx)),
            consumption: earlier.map_or_else(consumption, |earlier| earlier.consumption.clone()),
            claims: source.claims.clone(),
            mark: Mark::default(),
            claims_used: 0,
            has_warned: AtomicBool::new(false),
            ad_before_matches: None,
            sent_ad: None,
            ad,
        }
    }

    /// Has each test call `random()` anew. A cycle calls it once, as it folds the slot's `Requirements`.
    pub(crate) fn unfold_random(&mut self) {
        self.requirements.unfold_random();
    }

    /// The same slot with another ad, and without a policy's mark.
    pub(super) fn supposing(&self, ad: Ad) -> Self {
        Self {
            slot: Arc::clone(&self.slot),
            requirements: SlotRequirements::AsWritten(requirements_of(&ad)),
            account_attributes: Arc::clone(&self.account_attributes),
            occupant: self.occupant.clone(),
            claimed_by: self.claimed_by.clone(),
            consumption: self.consumption.clone(),
            claims: None,
            mark: Mark::default(),
            has_warned: AtomicBool::new(false),
            ad_before_matches: None,
            sent_ad: None,
            ad,
            ..*self
        }
    }

    /// The same slot as the index is to see it during an eviction, which changes these `resources`.
    pub(super) fn with_unknown<'n>(&self, resources: impl Iterator<Item = &'n Name>) -> Self {
        let mut ad = self.ad.clone();
        for name in resources {
            ad.set(name, UNKNOWABLE.clone());
        }
        // Whether an eviction has made enough room is decided on the job as it is, whatever the policy would give it.
        Self { consumption: None, ..self.supposing(ad) }
    }

    /// Its position, or why it is no longer on the list.
    pub(super) fn position(&self) -> Result<Position, Refusal> {
        match self.listing {
            Listing::At(position) => Ok(position),
            Listing::Matched => Err(Refusal::AlreadyMatched),
            Listing::Pending => Err(Refusal::Pending),
            Listing::Withdrawn => Err(Refusal::Withdrawn),
        }
    }

    /// Whether it is still on the list.
    pub fn is_listed(&self) -> bool {
        matches!(self.listing, Listing::At(_))
    }

    /// Whether it is still on the list, and nobody holds it.
    pub fn is_free(&self) -> bool {
        self.is_listed() && self.occupant.is_none()
    }

    /// Whether it was made from this very ad at this `weight`, and no match has changed it.
    pub(super) fn is_still(&self, slot: &Slot, weight: f64) -> bool {
        self.slot.revision() == slot.revision() && self.fetched_weight == weight && self.claims_used == 0
    }

    /// Whether all that was worked out from the [`Self::lasting_ad`] of `earlier`, which had the same ad in the last
    /// cycle, still holds.
    pub(super) fn keeps_results_of(&self, earlier: &Self) -> bool {
        self.account_attributes.iter().map(Attribute::name).eq(earlier.account_attributes.iter().map(Attribute::name))
            && self.requirements.is_same_as(&earlier.requirements)
    }

    /// The ad as the index sees it. The [`AccountAttributes`] are made unknown, so that results last beyond the cycle.
    pub(super) fn lasting_ad(&self) -> Cow<'_, Ad> {
        let mut ad = Cow::Borrowed(&self.ad);
        for attribute in self.account_attributes.iter() {
            ad.to_mut().set(attribute.name(), UNKNOWABLE.clone());
        }
        ad
    }

    /// Whether [`Self::lasting_ad`] hides this attribute.
    pub(super) fn changes_each_cycle(&self, name: &Name) -> bool {
        self.account_attributes.iter().any(|attribute| attribute.name() == name)
    }

    /// The slot as fetched.
    pub fn slot(&self) -> &Slot {
        &self.slot
    }

    /// The ad as it stands.
    pub fn ad(&self) -> &Ad {
        &self.ad
    }

    /// The ad that a schedd was sent, if this is a partitionable slot that left the list with that match.
    pub fn sent_ad(&self) -> Option<&Ad> {
        self.sent_ad.as_deref()
    }

    /// What the policies say of it.
    pub fn mark(&self) -> &Mark {
        &self.mark
    }

    /// Whether it has a consumption policy.
    pub fn has_consumption_policy(&self) -> bool {
        self.consumption.is_some()
    }

    /// Whether a match needs no claim id.
    pub(super) fn is_claimless(&self, cx: &dyn Context) -> bool {
        self.slot.is_offline() || slot_ad::WANT_CLAIMING.boolean(&self.ad, cx) == Some(false)
    }

    /// The claim id for the next match. It is of no use without the startd's address.
    pub(super) fn next_claim(&self) -> Option<&ClaimId> {
        self.slot.startd_address()?;
        self.claims.as_ref()?.nth(self.claims_used)
    }

    /// Whether a match could be sent, rather than the slot being withdrawn for want of a claim id.
    pub fn can_be_claimed(&self, cx: &dyn Context) -> bool {
        self.is_claimless(cx) || self.next_claim().is_some()
    }

    /// Stays on the list as `ad`, after a match.
    pub(super) fn reuse(&mut self, ad: Ad) {
        self.claims_used += 1;
        self.requirements = SlotRequirements::AsWritten(requirements_of(&ad));
        let before = std::mem::replace(&mut self.ad, ad);
        self.ad_before_matches.get_or_insert_with(|| Box::new(before));
    }

    /// Warns of a bad consumption policy once a cycle, where stock does so for every request.
    pub(super) fn warn_once(&self, refusal: &Refusal) {
        if let Refusal::BadConsumption(flaw) = refusal
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            consumption::warn_of(flaw, self.slot.name());
        }
    }
}

/// The `Requirements` of a slot or a job. Without any it matches nothing.
pub(super) fn requirements_of(ad: &Ad) -> Expr {
    slot_ad::REQUIREMENTS.expr(ad).cloned().unwrap_or_else(|| Value::Undefined.into())
}
