//! Claim ids. They hold session keys, so nothing here can print one.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use classad::{Ad, Value};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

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

    pub(crate) fn digest(&self) -> ClaimDigest {
        ClaimDigest::of(&self.0)
    }
}

/// Tells one claim from another, and gives away neither its key nor its session id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClaimDigest(u64);

impl ClaimDigest {
    /// Of a claim id or a `PublicClaimId`, which differ only after their last `#`.
    pub(crate) fn of(id: &[u8]) -> Self {
        let public = &id[..id.iter().rposition(|byte| *byte == b'#').unwrap_or(id.len())];
        let hash = Sha256::digest(public);
        Self(u64::from_be_bytes(std::array::from_fn(|index| hash[index])))
    }
}

/// What must be remembered of a claim id that has been sent, until the pool shows the claim.
#[derive(Debug, Clone)]
pub struct SentClaim {
    pub digest: ClaimDigest,
    /// What a consumption policy has taken for it, by resource.
    pub taken: BTreeMap<String, f64>,
}

impl fmt::Debug for ClaimId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ClaimId(..)")
    }
}

/// What a slot's private ad offers.
#[derive(Debug, Clone, Default)]
pub struct Claims {
    ids: Vec<ClaimId>,
    children: Vec<ClaimId>,
    unlimited: bool,
    /// Of `ids`, sorted. Only a slot with a pending match needs them.
    digests: OnceLock<Box<[ClaimDigest]>>,
}

impl PartialEq for Claims {
    fn eq(&self, other: &Self) -> bool {
        self.ids == other.ids && self.children == other.children && self.unlimited == other.unlimited
    }
}

impl Claims {
    /// `children` runs parallel to the public ad's `Child...` lists.
    pub fn new(mut ids: Vec<ClaimId>, children: Vec<ClaimId>) -> Self {
        ids.sort_unstable();
        ids.dedup();
        Self { ids, children, ..Self::default() }
    }

    /// Placeholder claims that never run out, for a simulation: files hold no claim ids.
    pub fn unlimited(children: Vec<ClaimId>) -> Self {
        Self { ids: vec![ClaimId::new("unlimited")], children, unlimited: true, ..Self::default() }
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

    /// Whether the id of this claim is among those for new matches.
    pub(crate) fn lists(&self, claim: ClaimDigest) -> bool {
        let sorted =
            || std::collections::BTreeSet::from_iter(self.ids.iter().map(ClaimId::digest)).into_iter().collect();
        self.digests.get_or_init(sorted).binary_search(&claim).is_ok()
    }

    /// The same without some ids.
    pub(crate) fn without(&self, is_sent: impl Fn(ClaimDigest) -> bool) -> Self {
        Self::new(self.ids.iter().filter(|id| !is_sent(id.digest())).cloned().collect(), self.children.clone())
    }

    /// The ids of a partitionable slot's dynamic slots.
    pub fn children(&self) -> &[ClaimId] {
        &self.children
    }
}
