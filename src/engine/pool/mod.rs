//! The types that all of the engine shares: what the pool's daemons say, and what is decided about it.

mod answers;
pub mod attributes;
mod claim;
mod conjuncts;
mod constraint;
mod cycle_pool;
mod decision;
mod ids;
mod ip_families;
mod packed;
mod references;
mod refusal;
mod request;
mod resources;
mod restriction;
mod slot;
mod stock_order;
pub(crate) mod stored_ad;
mod submitter;
mod turn_limits;
mod weight;

use std::sync::Arc;

pub use answers::{Match, Rejection};
pub use claim::{ClaimDigest, ClaimId, Claims, SentClaim};
pub(crate) use conjuncts::{Conjunct, conjuncts, sole_reference};
pub use constraint::passes;
pub use cycle_pool::{CyclePool, CycleSlot, DEFAULT_SUBPOOL};
pub use decision::{Decision, Matched, Outcome, Preempted};
pub(crate) use ids::id_type;
pub use ids::{GroupId, IdVec, RequestId, SlotId, SlotMap, SubmitterId, SubpoolId};
pub(crate) use ip_families::IpFamilies;
pub use packed::PackedAd;
pub(crate) use references::external_references;
pub use refusal::{ConsumptionFlaw, LimitUse, Refusal, Trimmed};
pub use request::{Autocluster, JobId, Request};
pub(crate) use resources::listed_resources;
pub use resources::{Device, Resource, Resources};
pub use restriction::{FailedJob, Reservation, RestrictionCategory, RestrictionKind, SlotRestriction, TimedRoom, Wait};
pub(crate) use slot::AdRevision;
pub use slot::{Slot, SlotKind, State, parent_name};
pub(crate) use stock_order::stock_sort;
pub use submitter::{Submitter, is_valid_name};
pub use turn_limits::{Limit, Maximum, TurnLimits};
pub use weight::slot_weight;
pub(crate) use weight::{charged_weight, stated_weight};

/// Why an ad cannot be used. It costs only that ad.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadAd {
    /// A required attribute is absent or of the wrong type.
    #[error("it has no usable {0}")]
    Missing(&'static str),
    /// Submitter names are keys in the accountant's file, where a blank ends a key.
    #[error("its Name is empty or holds white space")]
    InvalidName,
}

/// The pool as it was fetched, in the collector's order, which breaks ties between slots.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    /// Every fetched slot, claimed or not.
    pub slots: Vec<PoolSlot>,
    /// Every fetched submitter, with or without jobs.
    pub submitters: Vec<Submitter>,
}

/// A slot's public ad joined to its private one. Both are shared between cycles while they do not change.
#[derive(Debug, Clone)]
pub struct PoolSlot {
    /// The public ad.
    pub slot: Arc<Slot>,
    /// The private ad's claim ids; without them the slot is dropped when first chosen.
    pub claims: Option<Arc<Claims>>,
}
