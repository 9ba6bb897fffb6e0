//! What is kept of a cycle once it is no longer the last.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Asked, Marked, Outcome, Record, Step};
use crate::pool::{PackedAd, Slot};

/// In a larger pool, what is kept of an earlier cycle leaves out the slots that only preemption could take.
const SMALL_POOL: usize = 2000;

impl Record {
    /// Roughly the bytes that it keeps alive, its slots aside.
    pub fn footprint(&self) -> usize {
        let request = |asked: &Asked| size_of::<Asked>() + asked.ad.as_ref().map_or(0, PackedAd::bytes);
        self.requests.iter().map(request).sum::<usize>()
            + size_of_val(&self.steps[..])
            + size_of_val(&self.marks[..])
            + self.visits.len() * 1000
            + (self.ledger.names().len() + self.submitters.len()) * 250
            + 10_000
    }

    /// What explains the cycle's matches, and little else. `None` if it made none.
    pub fn matches_only(&self) -> Option<Self> {
        self.steps.iter().find(|step| matches!(step.outcome, Outcome::Matched { .. }))?;
        let is_held = |slot: &Slot| slot.is_claimed() && !slot.is_partitionable();
        let preempted = |step: &Step| step.outcome.slot().is_some_and(|place| is_held(&self.slots[place].slot));
        let keeps_all =
            self.slots.len() <= SMALL_POOL || self.settings.policy.pslot_preemption || self.steps.iter().any(preempted);
        let (mut slots, mut new_places) = (Vec::new(), vec![0; self.slots.len()]);
        for place in self.listed.iter().map(|place| *place as usize) {
            if keeps_all || !is_held(&self.slots[place].slot) {
                new_places[place] = slots.len();
                slots.push(self.slots[place].clone());
            }
        }
        let (mut requests, mut steps, mut last_request) = (Vec::new(), Vec::new(), None);
        let (mut marks, mut all_marks) = (Vec::new(), self.marks.iter().peekable());
        for (position, step) in self.steps.iter().enumerate() {
            while let Some(Marked { slot, mark, .. }) = all_marks.next_if(|marked| marked.step <= position) {
                let kept = Marked { step: steps.len(), slot: new_places[*slot], mark: mark.clone() };
                marks.extend((keeps_all || !is_held(&self.slots[*slot].slot)).then_some(kept));
            }
            let outcome = match step.outcome {
                Outcome::Matched { slot, cost, number } => Outcome::Matched { slot: new_places[slot], cost, number },
                Outcome::Withdrawn { slot } => Outcome::Withdrawn { slot: new_places[slot] },
                // It may have promised dynamic slots.
                Outcome::Rejected(_) if self.settings.policy.pslot_preemption => step.outcome.clone(),
                Outcome::Rejected(_) | Outcome::Deferred { .. } => continue,
            };
            if last_request.replace(step.request) != Some(step.request) {
                requests.push(self.requests[step.request].clone());
            }
            steps.push(Step { request: requests.len() - 1, budget: step.budget, outcome });
        }
        Some(Self {
            settings: Arc::clone(&self.settings),
            submitters: self.submitters.clone(),
            ledger: Arc::clone(&self.ledger),
            significant: self.significant.clone(),
            visits: self.visits.clone(),
            groups: BTreeMap::new(),
            holds: Vec::new(),
            marks,
            has_claimed_slots: keeps_all,
            listed: (0..slots.len() as u32).collect(),
            counts: self.counts.clone(),
            fetched: self.fetched.clone(),
            last_rejection: Arc::default(),
            slots,
            requests,
            under_way: None,
            steps,
            ..*self
        })
    }
}
