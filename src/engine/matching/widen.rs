//! Giving a slot on the list attributes that were fetched late.

use std::sync::Arc;

use super::Matcher;
use crate::pool::{Slot, SlotId};

impl Matcher<'_> {
    /// `wide` is the slot with further attributes, none of which its own `Requirements` reads. It outdates all searches.
    pub fn widen(&mut self, id: SlotId, wide: &Arc<Slot>) {
        let Some(listed) = self.slots.get_mut(&id) else { return };
        for attribute in wide.ad().iter().skip(listed.slot.ad().len()) {
            if !listed.ad.contains(attribute.name()) {
                listed.ad.insert(attribute.clone());
            }
        }
        listed.slot = Arc::clone(wide);
        let section = self.sections.of_mut(listed.subpool);
        if section.index.listed_row_of(id).is_some() {
            section.outdate(id);
        }
    }
}
