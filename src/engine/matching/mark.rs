//! How policies steer matching: by a mark on a slot.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::pool::SlotRestriction;

/// How soon a slot could start a job. It counts before every rank, and greater is preferred.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    /// Its machine has failed to wake this many times in a row.
    Unreliable(Reverse<u8>),
    /// Its machine would have to be woken.
    Asleep,
    /// Its machine is being woken anyway.
    Waking,
    /// It is awake, or no policy cares.
    #[default]
    Ready,
}

/// The default leaves a slot as stock has it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mark {
    /// Where it stands among the candidates.
    pub readiness: Readiness,
    /// Why it is no candidate at all.
    pub restriction: Option<Arc<SlotRestriction>>,
}

impl Mark {
    /// Two policies' marks on one slot, as one.
    pub fn and(self, other: &Self) -> Self {
        Self {
            readiness: self.readiness.min(other.readiness),
            restriction: self.restriction.max(other.restriction.clone()),
        }
    }
}
