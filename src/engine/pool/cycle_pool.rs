//! The pool as one cycle finds it. Matches do not change this; they change the matcher's slot list.

use std::sync::Arc;

use super::{Claims, IdVec, Slot, SlotId, SlotMap, Submitter, SubmitterId, SubpoolId, Trimmed};

/// The subpool of the slots that `NEGOTIATOR_SUBPOOL` puts in no other.
pub const DEFAULT_SUBPOOL: &str = "default";

/// The slots and submitters of one cycle, by id.
#[derive(Debug, Clone, Default)]
pub struct CyclePool {
    /// Every fetched slot.
    pub slots: SlotMap<CycleSlot>,
    /// The submitters that take part, under the names by which they are charged.
    pub submitters: IdVec<SubmitterId, Submitter>,
    /// The names of the subpools. There is at least one.
    pub subpools: IdVec<SubpoolId, Arc<str>>,
}

/// A fetched slot, with what the cycle has worked out about it before the first turn.
#[derive(Debug, Clone)]
pub struct CycleSlot {
    /// Its public ad.
    pub slot: Arc<Slot>,
    /// Its claim ids.
    pub claims: Option<Arc<Claims>>,
    /// The subpool in which it is shared out.
    pub subpool: SubpoolId,
    /// The weight at which it is charged.
    pub weight: f64,
    /// Why it is not on the slot list, if it is not.
    pub trimmed: Option<Trimmed>,
    /// An earlier cycle has matched it, and it takes no further match until the pool shows what came of that.
    pub is_pending: bool,
}

impl CyclePool {
    /// The slot with this id, which must be one of this cycle's.
    pub fn slot(&self, id: SlotId) -> &Slot {
        &self.slots[&id].slot
    }

    /// The ids of all slots.
    pub fn slot_ids(&self) -> impl Iterator<Item = SlotId> + Clone {
        self.slots.keys().copied()
    }

    /// Each subpool's slots.
    pub fn by_subpool(&self) -> IdVec<SubpoolId, Vec<&CycleSlot>> {
        let mut slots: IdVec<SubpoolId, Vec<&CycleSlot>> = self.subpools.iter().map(|_| Vec::new()).collect();
        for each in self.slots.values() {
            slots[each.subpool].push(each);
        }
        slots
    }

    /// The slots that are not trimmed.
    pub fn listed(&self) -> impl Iterator<Item = (SlotId, &CycleSlot)> {
        self.slots.iter().filter(|(_, each)| each.trimmed.is_none()).map(|(id, each)| (*id, each))
    }
}
