//! Small types that say which slot, submitter, group or request is meant.

use std::hash::BuildHasher;

use serde::{Deserialize, Serialize};

/// A vector that can be indexed only by the id type `I`.
pub type IdVec<I, T> = typed_index_collections::TiVec<I, T>;

/// Something for each of some slots. It iterates in the order of insertion, which is the collector's.
pub type SlotMap<T> = indexmap::IndexMap<SlotId, T, foldhash::fast::RandomState>;

/// Declares a type that numbers the items of an [`IdVec`].
macro_rules! id_type {
    ($(#[$comment:meta])* $visibility:vis $name:ident) => {
        $(#[$comment])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        $visibility struct $name(u32);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index as u32)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0 as usize
            }
        }
    };
}
pub(crate) use id_type;

id_type! {
    /// One of the submitter ads that take part in a cycle.
    pub SubmitterId
}

id_type! {
    /// One of the requests that a cycle tries, in the order in which they come up.
    pub RequestId
}

id_type! {
    /// An accounting group, in breadth-first order. It lasts until `GROUP_NAMES` changes.
    pub GroupId
}

id_type! {
    /// One of a cycle's subpools. Without `NEGOTIATOR_SUBPOOL` there is only the first.
    pub SubpoolId
}

impl SubpoolId {
    /// Every cycle has this one.
    pub const FIRST: Self = Self(0);
}

impl GroupId {
    /// The group `<none>`, which holds everybody who is in no other.
    pub const ROOT: Self = Self(0);
}

/// A slot. It is the same in every cycle for as long as the slot keeps its name and its startd its address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SlotId(u64);

impl SlotId {
    /// The id of the slot that the accountant calls `key`.
    pub(crate) fn of_key(key: &str) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(key))
    }

    /// This id, or another if `slots` has it already. Stock matches both of two ads with one name and address.
    pub(crate) fn unused_in<T>(mut self, slots: &SlotMap<T>) -> Self {
        while slots.contains_key(&self) {
            self.0 = self.0.wrapping_add(slots.len() as u64);
        }
        self
    }
}
