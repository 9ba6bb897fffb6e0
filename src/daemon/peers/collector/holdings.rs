//! What one fetch leaves for the next.

use std::sync::Arc;

use classad::{Ad, Interner};
use foldhash::{HashMap, HashSet};

use super::header::Header;
use super::query::Selection;
use super::record::{Complaint, Record};
use super::scope::SlotCounts;
use engine::cycle::WidenedSlot;
use engine::pool::Slot;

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

    /// Takes an ad of [`Selection::more_of_claimed`]. A line that does not parse is left out.
    pub fn widen(&mut self, lines: &[&[u8]], selection: &Selection) -> Option<WidenedSlot> {
        let record = self.records.get_mut(Header::read(lines).name)?;
        let more: Vec<_> = lines.iter().filter_map(|line| self.interner.attribute(line).ok()).collect();
        let address = more.iter().find(|attribute| attribute.name().as_str().eq_ignore_ascii_case("StartdIpAddr"));
        let is_meant = |slot: &Slot| slot.ad().get("StartdIpAddr") == address && selection.cuts_down(slot);
        let held = record.ads.iter_mut().flatten().find(|held| is_meant(&held.slot))?;
        let narrow = held.slot.ad();
        let mut added = more.iter().filter(|attribute| !narrow.contains(attribute.name())).peekable();
        added.peek()?;
        let wide = Arc::new(Slot::new(narrow.iter().chain(added).cloned().collect::<Ad>()).ok()?);
        Some(WidenedSlot { narrow: std::mem::replace(&mut held.slot, Arc::clone(&wide)), wide })
    }

    /// Whether over one slot in a hundred has no private ad, as is the way with `condor_advertise`.
    pub fn often_lack_claims(&self, selection: &Selection) -> bool {
        let lacking = self.records.values().filter(|record| record.stamp.is_some() && record.lacks_claims(selection));
        lacking.count() > self.records.len() / 100
    }
}
