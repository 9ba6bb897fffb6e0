//! Slots as a collector serves them to the negotiator, with stand-ins for the claim ids that an image does not hold.

use std::sync::Arc;

use classad::{Ad, At, Expr, Name, Value};
use engine::cycle::{self, ClaimedSlots, Negotiator};
use engine::pool::{ClaimId, Claims, PoolSlot, Slot, State, attributes, passes};

use super::schedd::autocluster::project;
use crate::config::peers::has_brief_dynamic_slots;
use crate::config::{Config, ConfigError};

/// For ads that name no address.
pub const NO_ADDRESS: &str = "<127.0.0.1:0>";

/// Any more claim ids than this are as good as no limit.
const MOST_CLAIMS: i64 = 10_000;

/// The slots that are not `Absent`, each with an address.
pub fn present(slots: Vec<Arc<Slot>>) -> impl Iterator<Item = Arc<Slot>> {
    slots.into_iter().filter(|slot| slot.ad().boolean("Absent") != Some(true)).map(with_address)
}

fn with_address(slot: Arc<Slot>) -> Arc<Slot> {
    let missing: Vec<&str> =
        ["StartdIpAddr", "MyAddress"].into_iter().filter(|name| !slot.ad().contains(*name)).collect();
    if missing.is_empty() {
        return slot;
    }
    let mut ad = slot.ad().clone();
    let address = ad.string("StartdIpAddr").or_else(|| ad.string("MyAddress")).unwrap_or_else(|| NO_ADDRESS.into());
    for name in missing {
        ad.set(name, address.as_str());
    }
    Slot::new(ad).map_or(slot, Arc::new)
}

/// What the negotiator's query makes of slot ads.
pub struct Collector {
    constraint: Option<Expr>,
    /// What is fetched of claimed slots, if not all.
    projection: Option<Projection>,
}

#[derive(Clone)]
struct Projection {
    of_dynamic_slots: Vec<Name>,
    of_other_slots: Vec<Name>,
}

impl Projection {
    /// `None` if the slot is fetched whole.
    fn apply(&self, slot: &Slot) -> Option<Slot> {
        if slot.state() != State::Claimed || slot.is_partitionable() {
            return None;
        }
        let is_dynamic = slot.ad().boolean("DynamicSlot") == Some(true);
        Slot::new(project(slot.ad(), if is_dynamic { &self.of_dynamic_slots } else { &self.of_other_slots })).ok()
    }
}

impl Collector {
    pub fn new(config: &Config, settings: &cycle::Settings) -> Result<Self, ConfigError> {
        let accounting_only = Negotiator::default().claimed_slots(settings) == ClaimedSlots::Accounting;
        let projection = accounting_only.then(|| {
            let mut of_other_slots: Vec<Name> = attributes::of_claimed_slot().map(Name::new).collect();
            of_other_slots.extend(settings.read_for_subpools());
            let of_dynamic_slots = if has_brief_dynamic_slots(config) {
                attributes::of_claimed_dynamic_slot().map(Name::new).collect()
            } else {
                of_other_slots.clone()
            };
            Projection { of_dynamic_slots, of_other_slots }
        });
        Ok(Self { constraint: config.expression("NEGOTIATOR_SLOT_CONSTRAINT")?, projection })
    }

    /// A function that cuts a slot down to what [`present`] and [`Self::fetch`] read of it.
    pub fn shortener(&self) -> impl Fn(Slot) -> Slot + use<> {
        let mut projection = self.projection.clone();
        if let Some(Projection { of_dynamic_slots, of_other_slots }) = &mut projection {
            let constrained = self.constraint.iter().flat_map(Expr::references).map(|reference| reference.name);
            let more: Vec<Name> = ["Absent", "DynamicSlot", "MyAddress", "MyCurrentTime"]
                .map(Name::new)
                .into_iter()
                .chain(constrained)
                .collect();
            of_dynamic_slots.extend_from_slice(&more);
            of_other_slots.extend(more);
        }
        move |slot| projection.as_ref().and_then(|projection| projection.apply(&slot)).unwrap_or(slot)
    }

    /// From now on nothing is left out of claimed slots' ads.
    pub fn serve_whole_slots(&mut self) {
        self.projection = None;
    }

    /// `None` if the slot fails the constraint.
    pub fn fetch(&self, slot: Arc<Slot>, now: i64) -> Option<PoolSlot> {
        self.passes_constraint(slot.ad(), now).then(|| self.serve(slot, now))
    }

    pub fn passes_constraint(&self, ad: &Ad, now: i64) -> bool {
        passes(ad, self.constraint.as_ref(), &At(now))
    }

    /// The slot as the negotiator gets it.
    pub fn serve(&self, mut slot: Arc<Slot>, now: i64) -> PoolSlot {
        let claims = Some(Arc::new(claims(&slot, now)));
        if let Some(projected) = self.projection.as_ref().and_then(|projection| projection.apply(&slot)) {
            slot = Arc::new(projected);
        }
        PoolSlot { slot, claims }
    }
}

/// The name of the dynamic slot that a match preempts, given the claim id that the match has for it.
pub fn preempted_slot(claim: &ClaimId) -> String {
    String::from_utf8_lossy(claim.expose()).into_owned()
}

/// A dynamic slot's stand-in is its name, so that a match can tell which ones it preempts.
fn claims(slot: &Slot, now: i64) -> Claims {
    let ad = slot.ad();
    let children = match ad.evaluate("ChildName", None, &At(now)) {
        Value::List(names) => names.iter().map(|name| ClaimId::new(name.as_str().unwrap_or_default())).collect(),
        _ => Vec::new(),
    };
    let count = match ad.integer("SnapshotClaimCount") {
        Some(count) => Some(count),
        None if !slot.is_partitionable() => Some(1),
        None if ad.contains("ConsumptionCpus") => ad.integer("NumClaims"),
        None => None,
    };
    match count {
        Some(count) if count <= MOST_CLAIMS => {
            Claims::new((0..count).map(|number| ClaimId::new(number.to_string())).collect(), children)
        }
        _ => Claims::unlimited(children),
    }
}
