//! What matching keeps from one cycle for the next, so that a slot which has not changed is not analysed again.

use classad::Context;

use super::index::Index;
use super::{LimitCounts, ListedSlot, Matcher, Settings};
use crate::pool::{CycleSlot, SlotId, SlotMap};

/// A finished cycle's slot list, and the index over it.
#[derive(Debug, Default)]
pub struct KeptIndex {
    slots: SlotMap<ListedSlot>,
    /// Each section's, with the settings that it was built under.
    indexes: Vec<(Settings, Index)>,
}

impl KeptIndex {
    /// The slot as it was listed then, unless its ad has changed since or a match changed it.
    pub fn unchanged(&self, id: SlotId, each: &CycleSlot) -> Option<&ListedSlot> {
        self.slots.get(&id).filter(|earlier| earlier.is_still(&each.slot, each.weight))
    }
}

impl Matcher<'_> {
    /// Takes over the rows and results that still hold. Call it before the first choice.
    pub fn resume(mut self, mut kept: KeptIndex, cx: &dyn Context) -> Self {
        let keeps_its_row = |id, listed: &ListedSlot| {
            let earlier = kept.slots.get(&id).filter(|earlier| earlier.is_still(&listed.slot, listed.fetched_weight));
            earlier.is_some_and(|earlier| listed.keeps_results_of(earlier))
        };
        let is_only_section = self.sections.all.len() == 1;
        for section in &mut self.sections.all {
            let same = kept.indexes.iter().position(|(earlier, _)| section.settings.keeps_index_of(earlier));
            section.index = same.map(|place| kept.indexes.swap_remove(place).1).unwrap_or_default();
            section.unindexed = if is_only_section {
                section.index.carry_over(self.slots.iter(), keeps_its_row, section.settings, cx)
            } else {
                let own = section.slots.iter().map(|id| (id, &self.slots[id]));
                section.index.carry_over(own, keeps_its_row, section.settings, cx)
            };
        }
        self
    }

    /// Ends the cycle. Gives the concurrency limits in use, and what the next cycle may build on.
    pub fn finish(self) -> (LimitCounts, KeptIndex) {
        let indexes = self.sections.all.into_iter().map(|section| (section.settings.clone(), section.index));
        (self.counts, KeptIndex { slots: self.slots, indexes: indexes.collect() })
    }
}
