//! What shows that a job never fits, or that the slots which fit it are busy.

use classad::Ad;

use super::clauses::ClauseCounter;
use super::devices::DeviceRequest;
use super::fit::not_fetched;
use super::operands::{Pair, conjuncts};
use super::standings::{ReplayedAttempt, Standings, emptied, free};
use super::{ClauseTable, DeviceShortage, IdleJob, Population, Selection, Shortage, Side, Standing};
use crate::pool::{Resources, SlotId, SlotKind};

impl ReplayedAttempt<'_> {
    /// Adds the clauses against all emptied slots, against those that the job selects, and against their devices.
    pub(super) fn show_unfit(&self, idle: &mut IdleJob) {
        let pool = &self.replay.record.pool;
        let whole = pool.slot_ids().filter(|id| pool.slot(*id).kind() != SlotKind::Dynamic);
        let slots: Vec<(SlotId, Ad)> = whole.map(|id| (id, emptied(self.replay, id))).collect();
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

    /// The resources of which each of these slots has too little left.
    fn shortages(&self, full: &[SlotId]) -> Vec<Shortage> {
        let job = self.request.ad();
        let cx = &self.replay.context();
        let choosy = DeviceRequest::all_of(job, cx);
        let of_slot = |slot: &Ad| {
            let left = Resources::of_slot(slot, cx);
            let mut shortages = Vec::new();
            for asked in Resources::asked(job, slot, cx).iter() {
                let Some(amount) = left.amount(&asked.name) else { continue };
                let request = choosy.iter().find(|request| request.resource == asked.name);
                let suitable = request.and_then(|request| request.suitable(slot, cx));
                let most_free = suitable.map_or(amount, |devices| amount.min(devices as f64));
                if most_free < asked.amount {
                    let resource = asked.name.to_string();
                    shortages.push(Shortage { resource, asked: asked.amount, most_free, is_choosy: request.is_some() });
                }
            }
            shortages
        };
        let in_common = |mut common: Vec<Shortage>, next: Vec<Shortage>| {
            common.retain_mut(|known| {
                let Some(same) = next.iter().find(|each| each.resource == known.resource) else { return false };
                known.most_free = known.most_free.max(same.most_free);
                true
            });
            common
        };
        full.iter().filter_map(|id| free(self.replay, *id)).map(of_slot).reduce(in_common).unwrap_or_default()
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
