//! Claim ids. They hold session keys, so nothing here can print one.

use std::fmt;
use std::sync::Arc;

use classad::{Ad, Value};

use super::attributes::{TIMELESS, private_ad};

/// The secret with which a schedd claims a slot.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClaimId(Arc<[u8]>);

impl ClaimId {
    /// Wraps the id's text.
    pub fn new(secret: impl AsRef<[u8]>) -> Self {
        Self(secret.as_ref().into())
    }

    /// The id's text, for the wire and nothing else.
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for ClaimId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ClaimId(..)")
    }
}

/// What a slot's private ad offers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Claims {
    ids: Vec<ClaimId>,
    children: Vec<ClaimId>,
    unlimited: bool,
}

impl Claims {
    /// `children` runs parallel to the public ad's `Child...` lists.
    pub fn new(mut ids: Vec<ClaimId>, children: Vec<ClaimId>) -> Self {
        ids.sort_unstable();
        ids.dedup();
        Self { ids, children, unlimited: false }
    }

    /// Placeholder claims that never run out, for a simulation: files hold no claim ids.
    pub fn unlimited(children: Vec<ClaimId>) -> Self {
        Self { ids: vec![ClaimId::new("unlimited")], children, unlimited: true }
    }

    /// Reads `ClaimIdList`, else `ClaimId`, else `Capability`; and `ChildClaimIds`.
    pub fn from_private_ad(ad: &Ad) -> Self {
        let cx = &TIMELESS;
        let ids = match private_ad::CLAIM_ID_LIST.string(ad, cx) {
            Some(list) => list.split_ascii_whitespace().map(ClaimId::new).collect(),
            None => {
                let only = private_ad::CLAIM_ID.string(ad, cx).or_else(|| private_ad::CAPABILITY.string(ad, cx));
                Vec::from_iter(only.map(ClaimId::new))
            }
        };
        let children = private_ad::CHILD_CLAIM_IDS.list(ad, cx);
        Self::new(ids, children.iter().filter_map(Value::as_str).map(ClaimId::new).collect())
    }

    /// The id for a cycle's `n`th match of this slot, from 0. The bytewise smallest goes first, as in stock.
    pub fn nth(&self, n: usize) -> Option<&ClaimId> {
        self.ids.get(if self.unlimited { 0 } else { n })
    }

    /// The ids of a partitionable slot's dynamic slots.
    pub fn children(&self) -> &[ClaimId] {
        &self.children
    }
}
