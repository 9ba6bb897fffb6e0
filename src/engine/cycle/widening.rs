//! Fetching more of the claimed slots during a cycle, when a request reads an attribute that they were fetched without.

use std::sync::Arc;

use foldhash::HashMap;

use super::fetching::ReadByJobs;
use super::{ClaimedSlots, Schedds, Settings};
use crate::matching::Matcher;
use crate::pool::{CyclePool, Request, Slot, SlotMap};

/// Each is a pass over the claimed slots for the collector. The last in a cycle asks for all attributes.
const MOST_WIDENINGS: usize = 16;

/// Where a cycle's snapshot came from.
pub trait SlotSource {
    /// Gives the slots that had less than is now `needed`. `None` if it cannot be had; the cause has been logged.
    fn widen(&mut self, needed: &ClaimedSlots) -> Option<Vec<WidenedSlot>>;
}

/// A slot of the snapshot, and the same with more attributes.
#[derive(Debug)]
pub struct WidenedSlot {
    /// As it was.
    pub narrow: Arc<Slot>,
    /// With all that it had, and more.
    pub wide: Arc<Slot>,
}

pub(super) struct Widening<'a> {
    source: Option<&'a mut dyn SlotSource>,
    read_by_jobs: &'a mut ReadByJobs,
    fetched: ClaimedSlots,
    /// Some slot on the list can be tested against a request although nothing can preempt it.
    concerns_a_slot: bool,
    /// A request has read a name that none had before.
    is_due: bool,
    count: usize,
    widened: SlotMap<Arc<Slot>>,
}

impl<'a> Widening<'a> {
    /// With a `source`, the pool was fetched for [`ReadByJobs::claimed_slots`]. Without, it has all that jobs may read.
    pub fn new(
        source: Option<&'a mut dyn SlotSource>,
        read_by_jobs: &'a mut ReadByJobs,
        pool: &CyclePool,
        settings: &Settings,
    ) -> Self {
        let fetched = match read_by_jobs.claimed_slots(settings) {
            ClaimedSlots::Unpreemptable(_) if source.is_none() => ClaimedSlots::Whole,
            fetched => fetched,
        };
        let evicts_through_parents = settings.with_overrides().all(|own| own.matching.pslot_preemption);
        let is_tested = |slot: &Slot| !(evicts_through_parents && slot.is_rolled_up());
        let concerns_a_slot = super::fetching::only_rank_can_preempt(settings)
            && pool.listed().any(|(_, each)| each.slot.is_never_outranked() && is_tested(&each.slot));
        Self { source, read_by_jobs, fetched, concerns_a_slot, is_due: false, count: 0, widened: SlotMap::default() }
    }

    pub fn note_request(&mut self, request: &Request) {
        let is_new = self.concerns_a_slot && self.read_by_jobs.note(&request.ad);
        self.is_due |= is_new && self.source.is_some() && self.fetched != ClaimedSlots::Whole;
    }

    pub fn is_due(&self) -> bool {
        self.is_due
    }

    /// Gives the matcher's slots what the requests so far read, and those that the schedds have sent ahead.
    pub fn widen(
        &mut self,
        matcher: &mut Matcher<'_>,
        schedds: &mut dyn Schedds,
        pool: &CyclePool,
        settings: &Settings,
    ) {
        self.is_due = false;
        schedds.visit_prefetched(&mut |request| _ = self.read_by_jobs.note(&request.ad));
        self.count += 1;
        let needed =
            if self.count < MOST_WIDENINGS { self.read_by_jobs.claimed_slots(settings) } else { ClaimedSlots::Whole };
        let Some(slots) = self.source.as_mut().and_then(|source| source.widen(&needed)) else {
            self.source = None;
            return;
        };
        self.fetched = needed;
        let by_revision: HashMap<_, _> = slots.iter().map(|slot| (slot.narrow.revision(), &slot.wide)).collect();
        for (id, each) in &pool.slots {
            let narrow = self.widened.get(id).unwrap_or(&each.slot);
            if let Some(&wide) = by_revision.get(&narrow.revision()) {
                matcher.widen(*id, wide);
                self.widened.insert(*id, Arc::clone(wide));
            }
        }
    }

    pub fn finish(self) -> Widened {
        Widened { fetched: self.fetched, slots: self.widened }
    }
}

/// What a cycle had of the claimed slots in the end.
pub(super) struct Widened {
    fetched: ClaimedSlots,
    slots: SlotMap<Arc<Slot>>,
}

impl Widened {
    /// Puts the wider slots in the pool, and tells how much they have.
    pub fn apply_to(self, pool: &mut CyclePool) -> ClaimedSlots {
        for (id, slot) in self.slots {
            pool.slots[&id].slot = slot;
        }
        self.fetched
    }
}
