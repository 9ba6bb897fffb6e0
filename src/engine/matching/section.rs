//! The slots that are ranked and preempted by the same knobs, with their index.
//!
//! Most pools are one section. A subpool that overrides one of those knobs needs another, since the index remembers what
//! the knobs give for each of its rows.

use classad::Context;

use super::evictable::Evictable;
use super::index::{Index, Query};
use super::{Environment, ListedSlot, Matcher, Settings};
use crate::pool::{IdVec, SlotId, SlotMap, SubpoolId, id_type};

id_type! {
    /// One of a matcher's sections.
    pub(super) SectionId
}

#[derive(Debug)]
pub(super) struct Section<'a> {
    pub settings: &'a Settings,
    /// The slots that were put on the list.
    pub slots: Vec<SlotId>,
    pub index: Index,
    /// The slots that the index has yet to see as they now stand.
    pub unindexed: Vec<SlotId>,
    /// An index of the partitionable slots from which jobs may evict, and those that it has yet to see as they now stand.
    pub evictable: Evictable,
    pub changed_parents: Vec<SlotId>,
}

#[derive(Debug)]
pub(super) struct Sections<'a> {
    pub all: IdVec<SectionId, Section<'a>>,
    /// A subpool beyond its end is in the first section, which has the pool's knobs.
    of_subpools: IdVec<SubpoolId, SectionId>,
}

impl<'a> Sections<'a> {
    pub fn new(pool: &'a Settings, subpools: &[&'a Settings], slots: &SlotMap<ListedSlot>) -> Self {
        let mut all: IdVec<SectionId, Section<'a>> = vec![Section::new(pool)].into();
        let mut section_for = |settings: &&'a Settings| {
            let is_alike =
                |each: &Section<'_>| std::ptr::eq(each.settings, *settings) || settings.keeps_index_of(each.settings);
            all.position(is_alike).unwrap_or_else(|| all.push_and_get_key(Section::new(settings)))
        };
        let of_subpools = subpools.iter().map(&mut section_for).collect();
        let mut sections = Self { all, of_subpools };
        for (id, listed) in slots {
            sections.of_mut(listed.subpool).slots.push(*id);
        }
        for section in &mut sections.all {
            section.unindexed.clone_from(&section.slots);
        }
        sections
    }

    pub fn id_of(&self, subpool: SubpoolId) -> SectionId {
        self.of_subpools.get(subpool).copied().unwrap_or(SectionId::from(0))
    }

    pub fn of(&self, subpool: SubpoolId) -> &Section<'a> {
        &self.all[self.id_of(subpool)]
    }

    pub fn of_mut(&mut self, subpool: SubpoolId) -> &mut Section<'a> {
        let id = self.id_of(subpool);
        &mut self.all[id]
    }

    /// That of one subpool, or else all.
    pub fn ids_for(&self, subpool: Option<SubpoolId>) -> impl ExactSizeIterator<Item = SectionId> + use<> {
        let only = subpool.map(|subpool| usize::from(self.id_of(subpool)));
        only.map_or(0..self.all.len(), |only| only..only + 1).map(SectionId::from)
    }
}

impl<'a> Section<'a> {
    fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            slots: Vec::new(),
            index: Index::default(),
            unindexed: Vec::new(),
            evictable: Evictable::default(),
            changed_parents: Vec::new(),
        }
    }

    /// The slot's ad has changed, so it needs a new row.
    pub fn outdate(&mut self, id: SlotId) {
        self.index.outdate(id);
        self.unindexed.push(id);
    }

    /// Gives a row to each slot on the list that has none. It outdates the searches under way.
    pub fn refresh_index(&mut self, slots: &SlotMap<ListedSlot>, cx: &dyn Context) {
        if self.unindexed.is_empty() {
            return;
        }
        // Outdated rows slow every search, so once there are many it pays to start again.
        let rows = self.index.row_count() + self.unindexed.len().min(self.slots.len());
        if rows > self.slots.len() * 3 / 2 + 256 {
            self.index = Index::default();
            self.unindexed.clone_from(&self.slots);
        }
        for id in std::mem::take(&mut self.unindexed) {
            let listed = &slots[&id];
            if self.index.listed_row_of(id).is_none()
                && let Ok(position) = Matcher::test_listing(listed, self.settings)
            {
                self.index.add(id, position, listed, self.settings, cx);
            }
        }
    }

    /// Opens the index for one request.
    pub fn ask<T>(
        &mut self,
        slots: &SlotMap<ListedSlot>,
        cx: &Environment<'_>,
        question: impl FnOnce(&mut Query<'_>) -> T,
    ) -> T {
        let lasting = cx.without_usage();
        let answer = question(&mut self.index.query(slots, &lasting));
        self.index.has_read_clock |= lasting.has_read_what_changes();
        answer
    }
}
