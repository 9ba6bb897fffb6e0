//! What shows that a job never fits, or that the slots which fit it are busy.

use classad::Ad;

use super::clauses::ClauseCounter;
use super::devices::DeviceRequest;
use super::fit::not_fetched;
use super::operands::Pair;
use super::standings::{ReplayedAttempt, Standings, emptied, free};
use super::{ClauseTable, DeviceShortage, IdleJob, Population, Selection, Shortage, Side, Standing};
use crate::pool::{Resources, SlotId, SlotKind, conjuncts};

impl ReplayedAttempt<'_> {
    /// Adds the clauses against all emptied slots, against those that the job selects, and against their devices.
    pub(super) fn show_unfit(&self, idle: &mut IdleJob) {
        let pool = &self.replay.record.pool;
        let slots = self.emptied_slots();
        let counter = self.count(&slots);
        let selected = counter.selected();
        let passing: Vec<Ad> = counter.passing().into_iter().map(|place| slots[place].1.clone()).collect();
        idle.requirements = counter.finish(Population::EmptySlots);
        if !passing.is_empty() {
            // No clause stops these, so their startds do.
            idle.requirements = None;
            idle.devices = self.device_shortage(&passing);
            return;
        }
        let slots: Vec<(SlotId, Ad)> = selected.pairs.iter().map(|place| slots[*place].clone()).collect();
        if let Some((first, _)) = slots.first().filter(|_| !selected.by.is_empty())
            && let Some(requirements) = self.count(&slots).finish(Population::SelectedSlots)
        {
            if let Some(all) = &mut idle.requirements {
                all.blame_as(&requirements);
            }
            idle.selection =
                Some(Selection { by: selected.by, example: pool.slot(*first).name().to_owned(), requirements });
        }
        idle.devices = self.device_shortage(&slots.into_iter().map(|(_, ad)| ad).collect::<Vec<_>>());
    }

    /// Adds the clauses against all emptied slots, which show why the others will not do at any time.
    pub(super) fn show_not_yet(&self, idle: &mut IdleJob) {
        idle.requirements = self.count(&self.emptied_slots()).finish(Population::EmptySlots);
    }

    fn emptied_slots(&self) -> Vec<(SlotId, Ad)> {
        let pool = &self.replay.record.pool;
        let whole = pool.slot_ids().filter(|id| pool.slot(*id).kind() != SlotKind::Dynamic);
        whole.map(|id| (id, emptied(self.replay, id))).collect()
    }

    /// The first kind of device of which none of these slots has enough for the job.
    pub(super) fn device_shortage(&self, slots: &[Ad]) -> Option<DeviceShortage> {
        let cx = &self.replay.context();
        DeviceRequest::all_of(self.request.ad(), cx).iter().find_map(|request| request.shortage(slots, cx))
    }

    /// Adds the clauses against the free slots, and what the job lacks on those that fit it.
    pub(super) fn show_busy(&self, standings: &Standings, idle: &mut IdleJob) {
        let pool = &self.replay.record.pool;
        let slots: Vec<_> = pool.slot_ids().filter_map(|id| Some((id, free(self.replay, id)?.clone()))).collect();
        idle.requirements = self.count(&slots).finish(Population::FreeSlots);
        let busy = standings.slots_where(Standing::is_busy).filter(|id| pool.slot(*id).kind() != SlotKind::Dynamic);
        let busy: Vec<SlotId> = busy.collect();
        if busy.len() == standings.slots(Standing::Full).count() {
            idle.shortages = self.shortages(&busy);
        }
        let unknown: Vec<Vec<String>> =
            busy.iter().map(|id| self.unknown_of(*id)).take_while(|it| !it.is_empty()).collect();
        if unknown.len() == busy.len() {
            idle.not_fetched = unknown.into_iter().next().unwrap_or_default();
        }
    }

    fn count(&self, slots: &[(SlotId, Ad)]) -> ClauseCounter {
        let job = self.request.ad();
        let cx = &self.replay.context();
        let mut counter = ClauseCounter::default();
        for (id, ad) in slots {
            let slot = self.replay.record.pool.slot(*id);
            counter.add(job, ad, cx, |clause| !not_fetched(self.replay, slot, clause, job).is_empty());
        }
        counter
    }

    /// The resources of which all these slots have too little left; failing that, those of which some have.
    fn shortages(&self, full: &[SlotId]) -> Vec<Shortage> {
        let choosy = DeviceRequest::all_of(self.request.ad(), &self.replay.context());
        let mut all: Vec<Shortage> = Vec::new();
        for id in full {
            let of_slot = self.shortages_of(*id, &choosy);
            if of_slot.is_empty() {
                return Vec::new();
            }
            for shortage in of_slot {
                match all.iter_mut().find(|known| known.resource == shortage.resource) {
                    Some(known) if shortage.most_free > known.most_free => {
                        *known = Shortage { slots: known.slots + 1, ..shortage }
                    }
                    Some(known) => known.slots += 1,
                    None => all.push(shortage),
                }
            }
        }
        if all.iter().any(|each| each.slots == full.len()) {
            all.retain(|each| each.slots == full.len());
        }
        all
    }

    fn shortages_of(&self, id: SlotId, choosy: &[DeviceRequest<'_>]) -> Vec<Shortage> {
        let Some(slot) = free(self.replay, id) else { return Vec::new() };
        let cx = &self.replay.context();
        let left = Resources::of_slot(slot, cx);
        let mut shortages = Vec::new();
        for asked in Resources::asked(self.request.ad(), slot, cx).iter() {
            let Some(amount) = left.amount(&asked.name) else { continue };
            let request = choosy.iter().find(|request| request.resource == asked.name);
            let suitable = request.and_then(|request| request.suitable(slot, cx));
            let most_free = suitable.map_or(amount, |devices| amount.min(devices as f64));
            if most_free < asked.amount {
                shortages.push(Shortage {
                    resource: asked.name.to_string(),
                    asked: asked.amount,
                    slots: 1,
                    most_free,
                    slot: self.replay.record.pool.slot(id).name().to_owned(),
                    is_choosy: request.is_some(),
                });
            }
        }
        shortages
    }

    /// What the job's failing clauses read of this slot, and was not fetched.
    fn unknown_of(&self, id: SlotId) -> Vec<String> {
        let job = self.request.ad();
        let slot = self.replay.record.pool.slot(id);
        let pair = Pair { job, slot: slot.ad(), cx: &self.replay.context() };
        let failing = conjuncts(job).into_iter().filter(|clause| !pair.holds(clause.expr, Side::Job));
        let names = failing.flat_map(|clause| not_fetched(self.replay, slot, clause.expr, job));
        names
            .map(|name| name.to_string())
            .collect::<indexmap::IndexSet<_, foldhash::fast::RandomState>>()
            .into_iter()
            .collect()
    }
}

impl ClauseTable {
    /// Takes for its culprit that of a table over fewer slots.
    fn blame_as(&mut self, narrower: &Self) {
        let Some(culprit) = narrower.culprit.map(|place| &narrower.clauses[place]) else { return };
        let same = self.clauses.iter().position(|each| each.side == culprit.side && each.text == culprit.text);
        self.culprit = same.or(self.culprit);
    }
}
