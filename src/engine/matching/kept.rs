//! What matching keeps from one cycle for the next, so that a slot which has not changed is not analysed again.

use classad::Context;

use super::index::Index;
use super::{LimitCounts, ListedSlot, Matcher};
use crate::pool::{Slot, SlotId, SlotMap};

/// A finished cycle's slot list, and the index over it.
#[derive(Debug, Default)]
pub struct KeptIndex {
    slots: SlotMap<ListedSlot>,
    index: Index,
}

impl KeptIndex {
    /// The slot as it was listed then, unless its ad has changed since or a match changed it.
    pub fn unchanged(&self, id: SlotId, slot: &Slot) -> Option<&ListedSlot> {
        self.slots.get(&id).filter(|earlier| earlier.slot.revision() == slot.revision() && earlier.is_untouched())
    }
}

impl Matcher<'_> {
    /// Takes over the rows and results that still hold. Call it before the first choice.
    pub fn resume(mut self, mut kept: KeptIndex, cx: &dyn Context) -> Self {
        self.index = std::mem::take(&mut kept.index);
        let keeps_its_row = |id, listed: &ListedSlot| {
            kept.unchanged(id, &listed.slot).is_some_and(|earlier| listed.keeps_results_of(earlier))
        };
        self.unindexed = self.index.carry_over(&self.slots, keeps_its_row, self.settings, cx);
        self
    }

    /// Ends the cycle. Gives the concurrency limits in use, and what the next cycle may build on.
    pub fn finish(self) -> (LimitCounts, KeptIndex) {
        (self.counts, KeptIndex { slots: self.slots, index: self.index })
    }
}
