//! What one fetch leaves for the next.

use std::sync::Arc;

use classad::Interner;
use foldhash::{HashMap, HashSet};

use super::query::Selection;
use super::record::{Complaint, Record};
use super::scope::SlotCounts;

/// The text of a `Name`.
pub(super) type Key = Arc<[u8]>;

#[derive(Default)]
pub(super) struct Holdings {
    pub records: HashMap<Key, Record>,
    /// The names in the collector's order, once for each ad.
    pub order: Vec<Key>,
    pub interner: Interner,
    /// Records replaced or dropped since the interner was last swept.
    pub turnover: usize,
    /// About submitters and private ads, which are not kept.
    pub complaints: HashSet<Complaint>,
}

impl Holdings {
    pub fn counts(&self) -> SlotCounts {
        let mut counts = SlotCounts { slots: self.records.len(), ..SlotCounts::default() };
        for record in self.records.values() {
            for held in record.slots() {
                counts.most_attributes = counts.most_attributes.max(held.slot.ad().len());
            }
            match record.stamp {
                None => counts.without_stamp += 1,
                Some(stamp) if !stamp.has_updates_total() => counts.without_updates_total += 1,
                Some(_) => {}
            }
        }
        counts
    }

    /// Whether over one slot in a hundred has no private ad, as is the way with `condor_advertise`.
    pub fn often_lack_claims(&self, selection: &Selection) -> bool {
        let lacking = self.records.values().filter(|record| record.stamp.is_some() && record.lacks_claims(selection));
        lacking.count() > self.records.len() / 100
    }
}
