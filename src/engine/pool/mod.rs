//! Typed views of what the pool's daemons say, and of what is said back to them.

mod allowance;
mod claim;
mod constraint;
mod hold;
mod maximum;
mod outcome;
mod packed;
mod references;
mod request;
mod slot;
mod stock_order;
mod submitter;

use std::sync::Arc;

pub use allowance::Allowance;
pub use claim::{ClaimId, Claims};
pub use constraint::passes;
pub use hold::{Hold, Reservation, Wait};
pub use maximum::Maximum;
pub use outcome::{Match, Rejection};
pub use packed::PackedAd;
pub use references::external_references;
pub use request::Request;
pub use slot::{IpFamilies, Slot, State, parent_name};
pub use stock_order::stock_sort;
pub use submitter::{Submitter, is_valid_name};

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

/// The pool at one moment, in the collector's order, which breaks ties between slots.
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
